//! Types whose cells serde buffers: flattened structs and tagged enums.
//!
//! serde asks for their cells before it says what they should be, and then will not take `"2"` for
//! a number. Guessing would turn the postcode `0150` into one. So the type is asked: offered a list
//! in one column, its refusal says what it expects there.

use super::cell::{Cell, Guise, Null};
use super::date::Spelling;
use super::misfit::{Cause, Misfit};

/// Asking takes an attempt at the record for each column. Past this many, cells stay text.
const MOST_COLUMNS: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buffering {
    None,
    Flattened,
    /// Each record may be another variant, with other columns.
    Varying,
}

/// What the type expects in each column of one file, as far as that has been found out.
#[derive(Default)]
pub struct Kinds(Vec<Option<Kind>>);

#[derive(Clone, Copy)]
struct Kind {
    guise: Guise,
    is_optional: bool,
}

impl Kinds {
    pub(super) fn build<T>(
        &mut self,
        buffering: Buffering,
        cells: &mut [Cell<'_>],
        attempt: impl Fn(&[Cell<'_>]) -> Result<T, Misfit>,
    ) -> Result<T, Misfit> {
        let refusal = |cells: &[Cell<'_>]| attempt(cells).err();
        if !self.0.is_empty() {
            self.dress(cells);
            if buffering == Buffering::Varying {
                self.learn(cells, &refusal);
            }
            if let Ok(value) = attempt(cells) {
                return Ok(value);
            }
        }
        // Afresh, so that the outcome does not depend on the records before this one.
        self.0 = vec![None; cells.len()];
        self.dress(cells);
        self.learn(cells, &refusal);
        attempt(cells).inspect_err(|_| self.0.clear())
    }

    fn dress(&self, cells: &mut [Cell<'_>]) {
        for (cell, kind) in cells.iter_mut().zip(&self.0) {
            cell.guise = kind.map_or(Guise::Unknown, |kind| kind.guise_of(cell));
        }
    }

    fn learn(&mut self, cells: &mut [Cell<'_>], refusal: &dyn Fn(&[Cell<'_>]) -> Option<Misfit>) {
        // A column is reached only once those that the type takes before it are right.
        while cells.len() <= MOST_COLUMNS && self.has_more_to_learn(cells, refusal) {
            let mut has_learnt = false;
            for at in 0..cells.len() {
                if self.0[at].is_none() {
                    self.0[at] = Kind::ask(cells, at, refusal);
                    has_learnt |= self.0[at].is_some();
                }
            }
            if !has_learnt {
                break;
            }
        }
    }

    fn has_more_to_learn(
        &self,
        cells: &mut [Cell<'_>],
        refusal: &dyn Fn(&[Cell<'_>]) -> Option<Misfit>,
    ) -> bool {
        if self.0.iter().all(Option::is_some) {
            return false;
        }
        let unknown = cells.iter_mut().zip(&self.0).filter(|(_, kind)| kind.is_none());
        unknown.for_each(|(cell, _)| cell.guise = Guise::List);
        let is_refused = refusal(cells).is_some();
        self.dress(cells);
        is_refused
    }
}

impl Kind {
    /// Leaves the cell in the guise that was found.
    fn ask(
        cells: &mut [Cell<'_>],
        at: usize,
        refusal: &dyn Fn(&[Cell<'_>]) -> Option<Misfit>,
    ) -> Option<Self> {
        let mut offer = |guise| {
            cells[at].guise = guise;
            let refusal = refusal(cells);
            cells[at].guise = Guise::Unknown;
            refusal
        };
        let list_refusal = offer(Guise::List)?;
        let Cause::GivenList(expected) = list_refusal.cause() else { return None };
        let is_optional = offer(Guise::Null).is_none_or(|it| *it.cause() != Cause::GivenNull);
        let kind = Self { guise: guise_for(expected), is_optional };
        cells[at].guise = kind.guise_of(&cells[at]);
        Some(kind)
    }

    fn guise_of(self, cell: &Cell<'_>) -> Guise {
        let is_null = match cell.null {
            Null::UnlessText => self.guise != Guise::Text,
            null => null == Null::Yes,
        };
        if self.is_optional && is_null { Guise::Null } else { self.guise }
    }
}

/// `expected` is how a type describes itself in serde's errors.
fn guise_for(expected: &str) -> Guise {
    match expected.trim_start_matches("a nonzero ") {
        "a string" | "a character" | "string or map" => Guise::Text,
        "a boolean" => Guise::Bool,
        "f32" => Guise::F32,
        "f64" => Guise::F64,
        "u8" | "u16" | "u32" | "u64" | "usize" | "i8" | "i16" | "i32" | "i64" | "isize" => {
            Guise::Integer
        }
        other => Spelling::described_as(other).map_or(Guise::Unknown, Guise::Date),
    }
}
