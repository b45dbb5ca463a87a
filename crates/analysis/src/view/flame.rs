//! A range's spans, or a run's stacks, merged by their path from the track down.

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_frames::detail::NONE;
use pacegate_frames::stacks::{Cost, Stacks};
use pacegate_frames::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::calls::{Paths, Sampled, Step};
use crate::figures::sums;
use crate::{FrameRange, Trace};

const MAX_NODES: usize = 500_000;
const MAX_BOXES: usize = 250;
const MAX_ROWS: u32 = 30;
const LEAST_SHARE: f64 = 0.001;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Flame {
    /// The zoomed box's ancestors come first, at full width. Empty, if the capture names no work.
    pub boxes: Vec<FlameBox>,
    pub is_zoomed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FlameBox {
    /// A hash of its path, which stays the same in another range.
    pub key: String,
    pub name: String,
    /// It is `None` for a track, and for the root.
    pub category: Option<Category>,
    /// It takes the place of the category.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
    /// A function's file and line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub place: String,
    pub row: u32,
    /// Shares of the graph's width.
    pub left: f64,
    pub width: f64,
    /// Its children's time included.
    pub ms_per_frame: f64,
    pub self_ms_per_frame: f64,
}

#[derive(Default)]
struct Node<'t> {
    name: &'t str,
    category: Option<Category>,
    /// With the time of the heaviest stack through it, whose line it has.
    step: Option<(Step, f64)>,
    key: u32,
    parent: usize,
    total_ms: f64,
    children: Vec<usize>,
}

struct Tree<'t> {
    nodes: Vec<Node<'t>>,
    by_parent_and_name: HashMap<(u32, u32), usize>,
}

impl Flame {
    /// A `zoom` that the range does not have shows everything.
    pub(super) fn of(trace: &Trace, range: FrameRange, zoom: Option<&str>) -> Self {
        Self::draw(Tree::of(trace, range), None, range.count(), zoom)
    }

    /// The whole run's stacks by thread, without the time in which threads were idle.
    pub(super) fn of_stacks(stacks: &Stacks, zoom: Option<&str>) -> Self {
        let paths = Paths::new(stacks);
        Self::draw(Tree::of_stacks(&paths), Some(&paths), stacks.frames.len().max(1), zoom)
    }

    /// Keeps the widest boxes, and no more digits than a drawing needs.
    pub(super) fn abridge(&mut self, most: usize) {
        self.boxes.truncate(most);
        for it in &mut self.boxes {
            for value in [&mut it.left, &mut it.width, &mut it.ms_per_frame, &mut it.self_ms_per_frame] {
                *value = (*value * 1e4).round() / 1e4;
            }
        }
    }

    fn draw(Tree { nodes, .. }: Tree, paths: Option<&Paths>, frames: usize, zoom: Option<&str>) -> Self {
        let zoom = zoom.and_then(|key| u32::from_str_radix(key, 16).ok());
        let focus = nodes.iter().position(|node| Some(node.key) == zoom && node.total_ms > 0.0).unwrap_or(0);
        let describe = |index: usize, row: u32, left: f64, width: f64| {
            let node: &Node = &nodes[index];
            let children_ms: f64 = node.children.iter().map(|&child| nodes[child].total_ms).sum();
            let step = paths.zip(node.step.map(|it| it.0));
            FlameBox {
                key: format!("{:08x}", node.key),
                name: excerpt(node.name, 80),
                category: node.category,
                sampled: step.map(|(paths, step)| paths.kind(step)),
                place: step.map(|(paths, step)| paths.place(step)).unwrap_or_default(),
                row,
                left,
                width,
                ms_per_frame: node.total_ms / frames as f64,
                self_ms_per_frame: (node.total_ms - children_ms).max(0.0) / frames as f64,
            }
        };
        if nodes[0].total_ms <= 0.0 {
            return Self { boxes: Vec::new(), is_zoomed: false };
        }
        let line = std::iter::successors(Some(focus), |&index| (index > 0).then(|| nodes[index].parent))
            .collect_vec();
        let mut boxes =
            line.iter().rev().zip(0..).map(|(&index, row)| describe(index, row, 0.0, 1.0)).collect_vec();
        let (first_row, mut below) = (boxes.len() as u32, Vec::new());
        let mut open = vec![(focus, first_row, 0.0)];
        while let Some((index, row, mut left)) = open.pop() {
            let larger_first = |a: &&usize, b: &&usize| nodes[**b].total_ms.total_cmp(&nodes[**a].total_ms);
            for &child in nodes[index].children.iter().sorted_by(larger_first) {
                let width = nodes[child].total_ms / nodes[focus].total_ms;
                if width >= LEAST_SHARE && row < first_row + MAX_ROWS {
                    below.push((child, row, left, width));
                    open.push((child, row + 1, left));
                }
                left += width;
            }
        }
        // No child is wider than its parent, so none is kept without it.
        below.sort_by(|a, b| b.3.total_cmp(&a.3).then(a.1.cmp(&b.1)));
        below.truncate(MAX_BOXES);
        boxes.extend(below.into_iter().map(|(index, row, left, width)| describe(index, row, left, width)));
        Self { boxes, is_zoomed: focus > 0 }
    }
}

