//! The folder that an archive's entries are written into.
//!
//! No symbolic link exists until the last entry is written, so nothing can be written through one. An empty file holds
//! each link's place, and the file system itself then finds a clash of names, even where it ignores their case.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;

pub(super) const MAX_NAME_BYTES: usize = 4096;
const MAX_ENTRIES: usize = 1_000_000;
/// Any archive may unpack to so much, and a large one to `MAX_RATIO` times its own size.
const ALWAYS_ALLOWED_BYTES: u64 = 4 << 30;
const MAX_RATIO: u64 = 100;
pub(super) const USUAL_FOLDER_MODE: u32 = 0o755;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub entries: usize,
    pub bytes: u64,
}

pub(super) enum Entry<'a> {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        size: u64,
        content: &'a mut dyn Read,
    },
    SymbolicLink {
        target: String,
    },
    /// `target` names an earlier entry.
    HardLink {
        target: String,
    },
}

pub(super) struct Destination<'a> {
    root: PathBuf,
    limits: Limits,
    used: Limits,
    folders: HashSet<String>,
    /// Each one's target, by its name.
    links: BTreeMap<String, String>,
    buffer: Vec<u8>,
    report: &'a dyn Fn() -> Result<()>,
}

impl Limits {
    pub(super) fn of_archive(size: u64) -> Self {
        Self { entries: MAX_ENTRIES, bytes: size.saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED_BYTES) }
    }
}

impl<'a> Destination<'a> {
    pub(super) fn create(root: PathBuf, limits: Limits, report: &'a dyn Fn() -> Result<()>) -> Result<Self> {
        fs::create_dir(&root)?;
        Ok(Self {
            root,
            limits,
            used: Limits { entries: 0, bytes: 0 },
            folders: HashSet::new(),
            links: BTreeMap::new(),
            buffer: vec![0; 256 << 10],
            report,
        })
    }

    pub(super) fn add(&mut self, name: &str, entry: Entry) -> Result<()> {
        (self.report)()?;
        self.write(name, entry).with_context(|| about(name))
    }

    pub(super) fn finish(self) -> Result<()> {
        for (name, target) in &self.links {
            let path = self.root.join(name);
            fs::remove_file(&path)?;
            link(target, &path).with_context(|| about(name))?;
        }
        Ok(())
    }

    fn write(&mut self, name: &str, entry: Entry) -> Result<()> {
        self.spend(1, 0)?;
        let name = plain_name(name)?;
        if name.is_empty() {
            ensure!(matches!(entry, Entry::Folder { .. }), "it has no name");
            return Ok(());
        }
        for (end, _) in name.match_indices('/') {
            self.make_parent(&name[..end])?;
        }
        let path = self.root.join(&name);
        // What we could not read, we could neither send nor remove.
        match entry {
            Entry::Folder { mode } => {
                self.make_folder(&name).map_err(explained)?;
                Ok(set_mode(&path, mode | 0o700)?)
            }
            Entry::File { mode, size, content } => {
                self.spend(0, size)?;
                self.copy(content, size, File::create_new(&path).map_err(explained)?)?;
                Ok(set_mode(&path, mode | 0o400)?)
            }
            Entry::SymbolicLink { target } => self.hold_place(name, target),
            Entry::HardLink { target } => self.link_hard(name, &target),
        }
    }

