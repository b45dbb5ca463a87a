//! The game's runtime report as a capture without frames. Its verdicts are not believed, only its figures.

use pacegate_frames::capture::Capture;
use pacegate_frames::measurements::{HitchRun, Measurements, TimedFrame, Window};
use pacegate_frames::metric::Metric;
use pacegate_frames::reason::Reason;
use pacegate_frames::reported::Reported;
use pacegate_frames::require::Require;
use pacegate_frames::text::excerpt;
use pacegate_plan::standard_of_iron::{ACTIONS_EXECUTED, CAMERA_CYCLES, HITCH_MS, INTERVAL_SOURCE};
use serde::Deserialize;
use serde_json::Value;

/// All that [`read_report`] looks at.
pub const REPORT_KEYS: [&str; 11] = [
    "valid",
    "error",
    "graphics_preset",
    "frame_pacing",
    "visible_soldiers_average",
    "asset_counters",
    "presentation_coverage",
    "presentation_cycle",
    "action_fixture",
    "render_target_pixels",
    "renderer_to_first_playable_frame_seconds",
];

pub(crate) const INVALID: &str = "runtime report is invalid";
pub(crate) const UNPACED: &str = "frame pacing was not measured";
pub(crate) const NO_SOLDIERS: &str = "no visible soldiers were measured";
pub(crate) const NO_BARRIER: &str = "post-load asset work was not measured";
pub(crate) const UNTIMED: &str = "presentation timing failed or was not measured";
pub(crate) const BAD_CLUSTER: &str = "a cluster of the report cannot be read";
/// Nine hours at 60 fps. The columns take memory up to the last cluster.
const MAX_FRAMES: usize = 2_000_000;
const MAX_OWN_FAILURES: usize = 20;

/// Fails if the report has no figures.
pub fn read_report(report: &Value) -> Result<Capture, String> {
    let pacing = &report["frame_pacing"];
    if report["valid"] != true {
        return Err(report["error"]
            .as_str()
            .map_or(INVALID.to_owned(), |why| format!("{INVALID}: {}", excerpt(why, 200))));
    } else if !pacing.is_object() {
        return Err(UNPACED.to_owned());
    }
    let mut capture = Capture::new("standard-of-iron", INTERVAL_SOURCE);
    capture.preset = Some(excerpt(pacing["preset"].as_str().unwrap_or_default(), 80));
    if let Some((width, height)) = figure(&report["render_target_pixels"]["width"])
        .zip(figure(&report["render_target_pixels"]["height"]))
    {
        capture.add_detail("resolution", &format!("{width}x{height}"));
    }
    add_scene(&mut capture, report);
    let lacking = [
        (NO_BARRIER, report["asset_counters"]["load_barrier_marked"] != true),
        (UNTIMED, pacing["interval_source"] != INTERVAL_SOURCE),
    ];
    capture
        .flaws
        .extend(lacking.into_iter().filter(|&(_, applies)| applies).map(|(flaw, _)| flaw.to_owned()));
    // Such as an invalid sample, or a check that a later build adds.
    for failure in own_failures(pacing)
        .filter(|it| !is_about_a_limit(it) && it != NO_SOLDIERS && *it != Reason::UnknownPreset.to_string())
    {
        let flaw = format!("the game reports: {}", excerpt(&failure, 200));
        if !capture.flaws.contains(&flaw) && capture.flaws.len() < MAX_OWN_FAILURES {
            capture.flaws.push(flaw);
        }
    }
    if pacing["passed"] != true && own_failures(pacing).next().is_none() {
        capture.flaws.push("the game reports a failure, and gives no reason".to_owned());
    }

    let mut measured = measurements(pacing, add_clusters(&mut capture, pacing));
    measured.metrics.extend(
        figure(&report["renderer_to_first_playable_frame_seconds"]).map(|it| (Metric::LOAD_SECONDS, it)),
    );
    let hitch_ms = figure(&pacing["hitch_threshold_ms"]).unwrap_or(HITCH_MS);
    capture.reported = Some(Reported {
        measured,
        hitch_ms,
        limits: of_checks(pacing, "budget").collect(),
        require: own_demands(&report["action_fixture"]),
        objections: Vec::from_iter((!has_soldiers(report)).then(|| Reason::wrong_scene(NO_SOLDIERS))),
    });
    Ok(capture)
}

pub(crate) fn has_soldiers(report: &Value) -> bool {
    report["visible_soldiers_average"].as_f64().is_some_and(|soldiers| soldiers > 0.0)
}

pub(crate) fn own_failures(pacing: &Value) -> impl Iterator<Item = String> {
    let listed = pacing["failures"].as_array().into_iter().flatten();
    listed.map(|failure| failure.as_str().map_or_else(|| failure.to_string(), String::from))
}

/// Whether we can work this failure out again, from the figures and a budget.
pub(crate) fn is_about_a_limit(failure: &str) -> bool {
    let check = exceeded_name(failure).and_then(|name| name.parse().ok());
    failure.starts_with("requires at least ") || check.is_some_and(Metric::is_built_in)
}

/// The game gives its failures only as text.
pub(crate) fn exceeded_name(failure: &str) -> Option<&str> {
    failure.strip_suffix(" exceeded budget")
}

/// Reads a plausible number. Any other value counts as not measured.
fn figure(value: &Value) -> Option<f64> {
    value.as_f64().filter(|figure| (0.0..=1e15).contains(figure))
}

