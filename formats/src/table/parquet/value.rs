//! One value of a batch, as each kind of thing that a type may ask for. Nothing is changed unnoticed.
//!
//! None of this is generic, so it is compiled once and not for every record type.

use serde::Deserialize;
use serde::de::Error as _;

use super::DECIMAL_PLACES;
use super::array::Array;
use super::schema::{Meaning, Zone};
use crate::table::value::date::Spelling;
use crate::table::value::scaled::Scaled;
use crate::table::value::{Cause, Cell, Misfit, Null};
use crate::trouble::{Fault, excerpt, short_type_name};

/// What `rust_decimal` holds. It rounds anything longer without a word.
const RUST_DECIMAL_PLACES: usize = 28;
const RUST_DECIMAL_UNITS: u128 = 1 << 96;

/// One position of an array.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub array: &'a Array,
    pub at: usize,
}

impl<'a> Slot<'a> {
    /// Its meaning, unless it is a null.
    #[inline(always)]
    pub fn meaning(self) -> Meaning {
        if self.array.is_null(self.at) { Meaning::Nothing } else { self.array.meaning }
    }

    /// The refusal of a type that takes neither a null nor what the column holds.
    #[cold]
    pub fn mismatch(self) -> Misfit {
        let cause =
            if self.meaning() == Meaning::Nothing { Cause::GivenNull } else { Cause::Mismatch };
        Misfit::new(Fault::new(""), cause)
    }

    #[cold]
    pub fn does_not_fit(self) -> Misfit {
        Misfit::custom(format_args!("{} does not fit", excerpt(&self.array.to_text(self.at))))
    }

