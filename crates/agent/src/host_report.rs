//! Tells the server what this host is, and whether it is fit to measure.

use std::time::{Duration, Instant};

use anyhow::Result;
use pacegate_api::agent::{CalibrationReport, HostReport};
use pacegate_api::{ClientError, Host};
use pacegate_hardware::profile::Qualification;
use pacegate_hardware::timeline::Start;
use pacegate_runner::{Cancel, MachineLock, Settling, missing_programs};

use crate::{Agent, CALL_PATIENCE, operator};

/// How long our own work shows in the one-minute load average.
const LOAD_MEMORY: Duration = Duration::from_secs(240);
const MAX_MISSING_TOOLS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    Idle,
    /// What the machine is doing now is left to the quiet start, which waits for it.
    JobsTurn,
}

impl Agent {
    /// Takes the lock as proof that probing disturbs no run.
    pub(crate) fn report(
        &mut self,
        _lock: &MachineLock,
        moment: Moment,
    ) -> Result<(Qualification, Host), ClientError> {
        let rules = &self.options.rules;
        let mut qualification = if self.options.is_builder {
            Qualification::of_builder(self.display.machine.inventory(), rules)
        } else {
            self.display.revive(rules.base);
            rules.qualify(self.display.machine.fingerprint())
        };
        let machine = &self.display.machine;
        // The operator's mistake must stop the host, and not fail every job in the queue.
        qualification
            .fail(operator::read(&self.options.projects_file).err().map(|error| format!("{error:#}")));
        if let Some(workspace) = &self.workspace {
            let private =
                [&self.options.data, &self.options.projects_file].into_iter().chain(&self.options.token_file);
            qualification.fail(workspace.check(private).err().map(|error| format!("{error:#}")));
            qualification.fail(self.display.access_failure());
        }
        qualification.fail(self.disk_failure());
        let sandbox = self.options.policy.sandbox(machine);
        qualification.fail(sandbox.as_ref().err().map(|error| format!("{error:#}")));
        self.sandbox = sandbox.ok().flatten();
        if moment == Moment::Idle && qualification.qualified {
            let worked_lately = self.worked_at.is_some_and(|then| then.elapsed() < LOAD_MEMORY);
            qualification.fail(machine.live_failures(rules, worked_lately));
        }
        self.missing_tools = missing_programs(self.missing_tools.clone());
        let report = HostReport {
            identity: self.identity.clone(),
            labels: self.options.labels.clone(),
            agent_version: env!("CARGO_PKG_VERSION").to_owned(),
            missing_tools: self.missing_tools.clone(),
            is_builder: self.options.is_builder,
            moves_builds: true,
            qualification,
        };
        let host = self.options.client.with_patience(CALL_PATIENCE).post("agent/reports", &report)?;
        self.next_probe =
            Instant::now() + Duration::from_secs(if report.qualification.qualified { 300 } else { 10 });
        self.log_health(&host);
        Ok((report.qualification, host))
    }

    pub(crate) fn qualify(&mut self, lock: &MachineLock) -> Result<()> {
        let settling = Settling {
            machine: &self.display.machine,
            rules: &self.options.rules,
            cancel: &Cancel::default(),
        };
        let is_measuring = !self.options.is_builder;
        let _quiet = is_measuring.then(|| settling.wait(Start::BetweenRuns, 0.0, |_| {})).transpose()?;
        if self.report(lock, Moment::Idle)?.0.qualified {
            let calibrated = is_measuring.then(|| self.display.machine.calibrate(&self.options.rules));
            let (figures, failures) = calibrated.map(|it| (it.calibration, it.failures)).unwrap_or_default();
            let report = CalibrationReport { identity: self.identity.clone(), figures, failures };
            let host =
                self.options.client.with_patience(CALL_PATIENCE).post("agent/calibrations", &report)?;
            self.log_health(&host);
        }
        Ok(())
    }

    /// The next report says which of them are missing.
    pub(crate) fn look_for(&mut self, tools: &[String]) {
        self.missing_tools.retain(|tool| !tools.contains(tool));
        self.missing_tools.splice(0..0, missing_programs(tools.to_vec()));
        self.missing_tools.truncate(MAX_MISSING_TOOLS);
    }

    pub(crate) fn is_report_due(&self) -> bool {
        Instant::now() >= self.next_probe
            || missing_programs(self.missing_tools.clone()) != self.missing_tools
    }

    fn log_health(&mut self, host: &Host) {
        if self.health.replace(host.health) != Some(host.health) {
            tracing::info!(host = host.name, health = %host.health, "{}", host.why_not().first().map_or("ready for jobs", String::as_str));
            host.failures.iter().skip(1).for_each(|failure| tracing::warn!("also: {failure}"));
        }
    }
}
