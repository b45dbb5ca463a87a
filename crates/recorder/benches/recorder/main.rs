//! What a span and a frame cost the game's thread, beside puffin. Then the same loop with the recorder compiled out.

use std::hint::black_box;
use std::process::{Command, ExitCode};
use std::time::Instant;

use pacegate_recorder::{Category, Config, IS_COMPILED_IN, Recorder, frame, span};

const SPANS: u32 = 100;
/// Few enough for the ring, since dropping a record is cheaper than keeping it.
const FRAMES: u32 = 200;
const ROUNDS: usize = 301;

fn main() -> ExitCode {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let recorder = Recorder::start(Config::new().folder(folder.path()));
    let is_met = if IS_COMPILED_IN { compiled_in(recorder) } else { compiled_out() };
    ExitCode::from(u8::from(!is_met))
}

fn compiled_in(recorder: Recorder) -> bool {
    puffin::set_scopes_on(true);
    let _view = puffin::GlobalFrameView::default();
    let puffins_frame = || puffin::GlobalProfiler::lock().new_frame();
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let our_span = time(our_spans, || (), frame);
        recorder.flush();
        let our_frame = time(our_spans, frame, || ());
        recorder.flush();
        rounds.push([
            our_span,
            time(puffins_spans, || (), puffins_frame),
            our_frame,
            time(puffins_spans, puffins_frame, || ()),
        ]);
    }
    let [our_span, puffins_span, our_frame, puffins_frame] = medians(&rounds);
    let lost = recorder.finish().lost_records;
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    println!(
        "Medians of {ROUNDS} turns of {FRAMES} frames; load average {}",
        load.split(' ').next().unwrap_or("unknown")
    );
    figure("puffin: a span", puffins_span / f64::from(SPANS), "ns");
    figure("puffin: a frame with 100 spans", puffins_frame / 1000.0, "µs");
    let met = [
        verdict("A span", our_span / f64::from(SPANS), "ns", 50.0),
        verdict("Its share of puffin's", our_span / puffins_span, "", 1.0),
        verdict("A frame with 100 spans", our_frame / 1000.0, "µs", 5.0),
        verdict("Records lost", lost as f64, "", 0.0),
    ];
    let again = "bench --locked --quiet --package pacegate-recorder --bench recorder --features off";
    Command::new(env!("CARGO")).args(again.split(' ')).status().is_ok_and(|status| status.success())
        && !met.contains(&false)
}

fn compiled_out() -> bool {
    let bare = || (0..SPANS).for_each(|index| _ = black_box(index));
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| [time(our_spans, frame, || ()), time(bare, || (), || ())]).collect();
    let [ours, bare] = medians(&rounds);
    // Spelt backwards, or this program would hold it for that reason alone.
    let text: Vec<u8> = black_box("1/ecart-etagecap").bytes().rev().collect();
    let program = std::env::current_exe().and_then(std::fs::read).expect("this program's file");
    println!("Compiled out");
    figure("The bare loop, for each turn", bare / f64::from(SPANS), "ns");
    let met = [
        verdict("A span adds", (ours - bare).max(0.0) / f64::from(SPANS), "ns", 0.2),
        verdict(
            "Traces of the writer in the program",
            program.windows(text.len()).filter(|it| *it == text).count() as f64,
            "",
            0.0,
        ),
    ];
    !met.contains(&false)
}

/// Ten parents of nine children each.
fn our_spans() {
    for _ in 0..SPANS / 10 {
        let _parent = span!("parent", Category::Script);
        black_box(0u32);
        for index in 0..9u32 {
            let _child = span!("child", Category::Script);
            black_box(index);
        }
    }
}

fn puffins_spans() {
    for _ in 0..SPANS / 10 {
        puffin::profile_scope!("parent");
        black_box(0u32);
        for index in 0..9u32 {
            puffin::profile_scope!("child");
            black_box(index);
        }
    }
}

/// Nanoseconds for each frame's spans and `each_frame`. `afterwards` is not timed.
fn time(spans: impl Fn(), each_frame: impl Fn(), afterwards: impl Fn()) -> f64 {
    let started = Instant::now();
    for _ in 0..FRAMES {
        spans();
        each_frame();
    }
    let nanoseconds = started.elapsed().as_nanos() as f64 / f64::from(FRAMES);
    afterwards();
    nanoseconds
}

fn medians<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|column| {
        let mut values: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

/// The test kit prints the other benchmarks' figures, and would bring the whole server into this crate's builds.
fn verdict(what: &str, value: f64, unit: &str, target: f64) -> bool {
    figure(
        what,
        value,
        &format!("{unit}, target {target}: {}", if value <= target { "met" } else { "MISSED" }),
    );
    value <= target
}

fn figure(what: &str, value: f64, unit: &str) {
    println!("  {what:<44}{value:6.2} {unit}");
}
