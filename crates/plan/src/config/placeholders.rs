//! `{name}` in a scenario's command and environment.

use pacegate_frames::text::is_name_character;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Placeholder<'a> {
    Preset,
    Seconds,
    Capture,
    Input(&'a str),
}

/// Replaces each placeholder in one pass. Braces that belong to a shell (`${HOME}`) or to JSON stay as
/// they are, and `{{word}}` gives `{word}`. Any other word in braces is an error, being most likely a typo.
pub fn expand(template: &str, value: impl Fn(Placeholder) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        expanded.push_str(before);
        if let Some((word, tail)) = after.strip_prefix('{').and_then(|inner| leading_word(inner, "}}")) {
            expanded.push_str(&format!("{{{word}}}"));
            rest = tail;
        } else if let Some((word, tail)) = leading_word(after, "}").filter(|_| !before.ends_with('$')) {
            expanded.push_str(&parse(word).and_then(&value).ok_or_else(|| unknown(word))?);
            rest = tail;
        } else {
            expanded.push('{');
            rest = after;
        }
    }
    Ok(expanded + rest)
}

/// The word at the start of `text`, if `closer` follows it, and what comes after that.
fn leading_word<'a>(text: &'a str, closer: &str) -> Option<(&'a str, &'a str)> {
    let end = text.find(|c: char| !is_name_character(c))?;
    let (word, tail) = text.split_at(end);
    Some((word, tail.strip_prefix(closer)?)).filter(|_| word.starts_with(|c: char| c.is_ascii_alphabetic()))
}

fn parse(word: &str) -> Option<Placeholder<'_>> {
    match word {
        "preset" => Some(Placeholder::Preset),
        "seconds" => Some(Placeholder::Seconds),
        "capture" => Some(Placeholder::Capture),
        _ => word.strip_prefix("input.").map(Placeholder::Input),
    }
}

fn unknown(word: &str) -> String {
    format!(
        "unknown placeholder {{{word}}}: use {{preset}}, {{seconds}}, {{capture}} or {{input.NAME}} with a \
         name from `inputs`, or write {{{{{word}}}}} to pass the braces on"
    )
}
