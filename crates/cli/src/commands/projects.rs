//! The commands that set up a project: its repository, budgets, triggers, waivers and symbols.

pub(crate) mod budget;
pub(crate) mod config;
pub(crate) mod delivery;
pub(crate) mod github;
pub(crate) mod gitlab;
pub(crate) mod policy;
pub(crate) mod project;
pub(crate) mod readiness;
pub(crate) mod symbols;
