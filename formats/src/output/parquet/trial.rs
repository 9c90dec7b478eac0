//! Writes a few records and reads them back, to refuse a type whose two halves of serde disagree.

use std::sync::Arc;
use std::{mem, slice};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_store::Digest;

use super::column::Omission;
use super::file::{FileWriter, HeldRows};
use super::layout::Layout;
use super::shred::shred;
use crate::caller::plain_thread;
use crate::input::layout::WHOLE;
use crate::options::Options;
use crate::source::Entry;
use crate::table::parquet;
use crate::table::wanted::Wanted;
use crate::trouble::Trouble;

/// Checks a type by its made-up values.
pub fn try_samples<T: Serialize + DeserializeOwned>(
    layout: &Arc<Layout>,
    samples: &[T],
) -> Result<(), String> {
    let digest = |value: &T| Digest::of_value(value).ok();
    let changes = |copy: &T, sample: &T| digest(copy) != digest(sample);
    read_back(layout, samples, &changes).map_err(|reason| {
        format!(
            "its type would not read back ({reason}); make its `Serialize` and `Deserialize` agree"
        )
    })
}

/// Checks a record that is the first to leave out one of its fields.
pub fn try_omissions<T: Serialize + DeserializeOwned>(
    rows: &mut HeldRows,
    record: &T,
) -> Result<(), String> {
    let untried = rows.columns.iter_mut().filter(|column| column.omission == Omission::Untried);
    if untried.map(|column| column.omission = Omission::Tried).count() == 0 {
        return Ok(());
    }
    read_back(&rows.layout, slice::from_ref(record), &|_, _| false).map_err(|reason| {
        format!("it would not read back ({reason}), or give the field that is left out `#[serde(default)]`")
    })
}

fn read_back<T: Serialize + DeserializeOwned>(
    layout: &Arc<Layout>,
    records: &[T],
    changes: &dyn Fn(&T, &T) -> bool,
) -> Result<(), String> {
    let mut rows = HeldRows::new(Arc::clone(layout));
    // A made-up value that is refused, such as a time with nanoseconds, says nothing of real ones.
    if records.iter().any(|record| shred(record, &layout.record, 0, &mut rows.columns).is_err()) {
        return Ok(());
    }
    rows.len = records.len();
    let mut reader =
        reopened(rows, &Wanted::of::<T>(&[])).map_err(|trouble| trouble.to_string())?;
    for record in records {
        reader.advance().map_err(|trouble| trouble.to_string())?;
        if changes(&reader.record().map_err(|fault| fault.to_string())?, record) {
            return Err("a value changed".into());
        }
    }
    Ok(())
}

fn reopened(mut rows: HeldRows, wanted: &Wanted) -> Result<parquet::Rows, Trouble> {
    let mut writer = FileWriter::new(&rows.layout, None, Vec::new())?;
    writer.write_group(&mut rows)?;
    writer.finish()?;
    let bytes = mem::take(writer.out());
    let (entry, caller) = (Entry::in_memory(String::new(), bytes.into()), plain_thread());
    let table = parquet::Table::find(&entry, &Options::default(), wanted, &caller)?;
    parquet::Rows::open(table, &entry, WHOLE, &caller)
}
