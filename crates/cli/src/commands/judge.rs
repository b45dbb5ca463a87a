//! `pacegate judge`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_core::budget::{Budget, FPS_RANGE};
use pacegate_core::config::Config;
use pacegate_core::frames::Capture;
use pacegate_core::gate::{Terms, UNKNOWN_PRESET, Verdict, judge};
use pacegate_core::outcome::{JobOutcome, RunOutcome};
use pacegate_core::text::{counted, decimal, quoted_list};
use pacegate_report::{check_rows, worst_frame_facts};

use crate::output::{Output, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A native trace or a MangoHud log; plain, gzip or zstd; `-` for standard input
    file: PathBuf,
    /// The budget [default: the trace's preset, else 60 fps]
    #[arg(long, value_name = "NAME", conflicts_with = "fps")]
    preset: Option<String>,
    /// Judge intervals alone, at this frame rate
    #[arg(long, value_name = "N", value_parser = frame_rate)]
    fps: Option<f64>,
    /// Leave out the frames that end within this many seconds of the start
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0)]
    warmup: f64,
    /// A pacegate.toml whose budgets can be named too
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let config = self.config.as_deref().map(|file| super::config::load(Some(file))).transpose()?;
        let config = config.map(|(_, config)| config).unwrap_or_default();
        let capture = read_capture(&self.file)?;
        let (budget, objections) = self.choose_budget(&config, &capture)?;
        let first_frame = capture.first_frame_after(self.warmup);
        let mut verdict = judge(&capture, Terms { first_frame, objections, ..Terms::new(&budget) });
        if let Some(recorded) =
            capture.preset.filter(|recorded| self.preset.is_some() && *recorded != budget.game_preset)
        {
            verdict.notes.push(format!(
                "the game ran preset `{recorded}`; it was judged as `{}` on request",
                budget.name
            ));
        }
        out.show(&verdict, || describe(&verdict))?;
        Ok(JobOutcome::exit_code(&[JobOutcome::of_runs(&[verdict.outcome], 1)]))
    }

    fn choose_budget(
        &self,
        config: &Config,
        capture: &Capture,
    ) -> Result<(Budget, Vec<(RunOutcome, String)>)> {
        let at_fps = |fps: f64| Budget::for_fps(&format!("{fps} fps"), fps);
        let budget = match (self.fps, &self.preset, &capture.preset) {
            (Some(fps), _, _) => at_fps(fps),
            (_, Some(name), _) => config.budget(name).with_context(|| {
                let known = config.budget_names();
                format!(
                    "unknown preset `{name}`; choose from {}, or pass --fps or --config",
                    quoted_list(known)
                )
            })?,
            (_, _, Some(name)) => match config.budget(name) {
                Some(budget) => budget,
                None => {
                    return Ok((
                        Budget::preset_or_high(name),
                        vec![(RunOutcome::Invalid, UNKNOWN_PRESET.to_owned())],
                    ));
                }
            },
            _ => at_fps(60.0),
        };
        Ok((budget, Vec::new()))
    }
}

fn frame_rate(text: &str) -> Result<f64, String> {
    let expected = || format!("expected a number from {} to {}", FPS_RANGE.start(), FPS_RANGE.end());
    text.replace(',', ".").parse().ok().filter(|fps| FPS_RANGE.contains(fps)).ok_or_else(expected)
}

pub(super) fn read_capture(file: &Path) -> Result<Capture> {
    let read = if file == Path::new("-") {
        pacegate_capture::read(std::io::stdin())
    } else {
        pacegate_capture::read_file(file)
    };
    read.with_context(|| format!("cannot read {}", file.display()))
}

fn describe(verdict: &Verdict) -> String {
    let summary = &verdict.summary;
    let rows = check_rows(&verdict.checks)
        .into_iter()
        .map(|row| [row.metric.to_string(), row.measured, row.budget, row.status.to_owned()]);
    let mut lines = vec![
        format!(
            "{} under budget {}: {}",
            verdict.outcome.to_string().to_uppercase(),
            verdict.budget.name,
            verdict.headline()
        ),
        format!(
            "{} over {} s; hitches: {}\n",
            counted(summary.frames, "frame"),
            decimal(summary.elapsed_seconds, 2),
            summary.hitch_frames
        ),
        table(["CHECK", "MEASURED", "BUDGET", "RESULT"], rows, ""),
    ];
    if let Some(worst) = &verdict.worst_frame {
        lines.push("Worst frame:".to_owned());
        lines.extend(worst_frame_facts(worst).into_iter().map(|(name, value)| format!("  {name}: {value}")));
    }
    if verdict.failures.len() > 1 {
        lines.push("Every reason:".to_owned());
        lines.extend(verdict.failures.iter().map(|failure| format!("  {failure}")));
    }
    lines.extend(verdict.notes.iter().map(|note| format!("Note: {note}")));
    lines.join("\n")
}
