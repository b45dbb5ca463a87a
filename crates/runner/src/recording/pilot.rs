//! Decides which program is measured, and when to stop it. It knows no clock but the times that it is given.

use pacegate_plan::config::Marker;
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::{Ending, FREEZE_AT_EXIT_SECONDS, FREEZE_SECONDS};

/// As long as the watch on the host sleeps, so that both wake together.
const LONGEST_CALM_SECONDS: f64 = 1.0;
/// When the time-out comes first, this is stall enough to explain it.
pub(crate) const FREEZE_AT_TIME_OUT_SECONDS: f64 = 2.0;
/// After `end`, for the game to write its results.
const END_GRACE_SECONDS: f64 = 1.0;
/// After the program that drew has ended, in case it was a launcher and the game is still to come.
const SUCCESSOR_SECONDS: f64 = 10.0;
const LOADING_SUCCESSOR_SECONDS: f64 = 120.0;

/// A process that has shown frames. Times are nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Debug, Clone, Default)]
pub struct Drawer {
    /// The tool's own number for it.
    pub(crate) id: usize,
    pub pid: u32,
    /// Its executable's file name.
    pub name: String,
    /// The name that it was started by.
    pub(crate) started_as: String,
    /// Where the tool counts them.
    pub frames: Option<u64>,
    pub first_ns: u64,
    /// The end of its first frame after `start`.
    pub(crate) loaded_ns: Option<u64>,
    pub last_ns: u64,
    /// When we saw that it had ended, and how.
    pub(crate) ended: Option<(u64, Ending)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Wait,
    Complete,
    Frozen { seconds: f64 },
    Refuse(String),
}

pub(crate) struct Pilot<'a> {
    pub scenario: &'a PlannedScenario,
    /// How much longer than the scenario the tool needs.
    pub slack_seconds: f64,
    pub is_patient: bool,
}

impl Drawer {
    pub(crate) fn is_called(&self, program: &str) -> bool {
        is_called(program, [&self.name, &self.started_as])
    }
}

/// `program` may be given with its folder.
pub(crate) fn is_called(program: &str, names: [&str; 2]) -> bool {
    names.contains(&program.rsplit('/').next().unwrap_or(program))
}

pub(crate) fn listing<'d>(drawers: impl IntoIterator<Item = &'d Drawer>) -> String {
    let describe = |drawer: &Drawer| match &drawer.started_as {
        other if *other != drawer.name && !other.is_empty() => {
            format!("`{}` (started as `{other}`)", drawer.name)
        }
        _ => format!("`{}`", drawer.name),
    };
    drawers.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

impl Pilot<'_> {
    /// The error lists the programs, if there is more than one.
    pub(crate) fn choose<'d>(&self, drawers: &'d [Drawer]) -> Result<Option<&'d Drawer>, String> {
        let program = self.scenario.program.as_deref();
        // A game that starts itself afresh with `exec` is still the one program.
        let is_replaced = |old: &Drawer| {
            drawers
                .iter()
                .any(|new| (new.pid, &new.name) == (old.pid, &old.name) && new.first_ns > old.first_ns)
        };
        let is_wanted =
            |drawer: &&Drawer| program.is_none_or(|it| drawer.is_called(it)) && !is_replaced(drawer);
        match (&drawers.iter().filter(is_wanted).collect::<Vec<_>>()[..], program) {
            ([], _) => Ok(None),
            ([only], _) => Ok(Some(only)),
            (several, None) => Err(format!(
                "several programs drew: {}; choose one with `program`",
                listing(several.iter().copied())
            )),
            (several, Some(program)) => Err(format!("{} processes called `{program}` drew", several.len())),
        }
    }

    pub(crate) fn step(
        &self,
        drawer: &Drawer,
        now_ns: u64,
        end_ns: Option<u64>,
        is_one_preparing: bool,
    ) -> Step {
        let since = |ns: u64| now_ns.saturating_sub(ns) as f64 / 1e9;
        let complete_if = |is_due: bool| if is_due { Step::Complete } else { Step::Wait };
        if let Some(end_ns) = end_ns {
            return complete_if(since(end_ns) >= END_GRACE_SECONDS);
        }
        if let Some((ended_ns, _)) = drawer.ended {
            let patience = if is_one_preparing { LOADING_SUCCESSOR_SECONDS } else { SUCCESSOR_SECONDS };
            return complete_if(since(ended_ns) >= patience);
        }
        let Some(loaded_ns) = drawer.loaded_ns else { return Step::Wait };
        // A little over, so that rounding cannot leave the frames short.
        let length = self.scenario.total_seconds() + self.slack_seconds + 0.001;
        let stall = since(drawer.last_ns);
        let longest_stall = match self.scenario.end {
            None if since(loaded_ns) - stall >= length => return Step::Complete,
            Some(Marker::Exit) => FREEZE_AT_EXIT_SECONDS,
            _ => FREEZE_SECONDS,
        };
        // Until its time is over, a stall may still end, and then it is one more long frame.
        let has_frozen = !self.is_patient && since(loaded_ns) >= length && stall >= longest_stall;
        if has_frozen { Step::Frozen { seconds: stall } } else { Step::Wait }
    }

    /// How long nothing can be due, for a game that is past its warm-up. Each look at it takes a core from the host.
    pub(crate) fn calm_seconds(&self, drawer: &Drawer, now_ns: u64) -> f64 {
        let Some(loaded_ns) = drawer.loaded_ns.filter(|_| drawer.ended.is_none()) else { return 0.0 };
        let played = now_ns.saturating_sub(loaded_ns) as f64 / 1e9;
        match self.scenario.end {
            _ if played < self.scenario.warmup_seconds + LONGEST_CALM_SECONDS => 0.0,
            Some(_) => LONGEST_CALM_SECONDS,
            None => (self.scenario.total_seconds() - played).clamp(0.0, LONGEST_CALM_SECONDS),
        }
    }

    pub(crate) fn stall(&self, drawer: &Drawer, now_ns: u64, least_seconds: f64) -> Option<Ending> {
        let seconds = now_ns.saturating_sub(drawer.last_ns) as f64 / 1e9;
        (drawer.loaded_ns.is_some() && seconds >= least_seconds).then_some(Ending::Frozen { seconds })
    }
}

