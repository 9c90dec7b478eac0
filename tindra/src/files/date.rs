//! `Date`: a day that is read as quickly as a number.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_formats::{DATE_NAME, iso_days};

use crate::Error;
use crate::error::invalid;

/// A day of the calendar, written as `2025-03-31`.
///
/// The readers also take the dates of `chrono`, `jiff` and `time`, but serde has to spell each of
/// those out. This one comes from Parquet as the number that it is stored as, many times faster.
///
/// ```
/// use tindra::files::Date;
///
/// const LEAP_DAY: Date = Date::new(2024, 2, 29).unwrap();
/// assert_eq!("2024-02-29".parse::<Date>()?, LEAP_DAY);
/// assert_eq!(Date::from_unix_days(LEAP_DAY.unix_days() + 1).unwrap().to_string(), "2024-03-01");
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(i32);

impl Date {
    /// Makes the date, or returns `None` if there is no such day. Months and days count from 1.
    ///
    /// ```
    /// # use tindra::files::Date;
    /// assert_eq!(Date::new(2024, 2, 29).unwrap().to_string(), "2024-02-29");
    /// assert_eq!(Date::new(2025, 2, 29), None);
    /// ```
    pub const fn new(year: i32, month: u32, day: u32) -> Option<Self> {
        match NaiveDate::from_ymd_opt(year, month, day) {
            Some(date) => Some(Self(date.to_epoch_days())),
            None => None,
        }
    }

    /// So many days after 1970-01-01. `None` if that is more than about 260,000 years away.
    ///
    /// ```
    /// # use tindra::files::Date;
    /// assert_eq!(Date::from_unix_days(31), Date::new(1970, 2, 1));
    /// assert_eq!(Date::from_unix_days(-1), Date::new(1969, 12, 31));
    /// ```
    #[inline]
    pub const fn from_unix_days(days: i32) -> Option<Self> {
        const FIRST: i32 = NaiveDate::MIN.to_epoch_days();
        const LAST: i32 = NaiveDate::MAX.to_epoch_days();
        if matches!(days, FIRST..=LAST) { Some(Self(days)) } else { None }
    }

    /// Returns the days since 1970-01-01.
    pub const fn unix_days(self) -> i32 {
        self.0
    }

    /// Returns the year.
    pub fn year(self) -> i32 {
        self.civil().year()
    }

    /// Returns the month, from 1.
    pub fn month(self) -> u32 {
        self.civil().month()
    }

    /// Returns the day of the month, from 1.
    pub fn day(self) -> u32 {
        self.civil().day()
    }

    fn civil(self) -> NaiveDate {
        NaiveDate::from_epoch_days(self.0).expect("a date is made only within this range")
    }

    #[inline]
    fn parse(text: &str) -> Option<Self> {
        // Other years have a sign.
        let distant = || text.starts_with(['+', '-']).then(|| text.parse::<NaiveDate>().ok())?;
        iso_days(text).or_else(|| distant().map(|date| date.to_epoch_days())).map(Self)
    }
}

impl FromStr for Date {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
            .ok_or_else(|| invalid(format!("{text:?} is no date such as 2025-03-31")).into())
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.civil().fmt(f)
    }
}

impl fmt::Debug for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_newtype_struct(DATE_NAME, &format_args!("{self}")),
            false => serializer.serialize_newtype_struct(DATE_NAME, &self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Date {
    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(DATE_NAME, DateVisitor)
    }
}

// The readers know it by this name.
struct DateVisitor;

impl<'de> Visitor<'de> for DateVisitor {
    type Value = Date;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a date string")
    }

    #[inline(always)]
    fn visit_i128<E: de::Error>(self, days: i128) -> Result<Date, E> {
        let date = days.try_into().ok().and_then(Date::from_unix_days);
        date.ok_or_else(|| E::custom("the day is too far from 1970"))
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Date, E> {
        Date::parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Date, D::Error> {
        match inner.is_human_readable() {
            true => inner.deserialize_str(self),
            false => self.visit_i128(i32::deserialize(inner)?.into()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Date, A::Error> {
        let days: i32 = parts.next_element()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        self.visit_i128(days.into())
    }
}
