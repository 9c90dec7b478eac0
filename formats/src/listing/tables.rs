//! Tells the folders of table formats, whose files alone give wrong rows: their log says which are current.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableFormat {
    Delta,
    Iceberg,
    Hudi,
}

/// The folders that hold a table's log.
pub const LOGS: [(&str, TableFormat); 3] = [
    ("_delta_log", TableFormat::Delta),
    (".hoodie", TableFormat::Hudi),
    ("metadata", TableFormat::Iceberg),
];

impl TableFormat {
    /// Whether a file with this name, in its log's folder, shows that it is such a table.
    pub fn is_shown_by(self, name: &str) -> bool {
        self != Self::Iceberg || name.contains(".metadata.json")
    }

    /// Whether what has this name, in the table's folder, is part of the table.
    pub fn owns(self, name: &str) -> bool {
        self != Self::Iceberg || matches!(name, "data" | "metadata")
    }

    pub fn refusal(self) -> String {
        format!(
            "it is part of a table in the {self:?} format, whose files alone hold rows that were deleted, replaced or \
             never committed; export the table to plain Parquet, or name each of its current files"
        )
    }
}

/// Remembers what it has found of each folder on a disk.
#[derive(Default)]
pub struct LocalTables(HashMap<PathBuf, Option<TableFormat>>);

impl LocalTables {
    pub fn around(&mut self, file: &Path) -> Option<TableFormat> {
        file.ancestors().find_map(|inner| {
            let (folder, name) = (inner.parent()?, inner.file_name()?.to_string_lossy());
            if !self.0.contains_key(folder) {
                self.0.insert(folder.to_owned(), format_of(folder));
            }
            self.0[folder].filter(|format| format.owns(&name))
        })
    }
}

fn format_of(folder: &Path) -> Option<TableFormat> {
    let has_log = |(log, format): &(&str, TableFormat)| {
        fs::read_dir(folder.join(log)).is_ok_and(|children| {
            let mut names = children.flatten().map(|child| child.file_name());
            format.is_shown_by("") || names.any(|name| format.is_shown_by(&name.to_string_lossy()))
        })
    };
    LOGS.into_iter().find(has_log).map(|(_, format)| format)
}
