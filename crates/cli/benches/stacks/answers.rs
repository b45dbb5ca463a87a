//! The faults that the two games plant, and the right answer to each, as their sources give it.
//!
//! A function is right if it is the planted one, or one that nothing else calls while the game plays.

use std::ops::RangeInclusive;
use std::path::Path;

use pacegate_analysis::SourcePlace;
use pacegate_frames::stacks::Activity::{self, *};
use pacegate_testkit::read;

/// In C++ and in Rust. Each pair below is in this order.
pub(crate) const GAMES: [&str; 2] = ["skirmish", "orchard"];

type Names = &'static [&'static str];

pub(crate) struct Kind {
    pub name: &'static str,
    /// Null where nothing is planted.
    pub cause: Option<Activity>,
    /// Empty where no function is to blame.
    pub functions: [Names; 2],
    /// Where the frame waits for that function.
    pub waiters: [Names; 2],
}

const fn kind(name: &'static str, cause: Activity, cpp: Names, rust: Names) -> Kind {
    Kind { name, cause: Some(cause), functions: [cpp, rust], waiters: [&[], &[]] }
}

pub(crate) const OUTSIDER: &str = "preempt-outside";

pub(crate) static KINDS: [Kind; 14] = [
    kind("compute", Computing, &["replan_routes"], &["rank_harvest", "expected_yield"]),
    kind(
        "shader",
        CompilingShader,
        &["compile_materials", "build_program", "new_shading"],
        &["reload_styles", "link", "new_style"],
    ),
    kind("shader-in-draw", CompilingShader, &["draw_effects"], &["paint_blossoms"]),
    kind("upload", Uploading, &["upload_portraits"], &["stream_leaves"]),
    kind("read", ReadingFile, &["load_chunks"], &["fetch_crates"]),
    kind("sleep", Sleeping, &["reconnect"], &["poll_prices"]),
    kind("page-faults", Memory, &["spawn_debris"], &["map_scents"]),
    kind("allocate", Memory, &["index_history"], &["snapshot_for_undo"]),
    kind("gpu", WaitingForGpu, &["refresh_minimap", "draw_fog_layers"], &["measure_exposure"]),
    Kind {
        waiters: [&["slow_in_narrows"], &["drink"]],
        ..kind("lock", WaitingForThread, &["rebuild_clearance"], &["erode"])
    },
    Kind {
        waiters: [&["finish_jobs"], &["graft", "join"]],
        ..kind("job", WaitingForThread, &["bake_shadows", "trace_horizon"], &["grow_crown"])
    },
    kind("preempt-own", Preempted, &["decode_tiles"], &["pack_save", "longest_match"]),
    kind(OUTSIDER, Preempted, &[], &[]),
    Kind { cause: None, ..kind("none", Computing, &[], &[]) },
];

/// Which of these a function is, however its name is qualified. A closure counts as the function that holds it.
pub(crate) fn which_of(names: Names, function: &str) -> Option<&'static str> {
    let words = || function.split(|it: char| !it.is_alphanumeric() && it != '_');
    names.iter().copied().find(|name| words().any(|word| word == *name))
}

/// Whether a place lies inside the definition of this function of the game.
pub(crate) fn lies_in(place: &SourcePlace, game: &str, function: &str) -> bool {
    let (Some(file), Some(line)) = (&place.file, place.line) else { return false };
    let Some((_, name)) = file.rsplit_once(&format!("{game}/")) else { return false };
    let source = read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../testkit/games").join(game).join(name));
    lines_of(function, &source).is_some_and(|lines| lines.contains(&(line as usize)))
}

/// A definition opens on one line, and closes at that line's depth.
fn lines_of(function: &str, source: &str) -> Option<RangeInclusive<usize>> {
    let opens = |line: &str| {
        let name = line.split_once('(').and_then(|(before, _)| before.rsplit([' ', ':']).next());
        name == Some(function) && line.ends_with('{')
    };
    let (first, opening) = source.lines().enumerate().find(|(_, line)| opens(line))?;
    let closing = format!("{}}}", &opening[..opening.len() - opening.trim_start().len()]);
    let length = source.lines().skip(first).position(|line| line == closing)?;
    Some(first + 1..=first + 1 + length)
}
