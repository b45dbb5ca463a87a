//! The pages of captures that were made outside the lab.

use askama::Template;
use pacegate_api::{Artifact, Keeping, RunId, Upload, UploadedRun};
use pacegate_frames::text;

use super::Nav;
use crate::profiler::Profiler;
use crate::words;

#[derive(Template)]
#[template(path = "uploads.html")]
pub struct UploadList {
    pub nav: Nav,
    pub uploads: Vec<Upload>,
    /// The one that the list is limited to.
    pub project: Option<String>,
    pub older_before: Option<RunId>,
    pub projects: Vec<String>,
    /// What the form is filled in with.
    pub fields: Vec<(String, String)>,
    pub problem: Option<String>,
}

#[derive(Template)]
#[template(path = "upload.html")]
pub struct UploadPage {
    pub nav: Nav,
    pub run: UploadedRun,
    pub keeping: Keeping,
    pub profiler: Option<Profiler>,
    pub artifacts: Vec<Artifact>,
}

impl UploadList {
    fn field(&self, name: &str) -> &str {
        self.fields.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }
}
