//! Where each process has its code, and the stacks that its samples unwind to.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use framehop::{CacheNative, MayAllocateDuringUnwind, Unwinder, UnwinderNative};
use indexmap::IndexSet;
use pacegate_frames::stacks::NO_STACK;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::modules::{Modules, Section, is_generated};
use crate::record::{Mapping, Sample};

/// Of a deeper stack, the innermost frames are kept.
const MAX_FRAMES: usize = 200;
/// About 40 MiB. Past it, a new stack counts as the longest part of it that is known.
const MAX_NODES: usize = 900_000;

pub(crate) struct Processes {
    pub modules: Modules,
    /// Each stack's caller, module and address. The first stands for no stack.
    pub nodes: IndexSet<(u32, u32, u64), FxBuildHasher>,
    by_pid: FxHashMap<u32, Process>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    own_inode: Option<u64>,
}

#[derive(Clone, Default)]
struct Process {
    /// By their first address.
    code: BTreeMap<u64, Code>,
    unwinder: UnwinderNative<Section, MayAllocateDuringUnwind>,
    generated: Option<u32>,
    threads: usize,
    /// It runs our own program, as the first process of a sandbox does.
    is_ours: bool,
}

#[derive(Clone, Copy)]
struct Code {
    end: u64,
    module: u32,
    bias: u64,
}

impl Processes {
    pub(crate) fn new() -> Self {
        Self {
            modules: Modules::new(),
            nodes: IndexSet::from_iter([(NO_STACK, u32::MAX, 0)]),
            by_pid: FxHashMap::default(),
            cache: CacheNative::new(),
            own_inode: fs::metadata("/proc/self/exe").ok().map(|it| it.ino()),
        }
    }

    pub(crate) fn is_games(&self, pid: u32) -> bool {
        self.by_pid.get(&pid).is_some_and(|process| !process.is_ours && !process.code.is_empty())
    }

    pub(crate) fn exec(&mut self, pid: u32) {
        self.by_pid.insert(pid, Process { threads: 1, ..Process::default() });
    }

    /// `pid` is the parent's own if it only made a thread.
    pub(crate) fn fork(&mut self, parent: u32, pid: u32) {
        let Some(process) = self.by_pid.get_mut(&parent) else { return };
        if pid == parent {
            process.threads += 1;
        } else {
            let child = Process { threads: 1, ..process.clone() };
            self.by_pid.insert(pid, child);
        }
    }

    pub(crate) fn end_thread(&mut self, pid: u32) {
        match self.by_pid.get_mut(&pid) {
            Some(process) if process.threads > 1 => process.threads -= 1,
            _ => drop(self.by_pid.remove(&pid)),
        }
    }

    pub(crate) fn map(&mut self, pid: u32, mapping: &Mapping) -> Option<()> {
        let process = self.by_pid.get_mut(&pid)?;
        // The kernel maps the program first.
        let is_program = process.code.is_empty() && !is_generated(mapping.path);
        process.is_ours |= is_program && Some(mapping.inode) == self.own_inode;
        if process.is_ours {
            return None;
        }
        let path = Path::new(OsStr::from_bytes(mapping.path));
        let is_jitdump = path.extension() == Some("dump".as_ref());
        let (module, bias) = if is_generated(mapping.path) || is_jitdump {
            process.generated = process.generated.or_else(|| self.modules.generated(pid, own_id(pid, pid)));
            let module = &mut self.modules.all[process.generated? as usize];
            if is_jitdump {
                module.jitdumps = Vec::from_iter(module.root.open_mapped(mapping));
                return None;
            }
            (process.generated?, Some(0))
        } else {
            let module = self.modules.load(pid, mapping, is_program)?;
            (module, self.modules.all[module as usize].elf.as_ref().and_then(|elf| elf.bias(mapping)))
        };
        let (start, end) = (mapping.addresses.start, mapping.addresses.end);
        // The kernel tells of no unmapping, so a library that was closed goes when another takes its place.
        let overlapped = process.code.range(..end).rev().take_while(|it| it.1.end > start);
        for (old_start, old) in Vec::from_iter(overlapped.map(|(&start, &code)| (start, code))) {
            if old.module == module && old_start <= start && end <= old.end {
                return None;
            }
            process.code.remove(&old_start);
            process.unwinder.remove_module(old_start);
        }
        if let Some((elf, bias)) = self.modules.all[module as usize].elf.as_ref().zip(bias) {
            process.unwinder.add_module(elf.for_unwinding(start..end, bias));
        }
        process.code.insert(
            start,
            Code { end, module, bias: bias.unwrap_or(start.wrapping_sub(mapping.file_offset)) },
        );
        Some(())
    }

    /// The walk ends at an address outside all code, so nothing else that lay on the stack can be taken for one.
    pub(crate) fn unwind(&mut self, pid: u32, sample: &Sample) -> u32 {
        let Some((process, registers)) = self.by_pid.get(&pid).zip(sample.registers) else { return NO_STACK };
        let mut read_word = |address: u64| {
            let offset = address.wrapping_sub(registers.stack_pointer()) as usize;
            sample
                .stack
                .get(offset..)
                .and_then(<[u8]>::first_chunk)
                .map(|it| u64::from_ne_bytes(*it))
                .ok_or(())
        };
        let (start, state) = (registers.address(), registers.for_unwinding());
        let mut walk = process.unwinder.iter_frames(start, state, &mut self.cache, &mut read_word);
        let places = std::iter::from_fn(|| {
            let address = walk.next().ok()??.address_for_lookup();
            let (_, code) = process.code.range(..=address).next_back().filter(|it| address < it.1.end)?;
            Some((code.module, address.wrapping_sub(code.bias)))
        });
        let places: Vec<(u32, u64)> = places.take(MAX_FRAMES).collect();
        let mut stack = NO_STACK;
        for &(module, address) in places.iter().rev() {
            stack = match self.nodes.get_index_of(&(stack, module, address)) {
                Some(known) => known,
                None if self.nodes.len() < MAX_NODES => self.nodes.insert_full((stack, module, address)).0,
                None => break,
            } as u32;
        }
        stack
    }
}

/// A thread that has gone is taken to have had no other number.
pub(crate) fn own_id(pid: u32, tid: u32) -> u32 {
    pacegate_processes::tree::own_id(pid, tid).unwrap_or(tid)
}
