//! PresentMon's four dialects, and the tools that build on the first: OCAT, FrameView and CapFrameX.

use pacegate_frames::capture::Capture;
use pacegate_frames::choices::{Choices, Interval};
use pacegate_frames::text::counted;

use super::streams::Streams;
use super::table::{Header, Row, RowError, Table, Tool};
use crate::clock::Clock;
use crate::{ReadError, Result, is_work_time, push_frame};

pub(crate) const PRESENT_CALL: &str = "PresentMon present call";
pub(crate) const DISPLAY_CHANGE: &str = "PresentMon display change";
const CPU_FRAME_START: &str = "PresentMon CPU frame start";

/// The tools' names for what they say of the machine, and ours.
pub(crate) const DETAILS: [(&[&str], &str); 9] = [
    (&["Processor", "CPU"], "cpu"),
    (&["GPU"], "gpu"),
    (&["OS"], "os"),
    (&["Motherboard"], "motherboard"),
    (&["System RAM", "SystemRam"], "ram"),
    (&["GPUDriverVersion", "Base Driver Version", "BaseDriverVersion"], "driver"),
    (&["Resolution", "ResolutionInfo"], "resolution"),
    (&["GameName"], "game"),
    (&["Comment"], "comment"),
];

struct Dialect {
    /// A frame's length is the sum of the two.
    length: (usize, Option<usize>),
    /// Whether that runs from this row's time to the next row's.
    looks_forward: bool,
    by_display: bool,
    /// No kind of interval was chosen.
    keeps_display: bool,
    display: Option<usize>,
    dropped: Option<usize>,
    /// Without `Dropped`, this has no value for a frame that was not displayed.
    displayed: Option<usize>,
    frame_type: Option<usize>,
    cpu: Option<usize>,
    gpu: Option<usize>,
    clock: Option<usize>,
    /// OCAT writes the columns from here on in its first row only.
    hardware: Option<usize>,
}

#[derive(Default)]
struct Stream {
    capture: Capture,
    clock: Clock,
    rows: usize,
    /// The clock, the length and whether it was generated, of the latest row that had a length.
    previous: Option<(f64, f64, bool)>,
    /// Of the row with the clock's first reading.
    first_length_ms: Option<f64>,
    dropped: usize,
    generated: usize,
    lengthless: usize,
    impossible_times: usize,
}

pub(super) const TOOL: Tool = Tool {
    name: "PresentMon",
    is_header: |header| header.has(&["Application", "ProcessID", "SwapChainAddress"]),
    telling_columns: &[],
    read,
};

fn read(table: &mut Table, choices: &Choices) -> Result<Capture> {
    let dialect = Dialect::of(&table.row.header, choices)?;
    let mut streams = Streams::<Stream>::new(&table.row.header, choices);
    let mut machine = Capture::default();
    let mut is_first_row = true;
    while table.next_row(|row| {
        match dialect.hardware {
            // Its free text is not always quoted.
            Some(width) if is_first_row && row.cells.filled() > width => {}
            Some(width) if row.cells.filled() < row.header.names.len() - 1 => row.check_width_is(width)?,
            _ => row.check_width()?,
        }
        if std::mem::take(&mut is_first_row) {
            for (column, name) in
                DETAILS.iter().filter_map(|(theirs, ours)| Some((row.header.find(theirs)?, ours)))
            {
                machine.add_detail(name, &row.cells.get(column));
            }
        }
        streams.of_row(row)?.map_or(Ok(()), |stream| stream.add(row, &dialect))
    })? {}

    let header = &table.row.header;
    let is_metric = dialect.clock.is_none_or(|clock| !header.names[clock].to_lowercase().contains("qpc"));
    let (chosen, identity) = streams.choose(|stream| stream.clock.rate(is_metric).is_some())?;
    let swap_chains = chosen.len();
    let stream = chosen.into_iter().reduce(|earlier, later| earlier.join(later, &dialect, is_metric));
    let mut capture = stream.unwrap_or_default().finish(&dialect, is_metric);
    capture.notes.extend((swap_chains > 1).then(|| {
        format!("the game had {swap_chains} swap chains in turn; they are one run, and the time between two is a frame")
    }));
    capture.details = machine.details;
    let has_comments = add_comments(&mut capture, &table.titles);
    identity.describe(&mut capture);
    capture.notes.append(&mut table.notes);
    capture.format = Some(match dialect.hardware {
        _ if has_comments => "capframex-csv",
        Some(_) => "ocat",
        None if header.has(&["GPU", "Resolution"]) => "frameview",
        None => "presentmon",
    });
    Ok(capture)
}

