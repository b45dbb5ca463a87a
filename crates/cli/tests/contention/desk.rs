//! A disturbed run at a desk, under default settings.

use tempfile::TempDir;

use crate::{Intruder, SPIN, alone};
use pacegate_testkit::*;

#[test]
fn a_run_beside_a_busy_loop_is_inconclusive_wherever_it_is_used() {
    let (_turn, folder) = (alone(), TempDir::new().unwrap());
    let repo = Repo::create(folder.path());
    let cli = |line: &str| {
        Ran::of(pacegate(binary(), &repo.path).env_remove("PACEGATE_ALLOW_DISTURBANCE").args(line.split(' ')))
    };
    repo.game(SMOOTH);
    assert_eq!(cli("run --output quiet --allow-disturbance").code, 0);
    // What really happened beside that run is not this test's to control.
    let record = repo.path.join("quiet/runs/walk/quick-1/run.json");
    let mut quiet: serde_json::Value = serde_json::from_str(&read(&record)).unwrap();
    quiet["timeline"]["disturbances"] = serde_json::json!([]);
    std::fs::write(record, quiet.to_string()).unwrap();

    repo.game(&format!("sleep 1.2; {STUTTERING}"));
    let hog = Intruder::shell(SPIN);
    let disturbed = cli("run --output loud");
    assert_has(&disturbed.stdout, &format!("(pid {}", hog.0.id()));
    drop(hog);
    assert_eq!(disturbed.code, 3, "{}", disturbed.stdout);
    for line in ["diff loud quiet", "diff quiet loud", "diff loud/runs/walk/quick-1/capture.jsonl quiet"] {
        let diff = cli(line);
        assert_has(&diff.stdout, "INCONCLUSIVE: The host disturbed the");
        assert_eq!(diff.code, 3);
    }
    assert_eq!(
        ["judge loud", "upload loud", "judge loud --allow-disturbance"].map(|line| cli(line).code),
        [3, 3, 1]
    );
}
