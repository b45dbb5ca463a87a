//! The one function to name for a commit that made the game worse.

use std::collections::BTreeSet;

use pacegate_frames::stacks::Activity;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Diff;
use super::growth::GrownFunction;
use super::rows::LOST_ROW;
use crate::figures::{ms, quoted};
use crate::shift::Direction;
use crate::{Finding, SourcePlace};

/// A function in a touched file is named if it grew by this share of the most.
const CLOSE: f64 = 0.5;

/// It is stored with a culprit, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlamedFunction {
    #[serde(flatten)]
    pub place: SourcePlace,
    pub activity: Activity,
    /// Null for the frame's own.
    pub thread: Option<String>,
    /// Its time in a mean frame, before and after. Null if it is named for a new stutter.
    pub frame_ms: Option<[f64; 2]>,
    /// Whether the commit changed its file. Null where that is not known.
    pub is_touched: Option<bool>,
    /// Otherwise, the nearest of its callers whose file the commit changed.
    pub touched_caller: Option<SourcePlace>,
}

impl Diff {
    /// The source files that it names, for [`Self::mark_touched`].
    pub fn files(&self) -> BTreeSet<&str> {
        let grown = self.grown().iter().flat_map(|it| it.callers.iter().chain([&it.place]));
        let stutter = self.new_stutter();
        let callers = stutter.iter().flat_map(|it| &it.stacks).flat_map(|it| &it.stack);
        let files = grown.chain(callers).map(|it| &it.file).chain(stutter.map(|it| &it.file));
        files.flatten().map(String::as_str).collect()
    }

    /// `touched` are those of its files that differ between the two commits.
    pub fn mark_touched(&mut self, touched: Vec<String>) {
        for it in self.stacks.iter_mut().flat_map(|it| &mut it.grown) {
            it.is_touched = it.place.file.as_ref().map(|file| touched.contains(file));
        }
        self.touched_files = Some(touched);
    }

    /// The function of a new stutter, which is small in a mean frame, and else the one that grew most.
    pub fn blamed_function(&self) -> Option<BlamedFunction> {
        let lost = self.metrics.iter().find(|row| row.metric.is_none() && row.name == LOST_ROW);
        let loses_more = lost.is_some_and(|row| row.change() > 0.0 && row.shift.direction != Direction::Same);
        let stutter = self.new_stutter().filter(|_| loses_more).and_then(|it| self.blame_stutter(it));
        stutter.or_else(|| self.blame_growth())
    }

    fn grown(&self) -> &[GrownFunction] {
        self.stacks.as_ref().map_or(&[], |it| &it.grown)
    }

    fn new_stutter(&self) -> Option<&Finding> {
        self.new_findings.iter().find(|it| it.lost_ms.is_some() && it.function.is_some())
    }

    fn blame_stutter(&self, finding: &Finding) -> Option<BlamedFunction> {
        let (place, evidence) = (finding.place()?, finding.stacks.as_ref()?);
        let callers = evidence.stack.iter().rev().skip_while(|it| it.function != place.function).skip(1);
        let is_elsewhere = evidence.waiter.is_some() || evidence.cause == Activity::Preempted;
        let thread = is_elsewhere.then(|| evidence.thread.clone());
        Some(BlamedFunction { thread, ..self.blame(&place, evidence.cause, callers) })
    }

    fn blame_growth(&self) -> Option<BlamedFunction> {
        let most = self.grown().first().filter(|it| it.has_symbol)?;
        let close =
            self.grown().iter().filter(|it| it.has_symbol && it.growth_ms() >= CLOSE * most.growth_ms());
        // When a worker grows, the frame's wait for it grows as much.
        let it = close
            .min_by_key(|it| (it.is_touched != Some(true), it.activity == Activity::WaitingForThread))?;
        let blamed = self.blame(&it.place, it.activity, it.callers.iter());
        Some(BlamedFunction {
            thread: it.thread.clone(),
            frame_ms: Some([it.before_ms, it.after_ms]),
            ..blamed
        })
    }

    fn blame<'c>(
        &self,
        place: &SourcePlace,
        activity: Activity,
        mut callers: impl Iterator<Item = &'c SourcePlace>,
    ) -> BlamedFunction {
        let has = |place: &SourcePlace| Some(self.touched_files.as_ref()?.contains(place.file.as_ref()?));
        let is_touched = has(place);
        let touched_caller = callers.find(|it| is_touched != Some(true) && has(it) == Some(true)).cloned();
        BlamedFunction {
            place: place.clone(),
            activity,
            thread: None,
            frame_ms: None,
            is_touched,
            touched_caller,
        }
    }
}

impl BlamedFunction {
    /// Says what it does and what the commit has to do with it, in sentences.
    pub fn tell(&self) -> String {
        self.tell_of(&self.place.to_string())
    }

    /// The same, to follow a headline that has its file and line.
    pub fn tell_briefly(&self) -> String {
        self.tell_of(&quoted(&self.place.function))
    }

    fn tell_of(&self, name: &str) -> String {
        let doing = self.activity.describe();
        let thread =
            self.thread.as_deref().map(|it| format!(" on the thread {}", quoted(it))).unwrap_or_default();
        let what = match self.frame_ms {
            None if self.activity == Activity::Preempted => {
                format!("In the new slow frames, {name}{thread} takes the CPU from the frame's thread.")
            }
            None if self.thread.is_some() => format!("The new slow frames wait for {name}{thread}."),
            None => format!("In the new slow frames, {name} is {doing}."),
            Some([before, after]) => {
                format!(
                    "{name} now takes {} a frame{thread}, up from {}, and is {doing}.",
                    ms(after),
                    ms(before)
                )
            }
        };
        match (&self.touched_caller, self.is_touched) {
            (Some(caller), _) => format!("{what} The commit changed the file of its caller, {caller}."),
            (None, Some(true)) => format!("{what} The commit changed its file."),
            (None, _) => what,
        }
    }
}
