//! The build steps: the only place that secrets reach.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use pacegate_core::config::RelativePath;

use crate::shell::Shell;
use crate::supervisor::Order;
use crate::{JOB_LOG, Job};

/// Without secrets, so that it can go in the manifest. Unless the job has a user of its own, `HOME` is the
/// operator's, where toolchains live.
pub(crate) fn environment(job: &Job) -> BTreeMap<String, String> {
    let mut env = job.inherited(&["PATH", "HOME", "USER", "LANG", "CARGO_HOME", "RUSTUP_HOME"]);
    env.extend(job.handover().map(|handover| ("HOME".to_owned(), handover.home.display().to_string())));
    // In /tmp, what a build leaves could be read by the next project's.
    env.extend(job.handover().map(|_| ("TMPDIR".to_owned(), job.scratch.display().to_string())));
    env.extend(job.plan.build.env.clone());
    env.extend(job.provided.variables.clone());
    env
}

pub(crate) fn run(job: &Job, tree: &Path, shell: &Shell) -> Result<()> {
    let (build, evidence) = (&job.plan.build, job.evidence);
    let mut env = environment(job);
    env.extend(job.provided.secrets.clone());
    let started = Instant::now();
    let built = build.steps.iter().zip(1..).try_for_each(|(step, number)| {
        evidence.log(&format!("$ {}", step.words().join(" ")));
        let order = Order {
            command: step.words().to_vec(),
            cwd: working_folder(tree, build.cwd.as_ref()),
            env: env.clone(),
            log: evidence.path(JOB_LOG),
            timeout_seconds: Some((build.timeout_seconds() - started.elapsed().as_secs_f64()).max(0.0)),
            ..Order::default()
        };
        shell.require(&format!("the build failed: step {number} (`{}`)", step.words()[0]), order)
    });
    evidence.keep_matching(tree, &build.artifacts, "build", shell);
    built
}

pub(crate) fn working_folder(tree: &Path, cwd: Option<&RelativePath>) -> PathBuf {
    cwd.map_or_else(|| tree.to_owned(), |cwd| tree.join(cwd.as_str()))
}
