//! Perf maps and jitdump files.

use std::fs::File;

use pacegate_symbols::name_generated;

use crate::workshop::*;

fn named(addresses: &[u64], contents: &[&[u8]]) -> Vec<String> {
    let (workshop, mut stacks) = (Workshop::new(), unnamed(addresses.iter().copied()));
    let files = contents.iter().enumerate().map(|(place, content)| {
        workshop.write(&place.to_string(), content);
        File::open(workshop.path(&place.to_string())).unwrap()
    });
    stacks.source_root = Some("/srv/game".to_owned());
    name_generated(&mut stacks, 0, &Vec::from_iter(files));
    spelt(&stacks)
}

#[test]
fn a_perf_map_names_code_by_what_was_there_last() {
    let map = "100 10 first\nnonsense\n0x100 0x8 Mono:Update ()\nffffffffffffffff ff last\n\
               200 10 JS:~update /srv/game/my world.js:10:5\n210 10 JS:*update file:///srv/game/world.js:10:5\n\
               300 10 py::World.step:/srv/game/world.py\n\
               400 10 instance void [Game] Game.World::Update(float32)[OptimizedTier1]\n500 10";
    assert_eq!(
        named(&[0x100, 0x10f, 0x110, 0x200, 0x210, 0x300, 0x400, 0x500], &[map.as_bytes(), b""]),
        [
            "Mono:Update ()",
            "first",
            "game+0x110",
            "update my world.js:10",
            "update world.js:10",
            "World.step world.py",
            "Game.World::Update",
            "game+0x500",
        ]
    );
}

#[test]
fn a_jitdump_gives_lines_follows_moves_and_may_be_cut_short() {
    let words = |numbers: &[u32]| Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
    let longs = |numbers: &[u64]| Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
    let record = |kind, parts: &[&[u8]]| {
        [words(&[kind, 16 + parts.concat().len() as u32, 0, 0]), parts.concat()].concat()
    };
    let line =
        |address, line| [longs(&[address]), words(&[line, 0]), b"/srv/game/ai.lua\0".to_vec()].concat();
    let dump = [
        words(&[0x4A69_5444, 1, 40, 62, 0, 1, 0, 0, 0, 0]),
        record(2, &[&longs(&[0x100, 2]), &line(0x100, 7), &line(0x108, 9)]),
        record(0, &[&longs(&[1, 0x100, 0x100, 0x10, 1]), b"think\0", &[0x90; 16]]),
        record(4, &[&[0; 24]]),
        record(2, &[&longs(&[0x500, 1]), &line(0x500, 7)]),
        record(0, &[&longs(&[1, 0x500, 0x500, 0x10, 4]), b"JS:*draw /srv/game/ui.js:3:1\0", &[0x90; 16]]),
        record(0, &[&longs(&[1, 0x200, 0x200, 0x10, 2]), b"_ZN5World4stepEv\0", &[0x90; 16]]),
        record(1, &[&longs(&[1, 0x300, 0x200, 0x300, 0x10, 2])]),
        record(0, &[&longs(&[1, 0x400, 0x400, 0x10, 3]), b"cut\0"])[..30].to_vec(),
    ];
    assert_eq!(
        named(&[0x107, 0x108, 0x300, 0x400, 0x500], &[&dump.concat(), b"100 1000 mapped\n"]),
        ["think ai.lua:7", "think ai.lua:9", "World::step", "mapped", "draw ui.js:3"]
    );
}
