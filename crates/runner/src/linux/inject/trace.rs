//! Makes a native trace of a process's records.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::iter::Peekable;
use std::ops::Range;
use std::slice;

use anyhow::Result;
use pacegate_capture::NATIVE_FORMAT;
use pacegate_frames::capture::INJECTED_PRESENT;
use pacegate_frames::category::Category;
use pacegate_frames::metric::DRAWS;
use pacegate_hardware::profile::is_software_renderer;
use pacegate_inject::wire::{CallKind, GpuWork, Present, Record, SlowCall, Topic};
use serde::Serialize;
use serde_json::json;

use super::TOOL;
use super::process::{Injected, text};
use crate::recording::events::GameEvent;
use crate::recording::tool::Recorded;

const FRAME_TRACK: &str = "frame thread";
/// A frame is held back this long for its GPU times, which the library reads later.
const GPU_LAG_FRAMES: usize = 160;

#[derive(Default, Serialize)]
struct Frame {
    interval_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_ms: Option<f64>,
    upload_bytes: u64,
    asset_work: f64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    counts: BTreeMap<&'static str, serde_json::Number>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    events: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spans: Vec<Span>,
    #[serde(skip)]
    batches: Range<u64>,
}

#[derive(Serialize)]
struct Span {
    name: String,
    track: String,
    start_ms: f64,
    duration_ms: f64,
    category: Category,
}

/// A call, or a part of a present, until its frame is known.
struct Timed {
    name: String,
    thread: u32,
    time_ns: Range<u64>,
    /// For a wait, the CPU time that it burnt.
    wait_cpu_ns: Option<u64>,
    category: Category,
}

struct Assembly<'a, W> {
    out: W,
    origin_ns: u64,
    /// A software renderer does the GPU's work while the game waits for it, and has no display to wait for.
    waiting: Category,
    /// The present that ended the last frame.
    last: Option<Present>,
    timed: Vec<Timed>,
    gpu: BTreeMap<u64, GpuWork>,
    held: VecDeque<Frame>,
    events: Peekable<slice::Iter<'a, GameEvent>>,
}

pub(super) fn write(process: &Injected, recorded: &Recorded, mut out: impl Write) -> Result<()> {
    let windows: Vec<u64> = process.measured_windows().iter().map(|window| window.id).collect();
    let is_frame = |present: &Present| windows.contains(&present.window);
    let mut load_frames = 1;
    for record in process.records()? {
        match record? {
            Record::Present(present) if !is_frame(&present) => {}
            Record::Present(present) if present.ended_ns < recorded.start_ns => load_frames += 1,
            Record::Present(_) => break,
            _ => {}
        }
    }
    writeln!(out, "{}", header(process, load_frames))?;

    let mut assembly = Assembly {
        out,
        origin_ns: process.ring.opened_ns,
        waiting: if process.renderers().iter().any(|it| is_software_renderer(it)) {
            Category::Gpu
        } else {
            Category::Wait
        },
        last: None,
        timed: Vec::new(),
        gpu: BTreeMap::new(),
        held: VecDeque::new(),
        events: recorded.events.seen.iter().peekable(),
    };
    // The frame in which an event comes belongs to the stretch that the event ends.
    let has_event = recorded.events.seen.iter().any(|event| event.at_ns == recorded.until_ns);
    for record in process.records()? {
        match record? {
            Record::Gpu(work) => drop(assembly.gpu.insert(work.batch, work)),
            _ if assembly.last_ns() >= recorded.until_ns => {}
            Record::Present(present) if present.ended_ns > recorded.until_ns && !has_event => {}
            Record::Present(present) => {
                let api = process.facts(Topic::Api, present.window).last();
                assembly.add_present(&present, api.map_or("", String::as_str), is_frame(&present));
                if is_frame(&present) {
                    assembly.end_frame(present)?;
                }
            }
            Record::Call(call) if call.began_ns < recorded.until_ns => assembly.add_call(&call),
            Record::Call(_) | Record::Fact { .. } => {}
        }
    }
    if recorded.has_frozen {
        // The frame that never ended, for as long as we watched it.
        let interval_ms = ms(recorded.until_ns.saturating_sub(assembly.last_ns()));
        let spans = assembly.take_spans(assembly.last.map_or(0, |last| last.thread));
        assembly.held.push_back(Frame { interval_ms, spans, ..Frame::default() });
    }
    assembly.release(0)?;
    Ok(assembly.out.flush()?)
}

