//! Real programs whose stacks are sampled. On a busy machine the findings rightly blame the host, so these stories
//! ask what the stored stacks hold. `scripts/bench stacks` asks what the findings make of them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pacegate_analysis::SourcePlace;
use pacegate_frames::stacks::{Activity, Cost, NO_STACK, Stacks, State};
use pacegate_testkit::games::game;
use pacegate_testkit::*;
use serde_json::{Value, json};

const SOURCE: &str = include_str!("../../../testkit/games/stutter.c");
const BUDGET: &str = "[budget.sixty]\nfps = 60\nmin_seconds = 0\nmin_frames = 1\n";

/// The folder of a run.
struct Run(PathBuf);

impl Run {
    /// The game's own function that spent the most time at an activity, at one of the lines where it did.
    #[track_caller]
    fn busiest(&self, activity: Activity) -> SourcePlace {
        let stacks = self.stacks();
        let own_call =
            |cost: Cost| Some((stacks.calls(cost.stack).find(|it| stacks.is_own(it.function))?, cost.us));
        let costs = stacks
            .slices
            .iter()
            .map(|slice| slice.1)
            .filter(|it| stacks.activity(it.stack, it.state) == activity);
        let mut totals = BTreeMap::new();
        for (call, us) in costs.filter_map(own_call) {
            totals.entry(call.function).or_insert((call, 0)).1 += us;
        }
        let (call, _) = totals.into_values().max_by_key(|it| it.1).expect("no function of the game did that");
        SourcePlace::of(&stacks, call)
    }

    /// Its line must lie in the function's first three.
    #[track_caller]
    fn assert_places(&self, function: &str, activity: Activity) -> SourcePlace {
        let place = self.busiest(activity);
        let first =
            SOURCE.lines().position(|line| line.contains(&format!(" {function}("))).unwrap() as u32 + 1;
        let is_in_file = place.file.as_ref().is_some_and(|file| Path::new(file).ends_with("stutter.c"));
        let is_inside = place.line.is_some_and(|line| (first..first + 3).contains(&line));
        assert!(place.function == function && is_in_file && is_inside, "{place}");
        place
    }

    fn notes(&self, lab: &Lab) -> String {
        Ran::of(lab.command("explain --json").arg(&self.0)).json()["notes"].to_string()
    }

    fn gaps(&self) -> Value {
        let record: Value = serde_json::from_str(&read(self.0.join("run.json"))).unwrap();
        each(&record["observed"]["sampling"]["gaps"], "kind")
    }

    fn file(&self) -> PathBuf {
        self.0.join("stacks.json.zst")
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
    Run(lab.path("out/runs/s/sixty-1"))
}

/// Scripted frames get their usual verdicts without stacks. Returns what is said of those that stutter.
fn assert_judged_without_stacks(lab: &Lab, pacegate: impl Fn() -> Command, keys: &str, gap: &str) -> String {
    let repo = lab.repo();
    let [_, stuttering] = [(SMOOTH, "pass"), ("stall 70", "fail")].map(|(script, outcome)| {
        repo.write("pacegate.toml", &format!("{CONFIG}{keys}")).game(script);
        let summary =
            Ran::of(pacegate().current_dir(&repo.path).args(["run", "--json", "--output", outcome])).json();
        let run = Run(repo.path.join(outcome).join("runs/walk/quick-1"));
        assert_eq!(
            json!([summary["outcome"], run.gaps(), run.file().exists()]),
            json!([outcome, [gap], false])
        );
        run
    });
    stuttering.notes(lab)
}

#[test]
#[ignore = "needs perf events"]
fn a_stripped_game_is_named_by_offset_and_then_by_its_split_debug_file() {
    let lab = desk();
    shell(&lab, "objcopy --only-keep-debug stutter kept; strip stutter");
    // The file must not lie where a search by build id would come upon it.
    let debug = fs::read(lab.path("kept")).unwrap();
    fs::remove_file(lab.path("kept")).unwrap();
    let place = play(&lab, "./stutter compute").busiest(Activity::Computing);
    assert!(place.function.starts_with("stutter+0x") && place.file.is_none(), "{place}");

    fs::write(lab.path("stutter.debug"), debug).unwrap();
    shell(&lab, "objcopy --add-gnu-debuglink stutter.debug stutter");
    play(&lab, "./stutter compute").assert_places("plan_route", Activity::Computing);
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
    let place = play(&lab, "./stutter compute").busiest(Activity::Computing);
    assert_eq!((&*place.function, place.line), ("plan_route", None));
}

#[test]
#[ignore = "needs perf events"]
fn a_library_that_is_loaded_during_play_is_named() {
    let lab = desk();
    play(&lab, &format!("./stutter plugin {}", game("stutter-plugin.so")))
        .assert_places("plugin_tick", Activity::Computing);
}

#[test]
#[ignore = "needs perf events"]
fn a_child_that_was_forked_is_named_and_no_secret_on_its_stack_is_stored() {
    const SECRET: &str = "swordfsh";
    let lab = desk();
    let keys = format!("{}env = {{ SECRET = '{SECRET}' }}", scenario("s", "./stutter fork"));
    let run = play_with(&lab, lab.command(""), &keys);
    run.assert_places("plan_route", Activity::Computing);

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
    fs::remove_file(read(run.0.join("game.log")).trim()).ok();
    assert_eq!(run.busiest(Activity::Computing).function, "script_tick");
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
    run.assert_places("plan_route", Activity::Computing);

    // An operator may have opened the kernel's stacks to everyone.
    let is_closed = read("/proc/sys/kernel/perf_event_paranoid").trim().parse::<i32>().unwrap() >= 2;
    let has_waits = run.stacks().profile().any(|it| it.state == State::Blocked && it.stack != NO_STACK);
    let is_told = run.notes(&lab).contains("no stacks of threads that wait");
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
    let place = Run(files.join("runs/sleep/sixty-1")).assert_places("await_server", Activity::Sleeping);
    assert_eq!(place.file.as_deref(), Some("stutter.c"));
    assert_eq!(
        Run(files.join("runs/generated/sixty-1")).busiest(Activity::Computing).function,
        "script_tick"
    );
}

#[test]
fn a_kernel_that_refuses_to_sample_fails_no_run() {
    let lab = Lab::stopped();
    let refusing = || {
        let mut command = pacegate(game("without"), &lab.path(""));
        command.args(["perf", binary()]);
        command
    };
    let notes = assert_judged_without_stacks(&lab, refusing, "", "refused");
    assert_has(&notes, "There are no stacks, since the kernel refused to sample: Permission denied");
}

#[test]
fn a_scenario_can_turn_sampling_off() {
    let lab = Lab::stopped();
    let notes = assert_judged_without_stacks(&lab, || lab.command(""), "stacks = false", "turned_off");
    assert_has(&notes, "There are no stacks, since sampling was turned off.");
}
