//! Turns one line of JSON into the user's type: whole, or as cells if columns are named.

mod columns;
mod folders;
mod repair;

use itertools::Itertools;
use serde::{Deserialize, Deserializer};

use self::columns::Columns;
use self::folders::{FolderField, WithFolders};
use super::lending::{Family, Scratch};
use super::value::{Buffering, date};
use super::wanted::{Asked, Wanted};
use crate::condition::{CellTest, beside_folders};
use crate::folders::Folder;
use crate::options::Notation;
use crate::text::Text;
use crate::trouble::{Fault, Trouble};

/// How the lines of one file are read.
pub struct JsonLines {
    columns: Option<Columns>,
    /// The fields that the file's folders give, where a record lacks them.
    folder_fields: Vec<FolderField>,
    notation: Notation,
    /// The conditions on its records, and their fields.
    tests: Vec<CellTest>,
    tested: Columns,
}

impl JsonLines {
    /// A column that is named must be in one of the first `searched` objects.
    pub fn new(text: Text<'_>, wanted: &Wanted, searched: usize) -> Result<Self, Trouble> {
        let folders = Folder::above(&text.entry.name);
        let notation = text.options.notation.clone();
        let tests = beside_folders(text.options, &folders).map(CellTest::new);
        let tests: Vec<_> = tests.try_collect().map_err(Trouble::Table)?;
        let names = tests.iter().map(|test| test.column.clone()).collect_vec();
        let tested = Columns::new(&names, &[], Buffering::None);
        if !tests.is_empty() {
            tested.check(text, searched)?;
        }
        let mut lines = Self { columns: None, folder_fields: Vec::new(), notation, tests, tested };
        match &wanted.asked {
            Asked::Columns(names) => {
                let columns = Columns::new(names, &folders, wanted.buffering);
                columns.check(text, searched)?;
                lines.columns = Some(columns);
            }
            Asked::Fields(fields) => {
                lines.folder_fields.extend(fields.iter().filter_map(|field| {
                    let names = field.names.iter().map(|&name| name.to_owned()).collect();
                    Some(FolderField { names, value: field.folder(&folders)?.value.clone() })
                }))
            }
            _ => lines.folder_fields.extend(folders.iter().unique_by(|it| &it.column).filter_map(
                |folder| {
                    let names = vec![wanted.field_beside_flattened(folder)?];
                    Some(FolderField { names, value: folder.value.clone() })
                },
            )),
        }
        let mut formats = lines.notation.date_formats.iter().filter(|_| lines.columns.is_none());
        // A date is respelt only once the type has refused it.
        if let Some(format) = formats.find(|format| date::is_mistaken_for_iso(format)) {
            return Err(Trouble::File(format!(
                "a date written as {format:?} would be taken for an ISO date; \
                 name the fields to read with `Files::columns`"
            )));
        }
        Ok(lines)
    }

    pub fn has_folder_for(&self, field: &str) -> bool {
        self.folder_fields.iter().any(|folder| folder.names[0] == field)
    }

    /// Whether a line meets the conditions.
    #[inline]
    pub fn passes(&self, line: &str) -> Result<bool, Box<Fault>> {
        Ok(self.tests.is_empty() || self.tested.pass(&self.tests, line, &self.notation)?)
    }

    #[inline]
    pub fn parse<'a, F: Family>(
        &'a self,
        line: &'a str,
        scratch: &'a mut Scratch,
    ) -> Result<F::Record<'a>, Box<Fault>> {
        match &self.columns {
            Some(columns) => columns.parse(line, &self.notation, scratch),
            None => self.parse_whole(line).or_else(|error| self.mend::<F>(line, error, scratch)),
        }
    }

    /// Reads a line that has been refused from a respelt copy. That also serves a `&str`, which cannot
    /// borrow a string with escapes from the line itself.
    #[cold]
    fn mend<'a, F: Family>(
        &'a self,
        line: &str,
        error: serde_json::Error,
        scratch: &'a mut Scratch,
    ) -> Result<F::Record<'a>, Box<Fault>> {
        let is_escaped =
            |error: &serde_json::Error| error.to_string().contains("a borrowed string");
        let mut attempt = |text: &str| match self.parse_whole(text) {
            Ok(record) => {
                Ok(F::detach(record).map_or_else(|| Mended::Line(text.into()), Mended::Record))
            }
            Err(error) if text.contains('\\') && is_escaped(&error) => {
                let value = serde_json::from_str(text)?;
                self.deserialize::<F::Record<'_>, _>(&value)?;
                Ok(Mended::Value(value))
            }
            Err(error) => Err(error),
        };
        let first = if is_escaped(&error) { attempt(line) } else { Err(error) };
        let again =
            match first.or_else(|it| repair::repair(line, it, &self.notation, &mut attempt))? {
                Mended::Record(record) => return Ok(record),
                Mended::Line(line) => {
                    scratch.line = line;
                    self.parse_whole(&scratch.line)
                }
                Mended::Value(value) => {
                    scratch.value = value;
                    self.deserialize(&scratch.value)
                }
            };
        again.map_err(|error| Fault::new(error.to_string()))
    }

    #[inline]
    fn parse_whole<'a, T: Deserialize<'a>>(&'a self, line: &'a str) -> serde_json::Result<T> {
        let mut json = serde_json::Deserializer::from_str(line);
        let value = self.deserialize(&mut json)?;
        json.end().map(|()| value)
    }

    #[inline]
    fn deserialize<'a, T: Deserialize<'a>, D: Deserializer<'a>>(
        &'a self,
        json: D,
    ) -> Result<T, D::Error> {
        match self.folder_fields.is_empty() {
            true => T::deserialize(json),
            false => T::deserialize(WithFolders::new(json, &self.folder_fields, &self.notation)),
        }
    }
}

/// A record, or what one can borrow from.
enum Mended<T> {
    Record(T),
    Line(String),
    Value(serde_json::Value),
}
