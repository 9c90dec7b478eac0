//! Decodes one leaf's levels and values, a batch of rows at a time.

use std::fmt::Write;
use std::mem::take;
use std::rc::Rc;

use half::f16;
use num_bigint::BigInt;
use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{DataType, Int96};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type};

use super::damaged;
use super::dictionary::Dictionary;
use super::footer::{Chunk, Encodings};
use super::pages::{Meter, Pages};
use super::schema::{Leaf, Meaning};
use super::values::Values;
use crate::ranges::Window;
use crate::table::value::known::NANOS_PER_DAY;
use crate::table::value::scaled::write_scaled;
use crate::trouble::Trouble;

/// The Julian day of 1970-01-01.
const EPOCH_DAY: i128 = 2_440_588;

pub struct Decoder {
    reader: ColumnReader,
    /// If there is one, `reader` gives positions in it.
    dictionary: Option<Dictionary>,
    leaf: Leaf,
    pub entries: Entries,
}

/// The levels of a batch. Either list is empty if the leaf has no such levels.
pub struct Entries {
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    meter: Rc<Meter>,
}

impl Entries {
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        values: &mut Vec<T::T>,
    ) -> Result<(), Trouble> {
        let Self { definitions, repetitions, meter } = self;
        definitions.clear();
        repetitions.clear();
        let read = || reader.read_records(rows, Some(definitions), Some(repetitions), values);
        let (rows_read, ..) = meter.decoding(read)?;
        if rows_read == rows { Ok(()) } else { Err(damaged("a column has too few rows")) }
    }

    fn read_new<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
    ) -> Result<Vec<T::T>, Trouble> {
        let mut values = Vec::with_capacity(rows);
        self.read(reader, rows, &mut values).map(|()| values)
    }
}

impl Decoder {
    pub fn new(
        leaf: &Leaf,
        chunk: &Chunk,
        window: Window,
        meter: &Rc<Meter>,
    ) -> Result<Self, Trouble> {
        let mut pages = meter.decoding(|| Pages::new(&leaf.descriptor, chunk, window, meter))?;
        let entries =
            Entries { definitions: Vec::new(), repetitions: Vec::new(), meter: meter.clone() };
        let (mut column, mut dictionary) = (leaf.descriptor.clone(), None);
        match (chunk.encodings, column.physical_type()) {
            (Encodings::Dictionary, Physical::BYTE_ARRAY) => {
                dictionary = Some(meter.decoding(|| Dictionary::take_from(&mut pages))?);
                column = meter.decoding(|| retyped(&column, Physical::INT32))?;
            }
            // DuckDB writes differences that need more than 32 bits. Cut back to those, the sums are right.
            (Encodings::Delta, Physical::INT32) => {
                column = meter.decoding(|| retyped(&column, Physical::INT64))?
            }
            _ => {}
        }
        Ok(Self {
            reader: get_column_reader(column, Box::new(pages)),
            dictionary,
            leaf: leaf.clone(),
            entries,
        })
    }

    /// Adds the values of the next `rows` that are not null to `out`, and returns how many they are.
    pub fn read(
        &mut self,
        rows: usize,
        meaning: Meaning,
        out: &mut Values,
    ) -> Result<usize, Trouble> {
        let Self { reader, dictionary, leaf, entries } = self;
        match reader {
            ColumnReader::BoolColumnReader(reader) => {
                out.narrow.extend(entries.read_new(reader, rows)?.into_iter().map(i64::from));
            }
            ColumnReader::Int32ColumnReader(reader) if let Some(dictionary) = dictionary => {
                let positions = entries.read_new(reader, rows)?;
                add_bytes(
                    positions.iter().map(|&at| dictionary.get(at)),
                    meaning,
                    leaf,
                    &entries.meter,
                    out,
                )?;
            }
            ColumnReader::Int32ColumnReader(reader) if leaf.is_unsigned => {
                let numbers = entries.read_new(reader, rows)?;
                out.narrow.extend(numbers.into_iter().map(|bits| i64::from(bits as u32)));
            }
            ColumnReader::Int32ColumnReader(reader) => {
                out.narrow.extend(entries.read_new(reader, rows)?.into_iter().map(i64::from));
            }
            ColumnReader::Int64ColumnReader(reader)
                if leaf.descriptor.physical_type() == Physical::INT32 =>
            {
                let cut = |bits: i64| {
                    if leaf.is_unsigned { i64::from(bits as u32) } else { i64::from(bits as i32) }
                };
                out.narrow.extend(entries.read_new(reader, rows)?.into_iter().map(cut));
            }
            ColumnReader::Int64ColumnReader(reader) if leaf.is_unsigned => {
                let numbers = entries.read_new(reader, rows)?;
                out.wide.extend(numbers.into_iter().map(|bits| i128::from(bits as u64)));
            }
            ColumnReader::Int64ColumnReader(reader) => {
                entries.read(reader, rows, &mut out.narrow)?
            }
            ColumnReader::Int96ColumnReader(reader) => {
                out.wide.extend(entries.read_new(reader, rows)?.iter().map(nanos_of));
            }
            ColumnReader::FloatColumnReader(reader) => {
                out.floats.extend(entries.read_new(reader, rows)?.into_iter().map(f64::from));
            }
            ColumnReader::DoubleColumnReader(reader) => {
                entries.read(reader, rows, &mut out.floats)?
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                let values = entries.read_new(reader, rows)?;
                add_bytes(values.iter().map(|it| it.data()), meaning, leaf, &entries.meter, out)?;
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                let values = entries.read_new(reader, rows)?;
                add_bytes(values.iter().map(|it| it.data()), meaning, leaf, &entries.meter, out)?;
            }
        }
        let edges = out.texts.edges.len() + out.blobs.edges.len();
        Ok(out.narrow.len() + out.wide.len() + out.floats.len() + edges.saturating_sub(1))
    }
}

