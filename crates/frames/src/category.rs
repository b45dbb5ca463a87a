//! The kinds of work that a frame is made of, and a project's own sorting of its names into them.

use std::collections::BTreeMap;

use glob::Pattern;
use serde::{Deserialize, Serialize};
use strum::EnumIter;
use utoipa::ToSchema;

use crate::{choice, ensure};

const MAX_PATTERNS: usize = 500;
const MAX_PATTERN_BYTES: usize = 200;

choice! {
    #[derive(PartialOrd, Ord, Hash, EnumIter)]
    pub enum Category {
        Script,
        Physics,
        Render,
        Gpu,
        Wait,
        Other,
    }
}

/// Names of jobs and spans, in which `*` stands for any text. Letter case makes no difference.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Categories(BTreeMap<Category, Vec<String>>);

impl Categories {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check(&self) -> Result<(), String> {
        let names = || self.0.values().flatten();
        let fits = names().count() <= MAX_PATTERNS && names().all(|name| name.len() <= MAX_PATTERN_BYTES);
        ensure!(fits, "can hold {MAX_PATTERNS} names of {MAX_PATTERN_BYTES} bytes");
        Ok(())
    }

    /// When several patterns match a name, the one that spells out most of it wins.
    pub fn sorter(&self) -> impl Fn(&str) -> Option<Category> + use<> {
        let mut patterns = Vec::new();
        for (&category, names) in &self.0 {
            for name in names.iter().map(|name| name.trim().to_lowercase()) {
                let mut glob: Vec<char> =
                    name.split('*').map(Pattern::escape).collect::<Vec<_>>().join("*").chars().collect();
                // Two stars in a row mean something else to `glob`.
                glob.dedup_by(|a, b| *a == '*' && *b == '*');
                let spelt_out = name.len() - name.matches('*').count();
                patterns.extend(
                    Pattern::new(&String::from_iter(glob)).map(|pattern| (spelt_out, pattern, category)),
                );
            }
        }
        patterns.sort_by_key(|&(spelt_out, ..)| std::cmp::Reverse(spelt_out));
        move |name| {
            let name = name.to_lowercase();
            patterns.iter().find(|it| it.1.matches(&name)).map(|it| it.2)
        }
    }
}
