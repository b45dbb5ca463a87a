//! Which host makes a job's stored builds, and when a host may measure them.
//!
//! Only a builder can tell which tools and variables it would build with. So a build that is stored already is put to
//! the host that made it, if that is idle. Otherwise it is taken as it is, unless that host has since built with other tools.

#[cfg(test)]
mod tests;

use pacegate_hardware::fingerprint::{Fingerprint, facts};
use pacegate_hardware::needs::{Needs, Offer};

use crate::ids::BuildId;

/// The facts that a build's toolchain has besides the versions of the project's tools.
pub mod toolchain {
    pub const ARCHITECTURE: &str = "build architecture";
    pub const OS: &str = "build os";
    pub const VARIABLES: &str = "build variables";
}

/// A queued job that measures stored builds.
#[derive(Debug, Clone, Default)]
pub struct Demand {
    pub needs: Needs,
    /// No other host may measure it.
    pub only_host: Option<String>,
    /// The commit's, and then any baseline's.
    pub sides: Vec<Supply>,
}

/// What there is of one commit's build.
#[derive(Debug, Clone, Default)]
pub struct Supply {
    /// It cannot be made again.
    pub is_supplied: bool,
    /// For another job, at this moment.
    pub is_being_made: bool,
    /// The builds that the store has of this recipe, the newest first.
    pub stored: Vec<Stored>,
}

#[derive(Debug, Clone, Default)]
pub struct Stored {
    pub id: BuildId,
    /// It was made or supplied for this very job.
    pub is_own: bool,
    /// Empty for a supplied build.
    pub toolchain: Fingerprint,
    /// That of the project's latest build on the same host, leaving out those of forks.
    pub latest_toolchain: Fingerprint,
    /// The host that made it, unless a builder has checked it since the job was requested.
    pub unchecked_on: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub offer: Offer<'a>,
    /// It is drained, or its token is revoked, so waiting for it is no use.
    pub is_retired: bool,
    pub is_qualified: bool,
    pub is_busy: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    Build,
    /// One for each of the sides.
    Measure(Vec<BuildId>),
}

impl Demand {
    /// What `host`, which is one of `lab` and asks for work, can do for the job now.
    pub fn task_for(&self, host: &Candidate, lab: &[Candidate]) -> Option<Task> {
        let builders = self.builders(lab);
        let can_build = |name: &str| builders.iter().any(|it| it.name == name && self.is_ready_to_build(it));
        let Some(builds) = self.builds_for(host) else {
            let is_wanted = !self.is_built(lab) && !self.sides.iter().any(|side| side.is_supplied);
            let is_free = !self.sides.iter().any(|side| side.is_being_made);
            return (is_wanted && is_free && can_build(host.name)).then_some(Task::Build);
        };
        let is_idle = |name: &str| lab.iter().any(|it| it.name == name && !it.is_busy);
        let mut makers = builds.iter().filter(|it| !it.is_own).filter_map(|it| it.unchecked_on.as_deref());
        match makers.find(|name| can_build(name) && is_idle(name)) {
            Some(maker) => (maker == host.name).then_some(Task::Build),
            None => self.may_measure(host).then(|| Task::Measure(builds.iter().map(|it| it.id).collect())),
        }
    }

    /// Whether some host that could measure the job has all that it needs in the store.
    pub fn is_built(&self, lab: &[Candidate]) -> bool {
        self.rigs(lab).into_iter().any(|host| self.builds_for(host).is_some())
    }

    pub fn has_lost_supplied_build(&self) -> bool {
        self.sides.iter().any(|side| side.is_supplied && side.stored.is_empty())
    }

    /// The hosts that would build it, in service or not. Those that measure it do so only if no builder has their
    /// architecture: one that is away for a while is waited for.
    pub fn builders<'l, 'a>(&self, lab: &'l [Candidate<'a>]) -> Vec<&'l Candidate<'a>> {
        let architectures = Vec::from_iter(self.rigs(lab).into_iter().map(architecture));
        let is_of_use = |host: &&Candidate| !host.is_retired && architectures.contains(&architecture(host));
        let (builders, others): (Vec<&Candidate>, Vec<&Candidate>) =
            lab.iter().filter(is_of_use).partition(|host| host.offer.is_builder);
        if builders.is_empty() {
            others.into_iter().filter(|host| self.needs.are_met_by(host.offer)).collect()
        } else {
            builders
        }
    }

    pub fn is_ready_to_build(&self, host: &Candidate) -> bool {
        host.is_qualified && self.needs.unmet_for_building(host.offer).is_none()
    }

    /// The hosts that could measure it now, or else those that could later.
    fn rigs<'l, 'a>(&self, lab: &'l [Candidate<'a>]) -> Vec<&'l Candidate<'a>> {
        let suitable = lab.iter().filter(|host| self.may_measure(host));
        let has_ready = suitable.clone().any(|host| host.is_qualified);
        suitable.filter(|host| host.is_qualified || !has_ready).collect()
    }

    fn may_measure(&self, host: &Candidate) -> bool {
        self.needs.are_met_by(host.offer) && self.only_host.as_ref().is_none_or(|name| name == host.name)
    }

    /// Two commits are compared only if the same tools made both, or one attempt did: the commits may then have chosen
    /// their tools themselves.
    fn builds_for(&self, host: &Candidate) -> Option<Vec<&Stored>> {
        let choose = |is_wanted: fn(&Stored) -> bool| {
            let runs_there = |it: &Stored| {
                it.toolchain.get(toolchain::ARCHITECTURE).ok().is_none_or(|it| Some(it) == architecture(host))
            };
            let choices =
                self.sides.iter().map(|side| side.stored.iter().find(|it| is_wanted(it) && runs_there(it)));
            choices.collect::<Option<Vec<_>>>()
        };
        let are_alike = |builds: &Vec<&Stored>| {
            builds.iter().all(|it| it.toolchain.changes_since(&builds[0].toolchain).is_empty())
        };
        let is_current = |it: &Stored| it.toolchain.changes_since(&it.latest_toolchain).is_empty();
        choose(|it| it.is_own).or_else(|| choose(is_current).filter(are_alike))
    }
}

fn architecture<'a>(host: &Candidate<'a>) -> Option<&'a str> {
    host.offer.fingerprint.get(facts::ARCHITECTURE).ok()
}
