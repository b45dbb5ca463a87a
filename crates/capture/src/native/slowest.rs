//! A verdict quotes the jobs of only its worst frames, so a very long trace need keep no others.

use pacegate_frames::capture::Capture;

/// Below this, all are kept. Even with a hundred jobs a frame, half of it is many times what a verdict quotes.
const MAX_KEPT_VALUES: usize = if cfg!(test) { 8 } else { 1_000_000 };

/// Once there are too many jobs, keeps those of the slower half of the frames that have any.
pub(super) fn thin(capture: &mut Capture) {
    if capture.phases.value_count() <= MAX_KEPT_VALUES {
        return;
    }
    // Of two equal frames a verdict quotes the earlier.
    let order =
        |a: &usize, b: &usize| capture.interval_ms[*b].total_cmp(&capture.interval_ms[*a]).then(a.cmp(b));
    let mut frames: Vec<usize> = capture.phases.frames().collect();
    let middle = (frames.len() - 1) / 2;
    let last_kept = *frames.select_nth_unstable_by(middle, order).1;
    capture.phases.retain(|frame| order(&frame, &last_kept).is_le());
}

#[cfg(test)]
mod tests {
    use pacegate_plan::criteria::Criteria;

    #[test]
    fn a_verdict_is_the_same_without_the_jobs_of_ordinary_frames() {
        let line = |frame| {
            let ms = if frame % 40 == 7 { 50 + frame } else { 16 };
            format!("{{\"interval_ms\":{ms},\"phases\":{{\"ai\":{frame}}}}}\n")
        };
        let text = format!("{{\"format\":\"pacegate-trace/1\"}}\n{}", String::from_iter((0..120).map(line)));
        let whole = crate::read(text.as_bytes(), &Default::default()).unwrap();
        let thinned = crate::read_all_for_verdicts(text.as_bytes(), &Default::default()).unwrap().remove(0);
        assert!(thinned.phases.value_count() <= 8);
        let [whole, thinned] = [whole, thinned].map(|it| Criteria::default().judge(&Default::default(), &it));
        assert_eq!((whole.0.clusters.len(), &whole), (3, &thinned));
    }
}
