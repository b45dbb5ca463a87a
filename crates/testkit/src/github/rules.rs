//! Authentication, permissions and limits.

use std::time::{Duration, Instant};

use axum::http::Method;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

use super::schema;
use super::world::{APP_ID, Answer, Fault, Holder, KEY, Request, Token, World};

const ADVISED_PAUSE: u64 = 3;

impl World {
    pub(super) fn answer_api(&mut self, request: &Request, route: &str) -> Answer {
        let line = format!("{} {route}", request.method);
        if let Err(problem) = self.check_manners(request).and_then(|()| schema::check(request, route)) {
            return self.break_rule(422, format!("{line}: {problem}"));
        }
        let fault = self
            .faults
            .iter()
            .position(|(text, _)| line.contains(text))
            .map(|index| self.faults.remove(index).1);
        match fault {
            Some(Fault::Status(status)) => {
                return Answer { status, body: "<html>Unicorn!</html>".into(), ..Answer::default() };
            }
            Some(Fault::Limit(status)) => return self.impose_limit(status),
            _ => {}
        }
        let answer = self.route(request, route).unwrap_or_else(|refusal| refusal);
        match fault {
            Some(Fault::ActsThenFails) => Answer::refusal(502, "Server Error"),
            _ => Answer { hangs: fault.is_some(), ..answer },
        }
    }

    fn check_manners(&mut self, request: &Request) -> Result<(), String> {
        let is_workflow = self.token_of(request).is_ok_and(|token| token.holder == Holder::Workflow);
        if request.header("user-agent").is_empty()
            || !is_workflow && request.header("x-github-api-version") != "2022-11-28"
        {
            return Err("User-Agent and X-GitHub-Api-Version are needed".to_owned());
        }
        if request.path.contains("/check-runs")
            && self.limited_until.is_some_and(|until| Instant::now() < until)
        {
            return Err("it came before the rate limit's pause was over".to_owned());
        }
        if request.path.contains("/repos/") && request.method != Method::GET {
            self.writes.push((Instant::now(), request.method == Method::POST));
            let within = |seconds| self.writes.iter().filter(move |(at, _)| at.elapsed().as_secs() < seconds);
            if within(60).count() > 80 || within(3600).filter(|(_, creates)| *creates).count() > 500 {
                return Err("it is over a secondary rate limit".to_owned());
            }
        }
        Ok(())
    }

    fn impose_limit(&mut self, status: u16) -> Answer {
        self.limited_until = Some(Instant::now() + Duration::from_secs(ADVISED_PAUSE));
        let answer = Answer::refusal(status, "API rate limit exceeded");
        if status == 429 {
            return answer.with("retry-after", &ADVISED_PAUSE.to_string());
        }
        let reset = chrono::Utc::now().timestamp() + ADVISED_PAUSE as i64 + 1;
        answer.with("x-ratelimit-remaining", "0").with("x-ratelimit-reset", &reset.to_string())
    }

    pub(super) fn break_rule(&mut self, status: u16, problem: String) -> Answer {
        self.broken_rules.push(problem.clone());
        Answer::refusal(status, &problem)
    }

    pub(super) fn require_app(&self, request: &Request) -> Result<(), Answer> {
        let key = DecodingKey::from_jwk(&KEY.public).unwrap();
        let claims = jsonwebtoken::decode::<Value>(bearer(request), &key, &Validation::new(Algorithm::RS256))
            .map(|data| data.claims);
        let now = chrono::Utc::now().timestamp();
        let is_right = claims.is_ok_and(|claims| {
            let is_ours = claims["iss"].to_string().trim_matches('"') == APP_ID.to_string();
            is_ours
                && claims["iat"].as_i64().is_some_and(|issued| issued <= now)
                && claims["exp"].as_i64() <= Some(now + 600)
        });
        (is_right && !self.app.is_null())
            .then_some(())
            .ok_or(Answer::refusal(401, "A JSON web token could not be decoded"))
    }

    pub(super) fn token_of(&self, request: &Request) -> Result<Token, Answer> {
        self.live_token(bearer(request))
    }

    pub(super) fn live_token(&self, secret: &str) -> Result<Token, Answer> {
        let token = self
            .tokens
            .get(secret)
            .filter(|token| token.is_live)
            .ok_or(Answer::refusal(401, "Bad credentials"))?;
        self.require_unsuspended().map(|()| token.clone())
    }

    pub(super) fn require_unsuspended(&self) -> Result<(), Answer> {
        (!self.suspended).then_some(()).ok_or(Answer::refusal(403, "This installation has been suspended"))
    }
}

impl Token {
    pub(super) fn require(&self, repository: &str, permission: &str, level: &str) -> Result<(), Answer> {
        if !self.repositories.iter().any(|own| own.eq_ignore_ascii_case(repository)) {
            return Err(Answer::refusal(404, "Not Found"));
        }
        let is_granted = self.permissions[permission] == level || self.permissions[permission] == "write";
        is_granted.then_some(()).ok_or(Answer::refusal(403, "Resource not accessible by integration"))
    }
}

pub(super) fn bearer(request: &Request) -> &str {
    request.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
}

/// What GitHub enforces and its schema does not say.
pub(super) fn check_check_run(old: Option<&Value>, new: &Value) -> Result<(), &'static str> {
    let bytes = |value: &Value| value.as_str().map_or(0, str::len);
    let actions = new["actions"].as_array().cloned().unwrap_or_default();
    let is_long = |action: &Value| {
        [("label", 20), ("description", 40), ("identifier", 20)]
            .iter()
            .any(|(key, most)| bytes(&action[key]) > *most)
    };
    let output = &new["output"];
    let problems = [
        ((new["status"] == "completed") == new["conclusion"].is_null(), "a conclusion goes with `completed`"),
        (
            bytes(&output["title"]) == 0 || bytes(&output["summary"]) == 0,
            "output needs a title and a summary",
        ),
        (bytes(&output["summary"]).max(bytes(&output["text"])) > 65_535, "the output is too long"),
        (actions.len() > 3 || actions.iter().any(is_long), "the actions are too many or too long"),
        (
            old.is_some_and(|old| old["status"] == "completed" && old["conclusion"] != new["conclusion"]),
            "a completed check run is final",
        ),
    ];
    problems.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, problem)| Err(problem))
}
