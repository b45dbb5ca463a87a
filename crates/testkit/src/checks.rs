//! Waits for what a story expects, and puts it in a form that can be compared.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::Value;

/// Waits for a condition. The limit only keeps a broken build from hanging for ever.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_millis(400)),
        );
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// One field of each object in an array.
pub fn each(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The text without what differs from run to run, for a snapshot.
pub fn scrubbed(text: &str) -> String {
    static FILTERS: LazyLock<[(Regex, &str); 8]> = LazyLock::new(|| {
        [
            (r"(/[\w.-]+)*/\.tmp\w{6}", "[folder]"),
            (r"127\.0\.0\.1:\d{4,5}", "[address]"),
            (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[id]"),
            (r"workflow run \d+", "workflow run [id]"),
            (r"\d{8}T\d{6}\.\d+Z", "[date]"),
            (r"\b([0-9a-f]{40}|[0-9a-f]{8})\b", "[commit]"),
            (r"\b20\d\d-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?( UTC|Z)?)?", "[date]"),
            (r"(?m) +$", ""),
        ]
        .map(|(pattern, name)| (Regex::new(pattern).unwrap(), name))
    });
    FILTERS
        .iter()
        .fold(text.to_owned(), |text, (pattern, name)| pattern.replace_all(&text, *name).into_owned())
}

/// The answers to a table of cases, for one snapshot.
pub fn lines(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().map(|text| scrubbed(text.trim_end()) + "\n").collect()
}

/// A delivery's state and message, for a snapshot.
pub fn answer_of(delivery: &Value) -> String {
    scrubbed(&format!("{}: {}", delivery["state"].as_str().unwrap(), delivery["message"].as_str().unwrap()))
}

/// A folder of the outside sample files. Its test is marked `#[ignore = "needs PACEGATE_TEST_DATA"]`.
pub fn test_data(folder: &str) -> PathBuf {
    Path::new(&std::env::var_os("PACEGATE_TEST_DATA").expect("PACEGATE_TEST_DATA is not set")).join(folder)
}
