//! Whether a scenario's kind of capture can give what its budgets ask for.

use pacegate_frames::ensure;
use pacegate_frames::metric::Source;
use pacegate_frames::text::quoted_list;

use super::PlannedScenario;
use crate::config::{CaptureKind, Marker};
use crate::standard_of_iron;

pub(super) fn check_measurable(scenario: &PlannedScenario) -> Result<(), String> {
    let seconds = scenario.total_seconds();
    ensure!(scenario.timeout_seconds >= seconds, "`timeout` is shorter than the run's {seconds} s");
    ensure!(
        scenario.capture.is_recorded() || (scenario.program.is_none() && scenario.fps_limit.is_none()),
        r#"`program` and `fps_limit` need `capture = "inject"` or `"mangohud"`"#
    );
    let mut words = scenario.command.words().iter().chain(scenario.env.values());
    let lacks_seconds = seconds == 0.0 && words.any(|it| it.contains("{seconds}"));
    ensure!(!lacks_seconds, "`{{seconds}}` needs `seconds`, which has no default beside `end`");
    match scenario.capture {
        CaptureKind::Mangohud => check_intervals_suffice(scenario, "MangoHud"),
        CaptureKind::File if scenario.read.column.is_some() => {
            check_intervals_suffice(scenario, "one column")
        }
        CaptureKind::File | CaptureKind::Inject => Ok(()),
        CaptureKind::StandardOfIron if scenario.markers().next().is_some() => {
            Err("a report has no frames for `start` and `end` to choose from".to_owned())
        }
        CaptureKind::StandardOfIron => scenario.budgets.iter().try_for_each(standard_of_iron::check_budget),
    }
}

fn check_intervals_suffice(scenario: &PlannedScenario, source: &str) -> Result<(), String> {
    let needs_log_only = scenario.require.events.is_empty() && scenario.require.counts.is_empty();
    ensure!(needs_log_only, "{source} sees no events or counts, so `require` could never be met");
    let awaits_event = scenario.markers().any(|it| matches!(it, Marker::Event(_)));
    ensure!(!awaits_event, "{source} sees no events, so `start` and `end` must go by the log");
    for budget in scenario.budgets.iter().chain(scenario.sections.iter().flat_map(|it| &it.budget)) {
        let is_beyond = |source: Source| !source.needs_intervals_only() && source != Source::Run;
        let beyond = budget.limits.iter().filter(|&(&metric, limit)| {
            limit.is_some() && is_beyond(budget.metrics.definition(metric).source)
        });
        let names = quoted_list(beyond.map(|(metric, _)| metric.to_string()));
        if !names.is_empty() {
            return Err(format!(
                "{source} measures frame intervals only, but budget `{}` limits {names}; use a budget with \
                 `fps`, or set those checks to `false`",
                budget.name
            ));
        }
    }
    Ok(())
}

pub(super) fn warnings(scenario: &PlannedScenario) -> impl Iterator<Item = String> {
    let too_short = scenario.budgets.iter().filter(|budget| scenario.end.is_none() && scenario.seconds < budget.min_seconds).map(|budget| {
        format!(
            "scenario `{}` lasts {} s, but budget `{}` needs {} s of frames; raise `seconds` or lower `min_seconds`",
            scenario.name, scenario.seconds, budget.name, budget.min_seconds
        )
    });
    let keeps_warmup = scenario.capture == CaptureKind::StandardOfIron && scenario.warmup_seconds > 0.0;
    too_short.chain(keeps_warmup.then(|| {
        format!(
            "scenario `{}` has `warmup_seconds`, which cannot be dropped from a report; all of it is judged",
            scenario.name
        )
    }))
}
