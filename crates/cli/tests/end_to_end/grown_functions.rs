//! The function that got slower, wherever a change is shown.

use insta::assert_snapshot;
use pacegate_frames::stacks::{Cost, Stacks, StacksBuilder, State};
use serde_json::json;

use pacegate_testkit::studio::Studio;
use pacegate_testkit::*;

const FRAMES: usize = 120;

/// A game whose frames take 12 ms, and what `solve` takes.
fn game(repo: &Repo, solve_ms: u64) -> &Repo {
    let mut builder =
        StacksBuilder::new(Stacks { interval_us: 2000, frames: 0..FRAMES, ..Stacks::default() });
    let thread = builder.thread_named("game");
    builder.stacks.frame_thread = Some(thread);
    for (stack, ms) in [
        ("main main.c:9; step world.c:20; solve<b> physics.c:88; libm.so.6!sin", solve_ms),
        ("main main.c:10; draw draw.c:7", solve_ms / 4 + 3),
        ("main main.c:10; draw draw.c:9; libGL.so.1!glDrawElements", 9 - solve_ms / 4),
    ] {
        let cost = Cost {
            thread,
            stack: builder.parse(stack),
            state: State::Running,
            us: ms * 1000 * FRAMES as u64,
        };
        builder.stacks.rest.push(cost);
    }
    let stacks = pacegate_capture::stacks::write(&builder.finish()).unwrap();
    std::fs::write(repo.path.join("stacks.json.zst"), stacks).unwrap();
    repo.write("physics.c", &solve_ms.to_string()).game(&format!("play {} {FRAMES}", 12 + solve_ms))
}

#[test]
fn a_regression_is_announced_with_its_function_file_and_line() {
    let (studio, slack) = (Studio::new(Lab::scripted()), Slack::start());
    let Studio { lab, repo, github, .. } = &studio;
    lab.json(&format!("project set game --notify-url {}", slack.url));
    let shas = [4, 4, 4, 4, 12, 12, 12].map(|ms| game(repo, ms).commit("Walk"));
    lab.cli("backfill game main --last 7 --wait");

    assert_snapshot!(scrubbed(&slack.next()), @r"
    game: Interval p95 rose from 16 ms to 24 ms at [commit], in `solve&lt;b&gt;` at `physics.c:88`, confirmed on rig. `solve&lt;b&gt;` now takes 12.0 ms a frame, up from 4.0 ms, and is computing. The commit changed its file.
    `Walk`
    <http://[address]/regressions/1|Regression 1>
    ");
    let check = studio.check(&shas[4], "pacegate / regression 1", "neutral");
    assert_snapshot!(scrubbed(Studio::summary(&check)), @r"
    Interval p95 rose from 16 ms to 24 ms at [commit], in ` solve<b> ` at ` physics.c:88 `, confirmed on rig.

    ` solve<b> ` now takes 12.0 ms a frame, up from 4.0 ms, and is computing. The commit changed its file. [See the source.](http://[address]/studio/game/blob/[commit]/physics.c#L88)

    | Functions that grew, in a frame | Source | Before | After |
    |---|---|--:|--:|
    | ` solve<b> ` computing in ` sin `, called by ` step ` | [` physics.c:88 `](http://[address]/studio/game/blob/[commit]/physics.c#L88) **changed** | 4.0 ms | 12.0 ms |

    | Series | Before | After |
    |---|--:|--:|
    | Interval p95 of ` walk / quick on rig ` | 16 ms | 24 ms |
    | Interval p99 of ` walk / quick on rig ` | 16 ms | 24 ms |
    | Longest interval of ` walk / quick on rig ` | 16 ms | 24 ms |

    [Regression 1](http://[address]/regressions/1)
    ");
    let culprit = lab.json("regression show 1")["bisection"]["culprit"].take();
    let blamed = &culprit["function"];
    assert_eq!(
        json!([blamed["function"], blamed["file"], blamed["line"], blamed["is_touched"]]),
        json!(["solve<b>", "physics.c", 88, true])
    );
    let diff = lab.cli(&format!("diff --project game {} {}", shas[3], shas[4])).stdout;
    assert_has(&diff, "physics.c:88 (changed)\n  computing in `sin`, called by `step`");
    for command in ["regression show 1", "bisection show 1"] {
        assert_has(&lab.cli(command).stdout, "+8.0 ms  physics.c:88 (changed)");
    }
    let source = format!("{}/studio/game/blob/{}/physics.c#L88", github.url, shas[4]);
    let comparison = format!("/jobs/{}/comparison", culprit["job_id"]);
    for path in ["/regressions/1", "/bisections/1", &comparison] {
        let page = lab.page(path);
        assert_has(&page, &source);
        assert_has(&page, "▲ solve&#60;b&#62; +8.0 ms");
    }

    // The culprit keeps its functions when all that they were found in is gone.
    lab.json(&format!("job delete {} --yes", culprit["job_id"]));
    assert_has(&lab.page("/regressions/1"), "Functions that grew");
    assert_eq!(lab.json("regression show 1")["bisection"]["culprit"], culprit);
}
