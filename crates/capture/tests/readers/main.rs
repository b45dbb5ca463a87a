//! Each reader on small files of our own, and then all of them on other people's.

mod any_csv;
mod chrome;
mod clocks;
mod documents;
mod layouts;
mod limits;
mod mangohud;
mod metrics;
mod native;
mod presentmon;
mod properties;
mod samples;
mod unreal;

use std::io::Write;

use pacegate_capture::{read, read_all};
use pacegate_frames::capture::{Capture, Column, NamedValues};
use pacegate_frames::choices::Choices;
use serde_json::{Value, json};

fn choices(given: Value) -> Choices {
    serde_json::from_value(given).unwrap()
}

#[track_caller]
fn capture(text: impl AsRef<[u8]>) -> Capture {
    chosen(text, json!({}))
}

#[track_caller]
fn chosen(text: impl AsRef<[u8]>, given: Value) -> Capture {
    read(text.as_ref(), &choices(given)).unwrap()
}

#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    refusal_of(text, json!({}))
}

#[track_caller]
fn refusal_of(text: impl AsRef<[u8]>, given: Value) -> String {
    read(text.as_ref(), &choices(given)).unwrap_err().to_string()
}

fn rows(count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| row(index) + "\n").collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// A comma-separated table, as other programs and people save it.
fn resaved(table: &str) -> Vec<Vec<u8>> {
    let decimal_commas = |line: &str| {
        let cell = |cell: &str| {
            if cell.parse::<f64>().is_ok() { cell.replace('.', ",") } else { cell.replace(';', "+") }
        };
        line.split(',').map(cell).collect::<Vec<_>>().join(";") + "\r\n"
    };
    let windows = format!("\u{feff}{}", table.replace('\n', "\r\n"));
    let texts = [
        table.to_owned(),
        table.lines().map(decimal_commas).collect(),
        table.replace(',', "\t"),
        table.replace(',', ", ").to_uppercase(),
        table.to_lowercase().replace('\n', "\r"),
        table.replace('\n', ",,\n\n,,,\n"),
        format!("[Night run] Forest, take 2\n\n{}", table.trim_end()),
        windows.clone(),
    ];
    let binary = [
        gzip(table),
        zstd::encode_all(table.as_bytes(), 1).unwrap(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    texts.into_iter().map(String::into_bytes).chain(binary).collect()
}

#[track_caller]
fn assert_reads_however_saved(table: &str, given: Value, intervals: &[f64]) {
    for bytes in resaved(table) {
        let read = chosen(&bytes, given.clone());
        assert_eq!(
            (&read.interval_ms[..], read.flaws),
            (intervals, vec![]),
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

fn values(column: &Column, frames: usize) -> Vec<Option<f64>> {
    (0..frames).map(|frame| column.get(frame)).collect()
}

fn named(table: &NamedValues, frame: usize) -> Value {
    table.of_frame(frame).map(|(name, value)| (name.to_owned(), json!(value))).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
