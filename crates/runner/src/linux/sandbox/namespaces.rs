//! Confinement by namespaces: the job gets a root folder that holds only what is open, and sees only its
//! own processes. The network and System V memory stay shared, since X11 needs both.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::CloneFlags;
use nix::unistd::pivot_root;
use rustix::process::{getegid, geteuid};

use super::Access;
use super::view::View;

/// Where the host's root and the job's lie while the second is being made.
const OLD: &str = "/old";
const NEW: &str = "/new";
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const NONE: Option<&str> = None;

pub(super) fn make() -> Result<()> {
    let (user, group, flags) = (geteuid(), getegid(), CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID);
    // Root needs no user namespace, in which it could not reach a folder in another user's home.
    if nix::sched::unshare(flags).is_ok() {
        return Ok(());
    }
    nix::sched::unshare(flags | CloneFlags::CLONE_NEWUSER).context("cannot make a user namespace")?;
    let maps = [
        ("uid_map", format!("{0} {0} 1", user.as_raw())),
        ("setgroups", "deny".to_owned()),
        ("gid_map", format!("{0} {0} 1", group.as_raw())),
    ];
    let written = maps.iter().try_for_each(|(file, text)| fs::write(format!("/proc/self/{file}"), text));
    written.context("a user namespace gives no rights")
}

/// Replaces our root folder.
pub(super) fn enter(view: &View) -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE).context("cannot mount")?;
    // Any folder would do: once its mount is the root, what it covered shows again.
    mount_new("tmpfs", Path::new("/tmp"), "mode=755")?;
    fs::create_dir(below("/tmp", OLD)).and_then(|()| fs::create_dir(below("/tmp", NEW)))?;
    pivot_root("/tmp", &below("/tmp", OLD)).context("cannot change the root folder")?;
    mount_new("tmpfs", Path::new(NEW), "mode=755")?;

    for (path, access) in &view.rules {
        apply(path, access).with_context(|| format!("cannot set up {}", path.display()))?;
    }
    mount_new("devpts", &mount_point("/dev/pts".as_ref(), true)?, "newinstance,ptmxmode=0666,mode=620")?;
    mount_new("proc", &mount_point("/proc".as_ref(), true)?, "")?;
    let device_links = DEVICE_LINKS.map(|(link, text)| (Path::new(link), Path::new(text)));
    for (link, text) in view.links.iter().map(|(link, text)| (&**link, &**text)).chain(device_links) {
        mount_point(link.parent().unwrap_or(link), true)?;
        if below(NEW, link).symlink_metadata().is_err() {
            symlink(text, below(NEW, link))?;
        }
    }
    for (path, _) in
        view.rules.iter().filter(|(path, it)| **it == Access::Hidden && below(NEW, path).is_dir())
    {
        // It can be passed through, on the way to the job's own folders.
        fs::set_permissions(below(NEW, path), PermissionsExt::from_mode(0o111))?;
    }

    std::env::set_current_dir(NEW)?;
    pivot_root(".", ".")
        .and_then(|()| umount2(".", MntFlags::MNT_DETACH))
        .context("cannot leave the host's root")?;
    std::env::set_current_dir("/")?;
    if geteuid().is_root() {
        cover_kernel_settings()?;
    }
    make_read_only(view)
}

fn apply(path: &Path, access: &Access) -> Result<()> {
    let is_folder = below(OLD, path).is_dir();
    match access {
        Access::Read | Access::Use | Access::Write => bind(&below(OLD, path), &mount_point(path, is_folder)?),
        Access::Replaced(Some(own)) => bind(&below(OLD, own), &mount_point(path, true)?),
        Access::Replaced(None) => mount_new("tmpfs", &mount_point(path, true)?, "mode=700"),
        Access::Hidden if is_folder => mount_new("tmpfs", &mount_point(path, true)?, "mode=755"),
        // A device cannot be opened at all, once its mount forbids devices.
        Access::Hidden if below(NEW, path).exists() => {
            bind(&below(OLD, "/dev/null"), &mount_point(path, false)?)
        }
        Access::Hidden => Ok(()),
    }
}

/// Makes `path` in the new root. An earlier command may have left a link on the way, in its own /tmp.
fn mount_point(path: &Path, is_folder: bool) -> Result<PathBuf> {
    let steps: Vec<&Path> = path.ancestors().collect();
    for step in steps.into_iter().rev() {
        let place = below(NEW, step);
        match place.symlink_metadata() {
            Ok(found) => ensure!(!found.is_symlink(), "{} has become a link", step.display()),
            Err(_) if is_folder || step != path => fs::create_dir(place)?,
            Err(_) => drop(File::create_new(place)?),
        }
    }
    Ok(below(NEW, path))
}

/// Root may write these as their owner, with no capability.
fn cover_kernel_settings() -> Result<()> {
    for entry in fs::read_dir("/proc")?.flatten() {
        if entry.file_name() != "1" && !entry.path().is_symlink() {
            bind(&entry.path(), &entry.path())?;
        }
    }
    Ok(())
}

/// A bind mount brings along the mounts below it, and each has flags of its own.
fn make_read_only(view: &View) -> Result<()> {
    let mounts = fs::read("/proc/self/mountinfo")?;
    let points =
        mounts.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(4));
    for point in points.map(unescape) {
        let access = view.access_to(&point);
        let is_ours = point == Path::new("/proc") || point == Path::new("/dev/pts");
        if is_ours || matches!(access, Some(Access::Write | Access::Replaced(_))) {
            continue;
        }
        // What we cannot reach, the job cannot either.
        let Ok(now) = rustix::fs::statvfs(&point) else { continue };
        // A user namespace may not lift these.
        let kept =
            MsFlags::from_bits_truncate(now.f_flag.bits() as _) & (MsFlags::MS_NODEV | MsFlags::MS_NOEXEC);
        let mut flags =
            kept | MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID;
        if access == Some(&Access::Hidden) {
            flags |= MsFlags::MS_NODEV;
        }
        match mount(NONE, &point, NONE, flags, NONE) {
            // Another mount covers it.
            Ok(()) | Err(Errno::EINVAL) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot protect {}", point.display())),
        }
    }
    Ok(())
}

/// The kernel writes a space in a mount's path as `\040`, and so on.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| (byte << 3) | (digit & 7)));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

fn below(root: &str, path: impl AsRef<Path>) -> PathBuf {
    Path::new(root).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    Ok(mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

fn mount_new(kind: &str, target: &Path, options: &str) -> Result<()> {
    let flags = match kind {
        "devpts" => MsFlags::MS_NOEXEC,
        "proc" => MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
        _ => MsFlags::MS_NODEV,
    };
    mount(Some(kind), target, Some(kind), flags | MsFlags::MS_NOSUID, Some(options))
        .with_context(|| format!("cannot mount a {kind}"))
}
