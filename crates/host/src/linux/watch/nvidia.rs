//! An NVIDIA GPU's users and heat, from two `nvidia-smi` that run for the whole watch, and its throttling.

use std::collections::BTreeMap;

use pacegate_frames::text::excerpt;
use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Cause, Condition, ForeignProgram, Observation};

use super::{cpu::Cpu, raise};
use crate::Machine;
use crate::linux::command::Stream;
use crate::nvidia_smi::{Row, Table};

const USERS: &str = "nvidia-smi pmon -s um -d 1";
const STATE: &str = "nvidia-smi --query-gpu=temperature.gpu,utilization.gpu --format=csv --loop=1";
const HOLDERS: &str = "nvidia-smi --query-compute-apps=pid,process_name,used_gpu_memory --format=csv";
const ENGINES: [&str; 3] = ["sm", "enc", "dec"];
/// Power capping is left out: a heavier build causes it. So is `hw_slowdown`, which any change of clocks can set.
const SLOWDOWNS: [&str; 3] = ["sw_thermal_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"];
const MAX_SILENT_SECONDS: f64 = 10.0;
/// With more of the GPU in use, a working `pmon` has a figure for some process.
const BUSY_PERCENT: f64 = 50.0;

pub(super) struct Nvidia<'a> {
    machine: &'a Machine,
    rules: &'a Rules,
    users: Option<(Stream, Table)>,
    state: Option<(Stream, Table)>,
    heard_at_seconds: f64,
    has_listed_users: bool,
    /// `pmon` prints `-` for an idle process, and for every process on a card that cannot tell them apart.
    has_counted_users: bool,
    slowed_microseconds: Option<f64>,
    /// The game's video memory, if the last sample had any word of it.
    pub game_mib: Option<f64>,
}

/// Whether this card's users can be watched.
pub(super) fn check(machine: &Machine) -> Result<(), String> {
    let users = Table::of(&machine.output("nvidia-smi pmon -s u -c 1")?);
    let is_idle = || {
        let cards =
            Table::of(&machine.output("nvidia-smi --query-gpu=index,utilization.gpu --format=csv").ok()?);
        Some(busiest(&cards)? < BUSY_PERCENT)
    };
    let works = counts_any(&users) || (!users.is_empty() && is_idle() == Some(true));
    works.then_some(()).ok_or_else(|| "`nvidia-smi pmon` gives no figures".to_owned())
}

impl<'a> Nvidia<'a> {
    pub(super) fn start(machine: &'a Machine, rules: &'a Rules) -> Option<Self> {
        let open = |line| Some((machine.stream(line)?, Table::default()));
        machine.has_nvidia_driver().then(|| Self {
            machine,
            rules,
            slowed_microseconds: read_slowed_microseconds(machine),
            users: open(USERS),
            state: open(STATE),
            heard_at_seconds: 0.0,
            has_listed_users: false,
            has_counted_users: false,
            game_mib: None,
        })
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.users.iter().chain(&self.state).map(|(stream, _)| stream.pid())
    }

    /// Returns whether the card's users were seen.
    pub(super) fn observe(&mut self, seen: &mut Observation, cpu: &Cpu, may_start_tools: bool) -> bool {
        let (cards, users) = (new_rows(&mut self.state), new_rows(&mut self.users));
        for card in &cards {
            self.heard_at_seconds = seen.sample.to_seconds;
            card.number("temperature.gpu").inspect(|&celsius| raise(&mut seen.sample.celsius, celsius));
        }
        self.game_mib = game_mib(&users, cpu);
        self.has_listed_users |= !users.is_empty();
        self.has_counted_users |= counts_any(&users);
        let foreign_percent = if self.has_counted_users && !users.is_empty() {
            Some(add_users(seen, &users, cpu))
        } else {
            // Nobody's use can be more than the whole.
            busiest(&cards).filter(|&percent| percent <= self.rules.quiet_gpu_percent())
        };
        foreign_percent.inspect(|&percent| raise(&mut seen.sample.foreign_gpu_percent, percent));

        // Older cards have no `pmon`, which leaves their users unmeasured. Any other silence is a fault.
        let has_ended = has_ended(&mut self.state) || (self.has_listed_users && has_ended(&mut self.users));
        if has_ended || seen.sample.to_seconds - self.heard_at_seconds > MAX_SILENT_SECONDS {
            seen.conditions.push(Condition::new(Cause::Unwatched, "nvidia-smi does not report on the GPU"));
        }
        if may_start_tools {
            let holders = self.machine.output(HOLDERS).unwrap_or_default();
            seen.conditions.extend(memory_holders(&Table::of(&holders), cpu, self.rules));
            if self.has_slowed_down() {
                seen.conditions
                    .push(Condition::new(Cause::Throttling, "the GPU slowed down to protect itself"));
            }
        }
        foreign_percent.is_some()
    }

