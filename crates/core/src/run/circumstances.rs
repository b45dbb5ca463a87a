//! How a run's circumstances bear on its verdict.

use super::RunRecord;
use crate::budget::Budget;
use crate::config::CaptureKind;
use crate::frames::Capture;
use crate::gate::{Terms, Verdict, judge};
use crate::metric::Metric;
use crate::outcome::RunOutcome;
use crate::plan::PlannedScenario;
use crate::profile::Profile;
use crate::standard_of_iron;

/// What a run is judged in the light of.
pub struct Circumstances<'a> {
    pub record: &'a RunRecord,
    pub scenario: &'a PlannedScenario,
    pub budget: &'a Budget,
    pub profile: Profile,
}

impl Circumstances<'_> {
    /// `capture` is nothing if the run left none, and an error if it could not be read.
    pub fn judge(&self, capture: Option<&Result<Capture, String>>) -> Verdict {
        let mut terms =
            Terms { require: self.scenario.require.and(&self.record.require), ..Terms::new(self.budget) };
        if let Some(problem) = self.record.ending.problem() {
            let hosts_fault = self.record.ending.is_hosts_fault();
            let outcome = if hosts_fault { RunOutcome::Spoiled } else { RunOutcome::Invalid };
            terms.objections.push((outcome, format!("the game {problem}")));
        }
        let mut notes = Vec::new();
        if let Some(timeline) = &self.record.timeline {
            for disturbance in &timeline.disturbances {
                let told = timeline.tell(disturbance);
                if timeline.counts(disturbance) {
                    terms.objections.push((RunOutcome::Spoiled, told));
                } else {
                    notes.push(format!("with --strict this would have spoiled the run: {told}"));
                }
            }
        }
        let empty = Capture::default();
        let (capture, doubts) = match capture {
            Some(Ok(capture)) => (capture, self.doubts(capture)),
            Some(Err(error)) => (&empty, vec![format!("the capture cannot be read: {error}")]),
            None => (&empty, vec![self.why_no_capture()]),
        };
        terms.objections.extend(doubts.into_iter().map(|doubt| (RunOutcome::Invalid, doubt)));
        // The frame in which MangoHud starts its log measures MangoHud.
        let artefacts =
            usize::from(self.scenario.capture == CaptureKind::Mangohud).min(capture.interval_ms.len());
        terms.first_frame = capture.first_frame_after(self.scenario.warmup_seconds).max(artefacts);
        let mut verdict = judge(capture, terms);
        verdict.notes.extend(notes);
        verdict
    }

    fn why_no_capture(&self) -> String {
        if let Some(pattern) = &self.scenario.capture_file {
            return format!(
                "the game wrote no capture: it must write exactly one file that matches `{}`",
                pattern.as_str()
            );
        }
        match self.scenario.capture {
            CaptureKind::StandardOfIron => {
                "the game wrote no report: its command needs `--benchmark-output {capture}`".to_owned()
            }
            CaptureKind::File => {
                "the game wrote no capture: it must write a regular file at {capture}".to_owned()
            }
            CaptureKind::Mangohud => {
                "MangoHud wrote no capture: the game must present OpenGL or Vulkan frames \
                                      and keep running until it is stopped"
                    .to_owned()
            }
        }
    }

    fn doubts(&self, capture: &Capture) -> Vec<String> {
        let mut doubts = Vec::new();
        let (seconds, asked) = (capture.total_seconds(), self.scenario.total_seconds());
        if capture.is_empty() {
            doubts.push("the capture has no frames to judge".to_owned());
        } else if seconds < asked - clock_slack(asked) {
            doubts.push(format!("the capture covers {seconds:.2} s, shorter than the scenario's {asked} s"));
        }
        if let Some(lived) = self.record.lived_seconds.filter(|&lived| seconds > lived + clock_slack(lived)) {
            doubts.push(format!(
                "the capture covers {seconds:.2} s, longer than the {lived:.2} s that the game lived"
            ));
        }
        if let Some(preset) = capture.preset.as_ref().filter(|&preset| *preset != self.budget.game_preset) {
            doubts.push(format!("the game ran preset `{preset}`, not `{}`", self.budget.game_preset));
        }
        if self.scenario.capture == CaptureKind::StandardOfIron {
            doubts.extend(standard_of_iron::diagnostics_in(&self.record.env));
        }
        if self.profile == Profile::Software && self.budget.limit(Metric::GpuP95Ms).is_some() {
            doubts.push(
                "the software profile cannot certify a GPU budget; for a trial, set `gpu_p95_ms = false`"
                    .to_owned(),
            );
        }
        doubts
    }
}

