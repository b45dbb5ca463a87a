//! A trace that remembers its answers, since reading and explaining a long capture takes seconds.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pacegate_frames::capture::Capture;
use pacegate_frames::detail::Detail;
use serde::{Deserialize, Serialize};

use crate::view::{View, ViewQuery};
use crate::{Explanation, Setting, Trace, explain};

const MAX_SHELVED: usize = 16;
/// About 200 MB.
const MAX_SHELVED_SIZE: usize = 5_000_000;

pub struct Study {
    pub trace: Trace,
    explanation: OnceLock<Explanation>,
    /// Selecting another frame changes only the timeline. The first is the whole run's, to which readers return.
    views: [Mutex<Option<(ViewQuery, View)>>; 2],
}

/// What a run's page shows before anyone moves about in it.
#[derive(Serialize, Deserialize)]
pub struct Digest {
    pub explanation: Explanation,
    /// Nothing, if the capture has no frames.
    pub view: Option<View>,
}

/// The studies that were used last. The newest stays, whatever its size.
pub struct Shelf<K>(Mutex<VecDeque<(K, Arc<Study>)>>);

impl Study {
    pub fn new(capture: Capture, detail: Detail, setting: Setting) -> Self {
        Self {
            trace: Trace::new(capture, detail, setting),
            explanation: OnceLock::new(),
            views: Default::default(),
        }
    }

    pub fn explanation(&self) -> &Explanation {
        self.explanation.get_or_init(|| explain(&self.trace))
    }

    pub fn view(&self, query: &ViewQuery) -> Result<View, String> {
        let rest = ViewQuery { frame: None, ..query.clone() };
        let kept = &self.views[usize::from(rest != ViewQuery::default())];
        let known = lock(kept).clone().filter(|(last, _)| *last == rest);
        if let Some((_, view)) = known {
            return view.selecting(&self.trace, query.frame);
        }
        let view = View::of(&self.trace, query)?;
        *lock(kept) = Some((rest, view.clone()));
        Ok(view)
    }

    pub fn digest(&self) -> Digest {
        Digest { explanation: self.explanation().clone(), view: self.view(&ViewQuery::default()).ok() }
    }
}

impl<K> Default for Shelf<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq> Shelf<K> {
    pub fn get(&self, key: &K) -> Option<Arc<Study>> {
        let mut shelved = lock(&self.0);
        let place = shelved.iter().position(|(own, _)| own == key)?;
        let entry = shelved.remove(place)?;
        let study = entry.1.clone();
        shelved.push_back(entry);
        Some(study)
    }

    pub fn put(&self, key: K, study: Study) -> Arc<Study> {
        let (mut shelved, study) = (lock(&self.0), Arc::new(study));
        shelved.push_back((key, study.clone()));
        let size = |all: &VecDeque<(K, Arc<Study>)>| all.iter().map(|it| it.1.trace.size()).sum::<usize>();
        while shelved.len() > MAX_SHELVED || (shelved.len() > 1 && size(&shelved) > MAX_SHELVED_SIZE) {
            shelved.pop_front();
        }
        study
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
