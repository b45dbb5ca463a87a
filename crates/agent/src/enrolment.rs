//! The credentials that an agent gets for a one-time token, and keeps in its data folder.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use pacegate_api::{Client, Enrolment};
use pacegate_runner::write_json;
use serde::{Deserialize, Serialize};

const FILE: &str = "enrolment/credentials.json";

#[derive(Serialize, Deserialize)]
pub struct Credentials {
    pub url: String,
    pub name: String,
    pub token: String,
    /// Used up by now. It is kept so that the same command can start the agent again.
    one_time_token: String,
}

impl Credentials {
    pub fn saved_in(data: &Path) -> Result<Option<Self>> {
        let file = data.join(FILE);
        match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => {
                serde_json::from_slice(&bytes?).with_context(|| format!("cannot read {}", file.display()))
            }
        }
    }

    pub fn claim(data: &Path, url: &str, one_time_token: &str) -> Result<Self> {
        let one_time_token = one_time_token.trim().to_owned();
        if let Some(saved) = Self::saved_in(data)?.filter(|saved| saved.one_time_token == one_time_token) {
            return Ok(saved);
        }
        // Before the token is used up on a folder that cannot be written.
        let file = data.join(FILE);
        let folder = file.parent().unwrap_or(data);
        crate::create_private_folder(folder)?;
        fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;

        let client = Client::new(url, Some(one_time_token.clone()))?.with_patience(crate::CALL_PATIENCE);
        let Enrolment { name, token } = client.post("enrolments/claim", &())?;
        let credentials = Self { url: client.url().to_owned(), name, token, one_time_token };
        write_json(&file, &credentials)?;
        Ok(credentials)
    }
}
