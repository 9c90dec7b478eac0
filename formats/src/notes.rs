//! What a folder of CSV parts tells its reader, where the parts alone would be misread.
//!
//! Each note is an empty hidden file, so a program that joins all of a folder's files sees none.
//! Folders outlive releases: the names never change, and unknown ones are passed over.

use serde::{Deserialize, Serialize};

use crate::folders::{self, Folder};
use crate::listing::tables::TableFormat;
use crate::names;
use crate::options::Options;

const CSV: &str = "csv-";
const NO_HEADER: &str = "no-header";
const EMPTY_AS_TEXT: &str = "empty-as-text";
const SEPARATOR: &str = "separator";
const NULL_MARKER: &str = "null";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    pub no_header: bool,
    pub empty_as_text: bool,
    pub separator: Option<char>,
    pub null_marker: Option<String>,
    /// The kind of table that the file was found in. That is told by the table's log, and not by a note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableFormat>,
}

impl Notes {
    /// Whether the file with this name is one that the notes of its folder are about.
    pub fn are_about(name: &str) -> bool {
        names::parse_part(name).is_some_and(|part| part.format == "csv")
    }

    /// Whether the file with this name is a note.
    pub fn is_one(name: &str) -> bool {
        names::is_of_kind(name, CSV)
    }

    /// Those for the file with this name, from the names of the files beside it.
    pub fn among<'a>(name: &str, beside: impl IntoIterator<Item = &'a str>) -> Self {
        let mut notes = Self::default();
        let Some(part) = names::parse_part(name).filter(|_| Self::are_about(name)) else {
            return notes;
        };
        let prefix = names::hidden(part.job, CSV);
        for note in beside.into_iter().filter_map(|other| other.strip_prefix(&prefix)) {
            notes.no_header |= note == NO_HEADER;
            notes.empty_as_text |= note == EMPTY_AS_TEXT;
            match Folder::parse(note) {
                Some(Folder { column, value }) if column == SEPARATOR => {
                    notes.separator = value.and_then(|value| value.parse().ok());
                }
                Some(Folder { column, value }) if column == NULL_MARKER => {
                    notes.null_marker = value;
                }
                _ => {}
            }
        }
        notes
    }

    /// The names of the files that tell these, for the parts of `job`.
    pub fn names(&self, job: &str) -> Vec<String> {
        let setting = |name, value: &str| {
            let mut note = String::new();
            folders::push_name(&mut note, name, Some(value));
            note
        };
        let notes = [
            self.no_header.then(|| NO_HEADER.to_owned()),
            self.empty_as_text.then(|| EMPTY_AS_TEXT.to_owned()),
            self.separator.map(|separator| setting(SEPARATOR, &separator.to_string())),
            self.null_marker.as_ref().map(|marker| setting(NULL_MARKER, marker)),
        ];
        notes.into_iter().flatten().map(|note| names::hidden(job, CSV) + &note).collect()
    }

    /// `options`, with what the notes say of cells.
    pub fn amend(&self, options: &Options) -> Options {
        let mut options = options.clone();
        options.separator = options.separator.or(self.separator);
        options.notation.empty_as_text |= self.empty_as_text;
        let empty = self.empty_as_text.then(String::new);
        options.notation.null_markers.extend(self.null_marker.clone().or(empty));
        options
    }
}
