//! The build steps: the only place that secrets reach.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use pacegate_core::config::{Build, RelativePath};

use crate::shell::{Shell, inherited};
use crate::supervisor::Order;
use crate::{Evidence, JOB_LOG, Provided};

/// Without secrets, so that it can go in the manifest. `HOME` is the operator's, where toolchains live.
pub(crate) fn environment(build: &Build, provided: &Provided) -> BTreeMap<String, String> {
    let mut env = inherited(&["PATH", "HOME", "USER", "LANG", "CARGO_HOME", "RUSTUP_HOME"]);
    env.extend(build.env.clone());
    env.extend(provided.variables.clone());
    env
}

pub(crate) fn run(
    build: &Build,
    tree: &Path,
    provided: &Provided,
    shell: &Shell,
    evidence: &Evidence,
) -> Result<()> {
    let mut env = environment(build, provided);
    env.extend(provided.secrets.clone());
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
    evidence.keep_matching(tree, &build.artifacts, "build", &shell.masked);
    built
}

pub(crate) fn working_folder(tree: &Path, cwd: Option<&RelativePath>) -> PathBuf {
    cwd.map_or_else(|| tree.to_owned(), |cwd| tree.join(cwd.as_str()))
}
