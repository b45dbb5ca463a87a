//! Builds small programs, and reads what their addresses are called.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol, SymbolKind};
use pacegate_frames::stacks::{Function, Location, Module, NO_STACK, Stacks, StacksBuilder};
use pacegate_symbols::{Loaded, Search, name_module};
use tempfile::TempDir;

pub(crate) const GAME: &str = "volatile int sink;
static inline void parse(int n) { for (int i = 0; i < n; i++) sink += i; }
void shown(void) { sink++; }
static __attribute__((noinline)) void load_map(int n, int unused) {
    parse(n);
}
int main(int count, char **words) { load_map(count, 1); shown(); return 0; }
";
/// What some address of that game is called, if its lines are found.
pub(crate) const INLINED: &str = "load_map src/game.c:5; parse src/game.c:2";

pub(crate) struct Workshop(TempDir);

impl Workshop {
    /// It has `src/game.c`, and builds in `build`.
    pub(crate) fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        for folder in ["src", "build", "symbols"] {
            fs::create_dir(workshop.path(folder)).unwrap();
        }
        workshop.write("src/game.c", GAME);
        workshop
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn run(&self, script: &str) -> &Self {
        let ran = Command::new("sh").args(["-ec", script]).current_dir(self.path("build")).output().unwrap();
        assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
        self
    }

    /// Stacks without names, of every address in those functions of `build/game` whose symbols hold `part`.
    pub(crate) fn sample(&self, part: &str) -> Stacks {
        let bytes = fs::read(self.path("build/game")).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let symbols =
            elf.symbols().filter(|it| it.kind() == SymbolKind::Text && it.name().unwrap().contains(part));
        let mut stacks = unnamed(symbols.flat_map(|it| it.address()..it.address() + it.size()));
        stacks.modules[0].build_id = elf.build_id().unwrap().map(hex::encode);
        Stacks { source_root: Some(self.path("").display().to_string()), ..stacks }
    }

    pub(crate) fn name(&self, sampled: &Stacks, search: &Search) -> Stacks {
        let (mut stacks, path) = (sampled.clone(), self.path("build/game"));
        let (file, open) = (File::open(&path).unwrap(), |path: &Path| File::open(path).ok());
        name_module(&mut stacks, 0, &Loaded { file: &file, path: &path, open: &open }, search);
        stacks.check().unwrap();
        stacks
    }

    pub(crate) fn in_symbols(&self) -> Search {
        Search::new(vec![self.path("missing"), self.path("symbols")], Vec::new(), None)
    }
}

pub(crate) fn unnamed(addresses: impl IntoIterator<Item = u64>) -> Stacks {
    let modules = vec![Module { name: "game".to_owned(), ..Module::default() }];
    let mut builder = StacksBuilder::new(Stacks { interval_us: 2000, modules, ..Stacks::default() });
    for address in addresses {
        let function =
            builder.function(Function { name: format!("game+{address:#x}"), module: 0, file: None });
        let location = builder.location(Location { module: 0, address, calls: vec![(function, None)] });
        builder.push(NO_STACK, location);
    }
    builder.finish()
}

/// The calls of each location, as in [`INLINED`].
pub(crate) fn spelt(stacks: &Stacks) -> Vec<String> {
    let call = |&(function, line): &(u32, Option<u32>)| {
        let Function { name, file, .. } = stacks.function(function);
        let file = file.as_ref().map_or(String::new(), |file| format!(" {file}"));
        format!("{name}{file}{}", line.map_or(String::new(), |line| format!(":{line}")))
    };
    stacks.locations.iter().map(|it| Vec::from_iter(it.calls.iter().map(call)).join("; ")).collect()
}

/// Some location's calls hold this text.
#[track_caller]
pub(crate) fn assert_has(stacks: &Stacks, wanted: &str) {
    let all = BTreeSet::from_iter(spelt(stacks));
    assert!(
        all.iter().any(|calls| format!("; {calls};").contains(&format!("; {wanted};"))),
        "{wanted} in {all:#?}"
    );
}

#[track_caller]
pub(crate) fn assert_has_no_lines(stacks: &Stacks) {
    assert!(!stacks.modules[0].has_lines && stacks.functions.iter().all(|function| function.file.is_none()));
}