    fn make_parent(&mut self, name: &str) -> Result<()> {
        if self.folders.contains(name) {
            return Ok(());
        }
        self.spend(1, 0)?;
        self.make_folder(name).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists if self.links.contains_key(name) => anyhow!("it lies below a link"),
            ErrorKind::AlreadyExists => anyhow!("it lies below a file"),
            _ => explained(error),
        })
    }

    /// Archives name a folder before its files, after them, again and again, or never.
    fn make_folder(&mut self, name: &str) -> io::Result<()> {
        let path = self.root.join(name);
        if !path.is_dir() {
            fs::create_dir(&path)?;
            set_mode(&path, USUAL_FOLDER_MODE)?;
        }
        self.folders.insert(name.to_owned());
        Ok(())
    }

    fn copy(&mut self, content: &mut dyn Read, size: u64, mut file: File) -> Result<()> {
        let mut left = size;
        loop {
            let length = content.read(&mut self.buffer).context("it is damaged")?;
            if length == 0 {
                ensure!(left == 0, "it is cut short");
                return Ok(());
            }
            left = left.checked_sub(length as u64).context("it is larger than the archive says")?;
            file.write_all(&self.buffer[..length]).map_err(explained)?;
            (self.report)()?;
        }
    }

    fn hold_place(&mut self, name: String, target: String) -> Result<()> {
        let is_usable = (1..MAX_NAME_BYTES).contains(&target.len()) && !target.contains('\0');
        ensure!(is_usable, "it is a link whose target is empty, too long or not a path");
        File::create_new(self.root.join(&name)).map_err(explained)?;
        self.links.insert(name, target);
        Ok(())
    }

    fn link_hard(&mut self, name: String, target: &str) -> Result<()> {
        let no_file = "it is a hard link to something that is not an earlier file of the archive";
        let target = plain_name(target).ok().context(no_file)?;
        if let Some(pointed_to) = self.links.get(&target) {
            return self.hold_place(name, pointed_to.clone());
        }
        let original = self.root.join(target);
        let size = original.metadata().ok().filter(|it| it.is_file()).context(no_file)?.len();
        // It takes no room here, but it may be read once more to be sent.
        self.spend(0, size)?;
        fs::hard_link(original, self.root.join(name)).map_err(explained)
    }

    fn spend(&mut self, entries: usize, bytes: u64) -> Result<()> {
        self.used =
            Limits { entries: self.used.entries + entries, bytes: self.used.bytes.saturating_add(bytes) };
        ensure!(
            self.used.entries <= self.limits.entries,
            "the archive has more than {} files and folders",
            self.limits.entries
        );
        ensure!(
            self.used.bytes <= self.limits.bytes,
            "the archive unpacks to more than {}, the limit for one of its size; unpack it yourself, and pass the folder",
            ByteSize(self.limits.bytes)
        );
        Ok(())
    }
}

pub(super) fn about(name: &str) -> String {
    format!("entry {:?}", name.chars().take(200).collect::<String>())
}

/// Without `.` and empty parts. It is empty for the archive's own root.
fn plain_name(name: &str) -> Result<String> {
    ensure!(name.len() < MAX_NAME_BYTES && !name.contains('\0'), "its name is too long, or is not a path");
    let has_drive = matches!(name.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'/', ..]);
    ensure!(!name.starts_with('/') && !has_drive, "its name is absolute");
    let parts: Vec<&str> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
    ensure!(!parts.contains(&".."), "its name has a `..`, which could lead out of the folder");
    if cfg!(windows) && parts.iter().any(|part| is_special_on_windows(part)) {
        bail!("Windows cannot give a file its name; submit this archive from Linux");
    }
    Ok(parts.join("/"))
}

/// It would take such a name for a drive, a path, a stream or a device, or would drop its last characters.
fn is_special_on_windows(part: &str) -> bool {
    let stem = part.split('.').next().unwrap_or(part).trim_end().to_ascii_uppercase();
    let is_port =
        matches!(stem.as_bytes(), [b'C', b'O', b'M', b'1'..=b'9'] | [b'L', b'P', b'T', b'1'..=b'9']);
    is_port
        || ["CON", "PRN", "AUX", "NUL"].contains(&stem.as_str())
        || part.contains([':', '\\'])
        || part.ends_with(['.', ' '])
}

fn explained(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("an earlier entry has the same name"),
        ErrorKind::StorageFull => {
            anyhow!("{} is full; TMPDIR, or TMP on Windows, names another", std::env::temp_dir().display())
        }
        _ => error.into(),
    }
}

/// Never with the set-user-id bit or its kind.
#[cfg(unix)]
pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode & 0o777))
}

#[cfg(unix)]
fn link(target: &str, path: &Path) -> Result<()> {
    Ok(std::os::unix::fs::symlink(target, path)?)
}

#[cfg(not(unix))]
pub(super) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
fn link(_: &str, _: &Path) -> Result<()> {
    bail!("it is a symbolic link, which would not survive Windows; submit this archive from Linux or macOS")
}
