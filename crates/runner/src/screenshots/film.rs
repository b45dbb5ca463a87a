//! The stills of a whole launch, bounded however long it runs, and the choice of those that a run keeps.

use std::ops::Range;

use pacegate_plan::run::screenshot::Moment;

use super::safe_moments::ns;
use super::shutter::Still;

const MAX_STILLS: usize = 128;
/// These stay, since a game writes its events some time after they happen.
const RECENT_STILLS: usize = 24;
/// Into how many parts the stills between the start and the end cut a run.
const PARTS: u64 = 16;
/// By then a section has begun to show what it is about.
const INTO_SECTION_SECONDS: f64 = 1.0;

/// Times are nanoseconds of `CLOCK_MONOTONIC`. An end that has not come lies at the end of time.
pub(super) struct Landmarks {
    /// Where the judged frames would begin.
    pub start_ns: u64,
    pub end_ns: u64,
    pub sections: Vec<(String, Range<u64>)>,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Film(Vec<Still>);

impl Film {
    pub(super) fn add(&mut self, still: Still, landmarks: &Landmarks) {
        self.0.push(still);
        if self.0.len() > MAX_STILLS {
            let named: Vec<usize> = self.named(landmarks).into_iter().map(|(_, place)| place).collect();
            let spare = (1..self.0.len() - RECENT_STILLS).filter(|place| !named.contains(place));
            let gap_without = |&place: &usize| self.0[place + 1].at_ns - self.0[place - 1].at_ns;
            self.0.remove(spare.min_by_key(gap_without).unwrap_or(1));
        }
    }

    /// The times of the first and the last.
    pub(super) fn span_ns(&self) -> (u64, u64) {
        self.0.first().zip(self.0.last()).map_or((0, 0), |(first, last)| (first.at_ns, last.at_ns))
    }

    /// From the start to the end.
    pub(super) fn choose(&self, landmarks: &Landmarks) -> Vec<(Moment, &Still)> {
        let mut chosen = self.named(landmarks);
        let (from_ns, to_ns) = (landmarks.start_ns, landmarks.end_ns.min(self.span_ns().1));
        for part in 1..PARTS {
            let at_ns = from_ns + to_ns.saturating_sub(from_ns) / PARTS * part;
            let place =
                self.nearest(at_ns, from_ns..to_ns).filter(|&it| chosen.iter().all(|other| other.1 != it));
            chosen.extend(place.map(|place| (Moment::Between, place)));
        }
        chosen.sort_by_key(|&(_, place)| place);
        chosen.into_iter().map(|(moment, place)| (moment, &self.0[place])).collect()
    }

    /// The places of the stills that stand for the start, each section and the end.
    fn named(&self, &Landmarks { start_ns, end_ns, ref sections }: &Landmarks) -> Vec<(Moment, usize)> {
        let settled = ns(INTO_SECTION_SECONDS);
        let of_section = |Range { start, end }: Range<u64>| {
            let within = self.nearest(start + settled.min((end - start) / 2), start..end);
            // A section may be over before the next still.
            within.or_else(|| self.nearest(start, start..start + settled))
        };
        let sections =
            sections.iter().map(|(name, times)| (Moment::Section(name.clone()), of_section(times.clone())));
        let all = [(Moment::Start, self.nearest(start_ns, start_ns..end_ns))]
            .into_iter()
            .chain(sections)
            .chain([(Moment::End, self.nearest(end_ns, 0..end_ns))]);
        all.filter_map(|(moment, place)| Some((moment, place?))).collect()
    }

    fn nearest(&self, at_ns: u64, within: Range<u64>) -> Option<usize> {
        let places = (0..self.0.len()).filter(|&place| within.contains(&self.0[place].at_ns));
        places.min_by_key(|&place| self.0[place].at_ns.abs_diff(at_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Films four stills a second, and learns of each landmark only when it comes.
    fn filmed(
        seconds: u32,
        start: f64,
        end: f64,
        sections: &[(&str, f64, f64)],
    ) -> (usize, Vec<(Moment, f64)>) {
        let landmarks = |now: f64| {
            let known = |at: f64| if at <= now { ns(at) } else { u64::MAX };
            let begun = sections.iter().filter(|it| it.1 <= now);
            let sections = begun.map(|&(name, from, to)| (name.to_owned(), ns(from)..known(to))).collect();
            Landmarks { start_ns: ns(start), end_ns: known(end), sections }
        };
        let mut film = Film::default();
        for now in (1..=4 * seconds).map(|count| f64::from(count) / 4.0) {
            film.add(Still { at_ns: ns(now), ..Still::default() }, &landmarks(now));
        }
        let chosen = film.choose(&landmarks(seconds.into()));
        (film.0.len(), chosen.into_iter().map(|(moment, still)| (moment, still.at_ns as f64 / 1e9)).collect())
    }

    fn named(chosen: &[(Moment, f64)]) -> String {
        let named = chosen.iter().filter(|it| it.0 != Moment::Between);
        named.map(|(moment, at)| format!("{} {at}", moment.words())).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn an_hours_film_stays_small_and_keeps_every_section() {
        let (held, chosen) =
            filmed(3600, 20.1, 3500.1, &[("fight", 900.0, 960.0), ("blink", 2000.05, 2000.1)]);
        assert_eq!(
            named(&chosen),
            "at the start 20.25, in section `fight` 901, in section `blink` 2000.25, at the end 3500"
        );
        assert!(held == MAX_STILLS && chosen.len() <= 4 + 15);
        assert!(chosen.windows(2).all(|pair| pair[1].1 - pair[0].1 < 300.0), "{chosen:?}");
    }

    #[test]
    fn a_game_that_ends_before_its_start_leaves_its_last_still() {
        assert_eq!(filmed(2, 5.0, 99.0, &[]).1, [(Moment::End, 2.0)]);
        assert_eq!(filmed(0, 5.0, 99.0, &[]).1, []);
    }
}
