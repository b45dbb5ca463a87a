//! Fetches debug files from debuginfod servers, within limits that a slow or broken one cannot stretch.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use reqwest::StatusCode;
use reqwest::blocking::Client;
use tempfile::NamedTempFile;

use crate::elf::{contents_of, is_build_id};

/// For all the files of one run.
const PATIENCE: Duration = Duration::from_secs(60);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_CACHE_BYTES: u64 = 4 << 30;

#[derive(Debug, Default)]
pub(crate) struct Debuginfod {
    spent: Duration,
    /// The URLs that gave no file.
    missing: HashSet<String>,
    /// By server. Nothing for one that has failed to answer.
    clients: HashMap<String, Option<Client>>,
}

impl Debuginfod {
    pub(crate) fn fetch(&mut self, server: &str, build_id: &str, cache: Option<&Path>) -> Option<File> {
        let cached = cache.map(|cache| cache.join(build_id)).filter(|path| path.is_file());
        if let Some(file) = cached.and_then(|path| File::open(path).ok()) {
            file.set_modified(SystemTime::now()).ok();
            return Some(file);
        }
        let url = format!("{}/buildid/{build_id}/debuginfo", server.trim_end_matches('/'));
        let patience = PATIENCE.checked_sub(self.spent).filter(|_| !self.missing.contains(&url))?;
        let client = self.clients.entry(server.to_owned()).or_insert_with(|| client_for(server));
        let cache = cache.filter(|cache| fs::create_dir_all(cache).is_ok());
        let in_cache = cache.and_then(|cache| NamedTempFile::new_in(cache).ok());
        let mut file = in_cache.map_or_else(NamedTempFile::new, Ok).ok()?;
        let started = Instant::now();
        let fetched = download(client.as_ref()?, &url, file.as_file_mut(), patience);
        self.spent += started.elapsed();
        match fetched {
            Ok(true) => return Some(keep(file, build_id, cache)),
            Ok(false) => _ = self.missing.insert(url),
            Err(_) => *client = None,
        }
        None
    }
}

fn client_for(server: &str) -> Option<Client> {
    let builder = Client::builder().connect_timeout(CONNECT_PATIENCE);
    // A proxy from the environment would look for the server on its own loopback.
    let is_loopback = ["//127.", "//localhost", "//[::1]"].iter().any(|host| server.contains(host));
    if is_loopback { builder.no_proxy() } else { builder }.build().ok()
}

/// False if the server has no such file, or one that is too large.
fn download(client: &Client, url: &str, file: &mut File, patience: Duration) -> io::Result<bool> {
    // The time-out of a request, unlike that of a client, is for its whole body.
    let response = client.get(url).timeout(patience).send().map_err(io::Error::other)?;
    if response.status() != StatusCode::OK || response.content_length() > Some(MAX_FILE_BYTES) {
        return Ok(false);
    }
    Ok(io::copy(&mut response.take(MAX_FILE_BYTES + 1), file)? <= MAX_FILE_BYTES)
}

/// Only the right file is cached, or a proxy's page of excuses would stand in for it for good.
fn keep(file: NamedTempFile, build_id: &str, cache: Option<&Path>) -> File {
    let is_right = |_: &&Path| contents_of(file.as_file()).is_ok_and(|it| it.build_id == build_id);
    let Some(cache) = cache.filter(is_right) else { return file.into_file() };
    let file = file.persist(cache.join(build_id)).unwrap_or_else(|error| error.file.into_file());
    trim(cache, MAX_CACHE_BYTES).ok();
    file
}

/// Removes the files that were used longest ago. What a killed download left counts too.
fn trim(cache: &Path, most_bytes: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| is_build_id(name) || name.starts_with(".tmp")) {
            let metadata = entry.metadata()?;
            files.push((metadata.modified()?, metadata.len(), entry.path()));
        }
    }
    files.sort();
    let mut bytes = 0;
    for (_, size, path) in files.into_iter().rev() {
        bytes += size;
        if bytes > most_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_keeps_the_files_that_were_used_last() {
        let cache = tempfile::tempdir().unwrap();
        for (name, used) in [("aaaa", 2), ("bbbb", 1), ("cccc", 3), ("notes", 0)] {
            let file = File::create(cache.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(used)).unwrap();
        }
        trim(cache.path(), 25).unwrap();
        assert_eq!(
            ["aaaa", "bbbb", "cccc", "notes"].map(|name| cache.path().join(name).exists()),
            [true, false, true, true]
        );
    }
}
