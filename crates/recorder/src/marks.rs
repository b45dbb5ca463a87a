//! Everything that a game tells the recorder, beside its spans.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::Name;
use crate::clock::thread_cpu_ns;
use crate::record::{Kind, Record};
use crate::session::on_this_thread;

/// A frame whose GPU passes are to be timed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GpuFrame(pub u64);

/// Ends a frame and begins the next. Call it once after each present, always at the same point. That
/// thread's spans are the frame's jobs, and its CPU time is the frame's.
#[inline]
pub fn frame() {
    on_this_thread(|local| {
        let (session, ticks) = (&local.session, local.session.clock.ticks());
        let now_ns = session.clock.to_ns(ticks);
        let number = session.frames.fetch_add(1, Relaxed);
        if number == 0 {
            session.first_frame_ns.store(now_ns, Relaxed);
        }
        session.latest_frame_ns.store(now_ns, Relaxed);
        local.ring.push([Record::new(
            Kind::Frame,
            Name::default(),
            ticks,
            thread_cpu_ns().unwrap_or(0),
            number,
        )
        .pack()]);
    });
}

/// Whether the frames so far cover the `PACEGATE_SECONDS` that a job asked for. The game should then exit.
#[inline]
pub fn run_is_over() -> bool {
    let covers = on_this_thread(|local| {
        let session = &local.session;
        let covered_ns =
            session.latest_frame_ns.load(Relaxed).saturating_sub(session.first_frame_ns.load(Relaxed));
        session.run_ns.is_some_and(|run_ns| covered_ns >= run_ns)
    });
    covers == Some(true)
}

/// Something happened. A scenario can require it.
#[inline]
pub fn event(name: Name) {
    add(Kind::Event, name, 1.0, 0);
}

/// Adds to one of this frame's counts, such as draws, bodies, triangles or contacts.
#[inline]
pub fn count(name: Name, amount: f64) {
    add(Kind::Count, name, amount, 0);
}

/// The same, and says whose share it is.
#[inline]
pub fn count_for(entity: u32, name: Name, amount: f64) {
    add(Kind::Count, name, amount, u64::from(entity) + 1);
}

/// What the player pressed in this frame: 1 for a button, or the position of a stick.
#[inline]
pub fn input(control: Name, value: f64) {
    add(Kind::Input, control, value, 0);
}

/// Bytes sent to the GPU, by a kind such as `texture`. Uploads count as measured from the first call, be it of 0.
#[inline]
pub fn upload(kind: Name, bytes: u64) {
    add(Kind::Upload, kind, bytes as f64, 0);
}

/// Loading is over. From here on [`asset_work`] counts, and counts as measured.
#[inline]
pub fn playable() {
    add(Kind::Playable, Name::default(), 0.0, 0);
}

/// Something was built that loading should have built, such as a shader or a texture.
#[inline]
pub fn asset_work(kind: Name) {
    add(Kind::AssetWork, kind, 1.0, 0);
}

/// The game's state at the end of this frame, by which two runs can be seen to diverge.
#[inline]
pub fn state_hash(hash: u64) {
    on_this_thread(|local| local.push(Kind::StateHash, Name::default(), hash, 0));
}

/// The current frame, if it is one whose GPU passes should be timed.
#[inline]
pub fn gpu_frame() -> Option<GpuFrame> {
    on_this_thread(|local| {
        let number = local.session.frames.load(Relaxed).checked_sub(1)?;
        (number.checked_rem(local.session.gpu_every.into())? == 0).then_some(GpuFrame(number))
    })?
}

/// A pass's time, up to sixteen frames late. A frame's GPU time is the sum of its passes, and null without any.
///
/// ```
/// # use std::time::Duration;
/// # use pacegate_recorder::name;
/// if let Some(frame) = pacegate_recorder::gpu_frame() {
///     // Begin a timer query, and keep `frame` with it. When its result is ready:
///     pacegate_recorder::gpu_pass(frame, name!("shadows"), Duration::from_micros(2100));
/// }
/// ```
#[inline]
pub fn gpu_pass(frame: GpuFrame, pass: Name, time: Duration) {
    on_this_thread(|local| local.push(Kind::GpuPass, pass, time.as_nanos() as u64, frame.0));
}

/// Waits 2 s and then records 30 s into one file, for a player to send in. Bind it to a key. It is ignored while
/// such a recording is under way.
#[inline]
pub fn record_for_player() {
    add(Kind::RecordForPlayer, Name::default(), 0.0, 0);
}

#[inline]
fn add(kind: Kind, name: Name, value: f64, extra: u64) {
    on_this_thread(|local| local.push(kind, name, value.to_bits(), extra));
}
