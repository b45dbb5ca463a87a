//! The game's names in an export: as they are, or hashed.

use std::borrow::Cow;

use pacegate_analysis::calls::{Paths, Step};
use sha2::{Digest, Sha256};

pub(super) struct Names {
    salt: Option<String>,
}

impl Names {
    pub(super) fn new(redact: bool, salt: Option<&str>) -> Self {
        let random = || hex::encode(rand::random::<[u8; 16]>());
        let given = salt.filter(|salt| !salt.is_empty());
        Self { salt: (redact || salt.is_some()).then(|| given.map_or_else(random, String::from)) }
    }

    pub(super) fn are_hashed(&self) -> bool {
        self.salt.is_some()
    }

    pub(super) fn shown<'n>(&self, name: &'n str) -> Cow<'n, str> {
        let Some(salt) = &self.salt else { return name.into() };
        hex::encode(&Sha256::new().chain_update(salt).chain_update([0]).chain_update(name).finalize()[..6])
            .into()
    }

    /// A wait's name is ours, and so no secret.
    pub(super) fn of_step(&self, paths: &Paths, step: Step) -> String {
        match step {
            Step::Call(_) => self.shown(paths.name(step)).into_owned(),
            Step::State(..) => format!("({})", paths.name(step)),
        }
    }
}
