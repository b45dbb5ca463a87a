//! From all that was sampled to a file of bounded size, once the frames are known.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use pacegate_capture::stacks::{MAX_BYTES, write};
use pacegate_frames::sampling::{Gap, Sampling};
use pacegate_frames::stacks::{Function, Location, Origin, Stacks, StacksBuilder, Thread};
use pacegate_symbols::{Loaded, Search, name_generated, name_module};
use rustc_hash::FxHashSet;

use crate::cut::{Clock, Cut, NEIGHBOURS};
use crate::processes::Processes;
use crate::spool::Spool;
use crate::tidy::tidy;
use crate::{Frames, INTERVAL_NS, frame_thread};

/// Both are halved until the file is small enough.
const MAX_SLICES: usize = 100_000;
const MAX_NODES: usize = 8000;

pub struct Sampled {
    pub sampling: Sampling,
    pub(crate) processes: Processes,
    /// Each with the number by which it knows itself.
    pub(crate) threads: Vec<(Thread, u32)>,
    pub(crate) spool: Spool,
    pub(crate) pauses: Vec<Range<u64>>,
    pub(crate) began: SystemTime,
}

impl Sampled {
    /// Whether pauses cost it most of its time, or of its hitches' time.
    pub fn has_missed(&self, frames: &Frames) -> bool {
        let clock = frames.clock();
        let missed_ms =
            |frame| frames.intervals_ms[frame] * if self.is_paused_in(&clock, frame) { 1.0 } else { -1.0 };
        self.is_mostly_paused(&clock) || frames.hitches().map(missed_ms).sum::<f64>() > 0.0
    }

    /// Returns the content of the file, unless too little was sampled. `finish` is given the stacks once they are named.
    pub fn encode(
        &mut self,
        frames: &Frames,
        search: &Search,
        source_root: &Path,
        finish: impl FnOnce(&mut Stacks),
    ) -> io::Result<Option<Vec<u8>>> {
        let clock = frames.clock();
        let seconds = (self.paused_us(&clock) / 1e5).ceil() / 10.0;
        self.sampling.gaps.extend((seconds > 0.0).then_some(Gap::Paused { seconds }));
        if self.is_mostly_paused(&clock) {
            return Ok(None);
        }
        let mut slow = frames.slow();
        slow.retain(|&frame| frames.is_origin_exact && !self.is_paused_in(&clock, frame));
        let mut slices_in = vec![0; clock.starts_us.len()];
        for slice in self.spool.spans()?.filter_map(|span| clock.slice(span)) {
            slices_in[clock.frame_at(slice.0)] += 1;
        }
        let kept = clock.windows(&slow, &slices_in, MAX_SLICES);
        let mut cut = Cut::new(&clock, kept, self.spool.spans()?.filter_map(|span| clock.slice(span)));
        self.make_up_for_pauses(&clock, &mut cut);
        self.sampling.gaps.extend((!frames.is_origin_exact).then_some(Gap::NoClock));

        let (mut stacks, vanished) = self.unnamed(frames, &clock, &mut cut)?;
        stacks.source_root = Some(source_root.display().to_string());
        self.name(&mut stacks, search);
        // Whatever is inlined at their start had returned before the tail call.
        vanished.into_iter().for_each(|location| stacks.locations[location as usize].calls.truncate(1));
        finish(&mut stacks);
        for halvings in 0..10 {
            let file = write(&tidy(&stacks, &cut, MAX_NODES >> halvings))?;
            if file.len() <= MAX_BYTES {
                return Ok(Some(file));
            }
            // In the end even the longest frame goes, which may have lasted for minutes.
            let slow = if halvings < 8 { &slow[..] } else { &[] };
            let kept = clock.windows(slow, &slices_in, MAX_SLICES >> (halvings + 1));
            let mut smaller = Cut::new(&clock, kept, cut.slices.iter().copied());
            cut.rest().into_iter().for_each(|cost| smaller.add_to_rest(cost));
            cut = smaller;
        }
        Err(io::Error::other(format!("the stacks do not fit into {MAX_BYTES} bytes")))
    }

    fn is_paused_in(&self, clock: &Clock, frame: usize) -> bool {
        let time =
            clock.time_of(&(frame.saturating_sub(NEIGHBOURS)..clock.judged.end.min(frame + NEIGHBOURS + 1)));
        self.pauses.iter().map(|it| clock.place(it)).any(|it| it.start.max(time.start) < it.end.min(time.end))
    }

    fn paused_us(&self, clock: &Clock) -> f64 {
        self.pauses.iter().map(|pause| length(clock.place(pause))).sum()
    }

