//! Encrypts the secrets that the database holds: the GitHub App's, GitLab's, and the notify addresses.
//!
//! The keys lie in a file of the data folder. The database has a spare of each, encrypted with the webhook secret. So a
//! second server, or one whose folder is new, needs nothing but the secret that it needed anyway.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::num::NonZeroU32;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::pbkdf2::{self, PBKDF2_HMAC_SHA256};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::tokens;
use crate::github::app::StoredApp;
use crate::{PgPool, Result, execute};

pub const KEY_FILE: &str = "secrets.key";
const MARK: &str = "encrypted:";
/// An operator may have made the webhook secret up.
const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).expect("it is not 0");

type Key = [u8; 32];

/// It has no `Debug`, so that it cannot be logged.
pub struct Keys {
    file: PathBuf,
    /// It follows from the webhook secret.
    passphrase: String,
    /// The first one encrypts. None is ever dropped, since an old backup may need it.
    known: RwLock<Vec<Key>>,
    /// That of the spares which this process stores.
    salt: String,
    /// By salt, since deriving one is slow.
    derived: Mutex<HashMap<String, Key>>,
    /// Or two searches at once would both add a key to the file.
    searching: Mutex<()>,
}

impl Keys {
    /// Makes a key if there is none, and encrypts what an earlier release stored in plain text.
    pub async fn open(db: &PgPool, folder: &Path, passphrase: &str) -> anyhow::Result<Self> {
        let keys = Self {
            file: folder.join(KEY_FILE),
            passphrase: passphrase.to_owned(),
            known: RwLock::default(),
            salt: tokens::random_secret(),
            derived: Mutex::default(),
            searching: Mutex::default(),
        };
        keys.look_for_keys(db).await.with_context(|| format!("cannot use {}", keys.file.display()))?;
        keys.encrypt_plain_secrets(db).await?;
        Ok(keys)
    }

    async fn look_for_keys(&self, db: &PgPool) -> Result<()> {
        let _alone = self.searching.lock().await;
        let mut known = self.read_file()?;
        for spare in sqlx::query!("SELECT * FROM spare_keys").fetch_all(db).await? {
            if known.iter().all(|key| fingerprint(key) != spare.fingerprint)
                && let Some(key) =
                    decrypt(&self.derive(&spare.salt).await?, &spare.encrypted).as_deref().and_then(parse)
            {
                self.add_to_file(&key)?;
                known.push(key);
            }
        }
        if known.is_empty() {
            known.push(rand::random());
            self.add_to_file(&known[0])?;
        }
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = known;
        Ok(())
    }

    /// Anew each time, since the webhook secret may have changed.
    async fn store_spares(&self, db: &PgPool) -> Result<()> {
        for key in self.known() {
            execute!(
                db,
                "INSERT INTO spare_keys VALUES ($1, $2, $3) ON CONFLICT (fingerprint) DO UPDATE SET salt = $2, encrypted = $3",
                fingerprint(&key),
                self.salt,
                encrypt(&self.derive(&self.salt).await?, &hex::encode(key)),
            )?;
        }
        Ok(())
    }

    /// For a secret that is about to be stored.
    pub async fn encrypt(&self, db: &PgPool, secret: &str) -> Result<String> {
        self.store_spares(db).await?;
        Ok(self.encrypted(secret))
    }

    /// Nothing, if it was encrypted with a key that this server cannot get.
    pub async fn decrypt(&self, db: &PgPool, stored: &str) -> Result<Option<String>> {
        // A restore can bring an earlier release's secrets, or another server's, at any time.
        if !stored.starts_with(MARK) {
            return Ok(Some(stored.to_owned()));
        }
        if self.decrypted(stored).is_none() {
            self.look_for_keys(db).await?;
        }
        Ok(self.decrypted(stored))
    }

    pub async fn encrypt_app(&self, db: &PgPool, app: &StoredApp) -> Result<StoredApp> {
        Ok(StoredApp {
            private_key: self.encrypt(db, &app.private_key).await?,
            webhook_secret: app.webhook_secret.as_deref().map(|secret| self.encrypted(secret)),
            client_secret: app.client_secret.as_deref().map(|secret| self.encrypted(secret)),
            ..app.clone()
        })
    }

    pub async fn decrypt_app(&self, db: &PgPool, mut app: StoredApp) -> Result<Option<StoredApp>> {
        for secret in [&mut app.webhook_secret, &mut app.client_secret] {
            if let Some(stored) = secret.take() {
                *secret = self.decrypt(db, &stored).await?;
            }
        }
        Ok(self.decrypt(db, &app.private_key).await?.map(|private_key| StoredApp { private_key, ..app }))
    }

