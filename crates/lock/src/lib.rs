//! The measurement lock keeps a server's background work from overlapping a measurement on the same machine.
//!
//! It is a reader-writer lock between processes, made of two files. Background work passes through the entry
//! file and then holds the work file. A measurement closes the entry and waits for the work to end, so that
//! background work cannot starve it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};

/// The first that every user may write. On many systems `/run/lock` is root's alone.
const FOLDERS: [&str; 2] = ["/run/lock", "/dev/shm"];
/// The two files' suffixes, which every pacegate on a machine must agree on.
const ENTRY: &str = ".turnstile";
const WORK: &str = ".chores";
/// A measurement touches the entry this often, so that a frozen one cannot stall the whole lab.
const PULSE: Duration = Duration::from_secs(20);
const FROZEN_AFTER: Duration = Duration::from_secs(60);

/// Where the lock's files lie. Making one takes no lock.
#[derive(Debug, Clone)]
pub struct MeasurementLock {
    path: PathBuf,
}

/// While it lives, no measurement starts.
pub struct BackgroundPermit {
    _work: File,
}

/// While it lives, no background work starts.
pub struct Reservation {
    _entry: File,
    work: File,
    _pulse: Sender<()>,
}

impl MeasurementLock {
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// The one that every pacegate on this machine uses, unless `PACEGATE_LOCK` names another.
    pub fn of_this_machine() -> Self {
        Self::at(std::env::var_os("PACEGATE_LOCK").map_or_else(|| default_path(&FOLDERS), PathBuf::from))
    }

    /// Blocks while a game is being measured.
    pub fn background_permit(&self) -> io::Result<BackgroundPermit> {
        let (entry, work) = (self.open(ENTRY)?, self.open(WORK)?);
        let is_frozen = || {
            entry
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|then| then.elapsed().is_ok_and(|age| age > FROZEN_AFTER))
        };
        if entry.try_lock_shared().is_err() && !is_frozen() {
            // A blocked call gets through the shortest gap between two runs, where polling could miss it.
            let (waiting, (passed, hears)) = (entry.try_clone()?, mpsc::channel());
            thread::spawn(move || passed.send(waiting.lock_shared()).ok());
            while hears.recv_timeout(PULSE).is_err() && !is_frozen() {}
        }
        work.lock_shared()?;
        Ok(BackgroundPermit { _work: work })
    }

    /// The caller has locked the [machine's file](Self::machine_file), so there is no other reservation.
    pub fn reserve(&self) -> io::Result<Reservation> {
        let (entry, touched) = (self.open(ENTRY)?, self.open(ENTRY)?);
        touch(&entry)?;
        entry.lock()?;
        let (pulse, alive) = mpsc::channel();
        thread::spawn(move || {
            while alive.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) && touch(&touched).is_ok() {}
        });
        Ok(Reservation { _entry: entry, work: self.open(WORK)?, _pulse: pulse })
    }

    /// The file that a job locks from its checkout to its last run, to keep other jobs off the machine.
    pub fn machine_file(&self) -> io::Result<File> {
        self.open("")
    }

    fn open(&self, suffix: &str) -> io::Result<File> {
        let mut path = self.path.clone();
        path.as_mut_os_string().push(suffix);
        // Reading is enough to lock, and another user's file in a sticky folder cannot be opened to create it.
        let opened = match File::create_new(&path) {
            Ok(file) => file.set_permissions(PermissionsExt::from_mode(0o666)).map(|()| file),
            Err(_) if fs::exists(&path).unwrap_or(false) => File::open(&path),
            Err(error) => Err(error),
        };
        opened.map_err(|error| {
            io::Error::other(format!(
                "cannot open the lock file {} ({error}); PACEGATE_LOCK names another",
                path.display()
            ))
        })
    }
}

impl Reservation {
    pub fn has_background_work_ended(&self) -> bool {
        self.work.try_lock().and_then(|()| self.work.unlock().map_err(fs::TryLockError::Error)).is_ok()
    }
}

/// Unlike setting a time, this is allowed to anyone who may write the file.
fn touch(file: &File) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(futimens(file, &Timestamps { last_access: now, last_modification: now })?)
}

/// By the folder's mode and not by our own rights, so that root and other users agree.
fn default_path(folders: &[impl AsRef<Path>]) -> PathBuf {
    let is_shared = |folder: &&Path| folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o002 != 0);
    folders.iter().map(AsRef::as_ref).find(is_shared).unwrap_or(folders[0].as_ref()).join("pacegate.lock")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_lies_where_every_user_can_take_it() {
        let folders = [0o755, 0o1777].map(|mode| {
            let folder = tempfile::tempdir().unwrap();
            fs::set_permissions(&folder, PermissionsExt::from_mode(mode)).unwrap();
            folder
        });
        assert_eq!(default_path(&folders), folders[1].path().join("pacegate.lock"));
    }
}
