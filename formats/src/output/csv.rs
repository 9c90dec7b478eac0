//! Writes records as CSV.

use std::io::{self, Write};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::flatten::Flat;
use crate::options::separator_byte;

/// How CSV is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CsvStyle {
    pub separator: Option<char>,
    pub header: Option<Vec<String>>,
    pub is_spreadsheet_safe: bool,
}

impl CsvStyle {
    /// Writes records that are already at hand, such as a job's result, to one stream. Blocks.
    pub fn write(
        &self,
        out: impl Write,
        records: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        let mut encoder = CsvEncoder::new(self.clone());
        let mut line = Vec::new();
        let invalid = |message| io::Error::new(io::ErrorKind::InvalidInput, message);
        encoder.begin(&mut line).map_err(invalid)?;
        for record in records {
            encoder.encode(&record, &mut line).map_err(invalid)?;
            out.write_all(&line)?;
            line.clear();
        }
        out.write_all(&line)?;
        out.flush()
    }

    fn write_line<'a>(
        &self,
        cells: impl Iterator<Item = &'a str>,
        quotes_all: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let separator = separator_byte(self.separator.unwrap_or(','))?;
        let start = out.len();
        for cell in cells {
            // Readers that find the separator for themselves must not split at the other usual ones.
            let is_special = |byte| byte == separator || b"\",;\t\r\n".contains(&byte);
            let is_quoted = quotes_all
                || cell.bytes().any(is_special)
                || cell.trim().len() != cell.len()
                || cell.starts_with('\u{feff}');
            out.extend(is_quoted.then_some(b'"'));
            out.extend((self.is_spreadsheet_safe && is_formula(cell)).then_some(b'\''));
            for piece in cell.split_inclusive('"') {
                out.extend_from_slice(piece.as_bytes());
                out.extend(piece.ends_with('"').then_some(b'"'));
            }
            out.extend(is_quoted.then_some(b'"'));
            out.push(separator);
        }
        out.truncate(out.len().saturating_sub(1).max(start));
        // Bare separators would read as an empty row, which is no record.
        if out[start..].iter().all(|&byte| byte == separator) {
            out.splice(start..start, *b"\"\"");
        }
        out.push(b'\n');
        Ok(())
    }
}

fn is_formula(cell: &str) -> bool {
    let is_number = || cell.parse::<f64>().is_ok() && cell.ends_with(|c: char| c.is_ascii_digit());
    cell.starts_with(['\t', '\r'])
        || (cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number())
}

/// Writes the records of one file.
pub struct CsvEncoder {
    style: CsvStyle,
    flat: Flat,
    /// The cell names in the file's order, which are empty where records have none.
    columns: Option<Vec<String>>,
}

impl CsvEncoder {
    pub fn new(style: CsvStyle) -> Self {
        Self { style, flat: Flat::default(), columns: None }
    }

    pub fn begin(&self, out: &mut Vec<u8>) -> Result<(), String> {
        match &self.style.header {
            Some(names) if !names.is_empty() => {
                self.style.write_line(names.iter().map(String::as_str), false, out)
            }
            _ => Ok(()),
        }
    }

    pub fn encode(&mut self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), String> {
        self.flat.fill(record)?;
        let (flat, style) = (&self.flat, &self.style);
        if self.columns.is_none()
            && style.header.is_none()
            && flat.names().any(|name| !name.is_empty())
        {
            style.write_line(flat.names(), false, out)?;
        }
        let given = style.header.as_ref().filter(|names| !names.is_empty());
        let columns = self.columns.get_or_insert_with(|| {
            let own: Vec<_> = flat.names().map(str::to_owned).collect();
            match given {
                Some(names) if flat.is_map || names.iter().sorted().eq(own.iter().sorted()) => {
                    names.clone()
                }
                _ => own,
            }
        });
        let expected = given.unwrap_or(columns).len();
        if flat.len() != expected {
            return Err(format!(
                "a record has {} cells, but the file has {expected} columns; \
                 give all records the same shape, or write JSON Lines",
                flat.len()
            ));
        }
        // A row that is spelt as the header would be refused, as a sign of joined files.
        let header = given.unwrap_or(columns).iter().map(String::as_str);
        if flat.names().eq(columns.iter().map(String::as_str)) {
            let is_like_header = !header.clone().all(str::is_empty) && header.eq(flat.cells());
            return style.write_line(flat.cells(), is_like_header, out);
        }
        // A hash map gives its entries in any order.
        let cell_of = |column: &String| {
            let found = flat.names().zip(flat.cells()).find(|(name, _)| name == column);
            found
                .map(|(_, cell)| cell)
                .ok_or_else(|| format!("a record lacks the column {column:?}"))
        };
        let cells: Vec<_> = columns.iter().map(cell_of).collect::<Result<_, _>>()?;
        style.write_line(cells.iter().copied(), header.eq(cells.iter().copied()), out)
    }
}
