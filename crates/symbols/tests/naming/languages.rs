//! A function has one name, however it was compiled.

use pacegate_symbols::Search;

use crate::workshop::*;

const CPP: &str = "#include <algorithm>
volatile int sink;
namespace game { namespace {
template <class T> struct Grid { T fill(T n) const { for (T i = 0; i < n; i++) sink = i; return n; } };
}
struct World { void update(int *units, int n); };
void World::update(int *units, int n) {
    std::for_each(units, units + n, [](int unit) {
        sink = Grid<int>().fill(unit);
    });
}
}
int main(int count, char **words) { game::World().update((int *)words, count); }
";

const RUST: &str = "mod world {
    pub trait Step { fn step(&self); }
    pub struct World<T>(pub Vec<T>);
    impl<T> Step for World<T> {
        #[inline(never)]
        fn step(&self) {
            self.0.iter().for_each(|unit| think(unit));
        }
    }
    fn think<T>(unit: &T) { unsafe { (&raw mut SINK).write_volatile(unit as *const T as usize) } }
    static mut SINK: usize = 0;
}
fn main() { world::Step::step(&world::World(std::env::args().collect())); }
";

#[test]
fn c_has_its_lines_and_inlined_calls() {
    let workshop = Workshop::new();
    for flags in ["-g", "-gdwarf-4", "-g1", "-g -gz", "-g -flto", "-g -no-pie", "-g -gsplit-dwarf"] {
        let sampled = workshop.run(&format!("gcc -O2 {flags} ../src/game.c -o game")).sample("");
        let stacks = workshop.name(&sampled, &Search::default());
        assert_has(&stacks, INLINED);
        assert!(stacks.modules[0].has_lines, "{flags}");
    }
}

#[test]
fn a_lambda_and_a_private_template_are_named_alike_whether_inlined_or_not() {
    let workshop = Workshop::new();
    workshop.write("src/game.cpp", CPP);
    for flags in ["-O0", "-O2", "-O2 -flto", "-O2 -gsplit-dwarf"] {
        let sampled = workshop.run(&format!("g++ -g {flags} ../src/game.cpp -o game")).sample("");
        let stacks = workshop.name(&sampled, &Search::default());
        assert_has(&stacks, "game::World::update src/game.cpp:9");
        assert_has(&stacks, "game::Grid::fill src/game.cpp:4");
    }
}

#[test]
fn rust_is_named_alike_under_both_manglings() {
    let workshop = Workshop::new();
    workshop.write("src/game.rs", RUST);
    for flags in ["", "-C symbol-mangling-version=v0"] {
        let sampled = workshop.run(&format!("rustc -O -g {flags} ../src/game.rs")).sample("game");
        let stacks = workshop.name(&sampled, &Search::default());
        assert_has(&stacks, "game::world::World::step src/game.rs:7; game::world::think src/game.rs:10");
    }

    // Only the standard library has lines now, and that must not disown the game's functions.
    let stacks =
        workshop.name(&workshop.run("rustc -O ../src/game.rs").sample("lang_start"), &Search::default());
    assert!(stacks.functions.iter().any(|function| function.file.is_some()) && !stacks.modules[0].has_lines);
}
