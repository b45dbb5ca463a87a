//! `pacegate regression`.

use anyhow::Result;
use pacegate_api::{
    Client, Mute, Regression, RegressionFilter, RegressionId, RegressionState, StoredMute, Triage,
};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::quoted_list;
use pacegate_report::diffed;
use strum::IntoEnumIterator;

use super::bisect;
use crate::commands::{metric_named, name_of};
use crate::output::{Output, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List regressions, newest first
    List {
        /// Only this project's
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// Only those of this default or tracked branch
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
        /// Only those in this state
        #[arg(long, value_parser = state_named)]
        state: Option<RegressionState>,
        /// Only those older than this one
        #[arg(long, value_name = "ID")]
        before: Option<RegressionId>,
    },
    /// Show a regression and the series that moved
    Show { id: i64 },
    /// Set its state or its note
    #[command(arg_required_else_help = true)]
    Set {
        id: i64,
        /// new, acknowledged, expected, fixed or false-alarm
        #[arg(long, value_parser = state_named, required_unless_present = "note")]
        state: Option<RegressionState>,
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Bisect it
    Bisect {
        id: i64,
        /// Show progress until the end, and then the answer
        #[arg(long)]
        wait: bool,
    },
    /// Keep series from making regressions; what is not named matches all
    Mute {
        #[arg(value_parser = name_of("project"))]
        project: String,
        #[arg(long, value_name = "NAME")]
        scenario: Option<String>,
        #[arg(long, value_name = "NAME")]
        preset: Option<String>,
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
        /// In every section too, or only in one as SECTION.METRIC
        #[arg(long, value_name = "NAME", value_parser = metric_named)]
        metric: Option<Metric>,
    },
    /// List a project's mutes
    Mutes {
        #[arg(value_parser = name_of("project"))]
        project: String,
    },
    /// Lift a mute
    Unmute {
        #[arg(value_parser = name_of("project"))]
        project: String,
        id: i64,
    },
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    let show = |it: Regression| out.show(&it, || describe(&it, &client));
    match command {
        Command::List { project, branch, state, before } => {
            let all: Vec<Regression> =
                client.query("regressions", &RegressionFilter { project, branch, state, before })?;
            let row = |it: &Regression| [it.id.to_string(), it.place(), it.state.words(), it.headline()];
            out.show(&all, || {
                table(["REGRESSION", "PROJECT", "STATE", "WHAT"], all.iter().map(row), "No regressions.")
            })
        }
        Command::Show { id } => show(client.get(&format!("regressions/{id}"))?),
        Command::Set { id, state, note } => {
            show(client.put(&format!("regressions/{id}"), &Triage { state, note })?)
        }
        Command::Bisect { id, wait } => {
            bisect::show(&client, client.post(&format!("regressions/{id}/bisection"), &())?, wait, out)
        }
        Command::Mute { project, scenario, preset, host, metric } => {
            let added: StoredMute = client
                .post(&format!("projects/{project}/mutes"), &Mute { scenario, preset, host, metric })?;
            out.show(&added, || format!("Mute {}: {}", added.id, added.mute))
        }
        Command::Mutes { project } => list_mutes(&client, &project, out),
        Command::Unmute { project, id } => {
            client.delete(&format!("projects/{project}/mutes/{id}"))?;
            list_mutes(&client, &project, out)
        }
    }
}

fn state_named(text: &str) -> Result<RegressionState, String> {
    let words = text.trim().to_lowercase().replace(['-', '_'], " ");
    let choices =
        || format!("choose from {}", quoted_list(RegressionState::iter().map(RegressionState::words)));
    RegressionState::iter().find(|state| state.words() == words).ok_or_else(choices)
}

fn list_mutes(client: &Client, project: &str, out: Output) -> Result<u8> {
    let all: Vec<StoredMute> = client.get(&format!("projects/{project}/mutes"))?;
    let row = |it: &StoredMute| [it.id.to_string(), it.mute.to_string(), it.muted_by.clone()];
    out.show(&all, || table(["MUTE", "SERIES", "BY"], all.iter().map(row), "Nothing is muted."))
}

fn describe(it: &Regression, client: &Client) -> String {
    let series = it.series.iter().map(|it| {
        let definition = it.definition();
        let since = it.recovered.as_ref().map(|sha| format!("recovered by {}", sha.short()));
        [
            format!("{} / {} on {}", it.scenario, it.preset, it.host),
            definition.title.clone(),
            definition.format(it.before),
            definition.format(it.after),
            if it.is_gone { "gone".to_owned() } else { since.unwrap_or_default() },
        ]
    });
    let mut text =
        format!("Regression {} of {} ({}): {}\n", it.id, it.place(), it.state.words(), it.headline());
    text += &table(["SERIES", "METRIC", "BEFORE", "AFTER", "SINCE"], series, "");
    text.extend(
        it.bisection
            .iter()
            .map(|it| format!("Bisection {}: {}\n", it.id, it.message.as_deref().unwrap_or("running"))),
    );
    text.extend(it.culprit().map(diffed::culprit));
    text.extend((!it.note.is_empty()).then(|| format!("Note: {}\n", it.note)));
    format!("{text}{}/regressions/{}", client.url(), it.id)
}
