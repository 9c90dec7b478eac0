//! Writes made-up records and reads them back, to refuse a type whose two halves of serde disagree.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_store::Digest;

use super::file::{FileWriter, Rows};
use super::layout::Layout;
use super::shred::shred;
use crate::caller::plain_thread;
use crate::input::layout::WHOLE;
use crate::options::Options;
use crate::source::Entry;
use crate::table::parquet;
use crate::table::wanted::Wanted;
use crate::trouble::Trouble;

pub fn try_out<T: Serialize + DeserializeOwned>(
    layout: &Arc<Layout>,
    samples: &[T],
) -> Result<(), String> {
    let mut rows = Rows::new(Arc::clone(layout));
    // A made-up value that is refused, such as a time with nanoseconds, says nothing of real ones.
    if samples.iter().any(|sample| shred(sample, &layout.record, 0, &mut rows.columns).is_err()) {
        return Ok(());
    }
    rows.len = samples.len();
    let refusal = |reason: &dyn ToString| {
        format!(
            "its type would not read back ({}); make its `Serialize` and `Deserialize` agree",
            reason.to_string()
        )
    };
    let mut reader = reopened(rows, &Wanted::of::<T>(&[])).map_err(|trouble| refusal(&trouble))?;
    for sample in samples {
        reader.advance().map_err(|trouble| refusal(&trouble))?;
        let copy: T = reader.record().map_err(|fault| refusal(&fault))?;
        if Digest::of_value(&copy).ok() != Digest::of_value(sample).ok() {
            return Err(refusal(&"a value changed"));
        }
    }
    Ok(())
}

fn reopened(mut rows: Rows, wanted: &Wanted) -> Result<parquet::Rows, Trouble> {
    let mut bytes = Vec::new();
    let mut writer = FileWriter::new(&rows.layout, None, &mut bytes)?;
    writer.write_group(&mut rows)?;
    writer.finish()?;
    let (entry, caller) = (Entry::in_memory(String::new(), bytes.into()), plain_thread());
    let table = parquet::Table::find(&entry, &Options::default(), wanted, &caller)?;
    parquet::Rows::open(table, &entry, WHOLE, &caller)
}
