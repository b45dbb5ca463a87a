//! Real programs whose stacks are sampled. A busy machine adds slow frames of its own, so a story asks that some
//! finding names the function, and `scripts/bench stacks` that the top one does.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pacegate_analysis::{Explanation, Finding};
use pacegate_frames::stacks::{Activity, NO_STACK, Stacks, State};
use pacegate_testkit::games::game;
use pacegate_testkit::*;
use serde_json::{Value, json};

const SOURCE: &str = include_str!("../../../testkit/games/stutter.c");
const BUDGET: &str = "[budget.sixty]\nfps = 60\nmin_seconds = 0\nmin_frames = 1\n";

/// The folder of a run, and what `pacegate explain` says of it.
struct Run {
    folder: PathBuf,
    explanation: Explanation,
}

impl Run {
    fn read(lab: &Lab, folder: PathBuf) -> Self {
        let explained = Ran::of(lab.command("explain --json").arg(&folder)).json();
        Self { folder, explanation: serde_json::from_value(explained).unwrap() }
    }

    #[track_caller]
    fn naming(&self, start: &str) -> &Finding {
        let is_it = |it: &&Finding| it.function.as_ref().is_some_and(|name| name.starts_with(start));
        self.explanation.findings.iter().find(is_it).unwrap_or_else(|| panic!("{:#?}", self.explanation))
    }

    /// The finding's line must lie in the function's first three.
    #[track_caller]
    fn assert_places(&self, function: &str) -> &Finding {
        let finding = self.naming(function);
        let first =
            SOURCE.lines().position(|line| line.contains(&format!(" {function}("))).unwrap() as u32 + 1;
        let is_in_file = finding.file.as_ref().is_some_and(|file| Path::new(file).ends_with("stutter.c"));
        assert!(
            is_in_file && finding.line.is_some_and(|it| (first..first + 3).contains(&it)),
            "{finding:#?}"
        );
        finding
    }

    fn gaps(&self) -> Value {
        let record: Value = serde_json::from_str(&read(self.folder.join("run.json"))).unwrap();
        each(&record["observed"]["sampling"]["gaps"], "kind")
    }

    fn file(&self) -> PathBuf {
        self.folder.join("stacks.json.zst")
    }

    fn stacks(&self) -> Stacks {
        pacegate_capture::stacks::read(fs::File::open(self.file()).unwrap()).unwrap()
    }
}

fn scenario(name: &str, command: &str) -> String {
    let command: Vec<&str> = command.split(' ').collect();
    format!(
        "[scenario.{name}]\ncommand = {command:?}\npresets = ['sixty']\nseconds = 0.1\nrepeats = 1\ncache = 'cold'\n"
    )
}

/// A folder with a copy of the game. A child copies, so that we hold no writable handle.
fn desk() -> Lab {
    let lab = Lab::stopped();
    shell(&lab, &format!("cp {} .", game("stutter")));
    lab
}

fn shell(lab: &Lab, script: &str) {
    Ran::succeeded(Command::new("sh").args(["-ec", script]).current_dir(lab.path("")));
}

fn play(lab: &Lab, command: &str) -> Run {
    play_with(lab, lab.command(""), &scenario("s", command))
}

fn play_with(lab: &Lab, mut pacegate: Command, scenario: &str) -> Run {
    fs::remove_dir_all(lab.path("out")).ok();
    fs::write(lab.path("pacegate.toml"), format!("{BUDGET}{scenario}")).unwrap();
    let summary = Ran::of(pacegate.args(["run", "--output", "out", "--json"])).json();
    assert_eq!(summary["outcome"], "fail", "{summary:#}");
    Run::read(lab, lab.path("out/runs/s/sixty-1"))
}

/// Plays scripted frames, which must pass.
fn play_smoothly(lab: &Lab, mut pacegate: Command, keys: &str) -> Run {
    let repo = lab.repo();
    repo.write("pacegate.toml", &format!("{CONFIG}{keys}")).game(SMOOTH);
    let summary = Ran::of(pacegate.current_dir(&repo.path).args(["run", "--output", "out", "--json"])).json();
    assert_eq!(summary["outcome"], "pass", "{summary:#}");
    let run = Run::read(lab, repo.path.join("out/runs/walk/quick-1"));
    assert!(!run.file().exists());
    run
}

#[test]
#[ignore = "needs perf events"]
fn a_stripped_game_is_named_by_offset_and_then_by_its_split_debug_file() {
    let lab = desk();
    shell(&lab, "objcopy --only-keep-debug stutter kept; strip stutter");
    // The file must not lie where a search by build id would come upon it.
    let debug = fs::read(lab.path("kept")).unwrap();
    fs::remove_file(lab.path("kept")).unwrap();
    let run = play(&lab, "./stutter compute");
    let finding = run.naming("stutter+0x");
    assert_eq!((&finding.file, finding.line), (&None, None));

    fs::write(lab.path("stutter.debug"), debug).unwrap();
    shell(&lab, "objcopy --add-gnu-debuglink stutter.debug stutter");
    play(&lab, "./stutter compute").assert_places("plan_route");
}

