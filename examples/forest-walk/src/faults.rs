//! The ways in which this game can be slow.

use std::str::FromStr;

/// The faults that this commit has without being asked.
const SHIPPED: &[Fault] = &[];

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The search sorts its whole open list at every step.
    PathSearch,
    /// One creature looks at every tree, in every tick.
    ExpensiveCreature,
    /// Over a thousand fireflies have a script each.
    ManyScripts,
    /// Thousands of leaves are collided pair by pair.
    HeavyPhysics,
    /// Each blade of grass is a draw.
    ManyDraws,
    /// A region's ground is painted when it first comes into view.
    LazyTexture,
    /// Saving takes long, on a thread of its own. It costs no frame, and so is no real fault.
    SlowAutosave,
}

const NAMES: [(Fault, &str); 7] = [
    (Fault::PathSearch, "path-search"),
    (Fault::ExpensiveCreature, "expensive-creature"),
    (Fault::ManyScripts, "many-scripts"),
    (Fault::HeavyPhysics, "heavy-physics"),
    (Fault::ManyDraws, "many-draws"),
    (Fault::LazyTexture, "lazy-texture"),
    (Fault::SlowAutosave, "slow-autosave"),
];

#[derive(Clone)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn shipped_and(asked: Vec<Fault>) -> Self {
        Self([SHIPPED, &asked].concat())
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.0.contains(&fault)
    }

    /// Those that this commit ships are left out, or a replay would bring them back into a commit that fixes them.
    pub fn as_flags(&self) -> String {
        NAMES
            .iter()
            .filter(|(fault, _)| self.0[SHIPPED.len()..].contains(fault))
            .map(|(_, name)| format!(" --fault {name}"))
            .collect()
    }
}

impl FromStr for Fault {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        NAMES
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(text))
            .map(|&(fault, _)| fault)
            .ok_or("there is no such fault")
    }
}
