//! Where symbols are found, and what happens when they are missing, wrong or damaged.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use object::{Object, ObjectSection};
use pacegate_frames::stacks::{Origin, Stacks};
use pacegate_symbols::{Search, contents_of, name_from_file, name_from_folders, wanted_build_ids};

use crate::workshop::*;

const SPLIT: &str =
    "objcopy --only-keep-debug game game.debug; objcopy -S --add-gnu-debuglink=game.debug game";
const OTHER_BUILD: &str = "gcc -O2 -g -Wl,--build-id=0x0123abcd ../src/game.c -o other";

fn built(flags: &str) -> (Workshop, Stacks) {
    let workshop = Workshop::new();
    let sampled =
        workshop.run(&format!("gcc -O2 -g -Wl,--build-id {flags} ../src/game.c -o game")).sample("");
    (workshop, sampled)
}

#[test]
fn an_unexported_function_is_named_by_its_start_and_never_by_its_neighbour() {
    for flags in ["-rdynamic", "-rdynamic -Wl,--no-eh-frame-hdr"] {
        let (workshop, all) = built(&format!("{flags} -fno-toplevel-reorder"));
        let hidden = workshop.sample("load_map");
        workshop.run("strip game");
        let start = format!("game+{:#x}", hidden.locations[0].address);
        assert_eq!(BTreeSet::from_iter(spelt(&workshop.name(&hidden, &Search::default()))), [start].into());
        assert_has(&workshop.name(&all, &Search::default()), "shown");
    }
}

#[test]
fn the_public_alias_names_a_function() {
    let workshop = Workshop::new();
    let aliases = ["__shown", "shown64", "__a"]
        .map(|it| format!("void {it}(void) __attribute__((alias(\"shown\")));\n"));
    workshop.write("src/game.c", GAME.to_owned() + &aliases.concat());
    let sampled = workshop.run("gcc -O2 ../src/game.c -o game").sample("shown");
    let names = BTreeSet::from_iter(spelt(&workshop.name(&sampled, &Search::default())));
    assert_eq!(names, ["shown".to_owned()].into());
}

#[test]
fn a_linked_debug_file_is_used_only_if_it_is_of_this_build() {
    for flags in ["", "-Wl,--build-id=none"] {
        let (workshop, sampled) = built(flags);
        assert_has(&workshop.run(SPLIT).name(&sampled, &Search::default()), INLINED);
        workshop.run("mkdir .debug; mv game.debug .debug");
        assert_has(&workshop.name(&sampled, &Search::default()), INLINED);
        workshop.run(OTHER_BUILD).run("cp other .debug/game.debug; cp other ../symbols/game.debug");
        assert_has_no_lines(&workshop.name(&sampled, &workshop.in_symbols()));
    }
}

#[test]
fn the_systems_folder_gives_a_game_its_lines_and_a_library_its_names() {
    let (workshop, mut sampled) = built("-Wl,--build-id=0x0123abcd");
    workshop.run("cp game whole; strip game");
    let (path, wanted) = (workshop.path("build/game"), "/usr/lib/debug/.build-id/01/23abcd.debug");
    let open =
        |path: &std::path::Path| (path == wanted).then(|| File::open(workshop.path("build/whole")).unwrap());
    let loaded = pacegate_symbols::Loaded { file: &File::open(&path).unwrap(), path: &path, open: &open };
    for (origin, calls) in [(Origin::Game, INLINED), (Origin::System, "load_map")] {
        sampled.modules[0].origin = origin;
        let mut stacks = sampled.clone();
        pacegate_symbols::name_module(&mut stacks, 0, &loaded, &Search::default());
        assert_has(&stacks, calls);
    }
}

#[test]
fn a_folder_gives_any_file_with_the_build_id_during_a_run_or_after_it() {
    let (workshop, sampled) = built("");
    workshop.run("mkdir ../symbols/x; cp game ../symbols/x/whole; strip game; cp game ../symbols/a");
    workshop.run("mkfifo ../symbols/pipe; ln -s . ../symbols/loop; : > ../symbols/empty");
    let during = workshop.name(&sampled, &workshop.in_symbols());
    assert_has(&during, INLINED);

    let stored = workshop.name(&sampled, &Search::default());
    let whole = File::open(workshop.path("symbols/x/whole")).unwrap();
    assert_eq!(wanted_build_ids(&stored), [contents_of(&whole).unwrap().build_id]);
    let [mut by_folder, mut by_file, mut by_symbols, mut by_other] = [(); 4].map(|()| stored.clone());
    name_from_folders(&mut by_folder, &workshop.in_symbols());
    name_from_file(&mut by_file, &whole, true);
    name_from_file(&mut by_symbols, &whole, false);
    name_from_file(&mut by_other, &File::open(workshop.run(OTHER_BUILD).path("build/other")).unwrap(), true);
    assert_eq!([spelt(&by_folder), spelt(&by_file)], [spelt(&during), spelt(&during)]);
    assert!(wanted_build_ids(&by_file).is_empty());
    assert_has(&by_symbols, "load_map");
    assert_eq!(by_other, stored);
}

