use pacegate_frames::metric::Metric;

use super::*;

const SCENARIO: &str = "[scenario.walk]\ncommand = ['game']\npresets = ['high']\n";

#[track_caller]
fn expect_error(text: &str, parts: &[&str]) {
    let error = Config::parse(text).unwrap_err();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn mistakes_show_their_line() {
    expect_error(&format!("{SCENARIO}repeets = 3"), &["line 4", "repeets = 3", "`repeats`"]);
    expect_error(&format!("{SCENARIO}repeats = 0"), &["line 4", "1 to 100"]);
    expect_error(&format!("{SCENARIO}inputs = {{ a = '../x' }}"), &["line 4", "inside the repository"]);
    expect_error("[budget.x]\nfps = 60\ninterval_p96_ms = 3", &["line 3", "interval_p95_ms"]);
    expect_error("[budget.x]\ninterval_p95_ms = true", &["line 2", "`false`"]);
    expect_error("[budget.x]\ninterval_p95_ms = nan", &["line 2"]);
    expect_error("[budget.x]\nfps = 0", &["line 2", "frames a second"]);
    expect_error("[build]\nsteps = ['make -j4']", &["line 2", "list of strings"]);
    expect_error(&format!("{SCENARIO}[budget.High]"), &["budget.High", "letter case"]);
    expect_error("[target.'../x']", &["line 1", "cannot name"]);
    expect_error(&format!("{SCENARIO}env = {{ A = '{{input.walk}}' }}"), &["scenario.walk", "{input.walk}"]);
}

#[test]
fn mistakes_in_metrics_and_sections_are_named() {
    expect_error(
        "[budget.x]\ndarws = 3\n[metric.draws]\ncount = 'draws'",
        &["line 2", "did you mean `draws`?"],
    );
    expect_error("[budget.x]\ndescripton = 'Deck'", &["line 2", "did you mean `description`?"]);
    expect_error("[budget.x]\ncpu_headroom = 20", &["line 2", "0.2 for 20%"]);
    expect_error("[metric.a]\ncount = 'a'\njob = 'a'", &["[metric.a]", "either"]);
    expect_error("[metric.a]\ncount = 'a'\nstatistic = 'average'", &["line 3", "`mean`"]);
    expect_error("[metric.a]\ncount = 'a'\nunit = '=1+1'", &["[metric.a]", "`unit`"]);
    expect_error("[metric.load_seconds]\ncount = 'a'", &["built in"]);
    expect_error("[metric.fps]\ncount = 'a'", &["[metric.fps]", "setting"]);
    expect_error(
        &format!("{SCENARIO}[scenario.walk.section.'a b']\nstart = {{ log = 'x' }}"),
        &["line 4", "cannot name"],
    );
    expect_error(
        &format!("{SCENARIO}[scenario.walk.section.a]\nstart = 'exit'"),
        &["section `a`", "`start`"],
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let config = Config::parse(&format!("\u{feff}{SCENARIO}timeout = '2m'\n").replace('\n', "\r\n")).unwrap();
    assert_eq!(config.scenarios["walk"].timeout.map(Seconds::get), Some(120.0));
}

#[test]
fn budgets_override_their_starting_point() {
    let text = "[budget.high]\ngpu_p95_ms = false\ninterval_max_ms = 80\n\
                [budget.deck]\nfps = 40\nmin_seconds = 20\ngame_preset = 'low'\ngpu_p95_ms = 20";
    let config = Config::parse(text).unwrap();

    let high = config.budget("high").unwrap();
    assert_eq!(
        (high.limit(Metric::CPU_P95_MS), high.limit(Metric::INTERVAL_MAX_MS)),
        (Some(12.0), Some(80.0))
    );
    assert_eq!(
        (high.limits[&Metric::GPU_P95_MS], high.limits[&Metric::MISSING_GPU_SAMPLE_FRACTION]),
        (None, None)
    );

    let roomy = Config::parse("[budget.x]\ngpu_headroom = 0.2").unwrap().budget("x").unwrap();
    assert_eq!(roomy.limit(Metric::MISSING_GPU_SAMPLE_FRACTION), Some(0.1));

    let deck = config.budget("deck").unwrap();
    assert_eq!((deck.game_preset.as_str(), deck.min_seconds, deck.hitch_ms), ("low", 20.0, 50.0));
    assert_eq!(
        (deck.limit(Metric::CPU_P95_MS), deck.limit(Metric::MISSING_GPU_SAMPLE_FRACTION)),
        (None, Some(0.1))
    );
}

#[test]
fn placeholders_expand_once_and_leave_other_braces_alone() {
    let expanded = |template| expand(template, |_| Some("{seconds}".to_owned()));
    assert_eq!(expanded("--p={preset}/{input.a-b}").unwrap(), "--p={seconds}/{seconds}");
    for untouched in ["${HOME}", r#"{"a":{"b":1}}"#, "{}", "{1..3}", "{ x; }", "{"] {
        assert_eq!(expanded(untouched).unwrap(), untouched);
    }
    assert_eq!(expanded("{{print}}").unwrap(), "{print}");
    assert!(expanded("{secnds}").unwrap_err().contains("unknown placeholder {secnds}"));
}

#[test]
fn the_most_exact_name_wins_and_only_a_star_is_special() {
    use pacegate_frames::category::Category::*;
    let text = "[categories]\nScript = ['ai::*', '[x]?']\nphysics = ['AI::**ragdoll']\nwait = ['*/idle']";
    let sort = Config::parse(text).unwrap().categories.sorter();
    assert_eq!(
        ["ai::think", "ai::Big Ragdoll", "[x]?", "xy", "a/b/idle"].map(sort),
        [Some(Script), Some(Physics), Some(Script), None, Some(Wait)]
    );
    assert!(Config::parse("[categories]\nscripts = []").unwrap_err().contains("expected `script`"));
}
