use super::*;

/// Each word of `lab` is a host, as `NAME` or `NAME:TRAIT,…`. One whose name begins with `b` only builds.
fn tasks(demand: &Demand, lab: &str) -> String {
    let fingerprints = ["x86_64", "aarch64"].map(|it| facts_of(&[(facts::ARCHITECTURE, it)]));
    let missing = ["cc".to_owned()];
    let lab = Vec::from_iter(lab.split(' ').map(|word| {
        let (name, traits) = word.split_once(':').unwrap_or((word, ""));
        let offer = Offer {
            labels: &[],
            fingerprint: &fingerprints[usize::from(traits.contains("arm"))],
            missing_tools: &missing[..usize::from(traits.contains("bare"))],
            is_builder: name.starts_with('b'),
            moves_builds: !traits.contains("old"),
        };
        let (is_retired, is_busy) = (traits.contains("drained"), traits.contains("busy"));
        Candidate { name, offer, is_retired, is_busy, is_qualified: !is_retired && !traits.contains("away") }
    }));
    let asking = lab.iter().filter(|host| host.is_qualified && !host.is_busy);
    let told = asking.filter_map(|host| match demand.task_for(host, &lab)? {
        Task::Build => Some(format!("{} builds", host.name)),
        Task::Measure(ids) => {
            Some(format!("{} measures {:?}", host.name, Vec::from_iter(ids.iter().map(|it| it.0))))
        }
    });
    Vec::from_iter(told).join(", ")
}

fn facts_of(facts: &[(&str, &str)]) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    facts.iter().for_each(|(name, value)| fingerprint.set(name, Ok((*value).to_owned())));
    fingerprint
}

fn demand<const N: usize>(sides: [Vec<Stored>; N]) -> Demand {
    let needs = Needs { build_tools: Some(vec!["cc".to_owned()]), ..Needs::default() };
    Demand {
        needs,
        only_host: None,
        sides: sides.map(|stored| Supply { stored, ..Supply::default() }).into(),
    }
}

/// The project's latest build was made with version 13.
fn stored(id: i64, cc: &str) -> Stored {
    let made_with = |cc| facts_of(&[(toolchain::ARCHITECTURE, "x86_64"), ("cc", cc)]);
    Stored {
        id: BuildId(id),
        toolchain: made_with(cc),
        latest_toolchain: made_with("13"),
        ..Stored::default()
    }
}

#[test]
fn a_host_that_measures_builds_only_if_no_builder_is_worth_waiting_for() {
    for (lab, told) in [
        ("rig b", "b builds"),
        ("rig b:busy", ""),
        ("rig b:away", ""),
        ("rig b:bare", ""),
        ("rig b:drained", "rig builds"),
        ("rig b:arm", "rig builds"),
        ("rig:bare rig2", "rig2 builds"),
        ("rig:old rig2", "rig2 builds"),
        ("rig rig2:arm,away b b2:arm", "b builds"),
        ("b", ""),
    ] {
        assert_eq!(tasks(&demand([vec![]]), lab), told, "{lab}");
    }
}

#[test]
fn a_build_that_is_being_made_or_was_supplied_is_not_made() {
    for supply in [
        Supply { is_being_made: true, ..Supply::default() },
        Supply { is_supplied: true, ..Supply::default() },
    ] {
        assert_eq!(tasks(&Demand { sides: vec![supply], ..demand([]) }, "rig b"), "");
    }
}

#[test]
fn an_older_build_is_put_to_its_maker_only_while_that_is_idle() {
    let older = demand([vec![Stored { unchecked_on: Some("b".to_owned()), ..stored(1, "13") }]]);
    assert_eq!(tasks(&older, "rig b b2"), "b builds");
    assert_eq!(tasks(&older, "rig b:busy b2"), "rig measures [1]");
    assert_eq!(tasks(&older, "rig b:away"), "rig measures [1]");
}

#[test]
fn a_build_runs_only_on_its_architecture_and_its_jobs_host() {
    let built = demand([vec![stored(1, "13")]]);
    assert_eq!(tasks(&built, "rig rig2:arm b b2:arm"), "rig measures [1]");
    assert_eq!(tasks(&built, "rig:away rig2:arm b b2:arm"), "b2 builds");
    let pinned = Demand { only_host: Some("rig2".to_owned()), ..built };
    assert_eq!(tasks(&pinned, "rig rig2:arm b b2:arm"), "b2 builds");
}

#[test]
fn commits_are_not_compared_across_a_change_of_compiler_that_they_did_not_choose() {
    assert_eq!(
        tasks(&demand([vec![stored(2, "13")], vec![stored(1, "13")]]), "rig b"),
        "rig measures [2, 1]"
    );
    assert_eq!(tasks(&demand([vec![stored(2, "13")], vec![stored(1, "12")]]), "rig b"), "b builds");
    let own = |id, cc| vec![Stored { is_own: true, ..stored(id, cc) }];
    assert_eq!(tasks(&demand([own(2, "13"), own(1, "12")]), "rig b"), "rig measures [2, 1]");
}
