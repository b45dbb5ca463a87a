//! The server's memory at rest, while a large artifact passes through it, and while it is sent poison captures.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use pacegate_runner::sha256_of;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::agent::Agent;
use crate::site::Site;
use crate::{game, share, storage};
use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::read;

const ARTIFACT_MIB: usize = 1024;
const MAX_PEAK_MIB: f64 = 128.0;
const MAX_IDLE_MIB: f64 = 50.0;
const MAX_POISONED_MIB: f64 = 512.0;

pub(crate) fn run(size: f64) -> bool {
    let mebibytes = share(ARTIFACT_MIB, size);
    println!("an artifact of {mebibytes} MiB of random bytes");
    let site = Site::start(1, "--host-timeout 1h");
    let lab = site.lab();
    let mut met = is_small_when_idle(&site, "Idle server, just started");

    let agent = Agent::enrol(&site, 1, &[]);
    game::add_project(lab, storage::CONFIG, 1);
    lab.json("submit game --ref main");
    let job = agent.take().unwrap();
    let (sent, received) = (lab.path("sent"), lab.path("received"));
    write_noise(&mut File::create(&sent).unwrap(), mebibytes);
    let sha256 = sha256_of(&sent).unwrap();

    let started = Instant::now();
    agent.upload(&job, "build/core", &sha256, File::open(&sent).unwrap().into());
    figure("In", started.elapsed().as_secs_f64(), "s");
    let (id, started) = (lab.api(&format!("jobs/{}/artifacts", job.job_id))[0]["id"].clone(), Instant::now());
    let admin = site.admin(0);
    io::copy(&mut admin.download(&format!("artifacts/{id}")).unwrap(), &mut File::create(&received).unwrap())
        .unwrap();
    figure("Out", started.elapsed().as_secs_f64(), "s");
    assert_eq!(sha256_of(&received).unwrap(), sha256, "the artifact came back changed");

    met &= verdict("The server's peak", site.mebibytes("VmHWM"), "MiB", MAX_PEAK_MIB);
    met &= is_small_when_idle(&site, "Idle server, afterwards");
    met & survives_poison(&site, size)
}

