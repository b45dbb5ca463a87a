//! The folder or the bucket that holds the packs. An error here means that it is away, and never that data is lost.

use std::collections::HashMap;
use std::fs::DirBuilder;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Bytes;
use chrono::{DateTime, Utc};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use pacegate_api::ProjectId;
use pacegate_store::access::tokens::random_secret;

use crate::error::{AppError, ErrorKind, Result};

const PACKS: &str = "packs";
const SUFFIX: &str = ".pack";
/// The database may lie on the same disk.
const DISK_RESERVE_BYTES: u64 = 2 << 30;

pub struct Objects {
    store: Box<dyn ObjectStore>,
    folder: Option<PathBuf>,
    /// A refusal from S3 can quote them.
    secrets: Vec<String>,
}

pub(super) struct Listed {
    pub bytes: u64,
    pub written_at: DateTime<Utc>,
}

impl Objects {
    pub fn in_folder(folder: PathBuf) -> anyhow::Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.with_context(|| format!("cannot create {}", folder.display()))?;
        let store = LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true);
        Ok(Self { store: Box::new(store), folder: Some(folder), secrets: Vec::new() })
    }

    /// `url` is `s3://BUCKET/PREFIX`, and `variable` gives the usual `AWS_` ones.
    pub fn in_bucket(url: &str, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let place = url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
        ensure!(
            bucket.len() >= 3 && bucket.chars().all(is_name),
            "expected s3://BUCKET or s3://BUCKET/PREFIX"
        );
        let first_of =
            |names: &[&str]| names.iter().filter_map(|name| variable(name)).find(|it| !it.is_empty());
        // Without keys, the library would ask a cloud's metadata address for some.
        let (key, secret) = first_of(&["AWS_ACCESS_KEY_ID"])
            .zip(first_of(&["AWS_SECRET_ACCESS_KEY"]))
            .context("a bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")?;
        let token = first_of(&["AWS_SESSION_TOKEN"]);
        let secrets = Vec::from_iter([key.clone(), secret.clone()].into_iter().chain(token.clone()));
        ensure!(
            secrets.concat().bytes().all(|byte| byte.is_ascii_graphic() || byte == b' '),
            "an AWS_ variable holds a line break or another character that no key has"
        );
        // The sender or the fetcher tries again, and holds nothing of ours while it waits.
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
        let mut s3 = AmazonS3Builder::new().with_bucket_name(bucket).with_retry(retry);
        s3 = s3.with_access_key_id(key).with_secret_access_key(secret);
        if let Some(token) = token {
            s3 = s3.with_token(token);
        }
        if let Some(region) = first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
            s3 = s3.with_region(region);
        }
        if let Some(endpoint) = first_of(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]) {
            let url = reqwest::Url::parse(endpoint.trim()).ok();
            let url = url.filter(|url| ["http", "https"].contains(&url.scheme()) && url.password().is_none());
            let url = url.context("AWS_ENDPOINT_URL is not like https://storage.example.com")?;
            s3 = s3.with_allow_http(url.scheme() == "http").with_endpoint(url);
        }
        Ok(Self {
            store: Box::new(PrefixStore::new(s3.build()?, Path::parse(prefix)?)),
            folder: None,
            secrets,
        })
    }

    /// Gives the object's name, which is never used again.
    pub(super) async fn put(&self, project_id: ProjectId, pack: Bytes) -> Result<String> {
        let name = format!("{PACKS}/{project_id}/{}{SUFFIX}", random_secret());
        self.store.put(&Path::from(&*name), pack.into()).await.map_err(|error| self.away(error))?;
        Ok(name)
    }

    /// Nothing if the store answers that the object is gone, or no longer has `bytes`.
    pub(super) async fn read(
        &self,
        name: &str,
        bytes: u64,
        places: &[Range<usize>],
    ) -> Result<Option<Vec<Bytes>>> {
        let (path, ranges) =
            (Path::from(name), Vec::from_iter(places.iter().map(|it| it.start as u64..it.end as u64)));
        let failure = match self.store.get_ranges(&path, &ranges).await {
            Ok(parts) => {
                return Ok(parts
                    .iter()
                    .zip(places)
                    .all(|(part, place)| part.len() == place.len())
                    .then_some(parts));
            }
            Err(failure) => failure,
        };
        match self.store.head(&path).await {
            Ok(object) if object.size != bytes => Ok(None),
            // A bucket that is missing answers the same, but cannot be listed.
            Err(object_store::Error::NotFound { .. }) => {
                self.store.list_with_delimiter(None).await.map(|_| None).map_err(|error| self.away(error))
            }
            _ => Err(self.away(failure)),
        }
    }

    /// The packs of one project, or of all.
    pub(super) async fn list(&self, project_id: Option<ProjectId>) -> Result<HashMap<String, Listed>> {
        let prefix = Path::from(project_id.map_or(PACKS.to_owned(), |id| format!("{PACKS}/{id}")));
        let (mut objects, mut listed) = (self.store.list(Some(&prefix)), HashMap::new());
        while let Some(object) = objects.try_next().await.map_err(|error| self.away(error))? {
            let name = object.location.to_string();
            if name.ends_with(SUFFIX) {
                listed.insert(name, Listed { bytes: object.size, written_at: object.last_modified });
            }
        }
        Ok(listed)
    }

    pub(super) async fn delete(&self, names: &[String]) -> Result<()> {
        let paths = Vec::from_iter(names.iter().map(|name| Ok(Path::from(&**name))));
        let mut outcomes = self.store.delete_stream(stream::iter(paths).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(self.away(error)),
            }
        }
        Ok(())
    }

    /// A server that is killed while it writes to a folder leaves `NAME#NUMBER`, which the library does not list.
    pub(super) fn delete_half_written(&self, before: DateTime<Utc>) {
        let files = self.folder.iter().flat_map(|folder| walkdir::WalkDir::new(folder.join(PACKS))).flatten();
        for file in files.filter(|file| file.file_name().to_string_lossy().contains(&format!("{SUFFIX}#"))) {
            if file
                .metadata()
                .is_ok_and(|it| it.modified().is_ok_and(|then| DateTime::<Utc>::from(then) < before))
            {
                std::fs::remove_file(file.path()).ok();
            }
        }
    }

    /// The most that the packs can take on their disk, given what they take now. A bucket has no such limit.
    pub(super) fn capacity(&self, stored_bytes: u64) -> u64 {
        let disk = self.folder.as_ref().and_then(|folder| rustix::fs::statvfs(folder).ok());
        disk.map_or(u64::MAX, |disk| {
            (stored_bytes + disk.f_bavail * disk.f_frsize).saturating_sub(DISK_RESERVE_BYTES)
        })
    }

    fn away(&self, error: object_store::Error) -> AppError {
        let error = self.secrets.iter().fold(error.to_string(), |text, secret| text.replace(secret, "***"));
        tracing::warn!(%error, "the store for builds is unavailable");
        AppError::new(
            ErrorKind::Unavailable,
            "the store for builds is unavailable; the server's log says why",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_needs_its_name_and_both_keys() {
        let refusal = |url: &str, names: &[&str]| {
            let variable = |name: &str| names.contains(&name).then(|| "value".to_owned());
            Objects::in_bucket(url, variable).err().map(|error| error.to_string()).unwrap_or_default()
        };
        let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"];
        assert_eq!(refusal("/srv/builds", &names), "expected s3://BUCKET or s3://BUCKET/PREFIX");
        assert_eq!(
            refusal("s3://studio", &names[1..]),
            "a bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        assert_eq!(
            refusal("s3://studio", &names),
            "AWS_ENDPOINT_URL is not like https://storage.example.com"
        );
    }
}
