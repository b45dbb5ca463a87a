//! What a module's files say about its sampled addresses.

use std::panic::{AssertUnwindSafe, catch_unwind};

use object::{Object, ObjectSymbol, SymbolKind};
use pacegate_frames::stacks::Stacks;

use crate::calls::{self, Call};
use crate::dwarf::Lines;
use crate::elf::{self, Elf};
use crate::names;
use crate::search::Places;

/// A linker that folds equal functions can give one address thousands of names.
const MAX_ALIASES: usize = 16;
const UNKNOWN_CLOSURE: &str = "{closure}";

pub(crate) struct Lookup {
    /// Some file had lines, and no damage.
    pub has_lines: bool,
    /// Some file had more symbols than the exported ones.
    pub has_all_symbols: bool,
    module: u32,
    addresses: Vec<u64>,
    /// For each address.
    known: Vec<Known>,
}

#[derive(Clone, Default)]
struct Known {
    /// Where its function starts, as the tables for unwinding say.
    unwind_start: Option<u64>,
    /// Where its symbols start.
    symbol_start: Option<u64>,
    aliases: Vec<Alias>,
    /// The outermost first. A name is empty where the debug information has none.
    calls: Vec<Call>,
}

#[derive(Clone, PartialEq)]
struct Alias {
    name: String,
    is_local: bool,
}

impl Lookup {
    pub(crate) fn of(stacks: &Stacks, module: u32) -> Self {
        let addresses = calls::addresses_in(stacks, module);
        let known = vec![Known::default(); addresses.len()];
        Self { has_lines: false, has_all_symbols: false, module, addresses, known }
    }

    pub(crate) fn read_function_starts(&mut self, elf: &Elf) {
        let starts = despite_damage(|| elf::function_starts(elf, &self.addresses)).unwrap_or_default();
        self.known.iter_mut().zip(starts).for_each(|(known, start)| known.unwind_start = start);
    }

    /// Reads its symbols, and with `places` in which to find the files that it refers to, its lines.
    pub(crate) fn read<'a>(&mut self, elf: &Elf<'a>, places: Option<&Places<'a>>) {
        despite_damage(|| {
            self.read_symbols(elf);
            self.read_lines(elf, places?)
        });
    }

    fn read_symbols(&mut self, elf: &Elf) {
        self.has_all_symbols |= elf::has_all_symbols(elf);
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined()) {
            let (start, size) = (symbol.address(), symbol.size());
            // A function in assembly may state no size.
            let places = calls::places_within(&self.addresses, start, if size > 0 { size } else { u64::MAX });
            let covered = self.known[places].iter_mut();
            let mut name = None;
            for known in covered.take_while(|known| size > 0 || known.unwind_start == Some(start)) {
                if known.symbol_start > Some(start) {
                    continue;
                }
                let name = name.get_or_insert_with(|| names::of_symbol(symbol.name().unwrap_or_default()));
                if !name.is_empty() {
                    known.add(start, Alias { name: name.clone(), is_local: symbol.is_local() });
                }
            }
        }
    }

    fn read_lines<'a>(&mut self, elf: &Elf<'a>, places: &Places<'a>) -> Option<()> {
        let (mut lines, mut is_whole) = (Lines::of(elf, places)?, true);
        for (&address, known) in self.addresses.iter().zip(&mut self.known) {
            if known.calls.is_empty() {
                match lines.calls_at(address, known.symbol_start) {
                    Ok(calls) => known.calls = calls,
                    Err(_) => is_whole = false,
                }
            }
        }
        self.has_lines = is_whole && self.known.iter().any(|known| !known.calls.is_empty());
        Some(())
    }

    pub(crate) fn finish(self, stacks: &mut Stacks) {
        let module_name = &stacks.modules[self.module as usize].name;
        let found = self.known.into_iter().map(|known| known.into_calls(module_name)).collect();
        calls::replace(stacks, self.module, &self.addresses, found);
    }
}

impl Known {
    fn add(&mut self, start: u64, alias: Alias) {
        if self.symbol_start.replace(start) != Some(start) {
            self.aliases.clear();
        }
        if self.aliases.len() < MAX_ALIASES && !self.aliases.contains(&alias) {
            self.aliases.push(alias);
        }
    }

    /// Empty if nothing is known.
    fn into_calls(self, module_name: &str) -> Vec<Call> {
        let mut calls = self.calls;
        if calls.is_empty() {
            calls.push(Call::default());
        }
        // A symbol is always qualified, which the names in sparse debug information are not.
        let stated = std::mem::take(&mut calls[0].name);
        let alias = self.aliases.iter().min_by_key(|Alias { name, is_local }| {
            (name.len() - name.trim_start_matches('_').len(), *name != stated, is_local, name.len(), name)
        });
        let name = alias.map(|alias| alias.name.clone()).or((!stated.is_empty()).then_some(stated));
        let offset = || self.unwind_start.map(|start| format!("{module_name}+{start:#x}"));
        let Some(name) = name.or_else(offset) else { return Vec::new() };
        calls[0].name = name;
        for place in 1..calls.len() {
            if calls[place].name.is_empty() {
                let enclosing = calls[..place].iter().rfind(|outer| outer.file == calls[place].file);
                calls[place].name = enclosing.map_or(UNKNOWN_CLOSURE, |outer| &outer.name).to_owned();
            }
        }
        calls
    }
}

/// The parsers promise not to panic, but a run must not rest on that.
fn despite_damage<T>(read: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()?
}