impl<'t> Tree<'t> {
    fn new(name: &'t str, key: u32) -> Self {
        Self { nodes: vec![Node { name, key, ..Node::default() }], by_parent_and_name: HashMap::new() }
    }

    fn of(trace: &'t Trace, range: FrameRange) -> Self {
        let (mut tree, time) = (Self::new("all", 0x811c_9dc5), trace.time_of(range.frames()));
        for (track, id) in trace.tracks.iter().zip(0..) {
            let mut open = Vec::from_iter(tree.child(0, id, &track.name, None));
            for (span, ms) in trace.spans_in(track, time.clone()) {
                open.truncate(span.depth as usize + 1);
                if open.len() == span.depth as usize + 1 {
                    open.extend(tree.charge(trace, open[span.depth as usize], span.name, ms));
                }
            }
        }
        if trace.frame_track().is_none()
            && let Some(jobs) = tree.child(0, NONE, "jobs", None)
        {
            for (job, ms) in range.frames().flat_map(|frame| trace.costs(frame)) {
                tree.charge(trace, jobs, job, ms);
            }
        }
        for index in tree.nodes[0].children.clone().into_iter().chain([0]) {
            tree.nodes[index].total_ms =
                tree.nodes[index].children.iter().map(|&child| tree.nodes[child].total_ms).sum();
        }
        tree
    }

    /// Threads of one name count as one. The root's key differs, so that a zoom means one of the two graphs.
    fn of_stacks(paths: &Paths<'t>) -> Self {
        let (mut tree, stacks, mut ids) = (Self::new("all threads", 1), paths.stacks, HashMap::new());
        let costs = sums(stacks.profile().map(|it| ((it.thread, it.stack, it.state), it.ms())));
        for ((thread, stack, state), ms) in costs {
            let (cost, name) = (Cost { thread, stack, state, us: 0 }, &stacks.threads[thread as usize].name);
            if paths.is_idle(&cost, true) {
                continue;
            }
            let Some(mut node) = tree.child(0, *ids.entry(name).or_insert(thread), name, None) else {
                continue;
            };
            tree.nodes[0].total_ms += ms;
            tree.nodes[node].total_ms += ms;
            for step in paths.outline(stack).into_iter().map(Step::Call).chain(paths.wait(&cost)) {
                let Some(child) = tree.child(node, step.id(), paths.name(step), None) else { break };
                node = child;
                let own = &mut tree.nodes[node];
                own.total_ms += ms;
                own.step = own.step.filter(|heaviest| heaviest.1 >= ms).or(Some((step, ms)));
            }
        }
        tree
    }

    /// Adds time to a job's node below `parent`, and returns that node.
    fn charge(&mut self, trace: &'t Trace, parent: usize, job: u32, ms: f64) -> Option<usize> {
        let node = self.child(parent, job, trace.name(job), Some(trace.category(job)))?;
        self.nodes[node].total_ms += ms;
        Some(node)
    }

    /// Returns `None` once the tree is full. The time then stays with the parent.
    fn child(&mut self, parent: usize, id: u32, name: &'t str, category: Option<Category>) -> Option<usize> {
        let known = self.by_parent_and_name.get(&(parent as u32, id)).copied();
        if known.is_some() || self.nodes.len() == MAX_NODES {
            return known;
        }
        // FNV-1a, which unlike the standard hasher keeps a link working from one release to the next.
        let key = name
            .bytes()
            .chain([0])
            .fold(self.nodes[parent].key, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let index = self.nodes.len();
        self.nodes.push(Node { name, category, key, parent, ..Node::default() });
        self.nodes[parent].children.push(index);
        self.by_parent_and_name.insert((parent as u32, id), index);
        Some(index)
    }
}
