//! How files are to be read. The setters are methods of `Files`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub split_size: Option<u64>,
    pub max_record_size: Option<usize>,
    pub encoding: Option<Encoding>,
    pub skips_bad_records: bool,
    pub columns: Vec<String>,
    pub separator: Option<char>,
    pub decimal_mark: Option<DecimalMark>,
    pub no_header: bool,
    pub no_quotes: bool,
    pub keep_spaces: bool,
}

impl Options {
    pub fn record_limit(&self) -> usize {
        self.max_record_size.unwrap_or(64 << 20)
    }
}

/// Checks that `separator` is one byte, with no other meaning in CSV.
pub fn separator_byte(separator: char) -> Result<u8, String> {
    if !separator.is_ascii() || matches!(separator, '"' | '\r' | '\n') {
        return Err(format!(
            "{separator:?} cannot separate cells; choose an ASCII character other than a quote or a line break"
        ));
    }
    Ok(separator as u8)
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
