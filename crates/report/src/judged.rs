//! Judged files, for other tools to read: JSON, Markdown, JUnit XML and Bencher Metric Format.

mod junit;

use std::collections::BTreeMap;

pub use junit::junit;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::JobOutcome;
use serde::Serialize;
use serde_json::{Value, json};

use crate::charts::text::sparkline;
use crate::markdown::{check_table, code};
use crate::words::{FPS_DEFINITIONS, NO_FRAMES, fps_or_dash, ms_or_dash, other_reasons};

/// One run of a file, or why the file gave none.
#[derive(Serialize)]
pub struct Judged {
    pub file: String,
    #[serde(flatten)]
    pub result: Judgement,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Judgement {
    Run {
        #[serde(flatten)]
        verdict: Box<Verdict>,
        #[serde(skip)]
        envelope: Envelope,
    },
    Unreadable {
        outcome: JobOutcome,
        error: String,
    },
}

impl Judged {
    pub fn unreadable(file: String, error: String) -> Self {
        Self { file, result: Judgement::Unreadable { outcome: JobOutcome::Error, error } }
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.result {
            Judgement::Run { verdict, .. } => Some(verdict),
            Judgement::Unreadable { .. } => None,
        }
    }

    pub fn name(&self) -> String {
        let run = self.verdict().and_then(|verdict| verdict.details.get("run"));
        run.map_or(self.file.clone(), |run| format!("{} (run {run})", self.file))
    }

    pub fn outcome(&self) -> JobOutcome {
        self.verdict().map_or(JobOutcome::Error, |verdict| JobOutcome::from(verdict.outcome))
    }

    /// Returns the cells of its row under the headings in [`OVERVIEW`].
    pub fn overview(&self) -> [String; 9] {
        let Judgement::Run { verdict, envelope } = &self.result else {
            return std::array::from_fn(|column| {
                [&self.file, "error"].get(column).copied().unwrap_or_default().to_owned()
            });
        };
        let summary = &verdict.summary;
        [
            self.name(),
            verdict.outcome.to_string(),
            summary.frames.to_string(),
            fps_or_dash(summary.mean_fps),
            fps_or_dash(summary.one_percent_low_fps),
            ms_or_dash(summary.interval_p99_ms),
            ms_or_dash(summary.interval_max_ms),
            summary.hitch_frames.to_string(),
            sparkline(envelope, verdict),
        ]
    }

    /// Lists the reasons why the run did not pass, and then the notes.
    pub fn remarks(&self) -> Vec<String> {
        match &self.result {
            Judgement::Unreadable { error, .. } => vec![error.clone()],
            Judgement::Run { verdict, .. } => {
                let notes =
                    verdict.notes.iter().map(String::as_str).chain(verdict.from_report.then_some(NO_FRAMES));
                let headline = verdict.failures.first().map(|_| verdict.headline());
                headline
                    .into_iter()
                    .chain(other_reasons(verdict))
                    .chain(notes.map(|note| format!("Note: {note}")))
                    .collect()
            }
        }
    }
}

pub const OVERVIEW: [&str; 9] =
    ["Capture", "Outcome", "Frames", "Mean FPS", "1% low", "p99", "Longest", "Hitches", "Intervals"];

pub fn markdown(all: &[Judged]) -> String {
    let mut text =
        format!("## Frame pacing\n\n| {} |\n|---|---|--:|--:|--:|--:|--:|--:|---|\n", OVERVIEW.join(" | "));
    for judged in all {
        let mut cells = judged.overview();
        cells[0] = code(&cells[0]);
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text += &format!("\n{FPS_DEFINITIONS}\n");
    for judged in all {
        text += &format!("\n### {}\n\n", code(&judged.name()));
        text.extend(judged.remarks().iter().map(|remark| format!("- {}\n", code(remark))));
        if let Some(verdict) = judged.verdict() {
            text += &format!(
                "\nUnder budget {}:\n\n{}",
                code(&verdict.budget.name),
                check_table(&verdict.checks, &verdict.budget.metrics, "Measured", |_| None)
            );
        }
    }
    text
}

/// Like our own series, it takes only the runs that passed or failed.
pub fn bencher_metrics(all: &[Judged]) -> Value {
    let benchmark = |judged: &Judged| {
        let Verdict { summary, metrics, .. } =
            judged.verdict().filter(|verdict| verdict.outcome.is_trustworthy())?;
        let of_game = metrics.iter().filter(|(metric, _)| !metric.judges_evidence());
        let more = [
            ("interval_p50_ms", summary.interval_p50_ms),
            ("mean_fps", summary.mean_fps),
            ("one_percent_low_fps", summary.one_percent_low_fps),
        ];
        let more = more.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let measures = of_game.map(|(metric, &value)| (metric.to_string(), value)).chain(more);
        let measures: BTreeMap<_, _> =
            measures.map(|(name, value)| (name.replace('_', "-"), json!({ "value": value }))).collect();
        Some((judged.name(), measures))
    };
    json!(all.iter().filter_map(benchmark).collect::<BTreeMap<_, _>>())
}
