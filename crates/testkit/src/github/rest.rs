//! The REST routes.

use serde_json::{Value, json};

use super::rules::{bearer, check_check_run};
use super::world::{
    APP_ID, Answer, CLIENT_SECRET, Holder, INSTALLATION, KEY, Repository, Request, SECRET, Token, World,
};

/// Far below GitHub's hundred, so that every list has pages.
const PAGE_LENGTH: usize = 3;

type Outcome = Result<Answer, Answer>;

fn missing() -> Answer {
    Answer::refusal(404, "Not Found")
}

impl World {
    pub(super) fn route(&mut self, request: &Request, route: &str) -> Outcome {
        let parts: Vec<&str> = route[1..].split('/').collect();
        if parts[0] == "app" || parts.last() == Some(&"installation") {
            self.require_app(request)?;
        }
        let ok = |body| Ok(Answer::json(200, body));
        match (request.method.as_str(), &parts[..]) {
            ("POST", ["app-manifests", code, "conversions"]) => {
                self.app = self.codes.remove(*code).ok_or_else(missing)?;
                let secrets =
                    json!({ "pem": KEY.pem, "webhook_secret": SECRET, "client_secret": CLIENT_SECRET });
                Ok(Answer::json(201, merged(self.registration(), &secrets)))
            }
            ("GET", ["app"]) => ok(self.registration()),
            ("GET", ["app", "installations"]) => self.page(request, None, self.installations()),
            ("POST", ["app", "installations", id, "access_tokens"]) if *id == INSTALLATION.to_string() => {
                self.mint(&request.json())
            }
            ("GET", ["app", "hook", "deliveries"]) => {
                let briefly = |delivery: &Value| merged(delivery.clone(), &json!({ "request": null }));
                self.page(request, None, self.deliveries.iter().rev().map(briefly).collect())
            }
            ("GET", ["app", "hook", "deliveries", id]) => ok(find(&mut self.deliveries, id)?.clone()),
            ("GET", ["repos", owner, name, "installation"]) => {
                self.repository(&format!("{owner}/{name}")).ok_or_else(missing)?;
                ok(self.installations().remove(0))
            }
            ("DELETE", ["installation", "token"]) => {
                self.token_of(request)?;
                self.tokens.get_mut(bearer(request)).unwrap().is_live = false;
                Ok(Answer { status: 204, ..Answer::default() })
            }
            ("GET", ["installation", "repositories"] | ["user", "installations", _, "repositories"]) => {
                let token = self.token_of(request)?;
                let visible = token.repositories.iter().filter_map(|name| self.repository(name));
                self.page(request, Some("repositories"), visible.map(Repository::to_json).collect())
            }
            ("GET", ["user", rest @ ..]) => match self.token_of(request)?.holder {
                Holder::Person(login) if rest.is_empty() => ok(json!({ "login": login })),
                Holder::Person(_) => self.page(request, Some("installations"), self.installations()),
                _ => Err(Answer::refusal(403, "Resource not accessible by integration")),
            },
            (method, ["repos", owner, name, rest @ ..]) => {
                self.route_in(request, method, &format!("{owner}/{name}"), rest)
            }
            _ => Err(missing()),
        }
    }

    fn route_in(&mut self, request: &Request, method: &str, name: &str, rest: &[&str]) -> Outcome {
        let permission = match rest {
            ["actions", ..] => "actions",
            ["check-runs", ..] | ["commits", _, "check-runs"] => "checks",
            ["issues", ..] => "pull_requests",
            _ => "metadata",
        };
        self.token_of(request)?.require(name, permission, if method == "GET" { "read" } else { "write" })?;
        let repository = self.repository(name).ok_or_else(missing)?.clone();
        let (body, id) = (request.json(), self.next_id());
        match (method, rest) {
            ("GET", []) => Ok(Answer::json(200, repository.to_json())),
            ("GET", ["collaborators", login, "permission"]) => Ok(Answer::json(
                200,
                json!({ "permission": repository.people.get(*login).unwrap_or(&"none") }),
            )),
            ("GET", ["actions", "workflows", file, "runs"]) => {
                let since = request.parameter("created").trim_start_matches(">=");
                let fits = |run: &&Value| {
                    run["path"] == format!(".github/workflows/{file}")
                        && run["created_at"].as_str() >= Some(since)
                };
                self.page(
                    request,
                    Some("workflow_runs"),
                    self.runs.iter().rev().filter(fits).cloned().collect(),
                )
            }
            ("POST", ["check-runs"]) => {
                check_check_run(None, &body).map_err(|problem| self.break_rule(422, problem.to_owned()))?;
                self.checks.push(merged(json!({ "id": id, "history": [body["status"]] }), &body));
                Ok(Answer::json(201, json!({ "id": id })))
            }
            ("PATCH", ["check-runs", id]) => {
                let old = find(&mut self.checks, id)?.clone();
                check_check_run(Some(&old), &body)
                    .map_err(|problem| self.break_rule(422, problem.to_owned()))?;
                let check = find(&mut self.checks, id)?;
                *check = merged(old, &body);
                check["history"].as_array_mut().unwrap().push(body["status"].clone());
                Ok(Answer::json(200, check.clone()))
            }
            ("GET", ["commits", sha, "check-runs"]) => {
                let mut checks: Vec<Value> = Vec::new();
                for check in self
                    .checks
                    .iter()
                    .rev()
                    .filter(|check| check["head_sha"].as_str().unwrap().starts_with(sha))
                {
                    if request.parameter("filter") == "all"
                        || checks.iter().all(|newer| newer["name"] != check["name"])
                    {
                        checks.push(check.clone());
                    }
                }
                self.page(request, Some("check_runs"), checks)
            }
            (_, ["issues", ..])
                if body["body"].as_str().is_some_and(|text| text.chars().count() > 65_536) =>
            {
                Err(self.break_rule(422, "the comment is too long".to_owned()))
            }
            ("PATCH", ["issues", "comments", id]) => {
                let comment = find(&mut self.comments, id)?;
                comment["body"] = body["body"].clone();
                Ok(Answer::json(200, comment.clone()))
            }
            ("POST", ["issues", number, "comments"]) => {
                self.comments.push(merged(json!({ "id": id, "number": number }), &body));
                Ok(Answer::json(201, json!({ "id": id })))
            }
            ("GET", ["issues", number, "comments"]) => self.page(
                request,
                None,
                self.comments.iter().filter(|comment| comment["number"] == *number).cloned().collect(),
            ),
            _ => Err(missing()),
        }
    }

