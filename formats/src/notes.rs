//! What a folder of CSV parts tells its reader, where the parts alone would be misread.
//!
//! Each note is an empty hidden file, so a program that joins all of a folder's files sees none.
//! Folders outlive releases: the names never change, and unknown ones are passed over.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::folders::{self, Folder};
use crate::options::Options;

pub const PREFIX: &str = ".tindra-csv-";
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
}

impl Notes {
    /// Whether this is a file that the notes of its folder are about.
    pub fn are_about(file: &Path) -> bool {
        let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        part_format(name) == Some("csv")
    }

    /// A folder that cannot be listed has none.
    pub fn read(folder: &Path) -> Self {
        let mut notes = Self::default();
        for child in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = child.file_name();
            let Some(note) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)) else {
                continue;
            };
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

    pub fn write(&self, folder: &Path) -> io::Result<()> {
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
        let create = |note| File::create(folder.join(format!("{PREFIX}{note}"))).map(drop);
        notes.into_iter().flatten().try_for_each(create)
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

/// `csv` for `part-00012.csv` and `part-00012.csv.gz`. `None` if no writer gives a file this name.
pub fn part_format(name: &str) -> Option<&str> {
    let (number, extension) = name.strip_prefix("part-")?.split_once('.')?;
    let format = extension.trim_end_matches(".gz").trim_end_matches(".zst");
    (number.parse::<u64>().is_ok() && ["txt", "csv", "jsonl"].contains(&format)).then_some(format)
}
