//! What a name is shown as, and what kind of work it stands for.

use pacegate_frames::category::{Categories, Category};

use super::Trace;

const PRESENTING: &[&str] = &["present", "swap", "swapbuffers", "vsync"];
/// What presenting is done to. A game also presents dialogues and swaps weapons.
const PRESENTED: &[&str] = &[
    "frame", "frames", "buffer", "buffers", "window", "windows", "chain", "image", "surface", "khr", "wait",
];
const TELLING_WORDS: [(Category, &[&str]); 4] = [
    (Category::Wait, &["wait", "sleep", "limiter"]),
    (Category::Physics, &["physics", "physx", "collision", "collisions", "broadphase"]),
    (Category::Render, &["render", "renderer", "rendering", "draw", "draws"]),
    (Category::Script, &["script", "scripts", "gdscript", "lua"]),
];

/// Bevy calls every system's span `system`, and gives its name as a field.
pub(super) fn title(name: &str) -> &str {
    name.strip_prefix("system: name=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(name)
}

/// Takes each name's category from the project, else from the capture, else from its words as a marked guess.
pub(super) fn categories(trace: &Trace, project: &Categories) -> Vec<(Category, bool)> {
    let mut stated = trace.detail.stated_categories.clone();
    stated.resize(trace.detail.names.iter().len(), None);
    for track in trace.tracks.iter().filter(|track| track.is_gpu) {
        for span in &trace.detail.spans[track.spans.clone()] {
            stated[span.name as usize].get_or_insert(Category::Gpu);
        }
    }
    let projects = project.sorter();
    let sort = |(name, stated): (&str, Option<Category>)| {
        let words = words(name);
        let has = |wanted: &[&str]| words.split(' ').any(|word| wanted.contains(&word));
        let mut from_presenting = words.split_whitespace().skip_while(|word| !PRESENTING.contains(word));
        let presents = from_presenting.next().is_some()
            && from_presenting.next().is_none_or(|it| PRESENTED.contains(&it));
        match (projects(title(name)), stated) {
            (Some(category), _) => (category, false),
            // Engines file presenting under rendering, and it is where a frame waits for the display.
            (_, Some(Category::Render)) if presents => (Category::Wait, false),
            (_, Some(category)) if category != Category::Other => (category, false),
            _ if presents => (Category::Wait, true),
            _ => {
                TELLING_WORDS.iter().find(|it| has(it.1)).map_or((Category::Other, false), |it| (it.0, true))
            }
        }
    };
    trace.detail.names.iter().zip(stated).map(sort).collect()
}

/// Splits `snake_case` and `CamelCase` alike into lower-case words with spaces between.
pub(crate) fn words(name: &str) -> String {
    let (mut words, mut before) = (String::new(), ' ');
    for letter in name.chars() {
        words.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        words.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        before = letter;
    }
    words.replace("v sync", "vsync")
}
