//! The screenshots that one run keeps.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use pacegate_hardware::timeline::thousandths;
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::RunRecord;
use pacegate_plan::run::screenshot::{Moment, NoScreenshot, Screenshot};

use super::shutter::Still;

#[derive(Default)]
pub(crate) struct Album {
    /// From the start to the end, each with its JPEG.
    screenshots: Vec<(Screenshot, Arc<[u8]>)>,
    /// It counts only if there are none.
    absence: Option<NoScreenshot>,
}

impl Album {
    /// `start_ns` is when the warm-up of the still's launch ended.
    pub(super) fn add(&mut self, moment: Moment, is_from_priming: bool, start_ns: u64, still: &Still) {
        let seconds = thousandths((still.at_ns as f64 - start_ns as f64) / 1e9);
        let screenshot = Screenshot { moment, is_from_priming, seconds, signature: still.signature.clone() };
        self.screenshots.push((screenshot, still.jpeg.clone()));
    }

    pub(super) fn or_because(self, why: NoScreenshot) -> Self {
        Self { absence: Some(why), ..self }
    }

    /// Takes from the launch that filled the caches what a judged launch could not give.
    pub(crate) fn filled_from(mut self, primed: &Self, scenario: &PlannedScenario) -> Self {
        let has = |album: &Self, moment: &Moment| album.screenshots.iter().any(|it| it.0.moment == *moment);
        // After its `end`, a game shows its results or a menu, and no longer the scene.
        if scenario.end.is_some() && has(primed, &Moment::End) {
            self.screenshots.retain(|it| it.0.moment != Moment::End);
        }
        let lacking: Vec<_> =
            primed.screenshots.iter().filter(|it| !has(&self, &it.0.moment)).cloned().collect();
        self.screenshots.extend(lacking);
        self.screenshots.sort_by_key(|it| (it.0.moment != Moment::Start, it.0.moment == Moment::End));
        Self { absence: primed.absence.clone(), ..self }
    }

    /// Writes the files to `folder`, and lists them in the record as lying in `listed_as`. No run fails for this.
    pub(crate) fn keep(&self, folder: &Path, listed_as: &str, record: &mut RunRecord) {
        let mut write = |place: usize, (screenshot, jpeg): &(Screenshot, Arc<[u8]>)| -> io::Result<()> {
            let name = match &screenshot.moment {
                Moment::Start => format!("{place:02}-start.jpg"),
                Moment::Section(name) => format!("{place:02}-section-{name}.jpg"),
                Moment::Between => format!("{place:02}.jpg"),
                Moment::End => format!("{place:02}-end.jpg"),
            };
            fs::create_dir_all(folder)?;
            fs::write(folder.join(&name), jpeg)?;
            record.evidence.add_screenshot(format!("{listed_as}/{name}"), screenshot.clone());
            Ok(())
        };
        let written = self.screenshots.iter().enumerate().try_for_each(|(place, it)| write(place, it));
        let failure =
            written.err().map(|error| NoScreenshot::Failed(format!("they could not be saved: {error}")));
        record.observed.no_screenshot =
            failure.or(self.absence.clone()).filter(|_| record.evidence.screenshots().is_empty());
    }
}
