//! Asks before anything is deleted.

use std::io::{IsTerminal, stdin};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use pacegate_api::{Client, ClientError, Confirmation, Deletion};

use crate::output::{Output, progress, remarking_if_slow};

const UNCONFIRMED: u16 = 428;
/// A project of many years has millions of rows.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(crate) struct Confirm {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Confirm {
    /// `kind` is the API's name for such things, and `label` this one's name or number.
    pub(crate) fn delete(
        &self,
        client: &Client,
        kind: &str,
        label: impl ToString,
        out: Output,
    ) -> Result<u8> {
        let (client, label) = (client.with_patience(PATIENCE), label.to_string());
        let send =
            |confirm| client.delete_with::<Deletion>(&format!("{kind}/{label}"), &Confirmation { confirm });
        let deletion = match send(self.yes.then(|| label.clone())) {
            Err(ClientError::Refused { status: UNCONFIRMED, message }) => {
                self.ask(&message, &label)?;
                remarking_if_slow("Deleting", || send(Some(label.clone())))?
            }
            answer => answer?,
        };
        out.show(&deletion, || format!("Deleted {deletion}."))
    }

    pub(crate) fn ask(&self, question: &str, answer: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        } else if !stdin().is_terminal() {
            bail!("nothing was changed, since there is no terminal to ask; pass --yes. {question}");
        }
        progress(&format!("{question}:"));
        ensure!(
            stdin().lines().next().transpose()?.is_some_and(|typed| typed.trim() == answer),
            "nothing was changed"
        );
        Ok(())
    }
}
