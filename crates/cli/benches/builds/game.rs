//! Two builds of a made-up game. Half of its content does not compress, and the rest does by about half.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const BLOCK_BYTES: usize = 64 << 10;
/// A file this large changes in places. Of the smaller ones, every hundredth is replaced.
const LARGE_SHARE: usize = 50;
const PLACES: usize = 30;

pub(crate) struct Game {
    pub name: String,
    files: Vec<(String, usize)>,
}

impl Game {
    /// Six tenths lie in one pack, a tenth in the program and its symbols, and the rest in 2,000 files.
    pub(crate) fn packed(bytes: f64) -> Self {
        let large = [("content/game.pak", 0.6), ("bin/game", 0.03), ("bin/game.debug", 0.07)];
        let mut files =
            Vec::from_iter(large.map(|(name, share)| (name.to_owned(), (bytes * share) as usize)));
        files.extend(assets(2000, bytes * 0.3 / 2000.0));
        Self { name: "a build with a large pack file".to_owned(), files }
    }

    pub(crate) fn loose(count: f64) -> Self {
        Self { name: format!("a build of {count:.0} small files"), files: assets(count as usize, 5000.0) }
    }

    /// Gives its bytes.
    pub(crate) fn build(&self, folder: &Path) -> usize {
        let mut random = StdRng::seed_from_u64(1);
        for (name, bytes) in &self.files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            write_content(&mut File::create(path).unwrap(), *bytes, &mut random);
        }
        self.bytes()
    }

    /// Every file gets a new time, as after a clean build. Gives the bytes that are new.
    pub(crate) fn build_again(&self, folder: &Path) -> usize {
        let (mut random, mut changed, total) = (StdRng::seed_from_u64(2), 0, self.bytes());
        for (index, (name, bytes)) in self.files.iter().enumerate() {
            let path = folder.join(name);
            if *bytes > total / LARGE_SHARE {
                changed += edit(&path, *bytes, &mut random);
            } else if index % 100 == 99 {
                changed += write_content(&mut File::create(&path).unwrap(), bytes + 17, &mut random);
            }
            File::open(path).unwrap().set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
        }
        changed
    }

    fn bytes(&self) -> usize {
        self.files.iter().map(|file| file.1).sum()
    }
}

/// A hundred in a folder, from a fifth of the mean size to nearly twice it.
fn assets(count: usize, mean_bytes: f64) -> Vec<(String, usize)> {
    let mut random = StdRng::seed_from_u64(0);
    let asset = |index| {
        let name = format!("assets/set-{:04}/asset-{:08x}.bin", index / 100, random.random::<u32>());
        (name, (mean_bytes * random.random_range(0.2..1.8)) as usize)
    };
    (0..count).map(asset).collect()
}

/// New content goes in at places all over the file, and at two in three it replaces some. No length is round, so all
/// that follows the first place moves.
fn edit(path: &Path, bytes: usize, random: &mut StdRng) -> usize {
    let mut old = File::open(path).unwrap();
    fs::remove_file(path).unwrap();
    let mut new = BufWriter::new(File::create(path).unwrap());
    let mut places = Vec::from_iter((0..PLACES).map(|_| random.random_range(0..bytes * 98 / 100)));
    places.sort_unstable();
    let (mut changed, mut last) = (0, 0);
    for (index, place) in places.into_iter().enumerate() {
        let mut length = || (bytes as f64 / 100.0 / PLACES as f64 * random.random_range(0.5..1.5)) as usize;
        let (added, removed) = (length(), if index % 3 == 0 { 0 } else { length() });
        io::copy(&mut (&mut old).take((place - last) as u64), &mut new).unwrap();
        io::copy(&mut (&mut old).take(removed as u64), &mut io::sink()).unwrap();
        changed += write_content(&mut new, added, random);
        last = place;
    }
    io::copy(&mut old, &mut new).unwrap();
    new.flush().unwrap();
    changed
}

fn write_content(file: &mut impl Write, bytes: usize, random: &mut StdRng) -> usize {
    for start in (0..bytes).step_by(BLOCK_BYTES) {
        let mut block = vec![0u8; BLOCK_BYTES.min(bytes - start)];
        random.fill(&mut block[..]);
        if random.random() {
            block.iter_mut().for_each(|byte| *byte &= 0x0f);
        }
        file.write_all(&block).unwrap();
    }
    bytes
}
