//! Stretches of work.

use std::marker::PhantomData;

use crate::record::{Kind, Record};
use crate::session::on_this_thread;
use crate::{Category, Name};

/// Records the time until it is dropped. Spans nest. One that is never dropped is simply not recorded.
#[must_use = "a span ends when it is dropped"]
#[derive(Debug)]
pub struct Span {
    start_ticks: u64,
    covered_ticks: u64,
    /// 0 if no recorder ran at its start.
    session: u32,
    name: Name,
    category: Category,
    entity: Option<u32>,
    args: Option<[f64; 2]>,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// Begins a [`Span`] that is named by a literal. Without a category it is [`Category::Other`].
///
/// ```
/// # use pacegate_recorder::{Category, span};
/// let _span = span!("broad phase", Category::Physics).args(412.0, 37.0);
/// ```
#[macro_export]
macro_rules! span {
    ($name:literal) => {
        $crate::span!($name, $crate::Category::Other)
    };
    ($name:literal, $category:expr) => {
        $crate::Span::begin($crate::name!($name), $category)
    };
}

impl Span {
    /// For a name that is no literal; [`span!`](crate::span!) is shorter for one that is.
    #[inline]
    pub fn begin(name: Name, category: Category) -> Self {
        let begun = on_this_thread(|local| (local.session.clock.ticks(), local.covered_ticks, local.number));
        let (start_ticks, covered_ticks, session) = begun.unwrap_or_default();
        Self::plain(start_ticks, covered_ticks, session, name, category)
    }

    /// Whose work it is.
    #[inline]
    pub fn entity(mut self, id: u32) -> Self {
        self.entity = Some(id);
        self
    }

    /// Two numbers of the game's choosing, such as the nodes searched and the path's length.
    #[inline]
    pub fn args(mut self, first: f64, second: f64) -> Self {
        self.args = Some([first, second]);
        self
    }

    /// Keeps it open, for a language without destructors. It loses its entity and arguments.
    #[inline]
    pub fn into_bits(mut self) -> [u64; 3] {
        let session = std::mem::take(&mut self.session);
        [
            self.start_ticks,
            self.covered_ticks,
            u64::from(session) << 32 | (self.category as u64) << 16 | u64::from(self.name.0),
        ]
    }

    /// Any numbers are safe.
    #[inline]
    pub fn from_bits([start_ticks, covered_ticks, rest]: [u64; 3]) -> Self {
        let (session, category, name) =
            ((rest >> 32) as u32, Category::from_bits((rest >> 16) as u8), Name(rest as u16));
        Self::plain(start_ticks, covered_ticks, session, name, category)
    }

    #[inline]
    fn plain(start_ticks: u64, covered_ticks: u64, session: u32, name: Name, category: Category) -> Self {
        Self {
            start_ticks,
            covered_ticks,
            session,
            name,
            category,
            entity: None,
            args: None,
            stays_on_its_thread: PhantomData,
        }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if self.session == 0 {
            return;
        }
        on_this_thread(|local| {
            if local.number != self.session {
                return;
            }
            let now_ticks = local.session.clock.ticks();
            let length_ticks = now_ticks.saturating_sub(self.start_ticks);
            let self_ticks =
                length_ticks.saturating_sub(local.covered_ticks.wrapping_sub(self.covered_ticks));
            local.covered_ticks = local.covered_ticks.wrapping_add(self_ticks);
            let span = Record {
                category: self.category,
                ..Record::new(Kind::Span, self.name, now_ticks, length_ticks, self_ticks)
            };
            if self.entity.is_none() && self.args.is_none() {
                return local.ring.push([span.pack()]);
            }
            let [first, second] = self.args.unwrap_or([f64::NAN; 2]).map(f64::to_bits);
            let entity = self.entity.map_or(0, |id| u64::from(id) + 1);
            local
                .ring
                .push([Record::new(Kind::Detail, self.name, first, second, entity).pack(), span.pack()]);
        });
    }
}