#[test]
fn split_dwarf_is_found_in_a_package_and_its_absence_costs_only_inlined_calls() {
    let (workshop, sampled) = built("-gdwarf-4 -gsplit-dwarf");
    workshop.run("dwp -o game.dwp *.dwo; mv *.dwo ../symbols");
    assert_has(&workshop.name(&sampled, &Search::default()), INLINED);
    assert_has(&workshop.run("rm game.dwp").name(&sampled, &workshop.in_symbols()), INLINED);
    assert_has(&workshop.name(&sampled, &Search::default()), "load_map src/game.c:2");
}

#[test]
fn damage_falls_back_to_the_next_source() {
    let (workshop, sampled) = built("");
    workshop.run("cp game ../symbols");
    let whole = fs::read(workshop.path("build/game")).unwrap();
    for name in [".debug_info", ".debug_abbrev", ".debug_line"] {
        let (start, size) =
            object::File::parse(&*whole).unwrap().section_by_name(name).unwrap().file_range().unwrap();
        let mut damaged = whole.clone();
        damaged[start as usize..][..size as usize].fill(0xff);
        workshop.write("build/game", damaged);
        assert_has(&workshop.name(&sampled, &Search::default()), "load_map");
        assert_has(&workshop.name(&sampled, &workshop.in_symbols()), INLINED);
    }
    for length in [0, 10, whole.len() / 2] {
        workshop.write("build/game", &whole[..length]);
        assert_eq!(workshop.name(&sampled, &Search::default()), sampled);
        assert_has(&workshop.name(&sampled, &workshop.in_symbols()), INLINED);
    }
    // Whatever byte is wrong, the stacks pass their check.
    let few = Stacks {
        nodes: Vec::new(),
        locations: sampled.locations.iter().step_by(8).cloned().collect(),
        ..sampled
    };
    for place in (0..whole.len()).filter(|&place| whole[place] != 0).step_by(3) {
        let mut damaged = whole.clone();
        damaged[place] ^= 0xa5;
        workshop.write("build/game", damaged);
        workshop.name(&few, &Search::default());
    }
}

/// A debuginfod server that gives one answer to every request. Returns its address and the requests' first lines.
fn server(status: &'static str, stated_length: usize, body: Vec<u8>) -> (String, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            sender.send(Vec::from_iter(lines).remove(0)).ok();
            let head =
                format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {stated_length}\r\n\r\n");
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    (url, requests)
}

#[test]
fn debuginfod_servers_are_asked_in_turn_and_only_the_right_file_is_cached() {
    let (workshop, sampled) = built("-Wl,--build-id=0xfeed0001");
    let right = fs::read(workshop.path("build/game")).unwrap();
    let wrong = fs::read(workshop.run("strip game").run(OTHER_BUILD).path("build/other")).unwrap();
    let (urls, requests): (Vec<_>, Vec<_>) = [
        server("404 Not Found", 0, Vec::new()),
        server("200 OK", 3 << 30, right.clone()),
        server("200 OK", right.len(), right[..100].to_vec()),
        server("200 OK", wrong.len(), wrong),
        server("200 OK", right.len(), right),
    ]
    .into_iter()
    .unzip();
    let search = Search::new(Vec::new(), urls, Some(workshop.path("cache")));
    assert_has(&workshop.name(&sampled, &search), INLINED);
    assert_has(&workshop.name(&sampled, &search.clone()), INLINED);
    for requests in requests {
        assert_eq!(Vec::from_iter(requests.try_iter()), ["GET /buildid/feed0001/debuginfo HTTP/1.1"]);
    }
    assert_eq!(fs::read_dir(workshop.path("cache")).unwrap().count(), 1);
}