    fn registration(&self) -> Value {
        let (permissions, events) = (&self.app["default_permissions"], &self.app["default_events"]);
        // With its owner, as on ghe.com, so that the address cannot be guessed from the slug.
        let page = format!("{}/apps/studio/pacing", self.url);
        json!({
            "id": APP_ID, "slug": "pacing", "html_url": page, "client_id": "client", "permissions": permissions, "events": events,
        })
    }

    fn installations(&self) -> Vec<Value> {
        let suspended_at = self.suspended.then(chrono::Utc::now);
        let own =
            json!({ "id": INSTALLATION, "account": { "login": "studio" }, "suspended_at": suspended_at });
        self.repositories.first().map(|_| merged(self.registration(), &own)).into_iter().collect()
    }

    fn mint(&mut self, wanted: &Value) -> Outcome {
        self.require_unsuspended()?;
        let repositories: Vec<String> = match wanted["repositories"].as_array() {
            Some(names) => names.iter().map(|name| format!("studio/{}", name.as_str().unwrap())).collect(),
            None => self.repositories.iter().map(|repository| repository.name.clone()).collect(),
        };
        if repositories.iter().any(|name| self.repository(name).is_none()) {
            return Err(Answer::refusal(
                422,
                "There is at least one repository that does not exist or is not accessible to the parent installation.",
            ));
        }
        let granted = &self.app["default_permissions"];
        let permissions = wanted.get("permissions").unwrap_or(granted).clone();
        if permissions
            .as_object()
            .unwrap()
            .iter()
            .any(|(name, level)| granted[name] != *level && granted[name] != "write")
        {
            return Err(Answer::refusal(
                422,
                "The permissions requested are not granted to this installation.",
            ));
        }
        let token = self.issue(Token {
            repositories,
            permissions: permissions.clone(),
            is_live: true,
            holder: Holder::App,
        });
        let expires_at = chrono::Utc::now() + chrono::TimeDelta::hours(1);
        Ok(Answer::json(201, json!({ "token": token, "expires_at": expires_at, "permissions": permissions })))
    }

    fn page(&self, request: &Request, field: Option<&str>, items: Vec<Value>) -> Outcome {
        let key = if request.path.ends_with("/deliveries") { "cursor" } else { "page" };
        let number: usize = request.parameter(key).parse().unwrap_or(1);
        // A workflow's own paging counts on full pages.
        let is_workflow = self.token_of(request).is_ok_and(|token| token.holder == Holder::Workflow);
        let mut pages = items.chunks(if is_workflow { 100 } else { PAGE_LENGTH }).skip(number - 1);
        let shown = pages.next().unwrap_or_default();
        let answer = Answer::json(
            200,
            field.map_or(json!(shown), |field| json!({ "total_count": items.len(), field: shown })),
        );
        let mut query = request.query.clone();
        query.insert(key.to_owned(), (number + 1).to_string());
        let link = format!(
            r#"<{}{}?{}>; rel="next""#,
            self.url,
            request.path,
            serde_urlencoded::to_string(query).unwrap()
        );
        Ok(if pages.next().is_some() { answer.with("link", &link) } else { answer })
    }
}

fn find<'a>(items: &'a mut [Value], id: &str) -> Result<&'a mut Value, Answer> {
    items.iter_mut().find(|item| item["id"].as_i64() == id.parse().ok()).ok_or_else(missing)
}

pub fn merged(mut base: Value, over: &Value) -> Value {
    base.as_object_mut().unwrap().extend(over.as_object().unwrap().clone());
    base
}
