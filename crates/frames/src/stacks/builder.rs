//! Fills the tables of [`Stacks`], so that each function, location and stack stands in them once.

use indexmap::IndexSet;

use super::{Function, Location, Module, NO_STACK, Node, Origin, Stacks, Thread};

/// The tables that are not shared are filled in `stacks` directly.
pub struct StacksBuilder {
    pub stacks: Stacks,
    functions: IndexSet<Function>,
    locations: IndexSet<Location>,
    nodes: IndexSet<Node>,
}

impl StacksBuilder {
    /// The functions, locations and nodes of `stacks` are replaced.
    pub fn new(stacks: Stacks) -> Self {
        let nodes = IndexSet::from([Node(NO_STACK, u32::MAX)]);
        Self { stacks, functions: IndexSet::new(), locations: IndexSet::new(), nodes }
    }

    pub fn function(&mut self, function: Function) -> u32 {
        self.functions.insert_full(function).0 as u32
    }

    pub fn location(&mut self, location: Location) -> u32 {
        self.locations.insert_full(location).0 as u32
    }

    /// Returns the stack that has `location` on top of `caller`.
    pub fn push(&mut self, caller: u32, location: u32) -> u32 {
        self.nodes.insert_full(Node(caller, location)).0 as u32
    }

    /// The thread of this name, which is added if it is new.
    pub fn thread_named(&mut self, name: &str) -> u32 {
        let threads = &mut self.stacks.threads;
        let known = threads.iter().position(|thread| thread.name == name);
        known.unwrap_or_else(|| {
            threads.push(Thread { name: name.to_owned(), pid: 1, tid: threads.len() as u32 + 1 });
            threads.len() - 1
        }) as u32
    }

    /// Reads a stack such as `main src/main.c:9; load src/map.c:40; libc.so.6!read`, the outermost call first.
    /// A call is in the module `game` unless it names another.
    pub fn parse(&mut self, stack: &str) -> u32 {
        stack.split(';').map(str::trim).filter(|call| !call.is_empty()).fold(NO_STACK, |caller, call| {
            let (module, call) = call.split_once('!').unwrap_or(("game", call));
            let (name, place) =
                call.split_once(' ').map_or((call, None), |(name, it)| (name, it.rsplit_once(':')));
            let modules = &mut self.stacks.modules;
            let module = modules.iter().position(|it| it.name == module).unwrap_or_else(|| {
                modules.push(Module {
                    name: module.to_owned(),
                    origin: Origin::of(module),
                    ..Module::default()
                });
                modules.len() - 1
            }) as u32;
            let function =
                self.function(Function { name: name.to_owned(), module, file: place.map(|it| it.0.into()) });
            let calls = vec![(function, place.and_then(|it| it.1.parse().ok()))];
            let location = self.location(Location { module, address: 0, calls });
            self.push(caller, location)
        })
    }

    pub fn finish(self) -> Stacks {
        Stacks {
            functions: self.functions.into_iter().collect(),
            locations: self.locations.into_iter().collect(),
            nodes: self.nodes.into_iter().collect(),
            ..self.stacks
        }
    }
}
