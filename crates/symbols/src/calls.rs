//! Puts what was found into the tables of the stacks.

use std::collections::HashMap;
use std::ops::Range;

use pacegate_frames::stacks::{Function, MAX_DEPTH, Node, Origin, Stacks};
use pacegate_frames::text::excerpt;

/// The most calls that one location may have. Each later figure is for stacks that are still too deep.
const MOST_CALLS: [usize; 6] = [32, 16, 8, 4, 2, 1];
const MAX_TEXT_LENGTH: usize = 300;

/// A function at one of its lines.
#[derive(Debug, Clone, Default)]
pub(crate) struct Call {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// In order, and each once.
pub(crate) fn addresses_in(stacks: &Stacks, module: u32) -> Vec<u64> {
    let locations = stacks.locations.iter().filter(|location| location.module == module);
    let mut addresses: Vec<u64> = locations.map(|location| location.address).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

/// The places among `addresses` of those that lie in some code.
pub(crate) fn places_within(addresses: &[u64], start: u64, size: u64) -> Range<usize> {
    let first = addresses.partition_point(|&address| address < start);
    first..first + addresses[first..].partition_point(|&address| address - start < size)
}

/// `found` has the calls of each address, the outermost first. A location stays as it is if that says less.
pub(crate) fn replace(stacks: &mut Stacks, module: u32, addresses: &[u64], mut found: Vec<Vec<Call>>) {
    settle_files(&mut found, stacks.source_root.as_deref());
    let functions = stacks.functions.iter().zip(0..).filter(|(function, _)| function.module == module);
    let mut known: HashMap<Function, u32> = functions.map(|(it, index)| (it.clone(), index)).collect();
    let mut with_lines = Vec::new();
    for location in stacks.locations.iter_mut().filter(|location| location.module == module) {
        let calls = &found[addresses.partition_point(|&address| address < location.address)];
        let had_line = location.calls.iter().any(|(_, line)| line.is_some());
        if calls.is_empty() || (had_line && calls.iter().all(|call| call.line.is_none())) {
            continue;
        }
        location.calls.clear();
        for Call { name, file, line } in calls {
            let function = Function { name: excerpt(name, MAX_TEXT_LENGTH), module, file: file.clone() };
            let index = *known.entry(function).or_insert_with_key(|function| {
                stacks.functions.push(function.clone());
                stacks.functions.len() as u32 - 1
            });
            location.calls.push((index, *line));
            with_lines.extend(line.map(|_| index));
        }
        shorten(&mut location.calls, MOST_CALLS[0]);
    }
    // A program that was built without lines may still have those of its language's library.
    let is_systems = stacks.modules[module as usize].origin == Origin::System;
    let has_lines = with_lines.into_iter().any(|function| is_systems || stacks.is_own(function));
    stacks.modules[module as usize].has_lines |= has_lines;
    limit_depth(stacks);
}

/// Code that belongs to no line has the file of whatever came before it, so it takes its function's instead.
fn settle_files(found: &mut [Vec<Call>], source_root: Option<&str>) {
    let mut files = HashMap::new();
    for call in found.iter_mut().flatten() {
        call.file = call.file.as_deref().and_then(|file| plain_path(file, source_root));
        if call.line.is_some() && !files.contains_key(&call.name) {
            files.insert(call.name.clone(), call.file.clone());
        }
    }
    for call in found.iter_mut().flatten().filter(|call| call.line.is_none()) {
        if let Some(file) = files.get(&call.name) {
            call.file.clone_from(file);
        }
    }
}

/// Without `.` and `..`, and relative if it lies below the root. It is text, since it may be another machine's.
fn plain_path(path: &str, root: Option<&str>) -> Option<String> {
    let (all, root) = (parts_of(path), root.map(parts_of));
    let below = root.filter(|root| path.starts_with('/') && !root.is_empty());
    let plain = match below.and_then(|root| all.strip_prefix(&root[..])) {
        Some(below) => below.join("/"),
        None if path.starts_with('/') => format!("/{}", all.join("/")),
        None => all.join("/"),
    };
    (!plain.is_empty()).then(|| excerpt(&plain, MAX_TEXT_LENGTH))
}

fn parts_of(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts
}

/// Deep recursion through inlined calls would otherwise make all of the stacks unreadable.
fn limit_depth(stacks: &mut Stacks) {
    for most in &MOST_CALLS[1..] {
        let mut depths = vec![0];
        for &Node(caller, location) in stacks.nodes.iter().skip(1) {
            depths.push(depths[caller as usize] + stacks.locations[location as usize].calls.len());
        }
        let mut is_too_deep: Vec<bool> = depths.iter().map(|&depth| depth > MAX_DEPTH).collect();
        if !is_too_deep.contains(&true) {
            return;
        }
        for (stack, &Node(caller, location)) in stacks.nodes.iter().enumerate().skip(1).rev() {
            if is_too_deep[stack] {
                is_too_deep[caller as usize] = true;
                shorten(&mut stacks.locations[location as usize].calls, *most);
            }
        }
    }
}

/// It drops the middle, since the game's own code is at the ends of a long chain of a library's adaptors.
fn shorten<T>(calls: &mut Vec<T>, most: usize) {
    if calls.len() > most {
        calls.drain(most.div_ceil(2)..calls.len() - most / 2);
    }
}

#[cfg(test)]
mod tests {
    use pacegate_frames::stacks::{NO_STACK, StacksBuilder};

    use super::*;

    #[test]
    fn a_path_is_relative_only_below_the_root() {
        for (path, plain) in [
            ("/srv/game/build/../src/./map.c", "src/map.c"),
            ("/srv/game-sdk/map.c", "/srv/game-sdk/map.c"),
            ("/usr/lib/gcc/../../include/vector", "/usr/include/vector"),
            ("./../src/map.c", "src/map.c"),
            ("srv/game/map.c", "srv/game/map.c"),
        ] {
            assert_eq!(plain_path(path, Some("/srv/game/")).unwrap(), plain);
        }
    }

    #[test]
    fn deep_recursion_loses_inlined_calls_and_other_stacks_keep_theirs() {
        let mut builder = StacksBuilder::new(Stacks { interval_us: 2000, ..Stacks::default() });
        let [shallow, _] = ["shallow", "deep"].map(|name| builder.parse(name));
        let deep = (0..200).fold(NO_STACK, |caller, _| builder.push(caller, 1));
        let mut stacks = builder.finish();
        let chain = (0..50).map(|place| Call { name: format!("f{place}"), ..Call::default() });
        replace(&mut stacks, 0, &[0], vec![chain.collect()]);

        stacks.check().unwrap();
        let names = |stack| Vec::from_iter(stacks.calls(stack).map(|it| &*stacks.function(it.function).name));
        assert_eq!((names(shallow).len(), names(deep).len()), (32, 800));
        assert_eq!(names(deep)[..4], ["f49", "f48", "f1", "f0"]);
    }
}
