//! The files that the game's processes run, opened as those processes see them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use framehop::ExplicitModuleSectionInfo;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment};
use pacegate_frames::stacks::{Module, Origin};
use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::record::Mapping;
use crate::tail_calls::Code;

/// Each holds a file open.
const MAX_MODULES: usize = 900;
const VDSO: &str = "[vdso]";

pub(crate) struct Modules {
    pub all: Vec<LoadedModule>,
    by_file: FxHashMap<(Vec<u8>, u64), u32>,
    /// By mount namespace. The last is that of a process that was gone before it could be looked at.
    roots: Vec<(u64, Arc<Root>)>,
    /// The kernel gives every process the same, so this is a copy of ours.
    vdso: Option<File>,
}

pub(crate) struct LoadedModule {
    pub described: Module,
    pub path: PathBuf,
    pub root: Arc<Root>,
    /// Nothing for generated code, and for a file that has been deleted or replaced.
    pub elf: Option<Elf>,
    /// For generated code, the jitdump files that its process mapped.
    pub jitdumps: Vec<File>,
}

pub(crate) struct Elf {
    pub file: File,
    /// Each part of the file that is loaded, with its address.
    segments: Vec<(Range<u64>, u64)>,
    sections: ExplicitModuleSectionInfo<Section>,
}

#[derive(Clone, Default)]
pub(crate) struct Section(Option<Arc<Mmap>>, Range<usize>);

/// A process's root folder.
pub(crate) struct Root {
    folder: Option<File>,
    /// A sandbox's mounts would otherwise go with its last process.
    _namespace: Option<File>,
}

impl Modules {
    pub(crate) fn new() -> Self {
        let own = Root { folder: File::open("/").ok(), _namespace: None };
        Self {
            all: Vec::new(),
            by_file: FxHashMap::default(),
            roots: vec![(0, own.into())],
            vdso: copy_vdso(),
        }
    }

    /// Returns the module of a mapped file.
    pub(crate) fn load(&mut self, pid: u32, mapping: &Mapping, is_program: bool) -> Option<u32> {
        let key = (mapping.path.to_vec(), mapping.inode);
        if let Some(&known) = self.by_file.get(&key) {
            return Some(known);
        }
        let (root, path) = (self.root_of(pid), Path::new(OsStr::from_bytes(mapping.path)));
        let file = if path == VDSO { self.vdso.take() } else { root.open_mapped(mapping) };
        let (elf, build_id) = file.and_then(Elf::parse).unzip();
        let described = Module {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            build_id: build_id.flatten(),
            // A game's program may be installed anywhere.
            origin: Origin::of(
                &if is_program { path.file_name().unwrap_or_default() } else { path.as_os_str() }
                    .to_string_lossy(),
            ),
            has_lines: false,
        };
        let module =
            self.add(LoadedModule { described, path: path.into(), root, elf, jitdumps: Vec::new() })?;
        self.by_file.insert(key, module);
        Some(module)
    }

    /// Makes the module of the code that a process generates. `own_pid` is the pid that it knows itself by.
    pub(crate) fn generated(&mut self, pid: u32, own_pid: u32) -> Option<u32> {
        let described =
            Module { name: "generated".to_owned(), origin: Origin::Generated, ..Module::default() };
        let (root, path) = (self.root_of(pid), format!("/tmp/perf-{own_pid}.map").into());
        self.add(LoadedModule { described, path, root, elf: None, jitdumps: Vec::new() })
    }

    fn add(&mut self, module: LoadedModule) -> Option<u32> {
        (self.all.len() < MAX_MODULES).then(|| self.all.push(module)).map(|()| self.all.len() as u32 - 1)
    }

    fn root_of(&mut self, pid: u32) -> Arc<Root> {
        let mut look = || {
            let namespace = File::open(format!("/proc/{pid}/ns/mnt")).ok()?;
            let number = namespace.metadata().ok()?.ino();
            if !self.roots.iter().any(|it| it.0 == number) {
                let folder = Some(File::open(format!("/proc/{pid}/root")).ok()?);
                self.roots.push((number, Root { folder, _namespace: Some(namespace) }.into()));
            }
            self.roots.iter().position(|it| it.0 == number)
        };
        let place = look().unwrap_or(self.roots.len() - 1);
        self.roots[place].1.clone()
    }
}

