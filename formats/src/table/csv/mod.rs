//! Turns one CSV record into the user's type.

mod cells;
mod header;
mod names;
mod preamble;
mod top;

use serde::Deserialize;

use self::cells::Room;
pub use self::cells::Span;
use super::lending::Scratch;
use super::value::{Cell, Kinds, Layout, Misfit, Null, Origin};
use crate::condition::CellTest;
use crate::options::Notation;
use crate::text::lines::breaks_in;
use crate::text::records::Record;
use crate::text::syntax::Syntax;
use crate::trouble::{Fault, excerpt};

/// How the rows of one file are read.
pub struct Table {
    pub syntax: Syntax,
    /// Where its records start, below any lines that are none.
    pub start: u64,
    pub header: Option<Header>,
    pub layout: Layout,
    /// The cells that a record must have.
    least_cells: usize,
    /// The cells that a record may fill.
    room: Room,
    trims: bool,
    keeps_blank_rows: bool,
    notation: Notation,
    /// Whether a cell is a null exactly if it is empty.
    has_plain_nulls: bool,
    /// The conditions on its rows, each with the position of its cell.
    tests: Vec<(usize, CellTest)>,
}

pub struct Header {
    /// Records that start before this offset are titles.
    pub offset: u64,
    pub line: String,
    width: usize,
    /// Whether the first row is taken for the header although the job asks for no names.
    is_assumed: bool,
}

impl Table {
    /// Returns `None` for an empty row, or one that fails a condition.
    #[inline]
    pub fn parse<'a, T: Deserialize<'a>>(
        &'a self,
        record: Record<'a>,
        Scratch { kinds, spans, texts, .. }: &'a mut Scratch,
    ) -> Result<Option<T>, Box<Fault>> {
        if !self.split(record, spans, texts)?
            || (!self.tests.is_empty() && !self.passes(record.text, spans)?)
        {
            return Ok(None);
        }
        let (record, spans, texts) = (record.text, &spans[..], &texts[..]);
        let built = self.layout.build(
            kinds,
            #[inline(always)]
            |index: usize| match &self.layout.columns[index].origin {
                Origin::Row(position) if *position < spans.len() => {
                    let span = spans[*position];
                    let written = span.written(record, self.trims);
                    self.cell(span, written, if span.is_escaped { &texts[index] } else { written })
                }
                Origin::Row(_) => Cell::missing(),
                Origin::Folder(value) => Cell::of_folder(value.as_deref(), &self.notation),
            },
        );
        match built {
            Ok(value) => Ok(Some(value)),
            Err(misfit) => Err(self.place(misfit, record, spans)),
        }
    }

