//! Chromium, driven over WebDriver.

use std::fs::File;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use fantoccini::actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;

use crate::{Lab, Process, eventually, is_root, read};

/// Closes the browser even when a test fails.
pub struct Browser {
    runtime: tokio::runtime::Runtime,
    client: fantoccini::Client,
    _driver: Process,
    port: u16,
}

impl Browser {
    pub fn open(lab: &Lab) -> Self {
        // With `--port=0` it takes a port that is free for IPv6, and gives up if IPv4 has that one in use.
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (mut driver, log) = (Command::new("chromedriver"), lab.path("driver.log"));
        let mut driver = Process(
            driver.arg(format!("--port={port}")).stdout(File::create(&log).unwrap()).spawn().unwrap(),
        );
        eventually("chromedriver", || {
            assert!(driver.0.try_wait().unwrap().is_none(), "chromedriver exited: {}", read(&log));
            read(&log).contains("started successfully").then_some(())
        });
        let flags = "--headless --window-size=1400,1000 --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync";
        let mut flags: Vec<&str> = flags.split_whitespace().collect();
        flags.extend(is_root().then_some("--no-sandbox"));
        let options = json!({ "args": flags, "prefs": { "download.default_directory": lab.path("saved") } });

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let logs = ("goog:loggingPrefs".to_owned(), json!({ "browser": "WARNING" }));
        builder.capabilities([("goog:chromeOptions".to_owned(), options), logs].into_iter().collect());
        let client = runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        Self { runtime, client, _driver: driver, port }
    }

    /// Tries again if a live update replaces the element between finding and using it.
    fn with<T>(&self, target: Locator, act: impl AsyncFn(fantoccini::elements::Element) -> Option<T>) -> T {
        let find = || self.client.wait().at_most(Duration::from_secs(5)).for_element(target);
        eventually(&format!("{target:?}"), || self.runtime.block_on(async { act(find().await.ok()?).await }))
    }

    pub fn visit(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    /// Opens a sign-in link, and confirms it.
    pub fn sign_in(&self, link: &str) {
        self.visit(link);
        self.click(Locator::Id("confirm"));
        eventually("the sign-in", || (!self.url().contains("/login")).then_some(()));
    }

    pub fn fill(&self, selector: &str, text: &str) {
        self.with(Locator::Css(selector), async |element| {
            element.clear().await.and(element.send_keys(text).await).ok()
        });
    }

    pub fn choose_file(&self, selector: &str, file: &std::path::Path) {
        self.with(Locator::Css(selector), async |element| element.send_keys(file.to_str()?).await.ok());
    }

    pub fn click(&self, target: Locator) {
        self.with(target, async |element| element.click().await.ok());
    }

    pub fn press(&self, key: &str) {
        self.with(Locator::Css("body"), async |element| element.send_keys(key).await.ok());
    }

    /// With the mouse, from the middle of one element to that of another. To itself, it is a click.
    pub fn drag(&self, from: &str, to: &str) {
        self.with(Locator::Css(from), async |first| {
            let last = self.client.find(Locator::Css(to)).await.ok()?;
            let point_at = |element| PointerAction::MoveToElement { element, duration: None, x: 0.0, y: 0.0 };
            let button = MOUSE_BUTTON_LEFT;
            let steps = [
                point_at(first),
                PointerAction::Down { button },
                point_at(last),
                PointerAction::Up { button },
            ];
            self.client
                .perform_actions(
                    steps.into_iter().fold(MouseActions::new("mouse".into()), MouseActions::then),
                )
                .await
                .ok()
        });
    }

    /// Returns the element's text once it has this part.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, part: &str) -> String {
        eventually(part, || Some(self.text(selector)).filter(|text| text.contains(part)))
    }

    pub fn url(&self) -> String {
        self.runtime.block_on(self.client.current_url()).unwrap().into()
    }

    /// The console's errors and warnings since the last call.
    pub fn complaints(&self) -> Vec<serde_json::Value> {
        let session = self.runtime.block_on(self.client.session_id()).unwrap().unwrap();
        let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let request = http.post(format!("http://127.0.0.1:{}/session/{session}/se/log", self.port));
        let log: serde_json::Value =
            request.json(&json!({ "type": "browser" })).send().unwrap().json().unwrap();
        log["value"].as_array().unwrap().clone()
    }

    pub fn text(&self, selector: &str) -> String {
        self.with(Locator::Css(selector), async |element| element.text().await.ok())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}
