//! The pages for those who run the lab.

use askama::Template;
use pacegate_api::{AuditEntry, AuditId, Storage};
use pacegate_frames::text;

use super::Nav;
use crate::words;

#[derive(Template)]
#[template(path = "storage.html")]
pub struct StoragePage {
    pub nav: Nav,
    pub storage: Storage,
}

#[derive(Template)]
#[template(path = "audit.html")]
pub struct AuditPage {
    pub nav: Nav,
    pub actor: Option<String>,
    pub entries: Vec<AuditEntry>,
    pub older_before: Option<AuditId>,
}

impl StoragePage {
    fn files(&self) -> usize {
        self.storage.projects.iter().map(|project| project.files as usize).sum()
    }

    fn largest_use(&self) -> u64 {
        self.storage.uses.first().map_or(1, |largest| largest.bytes)
    }
}
