//! Puts what the stacks say into words.

use pacegate_frames::stacks::Activity;
use pacegate_frames::text::counted;

use super::{Named, Reading};
use crate::figures::{ms, percent, quoted};
use crate::{Finding, SourcePlace};

impl Named {
    /// Such as "`load` at `map.c:9` is reading a file". A count of frames can follow it.
    pub(in crate::explain) fn clause(&self) -> String {
        let (place, thread, doing) = (&self.place, quoted(&self.evidence.thread), self.activity.describe());
        match (&self.evidence.waiter, self.evidence.cause) {
            (Some(waiter), _) => format!("{place} is {doing} on thread {thread} while {waiter} waits for it"),
            (None, Activity::Preempted) => {
                format!("{place} on thread {thread} takes the CPU from the frame's thread")
            }
            (None, _) => format!("{place} is {doing}"),
        }
    }

    /// Whole sentences, each after a space.
    pub(in crate::explain) fn account(&self, frames: usize) -> String {
        let [slow, usual] =
            [self.owner.times.slow_ms, self.owner.times.usual_ms].map(|all| all / frames as f64);
        let usual = if usual >= 0.05 {
            format!(", against {} in the frames around", ms(usual))
        } else {
            String::new()
        };
        let wherein = if frames == 1 { "there" } else { "in each" };
        let (stack, function) = (&self.evidence.stack, &self.place.function);
        let place = stack.iter().rposition(|it| it == &self.place).unwrap_or(0);
        let other = |it: &&SourcePlace| it.function != *function;
        let caller = stack[..place].iter().rev().find(other).map(|it| format!(" It is called from {it}."));
        let is_games_call = |it: &&SourcePlace| other(it) && !it.function.starts_with("pacegate_inject::");
        let callee = stack[place..]
            .iter()
            .find(is_games_call)
            .map(|it| format!(" Its hottest call is to {}.", quoted(&it.function)));
        format!(
            " {} takes {} {wherein}{usual}. That is {} of the lost time, from {}.{}{}",
            quoted(function),
            ms(slow),
            percent(self.evidence.share),
            counted(self.evidence.samples, "sample"),
            caller.unwrap_or_default(),
            callee.unwrap_or_default()
        )
    }

    pub(in crate::explain) fn advice(&self) -> String {
        let remedy = match (self.evidence.cause, self.activity) {
            (Activity::Preempted, _) => "Run that work on fewer threads, or at a lower priority",
            (Activity::WaitingForThread, _) => {
                "Have the frame go on without that result, or hold the lock for less long"
            }
            (_, Activity::CompilingShader) => "Compile the shader and draw with it once while loading",
            (_, Activity::Uploading) => "Upload while loading, or a part in each frame",
            (_, Activity::ReadingFile | Activity::WritingFile) => {
                "Use the file while loading, or on another thread"
            }
            (_, Activity::Memory) => "Allocate and touch that memory while loading, and use it again",
            (_, Activity::WaitingForGpu) => "Ask for the GPU's result some frames later",
            (_, Activity::Sleeping | Activity::Waiting) => "Take the wait off the frame's thread",
            _ => "Shorten it, spread it over frames, or move it to another thread",
        };
        format!("{remedy}, and capture again: those frames should no longer be slow.")
    }
}

/// Adds the function to a finding that has a cause of its own.
pub(in crate::explain) fn name_in(finding: Finding, named: &Named, frames: usize) -> Finding {
    let summary = format!("{}: {}", finding.summary, named.clause());
    let evidence = format!("{}{}", finding.evidence, named.account(frames));
    let subject = finding.subject.clone().or(Some(named.place.function.clone()));
    Finding { summary, evidence, subject, ..finding }.owned_by(named.place.clone(), named.evidence.clone())
}

/// Why the stacks name nobody in so many frames, as a sentence after a space.
pub(in crate::explain) fn unnamed(reading: &Reading, frames: usize) -> Option<String> {
    let why = match reading {
        Reading::Named(_) | Reading::Nothing => return None,
        Reading::Preempted(_) => {
            "the frame's thread was preempted, and not by the game's own code".to_owned()
        }
        Reading::LongerWait(activity, place) => format!(
            "the frame's thread was {} for longer in {place}, as it also is when the host wakes it late",
            activity.describe()
        ),
        Reading::NoStack { is_wait: true } => {
            "the frame's thread was waiting, and the kernel gave no stack".to_owned()
        }
        Reading::NoStack { is_wait: false } => {
            "the frame's thread had a CPU and gave no samples, as in the kernel or under a hypervisor"
                .to_owned()
        }
        Reading::Outside(activity, place) => {
            format!(
                "the frame's thread was {} with none of the game's code on its stack, as in {place}",
                activity.describe()
            )
        }
        Reading::Everywhere => "all that a frame does took longer, and no one function stands out".to_owned(),
        Reading::TooFewSamples => "there are too few samples to name a function".to_owned(),
    };
    Some(format!(" In {}, {why}.", counted(frames, "frame")))
}
