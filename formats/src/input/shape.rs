//! What must be known of a whole file before any piece of it can be read.

use crate::options::Options;
use crate::source::Entry;
use crate::source::Stop;
use crate::table::header::Header;
use crate::table::json;
use crate::table::wanted::Wanted;
use crate::text::framing::Framing;
use crate::text::records::Records;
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
    pub fn of(self, entry: &Entry) -> Self {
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
    JsonLines,
    Csv(Header),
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
        let text = Text::probe(entry, options, stop)?;
        let form = text.form;
        let lines = if form.has_cr_lines { Framing::AnyBreak } else { Framing::Lf };
        let (framing, content) = match format.of(entry) {
            Format::Lines => (lines, Content::Lines),
            Format::JsonLines => {
                let records =
                    Records::open(text, form.start..u64::MAX, lines, options.record_limit())?;
                json::check_columns(records, &options.columns, json_searched)?;
                (lines, if entry.len == 0 { Content::Nothing } else { Content::JsonLines })
            }
            Format::Csv | Format::ByName => match Header::find(text, options, wanted)? {
                Some(header) => (header.dialect.framing(), Content::Csv(header)),
                None => (Framing::AnyBreak, Content::Nothing),
            },
        };
        Ok(Self { form, framing, content })
    }

    /// A cut between CR and LF would make an empty line, which only `Lines` would keep.
    pub fn can_be_cut(&self) -> bool {
        !matches!((&self.content, self.framing), (Content::Lines, Framing::AnyBreak))
    }

    /// Records that start before this offset are titles or the header.
    pub fn data_start(&self) -> u64 {
        match &self.content {
            Content::Csv(header) => header.data_start,
            Content::Lines | Content::JsonLines | Content::Nothing => 0,
        }
    }
}
