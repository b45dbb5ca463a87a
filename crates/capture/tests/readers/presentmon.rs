use crate::*;

pub(crate) const V1: &str = "\
Application,ProcessID,SwapChainAddress,Dropped,TimeInSeconds,msBetweenPresents,msBetweenDisplayChange,msGPUActive
dwm.exe,7,0x00AA,0,1.000,16.5,16.5,1
game.exe,42,0x00BB,0,1.001,16.5,17,4
dwm.exe,7,0x00AA,0,1.0165,16.5,16.5,1
game.exe,42,0x00BB,1,1.101,100,0,5
dwm.exe,7,0x00AA,0,1.033,16.5,16.5,1
game.exe,42,0x00BB,0,1.1185,17.5,117,0
dwm.exe,7,0x00AA,0,1.0495,16.5,16.5,1
";
const V2_0: &str = "\
Application,ProcessID,SwapChainAddress,CPUStartQPC,CPUBusy,CPUWait,GPUBusy,DisplayedTime
game.exe,42,0xBB,1000000,10,6.5,4,17
game.exe,42,0xBB,1165000,90,10,5,0
game.exe,42,0xBB,2165000,11,6.5,0,117
";
const V2_1: &str = "\
Application,ProcessID,SwapChainAddress,FrameType,CPUStartTime,FrameTime,CPUBusy,CPUWait,GPUBusy,DisplayedTime
game.exe,42,0xBB,Application,5,16.5,10,6.5,4,17
game.exe,42,0xBB,Application,21.5,100,90,10,5,NA
game.exe,42,0xBB,Application,121.5,17.5,11,6.5,NA,117
";
const CURRENT: &str = "\
Application,ProcessID,SwapChainAddress,FrameType,TimeInMs,MsBetweenPresents,MsBetweenDisplayChange,MsUntilDisplayed,MsCPUBusy,MsGPUBusy
game.exe,42,0xBB,Application,5,16.5,17,9,10,4
game.exe,42,0xBB,Application,105,100,NA,NA,90,5
game.exe,42,0xBB,Application,122.5,17.5,117,9,11,NA
";
const INTERVALS: [f64; 3] = [16.5, 100.0, 17.5];

#[test]
fn every_dialect_gives_the_games_frames_however_it_was_saved() {
    for (table, source) in [
        (V1, "present call"),
        (V2_0, "CPU frame start"),
        (V2_1, "CPU frame start"),
        (CURRENT, "present call"),
    ] {
        assert_reads_however_saved(table, json!({}), &INTERVALS);
        let read = capture(table);
        assert_eq!(read.interval_source.unwrap(), format!("PresentMon {source}"));
        assert_eq!(values(&read.gpu_ms, 3), [Some(4.0), Some(5.0), None]);
        assert_eq!(read.cpu_ms.get(1), (table != V1).then_some(90.0));
        assert_has(&read.notes[0], "1 of 3 frames (33.3%) were never displayed");
        assert_eq!(chosen(table, json!({"interval": "display"})).interval_ms, [17.0, 117.0]);
    }
}

#[test]
fn several_candidates_need_a_choice_but_a_stray_at_address_0_does_not() {
    let two = format!("{V1}launcher.exe,9,0x00CC,0,1,50,50,0\n");
    let list = refusal(&two);
    assert_has(&list, "2 streams");
    assert_has(
        &list,
        "--pid 42 --swap-chain 0xBB  game.exe, 3 frames\n  --pid 9 --swap-chain 0xCC  launcher.exe, 1 frame",
    );
    for given in [json!({"pid": 42}), json!({"swap_chain": "0x00000000bb"}), json!({"application": "GAME"})] {
        assert_eq!(chosen(&two, given).interval_ms, INTERVALS);
    }
    assert_eq!(
        chosen(two.replace(",42,", ",42.0,").replace("ProcessID", "process_id"), json!({"pid": 42}))
            .interval_ms,
        INTERVALS
    );
    assert_eq!(chosen(&two, json!({"application": "dwm.exe"})).interval_ms.len(), 4);
    assert_has(&refusal_of(&two, json!({"pid": 1})), "none of its streams is the one asked for");

    let stray = format!("{V1}game.exe,42,0x0,0,1,50,50,0\n");
    assert_has(&refusal(&stray), "2 streams");
    let longer = stray + "game.exe,42,0xBB,0,1.1345,16,16,0\ngame.exe,42,0xBB,0,1.1505,16,16,0\n";
    assert_eq!(capture(longer).details["swap_chain"], "0xBB");
}

