//! `--profile`, `--strict` and `--allow-disturbance`.

use std::path::Path;

use anyhow::{Result, anyhow};
use pacegate_hardware::profile::{Profile, Rules};

#[derive(Default, clap::Args, serde::Serialize, serde::Deserialize)]
pub(crate) struct ProfileArgs {
    /// What this machine must be: `reference`, `software` for trials, or a profile's TOML file
    #[arg(long, value_name = "PROFILE")]
    pub profile: Option<String>,
    /// Under `software` too, wait for quiet, spoil disturbed runs and insist on a good calibration
    #[arg(long)]
    pub strict: bool,
    /// Only a daemon has this flag. It is saved with the profile, which it stands in for.
    #[arg(skip)]
    #[serde(default)]
    pub is_builder: bool,
}

#[derive(clap::Args)]
pub(crate) struct Tolerance {
    /// Use runs that other programs disturbed, and only note that they did
    #[arg(long, env = "PACEGATE_ALLOW_DISTURBANCE", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_disturbance: bool,
}

impl ProfileArgs {
    pub(crate) fn rules(&self) -> Result<Rules> {
        if self.is_builder {
            return Ok(Rules { name: "builder".to_owned(), ..Profile::Software.into() });
        }
        let rules = match self.profile.as_deref().map(|choice| choice.parse::<Profile>().map_err(|_| choice))
        {
            None => Profile::Reference.into(),
            Some(Ok(built_in)) => built_in.into(),
            Some(Err(file)) => read(Path::new(file))?,
        };
        Ok(Rules { enforce: rules.enforce || self.strict, ..rules })
    }
}

fn read(file: &Path) -> Result<Rules> {
    let unreadable =
        format!("profile `{}` is not `reference`, `software` or a readable file", file.display());
    let text = pacegate_local::config::read_small(file, unreadable)?;
    let name = file.file_stem().unwrap_or_default().to_string_lossy().replace(' ', "-");
    Rules::parse(&name, &text).map_err(|problem| anyhow!("{}: {problem}", file.display()))
}
