//! The tables that a Firefox profile's threads share. What it calls a frame is a function at one line.

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_analysis::calls::{Paths, Sampled, Step};
use pacegate_frames::stacks::{Call, Cost, Stacks};
use serde_json::{Map, Value, json};

use crate::export::names::Names;

/// Each one's name and colour. Grey marks the default.
pub(super) const CATEGORIES: [(&str, &str); 5] = [
    ("Other", "grey"),
    ("Game", "orange"),
    ("Libraries", "blue"),
    ("Waiting", "lightblue"),
    ("Preempted", "red"),
];
const LIBRARY_RESOURCE: u8 = 1;

/// Rows that are written as an array for each column.
pub(super) struct Table<const N: usize> {
    names: [&'static str; N],
    columns: [Vec<Value>; N],
}

pub(super) struct Tables<'s> {
    paths: Paths<'s>,
    names: &'s Names,
    strings: Vec<String>,
    sources: Table<6>,
    symbols: Table<4>,
    functions: Table<8>,
    frames: Table<11>,
    stacks: Table<2>,
    rows: HashMap<Key, usize>,
}

/// What makes a row the same as an earlier one.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    String(String),
    Source(usize),
    Symbol(u32),
    Function(u32),
    /// A step, its line, and the function that it is inlined into with how deep.
    Frame(u32, Option<u32>, Option<(u32, usize)>),
    Stack(Option<usize>, usize),
}

impl<const N: usize> Table<N> {
    pub(super) fn new(names: [&'static str; N]) -> Self {
        Self { names, columns: std::array::from_fn(|_| Vec::new()) }
    }

    pub(super) fn push(&mut self, row: [Value; N]) -> usize {
        self.columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        self.len() - 1
    }

    pub(super) fn finish(self) -> Value {
        let length = ("length".to_owned(), self.len().into());
        let columns = self.names.into_iter().map(String::from).zip(self.columns.map(Value::Array));
        Value::Object(columns.chain([length]).collect::<Map<_, _>>())
    }

    fn len(&self) -> usize {
        self.columns[0].len()
    }
}

impl<'s> Tables<'s> {
    pub(super) fn new(stacks: &'s Stacks, names: &'s Names) -> Self {
        Self {
            paths: Paths::new(stacks),
            names,
            strings: Vec::new(),
            sources: Table::new(["filename", "startLine", "startColumn", "id", "sourceMapURL", "content"]),
            symbols: Table::new(["libIndex", "address", "name", "functionSize"]),
            functions: Table::new([
                "name",
                "resource",
                "source",
                "isJS",
                "relevantForJS",
                "lineNumber",
                "columnNumber",
                "originalLocation",
            ]),
            frames: Table::new([
                "func",
                "line",
                "category",
                "lib",
                "nativeSymbol",
                "inlineDepth",
                "address",
                "subcategory",
                "innerWindowID",
                "column",
                "originalLocation",
            ]),
            stacks: Table::new(["frame", "prefixOffset"]),
            rows: HashMap::new(),
        }
    }

    /// A wait is one more frame on top. A thread that runs with an unknown stack has none.
    pub(super) fn stack(&mut self, cost: &Cost) -> Option<usize> {
        let (mut steps, stacks) = (Vec::new(), self.paths.stacks);
        for location in stacks.locations_of(cost.stack).collect_vec().into_iter().rev() {
            for (depth, &(function, line)) in location.calls.iter().enumerate() {
                let call = Call { function, line, is_inlined: depth > 0 };
                steps.push((Step::Call(call), Some((location.calls[0].0, depth))));
            }
        }
        steps.extend(self.paths.wait(cost).map(|wait| (wait, None)));
        steps.into_iter().fold(None, |caller, (step, holder)| {
            let frame = self.frame(step, holder);
            Some(self.row(Key::Stack(caller, frame), |it| {
                let offset = caller.map_or(0, |caller| it.stacks.len() - caller);
                it.stacks.push([frame.into(), offset.into()])
            }))
        })
    }

    pub(super) fn string(&mut self, text: &str) -> usize {
        self.row(Key::String(text.to_owned()), |it| {
            it.strings.push(text.to_owned());
            it.strings.len() - 1
        })
    }

