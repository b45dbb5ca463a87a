//! What passes between the runner and the library. Both come from one build, so nothing here is stable.
//!
//! Each process that uses a graphics API makes a file `PID-TIME.ring` and maps it. The file is a header and
//! then a ring of slots, all of 64-bit words. Record `n` goes to slot `n % SLOTS`, whose first word is 0
//! while it is written and `n + 1` afterwards. The mapping holds a lock on the file, so the lock is free
//! once the process has gone. Times are nanoseconds of `CLOCK_MONOTONIC`.

use core::ffi::CStr;

/// The folder for the rings.
pub const FOLDER_VARIABLE: &CStr = c"PACEGATE_INJECT";
/// The least time between two frames of one window, in nanoseconds.
pub const FRAME_TIME_VARIABLE: &CStr = c"PACEGATE_INJECT_FRAME_NS";
/// Set when the times of the game's log lines matter.
pub const LINE_BUFFER_VARIABLE: &CStr = c"PACEGATE_INJECT_LINES";
/// What the layer's manifest must give for `vkNegotiateLoaderLayerInterfaceVersion`.
pub const NEGOTIATE_FUNCTION: &str = "pacegate_negotiate_layer";

pub const SLOT_WORDS: usize = 16;
pub const SLOT_BYTES: usize = SLOT_WORDS * 8;
pub const SLOTS: usize = 1 << 15;
/// The header is one slot long, and these are its words.
pub mod header {
    /// How many records have been started.
    pub const WRITTEN: usize = 0;
    /// 0 until the process calls `exit`.
    pub const EXITED_NS: usize = 1;
    pub const EXIT_CODE: usize = 2;
}
pub const FILE_BYTES: usize = (1 + SLOTS) * SLOT_BYTES;

/// A slot without its first word.
pub type Words = [u64; SLOT_WORDS - 1];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Record {
    Present(Present),
    Call(SlowCall),
    Gpu(GpuWork),
    /// `window` is 0 for what concerns the whole process.
    Fact {
        topic: Topic,
        window: u64,
        text: Text<13>,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Present {
    pub thread: u32,
    /// The drawable or surface.
    pub window: u64,
    /// 0 by 0 if unknown.
    pub size: (u32, u32),
    pub began_ns: u64,
    pub returned_ns: u64,
    /// After our frame cap. This is where one frame ends and the next starts.
    pub ended_ns: u64,
    /// The thread's CPU clock at `began_ns` and at `ended_ns`.
    pub cpu_ns: (u64, u64),
    pub totals: Totals,
}

/// The process's work since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub draws: u64,
    pub upload_bytes: u64,
    pub allocations: u64,
    pub shader_compiles: u32,
    pub pipeline_compiles: u32,
    pub compile_ns: u64,
    /// Batches of work sent to the GPU. They are numbered from 0.
    pub batches: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SlowCall {
    pub thread: u32,
    pub kind: CallKind,
    pub began_ns: u64,
    pub ended_ns: u64,
    /// For a wait, the CPU time that it spent, as some drivers spin.
    pub cpu_ns: u64,
    pub name: Text<7>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Draw,
    Upload,
    Allocation,
    Compile,
    Wait,
}

/// When a batch ran, on the GPU's own clock.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuWork {
    pub batch: u64,
    pub began_ns: u64,
    pub ended_ns: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The name of the executable file.
    Program,
    /// The name that it was started by, which for a script is the script's.
    StartedAs,
    Api,
    Device,
    Driver,
    /// The library has stepped aside, for this reason.
    Fault,
}

/// Up to `8 * WORDS` bytes. The rest is cut off.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Text<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Text<WORDS> {
    pub fn new(text: &[u8]) -> Self {
        let mut words = [0; WORDS];
        for (word, bytes) in words.iter_mut().zip(text.chunks(8)) {
            *word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        }
        Self(words)
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.0.into_iter().flat_map(u64::to_le_bytes).take_while(|&byte| byte != 0)
    }
}

