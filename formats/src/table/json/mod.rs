//! Turns one line of JSON into the user's type: whole, or as cells if columns are named.

mod columns;
mod folders;
mod repair;

use itertools::Itertools;
use serde::de::DeserializeOwned;

use self::columns::Columns;
use self::folders::{FolderField, WithFolders};
use super::value::{Kinds, date};
use super::wanted::{Asked, Wanted};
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
}

impl JsonLines {
    /// A column that is named must be in one of the first `searched` objects.
    pub fn new(text: Text<'_>, wanted: &Wanted, searched: usize) -> Result<Self, Trouble> {
        let folders = Folder::above(&text.entry.name);
        let notation = text.options.notation.clone();
        let mut lines = Self { columns: None, folder_fields: Vec::new(), notation };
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

    #[inline]
    pub fn parse<T: DeserializeOwned>(
        &self,
        line: &str,
        kinds: &mut Kinds,
    ) -> Result<T, Box<Fault>> {
        let Some(columns) = &self.columns else {
            return repair::parse(line, &self.notation, |line| self.parse_whole(line));
        };
        repair::parse(line, &self.notation, |line| columns.parse(line, &self.notation, kinds))?
    }

    #[inline]
    fn parse_whole<T: DeserializeOwned>(&self, line: &str) -> serde_json::Result<T> {
        if self.folder_fields.is_empty() {
            return serde_json::from_str(line);
        }
        let mut json = serde_json::Deserializer::from_str(line);
        let value =
            T::deserialize(WithFolders::new(&mut json, &self.folder_fields, &self.notation))?;
        json.end().map(|()| value)
    }
}
