//! What must be known of a whole file before any piece of it can be read.

use crate::options::Options;
use crate::source::{Entry, Stop};
use crate::table::csv::Table;
use crate::table::json::JsonLines;
use crate::table::value::date;
use crate::table::wanted::Wanted;
use crate::text::records::Framing;
use crate::text::{Form, Text};
use crate::trouble::Trouble;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Lines,
    Csv,
    JsonLines,
    ByName,
}

impl Format {
    pub(crate) fn of(self, entry: &Entry) -> Self {
        match self {
            Self::ByName if matches!(&*entry.extension(), "jsonl" | "ndjson" | "json") => {
                Self::JsonLines
            }
            Self::ByName => Self::Csv,
            format => format,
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
        stop: &Stop,
    ) -> Result<Self, Trouble> {
        date::check_formats(&options.notation.date_formats).map_err(Trouble::File)?;
        let (format, options) = (format.of(entry), &entry.notes.amend(options));
        let loaded = if format == Format::Csv { entry.load_if_small(stop)? } else { None };
        let text =
            Text::probe(loaded.as_ref().unwrap_or(entry), options, format == Format::Csv, stop)?;
        let text = text.skip_lines(options.skip_rows.unwrap_or(0))?;
        let content = match format {
            Format::Lines => Content::Lines,
            Format::JsonLines if entry.len == 0 => Content::Nothing,
            Format::JsonLines => Content::JsonLines(JsonLines::new(text, wanted, json_searched)?),
            Format::Csv | Format::ByName => {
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
