//! The values that the options of `Files` and `Output` take.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_formats as formats;

use crate::Error;
use crate::error::invalid;

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`: commas, spaces or apostrophes may group thousands.
    Point,
    /// `1.234,5`: points, spaces or apostrophes may group thousands.
    Comma,
}

impl DecimalMark {
    pub(super) fn inner(self) -> formats::DecimalMark {
        match self {
            Self::Point => formats::DecimalMark::Point,
            Self::Comma => formats::DecimalMark::Comma,
        }
    }
}

/// Where a backslash escapes the next character of CSV.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Escapes {
    /// As Spark writes: `\"` and `\\` inside quotes. Any other backslash is text.
    InQuotes,
    /// As MySQL and PostgreSQL's text format write: before any character, in or out of quotes.
    /// `\n`, `\t` and the like are control characters, and a cell of `\N` is a null.
    Everywhere,
}

impl Escapes {
    pub(super) fn inner(self) -> formats::Escapes {
        match self {
            Self::InQuotes => formats::Escapes::InQuotes,
            Self::Everywhere => formats::Escapes::Everywhere,
        }
    }
}

/// How part files are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// `.gz`, which nearly every program reads.
    Gzip,
    /// `.zst`, which is much faster. Needs the `zstd` feature.
    Zstd,
}

impl Compression {
    pub(super) fn inner(self) -> formats::Compression {
        match self {
            Self::Gzip => formats::Compression::Gzip,
            Self::Zstd => formats::Compression::Zstd,
        }
    }
}

/// A text encoding, parsed from any label that web browsers know.
///
/// ```
/// use tindra::files::Encoding;
///
/// let encoding: Encoding = "latin1".parse()?;
/// assert_eq!(encoding.to_string(), "windows-1252");
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(super) formats::Encoding);

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self, Error> {
        label.parse().map(Self).map_err(|message| invalid(message).into())
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Encoding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Encoding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(Self)
    }
}
