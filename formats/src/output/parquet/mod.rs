//! Writes records as Parquet, and refuses those that would read back as something else.

mod column;
mod file;
mod files;
mod layout;
mod outline;
mod shred;
mod trial;

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_lineage::Failure;
use tindra_store::Shape;

use self::file::HeldRows;
use self::files::TaskFiles;
use self::layout::{Form, Layout};
use self::outline::{Enums, Kind, Outline};
use self::shred::shred;
use super::flatten::Flat;
use super::keys::name_folder;
use super::{Attempts, Written};
use crate::caller::Caller;
use crate::trouble::short_type_name;

/// Its cells are columns, which only a record can tell.
const ROW: &str = "tindra::files::row::Row";

pub struct ParquetWriter<T> {
    /// `None` for a `Row`.
    layout: Option<Arc<Layout>>,
    record: PhantomData<fn(T)>,
}

impl<T: Serialize + DeserializeOwned> ParquetWriter<T> {
    /// Works out the columns of `T`, or says why it has none.
    pub fn new() -> Result<Self, String> {
        if type_name::<T>() == ROW {
            return Ok(Self { layout: None, record: PhantomData });
        }
        let refusal = |reason: String| {
            format!("cannot write {} as Parquet: {reason}", short_type_name(type_name::<T>()))
        };
        let Shape { samples, .. } = Shape::<T>::find().ok_or_else(|| {
            refusal(
                "serde does not tell its columns, as happens with `flatten`, `tag` and `untagged`, and \
                 with a field that takes only some values; map it to a type without those, or write JSON Lines"
                    .into(),
            )
        })?;
        let (mut outline, mut enums) = (Outline::default(), Enums::new());
        for sample in &samples {
            outline.add(sample, &mut enums).map_err(|reason| refusal(reason.to_string()))?;
        }
        let layout = Arc::new(Layout::new(&outline, &enums).map_err(refusal)?);
        trial::try_samples(&layout, &samples).map_err(refusal)?;
        Ok(Self { layout: Some(layout), record: PhantomData })
    }

    pub fn write(
        &self,
        attempts: &Attempts,
        records: impl Iterator<Item = T>,
        caller: &Caller,
    ) -> Written {
        let mut records = records.peekable();
        let Some(mut files) = self.files(attempts, records.peek(), caller)? else {
            return attempts.part_of([], 0, Default::default(), caller);
        };
        let only = files.file_in("")?;
        for record in records {
            files.add(only, &|rows| self.add(&record, rows))?;
        }
        files.finish()
    }

    /// As [`write`](Self::write), with a file for each key.
    pub fn write_by_key<K: Serialize>(
        &self,
        attempts: &Attempts,
        columns: &[String],
        pairs: impl Iterator<Item = (K, T)>,
        caller: &Caller,
    ) -> Written {
        let mut pairs = pairs.peekable();
        let Some(mut files) = self.files(attempts, pairs.peek().map(|(_, value)| value), caller)?
        else {
            return attempts.part_of([], 0, Default::default(), caller);
        };
        let (mut flat, mut folder) = (Flat::default(), String::new());
        for (key, value) in pairs {
            let named = flat.fill(&key).and_then(|()| name_folder(columns, &flat, &mut folder));
            named.map_err(|reason| attempts.output.refusal(&reason))?;
            let file = files.file_in(&folder)?;
            files.add(file, &|rows| self.add(&value, rows))?;
        }
        files.finish()
    }

    /// `None` if there is nothing to tell the columns by.
    fn files<'a>(
        &self,
        attempts: &'a Attempts,
        first: Option<&T>,
        caller: &'a Caller,
    ) -> Result<Option<TaskFiles<'a>>, Box<Failure>> {
        let of_row = |row: &T| {
            let mut cells = Flat::default();
            cells.fill(row)?;
            let fields = cells.keys().map(|name| (name.to_owned(), Outline::Leaf(Kind::Text)));
            Layout::new(&Outline::Struct(fields.collect()), &Enums::new()).map(Arc::new)
        };
        let layout = self.layout.clone().map(Ok).or_else(|| first.map(of_row)).transpose();
        let layout = layout.map_err(|reason| attempts.output.refusal(&reason))?;
        Ok(layout.map(|layout| TaskFiles::new(attempts, layout, caller)))
    }

    fn add(&self, record: &T, rows: &mut HeldRows) -> Result<(), String> {
        if self.layout.is_some() {
            shred(record, &rows.layout.record, 0, &mut rows.columns)
                .map_err(|it| it.to_string())?;
            return trial::try_omissions(rows, record);
        }
        let mut cells = Flat::default();
        cells.fill(record)?;
        add_row(&cells, rows)
    }
}

fn add_row(cells: &Flat, rows: &mut HeldRows) -> Result<(), String> {
    let differs = || "the rows have different columns; read them into a struct first".to_owned();
    let Form::Fields(fields) = &rows.layout.record.form else { return Err(differs()) };
    let names = Vec::from_iter(cells.keys());
    if names.len() != fields.len() {
        return Err(differs());
    }
    for (position, (name, node)) in fields.iter().enumerate() {
        // Nearly always, it is in the same place as in the first row.
        let mut places = [position].into_iter().chain(0..names.len());
        let found = places.find(|&at| names[at] == name).ok_or_else(differs)?;
        shred(cells.cell(found).text, node, 0, &mut rows.columns).map_err(|it| it.to_string())?;
    }
    Ok(())
}
