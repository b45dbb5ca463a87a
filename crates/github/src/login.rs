//! Signing a person in through the App.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use pacegate_frames::text::excerpt;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::events::{Account, RepositoryRef};
use crate::{GitHubApp, GitHubError, Installation, Result};

pub struct Person {
    pub login: String,
    /// The repositories that both they and the App can read.
    pub repository_ids: Vec<i64>,
}

/// One visit to GitHub's sign-in page.
pub struct SignIn<'a> {
    pub app: &'a GitHubApp,
    pub client_id: &'a str,
    pub client_secret: &'a str,
    pub callback: String,
    /// PKCE's secret, which only the visitor's browser and we hold.
    pub verifier: &'a str,
}

#[derive(Deserialize)]
struct Granted {
    access_token: Option<String>,
    error: Option<String>,
}

impl SignIn<'_> {
    /// Comes back with the code, and ties it to this browser.
    pub fn state(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(format!("state {}", self.verifier)))
    }

    pub fn page(&self) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", self.client_id)
            .append_pair("redirect_uri", &self.callback)
            .append_pair("state", &self.state())
            .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(self.verifier)))
            .append_pair("code_challenge_method", "S256")
            .finish();
        format!("{}/login/oauth/authorize?{query}", self.app.site.web())
    }

    /// The person's token is used here and kept nowhere.
    pub async fn finish(&self, code: &str) -> Result<Person> {
        let client = self.app.client.as_bearer(&self.exchange(code).await?)?;
        let Account { login } = client.get("/user").await?;
        let mut repository_ids = Vec::new();
        let installations: Vec<Installation> = client.list("/user/installations").await?;
        for installation in installations.iter().filter(|installation| installation.suspended_at.is_none()) {
            let route = format!("/user/installations/{}/repositories", installation.id);
            let repositories: Vec<RepositoryRef> = client.list(&route).await?;
            repository_ids.extend(repositories.iter().filter_map(|repository| repository.id));
        }
        Ok(Person { login, repository_ids })
    }

    async fn exchange(&self, code: &str) -> Result<String> {
        let form = [
            ("client_id", self.client_id),
            ("client_secret", self.client_secret),
            ("code", code),
            ("redirect_uri", &self.callback),
            ("code_verifier", self.verifier),
        ];
        let request = self.app.http.post(format!("{}/login/oauth/access_token", self.app.site.web()));
        let granted =
            async { request.header("accept", "application/json").form(&form).send().await?.json().await };
        // A refusal has status 200 too.
        let Granted { access_token, error } =
            granted.await.map_err(|error| GitHubError::unavailable(&error))?;
        access_token.ok_or_else(|| {
            GitHubError::Credential(format!(
                "GitHub refused the sign-in: {}",
                excerpt(&error.unwrap_or_default(), 100)
            ))
        })
    }
}
