//! The types that serde shows as text, but that stand for a date, a time or a decimal number.

use std::any::type_name;

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use serde::{Deserialize, Serialize};

use super::Cell;

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// The newtype names under which `tindra`'s own types go through serde. Parquet's reader answers
/// one with `visit_i128`, and the days or the units, and so makes no text.
pub const DATE_NAME: &str = "$Date";
/// By scale.
pub const FIXED_NAMES: [&str; 19] = [
    "$Fixed0", "$Fixed1", "$Fixed2", "$Fixed3", "$Fixed4", "$Fixed5", "$Fixed6", "$Fixed7",
    "$Fixed8", "$Fixed9", "$Fixed:", "$Fixed;", "$Fixed<", "$Fixed=", "$Fixed>", "$Fixed?",
    "$Fixed@", "$FixedA", "$FixedB",
];

/// Written so that the compiler works it out, for the constant that a type passes.
#[inline(always)]
pub fn fixed_scale(newtype: &str) -> Option<u32> {
    match newtype.as_bytes() {
        [b'$', b'F', b'i', b'x', b'e', b'd', scale @ b'0'..=b'B'] => Some((scale - b'0').into()),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Known {
    Date,
    Time,
    /// Without an offset.
    DateTime,
    Instant,
    Decimal,
}

impl Known {
    pub fn of<T: ?Sized>() -> Option<Self> {
        Self::named(type_name::<T>())
    }

    pub fn named(type_name: &str) -> Option<Self> {
        let path = type_name.trim_start_matches('&').split('<').next()?;
        Some(match (path.split("::").next()?, path.rsplit("::").next()?) {
            ("chrono", "NaiveDate") | ("jiff" | "time" | "tindra", "Date") => Self::Date,
            ("chrono", "NaiveTime") | ("jiff" | "time", "Time") => Self::Time,
            ("chrono", "NaiveDateTime") | ("jiff", "DateTime") => Self::DateTime,
            ("time", "PrimitiveDateTime" | "PlainDateTime") => Self::DateTime,
            ("chrono", "DateTime") | ("jiff", "Timestamp") => Self::Instant,
            ("time", "OffsetDateTime") => Self::Instant,
            ("rust_decimal", "Decimal") | ("bigdecimal", "BigDecimal") => Self::Decimal,
            ("tindra", "Fixed") => Self::Decimal,
            _ => return None,
        })
    }

    /// Nanoseconds since 1970 or, for a time of day, since midnight. A date stands for its
    /// midnight. `None` if the cell is not of this kind, or is a leap second.
    #[inline]
    pub fn nanos(self, cell: &Cell<'_>) -> Option<i128> {
        let is_iso =
            matches!(self, Self::Date | Self::DateTime) && cell.notation.date_formats.is_empty();
        match is_iso.then(|| iso_days(&cell.text)).flatten() {
            Some(days) => Some(i128::from(days) * NANOS_PER_DAY),
            None => self.any_nanos(cell),
        }
    }

    fn any_nanos(self, cell: &Cell<'_>) -> Option<i128> {
        let midnight = || Some(NaiveDate::deserialize(cell).ok()?.and_time(NaiveTime::MIN));
        let moment = match self {
            Self::Date | Self::DateTime => {
                NaiveDateTime::deserialize(cell).ok().or_else(midnight)?
            }
            Self::Instant => DateTime::<FixedOffset>::deserialize(cell).ok()?.naive_utc(),
            Self::Time => NaiveDate::default().and_time(NaiveTime::deserialize(cell).ok()?),
            Self::Decimal => return None,
        };
        let (seconds, nanos) = (moment.and_utc().timestamp(), i128::from(moment.nanosecond()));
        (nanos < NANOS_PER_SECOND).then(|| i128::from(seconds) * NANOS_PER_SECOND + nanos)
    }
}

/// The days from 1970 to a date that is written just as `2025-03-31` is.
#[inline]
pub fn iso_days(text: &str) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text.as_bytes() else { return None };
    let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    if digits.iter().any(|&digit| digit > 9) {
        return None;
    }
    let pair = |at: usize| digits[at] * 10 + digits[at + 1];
    let date = NaiveDate::from_ymd_opt((pair(0) * 100 + pair(2)) as i32, pair(4), pair(6))?;
    Some(date.to_epoch_days())
}
