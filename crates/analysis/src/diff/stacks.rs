//! What the stacks of two builds show, where they can be compared.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::flame::{FlameCall, flame};
use super::growth::{Counted, FrameChange, GrownFunction, grown_functions, new_functions};
use super::profiles::Profiles;
use super::summary::Window;
use crate::figures::{mean, percent};

const SIDES: [&str; 2] = ["first", "second"];
const MOSTLY_SAMPLED: f64 = 0.8;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct StackDiff {
    /// Why no functions are compared, as a sentence.
    pub problem: Option<String>,
    /// Up to ten functions that grew beyond noise: the game's own first, and then the largest growth.
    pub grown: Vec<GrownFunction>,
    /// Up to 300 calls. It leaves out waits that did not grow, idle workers and preempted time.
    pub flame: Vec<FlameCall>,
}

impl StackDiff {
    /// Returns `None` if no run has stacks.
    pub(super) fn of(sides: &[Vec<Window>; 2]) -> Option<Self> {
        sides.iter().flatten().find(|it| it.run.profile.is_some())?;
        let profiles = match comparable(sides) {
            Ok(profiles) => profiles,
            Err(why) => {
                return Some(Self {
                    problem: Some(format!("No functions are compared: {why}.")),
                    ..Self::default()
                });
            }
        };
        let new = new_functions(&profiles);
        let owned = profiles.0.each_ref().map(|side| side.iter().map(|run| run.owned_by(&new)).collect_vec());
        let profiles = Profiles(owned.each_ref().map(|side| side.iter().collect()));
        let means = |figure: fn(&Window) -> f64| {
            sides.each_ref().map(|side| mean(side.iter().map(figure)).unwrap_or(0.0))
        };
        let [lost_before, lost_after] = means(|run| run.lost_ms() / 1000.0);
        let frames = FrameChange { mean_ms: means(|run| run.mean_ms()), lost_ms: lost_after - lost_before };
        let counted = Counted::of(&profiles, &frames);
        let grown = grown_functions(&profiles, &counted, &frames);
        Some(Self { problem: None, flame: flame(&profiles, &counted, &grown), grown })
    }
}

/// What to doubt in the functions' times.
pub(super) fn doubt(sides: &[Vec<Window>; 2]) -> Option<String> {
    let shares = sides.iter().flatten().filter_map(|it| Some(it.run.profile.as_ref()?.sampled_share));
    let least = shares.reduce(f64::min).filter(|&share| share < MOSTLY_SAMPLED)?;
    Some(format!(
        "Sampling paused, so the functions' times are estimated from as little as {} of a run.",
        percent(least)
    ))
}

/// The error is worded to follow a colon.
fn comparable<'s>(sides: &[Vec<Window<'s>>; 2]) -> Result<Profiles<'s>, String> {
    let profiles =
        Profiles(sides.each_ref().map(|side| side.iter().filter_map(|it| it.run.profile.as_ref()).collect()));
    if let Some(side) = profiles.0.iter().position(Vec::is_empty) {
        return Err(format!("the {} side has no stacks", SIDES[side]));
    }
    let has_symbols = profiles.0.each_ref().map(|side| side.iter().any(|it| it.has_symbols()));
    let stripped = (0..2).find(|&side| !has_symbols[side] && has_symbols[1 - side]);
    if !sides.iter().flatten().all(Window::is_most_of_its_run) {
        Err("the sides share only part of their play".to_owned())
    } else if !profiles.0.iter().flatten().map(|it| it.has_waits).all_equal() {
        Err("the kernel let only some of the runs have their waits sampled".to_owned())
    } else if let Some(side) = stripped {
        Err(format!("the {} side has no symbols", SIDES[side]))
    } else {
        Ok(profiles)
    }
}
