//! What owns the slow frames. Each frame goes to one finding, and rhythms are told besides.

use std::collections::BTreeMap;

use itertools::Itertools;
use pacegate_frames::capture::{INJECTED_PRESENT, NamedValues};
use pacegate_frames::category::Category;
use pacegate_frames::text::counted;

use super::host::{self, Overlap};
use super::owners::{self, Growth, Suspect};
use super::stacks::{self, Culprit, Named, Reading};
use super::usual::Usual;
use super::{FRAMES_SHOWN, Ranked, Urgency, longest, rhythms};
use crate::figures::{frame_list, largest, mebibytes, median, ms, quoted, sums};
use crate::{Finding, FindingId, Trace};

const LEAST_BURST_BYTES: f64 = 1_048_576.0;
const OWNERS_TOLD: usize = 8;

/// Slow frames that have a cause in common.
struct Group<'t> {
    trace: &'t Trace,
    /// What the stacks say of all the run's slow frames.
    culprits: &'t [Culprit],
    members: Vec<Suspect>,
}

pub(super) fn findings(trace: &Trace, usual: &Usual) -> Vec<Ranked> {
    let culprits = &stacks::culprits(trace)[..];
    let mut rest = Group { trace, culprits, members: owners::suspects(trace, usual) };
    let rhythms = rhythms::find(trace, &rest.members, usual.median_ms);
    let on_beat = |frame: usize| rhythms.iter().any(|rhythm| rhythm.has_beat(frame));
    let mut found = Vec::new();

    // What most frames do cannot be what sets the slow ones apart.
    let asset_work = |frame: usize| trace.capture.asset_work.get(frame).unwrap_or(0.0);
    let is_rare =
        usual.sample.iter().filter(|&&frame| asset_work(frame) > 0.0).count() * 5 <= usual.sample.len();
    // Nor can an asset explain a job that is as often slow without one.
    let mut leads = BTreeMap::new();
    for (job, frame) in rest.members.iter().filter_map(|it| Some((it.growth?.job, it.frame))) {
        *leads.entry(job).or_insert(0) += if asset_work(frame) > 0.0 { 1 } else { -1 };
    }
    let needs_assets = |it: &Suspect| it.growth.is_none_or(|growth| leads[&growth.job] > 0);
    found
        .extend(rest.take_alike(|it| is_rare && asset_work(it.frame) > 0.0 && needs_assets(it)).asset_work());

    let uploaded = |frame: usize| trace.capture.upload_bytes.count(frame);
    let burst_bytes = (8.0 * usual.typical(uploaded).unwrap_or(0.0)).max(LEAST_BURST_BYTES);
    found.extend(
        rest.take_alike(|it| uploaded(it.frame).is_some_and(|bytes| bytes >= burst_bytes))
            .upload_burst(usual),
    );

    if let Some(overlap) = host::overlap(trace, &rest.members, on_beat) {
        // No host makes a game run code that it otherwise does not.
        let is_new_code =
            |frame| culprits.iter().any(|it| it.has(frame) && it.named().is_some_and(|it| it.is_new));
        let is_hosts =
            |it: &Suspect| overlap.frames.binary_search(&it.frame).is_ok() && !is_new_code(it.frame);
        found.extend(rest.take(is_hosts).contention(&overlap));
    }

    // The spans of our injected library are the driver's calls, and a function of the game's says more.
    let has_own_spans = trace.capture.interval_source.as_deref() != Some(INJECTED_PRESENT);
    let mut spanless = rest.take(|it| !(has_own_spans && it.growth.is_some()));
    found.extend(spanless.functions());
    rest.members.append(&mut spanless.members);
    rest.members.sort_by_key(|it| it.frame);

    let by_job = rest
        .take(|it| it.growth.is_some())
        .members
        .into_iter()
        .into_group_map_by(|it| it.growth.map(|it| it.job));
    let groups = by_job.into_values().map(|members| Group { trace, culprits, members });
    let order = |a: &Group, b: &Group| {
        b.total_ms().total_cmp(&a.total_ms()).then(a.members[0].frame.cmp(&b.members[0].frame))
    };
    let mut groups = groups.sorted_by(order);
    for mut group in groups.by_ref().take(OWNERS_TOLD) {
        found.extend(group.spike_owner(usual, on_beat));
        rest.members.append(&mut group.members);
    }
    found.extend(rest.functions());
    found.extend(rest.unexplained());
    found.extend(groups.next().map(|group| group.scattered(groups.flat_map(|group| group.members))));

    let told = rhythms.iter().map(|rhythm| rhythm.tell(trace, &found)).collect_vec();
    found.extend(told);
    found
}