impl Root {
    /// Opens the very file that is mapped, and not one that has taken its name.
    pub(crate) fn open_mapped(&self, mapping: &Mapping) -> Option<File> {
        // An overlay file system may put its own number in an inode's upper half.
        let is_same = |file: &File| file.metadata().is_ok_and(|it| it.ino() as u32 == mapping.inode as u32);
        self.open(Path::new(OsStr::from_bytes(mapping.path))).filter(is_same)
    }

    /// Opens a regular file. No link leads out of the root.
    pub(crate) fn open(&self, path: &Path) -> Option<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let file = File::from(openat2(self.folder.as_ref()?, path, flags, Mode::empty(), within).ok()?);
        file.metadata().ok()?.is_file().then_some(file)
    }
}

impl Elf {
    /// With its build id.
    fn parse(file: File) -> Option<(Self, Option<String>)> {
        // SAFETY: a game that changes the file can give us wrong bytes, which are checked like any others, or end
        // this process, which costs only its stacks.
        let bytes = Arc::new(unsafe { Mmap::map(&file) }.ok()?);
        let object = object::File::parse(&bytes[..]).ok()?;
        let span = |(start, length): (u64, u64)| start..start.saturating_add(length);
        let addresses = |name| object.section_by_name(name).map(|it| span((it.address(), it.size())));
        let data = |name| {
            let Range { start, end } = span(object.section_by_name(name)?.file_range()?);
            Some(Section(Some(bytes.clone()), start as usize..end as usize))
        };
        let sections = ExplicitModuleSectionInfo {
            text_svma: addresses(".text"),
            text: data(".text"),
            got_svma: addresses(".got"),
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            debug_frame: data(".debug_frame"),
            ..Default::default()
        };
        let is_code = |flags| matches!(flags, object::SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0);
        let code = object.segments().filter(|it| is_code(it.flags()));
        let segments = code.map(|it| (span(it.file_range()), it.address())).collect();
        Some((Self { file, segments, sections }, object.build_id().ok().flatten().map(hex::encode)))
    }

    /// What is added to the file's addresses in this mapping.
    pub(crate) fn bias(&self, mapping: &Mapping) -> Option<u64> {
        let Mapping { addresses, file_offset, .. } = mapping;
        let end = file_offset.saturating_add(addresses.end - addresses.start);
        let (bytes, address) = self.segments.iter().find(|it| it.0.start < end && *file_offset < it.0.end)?;
        Some(addresses.start.wrapping_add(bytes.start).wrapping_sub(*file_offset).wrapping_sub(*address))
    }

    pub(crate) fn code(&self) -> Option<Code<'_>> {
        let ExplicitModuleSectionInfo { text_svma, text, eh_frame_hdr_svma, eh_frame_hdr, .. } =
            &self.sections;
        Some(Code {
            text: (text_svma.as_ref()?.start, text.as_ref()?),
            eh_frame_hdr: (eh_frame_hdr_svma.as_ref()?.start, eh_frame_hdr.as_ref()?),
        })
    }

    pub(crate) fn for_unwinding(&self, addresses: Range<u64>, bias: u64) -> framehop::Module<Section> {
        framehop::Module::new(String::new(), addresses, bias, self.sections.clone())
    }
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref().and_then(|bytes| bytes.get(self.1.clone())).unwrap_or_default()
    }
}

/// Whether a mapping has no file on a disk, and so holds generated code.
pub(crate) fn is_generated(path: &[u8]) -> bool {
    let is_anonymous = [&b"//anon"[..], b"/memfd:", b"/dev/zero", b"["].iter().any(|it| path.starts_with(it));
    is_anonymous && path != VDSO.as_bytes()
}

fn copy_vdso() -> Option<File> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with(VDSO))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let (mut bytes, mut copy) = (vec![0; (end - start) as usize], tempfile::tempfile().ok()?);
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    copy.write_all(&bytes).ok().map(|()| copy)
}
