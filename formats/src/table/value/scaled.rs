//! Decimal numbers as a count of units, such as cents, and back. Nothing here rounds unnoticed.

use std::fmt;

/// A number in units of `10^-scale`. Two compare as their numbers do, unless both have a rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scaled {
    /// Rounded down, and held within the range of the type.
    pub units: i128,
    pub has_rest: bool,
}

impl Scaled {
    #[inline]
    pub fn exactly(units: i128) -> Self {
        Self { units, has_rest: false }
    }

    /// `count / per_unit`.
    pub fn divided(count: i128, per_unit: i128) -> Self {
        Self { units: count.div_euclid(per_unit), has_rest: count % per_unit != 0 }
    }

    #[inline]
    pub fn exact(self) -> Option<i128> {
        (!self.has_rest).then_some(self.units)
    }

    /// Parses the likes of `-12.50` and `1e-3`.
    #[inline]
    pub fn parse(text: &str, scale: u32) -> Option<Self> {
        match short_units(text.as_bytes(), scale) {
            Some(units) => Some(Self::exactly(units.into())),
            None => Self::parse_any(text, scale),
        }
    }

    #[inline(never)]
    fn parse_any(text: &str, scale: u32) -> Option<Self> {
        let (digits, exponent) = match text.split_once(['e', 'E']) {
            Some((digits, exponent)) => (digits, exponent.parse::<i32>().ok()?),
            None => (text, 0),
        };
        let is_negative = digits.starts_with(['-', '−']);
        let digits = digits.strip_prefix(['-', '−', '+']).unwrap_or(digits);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
        let kept = usize::try_from(kept).unwrap_or(0);
        let zeros = kept.saturating_sub(whole.len() + fraction.len()).min(40);
        let mut kept_digits = digits().take(kept).chain(std::iter::repeat_n(b'0', zeros));
        let units = kept_digits.try_fold(0_i128, |units, digit| {
            units.checked_mul(10)?.checked_add((digit - b'0').into())
        });
        let has_rest = units.is_none() || digits().skip(kept).any(|digit| digit != b'0');
        let units = units.unwrap_or(i128::MAX);
        let units = if is_negative { -units - i128::from(has_rest) } else { units };
        Some(Self { units, has_rest })
    }
}

/// The usual case: digits with at most one point, which fit an `i64` at this scale.
#[inline]
fn short_units(text: &[u8], scale: u32) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.len() > 18 || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut units, mut places) = (0_i64, None);
    for (index, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
            b'.' if places.is_none() => places = Some((digits.len() - index - 1) as u32),
            _ => return None,
        }
    }
    let units = match scale.checked_sub(places.unwrap_or(0))? {
        0 => units,
        missing => units.checked_mul(10_i64.checked_pow(missing)?)?,
    };
    Some(if digits.len() < text.len() { -units } else { units })
}

/// Writes a whole number of `units` with `scale` places.
pub fn write_scaled(
    out: &mut impl fmt::Write,
    units: impl fmt::Display,
    scale: u32,
) -> fmt::Result {
    let (units, scale) = (units.to_string(), scale as usize);
    let (sign, digits) = units.split_at(usize::from(units.starts_with('-')));
    match digits.len().checked_sub(scale) {
        _ if scale == 0 => out.write_str(&units),
        Some(whole @ 1..) => write!(out, "{sign}{}.{}", &digits[..whole], &digits[whole..]),
        _ => write!(out, "{sign}0.{digits:0>scale$}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_rounded_down_and_says_so() {
        let cents = |text| Scaled::parse(text, 2).map(|it| (it.units, it.has_rest));
        assert_eq!(cents("12.5"), Some((1250, false)));
        assert_eq!(cents("-.5"), Some((-50, false)));
        assert_eq!(cents("12."), Some((1200, false)));
        assert_eq!(cents("1.2300000000000000000000"), Some((123, false)));
        assert_eq!(cents("0.001"), Some((0, true)));
        assert_eq!(cents("-0.001"), Some((-1, true)));
        assert_eq!(cents("125e-1"), Some((1250, false)));
        assert_eq!(cents("1E3"), Some((100_000, false)));
        assert_eq!(cents("1e-999999999"), Some((0, true)));
        assert_eq!(cents("1e999999999"), Some((i128::MAX, true)));
        assert_eq!(cents("-1e99"), Some((i128::MIN, true)));
        for text in ["", "-", ".", "1.2.3", "1e", "e1", "NaN", "1 2", "--1"] {
            assert_eq!(cents(text), None, "{text}");
        }
    }
}
