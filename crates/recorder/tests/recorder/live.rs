use std::io::{Read, Write};
use std::net::TcpStream;

use crate::*;

#[test]
fn the_overlay_says_what_binds_the_frames_and_marks_spikes() {
    let bench = Bench::new();
    let mut recorder = bench.start(|config| config.gpu_every(1));
    assert_eq!(recorder.overlay(), None);
    recorder.show_overlay(true);
    for index in 0..168 {
        work("solve", Category::Physics, if index == 165 { 57.0 } else { 9.0 });
        work("present", Category::Wait, 5.0);
        play(1, 2.0);
    }
    recorder.flush();
    let strip = format!("{}!==", "=".repeat(45));
    let mut shown = || {
        // The collector may hold the lines for a moment.
        (0..50).for_each(|_| _ = (recorder.flush(), recorder.overlay().is_some()));
        recorder.overlay().unwrap().map(String::from)
    };
    assert_eq!(shown(), ["17.0 ms, 59 fps, bound by physics (10.0 ms)", &strip]);
    for _ in 0..48 {
        gpu_pass(gpu_frame().unwrap(), name!("colour"), Duration::from_millis(19));
        play(1, 20.0);
    }
    assert_eq!(shown()[0], "20.0 ms, 50 fps, bound by gpu (19.0 ms)");
}

#[test]
fn the_endpoint_serves_the_ring_takes_a_capture_and_shows_its_own_cost() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.listen(0));
    let address = recorder.status().address.unwrap();
    let ask = |request: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "{request}\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].to_owned(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    };
    assert!(address.ip().is_loopback());
    play(200, 10.0);
    for path in ["trace", "chrome-trace"] {
        let (_, body) = ask(&format!("GET /{path} HTTP/1.1\r\nHost: localhost:1"));
        assert_eq!(
            pacegate_capture::read(body.as_bytes(), &Default::default()).unwrap().interval_ms,
            [10.0; 180]
        );
    }
    let saved: Value = serde_json::from_str(&ask("POST /capture HTTP/1.1").1).unwrap();
    assert_eq!(bench.saved(), [PathBuf::from(saved["file"].as_str().unwrap())]);
    play(1, 40.0);
    let status: Value = serde_json::from_str(&ask("GET /status HTTP/1.1").1).unwrap();
    assert_eq!(pick(&status, "spikes folder"), json!([1, bench.saved()[0].parent()]));
    let refused = [
        "POST /capture HTTP/1.1\r\nOrigin: null",
        "GET /trace HTTP/1.1\r\nHost: example.com",
        "GET /capture HTTP/1.1",
        "nonsense",
    ];
    assert_eq!(refused.map(|request| ask(request).0), ["403", "403", "404", "404"]);

    play(1, 10.0);
    drop(recorder);
    assert_eq!(
        pick(&bench.frames()[200]["spans"][0], "name track"),
        json!(["pacegate: serve a request", "pacegate endpoint"])
    );
}
