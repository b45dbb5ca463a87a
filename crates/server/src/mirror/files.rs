//! Single files of a commit.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use pacegate_plan::config::{CONFIG_FILE, MAX_CONFIG_BYTES};
use pacegate_plan::git::Sha;
use pacegate_plan::plan::workload::within_repository;

use super::Mirror;
use crate::error::Result;

const MAX_LINKS_FOLLOWED: usize = 8;
const MAX_SMALL_BYTES: u64 = 16 << 20;
/// Keeps a command line short.
const PATHS_AT_ONCE: usize = 100;

const FOLDER: &str = "040000";
const EXECUTABLE: &str = "100755";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// What `git ls-tree --long` says of a path.
#[derive(Clone)]
pub(crate) struct GitFile {
    /// Of its content, or of the commit that its submodule is at.
    pub id: String,
    mode: String,
    bytes: u64,
}

impl Mirror {
    /// The commit's `pacegate.toml`, if it has one. The inner error is the file's own fault.
    pub(crate) async fn config(&self, sha: &Sha) -> Result<Result<Option<String>, String>> {
        let listing = self.git(&["ls-tree", "--long", sha.as_str(), "--", CONFIG_FILE]).await?;
        let [mode, _, blob, size, ..] = listing.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(Ok(None));
        };
        if !mode.starts_with("100") || !size.parse().is_ok_and(|size: usize| size <= MAX_CONFIG_BYTES) {
            return Ok(Err(format!(
                "{CONFIG_FILE} must be a regular file of at most {} KiB",
                MAX_CONFIG_BYTES / 1024
            )));
        }
        Ok(Ok(Some(self.git(&["cat-file", "blob", blob]).await?)))
    }

    /// For each path, what it leads to through any links. Nothing for a folder, or for what git does not track.
    pub(crate) async fn find_files(&self, sha: &Sha, paths: &[String]) -> Result<Vec<Option<GitFile>>> {
        let (mut entries, mut files) = (self.entries(sha, paths).await?, Vec::new());
        for path in paths {
            let (mut path, mut file) = (path.clone(), None);
            for _ in 0..MAX_LINKS_FOLLOWED {
                let mut on_the_way =
                    Path::new(&path).ancestors().filter_map(|it| Some((it, entries.get(it.to_str()?)?)));
                let Some((place, entry)) = on_the_way.find(|(_, entry)| entry.mode != FOLDER) else {
                    break;
                };
                if entry.mode != LINK {
                    file = Some(entry.clone());
                    break;
                }
                let target = self.content(&entry.id, entry.bytes).await?.unwrap_or_default();
                let rest = Path::new(&path).strip_prefix(place).unwrap_or(Path::new(""));
                let target = place.with_file_name(&*String::from_utf8_lossy(&target)).join(rest);
                let Some(target) = within_repository(&target) else { break };
                entries.extend(self.entries(sha, std::slice::from_ref(&target)).await?);
                path = target;
            }
            files.push(file);
        }
        Ok(files)
    }

    /// Any file can be marked executable, as all are on some file systems.
    pub(crate) async fn is_program(&self, file: &GitFile) -> Result<bool> {
        if file.mode != EXECUTABLE {
            return Ok(false);
        }
        let content = self.content(&file.id, file.bytes).await?.unwrap_or_default();
        Ok(content.starts_with(b"#!") || content.starts_with(b"\x7fELF"))
    }

    pub(crate) async fn small_file(&self, sha: &Sha, path: &str) -> Result<Option<Vec<u8>>> {
        match self.find_files(sha, &[path.to_owned()]).await?.pop().flatten() {
            Some(file) if file.mode != SUBMODULE => self.content(&file.id, file.bytes).await,
            _ => Ok(None),
        }
    }

    async fn content(&self, id: &str, bytes: u64) -> Result<Option<Vec<u8>>> {
        if bytes > MAX_SMALL_BYTES {
            return Ok(None);
        }
        Ok(Some(self.run(&["cat-file", "blob", id]).await?.stdout))
    }

    /// Of these paths and the folders above them, any of which may be a link or a submodule.
    async fn entries(&self, sha: &Sha, paths: &[String]) -> Result<HashMap<String, GitFile>> {
        let places = paths.iter().flat_map(|path| Path::new(path).ancestors().filter_map(Path::to_str));
        let places = places.filter(|place| !place.is_empty() && !place.contains('\0')).unique().collect_vec();
        let mut entries = HashMap::new();
        for some in places.chunks(PATHS_AT_ONCE) {
            let list = ["--literal-pathspecs", "ls-tree", "--long", "-z", sha.as_str(), "--"];
            entries.extend(
                self.git(&[&list, some].concat()).await?.split_terminator('\0').filter_map(parse_entry),
            );
        }
        Ok(entries)
    }
}

fn parse_entry(line: &str) -> Option<(String, GitFile)> {
    let (facts, path) = line.split_once('\t')?;
    let (mode, _, id, bytes) = facts.split_whitespace().collect_tuple()?;
    Some((
        path.to_owned(),
        GitFile { mode: mode.to_owned(), id: id.to_owned(), bytes: bytes.parse().unwrap_or(0) },
    ))
}
