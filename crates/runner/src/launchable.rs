//! Whether a build from another host can start on this one. If it cannot, that is no crash of the game's.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pacegate_frames::text::excerpt;
use pacegate_plan::plan::PlannedScenario;

use crate::Job;
use crate::build::working_folder;
use crate::order::Order;
use crate::shell::Shell;

const PATIENCE_SECONDS: f64 = 60.0;

pub(crate) fn check(job: &Job, scenario: &PlannedScenario, tree: &Path, shell: &Shell) -> Result<()> {
    let (name, word) = (&scenario.name, &scenario.command.words()[0]);
    let advice = if job.plan.supplied_build.is_some() { "" } else { "; add it to `outputs` in [build]" };
    let cwd = working_folder(tree, scenario.cwd.as_ref());
    ensure!(shell.user.act(|| cwd.is_dir()), "the build lacks the `cwd` of scenario `{name}`{advice}");
    let has_placeholder =
        [word].into_iter().chain(scenario.env.get("LD_LIBRARY_PATH")).any(|it| it.contains('{'));
    if has_placeholder || !word.contains('/') || word.starts_with('/') {
        return Ok(());
    }
    let program = shell.user.act(|| which::which_in(word, None::<&str>, &cwd)).ok();
    let program = program
        .with_context(|| format!("the build has no program `{word}` for scenario `{name}`{advice}"))?;

    let log = tempfile::NamedTempFile::new()?;
    let mut order = Order::for_tool(["ldd", &*program.to_string_lossy()], log.path());
    order.env.extend(
        scenario
            .env
            .iter()
            .chain(&job.provided.variables)
            .filter(|it| it.0 == "LD_LIBRARY_PATH")
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    // It fails for a script or a static program, which need no library.
    shell.require("`ldd`", Order { cwd, timeout_seconds: Some(PATIENCE_SECONDS), ..order }).ok();
    shell.cancel.check()?;
    let output = fs::read(log.path())?;
    if let Some(lack) = first_lack(&String::from_utf8_lossy(&output)) {
        bail!(
            "`{word}` cannot start on this host ({}); put its libraries in the build and find them by $ORIGIN, or \
             install them here, and build on a system that is no newer than this one",
            excerpt(lack, 200)
        );
    }
    Ok(())
}

fn first_lack(output: &str) -> Option<&str> {
    let is_lack = |line: &&str| {
        line.ends_with("=> not found") || (line.contains(": version `") && line.contains("' not found"))
    };
    let line = output.lines().find(is_lack)?;
    line.split(" (required by").next()?.rsplit(": ").next().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::first_lack;

    #[test]
    fn a_missing_library_or_version_is_picked_out() {
        let found =
            "\tlibc.so.6 => /lib/libc.so.6 (0x7f00)\n./game: /lib/libc.so.6: weak version `X' not found\n";
        assert_eq!(first_lack(found), None);
        assert_eq!(first_lack("\tlibengine.so => not found\n"), Some("libengine.so => not found"));
        let newer = "./game: /lib/libc.so.6: version `GLIBC_2.38' not found (required by ./game)";
        assert_eq!(first_lack(newer), Some("version `GLIBC_2.38' not found"));
    }
}
