//! Which code is the game's own, and which only works for it.

use serde::{Deserialize, Serialize};

use super::Stacks;
use super::c_library::is_in_c_library;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A program, or a library that came with it.
    #[default]
    Game,
    /// The system's libraries and drivers, the copies of them that a game ships, and ours.
    System,
    /// Code that was made while the game ran.
    Generated,
}

const SYSTEM_FOLDERS: &[&str] =
    &["/lib", "/usr/lib", "/usr/local/lib", "/run/host/", "/opt/amdgpu", "/opt/rocm", "/nix/store/", "["];
/// The starts of the names of the system's libraries and of interpreters, in lower case.
const SYSTEM_LIBRARIES: &[&str] = &[
    "ld-linux",
    "libc.so",
    "libm.so",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libsdl",
    "libglfw",
    "libgl.",
    "libglx",
    "libegl",
    "libgles",
    "libgldispatch",
    "libopengl",
    "libvulkan",
    "libvklayer",
    "libllvm",
    "libgallium",
    "libnvidia",
    "libdrm",
    "libx11",
    "libxcb",
    "libwayland",
    "libopenal",
    "libz.",
    "libzstd",
    "libpng",
    "libjpeg",
    "libqt",
    "libmangohud",
    "libpacegate",
    "libsteam_api",
    "libpython",
    "python",
    "liblua",
    "luajit",
    "libmono",
    "libcoreclr",
    "libjvm",
    "libnode",
];
/// Parts of the paths of sources that are someone else's.
const FOREIGN_SOURCES: &[&str] = &[
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/include/",
    "/rustc/",
    "/rust/deps/",
    "/rustlib/",
    "/registry/src/",
    "/git/checkouts/",
    "/sysdeps/",
    "/third_party/",
    "/thirdparty/",
    "/third-party/",
    "/3rdparty/",
    "/vendor/",
    "/_deps/",
    "/vcpkg_installed/",
];
/// The starts of names that a language's runtime has, wherever it was linked in.
const RUNTIME_NAMES: &[&str] = &[
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "__",
    "_start",
    "_dl_",
    "_int_",
    "_IO_",
    "pthread_",
    "operator new",
    "operator delete",
    "pacegate_recorder::",
    "start_thread",
    "execute_native_thread_routine",
];

impl Origin {
    pub fn of(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let is_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || SYSTEM_LIBRARIES.iter().any(|start| name.starts_with(start));
        if is_systems { Self::System } else { Self::Game }
    }
}

impl Stacks {
    /// Whether the game's makers wrote this function, as far as its module, its file and its name tell.
    pub fn is_own(&self, function: u32) -> bool {
        let (module, function) = (self.module_of(function), self.function(function));
        let is_foreign = |file: &String| {
            let path = format!("/{}", file.to_lowercase());
            FOREIGN_SOURCES.iter().any(|part| path.contains(part))
        };
        let name = function.name.trim_start_matches('<');
        let has_source = match (&function.file, module.origin) {
            (_, Origin::System) => false,
            (Some(file), _) => !is_foreign(file),
            (None, Origin::Generated) => !name.starts_with(&module.name),
            // Among code that has lines, what has none was linked in from a library.
            (None, Origin::Game) => !module.has_lines && !is_in_c_library(name),
        };
        has_source && !RUNTIME_NAMES.iter().any(|start| name.starts_with(start))
    }
}