/// CapFrameX's `//Key=Value` lines. False if there are none.
fn add_comments(capture: &mut Capture, titles: &[Vec<String>]) -> bool {
    let lines: Vec<String> = titles.iter().map(|cells| cells.join(", ")).collect();
    let comments: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("//")?.split_once('=')).collect();
    for (key, value) in &comments {
        detail_name(key).inspect(|name| capture.add_detail(name, value));
    }
    !comments.is_empty()
}

pub(crate) fn detail_name(key: &str) -> Option<&'static str> {
    let is_it = |name: &&str| name.eq_ignore_ascii_case(key.trim());
    DETAILS.into_iter().find(|(theirs, _)| theirs.iter().any(is_it)).map(|(_, ours)| ours)
}

pub(crate) fn dropped_note(dropped: usize, rows: usize) -> Option<String> {
    (dropped > 0).then(|| {
        let percent = dropped as f64 * 100.0 / rows as f64;
        format!("{dropped} of {rows} frames ({percent:.1}%) were never displayed; `--interval display` judges the others")
    })
}

pub(crate) fn lengthless_note(rows: usize) -> Option<String> {
    (rows > 0)
        .then(|| format!("first or generated, with no interval, and left out: {}", counted(rows, "row")))
}

impl Dialect {
    fn of(header: &Header, choices: &Choices) -> Result<Self> {
        let unusable = |why: &str| ReadError::Unusable(why.to_owned());
        let present = header.find(&["MsBetweenPresents"]);
        let whole = present.or(header.find(&["FrameTime", "MsBetweenAppStart"])).map(|column| (column, None));
        let parts = header.find(&["CPUBusy"]).zip(header.find(&["CPUWait"]).map(Some));
        let display = header.find(&["MsBetweenDisplayChange", "DisplayedTime"]);
        let by_display = choices.interval == Some(Interval::Display);
        if by_display && display.is_none() {
            return Err(unusable("it was recorded without display times, so only presents can be judged"));
        }
        let clocks: &[&str] = match present {
            Some(_) => &["TimeInSeconds", "TimeInMs", "TimeInQPC"],
            None => &["CPUStartTime", "CPUStartTimeInMs", "CPUStartQPCTime", "CPUStartQPC"],
        };
        Ok(Self {
            length: whole.or(parts).ok_or_else(|| {
                unusable("it has no `MsBetweenPresents`, `FrameTime` or `CPUBusy` column; OCAT's VR files are not read")
            })?,
            looks_forward: present.is_none(),
            by_display,
            keeps_display: choices.interval.is_none(),
            display,
            dropped: header.find(&["Dropped"]),
            displayed: header.find(&["DisplayedTime", "MsUntilDisplayed"]),
            frame_type: header.find(&["FrameType"]),
            cpu: header.find(&["MsCPUBusy", "CPUBusy"]),
            gpu: header.find(&["MsGPUBusy", "GPUBusy", "MsGPUActive"]),
            clock: header.find(clocks),
            hardware: header.find(&["Motherboard"]),
        })
    }

    /// 0 where the row has none.
    fn length_ms(&self, row: &mut Row) -> Result<f64, String> {
        let (first, second) = self.length;
        let ms = row.optional(Some(first))?.unwrap_or(0.0) + row.optional(second)?.unwrap_or(0.0);
        row.check_frame_time(first, ms)
    }

    fn is_dropped(&self, row: &mut Row) -> Result<bool, String> {
        Ok(match self.dropped {
            Some(column) => !["0", "false"].iter().any(|no| row.cells.get(column).eq_ignore_ascii_case(no)),
            None => self.displayed.is_some() && row.optional(self.displayed)?.is_none_or(|ms| ms == 0.0),
        })
    }

    fn is_generated(&self, row: &Row) -> bool {
        let is_games_own = |kind: &str| {
            ["Application", "Unspecified", "Unknown", "NotSet", "NA", ""]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(kind))
        };
        self.frame_type.is_some_and(|column| !is_games_own(&row.cells.get(column)))
    }
}

