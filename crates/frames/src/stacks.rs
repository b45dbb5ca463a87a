//! What a run's threads were doing: moment by moment around its slow frames, and in sum for the rest.
//!
//! It holds addresses and names, and never the contents of a stack. The tables refer to each other by index.

mod activity;
mod builder;
mod c_library;
mod doing;
mod ownership;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::activity::Activity;
pub use self::builder::StacksBuilder;
pub use self::ownership::Origin;
use crate::ensure;

/// The stack of a thread whose stack is not known.
pub const NO_STACK: u32 = 0;
/// Counting inlined calls.
pub const MAX_DEPTH: usize = 1024;
/// Slices without a stack, and the bounds of frames, then stay far from overflowing.
const MAX_TIME_US: i64 = 1 << 42;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stacks {
    /// The CPU time between two samples of a thread.
    pub interval_us: u32,
    /// The folder that the game was built in. A source file below it has a relative path.
    pub source_root: Option<String>,
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// A stack is the index of its innermost node. The first is [`NO_STACK`], and callers precede callees.
    pub nodes: Vec<Node>,
    pub threads: Vec<Thread>,
    /// The thread that ends each frame.
    pub frame_thread: Option<u32>,
    /// The judged frames, which `slices` and `rest` cover between them.
    pub frames: Range<usize>,
    /// The runs of frames that have slices, in order.
    pub kept: Vec<Range<usize>>,
    /// In order of thread and time. None crosses the end of a frame.
    pub slices: Vec<Slice>,
    /// The time of the frames that are not kept.
    pub rest: Vec<Cost>,
    /// The intervals of the launch that was sampled, if it was not the judged one. `frames`, `kept` and the
    /// times of slices then refer to these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_launch_ms: Option<Vec<f64>>,
}

/// A program, a library, or the code that a process generated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    /// Its file's name, without the folder.
    pub name: String,
    /// In lower-case hexadecimal.
    pub build_id: Option<String>,
    pub origin: Origin,
    /// Its source lines were found, so no later symbols could add anything.
    pub has_lines: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// The same in every build: without parameters, template arguments, hashes or a compiler's suffixes.
    /// With no symbol, it is its module's name and the address at which it starts, as `libgame.so+0x1a20`.
    pub name: String,
    pub module: u32,
    pub file: Option<String>,
}

/// A place in a module's code.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    pub module: u32,
    /// As the module's file numbers its code. For a caller, it lies inside the call instruction.
    pub address: u64,
    /// The function that holds the address, and then those that are inlined into it, each with its line.
    pub calls: Vec<(u32, Option<u32>)>,
}

/// The stack of its caller, and its location.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node(pub u32, pub u32);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub name: String,
    /// As the host numbers them.
    pub pid: u32,
    pub tid: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// Running in the kernel, in a system call.
    SystemCall,
    /// Running or blocked in the kernel without having called it, which is nearly always a page fault.
    Fault,
    /// Waiting in a system call, or woken and not yet given a CPU.
    Blocked,
    /// Ready to run, while another thread has its CPU.
    Preempted,
}

/// Time that a thread spent with one stack.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, u32, State, u64)", into = "(u32, u32, State, u64)")]
pub struct Cost {
    pub thread: u32,
    pub stack: u32,
    pub state: State,
    pub us: u64,
}

/// When it starts, in microseconds from the start of the capture's first frame, and what it was.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slice(pub i64, pub Cost);

/// A function on a stack, at one of its lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub function: u32,
    pub line: Option<u32>,
    pub is_inlined: bool,
}

