//! The game that is measured: its repository, and what a run of it leaves behind.

use std::fmt::Write;
use std::fs::File;
use std::process::Command;

use pacegate_hardware::profile::{Profile, Rules};
use pacegate_hardware::timeline::{Observation, Sample, Timeline, Usage, thousandths};
use rand::RngExt;
use rand::rngs::StdRng;

use pacegate_testkit::*;

const FRAME_MS: f64 = 1000.0 / 60.0;
const SIDE_COMMITS: usize = 10;
/// With the built-in ones.
pub(crate) const METRICS: usize = 30;
const COUNTS: [(&str, u32); 4] = [("draws", 1800), ("triangles", 900_000), ("soldiers", 400), ("lights", 60)];
/// What is on the screen changes after so many frames.
const FRAMES_OF_A_VIEW: u32 = 30;

/// Adds the project `game`. Its branch `side` leaves `main` just before the tip.
pub(crate) fn add_project(lab: &Lab, config: &str, commits: usize) {
    let (repo, config) = (lab.repo(), format!("{config}{}", own_metrics()));
    let mut stream = String::new();
    let line = (1..=commits).map(|_| "main").chain(["side"; SIDE_COMMITS]);
    for (branch, number) in line.zip(1..) {
        let subject = format!("Stream the terrain in smaller pieces (#{number})");
        let author = format!("A developer <developer@example.com> {} +0000", 1_700_000_000 + number * 3600);
        let length = subject.len();
        writeln!(
            stream,
            "commit refs/heads/{branch}\nmark :{number}\ncommitter {author}\ndata {length}\n{subject}"
        )
        .unwrap();
        if number == 1 {
            writeln!(stream, "M 644 inline pacegate.toml\ndata {}\n{config}", config.len()).unwrap();
        } else if number == commits + 1 {
            writeln!(stream, "from :{}", (commits - 1).max(1)).unwrap();
        }
    }
    std::fs::write(lab.path("history"), stream).unwrap();
    let mut import = Command::new("git");
    import
        .args(["fast-import", "--quiet"])
        .current_dir(&repo.path)
        .stdin(File::open(lab.path("history")).unwrap());
    assert_eq!(Ran::of(&mut import).code, 0);
    lab.json("project add game --repo game --bisect-minutes 0");
}

fn own_metrics() -> String {
    let table = |count: &str, statistic: &str| {
        let better = if statistic == "min" { "higher" } else { "lower" };
        format!(
            "[metric.{count}_{statistic}]\ncount = '{count}'\nstatistic = '{statistic}'\nbetter = '{better}'\n"
        )
    };
    COUNTS.iter().flat_map(|(count, _)| ["min", "mean", "p99", "max"].map(|it| table(count, it))).collect()
}

/// At 60 Hz, with four counts and four times for each frame. The times are all jittered and given to the microsecond.
pub(crate) fn capture(random: &mut StdRng, preset: &str, seconds: f64, stutters: bool) -> String {
    let mut text = format!("{{\"format\":\"pacegate-trace/1\",\"preset\":\"{preset}\"}}\n");
    let mut near = |middle: f64, spread: f64| {
        middle + spread * (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>()
    };
    let (mut elapsed_ms, mut frame, mut counts) = (0.0, 0, String::new());
    while elapsed_ms < seconds * 1000.0 + FRAME_MS {
        let interval = near(if stutters && frame % 300 == 7 { 60.0 } else { FRAME_MS }, 0.3);
        let [cpu, gpu, render] = [7.0, 9.0, 10.0].map(|middle| near(middle, 0.8));
        if frame % FRAMES_OF_A_VIEW == 0 {
            let count = |(name, usual)| format!(r#""{name}":{:.0}"#, f64::from(usual) * near(1.0, 0.05));
            counts = COUNTS.map(count).join(",");
        }
        writeln!(
            text,
            r#"{{"interval_ms":{interval:.3},"cpu_ms":{cpu:.3},"gpu_ms":{gpu:.3},"render_elapsed_ms":{render:.3},"upload_bytes":0,"asset_work":0,"counts":{{{counts}}}}}"#
        )
        .unwrap();
        (elapsed_ms, frame) = (elapsed_ms + interval, frame + 1);
    }
    text
}

/// A quiet host that has every sensor, read once a second.
pub(crate) fn timeline(random: &mut StdRng, seconds: f64) -> Timeline {
    let observations = (0..seconds.ceil() as u32).map(f64::from).map(|second| {
        let mut up_to = |most: f64| Some(thousandths(random.random_range(most / 2.0..most)));
        let sample = Sample {
            from_seconds: thousandths(second * 1.004),
            to_seconds: thousandths((second + 1.0) * 1.004),
            game_cores: up_to(3.0),
            foreign_cores: up_to(0.1),
            steal_cores: up_to(0.01),
            foreign_gpu_percent: up_to(2.0),
            celsius: up_to(65.0),
            cpu_pressure_percent: up_to(5.0),
            io_pressure_percent: up_to(2.0),
            memory_pressure_percent: up_to(0.1),
        };
        Observation { sample, ..Observation::default() }
    });
    let observations: Vec<_> = observations.collect();
    let reading = |seen: &Observation| Usage {
        seconds: seen.sample.to_seconds,
        cpu_seconds: seen.sample.to_seconds * 2.0 + random.random_range(0.0..1.0),
        memory_mib: Some(random.random_range(2000.0..2010.0)),
        file_mib: Some(150.25),
        spike_mib: None,
        video_memory_mib: Some(random.random_range(1000.0..1010.0)),
    };
    let usage = Usage::thinned(&observations.iter().map(reading).collect::<Vec<_>>());
    Timeline { usage, ..Timeline::of(&observations, 1 << 40, &Rules::from(Profile::Software)) }
}
