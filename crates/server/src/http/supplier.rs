//! Who may send a build.

use pacegate_api::Role;
use pacegate_store::builds::supplied::{self, Grant};

use super::auth;
use super::extract::extractor;
use super::scope::ProjectReader;
use crate::app::App;
use crate::error::ErrorKind;

/// A submitter, or a workflow run with the token that it was lent. A handler must find the project through `own`.
pub(crate) struct Supplier {
    pub name: String,
    pub own: ProjectReader,
    /// All that a workflow run may supply.
    pub grant: Option<Grant>,
}

extractor!(Supplier, |parts, app| {
    let (bearer, grant) = match auth::require(Role::Submitter, auth::usable_credential(parts), app).await {
        Err(refusal) if refusal.kind == ErrorKind::Forbidden => {
            let bearer = auth::identify(auth::usable_credential(parts), app).await?;
            let grant = supplied::grant_of(&app.db, bearer.token_id).await?.ok_or(refusal)?;
            (bearer, Some(grant))
        }
        submitter => (submitter?, None),
    };
    Ok(Self { name: bearer.name.clone(), own: ProjectReader::of(bearer, app), grant })
});