    #[inline(never)]
    fn passes(&self, record: &str, spans: &[Span]) -> Result<bool, Box<Fault>> {
        for (position, test) in &self.tests {
            let passes = match spans.get(*position) {
                Some(&span) => {
                    let text = span.text(record, self.syntax, self.trims);
                    test.passes(&self.cell(span, span.written(record, self.trims), &text))?
                }
                None => test.passes(&Cell::missing())?,
            };
            if !passes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(never)]
    fn unescape(&self, record: &str, spans: &[Span], texts: &mut Vec<String>) {
        texts.resize(self.layout.columns.len(), String::new());
        for (column, text) in self.layout.columns.iter().zip(texts) {
            if let Origin::Row(position) = column.origin
                && let Some(span) = spans.get(position).filter(|span| span.is_escaped)
            {
                *text = span.unescape(record, self.syntax, self.trims);
            }
        }
    }

    /// Returns whether the record is a row.
    fn split(
        &self,
        Record { text: record, may_have_quotes }: Record<'_>,
        spans: &mut Vec<Span>,
        texts: &mut Vec<String>,
    ) -> Result<bool, Box<Fault>> {
        let with_escapes = |fault| self.syntax.blame_escapes(record.as_bytes(), fault);
        let syntax =
            Syntax { has_quotes: self.syntax.has_quotes && may_have_quotes, ..self.syntax };
        let width = cells::split(syntax, record, self.room, spans).map_err(with_escapes)?;
        if !width.overflows && spans.iter().all(|span| span.is_blank(record)) {
            // Among rows of several cells, an empty line is never one.
            let is_row = self.keeps_blank_rows && (width.cells > 1 || self.room.kept == 1);
            if !is_row {
                return Ok(false);
            }
        }
        if width.overflows || width.cells < self.least_cells {
            return Err(with_escapes(self.wrong_width(record, width.cells)));
        }
        let is_repeated = |header: &Header| {
            header.width > 1
                && record.len() >= header.line.len()
                && record.as_bytes().last() == header.line.as_bytes().last()
                && header.line == record.trim_start_matches('\u{feff}')
        };
        if self.header.as_ref().is_some_and(is_repeated) {
            return Err(Fault::new(
                "this line repeats the header, as when files are joined; remove it, or read the files separately; if it is data, put quotes round a cell",
            ));
        }
        if !width.is_plain && spans.iter().any(|span| span.is_escaped) {
            self.unescape(record, spans, texts);
        }
        Ok(true)
    }

    #[inline(always)]
    fn cell<'a>(&'a self, span: Span, written: &'a str, text: &'a str) -> Cell<'a> {
        if !self.has_plain_nulls {
            return self.marked_cell(span, written, text);
        }
        let null = if text.is_empty() { Null::Yes } else { Null::No };
        Cell::new(text.into(), null, &self.notation)
    }

    #[inline(never)]
    fn marked_cell<'a>(&'a self, span: Span, written: &'a str, text: &'a str) -> Cell<'a> {
        let notation = &self.notation;
        let has_bare_escapes = self.syntax.has_bare_escapes();
        let is_marker = notation.is_null_marker(written) || (has_bare_escapes && written == "\\N");
        let has_markers = has_bare_escapes || !notation.null_markers.is_empty();
        let null = match written {
            "" if !notation.empty_as_text => Null::Yes,
            _ if is_marker && !span.is_quoted => {
                return Cell::new(written.into(), Null::Yes, notation);
            }
            "" if !span.is_quoted && !has_markers => Null::Yes,
            _ if is_marker || written.is_empty() => Null::UnlessText,
            _ => Null::No,
        };
        Cell::new(text.into(), null, notation)
    }

    /// With no names to go by, a first row that fits a type which not all text fits may be data.
    pub fn check_is_no_record<'a, T: Deserialize<'a>>(&'a self) -> Result<(), Box<Fault>> {
        let Some(header) = self.header.as_ref().filter(|header| header.is_assumed) else {
            return Ok(());
        };
        let fits = |word: Option<&'static str>| {
            let cell = |index: usize| {
                Cell::heading(word.unwrap_or(&self.layout.columns[index].name), &self.notation)
            };
            self.layout.build::<T>(&mut Kinds::default(), cell).is_ok()
        };
        // A writer gave those names to the elements of a tuple.
        let is_ours = self.layout.columns.iter().any(|column| matches!(&*column.name, "_1" | "_2"));
        if !is_ours && fits(None) && !fits(Some("name")) {
            let message = format!(
                "the first row, {}, looks like data rather than a header; set `Files::no_header` \
                 if it is data, or else name the columns to read with `Files::columns`",
                excerpt(&header.line)
            );
            return Err(Fault::new(message).unskippable());
        }
        Ok(())
    }

    #[cold]
    fn wrong_width(&self, record: &str, cells: usize) -> Box<Fault> {
        let separator = char::from(self.syntax.separator);
        let (expected, mut advice) = if cells < self.least_cells {
            let advice = "complete the line, or remove it if it is no data; \
                          if rows leave out their last cells, set `Files::allow_short_rows`";
            (self.least_cells, advice.to_owned())
        } else {
            let advice = format!(
                "put quotes round any cell that holds {separator:?}, \
                 or set `Files::separator` if that is not the separator"
            );
            (self.room.kept, advice)
        };
        if record.starts_with('#') {
            advice = "if it is a comment, set `Files::comment` to '#'".into();
        } else if !self.syntax.has_bare_escapes()
            && (record.ends_with('\\') || record.contains(&format!("\\{separator}")))
        {
            advice +=
                "; if a backslash escapes the next character, set `Files::escapes` to everywhere";
        }
        let model = match &self.header {
            Some(header) if expected == 1 => {
                advice.insert_str(
                    0,
                    "if that is a title, pass over it with `Files::skip_rows`; or else ",
                );
                format!("the header, {},", excerpt(&header.line))
            }
            Some(_) => "the header".into(),
            None => "the first record".into(),
        };
        let noun = if cells == 1 { "cell" } else { "cells" };
        let record = excerpt(record);
        Fault::new(format!("{record} has {cells} {noun}, but {model} has {expected}; {advice}"))
            .in_column(cells.min(expected) + 1)
    }

    #[cold]
    fn place(&self, misfit: Misfit, record: &str, spans: &[Span]) -> Box<Fault> {
        let column = misfit.cell().map(|index| &self.layout.columns[index]);
        let mut fault = misfit.into_fault();
        let Some(column) = column else {
            if fault.is_skippable {
                fault.message = format!("{} in {}", fault.message, excerpt(record));
            }
            return fault;
        };
        let name = excerpt(&column.name);
        let Origin::Row(position) = column.origin else { return fault.in_folder(&column.name) };
        let start = spans.get(position).map_or(record.len(), |span| span.start);
        fault.lines_in = breaks_in(&record.as_bytes()[..start]);
        match self.header {
            Some(_) => fault.in_column(format!("{} ({name})", position + 1)),
            None => fault.in_column(position + 1),
        }
    }
}
