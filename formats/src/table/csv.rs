//! Turns one CSV record into the user's type.

use serde::de::DeserializeOwned;

use super::cells::Span;
use super::de::{Cells, Misfit};
use super::header::Header;
use crate::options::DecimalMark;
use crate::text::framing::{Framing, LineCounter};
use crate::trouble::{Fault, excerpt};

impl Header {
    /// Returns `None` for an empty row. `spans` is only scratch space.
    #[inline]
    pub fn parse<T: DeserializeOwned>(
        &self,
        record: &str,
        mark: Option<DecimalMark>,
        spans: &mut Vec<Span>,
    ) -> Result<Option<T>, Box<Fault>> {
        self.dialect.split(record, spans)?;
        if spans.iter().all(|span| span.is_blank(record)) {
            return Ok(None);
        }
        let overflows = spans.iter().skip(self.most_cells).any(|span| !span.is_empty(record));
        if overflows || spans.len() < self.least_cells {
            return Err(self.wrong_width(record, spans.len()));
        }
        if self.least_cells > 1
            && self.line.as_deref() == Some(record.trim_start_matches('\u{feff}'))
        {
            return Err(Fault::new(
                "this line repeats the header, as when files are joined; remove it, or read the files separately; if it is data, put quotes round a cell",
            ));
        }
        let text =
            |index: usize| (spans[self.positions[index]].text(record, self.dialect.trims), mark);
        match T::deserialize(Cells::new(&self.names, self.line.is_some(), text)) {
            Ok(value) => Ok(Some(value)),
            Err(misfit) => Err(self.place(misfit, record, spans)),
        }
    }

    /// With no names to go by, a first row that fits a type which not all text fits may be data.
    pub fn check_is_no_record<T: DeserializeOwned>(
        &self,
        mark: Option<DecimalMark>,
    ) -> Result<(), Box<Fault>> {
        let fits = |word: Option<&'static str>| {
            let text = |index: usize| (word.unwrap_or(&self.names[index]).into(), mark);
            T::deserialize(Cells::new(&self.names, true, text)).is_ok()
        };
        if self.is_assumed && fits(None) && !fits(Some("name")) {
            let message = "the first row looks like data rather than a header; set `Files::no_header` \
                           if it is data, or else name the columns to read with `Files::columns`";
            return Err(Fault::new(message).unskippable());
        }
        Ok(())
    }

    #[cold]
    fn wrong_width(&self, record: &str, cells: usize) -> Box<Fault> {
        let separator = char::from(self.dialect.separator);
        let (expected, advice) = if cells < self.least_cells {
            (self.least_cells, "complete the line, or remove it if it is no data".to_owned())
        } else {
            let advice = format!(
                "put quotes round any cell that holds {separator:?}, \
                 or set `Files::separator` if that is not the separator"
            );
            (self.most_cells, advice)
        };
        let model = if self.line.is_some() { "the header" } else { "the first record" };
        let noun = if cells == 1 { "cell" } else { "cells" };
        let record = excerpt(record);
        Fault::new(format!("{record} has {cells} {noun}, but {model} has {expected}; {advice}"))
            .in_column(cells.min(expected) + 1)
    }

    #[cold]
    fn place(&self, misfit: Misfit, record: &str, spans: &[Span]) -> Box<Fault> {
        let Misfit { mut fault, cell: Some(index) } = misfit else { return misfit.fault };
        let position = self.positions[index];
        let before = &record.as_bytes()[..spans[position].start];
        fault.lines_in = LineCounter::new(Framing::AnyBreak).feed(before);
        match self.line {
            Some(_) => {
                fault.in_column(format!("{} ({})", position + 1, excerpt(&self.names[index])))
            }
            None => fault.in_column(position + 1),
        }
    }
}