    /// Its text, if that may be read as another type.
    fn cell(self) -> Result<Cell<'a>, Misfit> {
        let Self { array, at } = self;
        match self.meaning() {
            Meaning::Folder => Ok(Cell::of_folder(Some(array.text(at)), &array.notation)),
            Meaning::Text if array.as_cells => {
                Ok(Cell::new(array.text(at).into(), Null::No, &array.notation))
            }
            _ => Err(self.mismatch()),
        }
    }

    #[inline(never)]
    pub fn bool(self) -> Result<bool, Misfit> {
        match self.meaning() {
            Meaning::Bool => Ok(self.array.values.integer(self.at) != 0),
            _ => bool::deserialize(&self.cell()?),
        }
    }

    /// Exactly, in units of `10^-scale`.
    #[inline(never)]
    pub fn units(self, scale: u32) -> Result<i128, Misfit> {
        let Self { array, at } = self;
        let rescaled = |from: u32| match scale.checked_sub(from) {
            Some(more) => array.values.integer(at).checked_mul(10_i128.checked_pow(more)?),
            None => Scaled::divided(array.values.integer(at), 10_i128.checked_pow(from - scale)?)
                .exact(),
        };
        let units = match self.meaning() {
            Meaning::Whole => rescaled(0),
            Meaning::Decimal(from) => rescaled(from),
            Meaning::Float32 | Meaning::Float64 | Meaning::LongDecimal(_) => {
                Scaled::parse(&array.to_text(at), scale).and_then(Scaled::exact)
            }
            _ => self.cell()?.scaled(scale).and_then(Scaled::exact),
        };
        units.ok_or_else(|| self.does_not_fit())
    }

    /// A decimal gives the nearest. A whole number must be held exactly.
    #[inline(never)]
    pub fn float(self) -> Result<f64, Misfit> {
        const EXACT: i128 = 1 << f64::MANTISSA_DIGITS;
        const POWERS: [f64; 10] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
        let Self { array, at } = self;
        match self.meaning() {
            Meaning::Float32 | Meaning::Float64 => Ok(array.values.floats[at]),
            Meaning::Whole => {
                let whole = array.values.integer(at);
                Some(whole as f64)
                    .filter(|&it| it as i128 == whole)
                    .ok_or_else(|| self.does_not_fit())
            }
            Meaning::Decimal(scale @ 0..10)
                if (-EXACT..EXACT).contains(&array.values.integer(at)) =>
            {
                Ok(array.values.integer(at) as i64 as f64 / POWERS[scale as usize])
            }
            Meaning::Decimal(_) | Meaning::LongDecimal(_) => {
                array.to_text(at).parse().map_err(|_| self.does_not_fit())
            }
            _ => f64::deserialize(&self.cell()?),
        }
    }

    #[inline(never)]
    pub fn single_float(self) -> Result<f32, Misfit> {
        let double = self.float()?;
        let is_kept = match self.meaning() {
            Meaning::Whole => f64::from(double as f32) == double,
            _ => (double as f32).is_finite() == double.is_finite(),
        };
        if is_kept { Ok(double as f32) } else { Err(self.does_not_fit()) }
    }

    /// Numbers and what is nested are text only in cells. Dates and decimals have no other form in serde.
    #[inline(never)]
    pub fn text(self) -> Result<&'a str, Misfit> {
        use Meaning::*;
        let Self { array, at } = self;
        match self.meaning() {
            _ if array.as_cells => Ok(array.text(at)),
            Binary => str::from_utf8(array.values.blobs.get(at)).map_err(|_| self.does_not_fit()),
            Bool | Whole | Float32 | Float64 | Struct | List | Map | Nothing => {
                Err(self.mismatch())
            }
            _ => Ok(array.text(at)),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8], Misfit> {
        match self.meaning() {
            Meaning::Binary => Ok(self.array.values.blobs.get(self.at)),
            _ => self.text().map(str::as_bytes),
        }
    }

    /// Its digits, for a type that parses those.
    #[inline(never)]
    pub fn digits(self, is_for_rust_decimal: bool) -> Result<String, Misfit> {
        use Meaning::*;
        let mut text = match self.meaning() {
            Whole | Float32 | Float64 | Decimal(_) | LongDecimal(_) => self.array.to_text(self.at),
            Text | Folder => return Ok(self.array.to_text(self.at)),
            _ => return Err(self.mismatch()),
        };
        // At this scale, the zeros at the end are only the writer's padding.
        if self.meaning() == Decimal(DECIMAL_PLACES) {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        let fits = |text: &str| {
            let places = text.split_once('.').map_or(0, |(_, places)| places.len());
            let units = Scaled::parse(text, places as u32).and_then(Scaled::exact);
            places <= RUST_DECIMAL_PLACES
                && units.is_some_and(|it| it.unsigned_abs() < RUST_DECIMAL_UNITS)
        };
        while is_for_rust_decimal && !fits(&text) {
            if !text.contains('.') || text.contains('e') || text.pop() != Some('0') {
                return Err(self.does_not_fit());
            }
            text.truncate(text.trim_end_matches('.').len());
        }
        Ok(text)
    }

    /// A cell, for a type that is a date or a time.
    #[inline(never)]
    pub fn moment(self, spelling: Spelling) -> Result<Cell<'a>, Misfit> {
        let Self { array, at } = self;
        let wants_offset = matches!(spelling, Spelling::Instant | Spelling::SpacedInstant);
        match self.meaning() {
            Meaning::Text | Meaning::Folder => {
                Ok(Cell::new(array.text(at).into(), Null::No, &array.notation))
            }
            Meaning::Timestamp(_, Zone::Either) if !wants_offset => {
                Ok(Cell::owned(array.to_text(at).trim_end_matches('Z')))
            }
            Meaning::Date | Meaning::Time(_) | Meaning::Timestamp(..) => {
                Ok(Cell::owned(&array.to_text(at)))
            }
            _ => Err(self.mismatch()),
        }
    }

    /// Puts the column and both types to a refusal, unless a column inside this one has been named.
    #[cold]
    pub fn blame(self, misfit: Misfit, wanted: &str) -> Misfit {
        let (node, cause) = (&self.array.node, misfit.cause().clone());
        let mut fault = misfit.into_fault();
        if fault.column.is_some() {
            return Misfit::new(fault, cause);
        }
        let (has, wanted) = (node.type_name(), short_type_name(wanted));
        let null = |field: &Array, wanted: &str| {
            let has = field.node.type_name();
            let message = format!(
                "the {has} is a null, which cannot be read as {wanted}; make it an `Option`"
            );
            Fault::new(message).in_column(excerpt(&field.node.path))
        };
        let child = |name| self.array.children.iter().find(|child| child.key() == name);
        fault = match cause {
            _ if self.meaning() == Meaning::Nothing => null(self.array, &wanted),
            Cause::Missing(name) => match child(name) {
                Some(omitted) => {
                    null(omitted, omitted.refused_type.get().map_or("its field", |it| it))
                }
                None if node.path.is_empty() => fault,
                None => fault.in_column(excerpt(&node.path)),
            },
            Cause::Mismatch if node.path.is_empty() => Fault::new(format!(
                "its columns are {has}, which cannot be read as {wanted}; \
                 use a struct, or choose the columns with `Files::columns`"
            ))
            .unskippable(),
            _ if node.path.is_empty() => fault,
            Cause::Mismatch => {
                let message = format!(
                    "the file has {has}, which cannot be read as {wanted}; change the field's type"
                );
                Fault::new(message).in_column(excerpt(&node.path)).unskippable()
            }
            _ => {
                fault.message = format!("this {has} cannot be read as {wanted}: {}", fault.message);
                fault.is_skippable &= node.meaning != Meaning::Folder;
                fault.in_column(excerpt(&node.path))
            }
        };
        Misfit::new(fault, Cause::Explained)
    }

    /// As [`blame`](Self::blame), for a field of `parent`. If it refused a null, it may have a default.
    #[cold]
    pub fn blame_field(self, misfit: Misfit, wanted: &str, parent: &Array) -> Misfit {
        let misfit = self.blame(misfit, wanted);
        if self.meaning() == Meaning::Nothing
            && self.array.refused_type.set(short_type_name(wanted)).is_ok()
        {
            parent.is_in_order.set(false);
            return Misfit::new(misfit.into_fault(), Cause::MayHaveDefault);
        }
        misfit
    }
}
