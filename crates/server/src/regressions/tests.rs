//! From scripted series to regressions, as the commits of a short history are measured one by one.

use itertools::Itertools;
use pacegate_analysis::changes::Change;
use pacegate_analysis::diff::Figures;
use pacegate_api::{ProjectId, RegressionId, SeriesId};
use pacegate_frames::metric::Metric;
use pacegate_store::regressions::SeriesChange;
use pacegate_store::regressions::series::{Point, Series};

use super::proofs::Proof;
use super::rises::{Rise, Searched};

const COMMITS: usize = 37;
const SECONDS: f64 = 4.0;
/// More work under the cap, a leak, twenty times the draws and a long load.
const CAUSES: [&[Metric]; 4] = [
    &[Metric::CPU_P95_MS, Metric::PROCESS_CPU_MS],
    &[Metric::MEMORY_GROWTH_MIB_PER_MINUTE],
    &[Metric::DRAWS_P95],
    &[Metric::LOAD_SECONDS],
];

/// One run of a capped game. `planted` has the commit of each of the causes.
fn play(planted: [usize; 4], commit: usize, run: usize) -> Figures {
    let [work, leak, draws, load] = planted.map(|first| f64::from(commit >= first));
    // It lies between -1 and 1, and differs for each commit, run and metric.
    let noise = |metric: usize| {
        let seed = commit * 97 + run * 31 + metric * 7 + planted[0] * 3571;
        ((seed as f64 * 12.9898).sin() * 43_758.545_3).fract()
    };
    let cpu = (4.0 + 2.0 * work + 0.6 * leak + 3.0 * draws) * (1.0 + 0.03 * noise(0));
    let metrics = [
        (Metric::INTERVAL_P95_MS, 16.8 + 0.1 * noise(1)),
        (Metric::HITCHES_PER_MINUTE, if noise(2) > 0.7 { 15.0 } else { 0.0 }),
        (Metric::CPU_P95_MS, cpu),
        (Metric::CPU_HEADROOM, 1.0 - cpu / 16.67),
        (Metric::PROCESS_CPU_MS, (cpu + 1.0) * (1.0 + 0.02 * noise(3))),
        (Metric::MEMORY_PEAK_MIB, 300.0 + 480.0 * leak + 12.0 * draws + 2.0 * noise(4)),
        (Metric::MEMORY_GROWTH_MIB_PER_MINUTE, 7200.0 * leak + (12.0 + 100.0 * leak) * noise(5)),
        (Metric::DRAWS_P95, 50.0 + 950.0 * draws),
        (Metric::LOAD_SECONDS, 0.2 + 2.8 * load + 0.15 * draws + 0.02 * noise(6)),
    ];
    Figures { metrics: metrics.into(), seconds: SECONDS, ..Figures::default() }
}

fn point(planted: [usize; 4], commit: usize, metric: Metric) -> Point {
    let runs =
        (0..3).map(|run| play(planted, commit, run).metrics[&metric]).sorted_by(f64::total_cmp).collect_vec();
    let (sha, position) = (commit.to_string(), commit as i32);
    Point { sha, position, value: runs[1], low: runs[0], high: runs[2], runs: 3, tools: Default::default() }
}

/// For each regression that was ever opened, its leading metric and the commits that a bisection would search.
fn replay(planted: [usize; 4], every: usize) -> Vec<(Metric, [usize; 2])> {
    let series = play(planted, 0, 0).metrics.into_keys().zip(0..).map(|(metric, id)| Series {
        id: SeriesId(id),
        project_id: ProjectId(1),
        branch: None,
        metric,
        definition: metric.defined_by(None),
        is_muted: false,
    });
    let (series, mut known, mut opened) = (series.collect_vec(), Vec::<SeriesChange>::new(), 0);
    for newest in (0..COMMITS).step_by(every) {
        let search = |series: &Series| {
            let points =
                (0..=newest).step_by(every).map(|it| point(planted, it, series.metric)).collect_vec();
            Searched::new(series, &points, &[], SECONDS).reconcile(&mut known)
        };
        for rise in series.iter().flat_map(search).sorted_by(Rise::surest_first) {
            let companion = rise.companions(&known).first().copied();
            if companion.is_some() || rise.strength >= Change::least_strength(30) {
                opened += i64::from(companion.is_none());
                known.push(SeriesChange {
                    regression_id: companion.unwrap_or(RegressionId(opened)),
                    ..rise.moved
                });
            }
        }
    }
    let lead = |id| {
        let own = known.iter().filter(|it| it.regression_id == RegressionId(id));
        let lead = own.min_by(|a, b| a.is_gone.cmp(&b.is_gone).then(a.rank.total_cmp(&b.rank))).unwrap();
        let range = [&lead.surely_good_sha, &lead.surely_bad_sha].map(|sha| sha.parse().unwrap());
        (series[lead.series_id.0 as usize].metric, range)
    };
    (1..=opened).map(lead).collect()
}

#[test]
fn four_changes_in_a_short_history_are_four_regressions_each_named_by_its_cause() {
    let histories: [([usize; 4], &[usize]); 6] = [
        ([8, 15, 22, 29], &[1, 2, 3, 4, 6]),
        ([5, 13, 26, 36], &[1, 2, 3, 4]),
        ([20, 23, 26, 29], &[1, 2, 3]),
        ([14, 15, 16, 17], &[1]),
        ([22, 6, 18, 11], &[1, 2, 3, 4]),
        ([13, 30, 17, 9], &[1, 2, 4]),
    ];
    for (planted, every) in
        histories.iter().flat_map(|(planted, all)| all.iter().map(|&every| (*planted, every)))
    {
        let found = replay(planted, every);
        let is_found = |(causes, commit): (&[Metric], usize)| {
            found
                .iter()
                .any(|(lead, [good, bad])| causes.contains(lead) && (good + 1..=*bad).contains(&commit))
        };
        let is_right = found.len() == 4 && CAUSES.into_iter().zip(planted).all(is_found);
        assert!(is_right, "{planted:?}, measured every {every}: {found:?}");
    }
}

#[test]
fn harmless_commits_raise_nothing() {
    for seed in 0..10 {
        assert_eq!(replay([COMMITS + seed; 4], 1 + seed % 2), []);
    }
}

#[test]
fn a_culprit_is_not_taken_to_explain_what_its_neighbour_did() {
    let planted = [10, 11, 12, 13];
    let proof = Proof([10, 11].map(|commit| (0..3).map(|run| play(planted, commit, run)).collect()));
    let is_explained = |&metric: &Metric| {
        let [before, after] = [8, 16].map(|commit| point(planted, commit, metric).value);
        !proof.rules_out(metric, before, after)
    };
    let moved = CAUSES.concat().into_iter().chain([Metric::CPU_HEADROOM, Metric::MEMORY_PEAK_MIB]);
    assert_eq!(
        moved.filter(is_explained).collect_vec(),
        [Metric::MEMORY_GROWTH_MIB_PER_MINUTE, Metric::MEMORY_PEAK_MIB]
    );
}
