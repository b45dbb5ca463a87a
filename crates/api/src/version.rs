//! Which releases of the server and an agent work together.

use semver::Version;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Every call of our client carries [`VERSION`] in this header.
pub const VERSION_HEADER: &str = "pacegate-version";

/// A release is a major and a minor number. The first of a major version follows any of the one before.
pub fn check_versions(server: &str, agent: &str) -> Result<(), String> {
    let release = |text: &str| {
        let version = Version::parse(text).map_err(|_| "the version is not like 1.2.3".to_owned())?;
        Ok::<_, String>((version.major, version.minor))
    };
    let (of_server, of_agent) = (release(server)?, release(agent)?);
    let (older, newer) = (of_server.min(of_agent), of_server.max(of_agent));
    let are_neighbours =
        if older.0 == newer.0 { newer.1 - older.1 <= 1 } else { (newer.0 - older.0, newer.1) == (1, 0) };
    let behind = if of_agent < of_server { "agent" } else { "server" };
    are_neighbours.then_some(()).ok_or_else(|| {
        format!(
            "the server is {server} and the agent {agent}, more than one release apart; upgrade the {behind}"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::check_versions;

    #[test]
    fn neighbouring_releases_work_together() {
        for (server, agent) in
            [("0.1.0", "0.1.9"), ("0.2.3", "0.1.0"), ("0.1.0", "0.2.0-rc.1"), ("1.0.2", "0.7.0")]
        {
            assert_eq!(check_versions(server, agent), Ok(()));
        }
        for (server, agent, remedy) in [
            ("0.3.0", "0.1.9", "upgrade the agent"),
            ("0.1.0", "0.3.0", "upgrade the server"),
            ("1.1.0", "0.7.0", "upgrade the agent"),
            ("0.7.0", "2.0.0", "upgrade the server"),
            ("0.1.0", "new", "not like 1.2.3"),
        ] {
            assert!(check_versions(server, agent).unwrap_err().ends_with(remedy), "{server} {agent}");
        }
    }
}
