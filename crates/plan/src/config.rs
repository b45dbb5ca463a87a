//! `pacegate.toml`, as written. `plan` turns one or two of these into work.

mod budget_table;
mod marker;
mod placeholders;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, HashSet};

pub use budget_table::BudgetTable;
use indexmap::{IndexMap, IndexSet};
pub use marker::Marker;
use pacegate_frames::budget::{BUILT_IN_PRESETS, Budget, FPS_RANGE};
use pacegate_frames::category::Categories;
use pacegate_frames::choices::Choices;
use pacegate_frames::require::Require;
use pacegate_frames::text::printable;
use pacegate_hardware::needs::{RefreshRate, Resolution};
pub use placeholders::{Placeholder, expand};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use values::{Command, Name, RelativePath, Repeats, Seconds, Tool};

pub const CONFIG_FILE: &str = "pacegate.toml";
const MAX_TOOLS: usize = 32;
const MAX_REQUIRED_LINES: usize = 32;
pub const MAX_CONFIG_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub build: Build,
    #[serde(rename = "target")]
    pub targets: IndexMap<Name, Target>,
    #[serde(rename = "budget")]
    pub budgets: IndexMap<Name, BudgetTable>,
    #[serde(rename = "scenario")]
    pub scenarios: IndexMap<Name, Scenario>,
    pub categories: Categories,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Build {
    pub steps: Vec<Command>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<RelativePath>,
    /// For all steps together.
    pub timeout: Option<Seconds>,
    pub artifacts: Vec<RelativePath>,
    pub tools: Vec<Tool>,
    /// Folders that the default branch's build hands on to later ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<RelativePath>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    pub labels: Vec<Name>,
    pub refresh_hz: Option<RefreshRate>,
    pub resolution: Option<Resolution>,
    pub tools: Vec<Tool>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub command: Command,
    #[serde(default)]
    pub capture: CaptureKind,
    /// Where a game that cannot be given `{capture}` writes: a pattern below `cwd`, or below `~/`.
    pub capture_file: Option<RelativePath>,
    #[serde(default)]
    pub read: Choices,
    #[serde(default)]
    pub trace_asset_work: bool,
    #[serde(default)]
    pub inputs: BTreeMap<Name, RelativePath>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub cwd: Option<RelativePath>,
    #[serde(default)]
    pub artifacts: Vec<RelativePath>,

    // The default branch decides everything from here on.
    pub presets: Vec<Name>,
    pub required: Option<bool>,
    pub seconds: Option<Seconds>,
    pub warmup_seconds: Option<Seconds>,
    pub timeout: Option<Seconds>,
    pub repeats: Option<Repeats>,
    pub max_repeats: Option<Repeats>,
    #[serde(default)]
    pub cache: Cache,
    #[serde(default)]
    pub require: Require,
    /// Which program to measure, if several draw.
    pub program: Option<String>,
    pub fps_limit: Option<f64>,
    pub start: Option<Marker>,
    pub end: Option<Marker>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CaptureKind {
    /// The game writes `{capture}`.
    #[default]
    File,
    /// The game runs unmodified, with our library in it.
    #[serde(alias = "Inject")]
    Inject,
    /// The game runs unmodified under MangoHud.
    #[serde(alias = "MangoHud")]
    Mangohud,
    /// The game writes its runtime report to `{capture}`.
    StandardOfIron,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cache {
    /// One unjudged run fills the shader caches first.
    #[default]
    Warm,
    /// Every run starts with an empty home folder.
    Cold,
}

impl CaptureKind {
    /// Whether we record the game ourselves, and so see it start and can stop it.
    pub fn is_recorded(self) -> bool {
        matches!(self, Self::Inject | Self::Mangohud)
    }
}

impl Build {
    pub fn timeout_seconds(&self) -> f64 {
        self.timeout.map_or(3600.0, Seconds::get)
    }
}

impl Config {
    /// The error is ready to show, and quotes the line at fault where there is one.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_CONFIG_BYTES {
            return Err(format!("{CONFIG_FILE} is larger than {} KiB", MAX_CONFIG_BYTES / 1024));
        }
        let config: Self = toml::from_str(text)
            .map_err(|error| format!("{CONFIG_FILE}: {}", printable(error.to_string().trim_end())))?;
        check_env(&config.build.env).map_err(|problem| format!("{CONFIG_FILE}: [build] {problem}"))?;
        config.categories.check().map_err(|problem| format!("{CONFIG_FILE}: [categories] {problem}"))?;
        let tool_lists = config.targets.values().map(|target| &target.tools);
        if tool_lists.chain([&config.build.tools]).any(|tools| tools.len() > MAX_TOOLS) {
            return Err(format!("{CONFIG_FILE}: `tools` can name at most {MAX_TOOLS}"));
        }
        for (name, scenario) in &config.scenarios {
            scenario.check().map_err(|problem| format!("{CONFIG_FILE}: [scenario.{name}] {problem}"))?;
        }
        let presets: HashSet<String> =
            config.presets().map(|preset| preset.as_str().to_lowercase()).collect();
        if let Some(name) =
            config.unused_budgets().into_iter().find(|name| presets.contains(&name.as_str().to_lowercase()))
        {
            return Err(format!(
                "{CONFIG_FILE}: [budget.{name}] applies to nothing: `presets` has it in another letter case"
            ));
        }
        Ok(config)
    }

    fn presets(&self) -> impl Iterator<Item = &Name> {
        self.scenarios.values().flat_map(|scenario| &scenario.presets)
    }

    /// Budgets that no scenario names.
    pub fn unused_budgets(&self) -> Vec<&Name> {
        let used: HashSet<&Name> = self.presets().collect();
        self.budgets.keys().filter(|name| !used.contains(name)).collect()
    }

    /// Every name that `budget` knows.
    pub(crate) fn budget_names(&self) -> IndexSet<&str> {
        BUILT_IN_PRESETS.into_iter().chain(self.budgets.keys().map(Name::as_str)).collect()
    }

    /// The project's budget of this name, or else the built-in one.
    pub fn budget(&self, name: &str) -> Option<Budget> {
        self.budgets.get(name).map(|table| table.resolve(name)).or_else(|| Budget::built_in(name))
    }
}