/// `frames` are those in which it happened, as far as they are known.
pub(super) fn asset_work(work: f64, subject: Option<&str>, frames: &[usize]) -> Finding {
    let place =
        if frames.is_empty() { String::new() } else { format!(", in {}", frame_list(frames, frames.len())) };
    let count = counted(work.ceil() as usize, "asset operation");
    let evidence = format!("{count} after the game became playable{place}.");
    let confirm =
        "Make them while loading, and capture again: the asset work should be 0. Watch the load time.";
    Finding {
        frames: frames.iter().copied().take(FRAMES_SHOWN).collect(),
        saving: "No slow frame is known to come of it here. It can on a slower machine.".to_owned(),
        ..Finding::new(FindingId::AssetWork, subject, "Assets are made during play", &evidence, confirm)
    }
}

impl<'t> Group<'t> {
    fn take(&mut self, mut belongs: impl FnMut(&Suspect) -> bool) -> Self {
        Self { members: self.members.extract_if(.., |it| belongs(it)).collect(), ..*self }
    }

    /// Leaves out the frames that another function owns than most of them.
    fn take_alike(&mut self, belongs: impl FnMut(&Suspect) -> bool) -> Self {
        let mut taken = self.take(belongs);
        let others = taken.by_culprit().into_iter().filter(|it| it.0.named().is_some()).skip(1).collect_vec();
        self.members.append(&mut taken.take(|it| others.iter().any(|other| other.0.has(it.frame))).members);
        self.members.sort_by_key(|it| it.frame);
        taken
    }

