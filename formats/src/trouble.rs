//! What can go wrong while reading, before the file's name and the line are put to it.

use std::{fmt, io};

use itertools::Itertools;
use tindra_lineage::{Failure, InputFault};

#[derive(Debug)]
pub enum Trouble {
    /// The task was told to stop.
    Stopped,
    Io(io::Error),
    /// The file as a whole is at fault.
    File(String),
    /// The file lacks a column that the job asks for.
    NoColumn(String),
    /// The record that starts at this offset of the text is at fault.
    Record(u64, Box<Fault>),
    /// A column is at fault, or a row of a file that has no lines.
    Table(Box<Fault>),
    /// Nothing is wrong with the file, but the job cannot go on.
    Failed(Box<Failure>),
}

impl Trouble {
    pub fn changed() -> Self {
        Self::File("the file changed after it was listed; run again once it is complete".into())
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(trouble) => trouble,
            Err(error) => Self::Io(error),
        }
    }
}

// Trouble travels through readers and decompressors inside an `io::Error`.
impl From<Trouble> for io::Error {
    fn from(trouble: Trouble) -> Self {
        Self::other(trouble)
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => f.write_str("the task was stopped"),
            Self::Io(error) => error.fmt(f),
            Self::File(message) | Self::NoColumn(message) => f.write_str(message),
            Self::Record(_, fault) | Self::Table(fault) => f.write_str(&fault.message),
            Self::Failed(failure) => f.write_str(&failure.message),
        }
    }
}

impl std::error::Error for Trouble {}

/// What is wrong with one record.
#[derive(Debug)]
pub struct Fault {
    pub message: String,
    /// How many lines below the record's first the fault is.
    pub lines_in: u64,
    pub column: Option<String>,
    /// The position in the listing of a file that the message speaks of. It never has a path itself,
    /// since a client may be shown it.
    pub other_file: Option<usize>,
    /// False if skipping the record could lose good ones with it.
    pub is_skippable: bool,
}

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            message: message.into(),
            lines_in: 0,
            column: None,
            other_file: None,
            is_skippable: true,
        })
    }

    pub fn too_wide(limit: usize) -> Box<Self> {
        Self::new(format!(
            "the row has more than {limit} cells; \
             check the file's line ends and `Files::separator`, or raise `Files::max_columns`"
        ))
    }

    /// Every record of the file would have this fault.
    pub fn in_folder(self: Box<Self>, column: &str) -> Box<Self> {
        self.in_column(format_args!("{} (from a folder's name)", excerpt(column))).unskippable()
    }

    pub fn in_column(mut self: Box<Self>, column: impl fmt::Display) -> Box<Self> {
        self.column = Some(column.to_string());
        self
    }

    /// As its job's error tells it, given the line on which its record begins.
    pub fn on_line(self, first: Option<u64>) -> InputFault {
        let line = first.map(|first| first + self.lines_in);
        InputFault { line, column: self.column, cause: self.message }
    }

    pub fn unskippable(mut self: Box<Self>) -> Box<Self> {
        self.is_skippable = false;
        self
    }
}

/// The column, if it is known, and the message.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.column {
            Some(column) => write!(f, "column {column}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// Quotes the user's text for a message: short, and with control characters escaped.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", shorten(text, 60))
}

/// Quotes the first few `names` for a message.
pub fn excerpts<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let listed = names.by_ref().take(30).map(|name| excerpt(name)).join(", ");
    if names.next().is_some() { listed + ", …" } else { listed }
}

pub fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// `Option<String>` for `core::option::Option<alloc::string::String>`.
pub fn short_type_name(full: &str) -> String {
    let parts = full.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    parts.filter_map(|path| path.rsplit("::").next()).collect()
}
