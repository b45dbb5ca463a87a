//! Who may see which field of what they can read.
//!
//! Each type lists all of its fields under a rule, so a new field is shown to nobody until it has one: the server does
//! not compile. `open` is for figures, and for names that the project itself chose.

mod lab;
mod projects;
mod readiness;
mod results;

use pacegate_analysis::calls::without_host_folder;
use pacegate_lab::job_outcome::JobEnd;

use crate::error::{AppError, ErrorKind, Result};

/// In place of a text that may quote a log, a path or a program of the host.
const WITHHELD: &str = "Sign in to see why";
const AN_ADMIN: &str = "an admin";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Audience {
    /// Anyone, under `--public-read`.
    Public,
    /// A token or session that is limited to some projects, looking at one of them.
    Project,
    /// One that is not limited.
    Lab,
}

/// What one reader may see of one project, or of the lab.
#[derive(Clone)]
pub(crate) struct Sight {
    pub audience: Audience,
    /// The names of the admins' tokens, for a project's readers.
    pub admins: Vec<String>,
}

pub(crate) trait Shown {
    /// Takes out what is not for this reader.
    fn narrow(&mut self, sight: &Sight);
}

/// Something whose project decides who sees it.
pub(crate) trait OfProject: Shown {
    /// Nothing, if it belongs to the whole lab.
    fn project(&self) -> Option<&str>;
}

macro_rules! of_project {
    ($($type:ident: |$it:ident| $project:expr;)+) => {$(
        impl OfProject for pacegate_api::$type {
            fn project(&self) -> Option<&str> {
                let $it = self;
                $project
            }
        }
    )+};
}

of_project! {
    Project: |it| Some(&it.name);
    Job: |it| Some(&it.project);
    Run: |it| Some(&it.project);
    Regression: |it| Some(&it.project);
    Bisection: |it| Some(&it.project);
    Upload: |it| it.project.as_deref();
    UploadedRun: |it| it.upload.project.as_deref();
}

impl Sight {
    pub(crate) fn of(audience: Audience) -> Self {
        Self { audience, admins: Vec::new() }
    }

    pub(crate) fn show<T: Shown>(&self, mut value: T) -> T {
        if self.audience < Audience::Lab {
            value.narrow(self);
        }
        value
    }

    pub(crate) fn is_public(&self) -> bool {
        self.audience == Audience::Public
    }

    /// For logs and files, which hold whatever a build, a game or an uploader put there.
    pub(crate) fn require_sign_in(&self) -> Result<()> {
        let refusal = "public reading leaves out logs and files; sign in, or set PACEGATE_TOKEN to a token of this project";
        if self.is_public() { Err(AppError::new(ErrorKind::Forbidden, refusal)) } else { Ok(()) }
    }

    fn open<T>(&self, _: &mut T) {}

    /// By its own rules.
    fn each(&self, value: &mut impl Shown) {
        value.narrow(self);
    }

    fn project<T: Default>(&self, value: &mut T) {
        if self.is_public() {
            *value = T::default();
        }
    }

    fn lab<T: Default>(&self, value: &mut T) {
        *value = T::default();
    }

    /// Of a person or a token.
    fn name(&self, names: &mut impl Texts) {
        for name in names.texts() {
            if self.is_public() {
                *name = "someone".to_owned();
            } else if self.admins.contains(name) {
                *name = AN_ADMIN.to_owned();
            }
        }
    }

    /// Whoever cancelled something, and the message that says so.
    fn cancellation(&self, by: &mut Option<String>, message: &mut impl Texts) {
        let whole = by.clone();
        self.name(by);
        if let Some(shown) = by.as_ref().filter(|_| *by != whole) {
            message.texts().for_each(|text| *text = JobEnd::cancelled(shown).message);
        }
    }

    /// A source file, whose folder is the host's unless it lies in the repository.
    fn source_file(&self, files: &mut impl Texts) {
        files.texts().for_each(|file| *file = without_host_folder(file).to_owned());
    }

    /// Sentences in which a function can be followed by "at" and its source file in backticks.
    fn places(&self, texts: &mut impl Texts) {
        for text in texts.texts() {
            let parts: Vec<&str> = text.split('`').collect();
            let follows_function = |place: usize| place % 2 == 1 && parts[place - 1] == " at ";
            let shown = |place: usize| {
                if follows_function(place) { without_host_folder(parts[place]) } else { parts[place] }
            };
            *text = (0..parts.len()).map(shown).collect::<Vec<_>>().join("`");
        }
    }

    /// Why something went wrong.
    fn reason(&self, texts: &mut impl Texts) {
        if self.is_public() {
            texts.texts().for_each(|text| *text = WITHHELD.to_owned());
        }
    }

    /// The reasons of a result. Those of a pass or a failure hold only figures.
    fn reason_unless(&self, is_measured: bool, texts: &mut impl Texts) {
        if !is_measured {
            self.reason(texts);
        }
    }
}

trait Texts {
    fn texts(&mut self) -> impl Iterator<Item = &mut String>;
}

impl Texts for String {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        std::iter::once(self)
    }
}

impl Texts for Option<String> {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.iter_mut()
    }
}

impl Texts for Vec<String> {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.iter_mut()
    }
}

impl<T: Shown> Shown for Vec<T> {
    fn narrow(&mut self, sight: &Sight) {
        self.iter_mut().for_each(|item| item.narrow(sight));
    }
}

impl<T: Shown> Shown for Option<T> {
    fn narrow(&mut self, sight: &Sight) {
        self.iter_mut().for_each(|item| item.narrow(sight));
    }
}

/// Each rule is a method of [`Sight`]. Fields under `custom` are left to the closure, which runs last.
macro_rules! fields {
    ($type:ident { $($rule:ident: $($field:ident),+;)+ } $(custom { $($own:ident),+ } $decide:expr)?) => {
        impl $crate::visibility::Shown for $type {
            fn narrow(&mut self, sight: &$crate::visibility::Sight) {
                let $type { $($($field,)+)+ $($($own: _,)+)? } = self;
                $($(sight.$rule($field);)+)+
                $(
                    let decide: fn(&mut Self, &$crate::visibility::Sight) = $decide;
                    decide(self, sight);
                )?
            }
        }
    };
}
use fields;