impl Stacks {
    /// Every other method trusts that this has passed.
    pub fn check(&self) -> Result<(), String> {
        let has = |table: usize, index: u32| (index as usize) < table;
        let modules =
            self.functions.iter().map(|it| it.module).chain(self.locations.iter().map(|it| it.module));
        let is_location = |it: &Location| {
            !it.calls.is_empty() && it.calls.iter().all(|call| has(self.functions.len(), call.0))
        };
        ensure!(
            modules.into_iter().all(|module| has(self.modules.len(), module))
                && self.locations.iter().all(is_location),
            "a location names no function or module"
        );
        let mut depths = vec![0];
        for &Node(caller, location) in self.nodes.iter().skip(1) {
            ensure!(has(depths.len(), caller) && has(self.locations.len(), location), "a stack is broken");
            depths.push(depths[caller as usize] + self.locations[location as usize].calls.len());
            ensure!(depths[depths.len() - 1] <= MAX_DEPTH, "a stack is more than {MAX_DEPTH} calls deep");
        }
        let is_cost = |it: Cost| {
            has(self.threads.len(), it.thread) && has(depths.len(), it.stack) && it.us < MAX_TIME_US as u64
        };
        ensure!(
            self.profile().all(is_cost) && self.frame_thread.is_none_or(|it| has(self.threads.len(), it)),
            "a sample names no thread or stack"
        );
        let follows = |a: &Slice, b: &Slice| (a.1.thread, a.time_us().end) <= (b.1.thread, b.0);
        ensure!(
            self.slices.iter().all(|it| (0..MAX_TIME_US).contains(&it.0))
                && self.slices.is_sorted_by(follows)
                && self.kept.iter().flat_map(|it| [it.start, it.end]).is_sorted(),
            "its times are out of order"
        );
        ensure!(self.interval_us > 0, "it states no interval");
        Ok(())
    }

    /// Rewrites every text that came from the game.
    pub fn edit_texts(&mut self, edit: impl Fn(&str) -> String) {
        let functions = self.functions.iter_mut().flat_map(|it| it.file.iter_mut().chain([&mut it.name]));
        let modules = self.modules.iter_mut().flat_map(|it| it.build_id.iter_mut().chain([&mut it.name]));
        let threads = self.threads.iter_mut().map(|it| &mut it.name);
        functions
            .chain(modules)
            .chain(threads)
            .chain(&mut self.source_root)
            .for_each(|text| *text = edit(text));
    }

    /// The innermost first.
    pub fn calls(&self, stack: u32) -> impl Iterator<Item = Call> {
        self.locations_of(stack).flat_map(|location| {
            let calls = location.calls.iter().enumerate().rev();
            calls.map(|(place, &(function, line))| Call { function, line, is_inlined: place > 0 })
        })
    }

    /// The innermost first.
    pub fn locations_of(&self, stack: u32) -> impl Iterator<Item = &Location> {
        let node = |stack: u32| (stack != NO_STACK).then(|| self.nodes[stack as usize]);
        std::iter::successors(node(stack), move |it| node(it.0)).map(|it| &self.locations[it.1 as usize])
    }

    pub fn has_call(&self, stack: u32, function: u32) -> bool {
        self.calls(stack).any(|call| call.function == function)
    }

    pub fn function(&self, function: u32) -> &Function {
        &self.functions[function as usize]
    }

    pub fn module_of(&self, function: u32) -> &Module {
        &self.modules[self.function(function).module as usize]
    }

    /// All the time of the judged frames.
    pub fn profile(&self) -> impl Iterator<Item = Cost> {
        self.rest.iter().copied().chain(self.slices.iter().map(|slice| slice.1))
    }

    pub fn is_kept(&self, frame: usize) -> bool {
        self.kept.get(self.kept.partition_point(|it| it.end <= frame)).is_some_and(|it| it.contains(&frame))
    }

    /// A thread's slices whose middle lies in a stretch of the capture's clock.
    pub fn slices_in(&self, thread: u32, time_ns: Range<i64>) -> &[Slice] {
        let [first, end] = [time_ns.start, time_ns.end]
            .map(|ns| self.slices.partition_point(|it| (it.1.thread, it.middle_ns()) < (thread, ns)));
        &self.slices[first..end.max(first)]
    }
}

impl State {
    /// Whether the thread is working, and not waiting.
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Running | Self::SystemCall | Self::Fault)
    }
}

impl Cost {
    pub fn ms(&self) -> f64 {
        self.us as f64 / 1000.0
    }
}

impl Slice {
    /// It tells which frame the slice lies in, whatever the rounding at its ends.
    pub fn middle_ns(&self) -> i64 {
        self.0 * 1000 + self.1.us as i64 * 500
    }

    pub fn time_us(&self) -> Range<i64> {
        self.0..self.0 + self.1.us as i64
    }
}

impl From<(u32, u32, State, u64)> for Cost {
    fn from((thread, stack, state, us): (u32, u32, State, u64)) -> Self {
        Self { thread, stack, state, us }
    }
}

impl From<Cost> for (u32, u32, State, u64) {
    fn from(Cost { thread, stack, state, us }: Cost) -> Self {
        (thread, stack, state, us)
    }
}