fn of_checks<'a>(pacing: &'a Value, field: &'a str) -> impl Iterator<Item = (Metric, f64)> {
    Metric::built_in()
        .filter_map(move |metric| Some((metric, figure(&pacing["checks"][metric.to_string()][field])?)))
}

fn own_demands(fixture: &Value) -> Require {
    let events = fixture["required_coverage"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Require {
        log: Vec::new(),
        events: events.take(MAX_OWN_FAILURES).map(|event| excerpt(event, 200)).collect(),
        counts: fixture.is_object().then(|| (ACTIONS_EXECUTED.to_owned(), 1.0)).into_iter().collect(),
    }
}

fn add_scene(capture: &mut Capture, report: &Value) {
    for (event, times) in report["presentation_coverage"].as_object().into_iter().flatten() {
        figure(times).inspect(|&times| capture.events.push(0, event, times));
    }
    let counts = [
        ("visible_soldiers", &report["visible_soldiers_average"]),
        (CAMERA_CYCLES, &report["presentation_cycle"]["completed_cycles"]),
        (ACTIONS_EXECUTED, &report["action_fixture"]["actions_executed"]),
    ];
    for (name, count) in counts {
        figure(count).inspect(|&count| capture.counts.push(0, name, count));
    }
}

/// Puts each cluster's worst frame into the capture's columns.
fn add_clusters(capture: &mut Capture, pacing: &Value) -> Vec<HitchRun> {
    let index = |value: &Value| figure(value).map(|it| it as usize).filter(|&it| it < MAX_FRAMES);
    let mut clusters: Vec<HitchRun> = Vec::new();
    for cluster in pacing["clusters"].as_array().into_iter().flatten() {
        let evidence = &cluster["worst_frame_evidence"];
        let read = || {
            let first_frame = index(&cluster["first_frame"])?;
            let frame = index(&evidence["frame"]).unwrap_or(first_frame);
            let worst = TimedFrame { frame, start_ms: None, interval_ms: figure(&cluster["max_ms"])? };
            let is_in_order = clusters.last().is_none_or(|last| last.worst.frame < frame);
            is_in_order.then_some(HitchRun { first_frame, frames: index(&cluster["frames"])?, worst })
        };
        let Some(hitches) = read() else {
            capture.flaws.push(BAD_CLUSTER.to_owned());
            break;
        };
        let frame = hitches.worst.frame;
        let columns = [
            ("cpu_ms", &mut capture.cpu_ms),
            ("gpu_ms_delayed", &mut capture.gpu_ms),
            ("render_elapsed_ms", &mut capture.render_elapsed_ms),
            ("upload_bytes", &mut capture.upload_bytes),
            ("asset_work", &mut capture.asset_work),
        ];
        for (key, column) in columns {
            figure(&evidence[key]).inspect(|&value| column.set(frame, value));
        }
        for (phase, ms) in evidence["phase_ms"].as_object().into_iter().flatten() {
            figure(ms).inspect(|&ms| capture.phases.push(frame, &excerpt(phase, 200), ms));
        }
        clusters.push(hitches);
    }
    clusters
}

fn measurements(pacing: &Value, clusters: Vec<HitchRun>) -> Measurements {
    let mut measured = Measurements {
        frames: figure(&pacing["frames"]).unwrap_or(0.0) as usize,
        elapsed_ms: figure(&pacing["elapsed_seconds"]).unwrap_or(0.0) * 1000.0,
        interval_p50_ms: figure(&pacing["interval_p50_ms"]),
        hitch_frames: clusters.iter().map(|cluster| cluster.frames).sum(),
        metrics: of_checks(pacing, "measured").collect(),
        worst_frame: clusters
            .iter()
            .map(|cluster| cluster.worst)
            .reduce(|a, b| if b.interval_ms > a.interval_ms { b } else { a }),
        windows: Vec::<Window>::deserialize(&pacing["ten_second_windows"]).unwrap_or_default(),
        ..Measurements::default()
    };
    measured.hitch_frames =
        measured.hitch_frames.max(figure(&pacing["hitch_frames"]).unwrap_or(0.0) as usize);
    // Where the report's parts contradict each other, the worse one counts.
    let shown_elsewhere = [
        (Metric::HITCHES_PER_MINUTE, measured.hitch_frames as f64 * 60_000.0 / measured.elapsed_ms),
        (
            Metric::LONGEST_CLUSTER_FRAMES,
            clusters.iter().map(|cluster| cluster.frames).max().unwrap_or(0) as f64,
        ),
        (Metric::INTERVAL_MAX_MS, measured.worst_frame.map_or(0.0, |worst| worst.interval_ms)),
        (Metric::INTERVAL_MAX_MS, measured.windows.iter().map(|window| window.worst_ms).fold(0.0, f64::max)),
        (
            Metric::POST_PLAYABLE_ASSET_WORK,
            measured.windows.iter().filter_map(|window| window.asset_work).sum(),
        ),
    ];
    for (metric, shown) in shown_elsewhere {
        // An optimised build of the game rounds differently in the last bit.
        let is_understated = |stated: &&mut f64| shown.is_finite() && shown > **stated * (1.0 + 1e-9);
        measured
            .metrics
            .get_mut(&metric)
            .filter(is_understated)
            .into_iter()
            .for_each(|stated| *stated = shown);
    }
    Measurements { clusters, ..measured }
}
