//! The server's memory at rest, and while a large artifact passes through it.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use pacegate_runner::sha256_of;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::agent::Agent;
use crate::figures::{figure, verdict};
use crate::site::Site;
use crate::{game, share, storage};

const ARTIFACT_MIB: usize = 1024;
const MAX_PEAK_MIB: f64 = 128.0;
const MAX_IDLE_MIB: f64 = 50.0;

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
    met & is_small_when_idle(&site, "Idle server, afterwards")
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
