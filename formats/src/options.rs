//! How files are to be read. The setters are methods of `Files`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::condition::Condition;

/// Queued jobs hold this by the names of its fields. A new one must be left out while it is unset, or
/// the same job would no longer have the same digest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub split_size: Option<u64>,
    pub max_record_size: Option<usize>,
    pub max_columns: Option<usize>,
    pub max_zstd_window: Option<u64>,
    pub encoding: Option<Encoding>,
    pub bad_records: OnBadRecord,
    pub skip_rows: Option<u64>,
    pub comment: Option<char>,
    pub columns: Vec<String>,
    pub separator: Option<char>,
    pub escapes: Option<Escapes>,
    pub no_header: bool,
    pub no_quotes: bool,
    pub keep_spaces: bool,
    pub keep_blank_rows: bool,
    pub short_rows: bool,
    pub notation: Notation,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// How the values in cells are written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notation {
    pub decimal_mark: Option<DecimalMark>,
    pub accounting: bool,
    pub date_formats: Vec<String>,
    pub null_markers: Vec<String>,
    pub empty_as_text: bool,
}

impl Notation {
    /// That of names, and of JSON's own numbers.
    pub(crate) const PLAIN: &Self = &Self {
        decimal_mark: None,
        accounting: false,
        date_formats: Vec::new(),
        null_markers: Vec::new(),
        empty_as_text: false,
    };

    #[inline]
    pub(crate) fn is_null_marker(&self, text: &str) -> bool {
        self.null_markers.iter().any(|marker| marker == text)
    }

    #[inline]
    pub(crate) fn has_plain_numbers(&self) -> bool {
        self.decimal_mark.is_none() && !self.accounting
    }

    pub(crate) fn has_plain_nulls(&self) -> bool {
        self.null_markers.is_empty() && !self.empty_as_text
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum OnBadRecord {
    #[default]
    Fail,
    Count,
    List,
}

/// Where a backslash escapes the next character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escapes {
    InQuotes,
    Everywhere,
}

impl Options {
    pub(crate) fn record_limit(&self) -> usize {
        self.max_record_size.unwrap_or(64 << 20)
    }

    pub(crate) fn column_limit(&self) -> usize {
        self.max_columns.unwrap_or(100_000).max(1)
    }

    pub(crate) fn zstd_window(&self) -> u64 {
        self.max_zstd_window.unwrap_or(2 << 30)
    }

    pub(crate) fn comment_byte(&self) -> Result<Option<u8>, String> {
        self.comment.map(|mark| mark_byte(mark, "start a comment")).transpose()
    }
}

/// The separators that a reader finds for itself, likeliest first.
pub const USUAL_SEPARATORS: [u8; 4] = *b",\t;|";

pub fn separator_byte(separator: char) -> Result<u8, String> {
    mark_byte(separator, "separate cells")
}

/// Checks that `mark` is one byte, with no other meaning in CSV.
fn mark_byte(mark: char, purpose: &str) -> Result<u8, String> {
    if !mark.is_ascii() || matches!(mark, '"' | '\r' | '\n') {
        return Err(format!(
            "{mark:?} cannot {purpose}; choose an ASCII character other than a quote or a line break"
        ));
    }
    Ok(mark as u8)
}

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// A text encoding, which is serialized as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(|| {
            format!(
                "unknown encoding {label:?}; use a label such as utf-8, windows-1252, utf-16le or shift_jis"
            )
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

impl Serialize for Encoding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.name())
    }
}

impl<'de> Deserialize<'de> for Encoding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
