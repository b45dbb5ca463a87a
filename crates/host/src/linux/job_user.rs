//! The user whom jobs run as.
//!
//! Linux keeps credentials for each thread. So one short-lived thread can have a job's rights, and the
//! kernel decides what a job's paths lead to, while the rest of the process keeps its own.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use nix::unistd::{User, getgrouplist};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Gid, Uid, getuid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs, set_thread_groups, set_thread_res_gid,
    set_thread_res_uid,
};
use serde::{Deserialize, Serialize};

/// By default, the user whom we run as ourselves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobUser(Option<Account>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Account {
    name: String,
    uid: u32,
    gid: u32,
    /// Such as `render` and `video`, which open the GPU.
    groups: Vec<u32>,
}

impl JobUser {
    /// Succeeds only if this process can act as that user, and gains something by it.
    pub fn named(name: &str) -> Result<Self, String> {
        let account = Account::find(name)
            .map_err(|error| format!("cannot look up the job user `{name}`: {error}"))?
            .ok_or_else(|| format!("the job user `{name}` does not exist"))?;
        if account.uid == 0 || account.uid == getuid().as_raw() {
            return Err(format!("the job user `{name}` must be neither root nor the user who runs pacegate"));
        }
        on_own_thread(|| account.assume()).map_err(|error| {
            format!("cannot run jobs as `{name}` ({error}); that needs root, or CAP_SETUID and CAP_SETGID")
        })?;
        Ok(Self(Some(account)))
    }

    /// Nothing, if jobs run as ourselves.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|account| account.name.as_str())
    }

    pub fn uid(&self) -> u32 {
        self.0.as_ref().map_or(getuid().as_raw(), |account| account.uid)
    }

    pub fn is_another(&self) -> bool {
        self.0.is_some()
    }

    /// Does `work` with this user's rights and no others. It must not start a process, or call this again.
    pub fn act<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let Some(account) = &self.0 else { return work() };
        on_own_thread(|| {
            account.assume().expect("the right to be the job user was there at the start");
            work()
        })
    }

    /// Starts a process that is this user for good, with no capability and no way to gain one.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let Some(account) = &self.0 else { return command.spawn() };
        on_own_thread(|| {
            let gid = Gid::from_raw(account.gid);
            account.join_groups()?;
            set_thread_res_gid(gid, gid, gid)?;
            set_no_new_privs(true)?;
            // Only the child changes its user, or the job could signal this thread and so end us. Without
            // CAP_SETGID the standard library leaves the groups alone, and CAP_SETUID ends at `exec`.
            keep_only(CapabilitySet::SETUID)?;
            command.uid(account.uid).spawn()
        })
    }

    /// A pipe that the user's processes can open again, as `/dev/stdout`.
    pub fn pipe(&self) -> io::Result<(io::PipeReader, io::PipeWriter)> {
        self.act(io::pipe)
    }

    /// Opens a regular file that this user may read. The path must not end in a link, which a job could have laid.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        // Opening a pipe would otherwise wait for ever.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(self.act(|| rustix::fs::open(path, flags, Mode::empty()))?);
        // The kernel shows a process its own part of /proc, whatever its thread's rights.
        if !file.metadata()?.is_file() || rustix::fs::fstatfs(&file)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(file)
    }

    /// Removes a file or folder, even one that a build has made read-only. A missing one is no error.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.act(|| match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
                unlock_folders(path);
                fs::remove_dir_all(path)
            }),
            _ => fs::remove_file(path),
        })
    }

    /// Gives a folder of ours to this user's group, whose rights `mode` then decides.
    pub fn admit_to(&self, folder: &Path, mode: u32) -> io::Result<()> {
        if let Some(account) = &self.0 {
            // An owner can give a file only to a group that it is in.
            on_own_thread(|| account.join_groups().and_then(|()| chown(folder, None, Some(account.gid))))?;
        }
        fs::set_permissions(folder, PermissionsExt::from_mode(mode))
    }
}

impl Account {
    fn find(name: &str) -> io::Result<Option<Self>> {
        let Some(user) = User::from_name(name)? else { return Ok(None) };
        let groups = getgrouplist(&CString::new(name)?, user.gid)?;
        Ok(Some(Self {
            name: user.name,
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            groups: groups.into_iter().map(|group| group.as_raw()).collect(),
        }))
    }

    /// The real and saved ids stay ours, since they decide who may signal or trace the thread.
    fn assume(&self) -> io::Result<()> {
        self.join_groups()?;
        set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
        set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
        keep_only(CapabilitySet::empty())
    }

    fn join_groups(&self) -> io::Result<()> {
        Ok(set_thread_groups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?)
    }
}

fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(set_capabilities(None, sets)?)
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        scope.spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn unlock_folders(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)).ok();
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        pending
            .extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
}
