//! What the last fetch left in the folder, so that the next need not read it all.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::tree::Tree;
use crate::listing::{MAX_ENTRIES, MAX_LISTING_BYTES};

/// It holds a checksum, the listing's length, the listing, and a stamp for each entry.
const FILE: &str = "fetched";
const STAMP_BYTES: usize = 24;
const MAX_FILE_BYTES: u64 = MAX_LISTING_BYTES as u64 + (MAX_ENTRIES + 2) * STAMP_BYTES as u64;
const TMPFS_MAGIC: u64 = 0x0102_1994;
/// The coarsest clock of a file system steps every two seconds.
const MAX_WAIT_MS: u32 = 2500;

#[derive(Default)]
pub(super) struct Record {
    pub tree: Tree,
    pub stamps: Vec<Stamp>,
}

/// No program can change a file and leave its inode, size and ctime as they were.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    changed_ns: u64,
}

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        let changed_ns = file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec()) as u64;
        Self { inode: file.ino(), size: file.len(), changed_ns }
    }
}

impl Record {
    /// It is empty if it is missing or damaged, or if stamps prove nothing in `folder`.
    pub(super) fn load(state: &Path, folder: &Path) -> Self {
        // There, writing through a mapping can leave the ctime alone.
        let is_in_memory = rustix::fs::statfs(folder).is_ok_and(|it| it.f_type as u64 == TMPFS_MAGIC);
        Self::read(&state.join(FILE)).filter(|_| !is_in_memory).unwrap_or_default()
    }

    fn read(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
        let mut content = fs::read(path).ok()?;
        let (sum, rest) = content.split_first_chunk::<32>()?;
        let (&length, rest) = rest.split_first_chunk::<8>()?;
        let (listing, stamps) = rest.split_at_checked(u64::from_le_bytes(length) as usize)?;
        if checksum(listing, stamps)? != *sum {
            return None;
        }
        let listing = 40..40 + listing.len();
        let stamps = Vec::from_iter(stamps.as_chunks::<8>().0.as_chunks::<3>().0.iter().map(|fields| {
            let [inode, size, changed_ns] = fields.map(u64::from_le_bytes);
            Stamp { inode, size, changed_ns }
        }));
        content.truncate(listing.end);
        content.drain(..listing.start);
        let tree = Tree::parse(content).ok()?;
        (tree.entries.len() == stamps.len()).then_some(Self { tree, stamps })
    }

    pub(super) fn save(&self, state: &Path) -> Result<()> {
        let path = state.join(FILE);
        if fs::remove_file(&path).is_err() {
            fs::remove_dir_all(&path).ok();
        }
        let mut stamps = Vec::with_capacity(self.stamps.len() * STAMP_BYTES);
        for stamp in &self.stamps {
            stamps.extend_from_slice(
                [stamp.inode, stamp.size, stamp.changed_ns].map(u64::to_le_bytes).as_flattened(),
            );
        }
        let (listing, mut file) = (&self.tree.listing, File::create_new(path)?);
        let Some(sum) = checksum(listing, &stamps) else { return Ok(()) };
        // A change within the same step of the file system's clock would leave a stamp as it is.
        let newest = self.stamps.iter().map(|stamp| stamp.changed_ns).max().unwrap_or_default();
        for _ in 0..MAX_WAIT_MS {
            let metadata = file.metadata()?;
            if Stamp::of(&metadata).changed_ns > newest {
                let parts = [&sum[..], &(listing.len() as u64).to_le_bytes(), listing, &stamps];
                return Ok(parts.iter().try_for_each(|part| file.write_all(part))?);
            }
            std::thread::sleep(Duration::from_millis(1));
            file.set_permissions(metadata.permissions())?;
        }
        Ok(())
    }
}

/// It holds only until the machine starts again, since a power cut can keep a file's stamp and lose its content.
fn checksum(listing: &[u8], stamps: &[u8]) -> Option<[u8; 32]> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    Some(blake3::Hasher::new().update(&boot).update(listing).update(stamps).finalize().into())
}
