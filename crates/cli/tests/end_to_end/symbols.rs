//! The stacks of a stripped game on the server, and the symbols that name them then or later.

use std::process::Command;

use insta::assert_snapshot;
use pacegate_frames::stacks::{Cost, Slice, Stacks, StacksBuilder, State};
use serde_json::{Value, json};

use pacegate_testkit::*;

const GAME: &str = "volatile int sink;
__attribute__((noinline)) void load_map(void) { sink++; }
int main(void) { load_map(); return 0; }
";
const BUILD: &str = "mkdir build; cd build; gcc -O2 -g -Wl,--build-id=0xfeed0001 ../map.c -o game
    objcopy -S game stripped; objcopy -g game bare; nm -P game | sed -n 's/^load_map T \\([^ ]*\\).*/\\1/p'";
const SLOW_FRAME: usize = 60;

/// Its game stutters once, and leaves the lab's file `stacks`, which knows only the address of `load_map`.
fn lab_with_a_stripped_game() -> Lab {
    let lab = Lab::scripted();
    std::fs::write(lab.path("map.c"), GAME).unwrap();
    let address = Ran::succeeded(Command::new("sh").args(["-ec", BUILD]).current_dir(lab.path("")));

    let mut builder = StacksBuilder::new(Stacks::default());
    let thread = builder.thread_named("game");
    let [usual, slow] = ["libc.so.6!nanosleep", "game+0x1100"].map(|stack| builder.parse(stack));
    let slice = |start, stack, state, us| Slice(start, Cost { thread, stack, state, us });
    let usual = (0..=SLOW_FRAME as i64).map(|frame| slice(frame * 16_000, usual, State::Blocked, 16_000));
    let mut stacks = Stacks {
        interval_us: 2000,
        source_root: Some(lab.path("").canonicalize().unwrap().display().to_string()),
        frame_thread: Some(thread),
        frames: 0..SLOW_FRAME + 1,
        kept: Vec::from_iter(Some(0..SLOW_FRAME + 1)),
        slices: usual
            .chain([slice((SLOW_FRAME as i64 + 1) * 16_000, slow, State::Running, 84_000)])
            .collect(),
        ..builder.finish()
    };
    stacks.modules[1].build_id = Some("feed0001".to_owned());
    stacks.locations[1].address = u64::from_str_radix(address.trim(), 16).unwrap();
    std::fs::write(lab.path("stacks"), pacegate_capture::stacks::write(&stacks).unwrap()).unwrap();

    let stutter = r#"echo '{"interval_ms":100}' >> "$PACEGATE_CAPTURE""#;
    let script =
        format!("play 16 {SLOW_FRAME}; {stutter}; cp {} stacks.json.zst", lab.path("stacks").display());
    lab.repo().game(&script).commit("Load the map");
    lab.add_project();
    lab
}

/// The function, file and line of the first finding that has a function.
fn place(explanation: &Value) -> Value {
    let finding = explanation["findings"].as_array().unwrap().iter().find(|it| it["function"].is_string());
    finding.map_or(Value::Null, |it| json!([it["function"], it["file"], it["line"]]))
}

#[test]
fn uploaded_symbols_name_the_past_and_future_runs_of_their_own_project() {
    let lab = lab_with_a_stripped_game();
    let (unnamed, named) = (json!(["game+0x1100", null, null]), json!(["load_map", "map.c", 2]));
    let (_, job) = lab.measure("--ref main");
    let explained = || place(&lab.api("runs/1/explain"));
    assert_eq!(explained(), unnamed);
    // A worker now waits with the stacks as they were.
    lab.page("/runs/1?frame=3");

    let folder = lab.download(&job).join("runs/walk/quick-1");
    std::fs::write(folder.join("run.json"), lab.api("runs/1")["record"].to_string()).unwrap();
    let at_desk = |flags: &str| place(&lab.json(&format!("explain {} {flags}", folder.display())));
    assert_eq!([at_desk(""), at_desk("--symbols build")], [unnamed.clone(), named.clone()]);

    lab.json("project add other --repo game");
    lab.json("symbols upload other build");
    assert_eq!((explained(), lab.json("symbols list game")), (unnamed.clone(), json!([])));

    lab.json("symbols upload game build/bare");
    assert_eq!(explained(), json!(["load_map", null, null]));
    assert_eq!(each(&lab.json("symbols upload game build"), "name"), json!(["game"]));
    assert_eq!(each(&lab.json("symbols upload game build/bare"), "name"), json!(["game"]), "lines are kept");
    assert_eq!(explained(), named);
    assert_has(&lab.cli("audit").stdout, "build id feed0001");

    // Its check run shows the findings that are stored when its job ends.
    lab.repo().commit("Again");
    lab.measure("--ref main");
    assert_has(&lab.sql("SELECT explanation FROM digests WHERE run_id = 2"), "load_map");

    lab.json("symbols delete game feed0001");
    assert_eq!((explained(), lab.sql("SELECT count(*) FROM named_stacks")), (unnamed, "0".to_owned()));
    lab.json("project delete other --yes");
    assert_eq!(lab.sql("SELECT count(*) FROM blobs WHERE sha256 NOT IN (SELECT sha256 FROM artifacts)"), "0");
}

