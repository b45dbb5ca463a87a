//! A run's stacks, cut down to what two builds can be compared by: names, and milliseconds a frame.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use pacegate_frames::sampling::Gap;
use pacegate_frames::stacks::{Activity, Call, Cost, Stacks, State};
use serde::{Deserialize, Serialize};

use crate::explain::{is_plumbing, may_own};
use crate::figures::sums;
use crate::{SourcePlace, Trace};

/// So many of the heaviest stacks keep their callers, and as many again keep only their owner.
const MAX_STACKS: usize = 1000;
/// A deeper stack loses its middle.
const MAX_CALLS: usize = 24;
/// Keeps the noise of a run that was hardly sampled finite.
const LEAST_SAMPLED_SHARE: f64 = 0.001;
/// Stands for the calls that were left out.
const OMITTED: &str = "…";
/// Parts of the names of clocks, in lower case.
const CLOCKS: &[&str] = &["clock", "gettime", "getticks", "performancecounter", "now", "[vdso]"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Profile {
    /// What one sample adds to a frame's time.
    pub sample_ms: f64,
    /// How much of the judged time was sampled. The sampler has scaled the times up to all of it.
    pub sampled_share: f64,
    /// Waits and the kernel's time were sampled.
    pub has_waits: bool,
    functions: Vec<Function>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Function {
    name: String,
    file: Option<String>,
    /// Otherwise its name only describes it.
    has_symbol: bool,
}

/// The time of one stack in a mean frame.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub stack: Stack,
    pub ms: f64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Stack {
    /// Without its number, so that a pool is one thread. It is `None` for the frame's own.
    pub thread: Option<String>,
    /// The game's own functions that led to the owner, the outermost first, each with its line.
    callers: Vec<(u32, Option<u32>)>,
    /// The innermost of the game's own functions that is no mere wrapper. It owns all the time beneath it.
    owner: (u32, Option<u32>),
    /// What the owner called, if the time passed there.
    callee: Option<u32>,
    pub activity: Activity,
    pub usage: Usage,
}

/// How surely more of this time means that something got slower.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Usage {
    Work,
    /// The frame's thread waits for another, or spins on a clock. That takes longer if it gets there sooner.
    Wait,
    /// It sleeps or waits for the display, which is how a limiter fills what is left of a frame.
    Slack,
}

impl Profile {
    pub(super) fn of(trace: &Trace) -> Option<Self> {
        let stacks = trace.detail.stacks.as_ref().filter(|it| !it.frames.is_empty())?;
        let frames = stacks.frames.len() as f64;
        let costs = sums(stacks.profile().map(|it| ((it.thread, it.stack, it.state), it.ms() / frames)));
        let mut table = FunctionTable::default();
        let all = sums(costs.into_iter().filter_map(|((thread, stack, state), ms)| {
            Some((Stack::of(stacks, &Cost { thread, stack, state, us: 0 }, &mut table)?, ms))
        }));
        let omitted = table.add(Function::described(OMITTED.to_owned()));
        let mut whole = heaviest_first(all);
        let light = whole.split_off(whole.len().min(MAX_STACKS)).into_iter();
        let light = light.map(|it| (Stack { callers: vec![(omitted, None)], ..it.stack }, it.ms));
        whole.extend(heaviest_first(sums(light)).into_iter().take(MAX_STACKS));

        let gaps = || trace.sampling.iter().flat_map(|it| &it.gaps);
        let paused =
            gaps().find_map(|it| if let Gap::Paused { seconds } = it { Some(seconds) } else { None });
        let missed = paused.map_or(0.0, |seconds| seconds / trace.verdict.summary.elapsed_seconds);
        let sampled_share = (1.0 - missed.max(0.0)).max(LEAST_SAMPLED_SHARE);
        Some(Self {
            sample_ms: f64::from(stacks.interval_us) / 1000.0 / frames / sampled_share,
            sampled_share,
            has_waits: !gaps().any(|it| matches!(it, Gap::NoWaits { .. })),
            functions: table.only_those_of(&mut whole),
            entries: whole,
        })
    }

    pub(super) fn owner(&self, stack: &Stack) -> &str {
        self.name(stack.owner.0)
    }

    pub(super) fn has_symbol(&self, stack: &Stack) -> bool {
        self.function(stack.owner.0).is_some_and(|it| it.has_symbol)
    }

    /// Whether any of the game's functions has a name.
    pub(super) fn has_symbols(&self) -> bool {
        self.entries.iter().any(|it| self.has_symbol(&it.stack))
    }

    pub(super) fn callee(&self, stack: &Stack) -> Option<&str> {
        stack.callee.map(|it| self.name(it))
    }

    /// The names from the outermost caller to the owner.
    pub(super) fn path<'p>(&'p self, stack: &'p Stack) -> impl Iterator<Item = &'p str> {
        stack.callers.iter().chain([&stack.owner]).map(|call| self.name(call.0))
    }

    pub(super) fn place(&self, stack: &Stack) -> SourcePlace {
        self.place_of(stack.owner)
    }

    /// The nearest first.
    pub(super) fn callers(&self, stack: &Stack) -> impl Iterator<Item = SourcePlace> {
        let all = stack.callers.iter().rev().map(|&call| self.place_of(call));
        all.filter(|it| it.function != OMITTED)
    }

    /// The time in a mean frame of the stacks that are wanted.
    pub(super) fn ms(&self, is_wanted: impl Fn(&Stack) -> bool) -> f64 {
        self.entries.iter().filter(|it| is_wanted(&it.stack)).fold(0.0, |sum, it| sum + it.ms)
    }

    /// Gives each stack to the innermost of these functions on it, if it has one.
    pub(super) fn owned_by(&self, owners: &BTreeSet<&str>) -> Self {
        let is_owner = |call: &(u32, Option<u32>)| {
            let function = self.function(call.0).filter(|it| it.has_symbol);
            function.is_some_and(|it| owners.contains(it.name.as_str()) && !is_plumbing(&it.name))
        };
        let mut profile = self.clone();
        for Entry { stack, .. } in profile.entries.iter_mut().filter(|it| !is_owner(&it.stack.owner)) {
            if let Some(place) = stack.callers.iter().rposition(is_owner) {
                stack.callee = Some(stack.callers.get(place + 1).unwrap_or(&stack.owner).0);
                stack.owner = stack.callers[place];
                stack.callers.truncate(place);
            }
        }
        profile
    }

    fn place_of(&self, (function, line): (u32, Option<u32>)) -> SourcePlace {
        let file = self.function(function).and_then(|it| it.file.clone());
        SourcePlace { function: self.name(function).to_owned(), file, line }
    }

    fn name(&self, function: u32) -> &str {
        self.function(function).map_or(OMITTED, |it| &it.name)
    }

    fn function(&self, function: u32) -> Option<&Function> {
        self.functions.get(function as usize)
    }
}

fn heaviest_first(times: BTreeMap<Stack, f64>) -> Vec<Entry> {
    let entries = times.into_iter().map(|(stack, ms)| Entry { stack, ms });
    entries.sorted_by(|a, b| b.ms.total_cmp(&a.ms)).collect()
}

impl Stack {
    /// Returns `None` for time that is not the code's: a thread that is preempted, or a worker that is idle.
    fn of(stacks: &Stacks, cost: &Cost, table: &mut FunctionTable) -> Option<Self> {
        let is_frames = stacks.frame_thread == Some(cost.thread);
        if cost.state == State::Preempted || !(is_frames || cost.state.is_busy()) {
            return None;
        }
        let name = |call: &Call| stacks.function(call.function).name.as_str();
        let calls = stacks.calls(cost.stack).collect_vec();
        let is_own = |call: &Call| stacks.is_own(call.function);
        let owner = calls.iter().position(|it| may_own(stacks, it));
        let owner = owner.or_else(|| calls.iter().position(is_own));
        let (beneath, above) = calls.split_at(owner.unwrap_or(calls.len()));
        let is_clock = |call: &Call| {
            let name = name(call).to_lowercase();
            CLOCKS.iter().any(|part| name.contains(part))
        };
        let activity = stacks.activity(cost.stack, cost.state);
        let usage = match activity {
            _ if !is_frames => Usage::Work,
            Activity::Sleeping | Activity::WaitingForGpu | Activity::Waiting => Usage::Slack,
            Activity::WaitingForThread => Usage::Wait,
            Activity::Computing if beneath.iter().any(is_clock) => Usage::Wait,
            _ => Usage::Work,
        };
        let thread = &stacks.threads[cost.thread as usize].name;
        let pool = thread.trim_end_matches(|it: char| it.is_ascii_digit() || " -_:#".contains(it));
        let pool = if pool.is_empty() { "unnamed" } else { pool };

        let own = above.iter().rev().filter(|it| is_own(it));
        let own = own.map(|it| (table.add(Function::of(stacks, it.function)), it.line)).collect_vec();
        // A function that calls itself stands once, with its innermost line.
        let mut callers = own.chunk_by(|a, b| a.0 == b.0).filter_map(|it| it.last().copied()).collect_vec();
        let (owner, callee) = match callers.pop() {
            Some(owner) => (owner, beneath.last()),
            None => {
                ((table.add(Function::described(format!("[no game code in {pool}]"))), None), beneath.first())
            }
        };
        if callers.len() > MAX_CALLS {
            let omitted = (table.add(Function::described(OMITTED.to_owned())), None);
            callers.splice(MAX_CALLS / 2..=callers.len() - MAX_CALLS / 2, [omitted]);
        }
        let callee = callee.map(|it| table.add(Function::of(stacks, it.function)));
        Some(Self { thread: (!is_frames).then(|| pool.to_owned()), callers, owner, callee, activity, usage })
    }
}

impl Function {
    /// An address is another in each build, so all of a module's code without symbols is one function.
    fn of(stacks: &Stacks, function: u32) -> Self {
        let (module, function) = (&stacks.module_of(function).name, stacks.function(function));
        match function.name.strip_prefix(module).is_some_and(|rest| rest.starts_with("+0x")) {
            true => Self::described(format!("[{module}]")),
            false => Self { name: function.name.clone(), file: function.file.clone(), has_symbol: true },
        }
    }

    fn described(name: String) -> Self {
        Self { name, file: None, has_symbol: false }
    }
}

#[derive(Default)]
struct FunctionTable(HashMap<Function, u32>);

impl FunctionTable {
    fn add(&mut self, function: Function) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(function).or_insert(next)
    }

    /// Lists the functions that the entries use, and renumbers the entries to match.
    fn only_those_of(self, entries: &mut [Entry]) -> Vec<Function> {
        let mut unused: HashMap<u32, Function> = self.0.into_iter().map(|(it, index)| (index, it)).collect();
        let (mut used, mut indices) = (Vec::new(), HashMap::new());
        for Entry { stack, .. } in entries {
            let calls = stack.callers.iter_mut().chain([&mut stack.owner]).map(|call| &mut call.0);
            for index in calls.chain(&mut stack.callee) {
                let old = *index;
                *index = *indices.entry(old).or_insert_with(|| {
                    used.extend(unused.remove(&old));
                    used.len() as u32 - 1
                });
            }
        }
        used
    }
}