#[test]
fn what_could_be_a_wrong_number_is_a_flaw() {
    let flaws =
        |row: &str, given: Value| chosen(format!("{V1}game.exe,42,0xBB,0,{row}"), given).flaws.join("; ");
    assert_has(&flaws("1.135,16,5,16,0\n", json!({})), "line 9 cannot be read: it has 9 cells");
    assert_has(&flaws("1.135,16.5,0\n", json!({})), "line 9 cannot be read: it has 7 cells");
    assert_has(
        &flaws("1.135,NA,16,0\n", json!({})),
        "`msBetweenPresents` is `NA`, so the frame has no length",
    );
    assert_eq!(flaws("1.135,16", json!({})), "the capture is cut in the middle of line 9");
    assert_has(&flaws("1.5,16.5,16,0\n", json!({})), "lost rows");
    let wrapped = "1.135,16.5,1844674407370955.000,0\n";
    assert_eq!(flaws(wrapped, json!({})), "");
    assert_has(
        &flaws(wrapped, json!({"interval": "display"})),
        "line 9 cannot be read: `msBetweenDisplayChange` is `1844674407370955.000`",
    );
    assert_has(&capture(format!("{V2_0}game.exe,42,0xBB,9000000,10,6,4,16\n")).flaws[0], "lost rows");
    assert_has(&refusal(V1.replace('.', ",")), "line 2 cannot be read");

    let gpu = capture(V1.replace("17,4", "17,4294967295"));
    assert_eq!((gpu.gpu_ms.get(0), gpu.flaws.len()), (None, 0));
    assert_has(&gpu.notes.join("; "), "wrapped counter, and left out: 1 value");
}

#[test]
fn a_generated_frame_is_not_counted_as_a_present() {
    let with = |table: &str, row: &str| {
        let mut lines: Vec<&str> = table.lines().collect();
        lines.insert(2, row);
        capture(lines.join("\n"))
    };
    for read in [
        with(V2_1, "game.exe,42,0xBB,AMD AFMF,21.5,0,0,0,0,8"),
        with(CURRENT, "game.exe,42,0xBB,Intel XeSS-FG,105,100,8,3,0,0"),
    ] {
        assert_eq!(
            (&read.interval_ms[..], read.cpu_ms.get(1), read.flaws.len()),
            (&INTERVALS[..], Some(90.0), 0)
        );
        assert_has(&read.notes.join("; "), "generated, and not rendered by the game: 1 frame");
    }
}

#[test]
fn a_clock_of_four_digits_shows_no_false_gap() {
    let rows = (1..=9000).map(|row| format!("g.exe,1,0x1,{:.3e},16.7\n", f64::from(row) * 0.0167 + 0.049));
    let table = rows.fold(
        "Application,ProcessID,SwapChainAddress,TimeInSeconds,MsBetweenPresents\n".to_owned(),
        |all, row| all + &row,
    );
    assert_eq!(capture(table).flaws, [""; 0]);
}

#[test]
fn ocat_frameview_and_capframex_say_what_the_machine_was() {
    let ocat = "Application,ProcessID,SwapChainAddress,Dropped,MsBetweenPresents,MsUntilDisplayed,Motherboard,OS,GPU,Comment\n\
                game.exe,42,0xBB,0,16.5,1,Board,Windows,Radeon,\n\
                game.exe,42,0xBB,0,100,1\n\
                game.exe,42,0xBB,0,17.5,1\n";
    let frameview = "Application,GPU,CPU,Resolution,ProcessID,SwapChainAddress,Dropped,MsBetweenPresents\n\
                     game.exe,Radeon,Ryzen,WINDOWED,42,0xBB,0, 16.5\n\
                     game.exe,Radeon,Ryzen,1280x720,42,0xBB,0,100\n\
                     game.exe,Radeon,Ryzen,1280x720,42,0xBB,0,17.5\n";
    for (table, format) in
        [(ocat, "ocat"), (frameview, "frameview"), (&format!("//GPU=Radeon\n//OS=\n{V1}"), "capframex-csv")]
    {
        assert_reads_however_saved(table, json!({}), &INTERVALS);
        let read = capture(table);
        assert_eq!((read.format.unwrap(), read.details["gpu"].as_str()), (format, "Radeon"));
    }
    assert_has(&capture(ocat.replace("17.5", "17,5")).flaws[0], "line 4 cannot be read: it has 7 cells");
}
