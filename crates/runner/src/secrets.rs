//! A project's secrets, in every spelling that we look for.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MASK: &str = "***";
/// A shorter line of a secret, such as a lone brace, is no secret by itself.
const LEAST_LINE_BYTES: usize = 8;
const LEAST_WORD_BYTES: usize = 4;
/// A shorter run of digits turns up by chance in a frame time, a date or a hash.
const LEAST_NUMBER_BYTES: usize = 12;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// The longest first, so that one that holds another is masked whole.
    spellings: Vec<String>,
}

impl Secrets {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a String>) -> Self {
        let mut spellings = Vec::new();
        for value in values.into_iter().map(|value| value.trim()).filter(|value| !value.is_empty()) {
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= LEAST_LINE_BYTES);
            for text in lines.chain([value]) {
                let json = Value::from(text).to_string();
                let json = &json[1..json.len() - 1];
                spellings.extend([text.to_owned(), json.to_owned(), json.replace('/', r"\/")]);
            }
        }
        spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        spellings.dedup();
        Self { spellings }
    }

    pub fn mask(&self, text: &str) -> String {
        self.distinctive().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    /// Masks every text in a message, its keys too.
    pub fn mask_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, item)| (self.mask(&key), self.mask_json(item))).collect()
            }
            other => other,
        }
    }

    pub(crate) fn are_in(&self, file: &Path) -> io::Result<bool> {
        if self.spellings.is_empty() {
            return Ok(false);
        }
        Ok(matcher(&self.spellings)?.stream_find_iter(File::open(file)?).next().transpose()?.is_some())
    }

    /// The first of these files that holds a secret. Short ones are passed over, since gigabytes hold them by chance.
    pub(crate) fn first_holder(&self, files: impl Iterator<Item = PathBuf>) -> io::Result<Option<PathBuf>> {
        let long = Vec::from_iter(self.distinctive().filter(|secret| secret.len() >= LEAST_LINE_BYTES));
        let matcher = matcher(&long)?;
        for file in files.take_while(|_| !long.is_empty()) {
            let is_in_content =
                || io::Result::Ok(matcher.stream_find_iter(File::open(&file)?).next().transpose()?.is_some());
            let is_in = |name: &Path| matcher.is_match(name.as_os_str().as_encoded_bytes());
            if file.file_name().is_some_and(|name| is_in(name.as_ref()))
                || file.read_link().is_ok_and(|target| is_in(&target))
                || (file.symlink_metadata()?.is_file() && is_in_content()?)
            {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    pub(crate) fn mask_file(&self, file: &Path) -> io::Result<()> {
        // One at a time, since a search of a stream takes the first match to end and not the longest.
        for secret in self.distinctive() {
            let masked = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
            masked.as_file().set_permissions(file.metadata()?.permissions())?;
            let mut writer = BufWriter::new(masked.as_file());
            matcher(&[secret])?.try_stream_replace_all(File::open(file)?, &mut writer, &[MASK])?;
            writer.flush()?;
            drop(writer);
            masked.persist(file)?;
        }
        Ok(())
    }

    /// Masking a secret such as `1` or `true` would wreck a capture or a record, where it means something else.
    fn distinctive(&self) -> impl Iterator<Item = &String> {
        self.spellings.iter().filter(|secret| {
            let is_number = secret.chars().all(|c| c.is_ascii_hexdigit() || ".:-".contains(c));
            let least = if is_number { LEAST_NUMBER_BYTES } else { LEAST_WORD_BYTES };
            secret.len() >= least && !["true", "false", "null"].contains(&secret.as_str())
        })
    }
}

fn matcher(texts: &[impl AsRef<[u8]>]) -> io::Result<AhoCorasick> {
    AhoCorasick::new(texts).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_whole_as_json_spells_it_and_line_by_line() {
        let values = ["keys", "a-keys-long", "say \"it\"/now", "{\n  first line\n}\n", " "].map(String::from);
        let (secrets, folder) = (Secrets::new(&values), tempfile::tempdir().unwrap());
        let text = r#"{"a": "a-keys-long keys", "b": "say \"it\"\/now", "c": "first line"}"#;
        let masked = r#"{"a": "*** ***", "b": "***", "c": "***"}"#;
        assert_eq!(secrets.mask(text), masked);

        let file = folder.path().join("trace");
        std::fs::write(&file, text).unwrap();
        assert!(secrets.are_in(&file).unwrap());
        secrets.mask_file(&file).unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), masked);
    }
}
