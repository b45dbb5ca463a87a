//! Keeps a server's heavy work from overlapping a measurement on the same machine.
//!
//! Two lock files make a turnstile and a room. A chore passes the turnstile and stays in the room. A
//! measurement closes the turnstile and waits for the room to empty, so chores cannot starve it.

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
const TURNSTILE: &str = ".turnstile";
const ROOM: &str = ".chores";
/// A measurement touches the turnstile this often, so that a frozen one cannot stall the whole lab.
const PULSE: Duration = Duration::from_secs(20);
const FROZEN_AFTER: Duration = Duration::from_secs(60);

/// While it lives, no chore starts.
pub struct Hush {
    _turnstile: File,
    room: File,
    _pulse: Sender<()>,
}

/// While it lives, no measurement starts.
pub struct Chore {
    _room: File,
}

impl Hush {
    /// The caller holds the machine's lock, so there is no other.
    pub fn begin() -> io::Result<Self> {
        let (turnstile, touched) = (open_lock_file(TURNSTILE)?, open_lock_file(TURNSTILE)?);
        touch(&turnstile)?;
        turnstile.lock()?;
        let (pulse, alive) = mpsc::channel();
        thread::spawn(move || {
            while alive.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) && touch(&touched).is_ok() {}
        });
        Ok(Self { _turnstile: turnstile, room: open_lock_file(ROOM)?, _pulse: pulse })
    }

    pub fn have_chores_ended(&self) -> bool {
        self.room.try_lock().and_then(|()| self.room.unlock().map_err(fs::TryLockError::Error)).is_ok()
    }
}

impl Chore {
    /// Blocks while a game is being measured.
    pub fn begin() -> io::Result<Self> {
        let (turnstile, room) = (open_lock_file(TURNSTILE)?, open_lock_file(ROOM)?);
        let is_frozen = || {
            turnstile
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|then| then.elapsed().is_ok_and(|age| age > FROZEN_AFTER))
        };
        if turnstile.try_lock_shared().is_err() && !is_frozen() {
            // A blocked call gets through the shortest gap between two runs, where polling could miss it.
            let (waiting, (passed, hears)) = (turnstile.try_clone()?, mpsc::channel());
            thread::spawn(move || passed.send(waiting.lock_shared()).ok());
            while hears.recv_timeout(PULSE).is_err() && !is_frozen() {}
        }
        room.lock_shared()?;
        Ok(Self { _room: room })
    }
}

/// Unlike setting a time, this is allowed to anyone who may write the file.
fn touch(file: &File) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(futimens(file, &Timestamps { last_access: now, last_modification: now })?)
}

/// The machine's lock file, or with a suffix one that lies beside it.
pub fn open_lock_file(suffix: &str) -> io::Result<File> {
    let mut path = std::env::var_os("PACEGATE_LOCK").unwrap_or_else(|| default_path(&FOLDERS).into());
    path.push(suffix);
    let path = PathBuf::from(path);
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
