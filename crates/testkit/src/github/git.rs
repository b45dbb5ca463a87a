//! Git over HTTP, served by git itself. Every repository is private.

use std::io::{Seek, Write};
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::world::{Answer, Request, World};

impl World {
    pub(super) fn answer_git(&self, request: &Request) -> Answer {
        let [_, owner, name, rest] = request.path.splitn(4, '/').collect::<Vec<_>>()[..] else {
            unreachable!()
        };
        let repository = format!("{owner}/{}", name.trim_end_matches(".git"));
        let login = BASE64_STANDARD
            .decode(request.header("authorization").trim_start_matches("Basic "))
            .unwrap_or_default();
        let token = self.live_token(
            String::from_utf8(login).unwrap().strip_prefix("x-access-token:").unwrap_or_default(),
        );
        if let Err(refusal) = token.and_then(|token| token.require(&repository, "contents", "read")) {
            return refusal.with("www-authenticate", "Basic realm=\"GitHub\"");
        }

        let mut input = tempfile::tempfile().unwrap();
        input.write_all(&request.body).and_then(|()| input.rewind()).unwrap();
        let variables = [
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", &format!("/{repository}/.git/{rest}")),
            ("REQUEST_METHOD", request.method.as_str()),
            ("QUERY_STRING", &serde_urlencoded::to_string(&request.query).unwrap()),
            ("CONTENT_TYPE", request.header("content-type")),
            ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
            ("GIT_PROTOCOL", request.header("git-protocol")),
        ];
        let mut git = Command::new("git");
        let output = git
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &self.root)
            .envs(variables)
            .stdin(input)
            .output()
            .unwrap()
            .stdout;
        let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        let headers =
            std::str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "));
        headers.fold(
            Answer { status: 200, body: output[end + 4..].to_vec(), ..Answer::default() },
            |answer, (name, value)| match name {
                "Status" => Answer { status: value[..3].parse().unwrap(), ..answer },
                _ => answer.with(name, value),
            },
        )
    }
}
