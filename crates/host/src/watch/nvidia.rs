//! An NVIDIA GPU's users, heat and throttling, from two `nvidia-smi` that run for the whole watch.

use std::collections::BTreeMap;

use pacegate_core::profile::Rules;
use pacegate_core::text::excerpt;
use pacegate_core::timeline::{Cause, Condition, Culprit, Observation};

use super::{cpu::Cpu, raise};
use crate::Machine;
use crate::command::Stream;
use crate::nvidia_smi::{Row, Table};

const USERS: &str = "nvidia-smi pmon -s u -d 1";
const STATE: &str =
    "nvidia-smi --query-gpu=temperature.gpu,clocks_throttle_reasons.active --format=csv --loop=1";
const HOLDERS: &str = "nvidia-smi --query-compute-apps=pid,process_name,used_gpu_memory --format=csv";
const ENGINES: [&str; 3] = ["sm", "enc", "dec"];
/// NVML's slowdowns for heat and for the power brake. Power capping is left out: a heavier build causes it.
/// So is 0x8, which any change of clocks can set.
const SLOWDOWNS: u64 = 0x20 | 0x40 | 0x80;
const MAX_SILENT_SECONDS: f64 = 10.0;

pub(super) struct Nvidia<'a> {
    machine: &'a Machine,
    rules: &'a Rules,
    users: Option<(Stream, Table)>,
    state: Option<(Stream, Table)>,
    heard_at_seconds: f64,
    has_listed_users: bool,
}

impl<'a> Nvidia<'a> {
    pub(super) fn start(machine: &'a Machine, rules: &'a Rules) -> Option<Self> {
        let open = |line| Some((machine.stream(line)?, Table::default()));
        machine.has_nvidia_driver().then(|| Self {
            machine,
            rules,
            users: open(USERS),
            state: open(STATE),
            heard_at_seconds: 0.0,
            has_listed_users: false,
        })
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.users.iter().chain(&self.state).map(|(stream, _)| stream.pid())
    }

    pub(super) fn observe(&mut self, seen: &mut Observation, cpu: &Cpu, may_start_tools: bool) {
        for row in new_rows(&mut self.state) {
            self.heard_at_seconds = seen.sample.to_seconds;
            add_state(seen, &row);
        }
        let users = new_rows(&mut self.users);
        self.has_listed_users |= !users.is_empty();
        add_users(seen, &users, cpu);
        // Older cards have no `pmon`, which leaves their users unmeasured. Any other silence is a fault.
        let has_ended = has_ended(&mut self.state) || (self.has_listed_users && has_ended(&mut self.users));
        if has_ended || seen.sample.to_seconds - self.heard_at_seconds > MAX_SILENT_SECONDS {
            seen.conditions.push(Condition::new(Cause::Unwatched, "nvidia-smi does not report on the GPU"));
        }
        if may_start_tools && let Ok(holders) = self.machine.output(HOLDERS) {
            seen.conditions.extend(memory_holders(&Table::of(&holders), cpu, self.rules));
        }
    }
}

fn has_ended(source: &mut Option<(Stream, Table)>) -> bool {
    source.as_mut().is_none_or(|(stream, _)| stream.has_ended())
}

fn new_rows(source: &mut Option<(Stream, Table)>) -> Vec<Row> {
    let Some((stream, table)) = source else { return Vec::new() };
    stream.new_lines().filter_map(|line| table.read(&line)).collect()
}

pub(super) fn add_state(seen: &mut Observation, row: &Row) {
    row.number("temperature.gpu").inspect(|&celsius| raise(&mut seen.sample.celsius, celsius));
    let reasons = row.text("clocks_throttle_reasons.active").and_then(|mask| mask.strip_prefix("0x"));
    if reasons.and_then(|mask| u64::from_str_radix(mask, 16).ok()).is_some_and(|mask| mask & SLOWDOWNS != 0) {
        seen.conditions.push(Condition::new(Cause::Throttling, "the GPU slowed down to protect itself"));
    }
}

pub(super) fn add_users(seen: &mut Observation, rows: &[Row], cpu: &Cpu) {
    let mut by_pid = BTreeMap::new();
    for (pid, row) in rows.iter().filter_map(|row| Some((foreign_pid(row, cpu)?, row))) {
        let percent = ENGINES.iter().filter_map(|engine| row.number(engine)).fold(0.0, f64::max);
        let (most, _) = by_pid.entry(pid).or_insert((0.0, row));
        *most = percent.max(*most);
    }
    if !rows.is_empty() {
        let total: f64 = by_pid.values().map(|(percent, _)| percent).sum();
        raise(&mut seen.sample.foreign_gpu_percent, total.clamp(0.0, 100.0));
    }
    for (pid, (percent, row)) in by_pid.into_iter().filter(|(_, (percent, _))| *percent > 0.0) {
        seen.gpu_users.push(culprit(pid, row.text("command"), percent / 100.0 * seen.sample.seconds(), cpu));
    }
}

/// A model server that sits idle on the video memory disturbs a game without using the GPU.
pub(super) fn memory_holders(rows: &[Row], cpu: &Cpu, rules: &Rules) -> Vec<Condition> {
    let limit = rules.max_foreign_gpu_mib;
    let holder = |row: &Row| {
        row.number("used_gpu_memory").filter(|&mib| mib > limit)?;
        let culprit = Some(culprit(foreign_pid(row, cpu)?, row.text("process_name"), 0.0, cpu));
        let detail = format!("another program held more than {limit} MiB of video memory");
        Some(Condition { culprit, ..Condition::new(Cause::ForeignGpu, detail) })
    };
    rows.iter().filter_map(holder).collect()
}

fn foreign_pid(row: &Row, cpu: &Cpu) -> Option<i32> {
    row.text("pid")?.parse().ok().filter(|&pid| cpu.was_foreign(pid))
}

fn culprit(pid: i32, name: Option<&str>, busy_seconds: f64, cpu: &Cpu) -> Culprit {
    cpu.processes.get(pid).map(|process| cpu.processes.culprit(&process, busy_seconds)).unwrap_or_else(|| {
        let executable = excerpt(name.unwrap_or("an unnamed program"), 200);
        Culprit { pid, executable, uid: None, busy_seconds, through_children: false, child: None }
    })
}
