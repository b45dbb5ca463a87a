//! What an explanation could not see, and what to doubt in it.

use pacegate_frames::detail::{MAX_NAMES, MAX_SPANS, OTHER_NAMES};
use pacegate_frames::sampling::Gap;
use pacegate_frames::text::counted;

use crate::Trace;

pub(super) fn of(trace: &Trace) -> Vec<String> {
    let (detail, frames) = (&trace.detail, trace.judged().len());
    let mut notes: Vec<String> =
        trace.capture.flaws.iter().map(|flaw| format!("The capture is damaged: {flaw}.")).collect();
    if frames == 0 {
        return notes;
    }
    let is_timed = trace.judged().any(|frame| trace.gpu_ms(frame).is_some());
    let is_always_timed = trace.judged().all(|frame| trace.gpu_ms(frame).is_some());
    let time = trace.time_of(0..trace.frames());
    let astray =
        detail.spans.iter().filter(|span| span.end_ns < time.start || span.start_ns > time.end).count();
    let possible = [
        (!is_always_timed, trace.gpu_timing()),
        (is_timed && trace.is_software_renderer, "A software renderer made these GPU times. They are CPU work, and say nothing of a real GPU.".to_owned()),
        (trace.has_inferred_categories(), "Some categories are estimates, from words in the jobs' names. `[categories]` in pacegate.toml sets them.".to_owned()),
        (detail.unusable_spans > 0, format!("Left out for lack of a name, a start or an end: {}.", counted(detail.unusable_spans, "span"))),
        (trace.overlapping_spans > 0, format!("Cut to fit, for overlapping on one track or nesting too deeply: {}.", counted(trace.overlapping_spans, "span"))),
        (astray * 2 > detail.spans.len(), "Most spans lie outside the frames. `start_ms` must count from the first frame's start.".to_owned()),
        (detail.dropped > 0, format!("Only the first {MAX_SPANS} spans and entity counts were read.")),
        (detail.names.find(OTHER_NAMES).is_some(), format!("Past about {MAX_NAMES} names, the rest count as `{OTHER_NAMES}`.")),
    ];
    notes.extend(possible.into_iter().filter_map(|(applies, note)| applies.then_some(note)));
    if let Some(sampling) = &trace.sampling {
        let has_stutter = !trace.slow.is_empty();
        notes.extend((has_stutter && trace.detail.stacks.is_some()).then(|| sampling.summary()));
        // The project knows of these two, and misses nothing by them until there is a stutter.
        let gaps =
            sampling.gaps.iter().filter(|gap| has_stutter || !matches!(gap, Gap::NoClock | Gap::TurnedOff));
        notes
            .extend(gaps.map(|gap| gap.remedy().map_or(gap.to_string(), |remedy| format!("{gap} {remedy}"))));
    }
    notes
}

impl Trace {
    /// How often the GPU was timed, as a sentence.
    pub fn gpu_timing(&self) -> String {
        let (timed, frames) =
            ((0..self.frames()).filter(|&frame| self.gpu_ms(frame).is_some()).count(), self.frames());
        let rate = self.detail.gpu_every.filter(|&every| every > 1).map(|every| format!(", one in {every}"));
        match timed {
            0 => "GPU time was not measured.".to_owned(),
            _ if timed == frames => "GPU time was measured in every frame.".to_owned(),
            _ => format!(
                "GPU time was measured in {timed} of {frames} frames{}. The rest are unmeasured, not 0.",
                rate.unwrap_or_default()
            ),
        }
    }
}