/// Uploads all the files at once, and asks for the blame of each that is kept.
fn survives_poison(site: &Site, size: f64) -> bool {
    let native = "{\"format\":\"pacegate-trace/1\"}\n";
    let names = Vec::from_iter((0..45).map(|name| format!(r#""n{name}":1"#))).join(",");
    let named = format!(r#""phases":{{{names}}},"events":{{{names}}},"counts":{{{names}}}"#);
    let line = |ms: f64, more: &str| format!("{{\"interval_ms\":{ms},{more}}}\n");
    let mark = r#"{"name":"frame","ph":"X","ts":0,"dur":9,"args":{"a":0}}"#;
    let files = [
        (
            "An hour at 500 fps",
            packed(native, share(1_800_000, size), |ms| line(ms, r#""cpu_ms":1,"gpu_ms":1"#)),
        ),
        ("Ten million frames", packed(native, share(10_000_000, size), |ms| line(ms, r#""timed":true"#))),
        ("A million frames with 135 names", packed(native, share(1_000_000, size), |ms| line(ms, &named))),
        ("Twenty million rows", packed("FrameTime\n", share(19_000_000, size), |ms| format!("{ms}\n"))),
        (
            "CapFrameX's arrays",
            packed(r#"{"Runs":[{"CaptureData":{"MsBetweenPresents":["#, share(19_000_000, size), |ms| {
                format!("{ms},")
            }),
        ),
        (
            "A header of small objects",
            packed(r#"{"details":["#, 2_000_000, |_| r#"{"":0},"#.to_owned())
                .into_iter()
                .chain(packed("0]}", 0, |_| String::new()))
                .collect(),
        ),
        (
            "Chrome events without an end",
            packed("[", share(2_000_000, size), |_| format!("{},", mark.replace('X', "B"))),
        ),
    ];
    let lab = site.lab();
    let server = lab.daemon.as_ref().unwrap().0.id();
    let ask = |method, path: &str, body: Vec<u8>| {
        let request = lab.request(method, path).bearer_auth(lab.token()).timeout(Duration::from_secs(3600));
        let response = request.body(body).send().unwrap();
        (response.status(), response.json::<serde_json::Value>().unwrap())
    };
    let (mut peak, mut is_answered) = ([0.0f64; 2], true);
    std::thread::scope(|scope| {
        let sending = files.map(|(what, file)| {
            scope.spawn(move || {
                let started = Instant::now();
                let column = if what.ends_with("rows") { "&column=FrameTime&unit=ms" } else { "" };
                let (mut status, runs) = ask("POST", &format!("/api/v1/uploads?fps=60{column}"), file);
                figure(&format!("{what}: {}", status.as_u16()), started.elapsed().as_secs_f64(), "s");
                if status.is_success() {
                    status = ask("GET", &format!("/api/v1/runs/{}/blame", runs[0]["id"]), Vec::new()).0;
                    figure(
                        &format!("  then its blame: {}", status.as_u16()),
                        started.elapsed().as_secs_f64(),
                        "s",
                    );
                }
                !status.is_server_error()
            })
        });
        while !sending.iter().all(|thread| thread.is_finished()) {
            let now = resident_with_children(server);
            peak = [peak[0].max(now[0]), peak[1].max(now[1])];
            std::thread::sleep(Duration::from_millis(20));
        }
        sending.into_iter().for_each(|thread| is_answered &= thread.join().unwrap());
    });
    figure("The server's own peak", site.mebibytes("VmHWM"), "MiB");
    figure("With workers, shared pages counted for each", peak[1], "MiB");
    verdict("With its workers", peak[0], "MiB", MAX_POISONED_MIB) && is_answered
}

/// `start` and then `count` items, each of which is given an interval of about 2 ms.
fn packed(start: &str, count: usize, item: impl Fn(f64) -> String) -> Vec<u8> {
    let mut random = StdRng::seed_from_u64(1);
    let gzip = |text: &str| {
        let mut file = GzEncoder::new(Vec::new(), Compression::fast());
        file.write_all(text.as_bytes()).unwrap();
        file.finish().unwrap()
    };
    let block = String::from_iter((0..1000).map(|_| item(f64::from(random.random_range(180..220)) / 100.0)));
    [gzip(start), gzip(&block).repeat(count / 1000)].concat()
}

/// In MiB: with the program's pages, which all of them share, counted once, and then as the plain sum.
fn resident_with_children(process: u32) -> [f64; 2] {
    let field = |status: &str, name: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u32>().ok())
    };
    let statuses =
        std::fs::read_dir("/proc").unwrap().flatten().map(|entry| read(entry.path().join("status")));
    let family =
        statuses.filter(|status| [field(status, "Pid:"), field(status, "PPid:")].contains(&Some(process)));
    family.fold([0.0; 2], |[once, plain], status| {
        let mebibytes = |name| f64::from(field(&status, name).unwrap_or(0)) / 1024.0;
        let own = if field(&status, "Pid:") == Some(process) { "VmRSS:" } else { "RssAnon:" };
        [once + mebibytes(own), plain + mebibytes("VmRSS:")]
    })
}

pub(crate) fn is_small_when_idle(site: &Site, what: &str) -> bool {
    std::thread::sleep(Duration::from_secs(2));
    let is_met = verdict(what, site.mebibytes("VmRSS"), "MiB", MAX_IDLE_MIB);
    figure("Of that, the program and its libraries", site.mebibytes("RssFile"), "MiB");
    is_met
}

fn write_noise(file: &mut File, mebibytes: usize) {
    let (mut random, mut chunk) = (StdRng::seed_from_u64(1), vec![0u8; 1 << 20]);
    for _ in 0..mebibytes {
        random.fill(&mut chunk[..]);
        file.write_all(&chunk).unwrap();
    }
}
