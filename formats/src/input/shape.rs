//! What must be known of a whole file before any piece of it can be read.

use std::io::Read;
use std::sync::Arc;

use crate::caller::Caller;
use crate::condition::{FolderTests, beside_folders};
use crate::folders::Folder;
use crate::listing::tables::TableFormat;
use crate::options::Options;
use crate::source::Entry;
use crate::table::csv::Table;
use crate::table::json::JsonLines;
use crate::table::parquet;
use crate::table::value::date;
use crate::table::wanted::Wanted;
use crate::text::records::Framing;
use crate::text::{Form, Text, signature};
use crate::trouble::Trouble;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Lines,
    Csv,
    JsonLines,
    Parquet,
    ByName,
}

impl Format {
    pub(crate) fn of(self, entry: &Entry) -> Self {
        match (self == Self::ByName).then(|| entry.extension()).as_deref() {
            Some("jsonl" | "ndjson" | "json") => Self::JsonLines,
            Some("parquet" | "parq" | "pq") => Self::Parquet,
            Some(_) => Self::Csv,
            None => self,
        }
    }
}

pub struct Shape {
    pub form: Form,
    pub framing: Framing,
    pub content: Content,
}

pub enum Content {
    Lines,
    JsonLines(JsonLines),
    Csv(Table),
    Parquet(Arc<parquet::Table>),
    /// A table without so much as a header.
    Nothing,
}

impl Shape {
    /// A JSON field must be in one of the first `json_searched` objects.
    pub fn find(
        entry: &Entry,
        options: &Options,
        format: Format,
        wanted: &Wanted,
        json_searched: usize,
        caller: &Caller,
    ) -> Result<Self, Trouble> {
        date::check_formats(&options.notation.date_formats).map_err(Trouble::File)?;
        FolderTests::new(options).passes(&entry.name).map_err(Trouble::Table)?;
        let is_guessed = format == Format::ByName && !matches!(&*entry.extension(), "csv" | "tsv");
        let table =
            entry.notes.table.filter(|_| matches!(format, Format::Parquet | Format::ByName));
        // Its log is listed with its data.
        if let Some(table @ TableFormat::Iceberg) = table {
            return Err(Trouble::File(table.refusal()));
        }
        let (format, options) = (format.of(entry), &entry.notes.amend(options));
        let loaded = if format == Format::Csv { entry.load_if_small(caller)? } else { None };
        // Hive and Athena give their files no extension.
        if format == Format::Parquet
            || (is_guessed && is_parquet(loaded.as_ref().unwrap_or(entry), caller)?)
        {
            if let Some(table) = table {
                return Err(Trouble::File(table.refusal()));
            }
            let content = Content::Parquet(parquet::Table::find(entry, options, wanted, caller)?);
            return Ok(Self { form: Form::BINARY, framing: Framing::Lf, content });
        }
        let text =
            Text::probe(loaded.as_ref().unwrap_or(entry), options, format == Format::Csv, caller)?;
        let text = text.skip_lines(options.skip_rows.unwrap_or(0))?;
        let content = match format {
            Format::Lines => match beside_folders(options, &Folder::above(&entry.name)).next() {
                None => Content::Lines,
                Some(condition) => return Err(lines_lack(&condition.column)),
            },
            Format::JsonLines if entry.len == 0 => Content::Nothing,
            Format::JsonLines => Content::JsonLines(JsonLines::new(text, wanted, json_searched)?),
            Format::Csv | Format::Parquet | Format::ByName => {
                Table::find(text, wanted)?.map_or(Content::Nothing, Content::Csv)
            }
        };
        let (start, framing) = match &content {
            Content::Csv(table) => (table.start, Framing::Csv(table.syntax)),
            _ => (text.form.start, Framing::lines(text.form)),
        };
        Ok(Self { form: Form { start, ..text.form }, framing, content })
    }

    pub fn table(&self) -> Option<&Table> {
        if let Content::Csv(table) = &self.content { Some(table) } else { None }
    }

    /// Records that start before this offset are titles or the header.
    pub fn data_start(&self) -> u64 {
        self.table().and_then(|table| table.header.as_ref()).map_or(0, |header| header.offset + 1)
    }
}

fn is_parquet(entry: &Entry, caller: &Caller) -> Result<bool, Trouble> {
    let mut head = Vec::new();
    entry.open(0..signature::SEARCHED as u64, caller)?.read_to_end(&mut head)?;
    Ok(head.starts_with(b"PAR1") && signature::is_binary(&head))
}

fn lines_lack(column: &str) -> Trouble {
    Trouble::NoColumn(format!(
        "lines have no columns, and the file is in no folder named `{column}=…`; \
         read it as a table, or filter the dataset with a closure"
    ))
}
