//! Gives sampled addresses their functions, files and lines.
//!
//! It never knows a job, a frame or the server. Nothing here fails: a source that is damaged gives way to the next.

mod calls;
mod debuginfod;
mod dwarf;
mod elf;
mod generated;
mod lookup;
mod names;
mod search;

use std::fs::File;

use pacegate_frames::stacks::{Module, Origin, Stacks};

use crate::elf::Arena;
pub use crate::elf::{Contents, contents_of};
use crate::lookup::Lookup;
use crate::search::Places;
pub use crate::search::{Loaded, Search, files_below};

/// Replaces the calls of each of the module's locations.
pub fn name_module(stacks: &mut Stacks, module: u32, loaded: &Loaded, search: &Search) {
    let (arena, mut lookup) = (Arena::default(), Lookup::of(stacks, module));
    let Module { name, build_id, origin, .. } = stacks.modules[module as usize].clone();
    let own = arena.open(loaded.file);
    if let Some(own) = &own {
        lookup.read_function_starts(own);
    }
    let build_id = build_id.or_else(|| own.as_ref().and_then(elf::build_id));
    let places = Places { arena: &arena, search, loaded: Some(loaded), name: &name };
    let mut installed = places.installed(build_id.as_deref(), own.as_ref().and_then(elf::debug_link));
    let mut given = own.into_iter().chain(places.in_folders(build_id.as_deref()));
    while !lookup.has_lines
        && let Some(elf) = given.next()
    {
        lookup.read(&elf, Some(&places));
    }
    // No finding names a line of the system's, and a driver's lines take gigabytes to unpack.
    let wants_lines = origin != Origin::System;
    while !(lookup.has_lines || (lookup.has_all_symbols && !wants_lines))
        && let Some(elf) = installed.next()
    {
        lookup.read(&elf, wants_lines.then_some(&places));
    }
    lookup.finish(stacks);
}

/// The same for generated code, from its process's perf map and jitdump files.
pub fn name_generated(stacks: &mut Stacks, module: u32, files: &[File]) {
    let addresses = calls::addresses_in(stacks, module);
    calls::replace(stacks, module, &addresses, generated::look_up(&addresses, files));
}

/// The build ids of the modules that later symbols could add to, in order.
pub fn wanted_build_ids(stacks: &Stacks) -> Vec<String> {
    let mut ids: Vec<String> = wanting(stacks).map(|(_, build_id)| build_id).collect();
    ids.sort();
    ids.dedup();
    ids
}

/// Adds what the folders of `search` know to the stacks of a run that is over.
pub fn name_from_folders(stacks: &mut Stacks, search: &Search) {
    for (module, build_id) in Vec::from_iter(wanting(stacks)) {
        let (arena, mut lookup) = (Arena::default(), Lookup::of(stacks, module));
        let name = stacks.modules[module as usize].name.clone();
        let places = Places { arena: &arena, search, loaded: None, name: &name };
        let mut files = places.in_folders(Some(&build_id));
        while !lookup.has_lines
            && let Some(elf) = files.next()
        {
            lookup.read(&elf, has_every_address(stacks, module).then_some(&places));
        }
        lookup.finish(stacks);
    }
}

/// The same from one file, and it opens no other. Without `with_lines`, it takes next to no memory.
pub fn name_from_file(stacks: &mut Stacks, file: &File, with_lines: bool) {
    let (arena, search) = (Arena::default(), Search::default());
    let Some(elf) = arena.open(file) else { return };
    let (places, own_id) =
        (Places { arena: &arena, search: &search, loaded: None, name: "" }, elf::build_id(&elf));
    for (module, _) in Vec::from_iter(wanting(stacks).filter(|(_, wanted)| Some(wanted) == own_id.as_ref())) {
        let mut lookup = Lookup::of(stacks, module);
        lookup.read(&elf, (with_lines && has_every_address(stacks, module)).then_some(&places));
        lookup.finish(stacks);
    }
}

/// Stored stacks keep one address for each of the system's functions, whose line would not be that of the others.
fn has_every_address(stacks: &Stacks, module: u32) -> bool {
    stacks.modules[module as usize].origin == Origin::Game
}

/// Each module that lacks lines, with its build id.
fn wanting(stacks: &Stacks) -> impl Iterator<Item = (u32, String)> {
    let modules = (0..).zip(&stacks.modules).filter(|(_, module)| !module.has_lines);
    modules.filter_map(|(index, it)| Some((index, it.build_id.clone().filter(|id| elf::is_build_id(id))?)))
}