    /// Since the last call, or with a driver that keeps no count, at this moment. Asking can make a game
    /// stutter, so it is never done while one runs.
    fn has_slowed_down(&mut self) -> bool {
        let Some(before) = self.slowed_microseconds else {
            let states = query_slowdowns(self.machine, "clocks_throttle_reasons");
            let is_active =
                |card: &Row, name| card.text(&format!("clocks_throttle_reasons.{name}")) == Some("Active");
            return states.iter().any(|card| SLOWDOWNS.iter().any(|name| is_active(card, name)));
        };
        let now = read_slowed_microseconds(self.machine).unwrap_or(before);
        self.slowed_microseconds = Some(now);
        now > before
    }
}

fn query_slowdowns(machine: &Machine, group: &str) -> Vec<Row> {
    let fields = SLOWDOWNS.map(|name| format!("{group}.{name}")).join(",");
    Table::of(&machine.output(&format!("nvidia-smi --query-gpu={fields} --format=csv")).unwrap_or_default())
}

fn read_slowed_microseconds(machine: &Machine) -> Option<f64> {
    slowed_microseconds(&query_slowdowns(machine, "clocks_event_reasons_counters"))
}

pub(super) fn slowed_microseconds(cards: &[Row]) -> Option<f64> {
    let counts = cards.iter().flat_map(|card| {
        SLOWDOWNS.iter().filter_map(|name| card.number(&format!("clocks_throttle_reasons_counters.{name}")))
    });
    counts.reduce(|sum, count| sum + count)
}

fn busiest(cards: &[Row]) -> Option<f64> {
    cards.iter().filter_map(|card| card.number("utilization.gpu")).reduce(f64::max)
}

fn counts_any(users: &[Row]) -> bool {
    users.iter().any(|user| user.number("sm").is_some())
}

fn has_ended(source: &mut Option<(Stream, Table)>) -> bool {
    source.as_mut().is_none_or(|(stream, _)| stream.has_ended())
}

fn new_rows(source: &mut Option<(Stream, Table)>) -> Vec<Row> {
    let Some((stream, table)) = source else { return Vec::new() };
    stream.new_lines().filter_map(|line| table.read(&line)).collect()
}

/// Returns the percentage that the foreign ones use together.
pub(super) fn add_users(seen: &mut Observation, rows: &[Row], cpu: &Cpu) -> f64 {
    let mut by_pid = BTreeMap::new();
    for (pid, row) in rows.iter().filter_map(|row| Some((foreign_pid(row, cpu)?, row))) {
        let percent = ENGINES.iter().filter_map(|engine| row.number(engine)).fold(0.0, f64::max);
        let (most, _) = by_pid.entry(pid).or_insert((0.0, row));
        *most = percent.max(*most);
    }
    let total = by_pid.values().fold(0.0, |sum, (percent, _)| sum + percent);
    for (pid, (percent, row)) in by_pid.into_iter().filter(|(_, (percent, _))| *percent > 0.0) {
        seen.gpu_users.push(culprit(pid, row.text("command"), percent / 100.0 * seen.sample.seconds(), cpu));
    }
    total.clamp(0.0, 100.0)
}

/// A sample can hold several rounds of `pmon`, of which each process's last counts.
pub(super) fn game_mib(rows: &[Row], cpu: &Cpu) -> Option<f64> {
    let held = |row: &Row| {
        let pid = row.text("pid")?.parse().ok().filter(|&pid| cpu.game.has(pid) || cpu.game.had(pid))?;
        Some(((row.number("gpu")? as u32, pid), row.number("fb")?))
    };
    rows.iter().filter_map(held).collect::<BTreeMap<_, _>>().into_values().reduce(|sum, mib| sum + mib)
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

fn culprit(pid: i32, name: Option<&str>, busy_seconds: f64, cpu: &Cpu) -> ForeignProgram {
    cpu.processes.get(pid).map(|process| cpu.processes.culprit(&process, busy_seconds)).unwrap_or_else(|| {
        let executable = excerpt(name.unwrap_or("an unnamed program"), 200);
        ForeignProgram { pid, executable, uid: None, busy_seconds, through_children: false, child: None }
    })
}
