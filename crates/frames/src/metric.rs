//! The table of metrics. Its rows are the built-in ones and a project's own, and a section has each of them again.

mod built_in;
mod definition;
mod name;
mod project;
mod row;

pub use built_in::DRAWS;
pub use definition::Definition;
pub use name::{Metric, Word};
pub use project::{FrameStatistic, ProjectMetric, ProjectMetrics};
pub use row::{Better, PerFrame, Source, Statistic, Unit};

use crate::text::{self, excerpt};

/// Finds the metric that someone typed, by its name or title in any letter case. The error offers the nearest.
pub fn nearest(typed: &str, known: impl IntoIterator<Item = Metric>) -> Result<Metric, String> {
    let known = Vec::from_iter(known);
    let is_alike =
        |name: String| name.replace('-', "_").eq_ignore_ascii_case(&typed.trim().replace('-', "_"));
    let exact = known.iter().find(|it| it.to_string() == typed);
    let alike = || known.iter().find(|it| is_alike(it.to_string()) || is_alike(it.defined_by(None).title));
    exact.or_else(alike).copied().ok_or_else(|| {
        let offer = text::offer_nearest(typed, known.iter().map(Metric::to_string));
        format!("there is no metric `{}`{offer}", excerpt(typed, 80))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_has_one_name_in_json_and_text() {
        for name in ["interval_p95_ms", "draws", "breach.interval_p95_ms", "act-2.AI_ms"] {
            let metric: Metric = serde_json::from_value(name.into()).unwrap();
            assert_eq!((metric.to_string(), serde_json::json!(metric)), (name.to_owned(), name.into()));
        }
        assert_eq!("breach.cpu_p95_ms".parse::<Metric>().unwrap().whole(), Metric::CPU_P95_MS);
        for name in ["", "a b", "a.b.c", ".a", "-a", "<b>", &"a".repeat(41)] {
            assert!(name.parse::<Metric>().is_err(), "{name}");
        }
    }

    #[test]
    fn a_value_just_past_its_budget_does_not_print_as_the_budget() {
        let [interval, headroom] =
            [Metric::INTERVAL_P95_MS, Metric::CPU_HEADROOM].map(|it| it.defined_by(None));
        assert_eq!(interval.format_against(18.0004, Some(18.0)), "18.0004 ms");
        assert_eq!(interval.format_against(17.9994, Some(18.0)), "18 ms");
        assert_eq!(headroom.format_against(0.19999, Some(0.2)), "19.999 %");
    }

    #[test]
    fn a_misspelt_name_gets_the_nearest() {
        let find = |typed| nearest(typed, Metric::built_in());
        assert_eq!(
            [find("Load time"), find("LOAD-SECONDS")],
            [Ok(Metric::LOAD_SECONDS), Ok(Metric::LOAD_SECONDS)]
        );
        assert_eq!(
            find("memory_peak_mb").unwrap_err(),
            "there is no metric `memory_peak_mb`; did you mean `memory_peak_mib`?"
        );
    }
}
