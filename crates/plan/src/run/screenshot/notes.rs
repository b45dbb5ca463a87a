//! When screenshots are black, unchanging or unlike the base's.

use pacegate_frames::screenshot_note::ScreenshotNote;

use super::{Moment, NoScreenshot, Screenshot, Signature};

/// Closer screenshots may be of one frame.
const UNCHANGED_SECONDS: f64 = 1.0;
/// The least [distance](Signature::distance) that is another scene, for the steadiest of bases and for the liveliest.
const UNLIKE: (f64, f64) = (0.05, 0.2);
/// With fewer screenshots, a base shows too little of how its scene moves.
const TELLING_SCREENSHOTS: usize = 8;
/// As far as one scene's views can lie apart.
const UNLIKE_A_GLIMPSE: f64 = 0.45;

/// What one run's screenshots say by themselves.
pub fn own_notes(screenshots: &[&Screenshot], absence: Option<&NoScreenshot>) -> Vec<ScreenshotNote> {
    let is_black = |it: &Screenshot| it.signature.as_ref().is_some_and(|it| it.is_black);
    if screenshots.is_empty() {
        return Vec::from_iter(
            (absence == Some(&NoScreenshot::NeverDrawn)).then_some(ScreenshotNote::NeverDrawn),
        );
    } else if screenshots.iter().all(|it| is_black(it)) {
        return vec![ScreenshotNote::Black { moments: Vec::new() }];
    }
    // Many a game fades in.
    let moments = moments_where(screenshots, |it| it.moment != Moment::Start && is_black(it));
    let black = (!moments.is_empty()).then_some(ScreenshotNote::Black { moments });
    let unchanging = [false, true].into_iter().find_map(|priming| {
        unchanging(
            &screenshots.iter().copied().filter(|it| it.is_from_priming == priming).collect::<Vec<_>>(),
        )
    });
    black.into_iter().chain(unchanging).collect()
}

/// Names the moments at which the run looks like nothing that the base showed at any moment. A slower build gets to
/// each view later, and that is no other scene.
pub fn unlike_base(
    screenshots: &[&Screenshot],
    base: &[&Screenshot],
    base_run_id: i64,
) -> Option<ScreenshotNote> {
    let base: Vec<&Signature> = base.iter().filter_map(|it| it.signature.as_ref()).collect();
    let limit = unlike_limit(&base);
    let is_unlike = |own: &Screenshot| {
        // A black one has its own note, or else is part of a fade.
        let own = own.signature.as_ref().filter(|it| !it.is_black);
        own.and_then(|own| nearest(own, &base)).is_some_and(|distance| distance > limit)
    };
    let moments = moments_where(screenshots, is_unlike);
    // The start alone may have caught the last of a load, or a fade.
    let is_only_the_start = moments == [Moment::Start.words()] && screenshots.len() > 1;
    (!moments.is_empty() && !is_only_the_start).then_some(ScreenshotNote::UnlikeBase { base_run_id, moments })
}

/// Of those that a page shows.
fn moments_where(screenshots: &[&Screenshot], holds: impl Fn(&Screenshot) -> bool) -> Vec<String> {
    screenshots
        .iter()
        .filter(|it| it.moment != Moment::Between && holds(it))
        .map(|it| it.moment.words())
        .collect()
}

/// Another view of the base's scene lies about as far from its screenshots as they do from each other.
fn unlike_limit(base: &[&Signature]) -> f64 {
    if base.len() < TELLING_SCREENSHOTS {
        return UNLIKE_A_GLIMPSE;
    }
    let gap = |place: usize| nearest(base[place], &[&base[..place], &base[place + 1..]].concat());
    (2.0 * (0..base.len()).filter_map(gap).fold(0.0, f64::max)).clamp(UNLIKE.0, UNLIKE.1)
}

fn nearest(own: &Signature, others: &[&Signature]) -> Option<f64> {
    others.iter().filter_map(|other| own.distance(other)).reduce(f64::min)
}

