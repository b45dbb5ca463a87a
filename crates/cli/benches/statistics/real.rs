//! The example game, really compared with itself.

use pacegate_testkit::forest_walk::{self, SHORT_WALK};
use pacegate_testkit::*;

const COMPARISONS: usize = 10;

/// Ten tries cannot show a rate of 1%, so there is no target.
pub(crate) fn run() -> bool {
    let lab = Lab::as_installed("");
    let repo = lab.repo();
    forest_walk::ship(repo.write("pacegate.toml", &SHORT_WALK.replace("seconds = 2", "seconds = 1.2")), "");
    repo.commit("Walk");
    lab.add_project();
    println!("forest-walk against itself, headless, in runs of 1.2 s");
    for _ in 0..COMPARISONS {
        let job = &lab.json("compare game --base main --ref main --wait")[0];
        println!(
            "  {:<14}{}",
            job["comparison"]["direction"].as_str().unwrap(),
            job["message"].as_str().unwrap()
        );
    }
    true
}
