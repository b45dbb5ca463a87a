//! Checks on what users write. Their errors are ready to show.

use crate::text::quoted_list;

/// Returns a message as the error unless the condition holds, like `anyhow::ensure!` but with a `String`.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

/// Declares an enum whose variants users name in any letter case. Any other word is refused with their list.
#[macro_export]
macro_rules! choice {
    ($(#[$attribute:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames)]
        #[serde(rename_all = "lowercase", try_from = "String")]
        #[strum(serialize_all = "lowercase", ascii_case_insensitive)]
        #[strum(parse_err_ty = $crate::validation::UnknownChoice, parse_err_fn = Self::unknown)]
        $(#[$attribute])*
        pub enum $name $variants

        impl $name {
            fn unknown(_: &str) -> $crate::validation::UnknownChoice {
                $crate::validation::UnknownChoice(<Self as strum::VariantNames>::VARIANTS)
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::validation::UnknownChoice;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}

/// It holds the words that would have been understood.
#[derive(Debug, thiserror::Error)]
#[error("expected {} or `{}`", quoted_list(&self.0[..self.0.len() - 1]), self.0[self.0.len() - 1])]
pub struct UnknownChoice(pub &'static [&'static str]);