    /// Gives the profile's `libs` and `shared`. Each module is a library and a resource, by its own index.
    pub(super) fn finish(mut self) -> (Value, Value) {
        let (mut libs, mut resources) = (Vec::new(), Table::new(["name", "host", "type"]));
        for module in &self.paths.stacks.modules {
            let name = self.names.shown(&module.name);
            let build_id = module.build_id.as_ref().filter(|_| !self.names.are_hashed());
            libs.push(json!({
                "name": name, "path": name, "debugName": name, "debugPath": name, "arch": "", "breakpadId": "", "codeId": build_id,
            }));
            resources.push([self.string(&name).into(), Value::Null, LIBRARY_RESOURCE.into()]);
        }
        let shared = [
            ("stringArray", self.strings.into()),
            ("sources", self.sources.finish()),
            ("sourceLocationTable", Table::new(["source", "line", "column"]).finish()),
            ("nativeSymbols", self.symbols.finish()),
            ("resourceTable", resources.finish()),
            ("funcTable", self.functions.finish()),
            ("frameTable", self.frames.finish()),
            ("stackTable", self.stacks.finish()),
        ];
        (libs.into(), Value::from_iter::<[(&str, Value); 8]>(shared))
    }

    fn frame(&mut self, step: Step, holder: Option<(u32, usize)>) -> usize {
        let line = call_of(step).and_then(|call| call.line).filter(|_| !self.names.are_hashed());
        self.row(Key::Frame(step.id(), line, holder), |it| {
            let category = match it.paths.kind(step) {
                Sampled::Running => 0,
                Sampled::Own => 1,
                Sampled::Library => 2,
                Sampled::Waiting => 3,
                Sampled::Preempted => 4,
            };
            let (function, symbol) = (it.function(step), holder.map(|holder| it.symbol(holder.0)));
            let (module, depth) = (it.module(step), holder.map_or(0, |holder| holder.1.min(255)));
            it.frames.push(padded([
                function.into(),
                line.into(),
                category.into(),
                module.into(),
                symbol.into(),
                depth.into(),
                (-1).into(),
                0.into(),
                0.into(),
            ]))
        })
    }

    fn function(&mut self, step: Step) -> usize {
        self.row(Key::Function(step.id()), |it| {
            let (name, stacks) = (it.names.of_step(&it.paths, step), it.paths.stacks);
            let file = call_of(step).and_then(|call| stacks.function(call.function).file.as_ref());
            let source = file.filter(|_| !it.names.are_hashed()).map(|file| it.source(file));
            let (name, module) = (it.string(&name), it.module(step));
            it.functions.push(padded([name.into(), module.into(), source.into(), false.into(), false.into()]))
        })
    }

    fn source(&mut self, file: &str) -> usize {
        let file = self.string(file);
        self.row(Key::Source(file), |it| it.sources.push(padded([file.into(), 1.into(), 1.into()])))
    }

    /// The profiler marks a function as inlined only if it can name the symbol that holds it.
    fn symbol(&mut self, function: u32) -> usize {
        self.row(Key::Symbol(function), |it| {
            let function = it.paths.stacks.function(function);
            let name = it.string(&it.names.shown(&function.name));
            it.symbols.push(padded([function.module.into(), 0.into(), name.into()]))
        })
    }

    fn module(&self, step: Step) -> i64 {
        call_of(step).map_or(-1, |call| self.paths.stacks.function(call.function).module.into())
    }

    fn row(&mut self, key: Key, add: impl FnOnce(&mut Self) -> usize) -> usize {
        self.rows.get(&key).copied().unwrap_or_else(|| {
            let row = add(self);
            self.rows.insert(key, row);
            row
        })
    }
}

fn call_of(step: Step) -> Option<Call> {
    if let Step::Call(call) = step { Some(call) } else { None }
}

/// A row whose remaining columns are null.
fn padded<const GIVEN: usize, const N: usize>(values: [Value; GIVEN]) -> [Value; N] {
    let mut values = values.into_iter();
    std::array::from_fn(|_| values.next().unwrap_or_default())
}
