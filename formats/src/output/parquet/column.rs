//! The levels and values of one leaf, held until its row group is written.

use std::borrow::Cow;
use std::mem::take;
use std::ops::RangeInclusive;

use bytes::Bytes;
use memchr::memchr2_iter;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result;
use tindra_store::walk::Token;

use super::outline::Kind;
use crate::output::json::DEEPEST as DEEPEST_JSON;
use crate::table::parquet::{DECIMAL_PLACES, NARROW_DIGITS, WIDE_DIGITS};
use crate::table::value::Cell;
use crate::table::value::known::{Known, NANOS_PER_DAY};
use crate::table::value::scaled::Scaled;
use crate::trouble::excerpt;

/// From 1970, those of the years 1 to 9999.
const DAYS: RangeInclusive<i128> = -719_162..=2_932_896;
/// How many entries are given to the encoder at once.
const STRETCH: usize = 4096;

#[derive(Default)]
pub struct Column {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The bits of each number, or where each string ends.
    words: Vec<u64>,
    strings: Vec<u8>,
    pub omission: Omission,
}

/// Whether `skip_serializing_if` has left out the field that starts at a column.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    #[default]
    Never,
    /// It is not known yet whether the field has a default.
    Untried,
    Tried,
}

/// Why a value cannot go into a column.
pub enum Unfit {
    /// It is of another type.
    Shape,
    /// It would change. With the remedy.
    Value(String),
}

impl Column {
    /// Starts an entry. If it is defined to the full, a value must follow.
    #[inline]
    pub fn push_levels(&mut self, defined: i16, repeats: i16) {
        self.definitions.push(defined);
        self.repetitions.push(repeats);
    }

    pub fn push_value(&mut self, kind: Kind, token: Token<'_>) -> Result<(), Unfit> {
        let word = match (kind, token) {
            (Kind::Bool, Token::Bool(value)) => value.into(),
            (Kind::Signed(16) | Kind::Unsigned(16), Token::Signed(number, _)) => {
                self.push_wide(Some(number), &number)?
            }
            (Kind::Signed(16) | Kind::Unsigned(16), Token::Unsigned(number, _)) => {
                self.push_wide(number.try_into().ok(), &number)?
            }
            (Kind::Signed(own), Token::Signed(number, width)) if own == width => number as u64,
            (Kind::Unsigned(own), Token::Unsigned(number, width)) if own == width => number as u64,
            (Kind::F32, Token::F32(number)) => number.to_bits().into(),
            (Kind::F64, Token::F64(number)) => number.to_bits(),
            (Kind::Bytes, Token::Bytes(bytes)) => self.push_string(bytes),
            (_, Token::Text(text) | Token::UnitVariant(text)) => {
                self.push_text(kind, text.into())?
            }
            (_, Token::Printed(text)) => self.push_text(kind, text.to_string().into())?,
            (_, Token::Char(letter)) => self.push_text(kind, String::from(letter).into())?,
            _ => return Err(Unfit::Shape),
        };
        self.words.push(word);
        Ok(())
    }

