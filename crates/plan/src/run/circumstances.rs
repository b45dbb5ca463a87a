//! How a run's circumstances bear on its verdict.

#[cfg(test)]
mod metric_tests;
#[cfg(test)]
mod tests;

use pacegate_frames::budget::Budget;
use pacegate_frames::capture::Capture;
use pacegate_frames::gate::{Terms, Verdict, judge};
use pacegate_frames::metric::Metric;
use pacegate_frames::reason::Reason;
use pacegate_frames::text::quoted_list;
use pacegate_hardware::profile::Profile;
use pacegate_hardware::timeline::thousandths;

use super::process::{self, Extent};
use super::stretch::{self, NoStretch, Stretch};
use super::{Ending, FREEZE_AT_EXIT_SECONDS, Observed, RunRecord, sections};
use crate::config::{CaptureKind, Marker};
use crate::plan::PlannedScenario;
use crate::standard_of_iron;

/// Everything besides its capture that bears on a run's verdict.
pub struct Circumstances<'a> {
    pub record: &'a RunRecord,
    pub scenario: &'a PlannedScenario,
    pub budget: &'a Budget,
    pub profile: Profile,
}

impl Circumstances<'_> {
    /// `capture` is nothing if the run left none, and an error if it could not be read.
    pub fn judge(&self, capture: Option<&Result<Capture, String>>) -> Verdict {
        match capture.and_then(|capture| self.final_hang(capture.as_ref().ok()?)) {
            Some(seconds) => {
                let record = RunRecord { ending: Ending::Frozen { seconds }, ..self.record.clone() };
                Circumstances { record: &record, ..*self }.judge_as_it_ended(capture)
            }
            None => self.judge_as_it_ended(capture),
        }
    }

    /// How long a game that writes its own capture lived on after its last frame, if that was a freeze.
    fn final_hang(&self, capture: &Capture) -> Option<f64> {
        let (record, scenario) = (self.record, self.scenario);
        let is_watched = scenario.capture == CaptureKind::File
            && matches!(scenario.end, None | Some(Marker::Exit))
            && matches!(record.ending, Ending::Exited { code: 0 } | Ending::TimedOut { .. })
            && capture.interval_ms.len() > 1;
        let by_clock =
            stretch::seconds_after_last_frame(capture, record).filter(|_| record.ending.problem().is_none());
        let seconds = by_clock.into_iter().chain(record.observed.silent_seconds).reduce(f64::max)?;
        let seconds = seconds.min(record.lived_seconds? - capture.total_seconds());
        (is_watched && seconds >= FREEZE_AT_EXIT_SECONDS).then_some(seconds)
    }

    fn judge_as_it_ended(&self, capture: Option<&Result<Capture, String>>) -> Verdict {
        let require = self.scenario.require.and(&self.record.require);
        let mut terms = Terms { require, objections: self.record.objections(), ..Terms::new(self.budget) };
        let empty = Capture::default();
        let readable = capture.and_then(|capture| capture.as_ref().ok());
        let found = readable.map(|capture| stretch::find(capture, self.scenario, self.record));
        let missing = self.missing_markers(readable, found.as_ref());
        // Such a marker explains a time-out, and so comes before it. A crash explains the marker.
        let place = if self.record.ending.is_crash() { terms.objections.len() } else { 0 };
        terms.objections.splice(place..place, missing.into_iter().map(Reason::bad_evidence));

        let stretch = found.and_then(Result::ok);
        terms.objections.extend(match capture {
            Some(Ok(capture)) => self.doubts(capture, stretch.as_ref()),
            Some(Err(error)) => vec![Reason::bad_evidence(format!("the capture cannot be read: {error}"))],
            None if self.has_frozen() || matches!(self.record.ending, Ending::NotRecorded { .. }) => {
                Vec::new()
            }
            None => vec![Reason::bad_evidence(self.why_no_capture())],
        });
        let Observed { host_gpu, renderers, .. } = &self.record.observed;
        let other_devices = renderers.iter().filter_map(|renderer| host_gpu.as_ref()?.objection(renderer));
        terms.objections.extend(other_devices.map(Reason::bad_evidence));

        let capture = readable.unwrap_or(&empty);
        let stretch =
            stretch.unwrap_or(Stretch { first_frame: capture.interval_ms.len(), ..Stretch::default() });
        if self.budget.limit(Metric::INTERVAL_MAX_MS).is_some_and(|limit| stretch.tail_ms > limit) {
            let detail = format!("the game showed no frame for {:.0} ms before its `end`", stretch.tail_ms);
            terms.objections.push(Reason::Froze { detail });
        }
        terms.first_frame = stretch.first_frame;
        terms.beside.extend(stretch.load_seconds.map(|seconds| (Metric::LOAD_SECONDS, thousandths(seconds))));
        let judged = stretch.first_frame..stretch.end_frame.unwrap_or(capture.interval_ms.len());
        let played = stretch.loaded_frame.max(judged.start)..judged.end;
        terms.beside.extend(process::figures(self.record, capture, played, Extent::Run));
        let sections = self.scenario.sections.iter();
        terms.sections =
            sections.map(|it| sections::terms(it, capture, self.record, judged.clone())).collect();
        let mut verdict = judge(&capture.before(stretch.end_frame), terms);
        verdict.summary.end_frame = stretch.end_frame;
        verdict.notes.extend(stretch.is_load_estimated.then(|| {
            "load_seconds is an estimate: the capture states no `clock_origin_ns`, and is taken to have ended \
             when it was last written"
                .to_owned()
        }));
        if let Some(timeline) = &self.record.timeline {
            verdict.notes.extend(timeline.disturbances.iter().filter(|it| !timeline.counts(it)).map(|it| {
                let why = match timeline.is_after_frames(it) {
                    true => "this came after the last frame, and so spoils nothing",
                    false => "disturbances were allowed, or this would have spoiled the run",
                };
                format!("{why}: {}", timeline.tell(it))
            }));
        }
        verdict.add_screenshot_notes(self.record.screenshot_notes());
        verdict
    }

    fn has_frozen(&self) -> bool {
        matches!(self.record.ending, Ending::Frozen { .. })
    }

    /// Describes the `start`, `end` and required log lines that never came.
    fn missing_markers(
        &self,
        capture: Option<&Capture>,
        found: Option<&Result<Stretch, NoStretch>>,
    ) -> Vec<String> {
        let (scenario, observed) = (self.scenario, &self.record.observed);
        if self.has_frozen()
            || matches!(self.record.ending, Ending::NotRecorded { .. } | Ending::NotStarted { .. })
        {
            return Vec::new();
        }
        let is_unprinted = |text: &str| !observed.log_times.contains_key(text);
        let never = |key: &str, marker: &Option<Marker>| {
            marker.as_ref().map(|marker| format!("`{key}` never came: there was not {marker}"))
        };
        let mut missing = Vec::from_iter(match found {
            _ if scenario.start.as_ref().and_then(Marker::log_text).is_some_and(is_unprinted) => {
                never("start", &scenario.start)
            }
            Some(Err(NoStretch::NeverStarted)) => never("start", &scenario.start),
            Some(Ok(stretch)) if stretch.is_open => never("end", &scenario.end),
            Some(Err(NoStretch::NoClock)) if capture.is_some_and(|it| !it.is_empty()) => Some(
                "`start` and `end` cannot go by the log, since the capture has no `clock_origin_ns` within \
                 the game's life"
                    .to_owned(),
            ),
            _ => None,
        });
        let unprinted = scenario.require.log.iter().filter(|text| is_unprinted(text));
        missing.extend(
            unprinted.map(|text| format!("the game never printed `{text}`, which `require.log` demands")),
        );
        if let Some(first) = missing.first_mut().filter(|_| !scenario.watched_texts().is_empty()) {
            *first += &match &observed.last_lines[..] {
                [] => "; the game printed nothing".to_owned(),
                lines => format!("; its last lines were {}", quoted_list(lines)),
            };
        }
        missing
    }

    fn why_no_capture(&self) -> String {
        if let Some(pattern) = &self.scenario.capture_file {
            return format!(
                "the game wrote no capture: it must write exactly one file that matches `{pattern}`"
            );
        }
        String::from(match self.scenario.capture {
            CaptureKind::StandardOfIron => {
                "the game wrote no report: its command needs `--benchmark-output {capture}`"
            }
            CaptureKind::File => "the game wrote no capture: it must write a regular file at {capture}",
            CaptureKind::Inject => "the game showed no OpenGL or Vulkan frame",
            CaptureKind::Mangohud => {
                "MangoHud wrote no capture: the game must present OpenGL or Vulkan frames and keep running \
                 until it is stopped"
            }
        })
    }

    fn doubts(&self, capture: &Capture, stretch: Option<&Stretch>) -> Vec<Reason> {
        let mut doubts = Vec::new();
        let (seconds, asked) = (capture.total_seconds(), self.scenario.total_seconds());
        match stretch.filter(|_| !self.has_frozen()) {
            _ if capture.is_empty() && !self.has_frozen() => {
                doubts.push(Reason::bad_evidence("the capture has no frames to judge"));
            }
            Some(Stretch { seconds, .. }) if *seconds < asked - clock_slack(asked) => {
                let has_left =
                    self.scenario.capture.is_recorded() && self.record.ending == Ending::Exited { code: 0 };
                let advice = match self.scenario.end {
                    None if has_left => r#"; a game that ends by itself needs `end = "exit"`"#,
                    _ => "",
                };
                doubts.push(Reason::bad_evidence(format!(
                    "the capture covers {seconds:.2} s, shorter than the scenario's {asked} s{advice}"
                )));
            }
            _ => {}
        }
        if let Some(lived) = self.record.lived_seconds.filter(|&lived| seconds > lived + clock_slack(lived)) {
            doubts.push(Reason::bad_evidence(format!(
                "the capture covers {seconds:.2} s, longer than the {lived:.2} s that the game lived"
            )));
        }
        if let Some(preset) = capture.preset.as_ref().filter(|&preset| *preset != self.budget.game_preset) {
            doubts.push(Reason::wrong_scene(format!(
                "the game ran preset `{preset}`, not `{}`",
                self.budget.game_preset
            )));
        }
        if self.scenario.capture == CaptureKind::StandardOfIron {
            doubts.extend(standard_of_iron::diagnostics_in(&self.record.env).map(Reason::bad_evidence));
        }
        let mut budgets = self.scenario.sections.iter().flat_map(|it| &it.budget).chain([self.budget]);
        let limits_gpu =
            |it: &Budget| it.limit(Metric::GPU_P95_MS).or(it.limit(Metric::GPU_HEADROOM)).is_some();
        if self.profile == Profile::Software && budgets.any(limits_gpu) {
            doubts.push(Reason::bad_evidence(
                "the software profile cannot certify a GPU budget; for a trial, set `gpu_p95_ms = false`",
            ));
        }
        doubts
    }
}

/// A game stops on a frame boundary and by its own clock, so lengths never match exactly.
fn clock_slack(seconds: f64) -> f64 {
    0.1 + seconds * 0.01
}