impl Record {
    pub fn encode(&self) -> Words {
        let tag = |tag: u64, kind: u64, thread: u32| tag | kind << 8 | u64::from(thread) << 32;
        match *self {
            Self::Present(Present {
                thread,
                window,
                size,
                began_ns,
                returned_ns,
                ended_ns,
                cpu_ns,
                totals,
            }) => {
                let compiles = join((totals.shader_compiles, totals.pipeline_compiles));
                let times = [window, join(size), began_ns, returned_ns, ended_ns, cpu_ns.0, cpu_ns.1];
                let Totals { draws, upload_bytes, allocations, compile_ns, batches, .. } = totals;
                pack(
                    tag(1, 0, thread),
                    times,
                    [draws, upload_bytes, allocations, compiles, compile_ns, batches],
                )
            }
            Self::Call(SlowCall { thread, kind, began_ns, ended_ns, cpu_ns, name }) => {
                pack(tag(2, kind as u64, thread), [began_ns, ended_ns, cpu_ns], name.0)
            }
            Self::Gpu(GpuWork { batch, began_ns, ended_ns }) => pack(3, [batch, began_ns, ended_ns], []),
            Self::Fact { topic, window, text } => pack(tag(4, topic as u64, 0), [window], text.0),
        }
    }

    /// Nothing, if the game has written over the slot.
    pub fn decode(words: &Words) -> Option<Self> {
        use {CallKind::*, Topic::*};
        let (kind, thread) = (usize::from((words[0] >> 8) as u8), split(words[0]).1);
        Some(match words[0] as u8 {
            1 => Self::Present(Present {
                thread,
                window: words[1],
                size: split(words[2]),
                began_ns: words[3],
                returned_ns: words[4],
                ended_ns: words[5],
                cpu_ns: (words[6], words[7]),
                totals: Totals {
                    draws: words[8],
                    upload_bytes: words[9],
                    allocations: words[10],
                    shader_compiles: split(words[11]).0,
                    pipeline_compiles: split(words[11]).1,
                    compile_ns: words[12],
                    batches: words[13],
                },
            }),
            2 => Self::Call(SlowCall {
                thread,
                kind: *[Draw, Upload, Allocation, Compile, Wait].get(kind)?,
                began_ns: words[1],
                ended_ns: words[2],
                cpu_ns: words[3],
                name: Text(*words[4..].first_chunk()?),
            }),
            3 => Self::Gpu(GpuWork { batch: words[1], began_ns: words[2], ended_ns: words[3] }),
            4 => Self::Fact {
                topic: *[Program, StartedAs, Api, Device, Driver, Fault].get(kind)?,
                window: words[1],
                text: Text(*words[2..].first_chunk()?),
            },
            _ => return None,
        })
    }
}

fn pack<const A: usize, const B: usize>(tag: u64, first: [u64; A], second: [u64; B]) -> Words {
    let mut words = Words::default();
    words[0] = tag;
    words[1..][..A].copy_from_slice(&first);
    words[1 + A..][..B].copy_from_slice(&second);
    words
}

fn join((low, high): (u32, u32)) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn split(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_survives_the_wire() {
        let totals = Totals {
            draws: 10,
            upload_bytes: 11,
            allocations: 12,
            shader_compiles: 13,
            pipeline_compiles: 14,
            compile_ns: 15,
            batches: 16,
        };
        let (began_ns, returned_ns, ended_ns) = (5, 6, 7);
        let name = Text::new(b"glDrawElementsInstancedBaseVertexBaseInstance");
        for record in [
            Record::Present(Present {
                thread: 1,
                window: 2,
                size: (3, 4),
                began_ns,
                returned_ns,
                ended_ns,
                cpu_ns: (8, 9),
                totals,
            }),
            Record::Call(SlowCall { thread: 1, kind: CallKind::Wait, began_ns, ended_ns, cpu_ns: 2, name }),
            Record::Gpu(GpuWork { batch: 1, began_ns, ended_ns }),
            Record::Fact { topic: Topic::Fault, window: 1, text: Text::new(&[b'x'; 200]) },
        ] {
            assert_eq!(Record::decode(&record.encode()), Some(record));
        }
        assert!(name.bytes().eq(*b"glDrawElementsInstancedBaseVertexBaseInstance"));
        assert_eq!(Record::decode(&Words::default()), None);
    }
}
