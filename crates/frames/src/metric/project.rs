//! `[metric.NAME]`: a project's own metric, made of a count or a job of its captures.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::name::Metric;
use super::row::{Better, PerFrame, Role, Row, Source, Statistic, Unit};
use crate::choices::Choices;
use crate::detail::MAX_NAME_LENGTH;
use crate::text::is_unprintable;
use crate::{choice, ensure};

const MAX_METRICS: usize = 64;
const MAX_UNIT_LENGTH: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectMetric {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub statistic: FrameStatistic,
    /// Only a label. A job's is always `ms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub better: Better,
    /// In its unit. A smaller change is never reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_change: Option<f64>,
}

choice! {
    /// How the judged frames' values become one.
    #[derive(Default)]
    pub enum FrameStatistic {
        Min,
        Mean,
        P50,
        #[default]
        P95,
        P99,
        Max,
        Sum,
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProjectMetrics(BTreeMap<Metric, ProjectMetric>);

impl ProjectMetric {
    /// What is assumed of a name whose definition is not at hand, such as that of a waiver which outlived it.
    pub(super) fn counting(name: &str) -> Self {
        Self { count: Some(name.to_owned()), ..Self::default() }
    }

    /// Whether the two give the same number for every capture.
    pub fn measures_same_as(&self, other: &Self) -> bool {
        (&self.count, &self.job, self.statistic) == (&other.count, &other.job, other.statistic)
    }

    pub(super) fn row(self, name: &str) -> Row {
        let statistic = match self.statistic {
            FrameStatistic::Min => Statistic::Min,
            FrameStatistic::Mean => Statistic::Mean,
            FrameStatistic::P50 => Statistic::Percentile(50),
            FrameStatistic::P95 => Statistic::Percentile(95),
            FrameStatistic::P99 => Statistic::Percentile(99),
            FrameStatistic::Max => Statistic::Max,
            FrameStatistic::Sum => Statistic::Sum,
        };
        // A time is noisier than a count, and the more so the fewer frames decide it.
        let least_change = match (&self.job, statistic) {
            (None, _) => (0.02, 0.01),
            (Some(_), Statistic::Max | Statistic::Sum) => (0.1, 1.0),
            (Some(_), Statistic::Percentile(99)) => (0.1, 0.2),
            (Some(_), _) => (0.05, 0.05),
        };
        let (per_frame, symbol) = match self.job {
            Some(job) => (PerFrame::Job(job), "ms".to_owned()),
            None => (PerFrame::Count(self.count.unwrap_or_default().into()), self.unit.unwrap_or_default()),
        };
        Row {
            title: name.to_owned(),
            unit: Unit { symbol: symbol.into(), size: 1.0 },
            better: self.better,
            role: Role::Check,
            source: Source::Frames(per_frame, statistic),
            least_change: self.least_change.map_or(least_change, |least| (0.0, least)),
            look_at: "The frames in which it is worst",
        }
    }

    fn check(&self) -> Result<(), String> {
        ensure!(self.count.is_some() != self.job.is_some(), "needs either `count` or `job`");
        let is_name =
            |name: &String| (1..=MAX_NAME_LENGTH).contains(&name.len()) && !name.contains(is_unprintable);
        ensure!(
            self.count.iter().chain(&self.job).all(is_name),
            "a count's or job's name is one line of 1 to {MAX_NAME_LENGTH} bytes"
        );
        if let Some(unit) = &self.unit {
            ensure!(self.job.is_none() || unit == "ms", "a job's `unit` is always `ms`");
            let is_plain = unit.chars().all(|c| c.is_alphanumeric() || " %/°".contains(c));
            ensure!(
                is_plain && unit.chars().count() <= MAX_UNIT_LENGTH,
                "`unit` can have up to {MAX_UNIT_LENGTH} letters, digits, spaces, `%` and `/`"
            );
        }
        let is_amount = self.least_change.is_none_or(|least| least > 0.0 && least.is_finite());
        ensure!(is_amount, "`least_change` must be above 0");
        Ok(())
    }
}

impl ProjectMetrics {
    /// A section's metric has the definition of the whole run's.
    pub fn get(&self, metric: Metric) -> Option<&ProjectMetric> {
        self.0.get(&metric.whole())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, &ProjectMetric)> {
        self.0.iter().map(|(&metric, own)| (metric, own))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds those of `others` whose names are new.
    pub fn or(&self, others: &Self) -> Self {
        others.iter().chain(self.iter()).map(|(metric, own)| (metric, own.clone())).collect()
    }

    /// How to read a capture so that it has what these are made of.
    pub fn choices(&self, given: &Choices) -> Choices {
        let mut choices = given.clone();
        choices.jobs.extend(self.0.values().filter_map(|own| own.job.clone()));
        choices.counts.extend(self.0.values().filter_map(|own| own.count.clone()));
        choices
    }

    pub fn check(&self) -> Result<(), String> {
        ensure!(self.0.len() <= MAX_METRICS, "a project can define at most {MAX_METRICS} metrics");
        for (name, own) in self.iter() {
            ensure!(name.section().is_none(), "[metric.\"{name}\"] cannot have a `.` in its name");
            ensure!(!name.is_built_in(), "[metric.{name}] is built in, so a budget can limit it as it is");
            own.check().map_err(|problem| format!("[metric.{name}] {problem}"))?;
        }
        Ok(())
    }
}

impl FromIterator<(Metric, ProjectMetric)> for ProjectMetrics {
    fn from_iter<I: IntoIterator<Item = (Metric, ProjectMetric)>>(metrics: I) -> Self {
        Self(metrics.into_iter().collect())
    }
}
