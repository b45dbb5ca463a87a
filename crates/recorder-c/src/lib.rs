//! The functions of `include/pacegate.h`, which documents them. No panic leaves any of them.

#![expect(clippy::missing_safety_doc, reason = "each pointer is null, or is as the header describes it")]

use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pacegate_recorder::{self as recorder, Category, Config, GpuFrame, Name, Recorder, Scene, Span};

const NO_ENTITY: u32 = u32::MAX;

static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

/// Fields are only ever added at the end, and `size` says how many the caller knows.
#[repr(C)]
pub struct CConfig {
    size: usize,
    folder: *const c_char,
    preset: *const c_char,
    renderer: *const c_char,
    gpu_every: u32,
    chrome_traces: c_int,
    port: u16,
}

#[repr(C)]
#[derive(Default)]
pub struct CSpan([u64; 3]);

fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

fn with_slot<T: Default>(work: impl FnOnce(&mut Option<Recorder>) -> T) -> T {
    guarded(|| work(&mut RECORDER.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn with_recorder<T: Default>(work: impl FnOnce(&mut Recorder) -> T) -> T {
    with_slot(|slot| slot.as_mut().map(work).unwrap_or_default())
}

unsafe fn text<'a>(pointer: *const c_char) -> Option<std::borrow::Cow<'a, str>> {
    // SAFETY: the caller passes null or a string that ends in NUL.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

fn from_ms(ms: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(ms / 1000.0).ok()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pacegate_start(given: *const CConfig) {
    with_slot(|slot| {
        let mut config = Config::new();
        // SAFETY: the caller passes null or a struct of at least the size that it starts with, with such strings.
        if let Some(given) = unsafe {
            given.cast::<usize>().as_ref().filter(|&&size| size >= size_of::<CConfig>()).map(|_| &*given)
        } {
            // SAFETY: as above.
            let [folder, preset, renderer] =
                [given.folder, given.preset, given.renderer].map(|it| unsafe { text(it) }.map(String::from));
            config = folder.into_iter().fold(config, Config::folder);
            config = preset.into_iter().fold(config, Config::preset);
            config = renderer.into_iter().fold(config, Config::renderer);
            config = (given.port != 0).then_some(given.port).into_iter().fold(config, Config::listen);
            config = config.gpu_every(given.gpu_every).chrome_traces(given.chrome_traces != 0);
        }
        slot.get_or_insert_with(|| Recorder::start(config));
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn pacegate_stop() -> u64 {
    let taken = with_slot(Option::take);
    guarded(|| taken.map_or(0, |recorder| recorder.finish().lost_records))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pacegate_set_scene(
    name: *const c_char,
    seed: u64,
    replay: *const c_char,
    budget_ms: f64,
) {
    with_recorder(|recorder| {
        // SAFETY: the caller passes null or strings.
        let [name, replay] = [name, replay].map(|it| unsafe { text(it) }.map(String::from));
        let scene =
            replay.into_iter().fold(name.map(Scene::named).unwrap_or_default().seed(seed), Scene::replay);
        recorder.set_scene(
            from_ms(budget_ms).filter(|budget| !budget.is_zero()).into_iter().fold(scene, Scene::budget),
        );
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pacegate_name(name: *const c_char) -> u16 {
    // SAFETY: the caller passes null or a string.
    guarded(|| unsafe { text(name) }.map_or(0, |name| Name::new(&name).to_bits()))
}

#[unsafe(no_mangle)]
pub extern "C" fn pacegate_span_begin(name: u16, category: c_int) -> CSpan {
    let category = Category::from_bits(u8::try_from(category).unwrap_or(0));
    guarded(|| CSpan(Span::begin(Name::from_bits(name), category).into_bits()))
}

#[unsafe(no_mangle)]
pub extern "C" fn pacegate_span_end(span: CSpan) {
    guarded(|| drop(Span::from_bits(span.0)));
}

#[unsafe(no_mangle)]
pub extern "C" fn pacegate_span_end_with(span: CSpan, entity: u32, first: f64, second: f64) {
    let entity = (entity != NO_ENTITY).then_some(entity);
    guarded(|| drop(entity.into_iter().fold(Span::from_bits(span.0).args(first, second), Span::entity)));
}

#[unsafe(no_mangle)]
pub extern "C" fn pacegate_gpu_frame() -> i64 {
    guarded(recorder::gpu_frame).map_or(-1, |GpuFrame(number)| number as i64)
}

#[unsafe(no_mangle)]
pub extern "C" fn pacegate_gpu_pass(frame: i64, name: u16, ms: f64) {
    if let Some((frame, time)) = u64::try_from(frame).ok().zip(from_ms(ms)) {
        guarded(|| recorder::gpu_pass(GpuFrame(frame), Name::from_bits(name), time));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pacegate_overlay(buffer: *mut c_char, size: usize) -> c_int {
    if buffer.is_null() || size == 0 {
        return 0;
    }
    with_recorder(|recorder| {
        let Some([first, second]) = recorder.overlay() else { return 0 };
        let bytes = first.bytes().chain(*b"\n").chain(second.bytes()).take(size - 1).chain([0]);
        // SAFETY: the caller's buffer has `size` bytes, and no more are written.
        bytes.enumerate().for_each(|(place, byte)| unsafe { buffer.add(place).write(byte as c_char) });
        1
    })
}

/// Functions that only pass their numbers on.
macro_rules! forward {
    ($($function:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $function($($argument: $kind),*) $(-> $result)? {
            guarded($call)
        }
    )*};
}

forward! {
    pacegate_frame() => recorder::frame;
    pacegate_run_is_over() -> c_int => || recorder::run_is_over().into();
    pacegate_event(name: u16) => || recorder::event(Name::from_bits(name));
    pacegate_count(name: u16, amount: f64) => || recorder::count(Name::from_bits(name), amount);
    pacegate_count_for(entity: u32, name: u16, amount: f64) => || recorder::count_for(entity, Name::from_bits(name), amount);
    pacegate_input(control: u16, value: f64) => || recorder::input(Name::from_bits(control), value);
    pacegate_upload(kind: u16, bytes: u64) => || recorder::upload(Name::from_bits(kind), bytes);
    pacegate_playable() => recorder::playable;
    pacegate_asset_work(kind: u16) => || recorder::asset_work(Name::from_bits(kind));
    pacegate_state_hash(hash: u64) => || recorder::state_hash(hash);
    pacegate_record_for_player() => recorder::record_for_player;
    pacegate_capture_now() => || with_recorder(|recorder| recorder.capture_now());
    pacegate_show_overlay(is_shown: c_int) => || with_recorder(|recorder| recorder.show_overlay(is_shown != 0));
}