/// Whether one launch stood still for its second half or more, as when a demo has ended early.
fn unchanging(screenshots: &[&Screenshot]) -> Option<ScreenshotNote> {
    let (first, last) = (screenshots.first()?, screenshots.last().filter(|it| it.signature.is_some())?);
    let still = screenshots.iter().rev().take_while(|it| it.signature == last.signature).last()?;
    let is_long = last.seconds - still.seconds >= UNCHANGED_SECONDS.max((last.seconds - first.seconds) / 2.0);
    is_long.then(|| ScreenshotNote::Unchanging { from_seconds: (still != first).then_some(still.seconds) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A scene is a ground, with a white figure at some place on it.
    fn signature(scene: &str) -> Option<Signature> {
        let (ground, place) = scene.split_once('@').map_or((scene, None), |it| (it.0, it.1.parse().ok()));
        let ground = match ground {
            "black" => Some([3, 3, 3]),
            "cave" => Some([30, 22, 14]),
            "night" => Some([4, 8, 44]),
            "forest" => Some([40, 120, 50]),
            "shade" => Some([30, 95, 40]),
            "menu" => Some([200, 200, 210]),
            _ => None,
        };
        let pixel = |index: usize| if place == Some(index / 50) { Some([255; 3]) } else { ground };
        Signature::of(&(0..1000).map(pixel).collect::<Vec<_>>())
    }

    /// The start, any that lie between, and the end, a second apart. `forest*8` is eight of them.
    fn run(scenes: &str) -> Vec<Screenshot> {
        let scenes = scenes.split_whitespace().map(|word| word.split_once('*').unwrap_or((word, "1")));
        let scenes: Vec<&str> =
            scenes.flat_map(|(scene, times)| vec![scene; times.parse().unwrap()]).collect();
        let screenshot = |(place, scene): (usize, &&str)| Screenshot {
            moment: match place {
                0 => Moment::Start,
                _ if place == scenes.len() - 1 => Moment::End,
                _ => Moment::Between,
            },
            is_from_priming: true,
            seconds: place as f64,
            signature: signature(scene),
        };
        scenes.iter().enumerate().map(screenshot).collect()
    }

    #[track_caller]
    fn check(scenes: &str, base: &str, expected: &str) {
        let (own, base) = (run(scenes), run(base));
        let (own, base): (Vec<_>, Vec<_>) = (own.iter().collect(), base.iter().collect());
        let notes = own_notes(&own, None).into_iter().chain(unlike_base(&own, &base, 7));
        let told = notes.map(|note| note.to_string().replace("the game's window is ", ""));
        assert_eq!(told.collect::<Vec<_>>().join("; "), expected);
    }

    #[test]
    fn black_is_said_but_not_of_a_fade_in_or_a_dark_scene() {
        check("black black", "", "black in every screenshot");
        check("forest@1 forest@2 black", "", "black at the end");
        check("black forest@1 forest@2", "", "");
        check("black@1 black@2", "", "");
        check("cave@1 cave@2", "", "");
    }

    #[test]
    fn unchanging_means_that_nothing_moved_at_all_for_half_of_the_run() {
        check("menu@1 menu@1 menu@1", "", "unchanging: its screenshots are all the same");
        check("menu@1 menu@2 menu@1", "", "");
        check("menu@1", "", "");
        check("forest@1 forest@2 menu*5", "", "unchanging from 2 s on");
        check("forest@1 forest@2 forest@3 forest@4 menu*2", "", "");
        assert_eq!(own_notes(&[], Some(&NoScreenshot::NeverDrawn)), [ScreenshotNote::NeverDrawn]);
        assert_eq!(own_notes(&[], Some(&NoScreenshot::NoWindow)), []);
    }

    #[test]
    fn another_scene_is_unlike_the_base_and_another_moment_is_not() {
        let unlike = |moments| format!("unlike the base's (run 7) {moments}, so another scene may have run");
        check("menu@1 menu@2", "forest@1*8", &unlike("at the start and at the end"));
        check("forest@1 menu@2", "forest@1*8", &unlike("at the end"));
        check("night@1 night@2", "cave@1*8", &unlike("at the start and at the end"));
        check("forest@7 forest@12", "forest@1*8", "");
        check("forest@1 cave@2", "forest@1*3 cave@1*3 night@2*3", "");
        check("menu@1 forest@2", "forest@1*8", "");
    }

    #[test]
    fn the_more_a_base_varies_or_the_less_it_shows_the_further_a_run_may_stray() {
        let unlike = "unlike the base's (run 7) at the end, so another scene may have run";
        check("forest@1 shade@2", "forest@1*8", unlike);
        check("forest@1 shade@2", "forest@1*7 cave@1", "");
        check("forest@1 shade@2", "forest@1*2", "");
        check("forest@1 menu@2", "forest@1*2", unlike);
    }

    #[test]
    fn a_hidden_window_or_a_damaged_signature_says_nothing() {
        check("hidden@1 hidden@1", "forest@1 forest@2", "");
        check("forest@1 forest@2", "hidden hidden", "");
        let damaged = Signature { colours: "zz".to_owned(), ..signature("menu").unwrap() };
        assert_eq!(damaged.distance(&signature("forest").unwrap()), None);
    }
}
