//! Builds the user's type from a record's cells, which are text whatever the format.

mod buffered;
mod cell;
pub mod date;
mod misfit;
pub mod number;
mod record;

use serde::de::DeserializeOwned;

pub use self::buffered::{Buffering, Kinds};
pub use self::cell::{Cell, Null};
pub use self::misfit::Misfit;
use self::record::Cells;
pub use self::record::{Column, Origin};

/// The columns of one file that a record is made of.
pub struct Layout {
    pub columns: Vec<Column>,
    pub has_header: bool,
    pub buffering: Buffering,
}

impl Layout {
    /// `cell` gives the cell with an index of `columns`. `kinds` is kept from record to record.
    #[inline]
    pub fn build<'a, T: DeserializeOwned>(
        &'a self,
        kinds: &mut Kinds,
        cell: impl Fn(usize) -> Cell<'a>,
    ) -> Result<T, Misfit> {
        if self.buffering == Buffering::None
            && let Ok(value) = T::deserialize(Cells::new(&self.columns, self.has_header, &cell))
        {
            return Ok(value);
        }
        self.build_with_care(kinds, (0..self.columns.len()).map(cell).collect())
    }

    #[inline(never)]
    fn build_with_care<T: DeserializeOwned>(
        &self,
        kinds: &mut Kinds,
        mut cells: Vec<Cell<'_>>,
    ) -> Result<T, Misfit> {
        let attempt = |cells: &[Cell<'_>]| self.attempt::<T>(&self.columns, cells);
        let outcome = match self.buffering {
            Buffering::None => attempt(&cells),
            buffering => kinds.build(buffering, &mut cells, attempt),
        };
        outcome.or_else(|misfit| self.mend(cells, misfit))
    }

    fn attempt<T: DeserializeOwned>(
        &self,
        columns: &[Column],
        cells: &[Cell<'_>],
    ) -> Result<T, Misfit> {
        let outcome =
            T::deserialize(Cells::new(columns, self.has_header, &|at| cells[at].borrowed()));
        match (outcome, cells) {
            // A decimal asks for anything, and was offered a map or a list.
            (Err(misfit), [only]) if misfit.is_of_whole_record() => {
                T::deserialize(only).map_err(|misfit| misfit.in_cell(0))
            }
            (outcome, _) => outcome,
        }
    }

    /// Tries what else a refused cell may mean. Nothing here changes a record that was accepted.
    #[cold]
    fn mend<T: DeserializeOwned>(
        &self,
        mut cells: Vec<Cell<'_>>,
        mut misfit: Misfit,
    ) -> Result<T, Misfit> {
        let mut columns = self.columns.clone();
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

/// Whether two column names differ only in letter case, or in spaces round them.
pub fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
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
