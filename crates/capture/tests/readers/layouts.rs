//! Frames as engines and people really lay them out.

use crate::*;

fn by(column: &str, unit: &str) -> Value {
    json!({"column": column, "unit": unit})
}

#[test]
fn timestamps_are_read_by_their_differences() {
    let from_zero = format!("Frame, Time (ms)\n{}", rows(41, |row| format!("{row},{}", row * 16)));
    assert_reads_however_saved(&from_zero, by("time (ms)", "ms"), &[16.0; 40]);
    let marker = "---PROFILEDATA---\n";
    let table = rows(41, |row| format!("0,{},", 90_000_000_000_000 + row * 16_000_000));
    let android = format!("Janky frames: 2\n{marker}Flags,IntendedVsync,\n{table}{marker}\nTotal Views: 7\n");
    let read = chosen(&android, by("IntendedVsync", "ns"));
    assert_eq!((read.interval_ms, read.flaws), (vec![16.0; 40], vec![]));
    assert_has(&chosen(android.repeat(2), by("IntendedVsync", "ns")).flaws[0], "a second table starts here");
}

#[test]
fn a_first_row_of_nothing_a_summary_and_a_commented_header_are_no_frames() {
    assert_reads_however_saved("n,dt\n1,0\n2,16.5\n3,17.5\n", by("dt", "ms"), &[16.5, 17.5]);
    assert_reads_however_saved(
        "Percentile,dt\n50,9.5\nn,dt\n1,16.5\n2,17.5\n",
        by("dt", "ms"),
        &[16.5, 17.5],
    );
    assert_has(&chosen("n,dt\n1,90\nn,dt\n1,16\n", by("dt", "ms")).flaws[0], "line 3");
    let commented = "#  \"Loop(1)\",   \"Physics(2)\",   \n16500, 900, \n";
    assert_eq!(chosen(commented, by("Loop(1)", "us")).interval_ms, [16.5]);
    assert_eq!(chosen(commented, by("physics(2)", "us")).interval_ms, [0.9]);
}

#[test]
fn a_column_can_be_chosen_by_its_number() {
    for (table, column) in [
        ("16.5\n17.5\n", "1"),
        ("ms\n16,5\n17,5\n", "1"),
        ("1;16,5\n2;17,5\n", "2"),
        ("run,1,2\na,9,16.5\nb,9,17.5\n", "2"),
        ("Run 3\n1,16.5\n2,17.5\n", "2"),
    ] {
        let read = chosen(table, by(column, "ms"));
        assert_eq!((read.interval_ms, read.flaws), (vec![16.5, 17.5], vec![]), "{table}");
    }
    assert_has(&refusal_of("16,5\n17,5\n", by("1", "ms")), "decimal comma or a separator");
}

#[test]
fn what_a_game_printed_above_its_trace_is_skipped() {
    let read =
        capture("Engine 1.2\n[info] a, b\n{\"format\":\"pacegate-trace/1\"}\n{\"interval_ms\":16}\nbad\n");
    assert_eq!(read.interval_ms, [16.0]);
    assert_has(&read.flaws[0], "line 5");
}

#[test]
fn a_chrome_frame_has_one_start_however_it_is_marked() {
    let intervals = |events: fn(u64) -> Value| {
        let mut all = Vec::new();
        for frame in 0..4 {
            for mut event in events(frame).as_array().unwrap().clone() {
                event["ts"] = (frame * 32_000 + event["ts"].as_u64().unwrap_or(0)).into();
                all.push(event);
            }
        }
        capture(Value::from(all).to_string()).interval_ms
    };
    let cases: [fn(u64) -> Value; 4] = [
        |_| json!([{"name": "frame", "ph": "X", "dur": 9000}, {"name": "frame", "ph": "i", "ts": 16_000}]),
        |_| json!([{"name": "frame", "ph": "X", "dur": 30_000}, {"name": "frame", "ph": "X", "ts": 16_000, "dur": 9}]),
        |id| json!([{"name": "frame", "ph": "b", "id": id}, {"name": "frame", "ph": "e", "id": id, "ts": 5000}]),
        |number| json!([{"name": format!("Frame {number}"), "ph": "i"}]),
    ];
    for events in cases {
        assert_eq!(intervals(events), [32.0; 3], "{}", events(0));
    }
}

#[test]
fn unreals_threads_are_put_in_their_frames_and_a_wait_is_no_cpu_time() {
    let header = "EVENTS,FrameTime,GameThreadTime,RenderThreadTime,Exclusive/RenderThread/Shadows,Exclusive/RenderThread/EventWait\n";
    let table = rows(30, |row| match row {
        9 => ",16,4,16,50,11".to_owned(),
        10 => ",61,4,61,5,11".to_owned(),
        _ => ",16,4,16,5,11".to_owned(),
    });
    let read = capture(format!("{header}{table}{header}[HasHeaderRowAtEnd],1\n"));
    assert_eq!(named(&read.phases, 10), json!({"RenderThread/Shadows": 50.0}));
    assert_eq!([9, 10].map(|frame| read.cpu_ms.get(frame)), [Some(5.0), Some(50.0)]);
}
