//! How a regression's state follows from its series, its bisection and what people said of it.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

#[derive(Debug, Clone, PartialEq)]
pub struct Status {
    pub state: RegressionState,
    /// Who set the state. Nothing if pacegate did.
    pub changed_by: Option<String>,
    pub standing: Standing,
}

/// What is known of a regression now.
#[derive(Debug, Clone, Copy)]
pub struct Signs {
    pub standing: Standing,
    /// The outcome of its latest bisection.
    pub proof: Option<BisectionOutcome>,
    /// A force-push took its commits off the branch.
    pub is_off_branch: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum RegressionState {
    New,
    Acknowledged,
    Expected,
    Fixed,
    FalseAlarm,
}

/// What a regression's series show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Standing {
    Open,
    Recovered,
    /// With more points, none of them has the change any more.
    Gone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum BisectionOutcome {
    Culprit,
    Range,
    #[strum(to_string = "not reproduced")]
    NotReproduced,
    Error,
    Cancelled,
}

impl RegressionState {
    pub fn words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

impl Status {
    /// A recovery closes a regression. One that vanishes was a false alarm, unless someone or a bisection stands by it.
    /// `has_outlived_fix` says that it was measured again after someone called it fixed.
    pub fn after_search(mut self, signs: Signs, has_outlived_fix: bool) -> Self {
        use RegressionState::*;

        let is_settled = self.changed_by.is_some() || signs.proof == Some(BisectionOutcome::NotReproduced);
        match signs.standing {
            standing if standing == self.standing => {}
            Standing::Recovered if !matches!(self.state, Fixed | FalseAlarm) => self.set(Fixed),
            _ if is_settled => {}
            Standing::Recovered => self.set(Fixed),
            Standing::Open => self.set(New),
            Standing::Gone if signs.proof == Some(BisectionOutcome::Culprit) => {}
            Standing::Gone => self.set(FalseAlarm),
        }
        self.standing = signs.standing;
        if has_outlived_fix && (self.standing, self.state) == (Standing::Open, Fixed) {
            self.set(New);
        }
        self.closed_if_removed(signs)
    }

    /// A regression that could not be reproduced was a false alarm, unless someone says otherwise.
    pub fn after_bisection(mut self, outcome: BisectionOutcome, signs: Signs) -> Self {
        match (outcome, self.state) {
            _ if self.changed_by.is_some() => {}
            (BisectionOutcome::NotReproduced, _) => self.set(RegressionState::FalseAlarm),
            (BisectionOutcome::Culprit, RegressionState::FalseAlarm) => self.set(RegressionState::New),
            _ => {}
        }
        self.closed_if_removed(signs)
    }

    fn closed_if_removed(mut self, signs: Signs) -> Self {
        let is_open = matches!(self.state, RegressionState::New | RegressionState::Acknowledged);
        if is_open && self.standing == Standing::Gone && signs.is_off_branch {
            self.set(RegressionState::Fixed);
        }
        self
    }

    fn set(&mut self, state: RegressionState) {
        (self.state, self.changed_by) = (state, None);
    }
}

#[cfg(test)]
mod tests {
    use super::BisectionOutcome::{Culprit, NotReproduced, Range};
    use super::RegressionState::*;
    use super::Standing::*;
    use super::*;

    const ANA: Option<&str> = Some("ana");

    fn status((state, by): (RegressionState, Option<&str>), standing: Standing) -> Status {
        Status { state, changed_by: by.map(String::from), standing }
    }

    fn signs(standing: Standing, proof: Option<BisectionOutcome>) -> Signs {
        Signs { standing, proof, is_off_branch: false }
    }

    #[test]
    fn the_series_move_a_state_unless_someone_or_a_bisection_stands_by_it() {
        for (before, was, now, proof, after) in [
            ((New, None), Open, Recovered, None, (Fixed, None)),
            ((Expected, ANA), Open, Recovered, None, (Fixed, None)),
            ((FalseAlarm, ANA), Open, Recovered, None, (FalseAlarm, ANA)),
            ((FalseAlarm, None), Gone, Recovered, None, (Fixed, None)),
            ((New, None), Open, Gone, None, (FalseAlarm, None)),
            ((New, None), Open, Gone, Some(Culprit), (New, None)),
            ((Acknowledged, ANA), Open, Gone, None, (Acknowledged, ANA)),
            ((FalseAlarm, None), Gone, Open, None, (New, None)),
            ((FalseAlarm, None), Gone, Open, Some(NotReproduced), (FalseAlarm, None)),
            ((Acknowledged, ANA), Recovered, Recovered, None, (Acknowledged, ANA)),
        ] {
            let found = status(before, was).after_search(signs(now, proof), false);
            assert_eq!(found, status(after, now), "{before:?} {was:?} {proof:?}");
        }
    }

    #[test]
    fn a_fix_that_did_not_work_reopens_it_and_a_force_push_closes_it() {
        let fixed =
            |has_outlived_fix| status((Fixed, ANA), Open).after_search(signs(Open, None), has_outlived_fix);
        assert_eq!([true, false].map(fixed), [status((New, None), Open), status((Fixed, ANA), Open)]);
        let removed = Signs { is_off_branch: true, ..signs(Gone, Some(Culprit)) };
        assert_eq!(
            status((Acknowledged, ANA), Open).after_search(removed, false),
            status((Fixed, None), Gone)
        );
        assert_eq!(
            status((FalseAlarm, None), Gone).after_bisection(Culprit, removed),
            status((Fixed, None), Gone)
        );
    }

    #[test]
    fn a_bisection_settles_only_what_nobody_has() {
        for (before, outcome, after) in [
            ((New, None), NotReproduced, (FalseAlarm, None)),
            ((FalseAlarm, None), Culprit, (New, None)),
            ((FalseAlarm, None), Range, (FalseAlarm, None)),
            ((Acknowledged, ANA), NotReproduced, (Acknowledged, ANA)),
            ((FalseAlarm, ANA), Culprit, (FalseAlarm, ANA)),
        ] {
            let found = status(before, Open).after_bisection(outcome, signs(Open, Some(outcome)));
            assert_eq!(found, status(after, Open), "{before:?} {outcome}");
        }
    }
}
