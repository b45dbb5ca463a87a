//! Chrome trace JSON, which Perfetto opens: a row for each track, and for each sampled thread.

use std::borrow::Cow;
use std::io::{self, Write};

use itertools::Itertools;
use pacegate_analysis::Trace;
use pacegate_analysis::calls::{Paths, Step, stretches};
use pacegate_frames::detail::{NONE, nanoseconds};
use pacegate_frames::stacks::Cost;
use serde_json::{Value, json};

use super::names::Names;

const FRAME_ROW: usize = 1;
const JOB_ROW: usize = 2;
const GPU_ROW: usize = 3;
const FIRST_TRACK_ROW: usize = 4;

struct Exporter<'t, W> {
    trace: &'t Trace,
    out: W,
    names: Names,
    /// A span can begin before the first frame, and Perfetto drops negative times.
    zero_ns: i64,
}

pub(super) fn write(trace: &Trace, names: Names, out: impl Write) -> io::Result<()> {
    let zero_ns = trace.detail.spans.iter().map(|span| span.start_ns).fold(0, i64::min);
    let mut exporter = Exporter { trace, out, names, zero_ns };
    exporter.header()?;
    exporter.frames()?;
    exporter.spans()?;
    exporter.stacks()?;
    exporter.out.write_all(b"]}\n")?;
    exporter.out.flush()
}

