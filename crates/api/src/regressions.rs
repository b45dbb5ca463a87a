//! Series that got worse together, and what people made of it.

use chrono::{DateTime, Utc};
use pacegate_frames::metric::{Definition, Metric, ProjectMetric};
use pacegate_frames::text::counted;
pub use pacegate_lab::regression::RegressionState;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{BisectionId, BisectionOutcome, Culprit, MuteId, RegressionId, SeriesId};

pub const MAX_NOTE_LENGTH: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Regression {
    pub id: RegressionId,
    pub project: String,
    /// The tracked branch that it was found on. Null for the default branch.
    #[serde(default)]
    pub branch: Option<String>,
    pub state: RegressionState,
    pub note: String,
    /// Who set the state. Null if pacegate did.
    pub changed_by: Option<String>,
    /// The last commit that was measured before it, and the first after.
    pub good: Sha,
    pub bad: Sha,
    pub bad_subject: String,
    /// How many commits it could be. Null after a force-push took them off the branch.
    pub suspects: Option<usize>,
    /// The one that tells most comes first.
    pub series: Vec<MovedSeries>,
    /// The latest.
    pub bisection: Option<BisectionBrief>,
    /// Why the webhook has not taken its notice.
    pub notice_problem: Option<String>,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MovedSeries {
    pub series_id: SeriesId,
    pub scenario: String,
    pub preset: String,
    pub host: String,
    pub metric: Metric,
    /// The metric's `[metric.NAME]` table. Null for a built-in one.
    #[serde(default)]
    pub defined_as: Option<ProjectMetric>,
    pub before: f64,
    pub after: f64,
    pub good: Sha,
    pub bad: Sha,
    /// The build's tools changed there too, so it may be no commit's doing.
    pub has_new_tools: bool,
    /// The first commit at which it was back.
    pub recovered: Option<Sha>,
    /// Later results, or a force-push, took the change away.
    pub is_gone: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BisectionBrief {
    pub id: BisectionId,
    pub scenario: String,
    pub preset: String,
    pub host: Option<String>,
    pub outcome: Option<BisectionOutcome>,
    pub message: Option<String>,
    /// Who cancelled it, or its last job.
    pub cancelled_by: Option<String>,
    pub culprit: Option<Culprit>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RegressionFilter {
    pub project: Option<String>,
    /// Only those of the default or tracked branch of this name.
    pub branch: Option<String>,
    pub state: Option<RegressionState>,
    /// Only those with a lower id, for paging.
    pub before: Option<RegressionId>,
}

/// Null leaves a field as it is.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Triage {
    pub state: Option<RegressionState>,
    pub note: Option<String>,
}

/// The series whose changes make no regressions, in every epoch. Null matches all, and a metric matches its sections'.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Mute {
    pub scenario: Option<String>,
    pub preset: Option<String>,
    pub host: Option<String>,
    pub metric: Option<Metric>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredMute {
    pub id: MuteId,
    pub muted_by: String,
    #[serde(flatten)]
    pub mute: Mute,
}

impl std::fmt::Display for Mute {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let metric = self.metric.map_or("Every metric".to_owned(), |metric| metric.defined_by(None).title);
        let [scenario, preset, host] =
            [(&self.scenario, "every scenario"), (&self.preset, "every preset"), (&self.host, "every host")]
                .map(|(name, all)| name.as_deref().unwrap_or(all));
        write!(f, "{metric} of {scenario} / {preset} on {host}")
    }
}

impl MovedSeries {
    pub fn definition(&self) -> Definition {
        self.metric.defined_by(self.defined_as.as_ref())
    }

    pub fn verb(&self) -> &'static str {
        if self.after < self.before { "fell" } else { "rose" }
    }
}

impl Regression {
    /// Its project, and its branch unless that is the default one.
    pub fn place(&self) -> String {
        self.branch.as_ref().map_or(self.project.clone(), |branch| format!("{} on {branch}", self.project))
    }

    pub fn culprit(&self) -> Option<&Culprit> {
        self.bisection.as_ref()?.culprit.as_ref()
    }

    /// The one that tells most. With a culprit, only among those that it is proven to have moved.
    pub fn main_series(&self) -> Option<&MovedSeries> {
        let is_proven = |it: &&MovedSeries| {
            self.bisection.as_ref().zip(self.culprit()).is_some_and(|(bisection, culprit)| {
                (&it.scenario, &it.preset) == (&bisection.scenario, &bisection.preset)
                    && culprit.metrics.contains(&it.metric)
            })
        };
        self.series.iter().find(is_proven).or(self.series.first())
    }

    /// The whole story in a sentence, with the game's names in backticks.
    pub fn headline(&self) -> String {
        let what = self.main_series().map_or("Something got worse".to_owned(), |it| {
            let definition = it.definition();
            let [before, after] = [it.before, it.after].map(|value| definition.format(value));
            format!("{} {} from {before} to {after}", definition.title, it.verb())
        });
        let (good, bad) = (self.good.short(), self.bad.short());
        let place = match (self.culprit(), self.suspects) {
            (Some(culprit), _) => {
                let owner = culprit.place().map(|place| format!(", in {place}"));
                let host = self.bisection.as_ref().and_then(|it| it.host.as_deref()).unwrap_or("its host");
                return format!(
                    "{what} at {}{}, confirmed on {host}",
                    culprit.sha.short(),
                    owner.unwrap_or_default()
                );
            }
            (None, Some(1)) => format!("at {bad}"),
            (None, Some(count)) => format!("in the {} of {good}..{bad}", counted(count, "commit")),
            (None, None) => format!("in {good}..{bad}"),
        };
        let proof = match self.bisection.as_ref().map(|it| it.outcome) {
            Some(None) => "being bisected",
            Some(Some(BisectionOutcome::NotReproduced)) => "not reproduced",
            _ if self.series.iter().any(|it| it.has_new_tools) => "where the build's tools changed too",
            _ => "not confirmed",
        };
        format!("{what} {place}, {proof}")
    }
}