    /// Each with its number of these frames and the time lost in them, the largest first.
    fn by_culprit(&self) -> Vec<(&'t Culprit, usize, f64)> {
        let part = |culprit: &'t Culprit| {
            let own = self.members.iter().filter(|it| culprit.has(it.frame));
            (culprit, own.clone().count(), own.map(|it| it.excess_ms).sum::<f64>())
        };
        self.culprits.iter().map(part).filter(|it| it.1 > 0).sorted_by(|a, b| b.2.total_cmp(&a.2)).collect()
    }

    /// Takes the frames that the stacks name a function for.
    fn functions(&mut self) -> Vec<Ranked> {
        let named = self.by_culprit().into_iter().filter_map(|it| Some((it.0, it.0.named()?)));
        let tell = |(culprit, named): (&Culprit, &Named)| {
            let group = self.take(|it| culprit.has(it.frame));
            let all = counted(group.trace.slow.len(), "slow frame");
            let summary = format!("{} in {} of {all}", named.clause(), group.members.len());
            let evidence = group.which() + &named.account(culprit.frames.len());
            let finding = Finding::new(
                FindingId::Function,
                Some(&named.place.function),
                &summary,
                &evidence,
                &named.advice(),
            );
            let is_felt = group
                .members
                .iter()
                .any(|it| group.trace.interval_ms(it.frame) >= 1.5 * group.trace.target_ms());
            let urgency = if is_felt { Urgency::Stutter } else { Urgency::Cost };
            group.ranked(urgency, finding.owned_by(named.place.clone(), named.evidence.clone()))
        };
        named.take(OWNERS_TOLD).map(tell).collect()
    }

    /// Names the function that owns most of their time, if there is one.
    fn with_function(&self, finding: Finding) -> Finding {
        match self.by_culprit().first().and_then(|it| Some((it.0.named()?, it.0.frames.len(), it.2))) {
            Some((named, frames, ms)) if ms * 2.0 >= self.total_ms() => {
                stacks::name_in(finding, named, frames)
            }
            _ => finding,
        }
    }

    fn asset_work(&self) -> Option<Ranked> {
        let trace = self.trace;
        let work = |&frame: &usize| trace.capture.asset_work.get(frame).unwrap_or(0.0);
        let frames = trace.judged().filter(|frame| work(frame) > 0.0).collect_vec();
        frames.first()?;
        let kind = main_kind(&trace.detail.assets, &frames);
        let job = self.main_job().map(|job| trace.name(job));
        let mut finding = asset_work(frames.iter().map(work).sum(), job.or(kind), &frames);
        finding.evidence.extend(kind.map(|kind| format!(" The commonest kind is {}.", quoted(kind))));
        if self.members.is_empty() {
            return Some(Ranked { urgency: Urgency::Minor, total_ms: 0.0, finding });
        }
        finding.summary = format!("Making assets during play comes with {}", self.count());
        finding.evidence += &format!(" {}{}", self.which(), self.what_grew());
        Some(self.ranked(Urgency::Stutter, self.with_function(finding)))
    }

    fn upload_burst(&self, usual: &Usual) -> Option<Ranked> {
        let (trace, frames) = (self.trace, self.frames());
        let uploaded = |frame: usize| trace.capture.upload_bytes.count(frame);
        let bytes = median(frames.iter().filter_map(|&frame| uploaded(frame)))?;
        let subject =
            main_kind(&trace.detail.uploads, &frames).or(self.main_job().map(|job| trace.name(job)));
        let summary = format!("Bursts of uploads come with {}", self.count());
        let (each, usually) = (mebibytes(bytes), mebibytes(usual.typical(uploaded).unwrap_or(0.0)));
        let (which, grew) = (self.which(), self.what_grew());
        let evidence = format!("{which} Each uploads about {each}, and a usual frame {usually}.{grew}");
        let confirm = "Spread the upload over several frames, and capture again: those frames should no longer be slow.";
        let finding = Finding::new(FindingId::UploadBurst, subject, &summary, &evidence, confirm);
        Some(self.ranked(Urgency::Stutter, self.with_function(finding)))
    }

    fn contention(&self, overlap: &Overlap) -> Option<Ranked> {
        self.members.first()?;
        let Overlap { culprit, account, remedy, .. } = overlap;
        let summary = format!("The host was disturbed during {}", self.count());
        let evidence = format!("{} {account}", self.which());
        let confirm = format!(
            "Measure the same commit again on a quiet host: they should be gone. As for the cause, {remedy}."
        );
        let finding = Finding::new(FindingId::HostContention, Some(culprit), &summary, &evidence, &confirm);
        // Many frames that the host delayed a little must not hide a hitch that is the game's.
        let is_hitch = |frame: usize| self.trace.interval_ms(frame) > self.trace.verdict.budget.hitch_ms;
        let games = self.culprits.iter().filter(|it| it.named().is_some_and(|named| named.is_new));
        let is_lesser = games.flat_map(|it| &it.frames).any(|it| is_hitch(it.frame))
            && !self.members.iter().any(|it| is_hitch(it.frame));
        let urgency = if is_lesser { Urgency::Cost } else { Urgency::Stutter };
        let mut ranked = self.ranked(urgency, Finding { is_estimate: overlap.is_approximate, ..finding });
        let saving = if overlap.is_approximate {
            "Unknown until it is measured on a quiet host."
        } else {
            "Nothing to change in the game."
        };
        ranked.finding.saving = saving.to_owned();
        Some(ranked)
    }

    /// Blames a job for the frames in which it grew. Those that it cannot be blamed for stay in the group.
    fn spike_owner(&mut self, usual: &Usual, on_beat: impl Fn(usize) -> bool) -> Option<Ranked> {
        let trace = self.trace;
        let Growth { job, usual_ms, .. } = self.members.first()?.growth?;
        let worker = super::workers::worker_behind(trace, job, &self.frames(), 0.6 * self.growth_ms());
        // Off the CPU a job may be blocked, or the system may have run something else. It is the job's own
        // doing if it is slow whenever it runs, or slow on a beat.
        let quick_runs =
            usual.sample.iter().filter(|&&frame| trace.costs(frame).any(|it| it.0 == job)).count();
        let is_own_doing =
            |it: &Suspect| it.on_cpu != Some(false) || it.on_gpu || quick_runs == 0 || on_beat(it.frame);
        // The stacks know better.
        let culprits = self.culprits;
        let is_own_doing = |it: &Suspect| match culprits.iter().find(|culprit| culprit.has(it.frame)) {
            Some(Culprit { reading: Reading::Named(_), .. }) => true,
            Some(Culprit { reading: Reading::Preempted(_), .. }) => false,
            _ => is_own_doing(it),
        };
        let owned = self.take(|it| worker.is_some() || (!trace.is_wait(job) && is_own_doing(it)));
        owned.members.first()?;

        let (name, by_ms) = (trace.name(worker.unwrap_or(job)), owned.growth_ms());
        let how = match worker {
            Some(_) => format!(" The frame's thread waits for it in {}.", trace.quoted(job)),
            None if trace.category(job) == Category::Gpu => " That is GPU time.".to_owned(),
            None if owned.members.iter().all(|it| it.on_cpu == Some(false)) => {
                " It is blocked, and not computing.".to_owned()
            }
            None => String::new(),
        };
        // Work that would fit into a frame, if the usual work left any room.
        let is_crowded_out = usual.work_ms >= 0.8 * trace.target_ms()
            && owned.members.iter().all(|it| trace.interval_ms(it.frame) <= trace.verdict.budget.hitch_ms);
        let is_ups_and_downs = usual_ms >= usual.interval_ms / 3.0
            && by_ms < 2.0 * usual_ms
            && !owned.members.iter().any(|it| on_beat(it.frame));
        let is_unfelt =
            |it: &Suspect| trace.interval_ms(it.frame) < 1.5 * trace.target_ms() && !on_beat(it.frame);
        let urgency = match (is_ups_and_downs || is_crowded_out, owned.members.iter().all(is_unfelt)) {
            (true, _) => Urgency::Minor,
            (_, true) => Urgency::Cost,
            _ => Urgency::Stutter,
        };
        let (shown, all) = (quoted(name), counted(trace.slow.len(), "slow frame"));
        let summary = format!("{shown} owns {} of {all}", owned.members.len());
        let evidence = format!("{}{}{how}", owned.which(), owned.what_grew());
        let confirm = format!(
            "Shorten {shown}, or spread it over frames, and capture again: the frames' intervals must fall, not only the job's time."
        );
        let finding = Finding::new(FindingId::SpikeOwner, Some(name), &summary, &evidence, &confirm);
        let mut ranked = owned.ranked(urgency, owned.with_function(finding));
        let rivals = owned.members.iter().filter_map(|it| it.growth?.rival).collect_vec();
        if rivals.len() * 2 > owned.members.len() {
            let rival = trace.quoted(rivals[0]);
            ranked.finding.evidence +=
                &format!(" It is not alone: {rival} grows too, so look for a cause that they share.");
            ranked.finding.saving += &format!(" Of that, {} is this job's.", ms(by_ms));
        }
        Some(ranked)
    }

    fn unexplained(&mut self) -> Option<Ranked> {
        self.members.first()?;
        let mut places = BTreeMap::new();
        for it in &self.members {
            let place = match (it.growth, it.on_cpu) {
                _ if it.on_gpu => "on the GPU, in no timed pass".to_owned(),
                (Some(growth), _) if self.trace.is_wait(growth.job) => {
                    format!("waiting in {}", self.trace.quoted(growth.job))
                }
                (Some(growth), _) => {
                    format!("in {}, blocked or descheduled", self.trace.quoted(growth.job))
                }
                (None, Some(true)) => "on the CPU, in no one span".to_owned(),
                (None, Some(false)) => "off the CPU, outside any span".to_owned(),
                (None, None) => continue,
            };
            *places.entry(place).or_insert(0usize) += 1;
        }
        let places = places.into_iter().sorted_by_key(|it| std::cmp::Reverse(it.1)).take(3);
        let places = places
            .map(|(place, count)| format!(" In {}, the time passed {place}.", counted(count, "frame")))
            .join("");
        let culprits = self.by_culprit();
        let stacks = culprits.iter().filter_map(|it| stacks::unnamed(&it.0.reading, it.1)).take(3).join("");
        let summary = match culprits.first() {
            Some((Culprit { reading: Reading::Preempted(_), .. }, ..)) => "The game was preempted in",
            Some(_) => "No function of the game's explains",
            None => "No span of work explains",
        };
        Some(self.ownerless(
            &format!("{summary} {}", self.count()),
            if stacks.is_empty() { &places } else { &stacks },
        ))
    }

    /// Makes one finding of all the owners that are too small to be listed one by one.
    fn scattered(mut self, others: impl Iterator<Item = Suspect>) -> Ranked {
        self.members.extend(others);
        let summary = format!("{} have no owner in common", self.count());
        self.ownerless(&summary, " Another job grows in each few.")
    }

    fn ownerless(&self, summary: &str, detail: &str) -> Ranked {
        let confirm =
            "Measure again on a quiet host. If they stay, put spans around what runs in those frames.";
        let finding = Finding::new(FindingId::Unexplained, None, summary, &(self.which() + detail), confirm);
        let is_hitch =
            |it: &Suspect| self.trace.interval_ms(it.frame) > 1.5 * self.trace.verdict.budget.hitch_ms;
        let urgency = if self.members.iter().any(is_hitch) { Urgency::Stutter } else { Urgency::Ownerless };
        self.with_frames(urgency, finding)
    }

    fn ranked(&self, urgency: Urgency, finding: Finding) -> Ranked {
        let each_ms = median(self.members.iter().map(|it| it.excess_ms)).unwrap_or(0.0);
        let saving =
            format!("About {} in each of {}.", ms(each_ms), self.count()).replace("each of 1 ", "1 ");
        self.with_frames(urgency, Finding { saving, saving_ms: Some(each_ms), ..finding })
    }

    fn with_frames(&self, urgency: Urgency, finding: Finding) -> Ranked {
        let frames = longest(self.trace, self.frames());
        let stacks = finding.stacks.clone().or_else(|| match &self.by_culprit().first()?.0.reading {
            Reading::Preempted(evidence) => Some(evidence.clone()),
            _ => None,
        });
        Ranked { urgency, total_ms: self.total_ms(), finding: Finding { frames, stacks, ..finding } }
    }

    fn frames(&self) -> Vec<usize> {
        self.members.iter().map(|it| it.frame).collect()
    }

    fn total_ms(&self) -> f64 {
        self.members.iter().map(|it| it.excess_ms).sum()
    }

    fn growth_ms(&self) -> f64 {
        median(self.members.iter().filter_map(|it| Some(it.growth?.by_ms))).unwrap_or(0.0)
    }

    /// The work that grew in most of them.
    fn main_job(&self) -> Option<u32> {
        let jobs = self.members.iter().filter_map(|it| Some(it.growth?.job));
        let work = jobs.filter(|&job| !self.trace.is_wait(job)).counts();
        work.into_iter().max_by_key(|&(job, count)| (count, job)).map(|(job, _)| job)
    }

    fn count(&self) -> String {
        counted(self.members.len(), "slow frame")
    }

    fn which(&self) -> String {
        let worst = longest(self.trace, self.frames());
        let worst_ms = worst.first().map_or(0.0, |&frame| self.trace.interval_ms(frame));
        let how = if worst.len() == 1 { "Slow at" } else { "Slow at up to" };
        format!("{how} {}: {}.", ms(worst_ms), frame_list(&worst, self.members.len()))
    }

    fn what_grew(&self) -> String {
        let job = self.main_job();
        let growths =
            self.members.iter().filter_map(|it| it.growth).filter(|it| Some(it.job) == job).collect_vec();
        let Some((first, by_ms)) = growths.first().zip(median(growths.iter().map(|it| it.by_ms))) else {
            return String::new();
        };
        let (from, to) = (ms(first.usual_ms), ms(first.usual_ms + by_ms));
        format!(" The self time of {} grows from {from} to {to}.", self.trace.quoted(first.job))
    }
}

fn main_kind<'t>(kinds: &'t NamedValues, frames: &[usize]) -> Option<&'t str> {
    largest(sums(frames.iter().flat_map(|&frame| kinds.of_frame(frame)))).map(|(kind, _)| kind)
}
