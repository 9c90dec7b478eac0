//! Builds the user's type from a record's cells, which are text whatever the format.

mod buffered;
mod cell;
pub mod date;
pub mod known;
mod misfit;
pub mod number;
mod record;
pub mod scaled;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;

pub use self::buffered::{Buffering, Kinds};
pub use self::cell::{Cell, Null};
pub use self::misfit::{Cause, Misfit};
use self::record::{Cells, InOrder};
pub use self::record::{Column, Origin};

/// After this many cells have been mended in turn, the rest are at once, so that time stays linear.
const SINGLE_MENDS: usize = 200;

/// The columns of one file that a record is made of.
pub struct Layout {
    pub columns: Vec<Column>,
    pub has_header: bool,
    pub buffering: Buffering,
    /// How many columns at the end are from folders, and only for a flattened struct that names one.
    pub offered: usize,
    /// Whether the columns are exactly the fields of a struct that can take them in order.
    pub is_in_order: bool,
}

impl Layout {
    pub fn new(columns: Vec<Column>, has_header: bool, buffering: Buffering) -> Self {
        Self { columns, has_header, buffering, offered: 0, is_in_order: false }
    }

    /// `cell` gives the cell with an index of `columns`. `kinds` is kept from record to record.
    #[inline]
    pub fn build<'a, T: Deserialize<'a>>(
        &'a self,
        kinds: &mut Kinds,
        cell: impl Fn(usize) -> Cell<'a>,
    ) -> Result<T, Misfit> {
        let built = match (self.buffering, kinds.of_every_record()) {
            _ if self.is_in_order => T::deserialize(SeqAccessDeserializer::new(InOrder(
                Cells::new(&self.columns, true, &cell),
            )))
            .ok(),
            (Buffering::None, _) => {
                T::deserialize(Cells::new(&self.columns, self.has_header, &cell)).ok()
            }
            (_, Some(known)) => {
                let columns = &self.columns[..known.len()];
                let dressed = inlined(
                    #[inline(always)]
                    |at: usize| buffered::dressed(cell(at), known[at]),
                );
                T::deserialize(Cells::new(columns, self.has_header, &dressed)).ok()
            }
            (_, None) => None,
        };
        if let Some(value) = built {
            return Ok(value);
        }
        self.build_with_care(kinds, (0..self.columns.len()).map(cell).collect())
    }

    #[inline(never)]
    fn build_with_care<'a, T: Deserialize<'a>>(
        &self,
        kinds: &mut Kinds,
        mut cells: Vec<Cell<'a>>,
    ) -> Result<T, Misfit> {
        if self.offered > 0 {
            cells.truncate(kinds.width.unwrap_or_else(|| self.width_taken::<T>(&cells)));
        }
        let attempt = |cells: &[Cell<'a>]| self.attempt::<T>(&self.columns[..cells.len()], cells);
        let outcome = match self.buffering {
            Buffering::None => attempt(&cells),
            Buffering::Flattened | Buffering::Enum => kinds.build(&mut cells, attempt),
        };
        outcome.or_else(|misfit| self.mend(cells, misfit))
    }

    /// Leaves out the columns on offer unless `T` names one. A flattened map would take any.
    fn width_taken<'a, T: Deserialize<'a>>(&self, cells: &[Cell<'a>]) -> usize {
        let own = cells.len() - self.offered;
        let takes_offered = |columns: &[Column]| {
            let refusal =
                |cells: &[Cell<'a>]| misfit::cause_of(|| self.attempt::<T>(columns, cells));
            let kinds = buffered::learn(&mut cells[..columns.len()].to_vec(), &refusal);
            kinds[own..].iter().any(Option::is_some)
        };
        let mut with_stranger = self.columns[..=own].to_vec();
        with_stranger[own].name = "\0".into();
        if takes_offered(&self.columns) && !takes_offered(&with_stranger) {
            cells.len()
        } else {
            own
        }
    }

    fn attempt<'a, T: Deserialize<'a>>(
        &self,
        columns: &[Column],
        cells: &[Cell<'a>],
    ) -> Result<T, Misfit> {
        let outcome = T::deserialize(Cells::new(columns, self.has_header, &|at| cells[at].clone()));
        match (outcome, cells) {
            // A decimal asks for anything, and was offered a map or a list.
            (Err(misfit), [only])
                if misfit.is_of_whole_record() && self.buffering != Buffering::Flattened =>
            {
                T::deserialize(only).map_err(|misfit| misfit.in_cell(0))
            }
            (outcome, _) => outcome,
        }
    }

    /// Tries what else a refused cell may mean. Nothing here changes a record that was accepted.
    #[cold]
    fn mend<'a, T: Deserialize<'a>>(
        &self,
        mut cells: Vec<Cell<'a>>,
        mut misfit: Misfit,
    ) -> Result<T, Misfit> {
        let mut columns = self.columns[..cells.len()].to_vec();
        let mut indexes: Vec<_> = (0..cells.len()).collect();
        // Each refusal so far, with its cell as it was written.
        let mut refusals: Vec<Misfit> = Vec::new();
        loop {
            let Some(at) = misfit.cell() else {
                // A cell may have been taken away whose field has no default after all.
                let cause = refusals.into_iter().filter_map(|refusal| {
                    let index = refusal.cell().filter(|index| !indexes.contains(index))?;
                    Some((!misfit.misses(&self.columns[index].path), refusal))
                });
                let cause = cause.min_by_key(|(is_another_field, _)| *is_another_field);
                return Err(cause.map_or(misfit, |(_, refusal)| refusal));
            };
            let earlier = refusals.iter().position(|earlier| earlier.cell() == Some(indexes[at]));
            let refusal = match earlier {
                Some(earlier) => refusals.swap_remove(earlier),
                None => cells[at].explain(misfit).at_cell(indexes[at]),
            };
            if let Some(other) = cells[at].other_reading() {
                cells[at] = other;
                if refusals.len() >= SINGLE_MENDS {
                    for cell in &mut cells[at + 1..] {
                        *cell = cell.other_reading().unwrap_or_else(|| cell.clone());
                    }
                }
            } else if cells[at].null == Null::Yes && !columns[at].path.is_empty() {
                // The field may have a default, as one with `skip_serializing_if` does.
                columns.remove(at);
                cells.remove(at);
                indexes.remove(at);
            } else {
                return Err(refusal);
            }
            refusals.push(refusal);
            misfit = match self.attempt(&columns, &cells) {
                Ok(value) => return Ok(value),
                Err(misfit) => misfit,
            };
        }
    }
}

/// Only as an argument can a closure be given an attribute.
fn inlined<F>(closure: F) -> F {
    closure
}

/// Whether two column names differ only in letter case, or in spaces round them.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (trim(a), trim(b));
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    // Through upper case, so that `ß` meets `SS` and both sigmas meet.
    a.chars().flat_map(char::to_uppercase).eq(b.chars().flat_map(char::to_uppercase))
}

/// As `str::trim`, but quick when there is nothing to do.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => trim_fully(text),
    }
}

#[inline(never)]
fn trim_fully(text: &str) -> &str {
    text.trim()
}
