//! What every frame pays for.

use std::collections::BTreeMap;

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_frames::detail::NONE;
use pacegate_frames::text::counted;

use super::usual::{Bound, Usual};
use super::{Ranked, Urgency};
use crate::figures::{largest, ms, percent, quoted};
use crate::{Finding, FindingId, Trace};

/// A kind of work is worth a finding from this share of the frame, and from a millisecond.
const LEAST_SHARE: f64 = 1.0 / 3.0;
const MANY_CALLS: f64 = 50.0;
const MANY_DRAWS: f64 = 1000.0;

struct SteadyCosts<'t> {
    trace: &'t Trace,
    usual: &'t Usual,
    /// The frame that is most like the rest.
    example: usize,
}

pub(super) fn findings(trace: &Trace, usual: &Usual) -> Vec<Ranked> {
    let likeness = |&frame: &usize| (frame, -(trace.interval_ms(frame) - usual.median_ms).abs());
    let example = largest(usual.sample.iter().map(likeness)).map_or(0, |(frame, _)| frame);
    let costs = SteadyCosts { trace, usual, example };
    let mut findings = Vec::from_iter(usual.gpu_matters(trace).then(|| costs.gpu()));
    if usual.bound != Bound::Gpu || usual.cpu_matters(trace) {
        findings.extend(costs.cpu());
    }
    findings.extend((findings.is_empty() || usual.bound == Bound::Cpu).then(|| costs.uncovered()).flatten());
    findings.extend((usual.bound == Bound::Display).then(|| costs.vsync()));
    findings
}

