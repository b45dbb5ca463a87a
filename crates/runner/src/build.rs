//! The build steps: the only place that secrets reach.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use pacegate_plan::config::RelativePath;

use crate::cargo_settings::rustup_home;
use crate::linux::COMPLAINT_BYTES;
use crate::order::Order;
use crate::shell::Shell;
use crate::{Halt, JOB_LOG, Job};

/// Without secrets, so that it can go in the manifest. `HOME` is the operator's only for a job that has all
/// of the operator's rights.
pub(crate) fn environment(job: &Job) -> BTreeMap<String, String> {
    let mut env = job.inherited(&["PATH", "HOME", "USER", "LANG", "CARGO_HOME", "RUSTUP_HOME"]);
    let mut set = |name: &str, path: &Path| env.insert(name.to_owned(), path.display().to_string());
    if let Some(handover) = job.handover() {
        set("HOME", &handover.home);
        match &handover.sandbox {
            // In /tmp, what a build leaves could be read by the next project's.
            None => drop(set("TMPDIR", job.scratch)),
            Some(sandbox) => {
                if let Some(toolchains) =
                    rustup_home().filter(|folder| job.machine.user.act(|| folder.is_dir()))
                {
                    set("RUSTUP_HOME", &toolchains);
                }
                // The operator's holds credentials. Cargo then makes another in the job's home.
                env.retain(|name, folder| name != "CARGO_HOME" || sandbox.can_write(folder.as_ref()));
                if job.machine.user.uid() == 0 {
                    // As root, tar gives files their owners, which takes a capability.
                    env.insert("TAR_OPTIONS".to_owned(), "--no-same-owner".to_owned());
                }
            }
        }
    }
    env.extend(job.plan.build.env.clone());
    env.extend(job.provided.variables.clone());
    env
}

pub(crate) fn run(job: &Job, tree: &Path, shell: &Shell) -> Result<()> {
    let (build, artifacts) = (&job.plan.build, job.artifacts);
    let mut env = environment(job);
    env.extend(job.provided.secrets.clone());
    let started = Instant::now();
    let built = build.steps.iter().zip(1..).try_for_each(|(step, number)| {
        artifacts.log(&format!("$ {}", step.words().join(" ")));
        let order = Order {
            command: step.words().to_vec(),
            cwd: working_folder(tree, build.cwd.as_ref()),
            env: env.clone(),
            log: artifacts.path(JOB_LOG),
            timeout_seconds: Some((build.timeout_seconds() - started.elapsed().as_secs_f64()).max(0.0)),
            ..Order::default()
        };
        let logged = || artifacts.path(JOB_LOG).metadata().map_or(0, |log| log.len());
        let before = logged();
        let ran = shell.require(&format!("the build failed: step {number} (`{}`)", step.words()[0]), order);
        let output =
            artifacts.log_tail(logged().saturating_sub(before).min(COMPLAINT_BYTES)).unwrap_or_default();
        // A program that is closed to jobs prints nothing, and our own error names it.
        let error = ran.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default();
        job.log_refusals(shell, &format!("{output}\n{error}"));
        ran
    });
    if shell.sandbox.is_some() && built.as_ref().is_err_and(|error| !error.is::<Halt>()) {
        artifacts.log(
            "The build ran confined to its tree, its own home and /tmp, and the system's tools. If it needs \
             another folder, the host's --job-read or --job-write opens it",
        );
    }
    artifacts.keep_matching(tree, &build.artifacts, "build", shell);
    built
}

pub(crate) fn working_folder(tree: &Path, cwd: Option<&RelativePath>) -> PathBuf {
    cwd.map_or_else(|| tree.to_owned(), |cwd| tree.join(cwd.as_str()))
}
