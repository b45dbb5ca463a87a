//! Names, interned so that a record holds only a number.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::{IS_COMPILED_IN, lock};

const MAX_BYTES: usize = 200;
const OTHERS: &str = "(other names)";

static TABLE: Mutex<Table> = Mutex::new(Table { numbers: BTreeMap::new(), texts: Vec::new() });

struct Table {
    numbers: BTreeMap<Arc<str>, u16>,
    /// From number 1 on.
    texts: Vec<Arc<str>>,
}

/// What a span, an event or a count is called. Make it once and keep it, as [`name!`](crate::name!) does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub(crate) u16);

/// The collector's own copy, so that it holds the table's lock only to catch up.
#[derive(Default)]
pub(crate) struct Names(Vec<Arc<str>>);

/// The [`Name`] of a literal, looked up only once.
#[macro_export]
macro_rules! name {
    ($text:literal) => {{
        static NAME: ::std::sync::OnceLock<$crate::Name> = ::std::sync::OnceLock::new();
        if $crate::IS_COMPILED_IN {
            *NAME.get_or_init(|| $crate::Name::new($text))
        } else {
            $crate::Name::default()
        }
    }};
}

impl Name {
    /// Takes a lock, and allocates for a text that is new. A text is cut at 200 bytes, and those after the
    /// 65,535th all become one name.
    pub fn new(text: &str) -> Self {
        if !IS_COMPILED_IN {
            return Self::default();
        }
        let (text, mut table) = (&text[..text.floor_char_boundary(MAX_BYTES)], lock(&TABLE));
        if let Some(&number) = table.numbers.get(text) {
            return Self(number);
        }
        let Ok(number) = u16::try_from(table.texts.len() + 1) else { return Self::default() };
        let text: Arc<str> = text.into();
        table.texts.push(text.clone());
        table.numbers.insert(text, number);
        Self(number)
    }

    /// For handing it to another language.
    pub fn to_bits(self) -> u16 {
        self.0
    }

    /// Any number is safe.
    pub fn from_bits(bits: u16) -> Self {
        Self(bits)
    }
}

impl Names {
    pub(crate) fn catch_up(&mut self) {
        let known = self.0.len();
        self.0.extend_from_slice(&lock(&TABLE).texts[known..]);
    }

    pub(crate) fn text(&self, name: Name) -> &str {
        self.0.get(usize::from(name.0).wrapping_sub(1)).map_or(OTHERS, |text| text)
    }
}
