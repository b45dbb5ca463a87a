//! Scripted captures, read and judged as any other, and what is said of them.

mod bad_input;
mod diffs;
mod grown_functions;
mod ranges;
mod rhythm;
mod samples;
mod stack_views;
mod stacks;
mod stutter;
mod sustained;

use pacegate_analysis::{Explanation, LoadedCapture, Setting};
use pacegate_frames::choices::Choices;
use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;
use serde_json::{Value, json};

/// Scripts a native trace.
struct Game {
    header: Value,
    frames: Vec<Value>,
    clock_ms: f64,
}

impl Game {
    /// `script` gives each frame's jobs, which run in turn, and its other keys. A job is `name:category:ms`,
    /// with `*N` for N calls. What is left of 16.67 ms is spent waiting for the display.
    fn of(frames: usize, mut script: impl FnMut(usize) -> (String, Value)) -> Self {
        let mut game =
            Self { header: json!({"format": "pacegate-trace/1"}), frames: Vec::new(), clock_ms: 0.0 };
        for index in 0..frames {
            let (jobs, keys) = script(index);
            game.play(&jobs, keys);
        }
        game
    }

    fn steady(jobs: &str, keys: Value) -> Self {
        Self::of(300, |_| (jobs.to_owned(), keys.clone()))
    }

    fn play(&mut self, jobs: &str, keys: Value) {
        let (mut spans, mut busy_ms) = (Vec::new(), 0.0);
        for job in jobs.split_whitespace() {
            let (job, calls) =
                job.split_once('*').map_or((job, 1), |(job, calls)| (job, calls.parse().unwrap()));
            let [name, category, ms] = job.split(':').collect::<Vec<_>>()[..] else { panic!("{job}") };
            let ms: f64 = ms.parse().unwrap();
            for entity in 0..calls {
                spans.push(json!({"name": name, "category": category, "entity": entity, "start_ms": self.clock_ms + busy_ms, "duration_ms": ms}));
                busy_ms += ms;
            }
        }
        let interval_ms = keys["interval_ms"].as_f64().unwrap_or(f64::max(busy_ms + 0.1, 16.67));
        if keys["interval_ms"].is_null() {
            spans.push(json!({"name": "swap", "category": "wait", "start_ms": self.clock_ms + busy_ms, "duration_ms": interval_ms - busy_ms}));
        }
        for span in keys["spans"].as_array().into_iter().flatten() {
            spans.push(span.clone());
            spans.last_mut().unwrap()["start_ms"] = json!(self.clock_ms + span["start_ms"].as_f64().unwrap());
        }
        let mut frame = json!({"interval_ms": interval_ms, "cpu_ms": busy_ms});
        frame.as_object_mut().unwrap().extend(keys.as_object().cloned().unwrap_or_default());
        frame["spans"] = spans.into();
        self.frames.push(frame);
        self.clock_ms += interval_ms;
    }

    fn text(&self) -> String {
        [&self.header].into_iter().chain(&self.frames).map(|line| format!("{line}\n")).collect()
    }

    fn loaded(&self) -> LoadedCapture {
        load_with(self.text().as_bytes(), &Choices::default(), |_| ())
    }

    fn explain(&self) -> Explanation {
        self.loaded().explanation().clone()
    }
}

fn load_with(content: &[u8], choices: &Choices, adjust: impl FnOnce(&mut Setting)) -> LoadedCapture {
    let (capture, detail) = pacegate_capture::read_in_detail(content, choices).unwrap();
    let (verdict, _) = Criteria::default().judge(&Config::default(), &capture);
    let mut setting = Setting::unwatched(verdict, Default::default());
    adjust(&mut setting);
    LoadedCapture::new(capture, detail, setting)
}

fn of_intervals(intervals: impl IntoIterator<Item = f64>) -> LoadedCapture {
    let capture = pacegate_frames::capture::Capture {
        interval_ms: intervals.into_iter().collect(),
        ..Default::default()
    };
    let (verdict, _) = Criteria::default().judge(&Config::default(), &capture);
    LoadedCapture::new(capture, Default::default(), Setting::unwatched(verdict, Default::default()))
}

/// Each finding's id and subject, in rank.
fn ranking(explanation: &Explanation) -> String {
    let brief =
        |it: &pacegate_analysis::Finding| format!("{} {}", it.id, it.subject.as_deref().unwrap_or_default());
    explanation.findings.iter().map(|it| brief(it).trim().to_owned()).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
