//! The kernel's records, in the layout that `events` asks for.

use std::ops::Range;

use framehop::UnwindRegsNative;
use perf_event_open_sys::bindings as perf;

/// The kernel's numbers of `cx`, `bp`, `sp` and `ip`.
#[cfg(target_arch = "x86_64")]
pub(crate) const REGISTERS: [u32; 4] = [2, 6, 7, 8];
/// The kernel's numbers of `fp`, `lr`, `sp` and `pc`.
#[cfg(target_arch = "aarch64")]
pub(crate) const REGISTERS: [u32; 4] = [29, 30, 31, 32];

pub(crate) struct Record<'a> {
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub event: Event<'a>,
}

pub(crate) enum Event<'a> {
    Sample(Sample<'a>),
    SwitchedIn,
    SwitchedOut {
        is_preempted: bool,
    },
    /// The record's thread made this one.
    Forked {
        pid: u32,
        tid: u32,
    },
    Named {
        tid: u32,
        name: &'a [u8],
        is_exec: bool,
    },
    Mapped(Mapping<'a>),
    Exited,
    Lost(u64),
    Other,
}

pub(crate) struct Sample<'a> {
    /// The thread is about to leave its CPU.
    pub is_wait: bool,
    pub is_in_kernel: bool,
    /// Those of a 64-bit program, before it entered the kernel.
    pub registers: Option<Registers>,
    /// From the stack pointer up.
    pub stack: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct Registers([u64; 4]);

/// Memory that holds code.
pub(crate) struct Mapping<'a> {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub inode: u64,
    /// As the process sees it.
    pub path: &'a [u8],
}

struct Fields<'a>(&'a [u8]);

impl<'a> Record<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, misc) = (fields.u32()?, u32::from(u16::from_ne_bytes(fields.take()?)));
        fields.bytes(2)?;
        // A sample begins with its thread and time, and every other record ends with them.
        let is_sample = kind == perf::PERF_RECORD_SAMPLE;
        let mut id = Fields(if is_sample { fields.bytes(16)? } else { bytes.last_chunk::<16>()? });
        let (pid, tid, time_ns) = (id.u32()?, id.u32()?, id.u64()?);
        let has = |flag: u32| misc & flag != 0;
        let event = match kind {
            perf::PERF_RECORD_SAMPLE => Event::Sample(Sample::parse(fields, misc)?),
            perf::PERF_RECORD_SWITCH if has(perf::PERF_RECORD_MISC_SWITCH_OUT) => {
                Event::SwitchedOut { is_preempted: has(perf::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) }
            }
            perf::PERF_RECORD_SWITCH => Event::SwitchedIn,
            perf::PERF_RECORD_FORK => {
                let [pid, _, tid] = [fields.u32()?, fields.u32()?, fields.u32()?];
                Event::Forked { pid, tid }
            }
            perf::PERF_RECORD_COMM => {
                let [_, tid] = [fields.u32()?, fields.u32()?];
                Event::Named { tid, name: fields.text(), is_exec: has(perf::PERF_RECORD_MISC_COMM_EXEC) }
            }
            perf::PERF_RECORD_MMAP2 => {
                let [_thread, start, length, file_offset, _device, inode, _generation, _flags] =
                    fields.words()?;
                let addresses = start..start.checked_add(length)?;
                Event::Mapped(Mapping { addresses, file_offset, inode, path: fields.text() })
            }
            perf::PERF_RECORD_EXIT => Event::Exited,
            perf::PERF_RECORD_LOST => Event::Lost(fields.words::<2>()?[1]),
            _ => Event::Other,
        };
        Some(Self { pid, tid, time_ns, event })
    }
}

impl<'a> Sample<'a> {
    fn parse(mut fields: Fields<'a>, misc: u32) -> Option<Self> {
        let [period, abi] = fields.words()?;
        let registers = if abi == 0 { None } else { Some(Registers(fields.words()?)) };
        let room = fields.u64()? as usize;
        let stack = fields.bytes(room)?;
        let used = if room == 0 { 0 } else { fields.u64()? as usize };
        Some(Self {
            // The clock's period is in nanoseconds, and the other event counts single switches.
            is_wait: period == 1,
            is_in_kernel: misc & perf::PERF_RECORD_MISC_CPUMODE_MASK == perf::PERF_RECORD_MISC_KERNEL,
            registers: registers.filter(|_| abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64)),
            stack: stack.get(..used)?,
        })
    }
}

impl Registers {
    pub(crate) fn stack_pointer(self) -> u64 {
        self.0[2]
    }

    pub(crate) fn address(self) -> u64 {
        self.0[3]
    }

    /// The `syscall` instruction leaves its return address in `cx`, and a fault leaves `cx` alone. Arm's
    /// registers do not tell the two apart.
    pub(crate) fn is_in_system_call(self) -> bool {
        cfg!(not(target_arch = "x86_64")) || self.0[0] == self.address()
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn for_unwinding(self) -> UnwindRegsNative {
        UnwindRegsNative::new(self.address(), self.stack_pointer(), self.0[1])
    }

    #[cfg(target_arch = "aarch64")]
    pub(crate) fn for_unwinding(self) -> UnwindRegsNative {
        let mask = framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1);
        UnwindRegsNative::new_with_ptr_auth_mask(mask, self.0[1], self.stack_pointer(), self.0[0])
    }
}

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn words<const N: usize>(&mut self) -> Option<[u64; N]> {
        let (words, _) = self.bytes(N * 8)?.as_chunks();
        Some(std::array::from_fn(|place| u64::from_ne_bytes(words[place])))
    }

    fn text(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
