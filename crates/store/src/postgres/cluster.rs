//! The private Postgres cluster of `pacegate up`, reachable only through a Unix socket in its folder.
//!
//! Postgres and its clients name the folder through an open descriptor, as `/proc/…/fd/N`. That fits
//! the 107 bytes of a socket path however deep the folder lies, and lets the unprivileged user that
//! stands in for root reach a folder below one that only root may enter.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags};

use super::programs;

const SUPERUSER: &str = "pacegate";
const VERSION_FILE: &str = "data/PG_VERSION";

pub struct PrivateCluster {
    path: PathBuf,
    folder: File,
    programs: PathBuf,
    /// The user and group to run as, since Postgres refuses to run as root.
    owner: Option<(u32, u32)>,
}

impl PrivateCluster {
    /// Creates the cluster if need be, and starts it unless a killed daemon left it running.
    pub fn start(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let cluster = Self::at(path)?;
        // Not through a link, which could lead root anywhere.
        if let Ok(folder) =
            rustix::fs::open(path, OFlags::NOFOLLOW | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        {
            rustix::fs::fchmod(&folder, Mode::RWXU)?;
            fchown(&folder, cluster.owner.map(|(user, _)| user), cluster.owner.map(|(_, group)| group))?;
        }
        if !Self::exists(path) {
            cluster.create()?;
        }
        cluster.ensure_running()?;
        Ok(cluster)
    }

    /// Starts nothing, for one that a daemon is running.
    pub fn at(path: &Path) -> Result<Self> {
        let folder = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let owner = rustix::process::geteuid().is_root().then(|| unprivileged_user(path)).transpose()?;
        Ok(Self { path: path.to_owned(), folder, programs: Self::programs_for(path)?, owner })
    }

    pub fn exists(path: &Path) -> bool {
        path.join(VERSION_FILE).exists()
    }

    /// The folder of the server's programs: those of an existing cluster's version, else the newest.
    pub fn programs_for(path: &Path) -> Result<PathBuf> {
        let version = fs::read_to_string(path.join(VERSION_FILE)).ok();
        let version = version.as_deref().map(str::trim);
        let mut installed = programs::installed("postgres");
        installed.retain(|(major, _)| version.is_none_or(|version| version == major.to_string()));
        match (installed.pop(), version) {
            (Some((_, folder)), _) => Ok(folder),
            (None, Some(version)) => {
                bail!("this data folder needs PostgreSQL {version}, which is not installed")
            }
            (None, None) => {
                bail!("PostgreSQL's server is not installed; install `postgresql`, or set DATABASE_URL")
            }
        }
    }

    /// Good for as long as this value lives.
    pub fn url(&self) -> String {
        let socket_folder = format!("/proc/{}/fd/{}", std::process::id(), self.folder.as_raw_fd());
        format!("postgres:///postgres?host={socket_folder}&port=5432&user={SUPERUSER}&sslmode=disable")
    }

    pub fn ensure_running(&self) -> Result<()> {
        let is_ready = || {
            self.run("pg_isready", &["--host=@", "--port=5432", "--username", SUPERUSER, "--dbname=postgres"])
                .is_ok()
        };
        if is_ready() {
            return Ok(());
        }
        tracing::info!("starting Postgres");
        // It may be halfway up or down.
        self.stop().ok();
        // A game may be running beside it, so its own background processes wake rarely. Commits flush the log themselves.
        let settings = "-c listen_addresses='' -c unix_socket_directories=@ -c port=5432 -c jit=off \
                        -c autovacuum_naptime=30min -c bgwriter_delay=10s -c wal_writer_delay=10s";
        self.run(
            "pg_ctl",
            &["start", "--wait", "--timeout=600", "--pgdata=@/data", "--log=@/postgres.log", "-o", settings],
        )
        .with_context(|| format!("Postgres did not start; see {}", self.path.join("postgres.log").display()))
    }

    /// Costs next to nothing, unlike a query.
    pub fn has_ended(&self) -> bool {
        let pid_file = fs::read_to_string(self.path.join("data/postmaster.pid")).unwrap_or_default();
        let command = fs::read(format!("/proc/{}/cmdline", pid_file.lines().next().unwrap_or("none")));
        command.unwrap_or_default().is_empty()
    }

    pub fn stop(&self) -> Result<()> {
        self.run("pg_ctl", &["stop", "--wait", "--mode=fast", "--pgdata=@/data"])
    }

    /// Made under another name first, so that a crash cannot leave half a cluster.
    fn create(&self) -> Result<()> {
        fs::remove_dir_all(self.path.join("new")).ok();
        let settings =
            ["--auth=trust", "--encoding=UTF8", "--locale=C", "--username", SUPERUSER, "--pgdata=@/new"];
        self.run("initdb", &settings)?;
        Ok(fs::rename(self.path.join("new"), self.path.join("data"))?)
    }

    /// `@` in an argument stands for the cluster's folder.
    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        // Unlike the original, a duplicate stays open across `exec`.
        let inherited = rustix::io::dup(&self.folder)?;
        let folder = format!("/proc/self/fd/{}", inherited.as_raw_fd());
        let mut command = Command::new(self.programs.join(program));
        command.args(arguments.iter().map(|argument| argument.replace('@', &folder)));
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").stdin(Stdio::null());
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        let output = command.output().with_context(|| format!("cannot run {program}"))?;
        ensure!(
            output.status.success(),
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }
}

/// Whoever owns the cluster or the data folder, so that root's backup leaves a service's files its own.
fn unprivileged_user(cluster: &Path) -> Result<(u32, u32)> {
    if let Some(owned) =
        cluster.ancestors().take(2).flat_map(fs::symlink_metadata).find(|folder| folder.uid() != 0)
    {
        return Ok((owned.uid(), owned.gid()));
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| nix::unistd::User::from_name(name).ok()?);
    let user = user.context("Postgres cannot run as root, and there is no user `postgres` or `nobody`")?;
    Ok((user.uid.as_raw(), user.gid.as_raw()))
}
