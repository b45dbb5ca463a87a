//! The pages that a browser passes through, and Actions' OIDC provider.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::merged;
use super::rules::bearer;
use super::world::{Answer, CLIENT_SECRET, Holder, KEY, Request, Token, World};

impl World {
    pub(super) fn answer_web(&mut self, request: &Request) -> Answer {
        let form: HashMap<String, String> = serde_urlencoded::from_bytes(&request.body).unwrap();
        let (code, issuer) = (format!("code{}", self.next_id()), format!("{}/_services/token", self.url));
        let back_to = |url: &Value| {
            let query =
                serde_urlencoded::to_string([("code", &*code), ("state", request.parameter("state"))])
                    .unwrap();
            Answer { status: 302, ..Answer::default() }
                .with("location", &format!("{}?{query}", url.as_str().unwrap()))
        };
        match request.path.as_str() {
            "/organizations/studio/settings/apps/new" => {
                let manifest: Value = serde_json::from_str(&form["manifest"]).unwrap();
                if manifest["url"].is_null()
                    || manifest["hook_attributes"]["url"].is_null()
                    || manifest["name"].as_str().unwrap().len() > 34
                {
                    return self.break_rule(422, "the manifest is not valid".to_owned());
                }
                self.codes.insert(code.clone(), manifest.clone());
                back_to(&manifest["redirect_url"])
            }
            "/apps/studio/pacing/installations/new" => {
                let page = format!("<a href='{}'>Install</a>", self.app["setup_url"].as_str().unwrap());
                Answer { status: 200, body: page.into(), ..Answer::default() }
                    .with("content-type", "text/html")
            }
            "/login/oauth/authorize" => {
                let callback = &self.app["callback_urls"][0];
                if *callback != request.parameter("redirect_uri")
                    || request.parameter("code_challenge_method") != "S256"
                {
                    return self
                        .break_rule(400, "the callback is not registered, or PKCE is missing".to_owned());
                }
                self.codes.insert(code.clone(), json!([self.visitor, request.parameter("code_challenge")]));
                back_to(callback)
            }
            "/login/oauth/access_token" => {
                Answer::json(200, self.grant(&form).unwrap_or(json!({ "error": "bad_verification_code" })))
            }
            "/_services/token/.well-known/openid-configuration" => {
                Answer::json(200, json!({ "jwks_uri": format!("{issuer}/keys") }))
            }
            "/_services/token/keys" => Answer::json(200, json!({ "keys": [KEY.public] })),
            "/id-token" if bearer(request) == "runner" => {
                let own = json!({ "iss": issuer, "aud": request.parameter("audience"), "exp": chrono::Utc::now().timestamp() + 300 });
                Answer::json(200, json!({ "value": KEY.sign(&merged(own, &self.claims)) }))
            }
            _ => Answer::refusal(404, "Not Found"),
        }
    }

    fn grant(&mut self, form: &HashMap<String, String>) -> Option<Value> {
        let (login, challenge): (String, String) =
            serde_json::from_value(self.codes.remove(&form["code"])?).unwrap();
        let is_proven = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])) == challenge;
        (is_proven && form["client_secret"] == CLIENT_SECRET).then_some(())?;
        let readable = self.repositories.iter().filter(|repository| repository.people.contains_key(&login));
        let repositories = readable.map(|repository| repository.name.clone()).collect();
        let token =
            Token { repositories, permissions: Value::Null, is_live: true, holder: Holder::Person(login) };
        Some(json!({ "access_token": self.issue(token) }))
    }
}
