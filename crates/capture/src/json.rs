//! JSON documents. The keys that tell the format can come in any order, so all are gathered in one pass.

mod capframex;
mod chrome;
mod cursor;
mod godot;

use pacegate_frames::capture::Capture;
use pacegate_frames::choices::Choices;
use pacegate_frames::text::excerpt;
use serde_json::{Map, Value};

use self::cursor::Cursor;
use crate::text::Text;
use crate::{ReadError, Result, SpanSink, native};

#[derive(Default)]
struct Document<'c> {
    is_object: bool,
    /// The members that some reader wants and that are small enough to keep whole.
    members: Map<String, Value>,
    trace: Option<chrome::Trace<'c>>,
    samples: godot::Samples,
    runs: Option<capframex::Runs>,
}

/// A table's title can begin with a bracket too.
pub(crate) fn is_next(text: &mut Text) -> Result<bool> {
    loop {
        let mut signs = text.unread().iter().copied().filter(|byte| !byte.is_ascii_whitespace());
        let first_two = (signs.next(), signs.next());
        match first_two {
            (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')) => return Ok(true),
            (None | Some(b'['), None) if text.read_more()? => {}
            _ => return Ok(false),
        }
    }
}

/// Recognises a trace that begins below lines that its game printed.
pub(crate) fn is_start_of_trace(line: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(line, key.as_bytes()).is_some();
    line.trim_ascii_start().starts_with(b"{") && (has(native::FORMAT) || has("\"traceEvents\""))
}

pub(crate) fn read(text: &mut Text, choices: &Choices, spans: SpanSink) -> Result<Vec<Capture>> {
    let mut json = Cursor::new(text);
    let is_object = json.peek()? == Some(b'{');
    let mut document = Document { is_object, ..Document::default() };
    let gathered = if is_object {
        json.members(|json, key| document.gather(json, key, choices))
    } else {
        document.trace.insert(chrome::Trace::new(choices)).read(&mut json, true)
    };
    let is_native = document.members.get("format").is_some_and(|format| format == native::FORMAT);
    match gathered {
        Ok(()) if is_native => {
            return native::read(text, document.members.into(), choices, spans).map(|capture| vec![capture]);
        }
        Ok(()) if json.peek()?.is_some() => json.reject("more follows the end of the JSON document")?,
        Ok(()) => {}
        Err(ReadError::Broken(damage)) => text.note_damage(damage)?,
        Err(error) => return Err(error),
    }
    document.into_runs(choices, text.damage().is_none(), spans)
}

impl<'c> Document<'c> {
    fn gather(&mut self, json: &mut Cursor, key: &str, choices: &'c Choices) -> Result<()> {
        let is_list = json.peek()? == Some(b'[');
        let wanted =
            [&native::HEADER_KEYS[..], &godot::KEYS, &pacegate_soi::REPORT_KEYS, &["info", "interval_ms"]];
        match key {
            "traceevents" if is_list => self.trace.insert(chrome::Trace::new(choices)).read(json, false),
            "samples" if is_list => self.samples.read(json),
            "runs" if is_list => self.runs.insert(capframex::Runs::default()).read(json, choices),
            _ if wanted.iter().any(|keys| keys.contains(&key)) => {
                self.members.extend(json.parse()?.map(|value| (key.to_owned(), value)));
                Ok(())
            }
            _ => json.skip(),
        }
    }

    fn into_runs(self, choices: &Choices, is_whole: bool, spans: SpanSink) -> Result<Vec<Capture>> {
        let members = Value::from(self.members);
        let has_lists =
            (self.trace.is_some() && self.is_object) || (self.runs.is_some() && members["info"].is_object());
        let capture = if let Some(trace) = self.trace.filter(chrome::Trace::has_events) {
            trace.into_capture(spans)?
        } else if members["format"] == godot::FORMAT || (!is_whole && self.samples.has_frames()) {
            self.samples.into_capture(&members)
        } else if let Some(runs) = self.runs.filter(capframex::Runs::have_frames) {
            return runs.into_captures(&members["info"], choices);
        } else if members["graphics_preset"].is_string() && is_whole {
            pacegate_soi::read_report(&members).map_err(ReadError::Unusable)?
        } else if has_lists {
            return Err(ReadError::Empty);
        } else if !members["interval_ms"].is_null() {
            let header = format!(r#"{{"format":"{}"}}"#, native::FORMAT);
            return Err(ReadError::Unusable(format!(
                "its first line is a frame, and must be the header {header}"
            )));
        } else if let Some(format) = members["format"].as_str().filter(|format| format.contains("trace")) {
            let (found, known) = (excerpt(format, 60), [native::FORMAT, godot::FORMAT].join(r#"" or ""#));
            return Err(ReadError::Unusable(format!(r#"its `format` must be "{known}", and is "{found}""#)));
        } else {
            return Err(ReadError::NoCapture(
                "it is JSON, but holds no frames or events of a known format".to_owned(),
            ));
        };
        Ok(vec![capture])
    }
}
