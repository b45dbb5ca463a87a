//! A short form of `scripts/bench soak`.

use std::collections::BTreeMap;

use pacegate_testkit::soak::{Soaked, soak};

#[test]
#[ignore = "needs user namespaces"]
fn a_soak_with_each_kind_of_fault_loses_nothing() {
    let Soaked { faults, ledger } = soak(1, 1);
    assert_eq!(faults.len(), 13, "{faults:?}");
    assert_eq!(ledger.breaches, BTreeMap::new());
    assert!(ledger.outcomes.contains_key("pass") && ledger.artifacts > 0 && ledger.check_runs > 0);
}