impl SteadyCosts<'_> {
    fn cpu(&self) -> Vec<Ranked> {
        let times = self.usual.by_category(self.trace);
        let of = |category| times.get(&category).copied().unwrap_or(0.0);
        let script_ms = of(Category::Script) + of(Category::Other);
        let (physics_ms, render_ms) = (of(Category::Physics), of(Category::Render));
        let least_ms = if self.usual.cpu_matters(self.trace) {
            // What counts is the share of its work, whatever is spent waiting, and equal shares are all told.
            let (busy_ms, largest_ms) = (self.usual.busy_ms(), script_ms.max(physics_ms).max(render_ms));
            (0.8 * largest_ms).clamp(0.6 * LEAST_SHARE * busy_ms, LEAST_SHARE * busy_ms)
        } else {
            LEAST_SHARE * self.usual.interval_ms
        };
        let matters = |&ms: &f64| ms >= least_ms.max(1.0);
        let found = [
            Some(script_ms).filter(matters).map(|ms| self.scripts(ms)),
            Some(physics_ms).filter(matters).map(|ms| self.physics(ms)),
            Some(render_ms).filter(matters).map(|ms| self.rendering(ms)),
        ];
        found.into_iter().flatten().collect()
    }

    fn scripts(&self, all_ms: f64) -> Ranked {
        let is_script = |job| matches!(self.trace.category(job), Category::Script | Category::Other);
        let (job, job_ms) = self.largest_job(is_script);
        let (calls, entity) = self.calls_of(job);
        let entity = entity.filter(|&(_, share)| share >= 0.5);
        let is_one_thing = calls.is_none_or(|calls| calls < MANY_CALLS) || entity.is_some();
        if is_one_thing && job_ms >= 0.5 * all_ms {
            let worker = super::workers::worker_behind(self.trace, job, &self.usual.sample, 0.6 * job_ms);
            let name = self.trace.name(worker.unwrap_or(job));
            let awaited = worker.map(|_| job).or(self.usual.awaited.filter(|it| it.0 == job).map(|it| it.1));
            let waiting =
                awaited.map(|it| format!(" The frame's thread waits for it in {}.", self.trace.quoted(it)));
            let whose =
                entity.map(|(id, share)| format!(" Entity {} has {} of that.", quoted(id), percent(share)));
            let (shown, remark) = (quoted(name), whose.or(waiting).unwrap_or_default());
            let summary = format!("{shown} is {}", self.cpu_share(job_ms));
            let evidence = format!("It takes {}{remark}", self.in_each_frame(job_ms));
            let confirm = format!(
                "Turn {shown} off, or run it less often, and capture again: the CPU time should fall by about {}.",
                ms(job_ms)
            );
            let finding = Finding::new(FindingId::ScriptHot, Some(name), &summary, &evidence, &confirm);
            return self.cost(job_ms, finding);
        }
        let (name, shown, time) = (self.trace.name(job), self.trace.quoted(job), ms(job_ms));
        let jobs = counted(self.usual.jobs.keys().filter(|&&job| is_script(job)).count(), "job");
        let each = calls
            .filter(|&calls| calls >= 2.0)
            .map_or(String::new(), |calls| format!(", in {calls:.0} calls of {}", ms(job_ms / calls)));
        let are_small = job_ms / calls.unwrap_or(1.0).max(1.0) < 0.1 * all_ms;
        let what = if are_small { "Many small calls" } else { "Several jobs" };
        let summary = format!("{what} add up to {}", self.cpu_share(all_ms));
        let evidence =
            format!("{jobs} take {} The largest is {shown}: {time}{each}.", self.in_each_frame(all_ms));
        let confirm = if are_small {
            format!(
                "Halve the number of things that run in a frame, and capture again: the CPU time should fall by about {}. No single call is worth tuning.",
                ms(all_ms / 2.0)
            )
        } else {
            format!(
                "Begin with {shown}: turn it off, and capture again. The CPU time should fall by about {time}."
            )
        };
        self.cost(all_ms, Finding::new(FindingId::ScriptMany, Some(name), &summary, &evidence, &confirm))
    }

    fn physics(&self, all_ms: f64) -> Ranked {
        let (job, job_ms) = self.largest_job(|job| self.trace.category(job) == Category::Physics);
        let name = self.trace.name(job);
        let counts = ["bodies", "contacts"]
            .into_iter()
            .filter_map(|kind| Some(format!("{:.0} {kind}", self.count(&[kind])?)))
            .join(" and ");
        let with = if counts.is_empty() { counts } else { format!(", with {counts}") };
        let summary = format!("Physics is {}", self.cpu_share(all_ms));
        let evidence =
            format!("It takes {} {} has {}{with}.", self.in_each_frame(all_ms), quoted(name), ms(job_ms));
        let confirm =
            "Let half of the bodies sleep, and capture again: the physics time should at least halve.";
        self.cost(all_ms, Finding::new(FindingId::PhysicsHeavy, Some(name), &summary, &evidence, confirm))
    }

    fn rendering(&self, all_ms: f64) -> Ranked {
        let (job, job_ms) = self.largest_job(|job| self.trace.category(job) == Category::Render);
        let (name, shown, time) = (Some(self.trace.name(job)), self.trace.quoted(job), ms(job_ms));
        let evidence = format!("Rendering takes the CPU {} {shown} has {time}.", self.in_each_frame(all_ms));
        if let Some(draws) = self.count(&["draws", "drawcalls"]).filter(|&draws| draws >= MANY_DRAWS) {
            let summary = format!("{draws:.0} draws a frame are {}", self.cpu_share(all_ms));
            let evidence = format!("{evidence} That is {:.1} µs a draw.", all_ms * 1000.0 / draws);
            let confirm = "Batch or cull half of the draws, and capture again: the time should halve. A lower resolution should change nothing.";
            return self.cost(all_ms, Finding::new(FindingId::DrawBound, name, &summary, &evidence, confirm));
        }
        let summary = format!("Preparing the picture is {}", self.cpu_share(all_ms));
        let confirm = format!(
            "Skip {shown}, and capture again: the CPU time should fall by about {time}. A lower resolution should change nothing."
        );
        self.cost(all_ms, Finding::new(FindingId::RenderCpu, name, &summary, &evidence, &confirm))
    }

    fn gpu(&self) -> Ranked {
        let gpu_ms = self.usual.gpu_ms.unwrap_or(0.0);
        let main_pass = largest(self.usual.gpu_passes(self.trace)).filter(|it| it.1 >= 0.1 * gpu_ms);
        let Some((pass, pass_ms)) = main_pass else {
            let state = if self.usual.bound == Bound::Gpu { "sets the pace" } else { "is over its budget" };
            let summary = format!("The GPU {state}, and no timed pass accounts for it");
            let evidence = format!("It takes {}", self.in_each_frame(gpu_ms));
            let confirm = "Halve the resolution, and capture again: the frame should get shorter. Time each pass to find the owner.";
            return self.ownerless(gpu_ms, &summary, &evidence, confirm);
        };
        let (name, shown) = (self.trace.name(pass), self.trace.quoted(pass));
        let summary = format!("The pass {shown} is {} of the GPU time", percent((pass_ms / gpu_ms).min(1.0)));
        let evidence =
            format!("It takes {} The GPU takes {} in all.", self.in_each_frame(pass_ms), ms(gpu_ms));
        let confirm = format!(
            "Turn {shown} off, or halve its resolution, and capture again: the frame should get shorter."
        );
        let finding = Finding::new(FindingId::GpuPassHot, Some(name), &summary, &evidence, &confirm);
        self.cost(pass_ms, Finding { is_estimate: self.trace.is_software_renderer, ..finding })
    }

    fn uncovered(&self) -> Option<Ranked> {
        let usual = self.usual;
        let (what, time_ms) = match usual.bound {
            Bound::Cpu => ("CPU time", usual.busy_ms() - usual.work_ms),
            // The headline says as much.
            Bound::Unknown if usual.has_intervals_only() => return None,
            Bound::Unknown => ("frame", usual.interval_ms - usual.work_ms),
            Bound::Gpu | Bound::Display => return None,
        };
        let (wait, wait_ms) = self.largest_job(|job| self.trace.is_wait(job));
        let waiting = (usual.bound == Bound::Unknown && wait_ms > 0.1 * time_ms).then(|| {
            let name = self.trace.quoted(wait);
            format!(" {} of that is waiting in {name}, and the capture does not say for what.", ms(wait_ms))
        });
        let summary = format!("No span of work covers {} of the {what}", ms(time_ms));
        let evidence = format!("That is {}{}", self.in_each_frame(time_ms), waiting.unwrap_or_default());
        let confirm = "Put spans around the main loop's parts, time the GPU, and capture again.";
        (time_ms >= 1.0 && time_ms >= LEAST_SHARE * usual.interval_ms)
            .then(|| self.ownerless(time_ms, &summary, &evidence, confirm))
    }

    fn vsync(&self) -> Ranked {
        let usual = self.usual;
        let times = [
            ("The CPU", usual.cpu_ms.map(|_| usual.busy_ms())),
            ("The GPU", usual.gpu_ms),
            ("Waiting", Some(usual.wait_ms).filter(|&ms| ms > 0.0)),
        ];
        let times: String = times
            .into_iter()
            .filter_map(|(what, time)| Some(format!(" {what} takes {}.", ms(time?))))
            .collect();
        let (wait, wait_ms) = self.largest_job(|job| self.trace.is_wait(job));
        let is_wait_stated = wait_ms > 0.0 && !self.trace.is_category_inferred(wait);
        let pace_ms = usual.pace_ms(self.trace);
        let (fps, pace) = (1000.0 / pace_ms, ms(pace_ms));
        let summary = format!("The usual frame waits for the display or a limiter, at {fps:.0} fps");
        let evidence = format!("The pace holds at {pace}; frame {} is typical.{times}", self.example);
        let confirm = "Turn vsync and the limiter off, and capture again: the frame should get shorter.";
        let saving = if usual.is_over_budget {
            "That rate is below the budget's: look at the cap, and at work that just misses a refresh."
        } else if usual.cpu_matters(self.trace) || usual.gpu_matters(self.trace) {
            "No shorter frames here, but the work is over its own budget, which leaves room for slower machines."
        } else {
            "Nothing to fix in that frame: faster code would only wait longer."
        };
        let finding = Finding {
            saving: saving.to_owned(),
            saving_ms: (!usual.is_over_budget).then_some(0.0),
            is_estimate: !is_wait_stated && (usual.cpu_ms.is_none() || usual.gpu_ms.is_none()),
            ..Finding::new(FindingId::Vsync, None, &summary, &evidence, confirm)
        };
        self.ranked(self.urgency_without_owner(), 0.0, finding)
    }

    fn cost(&self, time_ms: f64, finding: Finding) -> Ranked {
        let usual = self.usual;
        // The other processor then sets the pace.
        let floor_ms = if usual.bound == Bound::Gpu { usual.busy_ms() } else { usual.gpu_ms.unwrap_or(0.0) };
        let saving_ms = time_ms.min(usual.interval_ms - floor_ms).max(0.0);
        let saving = match usual.bound {
            Bound::Display => {
                format!("Up to {} of headroom. The frame itself would get no shorter here.", ms(saving_ms))
            }
            _ => format!("Up to {} in every frame.", ms(saving_ms)),
        };
        let misses_budget = usual.is_over_budget && usual.bound != Bound::Display;
        let urgency = if misses_budget { Urgency::OverBudget } else { Urgency::Cost };
        self.ranked(urgency, time_ms, Finding { saving, saving_ms: Some(saving_ms), ..finding })
    }

    fn ownerless(&self, time_ms: f64, summary: &str, evidence: &str, confirm: &str) -> Ranked {
        let finding = Finding::new(FindingId::Unexplained, None, summary, evidence, confirm);
        self.ranked(self.urgency_without_owner(), time_ms, finding)
    }

    fn urgency_without_owner(&self) -> Urgency {
        if self.usual.is_over_budget { Urgency::Cost } else { Urgency::NothingToFix }
    }

    fn ranked(&self, urgency: Urgency, time_ms: f64, finding: Finding) -> Ranked {
        let total_ms = time_ms * self.trace.judged().len() as f64;
        Ranked { urgency, total_ms, finding: Finding { frames: vec![self.example], ..finding } }
    }

    /// If no job is wanted, the time is 0 and the job has no meaning.
    fn largest_job(&self, is_wanted: impl Fn(u32) -> bool) -> (u32, f64) {
        largest(self.usual.jobs.iter().map(|(&job, &ms)| (job, ms)).filter(|it| is_wanted(it.0)))
            .unwrap_or_default()
    }

    /// A job's calls in a frame, if it has spans, and the entity that has the largest share of them.
    fn calls_of(&self, job: u32) -> (Option<f64>, Option<(&str, f64)>) {
        let (trace, sample) = (self.trace, &self.usual.sample);
        let (mut calls, mut all_ms, mut entities) = (0.0, 0.0, BTreeMap::new());
        for (track, &frame) in trace.frame_track().into_iter().cartesian_product(sample) {
            for (span, ms) in
                trace.spans_in(track, trace.time_of(frame..frame + 1)).filter(|it| it.0.name == job)
            {
                (calls, all_ms) = (calls + 1.0, all_ms + ms);
                *entities.entry(span.entity).or_insert(0.0) += ms;
            }
        }
        entities.remove(&NONE);
        let entity = largest(entities).map(|(entity, ms)| (trace.detail.entities.get(entity), ms / all_ms));
        ((calls > 0.0).then(|| calls / sample.len() as f64), entity)
    }

    /// The usual value of a count, however its name is spelt.
    fn count(&self, names: &[&str]) -> Option<f64> {
        let is_named =
            |name: &str| names.contains(&name.to_lowercase().replace([' ', '_', '-'], "").as_str());
        self.usual.typical(|frame| {
            self.trace.capture.counts.of_frame(frame).find(|it| is_named(it.0)).map(|it| it.1)
        })
    }

    fn cpu_share(&self, time_ms: f64) -> String {
        format!("{} of the CPU time", percent(time_ms / self.usual.busy_ms()))
    }

    fn in_each_frame(&self, time_ms: f64) -> String {
        format!(
            "{} of a {} frame; frame {} is typical.",
            ms(time_ms),
            ms(self.usual.interval_ms),
            self.example
        )
    }
}
