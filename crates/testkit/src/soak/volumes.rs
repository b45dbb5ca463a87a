//! Small disks of the soak's own, in a mount namespace that ends with it.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Process, is_root};

pub(super) const OF_POSTGRES: &str = "postgres-disk";
pub(super) const OF_AGENT: &str = "agent-disk";

pub(super) struct Volumes {
    holder: Process,
    folder: PathBuf,
}

impl Volumes {
    pub(super) fn mount_in(folder: &Path) -> Self {
        let script = format!(
            "mkdir {OF_POSTGRES} {OF_AGENT} && mount -t tmpfs -o size=384m none {OF_POSTGRES} \
             && mount -t tmpfs -o size=64m none {OF_AGENT} && echo && exec cat"
        );
        let mut unshare = Command::new("unshare");
        unshare.args((!is_root()).then_some("--map-root-user")).args(["--mount", "sh", "-c", &script]);
        let mut holder = Process(
            unshare.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(),
        );
        holder.0.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the soak needs a mount namespace");
        Self { holder, folder: folder.to_owned() }
    }

    /// As we reach it from outside.
    pub(super) fn path(&self, volume: &str) -> PathBuf {
        format!("/proc/{}/root{}/{volume}", self.holder.0.id(), self.folder.display()).into()
    }

    /// The same command, inside.
    pub(super) fn enter(&self, command: &Command) -> Command {
        let mut inside = Command::new("nsenter");
        inside.args((!is_root()).then_some(["--user", "--preserve-credentials"]).into_iter().flatten());
        inside.args(["--mount", "--wd", "--target", &self.holder.0.id().to_string()]);
        inside.arg(command.get_program()).args(command.get_args()).env_clear();
        inside.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        inside
    }

    pub(super) fn fill(&self, volume: &str) {
        let mut ballast =
            fs::File::options().create(true).append(true).open(self.path(volume).join("ballast")).unwrap();
        let full = std::io::copy(&mut std::io::repeat(0).take(1 << 30), &mut ballast).unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    }

    pub(super) fn free(&self, volume: &str) {
        fs::remove_file(self.path(volume).join("ballast")).ok();
    }
}