/// A game stops on a frame boundary and by its own clock, so lengths never match exactly.
fn clock_slack(seconds: f64) -> f64 {
    0.1 + seconds * 0.01
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use chrono::DateTime;

    use super::*;
    use crate::config::Config;
    use crate::fingerprint::Fingerprint;
    use crate::plan::{Selection, resolve};
    use crate::run::Ending;

    const CONFIG: &str = "[budget.b]\nmin_seconds = 4\n\
                          [scenario.s]\ncommand = ['g']\npresets = ['b']\nseconds = 4\nwarmup_seconds = 1";

    fn steady(frames: usize) -> Capture {
        let interval_ms = [vec![1000.0], vec![16.0; frames]].concat();
        Capture { interval_ms, ..Capture::default() }
    }

    fn told(config: &str, ending: Ending, capture: Option<Result<Capture, String>>) -> String {
        let plan = resolve(None, &Config::parse(config).unwrap(), &Selection::default()).unwrap().plan;
        let record = RunRecord {
            slot: plan.slots().remove(0),
            command: Vec::new(),
            env: BTreeMap::new(),
            workload: String::new(),
            started_at: DateTime::UNIX_EPOCH,
            lived_seconds: Some(6.0),
            ending,
            capture: None,
            retry: 0,
            tools: Fingerprint::default(),
            timeline: None,
            require: Default::default(),
            is_baseline: false,
        };
        let (scenario, budget) = plan.find(&record.slot).unwrap();
        let run = Circumstances { record: &record, scenario, budget, profile: Profile::Software };
        let verdict = run.judge(capture.as_ref());
        format!("{}: {}", verdict.outcome, verdict.headline())
    }

    fn after_clean_exit(capture: Capture) -> String {
        told(CONFIG, Ending::Exited { code: 0 }, Some(Ok(capture)))
    }

    #[test]
    fn the_capture_must_fit_the_scenario_and_the_process() {
        assert_eq!(after_clean_exit(steady(250)), "pass: Within budget");
        assert_eq!(
            after_clean_exit(steady(200)),
            "invalid: the capture covers 4.20 s, shorter than the scenario's 5 s"
        );
        assert_eq!(
            after_clean_exit(steady(2000)),
            "invalid: the capture covers 33.00 s, longer than the 6.00 s that the game lived"
        );
        let low = Capture { preset: Some("low".into()), ..steady(250) };
        assert_eq!(after_clean_exit(low), "invalid: the game ran preset `low`, not `b`");
    }

    #[test]
    fn good_frames_do_not_excuse_a_bad_ending() {
        let ended = |ending| told(CONFIG, ending, Some(Ok(steady(250))));
        assert_eq!(
            ended(Ending::Signalled { signal: 11 }),
            "invalid: the game crashed with signal 11 (SIGSEGV)"
        );
        assert_eq!(ended(Ending::TimedOut { seconds: 9.0 }), "invalid: the game timed out after 9 s");
        assert!(ended(Ending::Interrupted).starts_with("spoiled"));
    }

    #[test]
    fn no_capture_is_no_pass() {
        assert!(told(CONFIG, Ending::Stopped, None).starts_with("invalid: the game wrote no capture"));
        let unreadable = told(CONFIG, Ending::Stopped, Some(Err("it is empty".into())));
        assert_eq!(unreadable, "invalid: the capture cannot be read: it is empty");
    }

    #[test]
    fn a_software_host_never_certifies_a_gpu_budget() {
        let mut capture = steady(250);
        (0..=250).for_each(|frame| capture.gpu_ms.set(frame, 1.0));
        let config = CONFIG.replace("min_seconds", "gpu_p95_ms = 12\nmin_seconds");
        assert!(
            told(&config, Ending::Stopped, Some(Ok(capture))).starts_with("invalid: the software profile")
        );
    }
}
