//! Types whose cells serde buffers: flattened structs and tagged enums.
//!
//! serde asks for their cells before it says what they should be, and then will not take `"2"` for
//! a number. Guessing would turn the postcode `0150` into one. So the type is asked: offered a list
//! in one column, its refusal says what it expects there.

use itertools::Itertools;

use super::cell::{Cell, Guise, Null};
use super::date::Spelling;
use super::misfit::{Cause, Misfit, cause_of};

/// Asking takes an attempt at the record for each column. Past this many, cells stay text.
const MOST_COLUMNS: usize = 2000;
/// How many variants of a tagged enum are remembered.
const MOST_VARIANTS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buffering {
    None,
    Flattened,
    Enum,
}

/// What has been found out about the type, from the records of one file that it has accepted.
#[derive(Default)]
pub struct Kinds {
    variants: Vec<Variant>,
    /// How many of the columns it is given.
    pub(super) width: Option<usize>,
}

/// What the type expects in each column, when the tags of its enums are these.
struct Variant {
    tags: Vec<(usize, String)>,
    kinds: Vec<Option<Kind>>,
}

#[derive(Clone, Copy)]
pub(super) struct Kind {
    guise: Guise,
    is_optional: bool,
    is_tag: bool,
}

type Refusal<'r, 'a> = &'r dyn Fn(&[Cell<'a>]) -> Option<Cause>;

impl Kinds {
    /// The kinds of the columns, if they are known and depend on no tag.
    #[inline]
    pub(super) fn of_every_record(&self) -> Option<&[Option<Kind>]> {
        self.variants
            .first()
            .filter(|variant| variant.tags.is_empty())
            .map(|variant| &*variant.kinds)
    }

    pub(super) fn build<'a, T>(
        &mut self,
        cells: &mut [Cell<'a>],
        attempt: impl Fn(&[Cell<'a>]) -> Result<T, Misfit>,
    ) -> Result<T, Misfit> {
        let has_tags =
            |variant: &&Variant| variant.tags.iter().all(|(at, tag)| cells[*at].text == *tag);
        if let Some(variant) = self.variants.iter().find(has_tags) {
            dress(cells, &variant.kinds);
            return attempt(cells);
        }
        let refusal = |cells: &[Cell<'a>]| cause_of(|| attempt(cells));
        let kinds = learn(cells, &refusal);
        // A bad cell hides what the type expects after it.
        if refusal(cells).is_none() && self.variants.len() < MOST_VARIANTS {
            let tags = kinds.iter().positions(|kind| kind.is_some_and(|kind| kind.is_tag));
            let tags = tags.map(|at| (at, cells[at].text.to_string())).collect();
            self.variants.push(Variant { tags, kinds });
            self.width = Some(cells.len());
        }
        attempt(cells)
    }
}

#[inline(always)]
pub(super) fn dressed(mut cell: Cell<'_>, kind: Option<Kind>) -> Cell<'_> {
    if let Some(kind) = kind {
        cell.guise = kind.guise_of(&cell);
    }
    cell
}

fn dress(cells: &mut [Cell<'_>], kinds: &[Option<Kind>]) {
    for (cell, kind) in cells.iter_mut().zip(kinds) {
        cell.guise = kind.map_or(Guise::Unknown, |kind| kind.guise_of(cell));
    }
}

/// Finds the kind of each column whose type is particular, and leaves the cells in those guises.
pub(super) fn learn<'a>(cells: &mut [Cell<'a>], refusal: Refusal<'_, 'a>) -> Vec<Option<Kind>> {
    let mut kinds = vec![None; cells.len()];
    // A column is reached only once those that the type takes before it are right.
    while cells.len() <= MOST_COLUMNS && has_more_to_learn(cells, &kinds, refusal) {
        let known = kinds.iter().flatten().count();
        for (at, kind) in kinds.iter_mut().enumerate() {
            *kind = kind.or_else(|| Kind::ask(cells, at, refusal));
        }
        if kinds.iter().flatten().count() == known {
            break;
        }
    }
    kinds
}

fn has_more_to_learn<'a>(
    cells: &mut [Cell<'a>],
    kinds: &[Option<Kind>],
    refusal: Refusal<'_, 'a>,
) -> bool {
    let unknown = cells.iter_mut().zip(kinds).filter(|(_, kind)| kind.is_none());
    unknown.for_each(|(cell, _)| cell.guise = Guise::List);
    let is_refused = refusal(cells).is_some();
    dress(cells, kinds);
    is_refused
}

impl Kind {
    /// Leaves the cell in the guise that was found.
    fn ask<'a>(cells: &mut [Cell<'a>], at: usize, refusal: Refusal<'_, 'a>) -> Option<Self> {
        let mut offer = |guise| {
            cells[at].guise = guise;
            let cause = refusal(cells);
            cells[at].guise = Guise::Unknown;
            cause
        };
        let Some(Cause::GivenList(expected)) = offer(Guise::List) else { return None };
        let is_optional = offer(Guise::Null) != Some(Cause::GivenNull);
        let kind = Self {
            guise: guise_for(&expected),
            is_optional,
            is_tag: expected == "variant identifier",
        };
        cells[at].guise = kind.guise_of(&cells[at]);
        Some(kind)
    }

    #[inline]
    fn guise_of(self, cell: &Cell<'_>) -> Guise {
        let is_value = || {
            self.guise == Guise::Text
                || cell.text.parse::<f64>().is_ok()
                || cell.text.parse::<bool>().is_ok()
        };
        match cell.null {
            Null::No => self.guise,
            Null::Yes if self.is_optional => Guise::Null,
            Null::UnlessText if self.is_optional && !is_value() => Guise::Null,
            // The type is left to refuse it, or to make a flattened `Option` of it `None`.
            Null::Yes => Guise::Text,
            Null::UnlessText => self.guise,
        }
    }
}

/// `expected` is how a type describes itself in serde's errors.
fn guise_for(expected: &str) -> Guise {
    match expected.trim_start_matches("a nonzero ") {
        "a string" | "a borrowed string" | "a character" | "string or map" => Guise::Text,
        "a boolean" => Guise::Bool,
        "f32" => Guise::F32,
        "f64" => Guise::F64,
        "u8" | "u16" | "u32" | "u64" | "usize" | "i8" | "i16" | "i32" | "i64" | "isize" => {
            Guise::Integer
        }
        other => Spelling::described_as(other).map_or(Guise::Unknown, Guise::Date),
    }
}
