use crate::*;

pub(crate) const LOG: &str = "os,cpu,gpu,ram,kernel,driver
Linux,CPU,,1024,6.1,
fps,frametime,cpu_load,elapsed
60.6,16.5,10,16500000
25,40,10,56500000
57.1,17.5,10,74000000
";

#[test]
fn a_mangohud_log_reads_the_same_however_it_was_saved() {
    let quoted = LOG.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    for text in [
        LOG.to_owned(),
        LOG.replace(",16.5,", ",16500,").replace(",40,", ",40000,").replace(",17.5,", ",17500,"),
        LOG.replace(',', ";").replace('.', ","),
        LOG.replace(',', "\t"),
        LOG.replace(',', " , ").to_uppercase(),
        LOG.replace('\n', ",,\r\n,,,\r\n"),
        format!("v1\nv0.8.0\n-----SYSTEM INFO-----\n{}", LOG.trim_end()),
        quoted,
        LOG.replace('\n', "\r"),
        LOG.replace("elapsed\n", "elapsed\n-,ms,%,ns\n"),
    ] {
        let log = capture(&text);
        assert_eq!((log.interval_ms, log.flaws), (vec![16.5, 40.0, 17.5], vec![]), "{text}");
    }
}

#[test]
fn a_mangohud_log_that_misses_frames_is_flawed() {
    let flaws = |extra: &str| capture(format!("{LOG}{extra}")).flaws.join("; ");
    assert!(flaws("60,16.6,10,174000000\n").starts_with("the log is sampled"));
    assert_eq!(flaws("60,16"), "the capture is cut in the middle of line 7");
    assert_eq!(flaws("60,16.6,10,906"), "the capture is cut in the middle of line 7");
    assert!(flaws("60,16,6,10,90600000\n").contains("decimal comma"));
    let windows = capture(format!("{LOG}60,?,10,1\n").replace('\n', "\r\n"));
    assert_eq!(windows.flaws, ["line 7 cannot be read: `frametime` is `?`, not a plain number"]);
}

#[test]
fn a_first_row_that_is_the_uptime_is_left_out() {
    let log = capture(LOG.replace("60.6,16.5", "0.001,1000000"));
    assert_eq!((log.interval_ms, log.flaws.len(), log.notes.len()), (vec![40.0, 17.5], 0, 1));
}

#[test]
fn the_system_lines_are_kept() {
    let details = capture(LOG).details;
    assert_eq!(
        (details["os"].as_str(), details["ram_kib"].as_str(), details.get("gpu")),
        ("Linux", "1024", None)
    );
}

/// Long enough for several blocks of the quick reader. `edit` may change a row, by its index.
fn long_log(edit: impl Fn(usize, String) -> String) -> (String, Vec<f64>) {
    let intervals: Vec<f64> = (0..40_000).map(|row| f64::from(8000 + row * 37 % 900) / 1000.0).collect();
    let mut elapsed_ns = 0.0;
    let rows = intervals.iter().enumerate().map(|(row, ms)| {
        elapsed_ns += ms * 1e6;
        edit(row, format!("{:.2},{ms},21.6521,54,{elapsed_ns:.0}\n", 1000.0 / ms))
    });
    (rows.fold("fps,frametime,cpu_load,cpu_temp,elapsed\n".to_owned(), |log, row| log + &row), intervals)
}

#[test]
fn a_long_log_reads_the_same_whichever_rows_are_unusual() {
    let edits: [fn(usize, String) -> String; 5] = [
        |_, row| row,
        |_, row| row.replace('\n', "\r\n"),
        |index, row| if index == 20_000 { format!("\n,,,,\n{row}") } else { row },
        |index, row| if index % 15_000 == 14_999 { row.replace(',', " , ") } else { row },
        |index, row| if index == 39_999 { row.trim_end().to_owned() } else { row },
    ];
    for edit in edits {
        let (log, intervals) = long_log(edit);
        let log = capture(log);
        assert!(log.interval_ms == intervals && log.flaws.is_empty(), "{:?}", log.flaws);
    }
}

#[test]
fn damage_deep_in_a_long_log_is_found_at_its_line() {
    let flaw = |edit: fn(String) -> String| {
        capture(long_log(|index, row| if index == 30_000 { edit(row) } else { row }).0).flaws.join("; ")
    };
    assert_has(&flaw(|row| row.replacen(",8.", ",8,", 1)), "line 30002 cannot be read: it has 6 cells");
    assert_has(&flaw(|row| row.replace(",54,", ",")), "line 30002 cannot be read: it has 4 cells");
    assert_has(&flaw(|row| row.replacen(",8.", ",18446744073708.", 1)), "a wrapped counter");
    assert_has(&flaw(|row| row.replacen(",8.", ",8x", 1)), "line 30002 cannot be read: `frametime` is `8x");
}