    fn push_text(&mut self, kind: Kind, text: Cow<'_, str>) -> Result<u64, Unfit> {
        let refusal = |reason: &str| Unfit::Value(format!("{} {reason}", excerpt(&text)));
        match kind {
            Kind::Json
                if memchr2_iter(b'[', b'{', text.as_bytes()).count() > DEEPEST_JSON
                    && serde_json::from_str::<serde_json::Value>(&text).is_err() =>
            {
                Err(refusal("is nested too deep to be read; flatten it"))
            }
            Kind::Text | Kind::Json => Ok(self.push_string(text.as_bytes())),
            Kind::Fixed(scale) => {
                let units = Scaled::parse(&text, scale).and_then(Scaled::exact);
                let units = units.filter(|units| units.unsigned_abs() < 10_u128.pow(NARROW_DIGITS));
                units
                    .map(|units| units as u64)
                    .ok_or_else(|| refusal("has more than 18 digits; use a wider decimal type"))
            }
            Kind::Known(Known::Decimal) => {
                let units = Scaled::parse(&text, DECIMAL_PLACES).and_then(Scaled::exact);
                let too_long = "has more than 20 digits before its point, or 18 after; round it, or store it as text";
                self.push_wide(units, &text).map_err(|_| refusal(too_long))
            }
            Kind::Known(known) => {
                let unit = if known == Known::Date { NANOS_PER_DAY } else { 1000 };
                let nanos = known
                    .nanos(&Cell::plain(&text))
                    .filter(|nanos| DAYS.contains(&nanos.div_euclid(NANOS_PER_DAY)));
                let nanos = nanos.ok_or_else(|| {
                    refusal("is a leap second, or outside the years 1 to 9999; store it as text")
                })?;
                let count = Scaled::divided(nanos, unit).exact();
                count.map(|count| count as u64).ok_or_else(|| {
                    refusal("is finer than the microseconds that all readers keep; round it, or store it as text")
                })
            }
            _ => Err(Unfit::Shape),
        }
    }

    fn push_wide(&mut self, units: Option<i128>, shown: &dyn ToString) -> Result<u64, Unfit> {
        match units.filter(|units| units.unsigned_abs() < 10_u128.pow(WIDE_DIGITS)) {
            Some(units) => Ok(self.push_string(&units.to_be_bytes())),
            None => Err(Unfit::Value(format!(
                "{} has more than 38 digits; store it as text",
                shown.to_string()
            ))),
        }
    }

    fn push_string(&mut self, bytes: &[u8]) -> u64 {
        self.strings.extend_from_slice(bytes);
        self.strings.len() as u64
    }

    /// The memory that it has taken.
    pub fn bytes(&self) -> usize {
        4 * self.definitions.capacity() + 8 * self.words.capacity() + self.strings.capacity()
    }

    pub fn write(mut self, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let (strings, mut start) = (Bytes::from(take(&mut self.strings)), 0);
        let mut string = |end: u64| {
            ByteArray::from(
                strings.slice(std::mem::replace(&mut start, end as usize)..end as usize),
            )
        };
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => self.write_as(writer, |word| word != 0),
            ColumnWriter::Int32ColumnWriter(writer) => self.write_as(writer, |word| word as i32),
            ColumnWriter::Int64ColumnWriter(writer) => self.write_as(writer, |word| word as i64),
            ColumnWriter::FloatColumnWriter(writer) => {
                self.write_as(writer, |word| f32::from_bits(word as u32))
            }
            ColumnWriter::DoubleColumnWriter(writer) => self.write_as(writer, f64::from_bits),
            ColumnWriter::ByteArrayColumnWriter(writer) => self.write_as(writer, string),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                self.write_as(writer, |end| string(end).into())
            }
            ColumnWriter::Int96ColumnWriter(_) => unreachable!("no layout has that type"),
        }
    }

    fn write_as<T: DataType>(
        &self,
        writer: &mut ColumnWriterImpl<'_, T>,
        mut value: impl FnMut(u64) -> T::T,
    ) -> Result<()> {
        let (present, mut words) = (writer.get_descriptor().max_def_level(), self.words.iter());
        let (mut definitions, mut repetitions) = (&self.definitions[..], &self.repetitions[..]);
        while !definitions.is_empty() {
            // A stretch must end where a row does.
            let mut later = repetitions.iter().skip(STRETCH);
            let len = later
                .position(|&repeats| repeats == 0)
                .map_or(repetitions.len(), |more| STRETCH + more);
            let values = definitions[..len].iter().filter(|&&defined| defined == present).count();
            let values: Vec<_> = words.by_ref().take(values).map(|&word| value(word)).collect();
            writer.write_batch(&values, Some(&definitions[..len]), Some(&repetitions[..len]))?;
            (definitions, repetitions) = (&definitions[len..], &repetitions[len..]);
        }
        Ok(())
    }
}
