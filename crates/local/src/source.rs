//! Where frames can be found, as a user spells it.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use pacegate_frames::text::excerpt;

use crate::game::RunningGame;

#[derive(Debug, Clone)]
pub enum Source {
    /// A file, a folder, or `-` for standard input.
    Path(PathBuf),
    Game(RunningGame),
    /// A game's ring as it was once read.
    Snapshot(u64),
    /// Measured or uploaded, on the lab's server.
    Run(i64),
}

impl FromStr for Source {
    type Err = String;

    /// A file that exists is that file, whatever it is called.
    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let parts = lower.split_once(':').filter(|_| !Path::new(text).exists());
        let expected = |what: &str| format!("`{}`: expected {what}", excerpt(text, 80));
        let game = |port: &str| {
            let port =
                port.trim().parse().map_err(|_| expected("the port that PACEGATE_LISTEN gave the game"))?;
            Ok(Self::Game(RunningGame { address: SocketAddr::from((Ipv4Addr::LOCALHOST, port)) }))
        };
        match parts {
            Some(("live" | "localhost" | "127.0.0.1", port)) => game(port),
            Some(("http" | "https", rest)) => match rest.trim_matches('/').split_once(':') {
                Some(("localhost" | "127.0.0.1", port)) if !port.contains('/') => game(port),
                _ => Err(expected("`live:PORT` for a game on this machine, or `run:ID` for a stored run")),
            },
            Some(("run", id)) => id.trim().parse().map(Self::Run).map_err(|_| expected("a run's number")),
            Some(("snapshot", id)) => {
                id.trim().parse().map(Self::Snapshot).map_err(|_| expected("a snapshot's number"))
            }
            _ => Ok(Self::Path(text.into())),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Game(game) => write!(f, "live:{}", game.address.port()),
            Self::Snapshot(number) => write!(f, "snapshot:{number}"),
            Self::Run(id) => write!(f, "run:{id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_game_is_found_only_on_this_machine() {
        let read = |text: &str| text.parse::<Source>().map(|source| source.to_string());
        for text in ["live:7261", "LIVE: 7261", "localhost:7261", "http://127.0.0.1:7261/"] {
            assert_eq!(read(text).unwrap(), "live:7261");
        }
        assert_eq!(["Run:12", "C:/a.csv"].map(|text| read(text).unwrap()), ["run:12", "C:/a.csv"]);
        for text in ["http://example.com:80", "http://localhost:1@example.com", "live:99999", "run:x"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
