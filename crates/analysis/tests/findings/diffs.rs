//! Whether a fix worked.

use pacegate_analysis::diff::{CaptureSummary, Diff, Method, diff};

use crate::*;

const FRAMES: usize = 240;

/// Its path search takes `path_ms` in one frame of 40. `more` gives a frame's other keys.
fn walk(path_ms: f64, more: impl Fn(usize) -> Value) -> Game {
    Game::of(FRAMES, |frame| {
        (format!("draw:render:3 path:script:{}", if frame % 40 == 20 { path_ms } else { 0.1 }), more(frame))
    })
}

fn plain(path_ms: f64) -> Game {
    walk(path_ms, |frame| json!({"state_hash": frame}))
}

fn between(before: &[Game], after: &[Game]) -> Diff {
    let [before, after] = [before, after]
        .map(|side| side.iter().map(|game| CaptureSummary::of(&game.loaded())).collect::<Vec<_>>());
    diff(&before, &after, Method::Once)
}

#[track_caller]
fn check(before: Game, after: Game, expected: &str) {
    let diff = between(&[before], &[after]);
    assert_has(&format!("[{}] {}", diff.answer, diff.headline), expected);
}

#[test]
fn a_stutter_gets_the_answer_that_its_frames_bear_out() {
    for (after, expected) in [
        ([1.0, 1.0, 1.0], "confirmed"),
        ([35.0, 36.0, 34.0], "partial"),
        ([59.0, 61.0, 60.0], "not confirmed"),
        ([100.0, 95.0, 99.0], "regressed"),
        ([1.0, 45.0, 110.0], "inconclusive"),
    ] {
        let diff = between(&[plain(60.0)], &after.map(plain));
        assert_eq!(
            [diff.answer, diff.findings[0].answer].map(|it| it.to_string()),
            [expected; 2],
            "{}",
            diff.headline
        );
        assert!(diff.notes.is_empty());
    }
    assert_has(&between(&[plain(60.0)], &[plain(1.0)]).notes[0], "proves little");
    let worse = between(&[plain(1.0)], &[plain(60.0)]);
    assert_eq!((worse.answer.to_string(), worse.owner.as_deref()), ("regressed".into(), Some("path")));
}

#[test]
fn a_job_that_got_shorter_while_the_frames_did_not_is_no_win() {
    let saving = |ms: f64| move |_| json!({"spans": [{"name": "autosave", "track": "worker", "start_ms": 0, "duration_ms": ms}]});
    for path_ms in [1.0, 60.0] {
        let diff = between(&[walk(path_ms, saving(9.0))], &[walk(path_ms, saving(1.0))]);
        assert_eq!(diff.answer.to_string(), "not confirmed");
        assert_has(
            &diff.headline,
            "`autosave` fell from 9.0 ms to 1.0 ms a frame, but the frames got no shorter",
        );
    }
    let gap_stays =
        walk(1.0, |frame| if frame % 40 == 20 { json!({"interval_ms": 63.1}) } else { json!({}) });
    check(plain(60.0), gap_stays, "not a win");
    let owl = |ms: u8| Game::steady(&format!("owl:script:{ms}"), json!({}));
    check(owl(9), owl(2), "not a win");
    check(owl(22), owl(10), "[confirmed] Usual frame fell from 22.1 ms to 16.7 ms");
    check(owl(30), owl(26), "[partial]");
}

#[test]
fn a_game_that_did_something_else_gets_no_numbers() {
    let route = |turn: usize| move |frame: usize| json!({"state_hash": if frame < turn { frame } else { frame * 1000 }});
    let diverged = between(&[walk(60.0, route(FRAMES))], &[walk(1.0, route(100))]);
    assert_has(&diverged.headline, "the state differs from the baseline's frame 100 on");
    assert!(diverged.metrics.is_empty() && diverged.findings.is_empty() && diverged.spans.is_empty());

    let pressing = |key: &'static str| move |frame| json!({"input": (frame > 50).then(|| json!({key: 1}))});
    check(walk(60.0, pressing("left")), walk(1.0, pressing("right")), "the input differs from frame 51 on");
    check(walk(60.0, pressing("left")), walk(1.0, pressing("left")), "[confirmed]");
    let volleys = |every: usize| move |frame| json!({"events": {"volley": u8::from(frame % every == 5)}});
    check(walk(60.0, volleys(20)), walk(1.0, volleys(80)), "the event `volley` went from 12 to 3");
    check(walk(60.0, volleys(20)), walk(1.0, volleys(20)), "[confirmed]");

    let mut swapped = plain(1.0);
    swapped.header["interval_source"] = json!("swap");
    check(plain(60.0), swapped, "[not comparable] No numbers are compared: the interval sources differ");
}