    fn is_mostly_paused(&self, clock: &Clock) -> bool {
        self.paused_us(clock) * 2.0 > length(clock.time_of(&clock.judged))
    }

    /// The profile stands for all judged frames, so what was sampled of it is scaled up.
    fn make_up_for_pauses(&self, clock: &Clock, cut: &mut Cut) {
        let kept_us: f64 = cut.kept.iter().map(|frames| length(clock.time_of(frames))).sum();
        let rest_us = length(clock.time_of(&clock.judged)) - kept_us;
        let scale = rest_us / (rest_us - self.paused_us(clock)).max(1.0);
        cut.rest.values_mut().for_each(|us| *us = (*us as f64 * scale) as u64);
    }

    /// Makes tables of the stacks that `cut` has, and points it at them. Each address is a function of its own.
    /// Also returns the locations of the functions that tail calls took off their stacks.
    fn unnamed(
        &mut self,
        frames: &Frames,
        clock: &Clock,
        cut: &mut Cut,
    ) -> io::Result<(Stacks, FxHashSet<u32>)> {
        let threads = self.threads.iter().map(|it| it.0.clone()).collect_vec();
        let frame_thread = match self.threads.iter().rposition(|it| Some(it.1) == frames.own_tid) {
            Some(thread) => Some(thread as u32),
            None => {
                frame_thread::find(&threads, clock, self.spool.spans()?.filter_map(|span| clock.slice(span)))
            }
        };
        let modules = &self.processes.modules.all;
        let mut builder = StacksBuilder::new(Stacks {
            interval_us: (INTERVAL_NS / 1000) as u32,
            modules: modules.iter().map(|module| module.described.clone()).collect(),
            threads,
            frame_thread,
            frames: frames.judged.clone(),
            ..Stacks::default()
        });
        let nodes = std::mem::take(&mut self.processes.nodes);
        let mut is_used = vec![false; nodes.len()];
        let used = cut.rest.keys().map(|it| it.1).chain(cut.slices.iter().map(|it| it.1.stack));
        used.for_each(|stack| is_used[stack as usize] = true);
        (1..nodes.len()).rev().for_each(|stack| is_used[nodes[stack].0 as usize] |= is_used[stack]);
        let mut new = vec![0; nodes.len()];
        let mut vanished = FxHashSet::default();
        for (stack, &(caller, module, address)) in nodes.iter().enumerate().skip(1).filter(|it| is_used[it.0])
        {
            let mut locate = |module: u32, address: u64| {
                let name = format!("{}+{address:#x}", modules[module as usize].described.name);
                let calls = vec![(builder.function(Function { name, module, file: None }), None)];
                builder.location(Location { module, address, calls })
            };
            let (_, calling_module, call) = nodes[caller as usize];
            let games = modules.get(calling_module as usize).filter(|it| it.described.origin == Origin::Game);
            let code = games.and_then(|it| it.elf.as_ref()?.code());
            let between =
                code.and_then(|code| code.vanished(call, (calling_module == module).then_some(address)));
            let (between, own) =
                (between.map(|start| locate(calling_module, start)), locate(module, address));
            vanished.extend(between);
            new[stack] = between
                .into_iter()
                .chain([own])
                .fold(new[caller as usize], |below, it| builder.push(below, it));
        }
        cut.slices.iter_mut().for_each(|slice| slice.1.stack = new[slice.1.stack as usize]);
        cut.rest = cut.rest.drain().map(|(it, us)| ((it.0, new[it.1 as usize], it.2), us)).collect();
        Ok((builder.finish(), vanished))
    }

    fn name(&mut self, stacks: &mut Stacks, search: &Search) {
        // An earlier process may have had the same pid. A file's time lags by up to a tick of the kernel's clock.
        let since = self.began - Duration::from_millis(20);
        let is_fresh =
            |file: &File| file.metadata().and_then(|it| it.modified()).is_ok_and(|time| time >= since);
        for index in stacks.locations.iter().map(|it| it.module).unique().collect_vec() {
            let module = &mut self.processes.modules.all[index as usize];
            let open = |path: &Path| module.root.open(path);
            if let Some(elf) = &module.elf {
                name_module(
                    stacks,
                    index,
                    &Loaded { file: &elf.file, path: &module.path, open: &open },
                    search,
                );
            } else if module.described.origin == Origin::Generated {
                module.jitdumps.extend(module.root.open(&module.path).filter(is_fresh));
                name_generated(stacks, index, &module.jitdumps);
            }
        }
    }
}

fn length(time_us: Range<i64>) -> f64 {
    (time_us.end - time_us.start) as f64
}
