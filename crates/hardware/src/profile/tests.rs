use super::*;

const GOOD_HOST: &str = "display_server=X11 renderer=GPU rendering=hardware refresh_hz=59.95 resolution=1920x1080 \
                         cpu=CPU memory_gib=32 kernel=6.1 driver=Mesa governor=schedutil smt=on gpu_watch=fdinfo";

/// `changes` overrides facts of a good host; `?` makes one unknown.
fn failures(rules: &Rules, changes: &str) -> String {
    let mut fingerprint = Fingerprint::default();
    for fact in GOOD_HOST.split(' ').chain(changes.split_whitespace()) {
        let (name, value) = fact.split_once('=').unwrap();
        fingerprint.set(name, if value == "?" { Err("it hung".into()) } else { Ok(value.into()) });
    }
    let host = rules.qualify(fingerprint);
    assert_eq!(host.qualified, host.failures.is_empty());
    host.failures
        .iter()
        .map(|failure| failure.rsplit_once(';').expect("a failure says how to fix it").0)
        .collect()
}

#[test]
fn reference_needs_a_known_gpu_and_60_hz() {
    let cases = [
        ("", ""),
        ("rendering=software", "software rendering cannot certify GPU budgets: GPU"),
        ("renderer=? driver=?", "the OpenGL renderer could not be identified: it hung"),
        ("driver=?", "`driver` is unknown, because it hung"),
        ("gpu_watch=?", "other programs' use of the GPU cannot be seen, because it hung"),
        ("refresh_hz=144", "this host has a display at 144 Hz, not 60"),
        ("refresh_hz=?", "this host has an unknown refresh rate, because it hung"),
        ("display_server=?", "no graphical session: it hung"),
    ];
    for (changes, expected) in cases {
        assert_eq!(failures(&Profile::Reference.into(), changes), expected);
    }
    assert_eq!(failures(&Profile::Software.into(), "rendering=software refresh_hz=?"), "");
}

#[test]
fn an_unknown_load_or_disk_is_no_pass() {
    let rules = Rules::from(Profile::Reference);
    assert_eq!(
        [Some(1.0), Some(1.01), None].map(|load| rules.load_failure(load).is_some()),
        [false, true, true]
    );
    let disks = [Ok(1024.0), Ok(1023.0), Err("it is gone".to_owned())];
    assert_eq!(disks.map(|free| rules.disk_failure("/data", free).is_some()), [false, true, true]);
}

#[test]
fn an_operators_profile_overrides_its_base() {
    let text = "refresh_hz = false\nresolution = '1920 x 1080'\nmax_foreign_cores = 1\n\
                [facts]\ngovernor = 'Performance'\nmemory_gib = 32\nsmt = true";
    let rules = Rules::parse("esports", text).unwrap();
    assert_eq!((rules.base, rules.max_foreign_cores, rules.retries), (Profile::Reference, 1.0, 2));
    assert_eq!(failures(&rules, "refresh_hz=240 governor=performance"), "");
    assert_eq!(failures(&rules, ""), "the profile wants `governor` to be Performance, and it is schedutil");
}

#[test]
fn a_mistake_in_a_profile_is_named() {
    let cases = [
        ("max_foreign_core = 1", "`max_foreign_core`: there is no such key"),
        ("max_foreign_cores = nan", "`max_foreign_cores`: expected a number"),
        ("max_foreign_cores = false", "`max_foreign_cores`: invalid type: `false`"),
        ("retries = -1", "`retries`: expected a number"),
        ("retries = 99", "`retries` can be at most"),
        ("base = 'fast'", "`base` must be"),
        ("enforce = false", "`enforce = false` needs"),
        ("name = 'software'", "`software` names another built-in"),
        ("companions = ['obs']", "companion `obs` must be a full path"),
        ("competitors = ['/usr/bin/ninja']", "competitor `/usr/bin/ninja` must be a bare name"),
        ("retries 2", "TOML parse error at line 1"),
    ];
    for (text, expected) in cases {
        let error = Rules::parse("mine", text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}
