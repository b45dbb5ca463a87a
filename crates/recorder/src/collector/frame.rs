//! One frame, with the records that fell in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Name;
use crate::record::{Kind, Record};

pub(super) struct Frame {
    pub number: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub cpu_ns: Option<u64>,
    /// Of the thread that marked it.
    pub track: Arc<str>,
    pub entries: Vec<Entry>,
    pub lost: u64,
    pub is_playable: bool,
    /// Why it is a spike, if it is one.
    pub broken_rule: Option<&'static str>,
}

pub(super) struct Entry {
    pub record: Record,
    pub detail: Option<Record>,
    pub track: Arc<str>,
}

/// A span or a GPU pass, as a trace shows it.
pub(super) struct Shown<'a> {
    pub name: Name,
    pub category: &'static str,
    pub track: &'a str,
    pub start_ns: u64,
    pub length_ns: u64,
    pub entity: Option<u64>,
    pub args: Option<[f64; 2]>,
}

pub(super) fn ms(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

impl Frame {
    pub(super) fn interval_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub(super) fn records(&self, kind: Kind) -> impl Iterator<Item = &Record> + Clone {
        self.entries.iter().map(|entry| &entry.record).filter(move |record| record.kind == kind)
    }

    pub(super) fn gpu_ns(&self) -> Option<u64> {
        self.records(Kind::GpuPass).map(|pass| pass.value).reduce(u64::saturating_add)
    }

    /// The self times of the frame's own thread, by any key. Other threads' work need not cost a frame.
    pub(super) fn self_ns_by<K: Ord>(&self, key: impl Fn(&Record) -> K) -> BTreeMap<K, u64> {
        let mut times = BTreeMap::new();
        for entry in self
            .entries
            .iter()
            .filter(|entry| entry.record.kind == Kind::Span && Arc::ptr_eq(&entry.track, &self.track))
        {
            // A span that began in an earlier frame is charged here, where it ended.
            *times.entry(key(&entry.record)).or_default() += entry.record.extra.min(self.interval_ns());
        }
        times
    }

    /// Only a pass's length is known, so the passes are laid end to end from the frame's start.
    pub(super) fn spans(&self) -> impl Iterator<Item = Shown<'_>> {
        let mut gpu_clock_ns = self.start_ns;
        self.entries.iter().filter_map(move |Entry { record, detail, track }| {
            let (category, track, start_ns) = match record.kind {
                Kind::Span => (record.category.as_str(), &**track, record.at_ns.saturating_sub(record.value)),
                Kind::GpuPass => {
                    let end_ns = gpu_clock_ns.saturating_add(record.value);
                    ("gpu", "GPU", std::mem::replace(&mut gpu_clock_ns, end_ns))
                }
                _ => return None,
            };
            let args = detail.map(|detail| [detail.at_ns, detail.value].map(f64::from_bits));
            Some(Shown {
                name: record.name,
                category,
                track,
                start_ns,
                length_ns: record.value,
                entity: detail.and_then(|detail| detail.entity()),
                args: args.filter(|args| args.iter().any(|arg| !arg.is_nan())),
            })
        })
    }
}
