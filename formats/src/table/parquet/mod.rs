//! Turns the rows of a Parquet file into the user's type.
//!
//! The `parquet` crate decodes the footer and the pages. The columns that are asked for become
//! arrays, a batch of rows at a time, and serde is given one position of those.

mod array;
mod decoder;
mod dictionary;
mod filter;
mod footer;
mod pages;
mod projection;
mod render;
mod rows;
mod schema;
mod slot;
mod value;
mod values;
mod vetting;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use itertools::Itertools;
use parquet::errors::ParquetError;

use self::filter::Filter;
use self::footer::{Footer, RowGroup};
use self::projection::Projection;
pub use self::rows::Rows;
use self::schema::Node;
use super::wanted::Wanted;
use crate::caller::Caller;
use crate::condition::beside_folders;
use crate::folders::Folder;
use crate::options::{Notation, Options};
use crate::source::Entry;
use crate::trouble::{Trouble, shorten};

/// A footer with this key says that the file's one column is the whole record.
pub const SINGLE_VALUE: &str = "tindra:single-value";
/// An enum with data is a struct, in which this field names the variant.
pub const VARIANT: &str = "_variant";
/// Writers give this scale to a decimal type that has none of its own, as Spark does.
pub const DECIMAL_PLACES: u32 = 18;
/// The digits that an `i64` and an `i128` always hold.
pub const NARROW_DIGITS: u32 = 18;
pub const WIDE_DIGITS: u32 = 38;

/// What is read of one file.
pub struct Table {
    projection: Projection,
    filters: Vec<Filter>,
    /// The columns that only the filters need.
    tested: Vec<Arc<Node>>,
    /// Those that the filters may find rows in.
    groups: Vec<RowGroup>,
    notation: Arc<Notation>,
}

impl Table {
    pub fn find(
        entry: &Entry,
        options: &Options,
        wanted: &Wanted,
        caller: &Caller,
    ) -> Result<Arc<Self>, Trouble> {
        let (footer, folders) = (Footer::read(entry, caller)?, Folder::above(&entry.name));
        let columns = schema::columns(footer.schema())?;
        let projection = Projection::new(&columns, wanted, &folders, footer.has_key(SINGLE_VALUE))?;
        let (mut filters, mut tested) = (Vec::new(), Vec::new());
        for condition in beside_folders(options, &folders) {
            let column = projection::named(&columns, &condition.column)?;
            let is_same = |other: &Arc<Node>| other.is_leaf() && other.path == column.path;
            let read = &projection.record.children;
            let position = read.iter().chain(&tested).position(is_same).unwrap_or_else(|| {
                tested.push(Arc::clone(column));
                read.len() + tested.len() - 1
            });
            filters.push(Filter::new(condition, column, position).map_err(Trouble::Table)?);
        }
        let leaves = tested.iter().chain([&projection.record]).flat_map(|node| node.leaves());
        let groups = footer.row_groups(&leaves.collect_vec(), &filters)?;
        let notation = Arc::new(options.notation.clone());
        Ok(Arc::new(Self { projection, filters, tested, groups, notation }))
    }

    /// Those of the columns that are read, as the record type knows them.
    pub fn names(&self) -> Vec<String> {
        self.projection.record.children.iter().map(|column| column.name.clone()).collect()
    }
}

fn damaged(what: impl ToString) -> Trouble {
    let what = shorten(&what.to_string(), 200).replace(char::is_control, " ");
    Trouble::File(format!("the Parquet file is damaged or cut short ({what}); get a whole copy"))
}

/// Calls the `parquet` crate, which panics on some damage.
fn decoding<R>(decode: impl FnOnce() -> Result<R, ParquetError>) -> Result<R, Trouble> {
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    outcome.map_err(|_| damaged("its contents make no sense"))?.map_err(|error| match error {
        ParquetError::NYI(what) => {
            Trouble::File(format!("the file cannot be read ({what}); write it again without that"))
        }
        error => damaged(error),
    })
}
