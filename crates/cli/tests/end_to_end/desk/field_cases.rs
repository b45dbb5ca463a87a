//! Files that are modelled on public reports, each with its right result.

use std::collections::BTreeMap;

use serde_json::Value;

use pacegate_testkit::*;

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_field_case_has_its_right_result() {
    let data = test_data("field-cases");
    let cases: BTreeMap<String, Value> = serde_json::from_str(&read(data.join("expected.json"))).unwrap();
    assert!(!cases.is_empty());
    for (file, case) in cases {
        let words = |key: &str| case[key].as_array().into_iter().flatten().map(|it| it.as_str().unwrap());
        let mut command = pacegate(binary(), &data);
        let ran =
            Ran::of(command.args([case["command"].as_str().unwrap(), &file, "--json"]).args(words("flags")));
        let (output, verdict) = (format!("{}{}", ran.stdout, ran.stderr), serde_json::from_str(&ran.stdout));
        let verdict: Value = verdict.unwrap_or_default();
        let outcome = if ran.code == 2 { "refused" } else { verdict["outcome"].as_str().unwrap_or_default() };
        assert!(case["outcomes"].is_null() || words("outcomes").any(|it| it == outcome), "{file}: {output}");
        for (key, theirs) in case["figures"].as_object().into_iter().flatten().filter(|_| ran.code != 2) {
            let ours = verdict["summary"][key].as_f64().unwrap();
            assert!((ours - theirs.as_f64().unwrap()).abs() < 1e-5, "{file}: {key} is {ours}, not {theirs}");
        }
        for (key, is_wanted) in [("mentions", true), ("never_mentions", false)] {
            let is_there = case[key].as_str().map(|pattern| pattern.split('|').any(|it| output.contains(it)));
            assert_ne!(is_there, Some(!is_wanted), "{file} {key}: {output}");
        }
    }
}
