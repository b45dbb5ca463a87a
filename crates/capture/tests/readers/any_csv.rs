use crate::*;

pub(crate) const TABLE: &str = "frame,Frame Time,scene\n1,16.5,a\n2,40,b\n3,17.5,\n";

fn by(unit: &str) -> Value {
    json!({"column": "frame time", "unit": unit})
}

#[test]
fn a_named_column_is_read_in_its_unit() {
    assert_reads_however_saved(TABLE, by("ms"), &[16.5, 40.0, 17.5]);
    for (unit, cell) in [("s", "0.02"), ("MS", "20"), ("µs", "20000"), ("ns", "2e7"), ("fps", "50")] {
        assert_eq!(chosen(format!("frame time\n{cell}\n"), by(unit)).interval_ms, [20.0], "{unit}");
    }
    assert_eq!(chosen("events,fps,FRAME_TIME\n,50,20\n", by("ms")).interval_ms, [20.0]);
    assert_eq!(chosen("frame time\n16,5\n17\n", by("ms")).interval_ms, [16.5, 17.0]);
    let with_total = chosen(format!("{TABLE}Average,24.7,\n"), by("ms"));
    assert_eq!((with_total.interval_ms.len(), &with_total.notes[0][..18]), (3, "line 5 (`Average`)"));
}

#[test]
fn a_doubtful_column_is_refused_with_its_cause() {
    assert_has(&refusal(TABLE), "--column and --unit. Its columns are `frame`, `Frame Time`, `scene`");
    assert_has(&refusal_of(TABLE, json!({"column": "dt", "unit": "ms"})), "no column `dt`");
    assert_has(&refusal_of(TABLE, json!({"column": "frame"})), "name both");
    assert_has(&refusal_of(TABLE, by("s")), "frames of about 17500 ms; check --unit");
    let sorted = rows(40, |row| format!("{}", 16 + row));
    assert_has(&refusal_of(format!("frame time\n{sorted}"), by("ms")), "is sorted");
    assert_has(&refusal_of("frame time\n\"16,880\"\n\"16,636\"\n", by("us")), "group thousands");
    assert_has(
        &refusal_of(crate::mangohud::LOG, json!({"column": "frametime", "unit": "ms"})),
        "MangoHud's columns",
    );
}

#[test]
fn a_comma_is_never_silently_misread() {
    let flaws = |row: &str| chosen(format!("{TABLE}{row}\n"), by("ms")).flaws.join("; ");
    assert_has(&flaws("4,16,5,"), "a decimal comma does this");
    assert_has(&flaws("4,\"1,020\",d"), "may group thousands");
    assert_has(&flaws("4,\"1,02.5\",d"), "not a plain number");
    assert_has(
        &refusal_of("frame,frame time,event\n0,18,9,\n1,18,9,\n", by("ms")),
        "a decimal comma does this",
    );
    assert_eq!(chosen("frame,frame time\n0,18.9,\n1,18.5,\n", by("ms")).interval_ms, [18.9, 18.5]);
    let after_whole_numbers =
        |cell: &str| chosen(format!("frame time\n{}{cell}", "16\n".repeat(20)), by("ms"));
    assert_has(&after_whole_numbers("\"1,234\"\n").flaws[0], "may group thousands");
    assert_has(&after_whole_numbers("####\n").flaws[0], "`####`, not a plain number");
    assert_has(&after_whole_numbers("1").notes[0], "may be cut short");
}

#[test]
fn what_has_no_frames_is_refused_as_what_it_is() {
    assert_eq!(refusal(" \n"), "it is empty");
    assert_eq!(refusal([0; 4096]), "it is empty");
    assert_has(&refusal("os,cpu,gpu,ram,kernel\nLinux,a,b,1,6\n"), "ends before its frames");
    assert_has(&refusal("0.1% Min FPS,Average FPS\n9,60"), "summary");
    assert_has(&refusal("TimeStamp;Application;Log Name;Avg FPS\n1;g;l;60"), "summary");
    assert_has(
        &refusal("00, 24-10-2025 15:41:23, Hardware monitoring log v1.6\n02,now,Frametime\n"),
        "Afterburner",
    );
    assert_has(&refusal("fps,cpu_load,elapsed\n60,1,1"), "no `frametime`");
    assert_has(&refusal("fps,frametime,elapsed\n60,0.016,1"), "agree neither");
    assert_has(&refusal(b"PK\x03\x04sheet"), "workbook");
    assert_has(&refusal(b"\n\x12\x03a\x01b"), "binary");
}
