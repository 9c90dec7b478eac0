//! The values that the options of `Files` take.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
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

/// A text encoding, parsed from any label that web browsers know.
///
/// ```
/// use tindra::files::Encoding;
///
/// let encoding: Encoding = "latin1".parse()?;
/// assert_eq!(encoding.to_string(), "windows-1252");
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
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
