//! Keeps a server's heavy work from overlapping a measurement on the same machine.
//!
//! Two lock files make a turnstile and a room. A chore passes the turnstile and stays in the room. A
//! measurement closes the turnstile and waits for the room to empty, so chores cannot starve it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

const DEFAULT_PATH: &str = "/run/lock/pacegate.lock";
const TURNSTILE: &str = ".turnstile";
const ROOM: &str = ".chores";

/// While it lives, no chore starts.
pub struct Hush {
    _turnstile: File,
    room: File,
}

/// While it lives, no measurement starts.
pub struct Chore {
    _room: File,
}

impl Hush {
    /// The caller holds the machine's lock, so there is no other.
    pub fn begin() -> io::Result<Self> {
        let turnstile = open_lock_file(TURNSTILE)?;
        turnstile.lock()?;
        Ok(Self { _turnstile: turnstile, room: open_lock_file(ROOM)? })
    }

    pub fn have_chores_ended(&self) -> bool {
        self.room.try_lock().is_ok()
    }
}

impl Chore {
    /// Blocks while a game is being measured.
    pub fn begin() -> io::Result<Self> {
        let (turnstile, room) = (open_lock_file(TURNSTILE)?, open_lock_file(ROOM)?);
        turnstile.lock_shared()?;
        room.lock_shared()?;
        Ok(Self { _room: room })
    }
}

/// The machine's lock file, or with a suffix one that lies beside it.
pub fn open_lock_file(suffix: &str) -> io::Result<File> {
    let mut path = std::env::var_os("PACEGATE_LOCK").unwrap_or(DEFAULT_PATH.into());
    path.push(suffix);
    let path = PathBuf::from(path);
    // Reading is enough to lock, and is all that other users may do with the file once it exists.
    let opened = match File::create_new(&path) {
        Ok(file) => file.set_permissions(PermissionsExt::from_mode(0o644)).map(|()| file),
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
