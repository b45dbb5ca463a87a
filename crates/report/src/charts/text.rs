//! Frame intervals in block characters. Each column shows its longest frame.

use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::text::decimal;

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const HITCH: char = '!';
const LINE_COLUMNS: usize = 24;
const CHART_COLUMNS: usize = 64;
const CHART_ROWS: usize = 4;

/// Draws one line of blocks, scaled from 0 to the hitch line.
pub(crate) fn sparkline(envelope: &Envelope, verdict: &Verdict) -> String {
    let hitch_ms = verdict.budget.hitch_ms;
    let sign = |ms: f64| if ms > hitch_ms { HITCH } else { block(ms / hitch_ms) };
    columns(envelope, verdict, LINE_COLUMNS).into_iter().map(sign).collect()
}

/// Empty, if there are no frames to draw.
pub fn bar_chart(envelope: &Envelope, verdict: &Verdict) -> String {
    let (columns, hitch_ms) = (columns(envelope, verdict, CHART_COLUMNS), verdict.budget.hitch_ms);
    if columns.is_empty() {
        return String::new();
    }
    let marks: String = columns.iter().map(|&ms| if ms > hitch_ms { HITCH } else { ' ' }).collect();
    let mut lines = vec![format!("{:>9}  {marks}", "hitches")];
    for row in (0..CHART_ROWS).rev() {
        let row_ms = hitch_ms / CHART_ROWS as f64;
        let label = if row % 2 == 1 {
            format!("{} ms", decimal(row_ms * (row + 1) as f64, 1))
        } else {
            String::new()
        };
        let bars: String = columns.iter().map(|ms| block(ms / row_ms - row as f64)).collect();
        lines.push(format!("{label:>9} │{bars}"));
    }
    let end = format!("{} s", decimal(envelope.seconds, 1));
    lines.push(format!("{:>9}  0 s{end:>width$}", "", width = CHART_COLUMNS - 3));
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn block(share: f64) -> char {
    BLOCKS[(share.clamp(0.0, 1.0) * 8.0).ceil() as usize]
}

/// The warm-up stays blank, and a frame that outlasts its column fills the next ones too.
fn columns(envelope: &Envelope, verdict: &Verdict, count: usize) -> Vec<f64> {
    let mut columns = vec![0.0; if envelope.peaks.is_empty() { 0 } else { count }];
    let column = |seconds: f64| ((seconds / envelope.seconds * count as f64) as usize).min(count - 1);
    for peak in envelope.peaks.iter().filter(|peak| peak.frame >= verdict.summary.warmup_frames) {
        let first = column(peak.start_seconds);
        let beyond = column(peak.start_seconds + peak.interval_ms / 1000.0).max(first + 1);
        columns[first..beyond].iter_mut().for_each(|ms| *ms = peak.interval_ms.max(*ms));
    }
    columns
}
