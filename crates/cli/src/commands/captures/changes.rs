//! `pacegate changes`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pacegate_analysis::changes::{Change, LEAST_POINTS, detect};
use pacegate_capture::series::{self, Series};
use pacegate_local::files;
use serde_json::{Value, json};

use crate::output;

#[derive(clap::Args)]
#[command(
    after_help = "It prints a line of {id, changes} for each. A change is the index, from 0, of the first value after it."
)]
pub(crate) struct Args {
    /// JSON Lines of {id, values}, plain, gzip or zstd, or `-` for standard input
    file: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> Result<u8> {
        let mut lines = String::new();
        let read = files::open(&self.file)
            .map_err(Into::into)
            .and_then(|file| series::read(file, |it| lines += &format!("{}\n", answer(it))));
        read.with_context(|| format!("cannot read {}", self.file.display()))?;
        output::print(&lines.replace("##[", r"##\u005b")).map(|()| 0)
    }
}

/// A null stands for a commit that was not measured, and keeps its index.
fn answer(Series { id, values }: Series) -> Value {
    let (places, measured): (Vec<usize>, Vec<f64>) =
        values.iter().enumerate().filter_map(|(place, &it)| Some((place, it?))).unzip();
    let changes = detect(&measured).changes;
    let detail = |it: &Change| {
        let (earliest, latest) =
            (places[it.earliest.max(1) - 1] + 1, places[it.latest.min(places.len() - 1)]);
        json!({ "earliest": earliest, "latest": latest, "before": it.before.typical, "after": it.after.typical })
    };
    let mut answer = json!({
        "id": id,
        "changes": changes.iter().map(|it| places[it.index]).collect::<Vec<_>>(),
        "details": changes.iter().map(detail).collect::<Vec<_>>(),
    });
    if measured.len() < LEAST_POINTS {
        answer["note"] = format!("too few values to tell: it takes {LEAST_POINTS}").into();
    }
    answer
}