impl<W: Write> Exporter<'_, W> {
    fn header(&mut self) -> io::Result<()> {
        let (capture, gpu_timing) = (&self.trace.capture, self.trace.gpu_timing());
        let mut about = json!({ "gpu_timing": gpu_timing, "gpu_every": self.trace.detail.gpu_every, "redacted": self.names.are_hashed() });
        if !self.names.are_hashed() {
            (about["details"], about["flaws"]) = (json!(capture.details), json!(capture.flaws));
            about["interval_source"] = json!(capture.interval_source);
        }
        // In the title too, since a viewer hides the rest.
        let title = json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": format!("Game. {gpu_timing}")}});
        write!(self.out, r#"{{"displayTimeUnit":"ms","otherData":{about},"traceEvents":[{title}"#)
    }

    /// Jobs and GPU times that have no spans are laid out from their frame's start, and cut at its end.
    fn frames(&mut self) -> io::Result<()> {
        let (trace, capture) = (self.trace, &self.trace.capture);
        let lacks_threads = trace.tracks.iter().all(|track| track.is_gpu) && capture.phases.value_count() > 0;
        let lacks_passes = !trace.tracks.iter().any(|track| track.is_gpu) && capture.gpu_ms.is_measured();
        let rows = [
            (FRAME_ROW, "Frames", true),
            (JOB_ROW, "Jobs, in no known order", lacks_threads),
            (GPU_ROW, "GPU", lacks_passes),
        ];
        rows.into_iter().filter(|row| row.2).try_for_each(|(row, name, _)| self.name_row(row, name))?;
        for frame in 0..trace.frames() {
            let time = trace.time_of(frame..frame + 1);
            self.instant("frame", time.start, json!({ "frame": frame }))?;
            let own = [("interval_ms", Some(trace.interval_ms(frame)))].into_iter();
            let own = own.chain(capture.columns().map(|(name, column)| (name, column.get(frame))));
            let own = own
                .filter(|&(name, _)| name != "gpu_ms")
                .filter_map(|(name, value)| Some((name.into(), value?)));
            let counts = capture.counts.of_frame(frame).map(|(name, value)| (self.names.shown(name), value));
            for (name, value) in own.chain(counts).collect::<Vec<(Cow<str>, f64)>>() {
                let ts = self.microseconds(time.start);
                self.emit(json!({"ph": "C", "name": name, "pid": 1, "tid": FRAME_ROW, "ts": ts, "args": {"value": value}}))?;
            }
            for (name, times) in capture.events.of_frame(frame) {
                self.instant(&self.names.shown(name), time.start, json!({ "times": times }))?;
            }
            let mut clock_ns = time.start;
            for (job, ms) in trace.costs(frame).filter(|_| lacks_threads) {
                let end_ns = clock_ns.saturating_add(nanoseconds(ms)).min(time.end);
                let event = json!({"name": self.names.shown(trace.name(job)), "cat": trace.category(job), "args": {"ms": ms}});
                self.slice(JOB_ROW, std::mem::replace(&mut clock_ns, end_ns), end_ns, event)?;
            }
            if let Some(ms) = trace.gpu_ms(frame).filter(|_| lacks_passes) {
                let end_ns = time.start.saturating_add(nanoseconds(ms)).min(time.end);
                self.slice(
                    GPU_ROW,
                    time.start,
                    end_ns,
                    json!({"name": "GPU time", "cat": "gpu", "args": {"ms": ms}}),
                )?;
            }
        }
        // Or the last frame would have no end.
        self.instant("frame", trace.time_of(0..trace.frames()).end, json!({}))
    }

    fn spans(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for (track, row) in trace.tracks.iter().zip(FIRST_TRACK_ROW..) {
            let kind = if track.is_gpu && self.names.are_hashed() { "GPU " } else { "" };
            self.name_row(row, &format!("{kind}{}", self.names.shown(&track.name)))?;
            for span in &trace.detail.spans[track.spans.clone()] {
                let mut args = json!({});
                trace
                    .entity(span)
                    .into_iter()
                    .for_each(|entity| args["entity"] = self.names.shown(entity).into());
                if span.arguments != NONE && !self.names.are_hashed() {
                    args["args"] = serde_json::from_str(&trace.detail.arguments[span.arguments as usize])
                        .unwrap_or_default();
                }
                let event = json!({"name": self.names.shown(trace.name(span.name)), "cat": trace.category(span.name), "args": args});
                self.slice(row, span.start_ns, span.end_ns, event)?;
            }
        }
        Ok(())
    }

    /// The calls of the frames that have stacks, as nested slices. A wait is one more slice beneath them.
    fn stacks(&mut self) -> io::Result<()> {
        let Some(stacks) = self.trace.placed_stacks() else { return Ok(()) };
        let paths = Paths::new(stacks);
        let path = |cost: &Cost| {
            let calls = stacks.calls(cost.stack).map(Step::Call).collect_vec();
            calls.into_iter().rev().chain(paths.wait(cost)).collect()
        };
        for slices in stacks.slices.chunk_by(|a, b| a.1.thread == b.1.thread) {
            let thread = slices[0].1.thread as usize;
            let row = FIRST_TRACK_ROW + self.trace.tracks.len() + thread;
            self.name_row(row, &format!("Stacks of {}", self.names.shown(&stacks.threads[thread].name)))?;
            for it in stretches(slices, path) {
                let mut event =
                    json!({"name": self.names.of_step(&paths, it.step), "cat": paths.kind(it.step)});
                if let (Step::Call(call), false) = (it.step, self.names.are_hashed()) {
                    let (function, module) =
                        (stacks.function(call.function), stacks.module_of(call.function));
                    event["args"] = match &function.file {
                        Some(file) => json!({"file": file, "line": call.line, "inlined": call.is_inlined}),
                        None => json!({"module": module.name}),
                    };
                }
                self.slice(row, it.time_us.start * 1000, it.time_us.end * 1000, event)?;
            }
        }
        Ok(())
    }

    fn microseconds(&self, time_ns: i64) -> f64 {
        (time_ns - self.zero_ns) as f64 / 1e3
    }

    fn name_row(&mut self, row: usize, name: &str) -> io::Result<()> {
        self.emit(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": row, "args": {"name": name}}))
    }

    fn instant(&mut self, name: &str, at_ns: i64, args: Value) -> io::Result<()> {
        self.emit(json!({"ph": "i", "s": "t", "name": name, "pid": 1, "tid": FRAME_ROW, "ts": self.microseconds(at_ns), "args": args}))
    }

    fn slice(&mut self, row: usize, start_ns: i64, end_ns: i64, mut event: Value) -> io::Result<()> {
        (event["ph"], event["pid"], event["tid"]) = ("X".into(), 1.into(), row.into());
        (event["ts"], event["dur"]) =
            (self.microseconds(start_ns).into(), ((end_ns - start_ns) as f64 / 1e3).into());
        self.emit(event)
    }

    fn emit(&mut self, event: Value) -> io::Result<()> {
        self.out.write_all(b",\n")?;
        Ok(serde_json::to_writer(&mut self.out, &event)?)
    }
}
