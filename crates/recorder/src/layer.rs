//! The `tracing` crate's spans as the recorder's.

use std::cell::RefCell;
use std::fmt;

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::{Category, IS_COMPILED_IN, Name, Span};

/// A thread that leaks entered spans stops recording new ones here.
const MAX_DEPTH: usize = 1024;

thread_local! {
    static ENTERED: RefCell<Vec<(Id, Span)>> = const { RefCell::new(Vec::new()) };
}

/// Records a span for each time that one of `tracing`'s is entered.
///
/// A field `name`, which Bevy gives its systems, is added to the span's name. The fields `category`, such as
/// `"physics"`, and `entity` are taken as they are. An event with a field `pacegate_event` is an
/// [`event`](crate::event) of that name.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let recorder = pacegate_recorder::Recorder::start(pacegate_recorder::Config::new());
/// let layer = pacegate_recorder::Layer::new().frame_at("update");
/// tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
///     let _frame = tracing::info_span!("update").entered();
///     let _system = tracing::info_span!("system", name = "movement", category = "physics").entered();
/// });
/// ```
#[derive(Debug, Clone, Default)]
pub struct Layer {
    frame_marker: Option<&'static str>,
}

#[derive(Clone, Copy)]
struct Described {
    name: Name,
    category: Category,
    entity: Option<u32>,
}

#[derive(Default)]
struct Fields {
    name: Option<String>,
    category: Category,
    entity: Option<u32>,
    event: Option<Name>,
}

impl Layer {
    /// The game calls [`frame`](crate::frame) itself.
    pub fn new() -> Self {
        Self::default()
    }

    /// Begins a frame whenever a span of this name is entered. In Bevy that is `update`.
    pub fn frame_at(self, span_name: &'static str) -> Self {
        Self { frame_marker: Some(span_name) }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let Some(span) = IS_COMPILED_IN.then(|| context.span(id)).flatten() else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let name = fields
            .name
            .map_or_else(|| Name::new(span.name()), |own| Name::new(&format!("{}: {own}", span.name())));
        span.extensions_mut().replace(Described { name, category: fields.category, entity: fields.entity });
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        let Some(span) = IS_COMPILED_IN.then(|| context.span(id)).flatten() else { return };
        if self.frame_marker == Some(span.name()) {
            crate::frame();
        }
        let Some(Described { name, category, entity }) = span.extensions().get().copied() else { return };
        with_entered(|entered| {
            if entered.len() < MAX_DEPTH {
                entered
                    .push((id.clone(), entity.into_iter().fold(Span::begin(name, category), Span::entity)));
            }
        });
    }

    fn on_exit(&self, id: &Id, _: Context<S>) {
        with_entered(|entered| {
            drop(entered.iter().rposition(|(own, _)| own == id).map(|place| entered.remove(place)))
        });
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if IS_COMPILED_IN && event.metadata().fields().field("pacegate_event").is_some() {
            let mut fields = Fields::default();
            event.record(&mut fields);
            fields.event.into_iter().for_each(crate::event);
        }
    }
}

fn with_entered(work: impl FnOnce(&mut Vec<(Id, Span)>)) {
    if IS_COMPILED_IN {
        ENTERED.try_with(|entered| entered.try_borrow_mut().map(|mut entered| work(&mut entered)).ok()).ok();
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "name" => self.name = Some(value.to_owned()),
            "category" => {
                self.category = Category::ALL
                    .into_iter()
                    .find(|it| it.as_str().eq_ignore_ascii_case(value))
                    .unwrap_or_default();
            }
            "entity" => self.entity = value.parse().ok(),
            "pacegate_event" => self.event = Some(Name::new(value)),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if matches!(field.name(), "name" | "category" | "entity" | "pacegate_event") {
            self.record_str(field, format!("{value:?}").trim_matches('"'));
        }
    }
}