    /// The secrets that no key of this server opens, in words.
    pub async fn locked_secrets(&self, db: &PgPool) -> Result<Vec<String>> {
        let mut locked = Vec::new();
        for secret in stored(db).await? {
            if self.decrypt(db, &secret.value).await?.is_none() {
                locked.push(secret.name);
            }
        }
        Ok(locked)
    }

    /// Call it after a restore too.
    pub async fn encrypt_plain_secrets(&self, db: &PgPool) -> Result<()> {
        let secrets = stored(db).await?;
        if !secrets.is_empty() {
            self.store_spares(db).await?;
        }
        for Secret { value, .. } in secrets.iter().filter(|secret| !secret.value.starts_with(MARK)) {
            execute!(
                db,
                "WITH addresses AS (UPDATE projects SET notify_url = $2 WHERE notify_url = $1)
                 UPDATE github_app SET private_key = CASE private_key WHEN $1 THEN $2 ELSE private_key END,
                     webhook_secret = CASE webhook_secret WHEN $1 THEN $2 ELSE webhook_secret END,
                     client_secret = CASE client_secret WHEN $1 THEN $2 ELSE client_secret END",
                value,
                self.encrypted(value),
            )?;
        }
        Ok(())
    }

    fn encrypted(&self, secret: &str) -> String {
        encrypt(&self.known()[0], secret)
    }

    fn decrypted(&self, stored: &str) -> Option<String> {
        self.known().iter().find_map(|key| decrypt(key, stored))
    }

    fn known(&self) -> Vec<Key> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    async fn derive(&self, salt: &str) -> std::io::Result<Key> {
        let mut derived = self.derived.lock().await;
        if !derived.contains_key(salt) {
            let (own_salt, secret) = (salt.to_owned(), self.passphrase.clone());
            let key = tokio::task::spawn_blocking(move || {
                let mut key = Key::default();
                pbkdf2::derive(PBKDF2_HMAC_SHA256, ROUNDS, own_salt.as_bytes(), secret.as_bytes(), &mut key);
                key
            });
            derived.insert(salt.to_owned(), key.await?);
        }
        Ok(derived[salt])
    }

    fn read_file(&self) -> std::io::Result<Vec<Key>> {
        let text = match fs::read_to_string(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text?,
        };
        let keys: Option<Vec<Key>> = text.split_whitespace().map(parse).collect();
        keys.ok_or_else(|| std::io::Error::other("each of its lines must be a key of 64 hexadecimal digits"))
    }

    fn add_to_file(&self, key: &Key) -> std::io::Result<()> {
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.file)?;
        // The file may have been pasted without its last line break.
        let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
        file.write_all(format!("{gap}{}\n", hex::encode(key)).as_bytes())?;
        file.sync_all()
    }
}

pub(crate) struct Secret {
    pub name: String,
    value: String,
}

pub(crate) async fn stored(db: &PgPool) -> Result<Vec<Secret>> {
    let secrets = sqlx::query_as!(
        Secret,
        r#"SELECT name AS "name!", value AS "value!" FROM (
               SELECT 'the GitHub App''s ' || kind AS name, value FROM github_app, LATERAL (
                   VALUES ('key', private_key), ('webhook secret', webhook_secret), ('client secret', client_secret)
               ) own (kind, value)
               UNION ALL SELECT format('the notify address of `%s`', name), notify_url FROM projects
               UNION ALL SELECT format('the GitLab %s of `%s`', kind, name), value
               FROM gitlab_projects JOIN projects p ON p.id = project_id, LATERAL (
                   VALUES ('token', token), ('webhook secret', webhook_secret)
               ) own (kind, value)
           ) secrets WHERE value IS NOT NULL"#
    );
    Ok(secrets.fetch_all(db).await?)
}

fn parse(text: &str) -> Option<Key> {
    hex::decode(text).ok()?.try_into().ok()
}

fn fingerprint(key: &Key) -> String {
    hex::encode(Sha256::digest(key))
}

fn cipher(key: &Key) -> RandomizedNonceKey {
    RandomizedNonceKey::new(&AES_256_GCM, key).expect("a key has the right length")
}

fn encrypt(key: &Key, secret: &str) -> String {
    let mut bytes = secret.as_bytes().to_vec();
    let nonce = cipher(key).seal_in_place_append_tag(Aad::empty(), &mut bytes).expect("a secret is short");
    format!("{MARK}{}{}", hex::encode(nonce.as_ref()), hex::encode(bytes))
}

fn decrypt(key: &Key, stored: &str) -> Option<String> {
    let mut bytes = hex::decode(stored.strip_prefix(MARK)?).ok()?;
    let (nonce, sealed) = bytes.split_at_mut_checked(NONCE_LEN)?;
    let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
    String::from_utf8(cipher(key).open_in_place(nonce, Aad::empty(), sealed).ok()?.to_vec()).ok()
}
