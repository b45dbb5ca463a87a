//! The dashboard in a real browser.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;

use crate::support::*;

/// Closes the browser even when a test fails.
struct Browser {
    runtime: tokio::runtime::Runtime,
    client: fantoccini::Client,
    _driver: Process,
}

impl Browser {
    fn open(lab: &Lab) -> Self {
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

    fn click(&self, target: Locator) {
        self.with(target, async |element| element.click().await.ok());
    }

    fn text(&self, selector: &str) -> String {
        self.with(Locator::Css(selector), async |element| element.text().await.ok())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}

#[test]
fn an_engineer_clicks_from_the_trend_to_a_run_and_downloads_its_capture() {
    let lab = Lab::start("");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.measure("--ref main");

    let browser = Browser::open(&lab);
    browser.runtime.block_on(browser.client.goto(&lab.login_url)).unwrap();
    browser.click(Locator::LinkText("game"));
    assert_has(&browser.text("figure[data-commits='1']"), "budget 18 ms");

    // The page is not reloaded: the new commit must arrive by itself.
    repo.game(STUTTERING).commit("Add trees");
    let job = lab.measure("--ref main").1;
    browser.click(Locator::Css("figure[data-commits='2'] .mark.fail path"));
    assert_has(&browser.text(".notice"), "Interval p95 is 24 ms, over its budget of 18 ms");
    assert_has(&browser.text(".lanes"), "Other programs' CPU");
    assert_has(&browser.text(".lead"), "Add trees");
    assert_has(&browser.text("[data-readout]"), "p95 budget 18 ms");

    let capture = "runs/walk/quick-1/capture.jsonl";
    browser.click(Locator::LinkText(capture));
    let saved = eventually("the download", || {
        Some(read(lab.path("saved/capture.jsonl"))).filter(|text| !text.is_empty())
    });
    assert_eq!(saved, read(lab.download(&job).join(capture)));
}