#[test]
#[ignore = "needs perf events"]
fn damaged_debug_information_costs_only_the_lines() {
    let lab = desk();
    shell(
        &lab,
        "objcopy --dump-section .debug_info=info --dump-section .debug_line=lines stutter
         { head -c 60 info; tail -c +61 info | tr '\\0-\\177' '\\200-\\377'; } >damaged
         head -c 25 lines >short
         objcopy --update-section .debug_info=damaged --update-section .debug_line=short stutter",
    );
    assert_eq!(play(&lab, "./stutter compute").naming("plan_route").line, None);
}

#[test]
#[ignore = "needs perf events"]
fn a_library_that_is_loaded_during_play_is_named() {
    let lab = desk();
    play(&lab, &format!("./stutter plugin {}", game("stutter-plugin.so"))).assert_places("plugin_tick");
}

#[test]
#[ignore = "needs perf events"]
fn a_child_that_was_forked_is_named_and_no_secret_on_its_stack_is_stored() {
    const SECRET: &str = "swordfsh";
    let lab = desk();
    let keys = format!("{}env = {{ SECRET = '{SECRET}' }}", scenario("s", "./stutter fork"));
    let run = play_with(&lab, lab.command(""), &keys);
    run.assert_places("plan_route");

    let stored = String::from_utf8(zstd::decode_all(fs::File::open(run.file()).unwrap()).unwrap()).unwrap();
    assert_has(&stored, "plan_route");
    // A word of the stack that was mistaken for an address would be stored as a number.
    let word = u64::from_le_bytes(SECRET.as_bytes().try_into().unwrap());
    let numbers = [word, word - 1].into_iter().flat_map(|it| [it.to_string(), format!("{it:x}")]);
    for form in numbers.chain([SECRET.to_owned(), hex::encode(SECRET)]) {
        assert!(!stored.contains(&form), "{form} is stored");
    }
}

#[test]
#[ignore = "needs perf events"]
fn generated_code_is_named_by_its_perf_map() {
    let lab = desk();
    let run = play(&lab, "./stutter generated");
    fs::remove_file(read(run.folder.join("game.log")).trim()).ok();
    run.naming("script_tick");
}

#[test]
#[ignore = "needs perf events"]
fn an_ordinary_user_is_told_what_computed_and_that_waits_have_no_stacks() {
    let lab = desk();
    let mut command = lab.command("");
    if is_root() {
        // The build folder may be closed to other users.
        shell(&lab, &format!("cp {} .; chown -R daemon: .", binary()));
        command = pacegate("setpriv", &lab.path(""));
        command.args("--reuid daemon --regid daemon --clear-groups ./pacegate".split(' '));
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    }
    let run = play_with(&lab, command, &scenario("s", "./stutter compute"));
    run.assert_places("plan_route");

    // An operator may have opened the kernel's stacks to everyone.
    let is_closed = read("/proc/sys/kernel/perf_event_paranoid").trim().parse::<i32>().unwrap() >= 2;
    let has_waits = run.stacks().profile().any(|it| it.state == State::Blocked && it.stack != NO_STACK);
    let is_told = run.explanation.notes.iter().any(|note| note.contains("no stacks of threads that wait"));
    assert_eq!((run.gaps() == json!(["no_waits"]), is_told, has_waits), (is_closed, is_closed, !is_closed));
}

#[test]
#[ignore = "needs root and perf events"]
fn a_confined_job_of_another_user_has_its_wait_and_its_generated_code_named() {
    let mut lab = Lab::stopped();
    fs::set_permissions(lab.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    lab.up("--job-user nobody");
    let build = "[build]\nsteps = [['cc', '-O2', '-g', '-o', 'stutter', 'stutter.c', '-ldl']]\n";
    let scenarios = ["sleep", "generated"].map(|how| scenario(how, &format!("./stutter {how}"))).concat();
    let repo = lab.repo();
    repo.write("stutter.c", SOURCE)
        .write("pacegate.toml", &format!("{build}{BUDGET}{scenarios}"))
        .commit("Wait");
    lab.add_project();
    let (_, job) = lab.measure("--ref main");
    assert_eq!(job["outcome"], "fail", "{job:#}");

    let files = lab.download(&job);
    let sleeping = Run::read(&lab, files.join("runs/sleep/sixty-1"));
    let finding = sleeping.assert_places("await_server");
    let cause = finding.stacks.as_ref().map(|it| it.cause);
    assert_eq!((finding.file.as_deref(), cause), (Some("stutter.c"), Some(Activity::Sleeping)));
    Run::read(&lab, files.join("runs/generated/sixty-1")).naming("script_tick");
}

#[test]
fn a_kernel_that_refuses_to_sample_fails_no_run() {
    let lab = Lab::stopped();
    let mut refusing = pacegate(game("without"), &lab.path(""));
    refusing.args(["perf", binary()]);
    let run = play_smoothly(&lab, refusing, "");
    assert_eq!(run.gaps(), json!(["refused"]));
    assert_has(&run.explanation.notes.concat(), "the kernel refused to sample: ");
}

#[test]
fn a_scenario_can_turn_sampling_off() {
    let lab = Lab::stopped();
    let run = play_smoothly(&lab, lab.command(""), "stacks = false");
    assert_eq!(run.gaps(), json!(["turned_off"]));
    assert_has(&run.explanation.notes.concat(), "the scenario has `stacks = false`");
}
