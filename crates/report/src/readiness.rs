//! A readiness report as a page, as one file, and in a few lines of text.

use askama::Template;
use itertools::Itertools;
use pacegate_api::{Readiness, ReadinessQuery, WeeklyReport};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::{self, decimal, is_name_character};
use pacegate_lab::headroom::HEADROOMS;
use pacegate_lab::readiness::{Cause, Change, Landmark, Move, Row, Status};

use crate::pages::Nav;
use crate::words::CheckRow;
use crate::{PAGE_STYLE, words};

const LINES_IN_BRIEF: usize = 5;
const MOVES_SHOWN: usize = 4;

#[derive(Template)]
#[template(path = "readiness.html")]
pub struct ReadinessPage<'a> {
    pub nav: Nav,
    pub report: &'a Readiness,
    pub query: ReadinessQuery,
    /// The default branch, and then the tracked ones.
    pub branches: Vec<String>,
    pub weekly: Option<WeeklyReport>,
}

/// It loads nothing and links to nothing, so it reads the same for someone who cannot reach the lab.
#[derive(Template)]
#[template(path = "readiness_file.html")]
pub struct ReadinessFile<'a> {
    pub report: &'a Readiness,
}

/// The answer, and the first few of what is not a pass, of what changed and of what is waived. Every text of a
/// user's stands in backticks.
pub fn in_brief(report: &Readiness) -> String {
    let rows = report.rows.iter().filter(|row| row.status != Status::WithinBudget).map(|row| {
        let exceeded = figures(row).into_iter().filter(|it| row.exceeded.contains(&it.check.metric));
        let exceeded = exceeded
            .map(|it| format!(", {} {} against {}", it.check.title, it.check.measured, it.check.budget));
        let doubts = row.doubts.iter().map(|doubt| format!(" {}", doubt.tell()));
        format!("{}: {}{}.{}", row.part.tell(), row.label(), exceeded.take(2).join(""), doubts.format(""))
    });
    let changes = groups(report).into_iter().map(|(title, changes)| {
        let lines =
            changes.iter().filter_map(|it| Some(format!("{}. {}", it.moves.first()?.tell(), it.tell())));
        (title, lines.collect_vec())
    });
    let waivers = report.waivers.iter().map(|waiver| waiver.tell() + ".");
    let lists = [("Needs attention", rows.collect_vec())]
        .into_iter()
        .chain(changes)
        .chain([("Waivers", waivers.collect())]);
    let mut lines =
        vec![report.headline.clone(), format!("{}, up to {}.", report.span.tell(), report.span.end.tell())];
    for (title, items) in lists.filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("{title}:"));
        lines.extend(items.iter().take(LINES_IN_BRIEF).map(|item| format!("• {item}")));
        lines.extend(
            (items.len() > LINES_IN_BRIEF).then(|| format!("• and {} more", items.len() - LINES_IN_BRIEF)),
        );
    }
    lines.join("\n")
}

impl ReadinessPage<'_> {
    fn query_string(&self) -> String {
        serde_urlencoded::to_string(&self.query).unwrap_or_default()
    }
}

impl ReadinessFile<'_> {
    /// It is safe as a file's name, and in a header.
    pub fn name(&self) -> String {
        let Readiness { project, span, made_at, .. } = self.report;
        let to: String =
            span.to.chars().take(64).map(|c| if is_name_character(c) { c } else { '-' }).collect();
        format!("{project}-{to}-{}.html", made_at.date_naive())
    }
}

/// One check of a row, beside what it was at the start.
struct Figure {
    check: CheckRow,
    /// How far it is from its limit.
    margin: Option<String>,
    /// Nothing if it was the same.
    before: Option<String>,
    waived_until: Option<String>,
}

/// Those that are over their limits, or else the one that is nearest to its own.
fn figures(row: &Row) -> Vec<Figure> {
    let shown = if row.exceeded.is_empty() { row.tightest.as_slice() } else { row.exceeded.as_slice() };
    let checks =
        words::check_rows(&row.checks, &row.own_metrics).into_iter().filter(|it| shown.contains(&it.metric));
    let figure = |check: CheckRow| {
        let before = row.before.as_ref().and_then(|before| before.values.get(&check.metric));
        Figure {
            margin: check.used.map(margin),
            before: before
                .map(|&value| row.own_metrics.definition(check.metric).format(value))
                .filter(|it| *it != check.measured),
            waived_until: row.waived_until.get(&check.metric).map(|day| day.format("%-d %b %Y").to_string()),
            check,
        }
    };
    checks.map(figure).collect()
}

