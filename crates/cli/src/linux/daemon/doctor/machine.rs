//! What a daemon needs of this machine.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use pacegate_runner::{Display, MachineLock};
use pacegate_store::postgres::cluster::PrivateCluster;
use pacegate_store::postgres::programs;
use pacegate_store::schema;
use rustix::fs::Access;

use super::{Doctor, Findings, Part};
use crate::linux::settings::is_open_to_all;

const LEAST_FREE_MIB: f64 = 1024.0;
const SECRET_FILES: [&str; 4] = ["admin.token", "agent.token", "webhook.secret", "projects.toml"];

pub(super) fn check(doctor: &Doctor, found: &mut Findings) {
    let git = which::which("git").ok().context("git is missing; install `git`");
    found.require("programs", git.map(|path| path.display().to_string()));
    if doctor.measures() && which::which("git-lfs").is_err() {
        let advice = "git-lfs is missing; install `git-lfs` for repositories with LFS files";
        found.warn("programs", advice);
    }
    let data = &doctor.server.database.data;
    found.require("data folder", data_folder(data));
    let secrets = SECRET_FILES.map(|name| data.join(name));
    let named =
        doctor.server.secret_files().chain(&doctor.host.projects_file).chain(&doctor.connection.token_file);
    for file in secrets.iter().chain(named).filter(|file| is_open_to_all(file)) {
        found.problem("secrets", format!("any user can read {0}; run `chmod o-rwx {0}`", file.display()));
    }
    if doctor.serves() {
        found.require(
            "secrets",
            doctor.server.check_secrets().map(|()| "every file that is named can be read".into()),
        );
        found.require("database", database(doctor));
        if programs::installed("pg_dump").is_empty() {
            found.warn("backups", "pg_dump is missing; install `postgresql-client`");
        }
    }
    if doctor.measures()
        && let Err(error) = host(doctor, found)
    {
        found.require("host", Err(error));
    }
}

fn data_folder(data: &Path) -> Result<String> {
    let data = std::path::absolute(data)?;
    let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(&data);
    ensure!(
        nearest.is_dir() && rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok(),
        "this user cannot write to the folder {}; run as the service's user, or choose another --data",
        nearest.display()
    );
    let free = pacegate_host::free_mib(nearest).map_err(anyhow::Error::msg)?;
    let told = format!("{} has {} free", data.display(), ByteSize::mib(free as u64));
    ensure!(free >= LEAST_FREE_MIB, "{told}; free some space, or lower --keep-artifacts and --max-cache");
    Ok(told)
}

fn database(doctor: &Doctor) -> Result<String> {
    let database = &doctor.server.database;
    let Some(url) = database.external_url()? else {
        ensure!(doctor.part == Part::Up, "a server needs DATABASE_URL or --database-url-file");
        let programs = PrivateCluster::programs_for(&database.cluster_folder())?;
        return Ok(format!("a private cluster, run by {}", programs.display()));
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let db = pacegate_store::open(&url).await.context("check the URL, and that Postgres is running")?;
        Ok(match schema::version(&db).await? {
            Some(version) if version > schema::own_version() => bail!(schema::NEWER),
            Some(version) if version == schema::own_version() => {
                "Postgres answers, and is up to date".to_owned()
            }
            _ => "Postgres answers, and the next start migrates it".to_owned(),
        })
    })
}

fn host(doctor: &Doctor, found: &mut Findings) -> Result<()> {
    let rules = doctor.host.profile.rules()?;
    let user = doctor.host.job_user();
    match (&doctor.host.job_user, &user) {
        (None, _) => {}
        (Some(name), Ok(_)) => found.ok("job user", format!("jobs run as `{name}`")),
        (Some(_), Err(error)) => found.problem("job user", error.to_string()),
    }
    match pacegate_runner::probe_sampling() {
        None => found.ok("stacks", "running and waiting threads can be sampled"),
        Some(gap) => found.warn("stacks", format!("{gap} {}", gap.remedy().unwrap_or_default())),
    }
    let Some(_lock) = MachineLock::try_acquire()? else {
        found.warn("host", "not probed, since a job is running; try again afterwards");
        return Ok(());
    };
    let user = user.unwrap_or_default();
    let display = if doctor.host.builder { Display::none(user) } else { Display::open_for(user, rules.base) };
    match doctor.host.policy().sandbox(&display.machine) {
        Ok(Some(sandbox)) => found.ok("confinement", format!("by {}", sandbox.method())),
        Ok(None) => found.warn("confinement", "it is off, so jobs reach all that their user can"),
        Err(error) => found.problem("confinement", format!("{error:#}")),
    }
    if doctor.host.builder {
        found.ok("host", "it only builds, and so needs no display");
        return Ok(());
    }
    let mut host = rules.qualify(display.machine.fingerprint());
    host.fail(display.access_failure());
    host.failures.iter().for_each(|failure| found.problem("host", failure));
    if host.qualified {
        found.ok("host", format!("it suits profile `{}`; `pacegate host check` also calibrates", rules.name));
    }
    Ok(())
}
