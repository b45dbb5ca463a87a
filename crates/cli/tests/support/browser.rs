//! Chromium, driven over WebDriver.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;

use super::{Lab, Process, eventually, read};

/// Closes the browser even when a test fails.
pub(crate) struct Browser {
    runtime: tokio::runtime::Runtime,
    client: fantoccini::Client,
    _driver: Process,
}

impl Browser {
    pub(crate) fn open(lab: &Lab) -> Self {
        let mut driver = Command::new("chromedriver");
        let driver = Process(
            driver.arg("--port=0").stdout(File::create(lab.path("driver.log")).unwrap()).spawn().unwrap(),
        );
        let port = eventually("chromedriver", || {
            Some(
                read(lab.path("driver.log"))
                    .split_once("successfully on port ")?
                    .1
                    .split_once('.')?
                    .0
                    .to_owned(),
            )
        });
        let flags = "--headless --window-size=1400,1000 --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync";
        let mut flags: Vec<&str> = flags.split_whitespace().collect();
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "args": flags, "prefs": { "download.default_directory": lab.path("saved") } });

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".to_owned(), options)].into_iter().collect());
        let client = runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        Self { runtime, client, _driver: driver }
    }

    /// Tries again if a live update replaces the element between finding and using it.
    fn with<T>(&self, target: Locator, act: impl AsyncFn(fantoccini::elements::Element) -> Option<T>) -> T {
        let find = || self.client.wait().at_most(Duration::from_secs(5)).for_element(target);
        eventually(&format!("{target:?}"), || self.runtime.block_on(async { act(find().await.ok()?).await }))
    }

    pub(crate) fn visit(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub(crate) fn fill(&self, selector: &str, text: &str) {
        self.with(Locator::Css(selector), async |element| {
            element.clear().await.and(element.send_keys(text).await).ok()
        });
    }

    pub(crate) fn choose_file(&self, selector: &str, file: &std::path::Path) {
        self.with(Locator::Css(selector), async |element| element.send_keys(file.to_str()?).await.ok());
    }

    pub(crate) fn click(&self, target: Locator) {
        self.with(target, async |element| element.click().await.ok());
    }

    pub(crate) fn text(&self, selector: &str) -> String {
        self.with(Locator::Css(selector), async |element| element.text().await.ok())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}
