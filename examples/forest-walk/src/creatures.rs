//! Everything that moves by itself: its scripts and its collisions.

use fastrand::Rng;
use pacegate_recorder::{Category, Span, count, count_for, name, span};

use crate::faults::{Fault, Faults};
use crate::forest::{Forest, Point, SIDE, distance, middle_of, towards};

const DEER: usize = 24;
const FIREFLIES: usize = 1500;
const LEAVES: usize = 3200;
/// How far from the walker they start and roam.
const RANGE: f32 = 14.0;
const TOUCHING: f32 = 0.5;

#[derive(Clone, Copy, PartialEq)]
pub enum Species {
    Deer,
    Owl,
    Firefly,
    /// It has a body and no script.
    Leaf,
}

pub struct Creature {
    pub species: Species,
    pub at: Point,
    goal: Point,
}

pub fn spawn(random: &mut Rng, walker: Point, faults: &Faults) -> Vec<Creature> {
    let if_fault = |fault, number| if faults.has(fault) { number } else { 0 };
    let numbers = [
        (Species::Deer, DEER),
        (Species::Owl, if_fault(Fault::ExpensiveCreature, 1)),
        (Species::Firefly, if_fault(Fault::ManyScripts, FIREFLIES)),
        (Species::Leaf, if_fault(Fault::HeavyPhysics, LEAVES)),
    ];
    let all = numbers.into_iter().flat_map(|(species, number)| std::iter::repeat_n(species, number));
    all.map(|species| Creature { species, at: near(walker, random), goal: near(walker, random) }).collect()
}

fn near(point: Point, random: &mut Rng) -> Point {
    point.map(|it| it + (random.f32() * 2.0 - 1.0) * RANGE)
}

pub fn run_scripts(creatures: &mut [Creature], forest: &Forest, walker: Point, random: &mut Rng) {
    let _span = span!("scripts", Category::Script);
    for id in 0..creatures.len() {
        let name = match creatures[id].species {
            Species::Deer => name!("deer"),
            Species::Owl => name!("owl"),
            Species::Firefly => name!("firefly"),
            Species::Leaf => continue,
        };
        let _span = Span::begin(name, Category::Script).entity(id as u32);
        let Creature { species, at, goal } = creatures[id];
        let goal = match species {
            Species::Owl => best_perch(forest, creatures, walker),
            Species::Firefly => middle_of_swarm(creatures, at),
            _ if distance(at, goal) < 1.0 => near(walker, random),
            _ => goal,
        };
        creatures[id] = Creature { species, at: towards(at, goal, 0.08), goal };
    }
    count(name!("creatures"), creatures.len() as f64);
}

/// The tree beside the walker that has the clearest view of the deer, found by looking from every tree.
fn best_perch(forest: &Forest, creatures: &[Creature], walker: Point) -> Point {
    let trees_between = |from: Point, to: Point| {
        let length = distance(from, to);
        (1..24)
            .filter(|&step| {
                forest.has_tree(crate::forest::cell_at(towards(from, to, length * step as f32 / 24.0)))
            })
            .count()
    };
    let perches = (0..SIDE * SIDE).filter(|&cell| forest.has_tree(cell)).map(middle_of);
    let hindrance = |perch: &Point| {
        creatures[..DEER / 3].iter().map(|deer| trees_between(*perch, deer.at)).sum::<usize>()
            + distance(*perch, walker) as usize
    };
    perches.min_by_key(hindrance).unwrap_or(walker)
}

/// Each firefly looks at every other, and is drawn to those in the distance.
fn middle_of_swarm(creatures: &[Creature], at: Point) -> Point {
    let far = creatures.iter().filter(|other| distance(at, other.at) > 6.0);
    let ([x, y], number) =
        far.fold((at, 1.0), |([x, y], number), other| ([x + other.at[0], y + other.at[1]], number + 1.0));
    [x / number, y / number]
}

/// Pushes apart every pair that touches.
pub fn collide(creatures: &mut [Creature]) {
    let _span = span!("collisions", Category::Physics);
    let bodies: Vec<usize> =
        (0..creatures.len()).filter(|&id| creatures[id].species != Species::Firefly).collect();
    for (place, &id) in bodies.iter().enumerate() {
        let mut contacts = 0.0;
        for &other in &bodies[..place] {
            let (at, others) = (creatures[id].at, creatures[other].at);
            if distance(at, others) < TOUCHING {
                (creatures[id].at, creatures[other].at) =
                    (towards(at, others, -0.02), towards(others, at, -0.02));
                contacts += 1.0;
            }
        }
        if contacts > 0.0 {
            count_for(id as u32, name!("contacts"), contacts);
        }
    }
    count(name!("bodies"), bodies.len() as f64);
}
