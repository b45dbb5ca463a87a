//! Which pages several processes have in common, from a sample of their `pagemap`.
//!
//! The kernel's own answer, PSS, does not serve. It shrinks when an unrelated program maps the same library, and
//! the kernel works it out by walking every page while the process cannot map or unmap memory. Here one read covers
//! a few pages, and the number of reads does not grow with the memory.
//!
//! A page of a file is known by its place in the file. An anonymous page that is not exclusive is known by its
//! address, which a fork keeps.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::param::page_size;

const WINDOW_PAGES: u64 = 8;
/// The largest process's memory gets from half this many windows up to all of them.
const WINDOWS: u64 = 512;
/// For one mapping, which may be terabytes of empty addresses.
const MAX_WINDOWS: u64 = 1024;
const MAX_COST: usize = 20_000;
const MAX_MAPS_BYTES: u64 = 1 << 20;

/// Bits of an entry, as the kernel's `pagemap.rst` numbers them.
const PRESENT: u64 = 1 << 63;
const FILE_OR_SHARED: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;

/// A device and an inode.
type Object = (u64, u64);
const ANONYMOUS: Object = (0, 0);

pub struct PageSample {
    /// One window in this many is read.
    stride: u64,
    seen: HashSet<(Object, u64)>,
    /// Counts reads and mappings, each of which takes about a microsecond.
    pub cost: usize,
}

/// The shares of a process's pages that an earlier one has too. Nothing, where the sample found no page.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Repeated {
    pub anonymous: Option<f64>,
    pub mapped: Option<f64>,
}

/// In pages.
#[derive(Debug, PartialEq)]
struct Mapping {
    address: u64,
    length: u64,
    object: Object,
    /// In its file, or else its address.
    place: u64,
}

#[derive(Default)]
struct Tally {
    present: u64,
    repeated: u64,
}

impl PageSample {
    /// For processes of which the largest has this much.
    pub fn new(largest_mib: f64) -> Self {
        let windows = (largest_mib * 1_048_576.0) as u64 / page_size() as u64 / WINDOW_PAGES;
        Self { stride: windows.div_ceil(WINDOWS).next_power_of_two(), seen: HashSet::new(), cost: 0 }
    }

    /// `folder` is the process's in `/proc`. Only its own user can read it.
    pub fn add(&mut self, folder: &Path) -> io::Result<Repeated> {
        if self.cost >= MAX_COST {
            return Ok(Repeated::default());
        }
        let (pagemap, mut maps) = (File::open(folder.join("pagemap"))?, Vec::new());
        File::open(folder.join("maps"))?.take(MAX_MAPS_BYTES).read_to_end(&mut maps)?;
        let (mut anonymous, mut mapped) = (Tally::default(), Tally::default());
        for mapping in String::from_utf8_lossy(&maps).lines().filter_map(Mapping::parse) {
            self.cost += 1;
            if self.cost < MAX_COST {
                self.read(&pagemap, &mapping, &mut anonymous, &mut mapped);
            }
        }
        Ok(Repeated { anonymous: anonymous.share(), mapped: mapped.share() })
    }

    /// Every process gets the same windows of an object, wherever it has mapped it.
    fn read(&mut self, pagemap: &File, mapping: &Mapping, anonymous: &mut Tally, mapped: &mut Tally) {
        let stride = self.stride.max((mapping.length / WINDOW_PAGES / MAX_WINDOWS).next_power_of_two());
        let (period, end) = (stride * WINDOW_PAGES, mapping.place + mapping.length);
        // Otherwise the first window of every small file would be read, and stand for a whole period.
        let phase = (mapping.object.1.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % stride * WINDOW_PAGES;
        for window in (mapping.place / period * period + phase..end).step_by(period as usize) {
            let places = window.max(mapping.place)..end.min(window + WINDOW_PAGES);
            if places.is_empty() {
                continue;
            }
            let address = mapping.address + (places.start - mapping.place);
            let mut entries = [[0; 8]; WINDOW_PAGES as usize];
            self.cost += 1;
            if pagemap.read_exact_at(entries.as_flattened_mut(), address * 8).is_err() {
                return;
            }
            for ((place, address), entry) in places.zip(address..).zip(entries.map(u64::from_ne_bytes)) {
                let (tally, page) = match (entry & PRESENT, entry & FILE_OR_SHARED) {
                    (0, _) => continue,
                    (_, 0) => (&mut *anonymous, (ANONYMOUS, address)),
                    _ => (&mut *mapped, (mapping.object, place)),
                };
                tally.present += stride;
                // A copy has the address of the page that it was made of.
                let is_private = entry & FILE_OR_SHARED == 0 && entry & EXCLUSIVE != 0;
                if !is_private && !self.seen.insert(page) {
                    tally.repeated += stride;
                }
            }
        }
    }
}

impl Mapping {
    /// Reads a line of `maps`. Nothing for addresses that are only reserved.
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        let pages = |hex: &str| Some(u64::from_str_radix(hex, 16).ok()? / page_size() as u64);
        let (from, to) = fields.next()?.split_once('-')?;
        fields.next().filter(|rights| !rights.starts_with("---"))?;
        let (address, offset) = (pages(from)?, pages(fields.next()?)?);
        let device = u64::from_str_radix(&fields.next()?.replace(':', ""), 16).ok()?;
        let object = (device, fields.next()?.parse().ok()?);
        let place = if object == ANONYMOUS { address } else { offset };
        Some(Self { address, length: pages(to)?.checked_sub(address)?, object, place })
    }
}

impl Tally {
    fn share(&self) -> Option<f64> {
        (self.present > 0).then(|| self.repeated as f64 / self.present as f64)
    }
}
