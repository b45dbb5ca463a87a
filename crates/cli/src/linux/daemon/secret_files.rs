//! The secrets that a server makes for itself and keeps in its data folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use pacegate_api::Role;
use pacegate_store::PgPool;
use pacegate_store::access::tokens::{self, Bearer, Kind};

/// The token in the file, replaced by a new one if the file is missing or its token is not in force.
pub(super) async fn token_in_file(
    db: &PgPool,
    file: &Path,
    name: &str,
    role: Role,
) -> Result<(String, Bearer)> {
    let token = fs::read_to_string(file).unwrap_or_default().trim().to_owned();
    if let Some(bearer) =
        tokens::authenticate(db, Kind::Api, &token).await?.filter(|bearer| bearer.role == role)
    {
        return Ok((token, bearer));
    }
    let issued = tokens::create(db, name, role).await?;
    write_private(file, &issued.token)?;
    let bearer = tokens::authenticate(db, Kind::Api, &issued.token).await?;
    Ok((issued.token, bearer.context("the new token was revoked at once")?))
}

pub(super) fn write_private(file: &Path, line: &str) -> Result<()> {
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
    opened
        .and_then(|mut opened| writeln!(opened, "{line}"))
        .with_context(|| format!("cannot write {}", file.display()))
}
