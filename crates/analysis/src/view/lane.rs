//! A row of one frame's timeline.

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_frames::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::calls::Sampled;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lane {
    pub name: String,
    pub slices: Vec<Slice>,
    /// Why it is empty, or what its slices mean.
    pub remark: String,
    /// It comes from the run's stacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sampled: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slice {
    pub name: String,
    pub category: Category,
    /// It takes the place of the category.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
    /// From the frame's start. Both are cut to the frame.
    pub start_ms: f64,
    pub duration_ms: f64,
    pub depth: u32,
    /// More than 1 where small neighbours are shown as one.
    pub count: usize,
    /// The entity and the arguments, or the file and the line.
    pub detail: String,
}

impl Lane {
    pub(super) fn new(name: &str, slices: Vec<Slice>, remark: &str) -> Self {
        Self { name: excerpt(name, 60), slices, remark: remark.to_owned(), is_sampled: false }
    }
}

impl Slice {
    pub(super) fn new(name: &str, category: Category, duration_ms: f64) -> Self {
        Self {
            name: excerpt(name, 80),
            category,
            sampled: None,
            start_ms: 0.0,
            duration_ms,
            depth: 0,
            count: 1,
            detail: String::new(),
        }
    }
}

/// Of equal slices the earlier stay, so none stays without its parent.
pub(super) fn keep_longest<'l>(lanes: impl IntoIterator<Item = &'l mut Lane>, most: usize) {
    let lanes = lanes.into_iter().collect_vec();
    let lengths = lanes.iter().flat_map(|lane| &lane.slices).map(|slice| slice.duration_ms);
    let longest = lengths.k_largest_by(most, f64::total_cmp).collect_vec();
    let Some(&least_ms) = longest.get(most - 1) else { return };
    let mut ties = 0..longest.iter().filter(|&&ms| ms == least_ms).count();
    for lane in lanes {
        lane.slices
            .retain(|it| it.duration_ms > least_ms || (it.duration_ms == least_ms && ties.next().is_some()));
    }
}
