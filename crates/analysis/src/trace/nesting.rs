//! Puts spans inside each other, whatever order and shape they come in.

use std::cmp::Reverse;

use pacegate_frames::detail::{NONE, PackedSpan};

/// Deeper spans become their parents' siblings.
const MAX_DEPTH: usize = 128;
/// Clocks in microseconds make neighbours overlap by this much.
const ROUNDING_NS: i64 = 2000;

/// Returns how many overlapped another without lying inside it. Of two such, the one that loses less is cut.
pub(super) fn nest(spans: &mut [PackedSpan]) -> usize {
    // A recorder writes a parent after its children, and so the later of two equal spans is the outer.
    spans.reverse();
    spans.sort_by_key(|span| (span.track, span.start_ns, Reverse(span.end_ns)));
    let (mut open, mut overlapping) = (Vec::<usize>::new(), 0);
    for index in 0..spans.len() {
        let mut span = spans[index];
        let mut cut_ns = 0;
        while let Some(outer) = open.last().map(|&outer| &mut spans[outer]) {
            if outer.track == span.track && outer.end_ns > span.start_ns {
                let (inside_ns, outside_ns) = (outer.end_ns - span.start_ns, span.end_ns - outer.end_ns);
                if outside_ns <= inside_ns && open.len() < MAX_DEPTH {
                    cut_ns = cut_ns.max(outside_ns);
                    span.end_ns = span.end_ns.min(outer.end_ns);
                    (span.parent, span.depth) = (open[open.len() - 1] as u32, outer.depth + 1);
                    span.entity = if span.entity == NONE { outer.entity } else { span.entity };
                    break;
                }
                cut_ns = cut_ns.max(inside_ns);
                outer.end_ns = span.start_ns;
            }
            open.pop();
        }
        overlapping += usize::from(cut_ns > ROUNDING_NS);
        spans[index] = span;
        open.push(index);
    }
    overlapping
}