#[cfg(test)]
mod tests {
    use pacegate_plan::config::Config;
    use pacegate_plan::plan::{Selection, resolve};

    use super::*;

    fn scenario(keys: &str) -> PlannedScenario {
        let text = format!("[scenario.s]\ncommand = ['g']\ncapture = 'inject'\npresets = ['high']\n{keys}");
        resolve(None, &Config::parse(&text).unwrap(), &Selection::default()).unwrap().plan.scenarios.remove(0)
    }

    fn ns(seconds: f64) -> u64 {
        (seconds * 1e9) as u64
    }

    /// For a game that had loaded at 100 s.
    fn step(keys: &str, last: f64, now: f64, end: Option<f64>) -> Step {
        let drawer = Drawer { loaded_ns: Some(ns(100.0)), last_ns: ns(last), ..Drawer::default() };
        Pilot { scenario: &scenario(keys), slack_seconds: 0.0, is_patient: false }.step(
            &drawer,
            ns(now),
            end.map(ns),
            false,
        )
    }

    #[test]
    fn a_stretch_is_complete_when_its_frames_are_and_not_by_the_clock() {
        let keys = "seconds = 30\nwarmup_seconds = 2";
        assert_eq!(step(keys, 131.9, 133.0, None), Step::Wait);
        assert_eq!(step(keys, 132.1, 132.1, None), Step::Complete);
        assert_eq!(step("end = { log = 'Done' }", 500.0, 500.0, None), Step::Wait);
        assert_eq!(step("end = { log = 'Done' }", 110.0, 140.0, Some(110.0)), Step::Complete);
    }

    #[test]
    fn a_game_is_left_alone_only_between_its_warm_up_and_its_end() {
        let scenario = scenario("seconds = 30\nwarmup_seconds = 2");
        let pilot = Pilot { scenario: &scenario, slack_seconds: 0.0, is_patient: false };
        let calm = |loaded_ns, now| pilot.calm_seconds(&Drawer { loaded_ns, ..Drawer::default() }, ns(now));
        assert_eq!([101.0, 110.0, 131.5, 133.0].map(|now| calm(Some(ns(100.0)), now)), [0.0, 1.0, 0.5, 0.0]);
        assert_eq!(calm(None, 110.0), 0.0);
    }

    #[test]
    fn a_stall_is_a_freeze_once_the_time_is_over() {
        assert_eq!(step("seconds = 30", 101.0, 129.0, None), Step::Wait);
        assert_eq!(step("seconds = 30", 101.0, 131.0, None), Step::Frozen { seconds: 30.0 });
        assert_eq!(step("seconds = 30", 129.0, 138.0, None), Step::Wait);
        assert_eq!(step("end = 'exit'", 101.0, 120.0, None), Step::Wait);
        assert_eq!(step("end = 'exit'", 101.0, 131.0, None), Step::Frozen { seconds: 30.0 });
    }

    #[test]
    fn only_one_program_may_draw() {
        let drawer =
            |pid, name: &str, first_ns| Drawer { pid, name: name.into(), first_ns, ..Drawer::default() };
        let choose = |keys, drawers: &[Drawer]| {
            let pilot = Pilot { scenario: &scenario(keys), slack_seconds: 0.0, is_patient: false };
            pilot.choose(drawers).map(|chosen| chosen.map(|drawer| drawer.first_ns))
        };
        let after_exec = [drawer(7, "launcher", 1), drawer(7, "game", 2)];
        assert_eq!(
            choose("", &after_exec).unwrap_err(),
            "several programs drew: `launcher`, `game`; choose one with `program`"
        );
        assert_eq!(choose("program = 'bin/game'", &after_exec), Ok(Some(2)));
        assert_eq!(choose("program = 'gam'", &after_exec), Ok(None));
        assert_eq!(choose("", &[drawer(7, "game", 1), drawer(7, "game", 2)]), Ok(Some(2)));
        let twins = [drawer(7, "game", 1), drawer(8, "game", 2)];
        assert_eq!(choose("program = 'game'", &twins).unwrap_err(), "2 processes called `game` drew");
    }
}
