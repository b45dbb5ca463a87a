//! `pacegate delivery`.

use anyhow::Result;
use pacegate_api::{self as api, Client, DeliveryFilter, DeliveryId, DeliveryState};

use crate::commands::name_of;
use crate::output::{Output, table};

#[derive(clap::Subcommand)]
pub(crate) enum DeliveryCommand {
    /// List a hundred deliveries, newest first
    List {
        /// Only `pending`, `accepted`, `noted`, `ignored`, `rejected` or `refused` ones
        #[arg(long)]
        state: Option<DeliveryState>,
        /// Only those older than this number
        #[arg(long, value_name = "NUMBER")]
        before: Option<DeliveryId>,
    },
    /// Act on a delivery again; it makes no job that it has made before
    Replay {
        /// Its id, as `delivery list` shows it
        #[arg(value_parser = name_of("delivery"))]
        id: String,
    },
}

pub(crate) fn run(command: DeliveryCommand, client: Client, out: Output) -> Result<u8> {
    match command {
        DeliveryCommand::List { state, before } => {
            let deliveries: Vec<api::Delivery> =
                client.query("deliveries", &DeliveryFilter { state, before })?;
            out.show(&deliveries, || describe(&deliveries))
        }
        DeliveryCommand::Replay { id } => {
            let delivery: api::Delivery = client.post(&format!("deliveries/{id}/replay"), &())?;
            out.show(&delivery, || {
                format!("Delivery {id} is queued again; `pacegate delivery list` says what comes of it.")
            })
        }
    }
}

fn describe(deliveries: &[api::Delivery]) -> String {
    let row = |delivery: &api::Delivery| {
        let jobs: String = delivery.job_ids.iter().map(|id| format!(" #{id}")).collect();
        [
            delivery.number.to_string(),
            delivery.received_at.format("%F %T").to_string(),
            delivery.id.clone(),
            delivery.kind(),
            delivery.state.to_string(),
            delivery.message.clone().unwrap_or_default() + &jobs,
        ]
    };
    let header = ["NUMBER", "RECEIVED (UTC)", "DELIVERY", "EVENT", "STATE", "DETAIL"];
    let empty = "No deliveries; they come from GitHub, GitLab, polls and schedules.";
    table(header, deliveries.iter().map(row), empty)
}
