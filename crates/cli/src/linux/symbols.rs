//! The flags that say where the symbols of a game and its libraries are.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pacegate_symbols::Search;
use reqwest::Url;

#[derive(Default, clap::Args)]
pub(super) struct SymbolArgs {
    /// A folder with the debug files of stripped programs and libraries; repeatable
    #[arg(long = "symbols", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// A debuginfod server to ask for debug files; repeatable [default: those of DEBUGINFOD_URLS]
    #[arg(long, value_name = "URL", value_parser = server)]
    debuginfod: Vec<String>,
}

impl SymbolArgs {
    /// `cache` keeps what the servers send.
    pub(super) fn search(&self, cache: Option<PathBuf>) -> Result<Search> {
        let real = |folder: &PathBuf| {
            folder.canonicalize().with_context(|| format!("cannot read the symbols in {}", folder.display()))
        };
        let servers = match &self.debuginfod[..] {
            [] => servers_in(&std::env::var("DEBUGINFOD_URLS").unwrap_or_default()),
            given => given.to_vec(),
        };
        Ok(Search::new(self.folders.iter().map(real).collect::<Result<_>>()?, servers, cache))
    }

    /// With a cache among the user's others.
    pub(super) fn search_at_desk(&self) -> Result<Search> {
        let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = named.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        self.search(caches.map(|caches| caches.join("pacegate/debuginfod")))
    }

    /// The same arguments again, for a child process.
    pub(super) fn to_flags(&self) -> impl Iterator<Item = OsString> {
        let folders = self.folders.iter().flat_map(|folder| ["--symbols".into(), folder.into()]);
        folders.chain(self.debuginfod.iter().map(|url| format!("--debuginfod={url}").into()))
    }
}

fn server(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.map(String::from).ok_or("expected an address that starts with http:// or https://")
}

/// The variable is other tools' too, and may hold words that only they know.
fn servers_in(variable: &str) -> Vec<String> {
    variable.split_whitespace().flat_map(server).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_web_addresses_of_the_variable_are_used() {
        let variable = "ima:enforcing https://a.example file:///srv/debug  http://b.example:8002/ ";
        assert_eq!(servers_in(variable), ["https://a.example/", "http://b.example:8002/"]);
    }
}
