//! A metric's name, which is the same in `pacegate.toml`, JSON and the database.

use std::fmt::{self, Display};
use std::str::FromStr;

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::built_in::BuiltIn;
use crate::text::excerpt;

const MAX_WORD_BYTES: usize = 40;

/// Such as `interval_p95_ms`, a project's `draws`, or `breach.draws` for the section `breach`. The whole run's
/// sort first, and the built-in ones before a project's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Metric {
    section: Option<Word>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    BuiltIn(BuiltIn),
    Project(Word),
}

/// The built-in metrics that code has to name.
impl Metric {
    pub const UNTIMED_PRESENTATION_FRAMES: Self = Self::of(BuiltIn::UntimedPresentationFrames);
    pub const INTERVAL_P95_MS: Self = Self::of(BuiltIn::IntervalP95Ms);
    pub const INTERVAL_P99_MS: Self = Self::of(BuiltIn::IntervalP99Ms);
    pub const INTERVAL_MAX_MS: Self = Self::of(BuiltIn::IntervalMaxMs);
    pub const CPU_P95_MS: Self = Self::of(BuiltIn::CpuP95Ms);
    pub const GPU_P95_MS: Self = Self::of(BuiltIn::GpuP95Ms);
    pub const UPLOAD_MAX_BYTES: Self = Self::of(BuiltIn::UploadMaxBytes);
    pub const POST_PLAYABLE_ASSET_WORK: Self = Self::of(BuiltIn::PostPlayableAssetWork);
    pub const HITCHES_PER_MINUTE: Self = Self::of(BuiltIn::HitchesPerMinute);
    pub const LONGEST_CLUSTER_FRAMES: Self = Self::of(BuiltIn::LongestClusterFrames);
    pub const MISSING_GPU_SAMPLE_FRACTION: Self = Self::of(BuiltIn::MissingGpuSampleFraction);
    pub const LOAD_SECONDS: Self = Self::of(BuiltIn::LoadSeconds);
    pub const DRAWS_P95: Self = Self::of(BuiltIn::DrawsP95);
    pub const SHADER_COMPILES: Self = Self::of(BuiltIn::ShaderCompiles);
    pub const PROCESS_CPU_MS: Self = Self::of(BuiltIn::ProcessCpuMs);
    pub const MEMORY_PEAK_MIB: Self = Self::of(BuiltIn::MemoryPeakMib);
    pub const MEMORY_GROWTH_MIB_PER_MINUTE: Self = Self::of(BuiltIn::MemoryGrowthMibPerMinute);
    pub const VIDEO_MEMORY_PEAK_MIB: Self = Self::of(BuiltIn::VideoMemoryPeakMib);
    pub const CPU_HEADROOM: Self = Self::of(BuiltIn::CpuHeadroom);
    pub const GPU_HEADROOM: Self = Self::of(BuiltIn::GpuHeadroom);
}

impl Metric {
    const fn of(built_in: BuiltIn) -> Self {
        Self { section: None, kind: Kind::BuiltIn(built_in) }
    }

    /// Lists the built-in metrics of a whole run.
    pub fn built_in() -> impl Iterator<Item = Self> + Clone {
        BuiltIn::iter().map(Self::of)
    }

    pub fn is_built_in(self) -> bool {
        matches!(self.kind, Kind::BuiltIn(_))
    }

    pub fn section(self) -> Option<Word> {
        self.section
    }

    pub fn in_section(self, section: Word) -> Self {
        Self { section: Some(section), ..self }
    }

    /// The same metric, of the whole run.
    pub fn whole(self) -> Self {
        Self { section: None, ..self }
    }
}

/// The name of a section or of a project's metric. It is safe in a URL, Markdown and a spreadsheet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Word(ArrayString<MAX_WORD_BYTES>);

impl std::ops::Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl FromStr for Word {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        ArrayString::from(text).ok().filter(|_| is_plain).map(Self).ok_or_else(|| {
            format!(
                "`{}` cannot name a metric or section: use up to {MAX_WORD_BYTES} letters, digits, `-` or `_`, \
                 starting with a letter or digit",
                excerpt(text, 80)
            )
        })
    }
}

impl Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (section, name) =
            text.split_once('.').map_or((None, text), |(section, name)| (Some(section), name));
        let kind = name.parse().map(Kind::BuiltIn).or_else(|_| name.parse().map(Kind::Project))?;
        Ok(Self { section: section.map(str::parse).transpose()?, kind })
    }
}

impl Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.section.iter().try_for_each(|section| write!(f, "{section}."))?;
        match self.kind {
            Kind::BuiltIn(name) => write!(f, "{name}"),
            Kind::Project(name) => write!(f, "{name}"),
        }
    }
}

impl fmt::Debug for Metric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Makes a type text to serde and OpenAPI.
macro_rules! as_text {
    ($name:ident) => {
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(name: $name) -> Self {
                name.to_string()
            }
        }

        impl utoipa::ToSchema for $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                String::schema()
            }
        }
    };
}

as_text!(Word);
as_text!(Metric);

#[cfg(feature = "sqlx")]
mod column {
    use sqlx::encode::IsNull;
    use sqlx::error::BoxDynError;
    use sqlx::postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef};
    use sqlx::{Decode, Encode, Postgres, Type};

    use super::Metric;

    impl Type<Postgres> for Metric {
        fn type_info() -> PgTypeInfo {
            <&str as Type<Postgres>>::type_info()
        }
    }

    impl PgHasArrayType for Metric {
        fn array_type_info() -> PgTypeInfo {
            <&str>::array_type_info()
        }
    }

    impl Encode<'_, Postgres> for Metric {
        fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
            Encode::<Postgres>::encode(self.to_string(), buffer)
        }
    }

    impl Decode<'_, Postgres> for Metric {
        fn decode(value: PgValueRef) -> Result<Self, BoxDynError> {
            Ok(value.as_str()?.parse()?)
        }
    }
}