fn header(process: &Injected, load_frames: usize) -> String {
    let main = process.measured_windows().first().copied().cloned().unwrap_or_default();
    let fact = |topic, window| process.facts(topic, window).last();
    let faults =
        process.facts(Topic::Fault, 0).iter().map(|fault| format!("our library stepped aside: {fault}"));
    let lost = (process.ring.lost > 0)
        .then(|| format!("{} records were lost before they could be read", process.ring.lost));
    let mut details = json!({
        "tool": TOOL,
        "program": fact(Topic::Program, 0),
        "api": fact(Topic::Api, main.id),
        "renderer": fact(Topic::Device, main.id),
        "driver": fact(Topic::Driver, main.id),
        "size": (main.size.0 > 0).then(|| format!("{}x{}", main.size.0, main.size.1)),
        "windows": (process.window_count() > 1).then(|| process.window_count().to_string()),
        "track": FRAME_TRACK,
    });
    details.as_object_mut().into_iter().for_each(|details| details.retain(|_, value| !value.is_null()));
    let rest = json!({
        "interval_source": INJECTED_PRESENT,
        "measures": ["cpu_ms", "upload_bytes", "asset_work"],
        "clock_origin_ns": process.ring.opened_ns,
        "load_frames": load_frames,
        "details": details,
        "flaws": faults.chain(lost).collect::<Vec<_>>(),
    });
    // Readers know the format by the start of the line.
    format!(r#"{{"format":"{NATIVE_FORMAT}",{}"#, &rest.to_string()[1..])
}

impl<W: Write> Assembly<'_, W> {
    fn last_ns(&self) -> u64 {
        self.last.map_or(self.origin_ns, |last| last.ended_ns)
    }

    fn add_call(&mut self, call: &SlowCall) {
        let wait_cpu_ns = (call.kind == CallKind::Wait).then_some(call.cpu_ns);
        let category = if call.kind == CallKind::Wait { self.waiting } else { Category::Render };
        let time_ns = call.began_ns..call.ended_ns;
        self.timed.push(Timed { name: text(call.name), thread: call.thread, time_ns, wait_cpu_ns, category });
    }

    fn add_present(&mut self, present: &Present, api: &str, is_frame: bool) {
        let name = match api {
            "GLX" => "glXSwapBuffers",
            "EGL" => "eglSwapBuffers",
            _ => "vkQueuePresentKHR",
        };
        // Another window's present lies inside our frame, and is a wait like any other.
        let cpu_ns = if is_frame { 0 } else { present.cpu_ns.1.saturating_sub(present.cpu_ns.0) };
        for (name, time_ns, cpu_ns, category) in [
            (name, present.began_ns..present.returned_ns, cpu_ns, self.waiting),
            ("fps_limit", present.returned_ns..present.ended_ns, 0, Category::Wait),
        ] {
            let timed = Timed {
                name: name.to_owned(),
                thread: present.thread,
                time_ns,
                wait_cpu_ns: Some(cpu_ns),
                category,
            };
            self.timed.extend((!timed.time_ns.is_empty()).then_some(timed));
        }
    }

    fn end_frame(&mut self, present: Present) -> Result<()> {
        let is_before_present =
            |it: &&Timed| it.thread == present.thread && it.time_ns.end <= present.began_ns;
        let waits = self.timed.iter().filter(is_before_present).filter_map(|it| it.wait_cpu_ns);
        let waits_ns = waits.fold(0, u64::saturating_add);
        // Two threads' CPU clocks have nothing in common.
        let last_here = self.last.filter(|last| last.thread == present.thread);
        let cpu_ns =
            last_here.map(|last| present.cpu_ns.0.saturating_sub(last.cpu_ns.1).saturating_sub(waits_ns));

        let (now, before) = (present.totals, self.last.unwrap_or_default().totals);
        let shaders = now.shader_compiles.wrapping_sub(before.shader_compiles);
        let pipelines = now.pipeline_compiles.wrapping_sub(before.pipeline_compiles);
        let compile_ms = serde_json::Number::from_f64(ms(now.compile_ns.saturating_sub(before.compile_ns)));
        let counts = [
            (DRAWS, now.draws.saturating_sub(before.draws).into()),
            ("allocations", now.allocations.saturating_sub(before.allocations).into()),
            ("shader_compiles", shaders.into()),
            ("pipeline_compiles", pipelines.into()),
        ];
        let mut events = BTreeMap::new();
        while let Some(event) = self.events.next_if(|event| event.at_ns <= present.ended_ns) {
            *events.entry(event.name.clone()).or_default() += event.times;
        }
        let frame = Frame {
            interval_ms: ms(present.ended_ns.saturating_sub(self.last_ns())),
            cpu_ms: cpu_ns.map(ms),
            gpu_ms: None,
            upload_bytes: now.upload_bytes.saturating_sub(before.upload_bytes),
            asset_work: f64::from(shaders) + f64::from(pipelines),
            counts: counts.into_iter().chain(compile_ms.map(|ms| ("compile_ms", ms))).collect(),
            events,
            spans: self.take_spans(present.thread),
            batches: before.batches..now.batches.max(before.batches),
        };
        self.held.push_back(frame);
        self.last = Some(present);
        self.release(GPU_LAG_FRAMES)
    }

    fn take_spans(&mut self, frame_thread: u32) -> Vec<Span> {
        let span = |timed: Timed| Span {
            name: timed.name,
            track: if timed.thread == frame_thread {
                FRAME_TRACK.to_owned()
            } else {
                format!("thread {}", timed.thread)
            },
            start_ms: ms(timed.time_ns.start.saturating_sub(self.origin_ns)),
            duration_ms: ms(timed.time_ns.end.saturating_sub(timed.time_ns.start.max(self.origin_ns))),
            category: timed.category,
        };
        std::mem::take(&mut self.timed).into_iter().map(span).collect()
    }

    /// Writes the frames that are held, all but the latest `keep`.
    fn release(&mut self, keep: usize) -> Result<()> {
        for mut frame in self.held.drain(..self.held.len().saturating_sub(keep)) {
            let later = self.gpu.split_off(&frame.batches.end);
            let own = std::mem::replace(&mut self.gpu, later).split_off(&frame.batches.start);
            let is_whole = own.len() as u64 == frame.batches.end - frame.batches.start;
            frame.gpu_ms =
                is_whole.then(|| busy_ns(own.into_values().collect())).filter(|&ns| ns > 0).map(ms);
            serde_json::to_writer(&mut self.out, &frame)?;
            writeln!(self.out)?;
        }
        Ok(())
    }
}

/// The time in which any of these ran. Batches on several queues can overlap.
fn busy_ns(mut batches: Vec<GpuWork>) -> u64 {
    batches.sort_by_key(|batch| batch.began_ns);
    let (mut busy_ns, mut until_ns) = (0, 0);
    for batch in batches {
        busy_ns += batch.ended_ns.saturating_sub(batch.began_ns.max(until_ns));
        until_ns = batch.ended_ns.max(until_ns);
    }
    busy_ns
}

fn ms(ns: u64) -> f64 {
    ns as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpu_time_counts_overlapping_batches_once_and_gaps_never() {
        let batches = [(50, 60), (0, 10), (5, 20), (6, 8)];
        assert_eq!(
            busy_ns(batches.map(|(began_ns, ended_ns)| GpuWork { batch: 0, began_ns, ended_ns }).into()),
            30
        );
    }
}
