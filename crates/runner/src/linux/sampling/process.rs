//! The sampler's own side.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pacegate_frames::capture::Capture;
use pacegate_frames::outcome::RunOutcome;
use pacegate_frames::sampling::{Gap, Sampling};
use pacegate_frames::stacks::Stacks;
use pacegate_host::capabilities;
use pacegate_plan::run::Circumstances;
use pacegate_sampler::{Frames, Sampled, Sampler};
use rustix::process::{DumpableBehavior, Resource, getrlimit, set_dumpable_behavior, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Account, Brief, Closing, Effort, failed};

/// The whole life of a sampler process.
pub fn sample() -> Result<()> {
    fs::write("/proc/self/comm", "pace-sampler").ok();
    // The kernel should take this process before the game.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
    // It holds three events for each CPU, and each of the game's libraries.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, rustix::process::Rlimit { current: files.maximum, ..files }).ok();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut messages = BufReader::new(&socket);

    let brief: Brief = receive(&mut messages)?;
    let sampler = Sampler::attach(brief.supervisor);
    // Acting as a job user drops them anyway.
    if !brief.user.is_another() {
        capabilities::suspend()?;
    }
    // A core dump would hold the game's stacks.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    send(&socket, &sampler.as_ref().map(drop))?;
    let Ok(sampler) = sampler else { return Ok(()) };
    let sampled = brief.user.act(|| sampler.run(socket.as_fd(), brief.effort != Effort::Light));

    // Its starter may have no use for the stacks.
    let Ok(closing) = receive::<Closing>(&mut messages) else { return Ok(()) };
    let account = sampled.map_err(Into::into).and_then(|sampled| close(sampled, &brief, &closing));
    send(
        &socket,
        &account.unwrap_or_else(|error| Account {
            sampling: Sampling::none(failed(&error)),
            ..Account::default()
        }),
    )
}

fn close(mut sampled: Sampled, brief: &Brief, closing: &Closing) -> Result<Account> {
    let Closing { record, scenario, budget, profile, .. } = closing;
    // The host waits meanwhile, and no honest capture takes as long to read as it took to play.
    let deadline = Instant::now() + Duration::from_secs_f64(record.lived_seconds.unwrap_or(0.0) + 3.0);
    let file = Until(File::open(&closing.capture)?, deadline);
    let capture = pacegate_capture::read_for_verdict(file, &scenario.choices(budget));
    ensure!(Instant::now() < deadline, "the capture takes longer to read than it took to play");
    let capture = capture.map_err(|error| error.to_string());
    let Some(frames) = capture.as_ref().ok().and_then(|capture| frames(capture, closing)) else {
        sampled.sampling.gaps.push(Gap::NoClock);
        return Ok(Account { sampling: sampled.sampling, ..Account::default() });
    };
    // This verdict goes nowhere. It only spares the host a launch that nobody would look at.
    let outcome =
        || Circumstances { record, scenario, budget, profile: *profile }.judge(Some(&capture)).outcome;
    let has_missed = sampled.has_missed(&frames) && (closing.is_compared || outcome() == RunOutcome::Fail);
    let finish = |stacks: &mut Stacks| {
        stacks.other_launch_ms = (brief.effort == Effort::OtherLaunch).then(|| frames.intervals_ms.clone());
        // No later search could find a secret in a compressed file.
        stacks.edit_texts(|text| closing.secrets.mask(text));
    };
    if let Some(file) =
        brief.user.act(|| sampled.encode(&frames, &closing.symbols, &closing.source_root, finish))?
    {
        fs::write(&closing.stacks, file)?;
    }
    Ok(Account { sampling: sampled.sampling, has_missed, has_hitch: frames.hitches().next().is_some() })
}

fn frames(capture: &Capture, Closing { record, scenario, budget, .. }: &Closing) -> Option<Frames> {
    let (origin_ns, is_origin_exact) = record.origin_ns(capture)?;
    Some(Frames {
        origin_ns: origin_ns as u64,
        is_origin_exact,
        intervals_ms: (0..capture.interval_ms.len()).map(|frame| capture.duration_ms(frame)).collect(),
        judged: record.judged_frames(capture, scenario).filter(|frames| !frames.is_empty())?,
        target_ms: budget.hitch_ms / 2.0,
        own_tid: record.observed.frame_thread,
    })
}

/// A file that ends at a deadline.
struct Until(File, Instant);

impl Read for Until {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() < self.1 { self.0.read(buffer) } else { Ok(0) }
    }
}

fn receive<T: DeserializeOwned>(messages: &mut impl BufRead) -> Result<T> {
    let mut line = String::new();
    messages.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}