impl Stream {
    fn add(&mut self, row: &mut Row, dialect: &Dialect) -> Result<(), RowError> {
        let (length_ms, is_dropped, is_generated) =
            (dialect.length_ms(row)?, dialect.is_dropped(row)?, dialect.is_generated(row));
        let work = [row.optional(dialect.cpu), row.optional(dialect.gpu)];
        self.rows += 1;
        self.dropped += usize::from(is_dropped);
        self.generated += usize::from(is_generated);
        let mut is_repeat = false;
        // The clock can be a date, and is then not checked.
        if let Some(reading) = row.optional(dialect.clock).ok().flatten().filter(|_| length_ms > 0.0) {
            let (earlier, earlier_ms, was_generated) =
                self.previous.replace((reading, length_ms, is_generated)).unwrap_or_default();
            self.first_length_ms.get_or_insert(length_ms);
            // One present has a row for each image that was shown for it.
            is_repeat = (earlier, earlier_ms) == (reading, length_ms) && (is_generated || was_generated);
            if !is_repeat {
                self.clock.read(reading, if dialect.looks_forward { earlier_ms } else { length_ms });
            }
        }
        let (column, interval_ms) = match dialect.display.filter(|_| dialect.by_display) {
            Some(_) if is_dropped => return Ok(()),
            Some(column) => (column, row.optional(Some(column))?.unwrap_or(0.0)),
            None => (dialect.length.0, length_ms),
        };
        if row.check_frame_time(column, interval_ms)? == 0.0 {
            // A stream's first frame has none before it, and a generated one may be no present of its own.
            self.lengthless += 1;
            let is_expected = self.capture.is_empty() || is_generated;
            return if is_expected {
                Ok(())
            } else {
                Err(row.complain(column, "so the frame has no length").into())
            };
        }
        let frame = match self.capture.interval_ms.len().checked_sub(1) {
            Some(same) if is_repeat && !dialect.by_display => same,
            _ => push_frame(&mut self.capture, interval_ms)?,
        };
        let shown_ms = row.optional(dialect.display.filter(|_| dialect.keeps_display && !is_dropped));
        self.capture
            .displayed
            .extend(shown_ms.ok().flatten().filter(is_work_time).map(|ms| (frame as u32, ms)));
        for (column, ms) in [&mut self.capture.cpu_ms, &mut self.capture.gpu_ms].into_iter().zip(work) {
            match ms {
                Ok(Some(ms)) if is_work_time(&ms) => column.set(frame, ms),
                Ok(None | Some(0.0)) => {}
                _ => self.impossible_times += 1,
            }
        }
        Ok(())
    }

    /// Appends the swap chain that followed this one. Both have a clock.
    fn join(mut self, later: Self, dialect: &Dialect, is_metric: bool) -> Self {
        let (ended, began) =
            (self.clock.readings().unwrap_or_default().1, later.clock.readings().unwrap_or_default().0);
        let covered_ms = match dialect.looks_forward {
            true => self.previous.map_or(0.0, |(_, length_ms, _)| length_ms),
            false => later.first_length_ms.unwrap_or(0.0),
        };
        let gap_ms = (began - ended) / later.clock.rate(is_metric).map_or(1.0, |it| it.0) - covered_ms;
        let (capture, more) = (&mut self.capture, later.capture);
        capture.flaws.extend(self.clock.flaw(is_metric));
        if gap_ms > 1.0 {
            capture
                .displayed
                .extend((!more.displayed.is_empty()).then_some((capture.interval_ms.len() as u32, gap_ms)));
            capture.interval_ms.push(gap_ms);
        }
        let offset = capture.interval_ms.len();
        for (column, theirs) in [(&mut capture.cpu_ms, &more.cpu_ms), (&mut capture.gpu_ms, &more.gpu_ms)] {
            let values = (0..more.interval_ms.len()).filter_map(|frame| Some((frame, theirs.get(frame)?)));
            values.for_each(|(frame, ms)| column.set(offset + frame, ms));
        }
        capture.displayed.extend(more.displayed.into_iter().map(|(frame, ms)| (offset as u32 + frame, ms)));
        capture.interval_ms.extend(more.interval_ms);
        Self {
            capture: self.capture,
            rows: self.rows + later.rows,
            dropped: self.dropped + later.dropped,
            generated: self.generated + later.generated,
            lengthless: self.lengthless + later.lengthless,
            impossible_times: self.impossible_times + later.impossible_times,
            clock: later.clock,
            previous: later.previous,
            first_length_ms: self.first_length_ms,
        }
    }

    fn finish(mut self, dialect: &Dialect, is_metric: bool) -> Capture {
        self.capture.flaws.extend(self.clock.flaw(is_metric));
        let source = match dialect {
            Dialect { by_display: true, .. } => DISPLAY_CHANGE,
            Dialect { looks_forward: true, .. } => CPU_FRAME_START,
            _ => PRESENT_CALL,
        };
        let told = |count: usize, noun: &str, what: &str| {
            (count > 0).then(|| format!("{what}: {}", counted(count, noun)))
        };
        let notes = [
            dropped_note(self.dropped, self.rows).filter(|_| !dialect.by_display),
            told(self.dropped, "frame", "never displayed, and left out").filter(|_| dialect.by_display),
            told(self.generated, "frame", "generated, and not rendered by the game"),
            lengthless_note(self.lengthless),
            told(
                self.impossible_times,
                "value",
                "impossible as a CPU or GPU time, as from a wrapped counter, and left out",
            ),
        ];
        Capture {
            interval_source: Some(source.to_owned()),
            notes: notes.into_iter().flatten().collect(),
            ..self.capture
        }
    }
}
