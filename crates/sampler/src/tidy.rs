//! Makes stacks smaller: like places become one, light stacks join their callers, and what is unused goes.

use itertools::Itertools;
use pacegate_frames::stacks::{
    Cost, Location, MAX_DEPTH, NO_STACK, Node, Origin, Slice, Stacks, StacksBuilder,
};
use rustc_hash::FxHashMap;

use crate::cut::Cut;

/// The tables of `old`, as far as they have been copied.
struct Copy<'a> {
    old: &'a Stacks,
    new: StacksBuilder,
    /// Each with its depth.
    stacks: FxHashMap<u32, (u32, usize)>,
    threads: FxHashMap<u32, u32>,
    /// The first address that was seen with each list of calls.
    addresses: FxHashMap<Vec<(u32, Option<u32>)>, u64>,
}

/// Returns the tables of `old` with the times of `cut`. The rest keeps its `max_nodes` heaviest stacks.
pub(crate) fn tidy(old: &Stacks, cut: &Cut, max_nodes: usize) -> Stacks {
    let merged = copy(old, cut.kept.clone(), &cut.slices, cut.rest());
    let mut totals = vec![0; merged.nodes.len()];
    merged.rest.iter().for_each(|cost| totals[cost.stack as usize] += cost.us);
    (1..totals.len()).rev().for_each(|stack| totals[merged.nodes[stack].0 as usize] += totals[stack]);
    let least_us = totals.iter().k_largest(max_nodes + 1).nth(max_nodes).map_or(0, |us| us + 1);
    let heavy = |stack: u32| {
        let mut callers = std::iter::successors(Some(stack), |&it| Some(merged.nodes[it as usize].0));
        callers.find(|&it| it == NO_STACK || totals[it as usize] >= least_us).unwrap_or(NO_STACK)
    };
    let rest = merged.rest.iter().map(|&cost| Cost { stack: heavy(cost.stack), ..cost }).collect();
    copy(&merged, merged.kept.clone(), &merged.slices, rest)
}

fn copy(old: &Stacks, kept: Vec<std::ops::Range<usize>>, slices: &[Slice], rest: Vec<Cost>) -> Stacks {
    let Stacks { interval_us, source_root, modules, frames, other_launch_ms, .. } = old;
    let new = StacksBuilder::new(Stacks {
        interval_us: *interval_us,
        source_root: source_root.clone(),
        modules: modules.clone(),
        frames: frames.clone(),
        other_launch_ms: other_launch_ms.clone(),
        kept,
        ..Stacks::default()
    });
    let mut copy = Copy {
        old,
        new,
        stacks: Default::default(),
        threads: Default::default(),
        addresses: Default::default(),
    };
    let frame_thread = old.frame_thread.map(|thread| copy.thread(thread));
    let slices = slices.iter().map(|&Slice(start, cost)| Slice(start, copy.cost(cost)));
    let slices = slices.sorted_by_key(|slice| slice.1.thread).collect();

    // A pool's threads are alike, and some games start one for each task.
    let (mut sums, mut by_name) = (Cut::default(), FxHashMap::default());
    for cost in rest {
        let thread = match old.frame_thread {
            Some(own) if own == cost.thread => own,
            _ => *by_name.entry(&old.threads[cost.thread as usize].name).or_insert(cost.thread),
        };
        sums.add_to_rest(copy.cost(Cost { thread, ..cost }));
    }
    Stacks { frame_thread, slices, rest: sums.rest(), ..copy.new.finish() }
}

impl Copy<'_> {
    fn cost(&mut self, cost: Cost) -> Cost {
        Cost { thread: self.thread(cost.thread), stack: self.stack(cost.stack).0, ..cost }
    }

    fn thread(&mut self, old: u32) -> u32 {
        let threads = &mut self.new.stacks.threads;
        *self.threads.entry(old).or_insert_with(|| {
            threads.push(self.old.threads[old as usize].clone());
            threads.len() as u32 - 1
        })
    }

    fn stack(&mut self, old: u32) -> (u32, usize) {
        if let Some(known) = (old == NO_STACK).then_some((NO_STACK, 0)).or(self.stacks.get(&old).copied()) {
            return known;
        }
        let Node(caller, location) = self.old.nodes[old as usize];
        let ((caller, depth), location) = (self.stack(caller), &self.old.locations[location as usize]);
        // Too deep a stack begins anew, since its innermost calls say most.
        let (caller, depth) =
            if depth + location.calls.len() > MAX_DEPTH { (NO_STACK, 0) } else { (caller, depth) };
        let (depth, location) = (depth + location.calls.len(), self.location(location));
        let new = (self.new.push(caller, location), depth);
        self.stacks.insert(old, new);
        new
    }

    fn location(&mut self, &Location { module, address, ref calls }: &Location) -> u32 {
        let calls = calls
            .iter()
            .map(|&(function, line)| (self.new.function(self.old.function(function).clone()), line));
        let calls = calls.collect_vec();
        // Only symbols that are uploaded later could tell two such addresses apart.
        let described = &self.old.modules[module as usize];
        let address = match described.origin == Origin::Game && !described.has_lines {
            true => address,
            false => *self.addresses.entry(calls.clone()).or_insert(address),
        };
        self.new.location(Location { module, address, calls })
    }
}

#[cfg(test)]
mod tests {
    use pacegate_frames::stacks::State;

    use super::*;

    #[test]
    fn light_stacks_join_their_callers_and_no_time_is_lost() {
        let (mut builder, mut cut) =
            (StacksBuilder::new(Stacks { interval_us: 1, ..Stacks::default() }), Cut::default());
        let thread = builder.thread_named("game");
        builder.parse("main; unused");
        for (stack, us) in [("main; draw", 900), ("main; draw; sort", 2), ("main; log", 1)] {
            cut.add_to_rest(Cost { thread, stack: builder.parse(stack), state: State::Running, us });
        }
        let stacks = tidy(&builder.finish(), &cut, 3);
        stacks.check().unwrap();
        assert_eq!(Vec::from_iter(stacks.functions.iter().map(|it| &*it.name)), ["main", "draw"]);
        assert_eq!(Vec::from_iter(stacks.rest.iter().map(|it| (it.stack, it.us))), [(1, 1), (2, 902)]);
    }
}
