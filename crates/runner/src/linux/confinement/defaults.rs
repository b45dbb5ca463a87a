//! What every job may use: the system, the GPU, the display, and the toolchains on our `PATH`.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pacegate_host::Machine;
use walkdir::WalkDir;

use crate::linux::sandbox::Access;

const SYSTEM: &str = "/usr /bin /sbin /lib* /etc /opt /sys /snap /nix/store /gnu/store /run/current-system \
                      /run/opengl-driver* /run/udev/data /var/cache/fontconfig /etc/resolv.conf";
/// Of these a job gets only what every user may read, even if it runs as root.
const SETTINGS: [&str; 2] = ["/etc", "/usr/local/etc"];
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ntsync \
                       /dev/dri /dev/kfd /dev/dxg /dev/mali* /dev/udmabuf /dev/dma_heap \
                       /dev/nvidia* /dev/nvhost* /dev/nvmap /dev/nvgpu \
                       /var/run/nvidia-persistenced /var/run/nvidia-xdriver-*";
/// What lies beside a toolchain's `bin`. Its settings and credentials lie there too, under other names.
const TOOLCHAIN_PARTS: &str =
    "bin lib lib32 lib64 libexec include share plugins pyenv.d pyvenv.cfg version versions";

pub(super) fn rules(machine: &Machine) -> Vec<(PathBuf, Access)> {
    let each =
        |paths: Vec<PathBuf>, access: Access| paths.into_iter().map(move |path| (path, access.clone()));
    let session = &machine.session;
    let own = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from).into_iter().chain(session.runtime_folder());
    let path = env::var_os("PATH").unwrap_or_default();
    each(own.collect(), Access::Replaced(None))
        .chain(each(matching(SYSTEM), Access::Read))
        .chain(each(toolchains(env::split_paths(&path), env::home_dir().as_deref()), Access::Read))
        .chain(each(crate::cargo_settings::rustup_home().into_iter().collect(), Access::Read))
        .chain(each(SETTINGS.into_iter().flat_map(closed_to_others).collect(), Access::Hidden))
        .chain(each(matching(DEVICES), Access::Use))
        .chain(each(session.sockets(), Access::Use))
        .chain(each(session.env.get("XAUTHORITY").map(PathBuf::from).into_iter().collect(), Access::Read))
        .collect()
}

fn matching(patterns: &str) -> Vec<PathBuf> {
    patterns.split_whitespace().flat_map(glob::glob).flatten().flatten().collect()
}

fn closed_to_others(folder: &str) -> Vec<PathBuf> {
    let (mut closed, mut entries) = (Vec::new(), WalkDir::new(folder).into_iter());
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let needed = if entry.file_type().is_dir() { 0o001 } else { 0o004 };
        if entry.metadata().is_ok_and(|it| it.mode() & needed == 0) {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            closed.push(entry.into_path());
        }
    }
    closed
}

/// The folders of `search_path`, those that their links lead to, and the rest of each toolchain.
fn toolchains(search_path: impl Iterator<Item = PathBuf>, home: Option<&Path>) -> Vec<PathBuf> {
    let system = matching(SYSTEM);
    let is_elsewhere = |folder: &PathBuf| !system.iter().any(|it| folder.starts_with(it));
    let mut folders: BTreeSet<PathBuf> = search_path.filter(|folder| folder.is_absolute()).collect();
    let programs = folders.iter().filter(|it| is_elsewhere(it)).flat_map(fs::read_dir).flatten().flatten();
    let linked: Vec<PathBuf> = programs
        .filter(|program| program.file_type().is_ok_and(|kind| kind.is_symlink()))
        .flat_map(|link| link.path().canonicalize())
        .collect();
    folders
        .extend(linked.iter().flat_map(|it| it.parent()).filter(|it| it.ends_with("bin")).map(PathBuf::from));

    let holds_home = |folder: &Path| home.is_some_and(|home| home.starts_with(folder));
    let mut opened: Vec<PathBuf> = linked.into_iter().filter(|program| program.is_file()).collect();
    for folder in folders.into_iter().filter(|folder| is_elsewhere(folder) && !holds_home(folder)) {
        let is_toolchain = folder.ends_with("bin") || folder.ends_with("shims");
        if let Some(prefix) = folder.parent().filter(|prefix| is_toolchain && !holds_home(prefix)) {
            let parts = TOOLCHAIN_PARTS.split(' ').map(|part| prefix.join(part));
            // That one is the user's data, with the keyring in it.
            opened.extend(parts.filter(|part| part.exists() && !part.ends_with(".local/share")));
        }
        opened.push(folder);
    }
    opened
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_not_every_user_may_read_are_found() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("keys")).unwrap();
        for (name, mode) in
            [("", 0o755), ("keys", 0o750), ("keys/host", 0o600), ("hosts", 0o644), ("shadow", 0o640)]
        {
            let path = folder.path().join(name);
            if !path.is_dir() {
                fs::write(&path, "").unwrap();
            }
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
        }
        let closed = BTreeSet::from_iter(closed_to_others(folder.path().to_str().unwrap()));
        assert_eq!(closed, ["keys", "shadow"].map(|name| folder.path().join(name)).into());
    }

    #[test]
    fn toolchains_in_a_home_are_opened_without_their_credentials() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let files = ".cargo/bin/cargo .cargo/credentials.toml .local/bin/tool .local/lib/python .local/share/keyring \
                     .local/pipx/meson/bin/meson .local/pipx/meson/lib/python bin/script lib/diary";
        for file in files.split_whitespace().map(|file| home.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, "")).unwrap();
        }
        std::os::unix::fs::symlink("../pipx/meson/bin/meson", home.join(".local/bin/meson")).unwrap();
        let path = [".cargo/bin", ".local/bin", "bin", ""].map(|folder| home.join(folder));

        let opened = toolchains(path.into_iter().chain([".".into(), "/".into()]), Some(&home));
        let is_closed = |file: &&str| !opened.iter().any(|it| home.join(file).starts_with(it));
        let closed: Vec<&str> = files.split_whitespace().filter(is_closed).collect();
        assert_eq!(closed, [".cargo/credentials.toml", ".local/share/keyring", "lib/diary"]);
    }
}
