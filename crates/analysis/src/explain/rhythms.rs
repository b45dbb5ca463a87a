//! The rhythms among the slow frames, and whose they are.

use itertools::Itertools;
use pacegate_frames::text::counted;

use super::owners::Suspect;
use super::rhythm::{self, Rhythm};
use super::{FRAMES_SHOWN, Ranked, Urgency};
use crate::figures::{frame_list, median, ms};
use crate::{Finding, FindingId, Trace};

const MAX_RHYTHMS: usize = 3;
const JOBS_TRIED: usize = 3;

pub(super) struct OwnedRhythm {
    rhythm: Rhythm,
    job: Option<u32>,
}

pub(super) fn find(trace: &Trace, suspects: &[Suspect], usual_ms: f64) -> Vec<OwnedRhythm> {
    let (mut left, mut found) = (suspects.iter().collect_vec(), Vec::new());
    while let Some(owned) = (found.len() < MAX_RHYTHMS).then(|| strongest(trace, &left, usual_ms)).flatten() {
        let in_a_row = left.chunk_by(|a, b| a.frame + 1 == b.frame);
        left = in_a_row
            .filter(|run| !run.iter().any(|it| owned.has_beat(it.frame)))
            .flatten()
            .copied()
            .collect();
        found.push(owned);
    }
    found
}

/// Prefers a rhythm in one job's frames, unless it goes on faster among all. The worst frames are tried last.
fn strongest(trace: &Trace, suspects: &[&Suspect], usual_ms: f64) -> Option<OwnedRhythm> {
    let among = |job: Option<u32>, belongs: &dyn Fn(&Suspect) -> bool| {
        let frames = suspects.iter().filter(|it| belongs(it)).map(|it| it.frame).collect_vec();
        Some(OwnedRhythm { rhythm: rhythm::find(trace, &frames, usual_ms)?, job })
    };
    let job_of = |it: &Suspect| it.growth.map(|it| it.job).filter(|&job| !trace.is_wait(job));
    let jobs = suspects.iter().filter_map(|it| job_of(it)).counts().into_iter();
    let mut jobs = jobs.k_largest_by_key(JOBS_TRIED, |&(job, count)| (count, job)).map(|(job, _)| Some(job));
    let owned = jobs.find_map(|job| among(job, &|it| job_of(it) == job));
    match (owned, among(None, &|_| true)) {
        (Some(owned), Some(all))
            if all.rhythm.period_frames * 2 <= owned.rhythm.period_frames
                && owned.rhythm.beats.iter().all(|&frame| all.has_beat(frame)) =>
        {
            Some(all)
        }
        (owned, all) => {
            owned.or(all).or_else(|| among(None, &|it| trace.interval_ms(it.frame) > 1.5 * trace.target_ms()))
        }
    }
}

impl OwnedRhythm {
    pub(super) fn has_beat(&self, frame: usize) -> bool {
        self.rhythm.beats.binary_search(&frame).is_ok()
    }

    /// The rhythm ranks just after the finding in `others` that owns most of its time, if there is one.
    pub(super) fn tell(&self, trace: &Trace, others: &[Ranked]) -> Ranked {
        let excesses = trace.slow.iter().filter(|slow| self.has_beat(slow.frame)).map(|slow| slow.excess_ms);
        let total_ms: f64 = excesses.clone().sum();
        let owner = self.job.map(|job| trace.name(job).to_owned());
        let same = others.iter().find(|it| {
            let has_most = it.finding.frames.iter().filter(|&&frame| self.has_beat(frame)).count() * 2
                > it.finding.frames.len();
            it.finding.subject.is_some() && (has_most || it.finding.subject == owner)
        });
        let main = same.filter(|it| it.total_ms * 2.0 > total_ms);
        let subject = main.and_then(|it| it.finding.subject.clone());
        let mut finding = finding(&self.rhythm, subject.or(owner), median(excesses).unwrap_or(0.0));
        if let Some((place, stacks)) = main.and_then(|it| it.finding.place().zip(it.finding.stacks.clone())) {
            finding.evidence += &format!(" The time passes in {place}.");
            finding = finding.owned_by(place, stacks);
        }
        Ranked {
            urgency: same.map_or(Urgency::Stutter, |it| it.urgency),
            total_ms: main.map_or(total_ms, |it| it.total_ms.min(total_ms)),
            finding,
        }
    }
}

fn finding(rhythm: &Rhythm, subject: Option<String>, excess_ms: f64) -> Finding {
    let (frames, time) = (counted(rhythm.period_frames, "frame"), format!("{:.0} ms", rhythm.period_ms));
    let (period, about, cause) =
        if rhythm.is_timed { (time, frames, "a timer") } else { (frames, time, "a count of frames") };
    let summary = format!("A slow frame recurs every {period}");
    let (count, beats) =
        (counted(rhythm.beats.len(), "slow frame"), frame_list(&rhythm.beats, rhythm.beats.len()));
    let evidence = format!("{count} are on the beat, about {about} apart: {beats}.");
    let confirm = format!(
        "Find what runs on {cause} with that period, and double it: the slow frames should come half as often."
    );
    Finding {
        frames: rhythm.beats.iter().copied().take(FRAMES_SHOWN).collect(),
        saving: format!("About {} on each beat.", ms(excess_ms)),
        saving_ms: Some(excess_ms),
        period_frames: Some(rhythm.period_frames),
        period_ms: Some(rhythm.period_ms),
        ..Finding::new(FindingId::Rhythm, subject.as_deref(), &summary, &evidence, &confirm)
    }
}