/// The same column, as one of plain numbers.
fn retyped(column: &ColumnDescriptor, physical: Physical) -> Result<ColumnDescPtr, ParquetError> {
    let numbers = Type::primitive_type_builder(column.name(), physical).build()?.into();
    let (defined, repeats) = (column.max_def_level(), column.max_rep_level());
    Ok(ColumnDescriptor::new(numbers, defined, repeats, column.path().clone()).into())
}

/// The day comes last.
fn nanos_of(moment: &Int96) -> i128 {
    let words = moment.data();
    let nanos = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    (i128::from(words[2] as i32) - EPOCH_DAY) * NANOS_PER_DAY + i128::from(nanos)
}

/// A decimal's units, which are stored with the highest byte first.
pub fn units_of(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    let shifted = |units: i128, &byte: &u8| Some(units.checked_mul(256)? | i128::from(byte));
    rest.iter().try_fold((*first as i8).into(), shifted)
}

fn add_bytes<'a>(
    values: impl Iterator<Item = &'a [u8]> + Clone,
    meaning: Meaning,
    leaf: &Leaf,
    meter: &Meter,
    out: &mut Values,
) -> Result<(), Trouble> {
    let wrong = || damaged("a value does not fit the type of its column");
    match meaning {
        Meaning::Decimal(_) => {
            for bytes in values {
                let units = units_of(bytes).ok_or_else(wrong)?;
                match leaf.is_wide {
                    true => out.wide.push(units),
                    false => out.narrow.push(units.try_into().map_err(|_| wrong())?),
                }
            }
        }
        Meaning::LongDecimal(scale) => values.for_each(|bytes| {
            out.texts
                .push(|text| _ = write_scaled(text, BigInt::from_signed_bytes_be(bytes), scale));
        }),
        Meaning::Float32 => {
            for bytes in values {
                out.floats.push(f16::from_le_bytes(bytes.try_into().map_err(|_| wrong())?).into());
            }
        }
        Meaning::Uuid => {
            for bytes in values {
                let id = uuid::Uuid::from_slice(bytes).map_err(|_| wrong())?;
                out.texts.push(|text| _ = write!(text, "{id}"));
            }
        }
        Meaning::Text | Meaning::Json => {
            let mut all = take(&mut out.texts.all).into_bytes();
            join(values, meter, &mut all, &mut out.texts.edges)?;
            let text = String::from_utf8(all).ok();
            let is_cut_well =
                |text: &String| out.texts.edges.iter().all(|&at| text.is_char_boundary(at));
            out.texts.all =
                text.filter(is_cut_well).ok_or_else(|| damaged("a string is not UTF-8"))?;
        }
        _ => join(values, meter, &mut out.blobs.all, &mut out.blobs.edges)?,
    }
    Ok(())
}

fn join<'a>(
    values: impl Iterator<Item = &'a [u8]> + Clone,
    meter: &Meter,
    all: &mut Vec<u8>,
    edges: &mut Vec<usize>,
) -> Result<(), Trouble> {
    // A dictionary may repeat one long value.
    let len = values.clone().map(<[u8]>::len).sum();
    if len > all.capacity() {
        meter.make_room(len)?;
    }
    all.reserve_exact(len);
    edges.push(0);
    edges.extend(values.map(|bytes| {
        match bytes {
            [byte] => all.push(*byte),
            _ => all.extend_from_slice(bytes),
        }
        all.len()
    }));
    Ok(())
}
