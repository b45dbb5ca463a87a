//! Finds the files that hold a module's debug information.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use pacegate_frames::mutex::lock;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::debuginfod::Debuginfod;
use crate::elf::{self, Arena, Elf};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";
/// For each folder.
const MAX_ENTRIES: usize = 100_000;

/// Where to look for a module's debug information, beside the places that the module itself names.
///
/// It remembers what it has found, and a copy starts afresh.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Search {
    /// Any file below them that has the module's build id will do.
    pub folders: Vec<PathBuf>,
    /// The addresses of debuginfod servers.
    pub debuginfod: Vec<String>,
    /// A folder that keeps what those servers sent.
    pub cache: Option<PathBuf>,
    /// By build id, or for split DWARF by name.
    #[serde(skip)]
    index: OnceLock<HashMap<String, Vec<PathBuf>>>,
    #[serde(skip)]
    client: Mutex<Debuginfod>,
}

/// A module's file, as the game loaded it.
pub struct Loaded<'a> {
    pub file: &'a File,
    /// As the game saw it.
    pub path: &'a Path,
    /// Opens a regular file as the game would see it.
    pub open: &'a dyn Fn(&Path) -> Option<File>,
}

/// Opens the files of one module. A path that a file names is opened only as the game would.
pub(crate) struct Places<'a> {
    pub arena: &'a Arena,
    pub search: &'a Search,
    /// Nothing once the run is over.
    pub loaded: Option<&'a Loaded<'a>>,
    pub name: &'a str,
}

/// The regular files at or below a path, in order of name. No link below it is followed.
pub fn files_below(path: &Path) -> impl Iterator<Item = walkdir::Result<PathBuf>> + use<> {
    let entries = WalkDir::new(path).sort_by_file_name().into_iter().take(MAX_ENTRIES);
    let is_file =
        |it: &walkdir::DirEntry| it.file_type().is_file() || (it.depth() == 0 && it.path().is_file());
    entries.filter(move |entry| entry.as_ref().map_or(true, is_file)).map(|entry| Ok(entry?.into_path()))
}

impl Search {
    pub fn new(folders: Vec<PathBuf>, debuginfod: Vec<String>, cache: Option<PathBuf>) -> Self {
        Self { folders, debuginfod, cache, ..Self::default() }
    }

    fn indexed(&self, key: Option<&str>) -> impl Iterator<Item = File> + use<'_> {
        // The folders are not walked until a file is needed.
        let paths = key.map(String::from).into_iter().flat_map(|key| self.index().get(&key)).flatten();
        paths.flat_map(File::open)
    }

    fn index(&self) -> &HashMap<String, Vec<PathBuf>> {
        self.index.get_or_init(|| {
            let mut index: HashMap<String, Vec<PathBuf>> = HashMap::new();
            for path in self.folders.iter().flat_map(|folder| files_below(folder)).flatten() {
                if let Some(key) = key_of(&path) {
                    index.entry(key).or_default().push(path);
                }
            }
            index
        })
    }

    fn download(&self, build_id: &str) -> impl Iterator<Item = File> {
        self.debuginfod
            .iter()
            .filter_map(move |server| lock(&self.client).fetch(server, build_id, self.cache.as_deref()))
    }
}

fn key_of(path: &Path) -> Option<String> {
    match path.extension().and_then(OsStr::to_str) {
        Some("dwo" | "dwp") => Some(path.file_name()?.to_str()?.to_owned()),
        _ => elf::build_id(&Arena::default().open(&File::open(path).ok()?)?),
    }
}

impl Clone for Search {
    fn clone(&self) -> Self {
        Self::new(self.folders.clone(), self.debuginfod.clone(), self.cache.clone())
    }
}

impl PartialEq for Search {
    fn eq(&self, other: &Self) -> bool {
        (&self.folders, &self.debuginfod, &self.cache) == (&other.folders, &other.debuginfod, &other.cache)
    }
}

impl<'a> Places<'a> {
    pub(crate) fn in_folders(&self, build_id: Option<&str>) -> impl Iterator<Item = Elf<'a>> {
        self.search.indexed(build_id).filter_map(move |file| self.with_id(&file, build_id?))
    }

    /// The split debug file that the module names, the system's, and those of debuginfod servers.
    pub(crate) fn installed(
        &self,
        build_id: Option<&str>,
        link: Option<(&str, u32)>,
    ) -> impl Iterator<Item = Elf<'a>> {
        let linked = link.zip(self.folder()).into_iter().flat_map(move |((name, checksum), folder)| {
            let in_system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
            [folder.to_owned(), folder.join(".debug"), in_system].into_iter().filter_map(move |folder| {
                let file = self.open(&folder.join(name))?;
                match build_id {
                    Some(build_id) => self.with_id(&file, build_id),
                    None => self.with_checksum(&file, checksum),
                }
            })
        });
        let by_id = build_id.filter(|id| elf::is_build_id(id)).into_iter().flat_map(move |id| {
            let path = Path::new(SYSTEM_FOLDER).join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..]));
            let files = self.open(&path).into_iter().chain(self.search.download(id));
            files.filter_map(move |file| self.with_id(&file, id))
        });
        linked.chain(by_id)
    }

    /// The file into which dwz moved what several modules share.
    pub(crate) fn shared_file(&self, path: &str, build_id: &str) -> Option<Elf<'a>> {
        let named = self.folder().and_then(|folder| self.with_id(&self.open(&folder.join(path))?, build_id));
        named.or_else(|| self.in_folders(Some(build_id)).chain(self.installed(Some(build_id), None)).next())
    }

    /// What may be its `.dwp` file. Each unit in one has an id of its own.
    pub(crate) fn packages(&self) -> impl Iterator<Item = Elf<'a>> + use<'a> {
        self.split_files(&self.loaded.map_or(Path::new(self.name), |it| it.path).with_added_extension("dwp"))
    }

    /// The file at this path, and those of its name beside the module and in the folders.
    pub(crate) fn split_files(&self, path: &Path) -> impl Iterator<Item = Elf<'a>> + use<'a> {
        let (name, arena) = (path.file_name().and_then(OsStr::to_str), self.arena);
        let beside = self.folder().zip(name).map(|(folder, name)| folder.join(name)).filter(|it| it != path);
        let named = [self.open(path), beside.and_then(|path| self.open(&path))];
        named.into_iter().flatten().chain(self.search.indexed(name)).filter_map(move |file| arena.open(&file))
    }

    fn folder(&self) -> Option<&'a Path> {
        self.loaded?.path.parent()
    }

    fn open(&self, path: &Path) -> Option<File> {
        (self.loaded?.open)(path)
    }

    fn with_id(&self, file: &File, build_id: &str) -> Option<Elf<'a>> {
        self.arena.open(file).filter(|elf| elf::build_id(elf).as_deref() == Some(build_id))
    }

    fn with_checksum(&self, file: &File, checksum: u32) -> Option<Elf<'a>> {
        Elf::parse(self.arena.map(file).filter(|bytes| crc32fast::hash(bytes) == checksum)?).ok()
    }
}