#[test]
fn retention_keeps_old_symbols_only_while_a_kept_run_wants_them() {
    let lab = lab_with_a_stripped_game();
    lab.measure("--ref main");
    lab.json("symbols upload game build");
    for (aged, left) in
        [("symbol_files SET uploaded_at", json!(["game"])), ("jobs SET finished_at", json!([]))]
    {
        lab.sql(&format!("UPDATE {aged} = now() - interval '1 year'"));
        lab.json("storage prune");
        assert_eq!(each(&lab.json("symbols list game"), "name"), left);
    }
}

#[test]
fn what_is_no_symbol_file_is_refused_with_the_reason() {
    let lab = lab_with_a_stripped_game();
    let refusal = |line: &str| lab.cli(&format!("symbols {line}")).refusal();
    assert_snapshot!(refusal("upload game build/stripped"), @"error: cannot use build/stripped: it is stripped; send the file from before that, or its split debug file");
    assert_snapshot!(refusal("upload game game"), @"error: there is no ELF file there with a build id and symbols");
    assert_snapshot!(refusal("delete game abcd"), @"error: the project has no symbols for build id abcd");
    let request = lab.request("POST", "/api/v1/projects/game/symbols").bearer_auth(lab.token());
    assert_snapshot!(request.body(GAME).send().unwrap().text().unwrap(), @r#"{"error":"cannot use the file: it is not an ELF file"}"#);
}

#[test]
fn stacks_that_are_damaged_too_large_or_deleted_cost_nothing_else() {
    let lab = lab_with_a_stripped_game();
    let (code, job) = lab.measure("--ref main");
    let others = |explanation: &Value, why: &str| {
        assert_has(&explanation["notes"].to_string(), &format!("The stacks cannot be read: {why}"));
        assert_eq!(place(explanation), Value::Null);
        explanation["findings"].clone()
    };
    lab.page("/runs/1?frame=3");
    lab.json(&format!("storage delete file {} runs/walk/quick-1/stacks.json.zst --yes", job["id"]));
    let findings = others(&lab.api("runs/1/explain"), "their file was deleted");
    assert_ne!(findings, json!([]));

    for (run, size, why) in [(2, 100, ""), (3, 2_000_000, "they are past the server's limit of 1000 KB")] {
        std::fs::write(lab.path("stacks"), vec![7; size]).unwrap();
        lab.repo().commit("Again");
        assert_eq!(lab.measure("--ref main").0, code);
        assert_eq!(others(&lab.api(&format!("runs/{run}/explain")), why), findings);
    }
}

/// Each frame works in the program and in both of its libraries.
const SPLIT_GAME: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
static __attribute__((noinline)) void WORK(void) { for (volatile int i = 0; i < 2000000; i++); }
#ifdef ENTRY
void ENTRY(void) { WORK(); }
#else
void sdk(void), foreign(void);
int main(void) {
    FILE *out = fopen(getenv("PACEGATE_CAPTURE"), "w");
    long start = now(), last = start;
    fprintf(out, "{\"format\":\"pacegate-trace/1\",\"clock_origin_ns\":%ld}\n", start);
    for (int frame = 0; frame < 50 || last - start < 500000000; frame++) {
        WORK(), sdk(), foreign();
        long before = last;
        fprintf(out, "{\"interval_ms\":%f}\n", ((last = now()) - before) / 1e6);
    }
}
#endif
"#;

const SPLIT_BUILD: &str = r#"
[build]
steps = [
    ["sh", "-ec", "mkdir debug; gcc -O1 -g -DWORK=own_work game.c -L. -lsdk -lforeign -Wl,--build-id,-rpath,$PWD -o debug/whole"],
    ["objcopy", "-S", "debug/whole", "game"],
]
symbols = ["debug", "outside"]
"#;

#[test]
#[ignore = "needs perf events"]
fn a_host_finds_symbols_in_the_tree_and_in_its_own_folders_but_follows_no_link_out_of_the_tree() {
    let mut lab = Lab::stopped();
    let repo = lab.repo();
    repo.write("game.c", SPLIT_GAME).write("pacegate.toml", &format!("{CONFIG}{SPLIT_BUILD}"));
    let libraries = "for name in sdk foreign; do
        mkdir $name; gcc -O1 -g -shared -fPIC -Wl,--build-id -DWORK=${name}_work -DENTRY=$name game/game.c -o $name/whole
        objcopy -S $name/whole game/lib$name.so
    done; ln -s $PWD/foreign game/outside";
    Ran::succeeded(Command::new("sh").args(["-ec", libraries]).current_dir(lab.path("")));
    repo.game("exec ./game").commit("Split the symbols off");
    lab.up("--symbols sdk");
    lab.add_project();

    let folder = lab.download(&lab.measure("--ref main").1);
    let file = std::fs::File::open(folder.join("runs/walk/quick-1/stacks.json.zst")).unwrap();
    let functions = pacegate_capture::stacks::read(file).unwrap().functions;
    let file_of = |name: &str| functions.iter().find(|it| it.name == name).and_then(|it| it.file.as_deref());
    assert_eq!(file_of("own_work"), Some("game.c"), "{functions:#?}");
    assert!(file_of("sdk_work").is_some_and(|file| file.ends_with("/game.c")), "{functions:#?}");
    assert!(
        file_of("foreign_work").is_none() && functions.iter().any(|it| it.name.starts_with("libforeign.so+"))
    );
    assert_has(
        &read(folder.join("job.log")),
        "the symbols in `outside` are missing, or lie outside the tree",
    );
}
