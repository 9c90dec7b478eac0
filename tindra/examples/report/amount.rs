//! Decimal numbers whose sum is exact, and so the same in any order. A sum of floats is neither.

use std::fmt;
use std::ops::AddAssign;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Deserializer, Serialize, de};

/// No number may have more characters or a larger exponent, so that no sum grows without bound.
const LONGEST: usize = 400;
/// So many digits always fit in an `i64`.
const SMALL_DIGITS: usize = 18;

#[derive(Clone, Serialize, Deserialize)]
pub enum Amount {
    /// `units / 10^scale`. Nearly every amount is one, and needs no allocation.
    Small {
        units: i64,
        scale: u32,
    },
    Large(Box<BigDecimal>),
}

impl Amount {
    fn parse(text: &str) -> Option<Self> {
        Self::parse_plain(text).or_else(|| {
            let text = text.trim().replace('−', "-");
            let is_number = text.len() <= LONGEST && text.parse::<f64>().is_ok();
            if !is_number {
                return None;
            }
            let number: BigDecimal = text.parse().ok()?;
            let is_bounded = number.fractional_digit_count().unsigned_abs() <= LONGEST as u64;
            is_bounded.then(|| Self::Large(number.into()))
        })
    }

    /// Parses the likes of `-12.50`, and an empty cell as zero.
    fn parse_plain(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        if digits.len() > SMALL_DIGITS || matches!(text, "-" | "." | "-.") {
            return None;
        }
        let (mut units, mut scale) = (0_i64, None);
        for (index, byte) in digits.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((digits.len() - index - 1) as u32),
                _ => return None,
            }
        }
        let units = if digits.len() < text.len() { -units } else { units };
        Some(Self::Small { units, scale: scale.unwrap_or(0) })
    }

    /// `None` if an amount is large, or the sum would be.
    #[inline]
    fn small_sum(&self, other: &Self) -> Option<Self> {
        let (&Self::Small { units: a, scale: a_scale }, &Self::Small { units: b, scale: b_scale }) =
            (self, other)
        else {
            return None;
        };
        let scale = a_scale.max(b_scale);
        let rescale = |units: i64, from| match scale - from {
            0 => Some(units),
            places => units.checked_mul(10_i64.checked_pow(places)?),
        };
        Some(Self::Small { units: rescale(a, a_scale)?.checked_add(rescale(b, b_scale)?)?, scale })
    }

    pub fn times(&self, factor: u64) -> Self {
        if let Self::Small { units, scale } = *self
            && let Some(units) = factor.try_into().ok().and_then(|factor| units.checked_mul(factor))
        {
            return Self::Small { units, scale };
        }
        Self::Large((self.to_decimal() * BigDecimal::from(factor)).into())
    }

    pub fn to_decimal(&self) -> BigDecimal {
        match self {
            Self::Small { units, scale } => BigDecimal::new((*units).into(), (*scale).into()),
            Self::Large(number) => (**number).clone(),
        }
    }
}

impl Default for Amount {
    fn default() -> Self {
        Self::Small { units: 0, scale: 0 }
    }
}

impl AddAssign<&Self> for Amount {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        let large_sum = || Self::Large((self.to_decimal() + other.to_decimal()).into());
        *self = self.small_sum(other).unwrap_or_else(large_sum);
    }
}

/// Without an exponent or zeros at the end of the fraction, however the input was written.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, digits, scale) = match self {
            Self::Small { units, scale } => {
                (if *units < 0 { "-" } else { "" }, units.unsigned_abs(), *scale)
            }
            Self::Large(number) => return number.normalized().write_plain_string(f),
        };
        let digits = format!("{digits:0width$}", width = scale as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
        let fraction = fraction.trim_end_matches('0');
        write!(f, "{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
    }
}

/// Reads an amount from a cell. The reader adds the file, line and column to any error.
pub fn from_cell<'de, D: Deserializer<'de>>(cell: D) -> Result<Amount, D::Error> {
    cell.deserialize_any(CellVisitor)
}

struct CellVisitor;

impl de::Visitor<'_> for CellVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    // Parquet's columns have types.
    fn visit_i64<E: de::Error>(self, units: i64) -> Result<Amount, E> {
        Ok(Amount::Small { units, scale: 0 })
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<Amount, E> {
        i64::try_from(whole)
            .map_or_else(|_| Ok(Amount::Large(Box::new(whole.into()))), |it| self.visit_i64(it))
    }

    fn visit_f32<E: de::Error>(self, number: f32) -> Result<Amount, E> {
        self.visit_str(&format!("{number:?}"))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Amount, E> {
        self.visit_str(&format!("{number:?}"))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Amount, E> {
        Ok(Amount::default())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
        Amount::parse(text).ok_or_else(|| {
            E::custom(format!("cannot add up {text:?}: write a plain number such as -1234.5, or leave the cell empty"))
        })
    }
}
