//! From the rings' records to frames. A record belongs to the frame in which it ended.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::frame::{Entry, Frame};
use crate::lock;
use crate::record::{Kind, Record};
use crate::ring::Ring;
use crate::session::{LOST_AT_EXIT, Session};

/// A frame stays open for this many more, for GPU times and for threads that were held up.
const OPEN_FRAMES: usize = 16;
const MAX_ENTRIES_IN_A_FRAME: usize = 200_000;

#[derive(Default)]
pub(super) struct Assembly {
    pub open: VecDeque<Frame>,
    rings: Vec<(Arc<Ring>, Arc<str>)>,
    threads_seen: usize,
    first_frame_ns: Option<u64>,
    /// The mark that began the frame which has not ended yet.
    current: Option<Entry>,
    /// That frame's records.
    waiting: Vec<Entry>,
    /// Losses that no frame carries yet.
    unclaimed_losses: u64,
    playable_ns: Option<u64>,
}

impl Assembly {
    /// Returns how many records were lost. `broken_rule` is asked of each new frame's interval.
    pub(super) fn drain(
        &mut self,
        session: &Session,
        is_last: bool,
        mut broken_rule: impl FnMut(u64) -> Option<&'static str>,
    ) -> u64 {
        let (mut marks, mut lost) = self.take_records(session);
        marks.sort_by_key(|mark| mark.record.at_ns);
        // Or a long frame's records would be gone through again and again.
        let is_worth_placing = is_last || !marks.is_empty();
        for mark in marks {
            self.first_frame_ns.get_or_insert(mark.record.at_ns);
            if let Some(start) = &self.current {
                let frame = between(start, &mark);
                self.open.push_back(Frame { broken_rule: broken_rule(frame.interval_ns()), ..frame });
            }
            self.current = Some(mark);
        }
        if is_worth_placing {
            for entry in std::mem::take(&mut self.waiting) {
                lost += u64::from(!self.place(entry));
            }
        }
        let surplus = self.waiting.len().saturating_sub(MAX_ENTRIES_IN_A_FRAME);
        self.waiting.drain(..surplus);
        // What a game does before its first frame is not recorded, and so cannot be lost.
        if self.current.is_some() {
            lost += surplus as u64;
            self.unclaimed_losses += lost;
        }
        if let Some(latest) = self.open.back_mut() {
            latest.lost += std::mem::take(&mut self.unclaimed_losses);
        }
        lost
    }

    /// Nothing while it must stay open, which none does at the end.
    pub(super) fn close_oldest(&mut self, is_last: bool) -> Option<Frame> {
        let frame = (is_last || self.open.len() > OPEN_FRAMES).then(|| self.open.pop_front())??;
        let playable_ns = self.playable_ns.unwrap_or(u64::MAX);
        let mut frame = Frame { is_playable: playable_ns < frame.end_ns, ..frame };
        frame
            .entries
            .retain(|entry| entry.record.kind != Kind::AssetWork || entry.record.at_ns >= playable_ns);
        Some(frame)
    }

    /// Returns the frame marks and the losses, and leaves all else waiting.
    fn take_records(&mut self, session: &Session) -> (Vec<Entry>, u64) {
        let new_rings = std::mem::take(&mut *lock(&session.new_rings));
        for (ring, name) in new_rings {
            self.threads_seen += 1;
            let is_taken =
                |name: &String| name == "GPU" || self.rings.iter().any(|(_, track)| **track == **name);
            let name = name.unwrap_or("thread".to_owned());
            let track = if is_taken(&name) { format!("{name} {}", self.threads_seen) } else { name };
            self.rings.push((ring, track.into()));
        }
        let (mut marks, mut lost) = (Vec::new(), LOST_AT_EXIT.swap(0, Relaxed));
        self.rings.retain_mut(|(ring, track)| {
            // Asked first: a thread that is gone by now has written its last.
            let has_thread = Arc::get_mut(ring).is_none();
            let mut detail = None;
            lost += ring.drain(|words| {
                let record = Record::unpack(words, &session.clock);
                let entry = Entry { record, detail: detail.take(), track: track.clone() };
                match record.kind {
                    Kind::Detail => detail = Some(record),
                    Kind::Frame => marks.push(entry),
                    Kind::Playable => _ = self.playable_ns.get_or_insert(record.at_ns),
                    _ => self.waiting.push(entry),
                }
            });
            has_thread
        });
        (marks, lost)
    }

    /// False if its frame is full.
    fn place(&mut self, entry: Entry) -> bool {
        let Record { kind, at_ns, value, extra, .. } = entry.record;
        // On a coarse clock a span can end in the very tick in which the next frame begins.
        let at_ns = at_ns.saturating_sub(u64::from(kind == Kind::Span && value > 0));
        let (place, is_current) = if kind == Kind::GpuPass {
            let is_current = self.current.as_ref().is_some_and(|mark| mark.record.extra == extra);
            (self.open.iter().rposition(|frame| frame.number == extra), is_current)
        } else {
            let place = self.open.partition_point(|frame| frame.end_ns <= at_ns);
            let is_recorded =
                kind == Kind::RecordForPlayer || self.first_frame_ns.is_some_and(|first| at_ns >= first);
            (Some(place).filter(|_| is_recorded), is_recorded)
        };
        match place.and_then(|place| self.open.get_mut(place)) {
            Some(frame) if frame.entries.len() == MAX_ENTRIES_IN_A_FRAME => return false,
            Some(frame) => frame.entries.push(entry),
            None => self.waiting.extend(is_current.then_some(entry)),
        }
        true
    }
}

fn between(start: &Entry, end: &Entry) -> Frame {
    let is_one_threads = Arc::ptr_eq(&start.track, &end.track) && start.record.value > 0;
    Frame {
        number: start.record.extra,
        start_ns: start.record.at_ns,
        end_ns: end.record.at_ns,
        cpu_ns: end.record.value.checked_sub(start.record.value).filter(|_| is_one_threads),
        track: start.track.clone(),
        entries: Vec::new(),
        lost: 0,
        is_playable: false,
        broken_rule: None,
    }
}
