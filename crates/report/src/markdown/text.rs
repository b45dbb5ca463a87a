//! Text from outside, made harmless in Markdown.

use pacegate_frames::text::excerpt;

/// One code span, in which GitHub makes no mention, link or markup, and which cannot end a table's cell.
pub fn code(text: &str) -> String {
    format!("` {} `", excerpt(text.trim(), 500).replace('`', "'").replace('|', "¦"))
}

/// Our own words, with the outside text among them in backticks.
pub(super) fn prose(text: &str) -> String {
    text.split('`')
        .zip([false, true].into_iter().cycle())
        .map(|(part, is_name)| if is_name { code(part) } else { part.to_owned() })
        .collect()
}
