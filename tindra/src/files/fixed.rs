//! `Fixed`: an exact decimal that is read as quickly as an integer.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_formats::{FIXED_NAMES, Scaled, write_scaled};

use crate::Error;
use crate::error::invalid;

/// A decimal number with so many places, up to 18, held as an `i64` of units. A `Fixed<2>` counts cents.
///
/// It is never rounded: a value with more places is refused. The readers also take the decimals of
/// `rust_decimal` and `bigdecimal`, but serde has to spell each of those out. This one comes from Parquet
/// as the number that it is stored as, many times faster. For arithmetic, use its [`units`](Self::units).
///
/// ```
/// use tindra::files::Fixed;
///
/// let price: Fixed<2> = "12.5".parse()?;
/// assert_eq!(price.units(), 1250);
/// assert_eq!(Fixed::<2>::from_units(3 * price.units()).to_string(), "37.50");
/// assert!("0.125".parse::<Fixed<2>>().is_err());
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fixed<const PLACES: u32>(i64);

impl<const PLACES: u32> Fixed<PLACES> {
    const NAME: &str = {
        assert!(PLACES <= 18, "a `Fixed` has at most 18 places");
        FIXED_NAMES[PLACES as usize]
    };

    /// Makes the number from a count of its smallest unit: cents, for a `Fixed<2>`.
    ///
    /// ```
    /// # use tindra::files::Fixed;
    /// assert_eq!(Fixed::<2>::from_units(1250).to_string(), "12.50");
    /// assert_eq!(Fixed::<3>::from_units(-5).to_string(), "-0.005");
    /// ```
    pub const fn from_units(units: i64) -> Self {
        Self(units)
    }

    /// Returns the number as a count of its smallest unit: cents, for a `Fixed<2>`.
    pub const fn units(self) -> i64 {
        self.0
    }

    #[inline]
    fn parse(text: &str) -> Option<Self> {
        Scaled::parse(text, PLACES)?.exact()?.try_into().ok().map(Self)
    }

    #[cold]
    fn refusal(text: impl fmt::Debug) -> String {
        format!("{text:?} is no number with up to {PLACES} places and 18 digits")
    }
}

impl<const PLACES: u32> FromStr for Fixed<PLACES> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| invalid(Self::refusal(text)).into())
    }
}

impl<const PLACES: u32> fmt::Display for Fixed<PLACES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = String::new();
        write_scaled(&mut digits, self.0.unsigned_abs(), PLACES)?;
        f.pad_integral(self.0 >= 0, "", &digits)
    }
}

impl<const PLACES: u32> fmt::Debug for Fixed<PLACES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const PLACES: u32> Serialize for Fixed<PLACES> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_newtype_struct(Self::NAME, &format_args!("{self}")),
            false => serializer.serialize_newtype_struct(Self::NAME, &self.0),
        }
    }
}

impl<'de, const PLACES: u32> Deserialize<'de> for Fixed<PLACES> {
    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(Self::NAME, FixedVisitor)
    }
}

struct FixedVisitor<const PLACES: u32>;

impl<'de, const PLACES: u32> Visitor<'de> for FixedVisitor<PLACES> {
    type Value = Fixed<PLACES>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a decimal number")
    }

    #[inline(always)]
    fn visit_i128<E: de::Error>(self, units: i128) -> Result<Self::Value, E> {
        units.try_into().map(Fixed).map_err(|_| E::custom("the number has too many digits"))
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Fixed::parse(text).ok_or_else(|| E::custom(Self::Value::refusal(text)))
    }

    fn visit_i64<E: de::Error>(self, whole: i64) -> Result<Self::Value, E> {
        self.visit_str(&whole.to_string())
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<Self::Value, E> {
        self.visit_str(&whole.to_string())
    }

    /// Only 15 digits are sure to be those that were written.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        match self.visit_str(&number.to_string())? {
            fixed if format!("{number:.14e}").parse() == Ok(number) => Ok(fixed),
            _ => Err(E::custom(format!("{number} may have lost digits; write it as a string"))),
        }
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
        match inner.is_human_readable() {
            true => inner.deserialize_any(self),
            false => i64::deserialize(inner).map(Fixed),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        parts.next_element()?.map(Fixed).ok_or_else(|| de::Error::invalid_length(0, &self))
    }
}