#[test]
fn states_line_up_an_excerpt_and_a_game_that_skips_ticks() {
    let excerpt = |first: usize| {
        let mut game = Game::of(100, |frame| {
            (
                format!("path:script:{}", if frame == 90 { 60 } else { 1 }),
                json!({"state_hash": first + frame}),
            )
        });
        game.header["start_seconds"] = json!(first / 60);
        game
    };
    // The whole run is slow elsewhere, which the excerpt says nothing of.
    let whole = Game::of(600, |frame| {
        (
            format!("path:script:{}", if frame % 40 == 0 && frame < 250 { 60 } else { 1 }),
            json!({"state_hash": frame}),
        )
    });
    check(excerpt(300), whole, "to 0 ms");
    check(excerpt(5000), plain(1.0), "[inconclusive] The two sides show different stretches");
    let elsewhere = Game::of(600, |frame| ("path:script:1".to_owned(), json!({"state_hash": frame + 9000})));
    check(excerpt(300), elsewhere, "[diverged]");
    check(walk(60.0, |frame| json!({"state_hash": frame + frame / 40 * 3})), plain(1.0), "[confirmed]");
}

#[test]
fn a_hitch_is_not_fixed_by_a_longer_run() {
    let game = |frames: usize, start_seconds: Option<u8>, is_slow: fn(usize) -> bool| {
        let mut game = Game::of(frames, |frame| {
            (format!("path:script:{}", if is_slow(frame) { 60 } else { 1 }), json!({}))
        });
        game.header["start_seconds"] = json!(start_seconds);
        game
    };
    let (spike, unfixed) =
        (|| game(180, Some(20), |frame| frame == 179), || game(1500, None, |frame| frame == 1379));
    check(spike(), unfixed(), "[inconclusive]");
    check(unfixed(), spike(), "[inconclusive]");
    check(game(180, None, |frame| frame == 170), game(1500, None, |frame| frame == 170), "[inconclusive]");
    check(spike(), game(600, None, |_| false), "[inconclusive]");
    check(spike(), game(1500, None, |_| false), "[confirmed]");
    check(game(180, Some(20), |frame| frame % 40 == 19), game(180, Some(90), |_| false), "[confirmed]");
}

#[test]
fn a_limiters_short_frames_leave_with_the_hitch_that_they_made_up_for() {
    let limited = |hitch_ms: f64| {
        let mut owed_ms = 0.0;
        Game::of(FRAMES, move |frame| {
            let path_ms = if frame % 40 == 20 { hitch_ms } else { 0.1 };
            let interval_ms = f64::max(path_ms + 3.1, 16.67 - owed_ms);
            owed_ms += interval_ms - 16.67;
            (format!("draw:render:3 path:script:{path_ms}"), json!({ "interval_ms": interval_ms }))
        })
    };
    check(limited(100.0), limited(0.1), "[confirmed]");
    check(limited(0.1), limited(100.0), "[regressed] Time lost");
}

#[test]
fn a_job_that_grew_under_the_cap_is_named() {
    let physics = |ms: f64| Game::steady(&format!("bodies:physics:{ms}"), json!({}));
    check(
        physics(4.0),
        physics(6.0),
        "`bodies` rose from 4.0 ms to 6.0 ms a frame, though the frames got no longer",
    );
    let [before, after] =
        [4.0, 6.0].map(|ms| [0.0, 0.01, 0.02, 0.03].map(|it| CaptureSummary::of(&physics(ms + it).loaded())));
    assert_eq!(diff(&before, &after, Method::Sequential { parts: 1 }).owner.as_deref(), Some("bodies"));
}

#[test]
fn the_owner_is_the_job_that_cost_most_and_not_the_one_that_is_new() {
    let steady = |jobs: &str| Game::steady(jobs, json!({}));
    let owner = |before, after| between(&[before], &[after]).owner.unwrap();
    assert_eq!(
        owner(steady("render:render:8 path:script:4"), steady("render:render:18 path:script:9")),
        "render"
    );
    assert_eq!(
        owner(steady("render:render:2 path:script:10"), steady("render:render:12 path:script:15")),
        "render"
    );
    // Growth that the cap hides loses no time.
    let hitching = Game::of(300, |frame| {
        (format!("render:render:9 path:script:{}", if frame % 100 == 50 { 60 } else { 1 }), json!({}))
    });
    assert_eq!(owner(steady("render:render:7 path:script:1"), hitching), "path");
}
