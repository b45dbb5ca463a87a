use std::io::{Read, repeat};

use crate::*;

/// The source never ends, so only a limit can end the reading.
fn endless(start: &str, byte: u8) -> String {
    read(start.as_bytes().chain(repeat(byte)), &Choices::default()).unwrap_err().to_string()
}

#[test]
fn endless_input_meets_a_limit() {
    assert_has(&endless("", b'x'), "16 MiB a line");
    assert_has(&endless("fps,frametime,elapsed\n", b'\n'), "blank lines in a row");
    assert_has(&endless(r#"{"a":"#, b'['), "100 levels");
    assert_has(&endless(r#"[{"name":""#, b'x'), "16 MiB a line or JSON value");
    assert_has(&refusal(format!("{}{{\"interval_ms\":1e12}}", crate::native::TRACE)), "168 hours");
    assert_has(
        &refusal(format!("fps,frametime,elapsed\n{}", "1,x\n".repeat(2000))),
        "over 1000 damaged places",
    );
    let nested = r#"{"name":"frame","ph":"X","ts":1,"dur":9},"#.repeat(5000);
    assert_has(&refusal(format!("[{nested}")), "4096 spans deep");
}

#[test]
fn a_compression_bomb_is_refused() {
    let rows = zstd::encode_all(format!("{}\n", " ".repeat(1 << 20)).as_bytes(), 1).unwrap();
    let bomb = [zstd::encode_all(crate::native::TRACE.as_bytes(), 1).unwrap(), rows.repeat(9000)].concat();
    assert_has(&refusal(bomb), "500 times its compressed size");
}