impl Scenario {
    fn check(&self) -> Result<(), String> {
        if self.presets.is_empty() {
            return Err("`presets` must name at least one budget".to_owned());
        }
        if self.seconds.is_some_and(|seconds| seconds.get() == 0.0) {
            return Err("`seconds` must be above 0".to_owned());
        }
        if let Some((name, _)) = self.require.counts.iter().find(|(_, count)| !count.is_finite()) {
            return Err(format!("`require.counts.{name}` must be a finite number"));
        }
        if self.require.log.len() > MAX_REQUIRED_LINES {
            return Err(format!("`require.log` can list at most {MAX_REQUIRED_LINES} texts"));
        }
        for (key, text) in self
            .require
            .log
            .iter()
            .map(|it| ("require.log", it))
            .chain(self.program.iter().map(|it| ("program", it)))
        {
            marker::check_text(text).map_err(|problem| format!("`{key}`: {problem}"))?;
        }
        if self.start == Some(Marker::Exit) {
            return Err(r#"`start` cannot be "exit""#.to_owned());
        }
        if self.fps_limit.is_some_and(|fps| !FPS_RANGE.contains(&fps)) {
            return Err(format!("`fps_limit` must be from {} to {}", FPS_RANGE.start(), FPS_RANGE.end()));
        }
        self.read.check().map_err(|problem| format!("`read`: {problem}"))?;
        if self.capture != CaptureKind::File
            && (self.capture_file.is_some() || self.read != Choices::default())
        {
            return Err(r#"`capture_file` and `read` need `capture = "file"`"#.to_owned());
        }
        if self.trace_asset_work && self.capture != CaptureKind::StandardOfIron {
            return Err(r#"`trace_asset_work` needs `capture = "standard-of-iron"`"#.to_owned());
        }
        if let Some(Err(error)) = self.capture_file.as_ref().map(|file| glob::Pattern::new(file.as_str())) {
            return Err(format!("`capture_file` is no pattern: {}", error.msg));
        }
        check_env(&self.env)?;
        for template in self.command.words().iter().chain(self.env.values()) {
            expand(template, |placeholder| match placeholder {
                Placeholder::Input(name) if !self.inputs.contains_key(name) => None,
                _ => Some(String::new()),
            })?;
        }
        Ok(())
    }
}

fn check_env(env: &BTreeMap<String, String>) -> Result<(), String> {
    match env
        .iter()
        .find(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0'))
    {
        Some((name, _)) => Err(format!("`env` cannot set {name:?}")),
        None => Ok(()),
    }
}