fn margin(used: f64) -> String {
    let percent = (used - 1.0).abs() * 100.0;
    let size = if percent > 0.0 && percent < 1.0 { "under 1".to_owned() } else { decimal(percent, 0) };
    format!("{size}% {}", if used > 1.0 { "over" } else { "to spare" })
}

/// Such as "CPU 38% free", each with what it was at the start if most of that has gone.
fn headrooms(row: &Row) -> Vec<(String, Option<String>)> {
    let percent = |share: &f64| format!("{}%", decimal(share.max(0.0) * 100.0, 0));
    let told = |(name, metric): (&str, Metric)| {
        let lost = row.before.as_ref().filter(|before| before.lost_headroom.contains(&metric));
        let left = format!("{name} {} free", percent(row.headroom.get(&metric)?));
        Some((left, lost.and_then(|before| before.values.get(&metric)).map(percent)))
    };
    ["CPU", "GPU"].into_iter().zip(HEADROOMS).filter_map(told).collect()
}

/// Each heading with its changes, which may be none.
fn groups(report: &Readiness) -> Vec<(&'static str, Vec<&Change>)> {
    let having = |is_it: fn(&Change) -> bool| report.changes.iter().filter(|it| is_it(it)).collect_vec();
    vec![
        ("Got worse", having(Change::stands_against_code)),
        ("Got better", having(Change::stands_for_code)),
        ("Got worse, and was fixed", having(|it| it.cause == Cause::Code && it.undone_at.is_some())),
        ("Changed with the machine, the tools or the test", having(|it| it.cause != Cause::Code)),
    ]
}

/// The figure that tells most in each of the first few places, and how many more places there are.
fn moves(change: &Change) -> (Vec<&Move>, usize) {
    let places = change
        .moves
        .iter()
        .unique_by(|it| (it.scenario.clone(), it.preset.clone(), it.host.clone(), it.targets.clone()));
    let mut places = places.collect_vec();
    let more = places.len().saturating_sub(MOVES_SHOWN);
    places.truncate(MOVES_SHOWN);
    (places, more)
}

/// The commits that its rows are compared with.
fn starts(report: &Readiness) -> Vec<&Landmark> {
    let starts = report.rows.iter().filter_map(|row| Some(&row.before.as_ref()?.commit));
    starts.unique_by(|commit| commit.sha.clone()).collect()
}

/// A colour family and a symbol, so that colour is never the only sign.
fn tone(status: &Status) -> (&'static str, &'static str) {
    match status {
        Status::OverBudget => ("bad", "✕"),
        Status::Unknown => ("doubt", "?"),
        Status::Waived => ("busy", "!"),
        Status::WithinBudget => ("good", "✓"),
    }
}

/// What the report's figures mean, for those whose title does not say.
fn glossary(report: &Readiness) -> Vec<(String, &'static str)> {
    let meanings = [
        (
            Metric::INTERVAL_P95_MS,
            "95 of every 100 frames take no longer than this. At 60 fps a frame has 16.7 ms.",
        ),
        (Metric::INTERVAL_P99_MS, "99 of every 100 frames take no longer than this."),
        (Metric::INTERVAL_MAX_MS, "The time that the slowest frame took."),
        (Metric::CPU_P95_MS, "The processor's time in a busy frame."),
        (Metric::GPU_P95_MS, "The graphics card's time in a busy frame."),
        (Metric::HITCHES_PER_MINUTE, "A hitch is a frame so late that a player sees a stutter."),
        (Metric::LONGEST_CLUSTER_FRAMES, "The longest stutter, in frames."),
        (Metric::UPLOAD_MAX_BYTES, "The most data that one frame sent to the graphics card."),
        (Metric::POST_PLAYABLE_ASSET_WORK, "Assets that were built during play, instead of during the load."),
        (Metric::DRAWS_P95, "How many things a busy frame asks the graphics card to draw."),
    ];
    let checked = report.rows.iter().flat_map(figures).map(|figure| figure.check.metric);
    let moved = report.changes.iter().flat_map(|change| moves(change).0).map(|moved| moved.metric);
    let shown = checked.chain(moved).map(Metric::whole).collect_vec();
    let meanings = meanings.into_iter().filter(|(metric, _)| shown.contains(metric));
    meanings.map(|(metric, meaning)| (metric.defined_by(None).title, meaning)).collect()
}
