//! Writes records as CSV that reads back as it was written, or refuses them.

use std::collections::HashMap;
use std::io::{self, Write};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Encoder;
use super::flatten::{Flat, FlatCell, Kind, Step};
use crate::notes::Notes;
use crate::options::{USUAL_SEPARATORS, separator_byte};
use crate::table::value::{same_name, trim};
use crate::text::signature;
use crate::trouble::excerpt;

const SAME_SHAPE: &str = "give all records the same shape, or write JSON Lines";

/// How CSV is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CsvStyle {
    pub separator: Option<char>,
    pub header: Option<Vec<String>>,
    pub null_marker: Option<String>,
    pub is_spreadsheet_safe: bool,
}

/// What one task's records were like.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CsvFacts {
    /// Empty if there is none.
    pub(super) header: Vec<u8>,
    is_map: bool,
    has_some_empty: bool,
    /// A row of nulls starts with `""`, so that it is not blank.
    has_null_row: bool,
}

impl CsvFacts {
    fn check(&self) -> Result<(), String> {
        if self.has_some_empty && self.has_null_row {
            return Err(
                "a row with no values could not be told from one that starts with empty text; \
                        set `CsvStyle::null_marker`"
                    .into(),
            );
        }
        Ok(())
    }
}

impl CsvStyle {
    pub fn write(
        &self,
        out: impl Write,
        records: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        let invalid = |message| io::Error::new(io::ErrorKind::InvalidInput, message);
        self.check().map_err(invalid)?;
        let (mut out, mut encoder) = (io::BufWriter::new(out), CsvEncoder::new(self.clone()));
        let (mut line, mut is_first) = (Vec::new(), true);
        for record in records {
            encoder.encode(&record, std::mem::take(&mut is_first), &mut line).map_err(invalid)?;
            out.write_all(&line)?;
            line.clear();
        }
        if is_first {
            out.write_all(&self.given_header().map_err(invalid)?)?;
        }
        out.flush()
    }

    /// Checks the parts of a folder against each other. Returns the header for those with no
    /// records, and what a reader must be told.
    pub(super) fn settle<'a>(
        &self,
        parts: impl Iterator<Item = &'a CsvFacts>,
    ) -> Result<(Vec<u8>, Notes), String> {
        let mut all: Option<CsvFacts> = None;
        for part in parts {
            let all = all.get_or_insert_with(|| part.clone());
            // Maps are read by name, so each part may have an order of its own.
            if all.header != part.header && !(all.is_map && part.is_map) {
                return Err(format!(
                    "two partitions have records with different columns; {SAME_SHAPE}"
                ));
            }
            all.has_some_empty |= part.has_some_empty;
            all.has_null_row |= part.has_null_row;
        }
        let is_unusual = |separator: &char| {
            !USUAL_SEPARATORS.iter().any(|usual| *separator == char::from(*usual))
        };
        let notes = Notes {
            table: None,
            no_header: all.as_ref().is_some_and(|all| all.header.is_empty()),
            empty_as_text: all.as_ref().is_some_and(|all| all.has_some_empty),
            separator: self.separator.filter(is_unusual),
            null_marker: self.null_marker.clone(),
        };
        match all {
            Some(all) => all.check().map(|()| (all.header, notes)),
            None => Ok((self.given_header()?, notes)),
        }
    }

    fn given_header(&self) -> Result<Vec<u8>, String> {
        self.header_line(self.header.as_deref().unwrap_or_default())
    }

    fn header_line(&self, names: &[String]) -> Result<Vec<u8>, String> {
        let mut line = Vec::new();
        if let Some(first) = names.first() {
            let cells = names.iter().map(|text| FlatCell { text, kind: Kind::Text });
            self.write_first_line(cells, first.starts_with('#'), &mut line)?;
        }
        Ok(line)
    }

    /// A reader looks at the start of a file for signs of what else it may be.
    fn write_first_line<'a>(
        &self,
        cells: impl Iterator<Item = FlatCell<'a>> + Clone,
        quotes_all: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut line = Vec::new();
        self.write_line(cells.clone(), false, &mut line)?;
        // Binary data may follow.
        line.push(0);
        let is_misleading = line.starts_with(b"sep=")
            || line[..2].contains(&0)
            || signature::not_text(&line, "").is_some();
        let start = out.len();
        self.write_line(cells, quotes_all || is_misleading, out)?;
        if out[start..][..2].contains(&0) {
            return Err(
                "a file that starts with a NUL looks like UTF-16; give it a `CsvStyle::header`"
                    .into(),
            );
        }
        Ok(())
    }

    /// Returns whether a null had to be written as `""`.
    fn write_line<'a>(
        &self,
        cells: impl Iterator<Item = FlatCell<'a>>,
        quotes_all: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let separator = separator_byte(self.separator.unwrap_or(','))?;
        let (start, mut first_kind) = (out.len(), None);
        for FlatCell { text, kind } in cells {
            first_kind.get_or_insert(kind);
            match kind {
                Kind::Null => out.extend(self.null_marker.iter().flat_map(|marker| marker.bytes())),
                Kind::SomeEmpty => out.extend(b"\"\""),
                Kind::Text if text.is_empty() => {}
                Kind::Text => {
                    let is_marker = self.null_marker.as_deref() == Some(text);
                    let is_quoted = quotes_all || is_marker || needs_quotes(text, separator);
                    out.extend(is_quoted.then_some(b'"'));
                    out.extend((self.is_spreadsheet_safe && is_formula(text)).then_some(b'\''));
                    if is_quoted && text.contains('"') {
                        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
                    } else {
                        out.extend_from_slice(text.as_bytes());
                    }
                    out.extend(is_quoted.then_some(b'"'));
                }
            }
            out.push(separator);
        }
        out.pop();
        // Bare separators would read as an empty row, which is no record.
        let is_blank = out[start..].iter().all(|&byte| byte == separator);
        if is_blank {
            out.splice(start..start, *b"\"\"");
        }
        out.push(b'\n');
        Ok(is_blank && first_kind == Some(Kind::Null))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let separator = separator_byte(self.separator.unwrap_or(','))?;
        match &self.null_marker {
            Some(marker)
                if marker.is_empty() || marker.len() > 64 || needs_quotes(marker, separator) =>
            {
                Err(format!(
                    "{} cannot stand for a null; choose a short word such as NULL or \\N",
                    excerpt(marker)
                ))
            }
            _ => Ok(()),
        }
    }
}

/// Readers that find the separator for themselves must not split at the other usual ones.
fn needs_quotes(text: &str, separator: u8) -> bool {
    let is_special = |byte| {
        byte == separator || matches!(byte, b',' | b'\t' | b';' | b'|' | b'"' | b'\r' | b'\n')
    };
    text.bytes().any(is_special) || trim(text).len() != text.len() || text.starts_with('\u{feff}')
}

fn is_formula(cell: &str) -> bool {
    let is_number = || cell.parse::<f64>().is_ok() && cell.ends_with(|c: char| c.is_ascii_digit());
    cell.starts_with(['\t', '\r'])
        || (cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number())
}

/// Writes the records of one task.
pub struct CsvEncoder {
    style: CsvStyle,
    flat: Flat,
    columns: Option<Columns>,
    /// The names of the columns, if it writes only a share of a file.
    agreed: Option<Vec<String>>,
    facts: CsvFacts,
}

/// The columns of a file, which its first record decides.
struct Columns {
    /// The records' own names, in the file's order.
    names: Vec<String>,
    /// The first record's paths, and which of its cells goes in each column.
    paths: Vec<Step>,
    order: Vec<usize>,
}

impl CsvEncoder {
    pub fn new(style: CsvStyle) -> Self {
        Self {
            style,
            flat: Flat::default(),
            columns: None,
            agreed: None,
            facts: CsvFacts::default(),
        }
    }
}

impl<T: Serialize> Encoder<T> for CsvEncoder {
    fn encode(&mut self, record: &T, is_first: bool, out: &mut Vec<u8>) -> Result<(), String> {
        self.flat.fill(record)?;
        self.encode_flat(is_first, out)
    }

    fn columns_for(&mut self, record: &T) -> Result<Option<Vec<String>>, String> {
        self.flat.fill(record)?;
        Ok(Some(Columns::of(&self.flat, self.style.header.as_deref())?.names))
    }

    fn write_share(&mut self, columns: Vec<String>) {
        self.agreed = Some(columns);
    }

    fn facts(&self) -> CsvFacts {
        self.facts.clone()
    }
}

impl CsvEncoder {
    fn encode_flat(&mut self, is_first: bool, out: &mut Vec<u8>) -> Result<(), String> {
        let Self { style, flat, agreed, facts, .. } = self;
        let columns = match &mut self.columns {
            Some(columns) => columns,
            none => {
                let columns = none.insert(Columns::of(flat, style.header.as_deref())?);
                if let Some(names) = agreed.as_ref().filter(|names| **names != columns.names) {
                    columns.reorder(names.clone(), flat)?;
                }
                let own = flat.is_named().then_some(&columns.names[..]);
                facts.header =
                    style.header_line(style.header.as_deref().or(own).unwrap_or_default())?;
                facts.is_map = flat.is_map;
                columns
            }
        };
        let own_order;
        let order = if columns.fit(flat) {
            &columns.order
        } else {
            own_order = columns.order_of(flat)?;
            &own_order
        };
        let cells = order.iter().map(|&index| flat.cell(index));
        if is_first && agreed.is_none() {
            out.extend(&facts.header);
        }
        let start = out.len();
        facts.has_some_empty |= flat.cells().any(|cell| cell.kind == Kind::SomeEmpty);
        facts.has_null_row |= style.write_line(cells.clone(), false, out)?;
        if is_first && facts.header.is_empty() {
            out.truncate(start);
            style.write_first_line(cells, false, out)?;
        } else if out[start..] == facts.header {
            // A row that is spelt as the header would be refused, as a sign of joined files.
            out.truncate(start);
            style.write_line(cells, true, out)?;
            if out[start..] == facts.header && order.len() > 1 {
                return Err("a record is spelt exactly as the header; rename a column".into());
            }
        }
        facts.check()
    }
}

impl Columns {
    fn of(flat: &Flat, given: Option<&[String]>) -> Result<Self, String> {
        let own = flat.names();
        let in_order = (0..flat.len()).collect();
        let mut columns =
            Self { names: own.clone(), paths: flat.paths().to_vec(), order: in_order };
        match given {
            None if flat.is_named() => check_names(&own, flat.is_map)?,
            None | Some([]) => {}
            Some(given) if given.len() != own.len() => {
                return Err(wrong_count(own.len(), given.len()));
            }
            Some(given) => {
                // The reader matches names in any letter case, so they must mean the same here.
                let own_name = |name: &String| {
                    let alike = || own.iter().find(|own| same_name(own, name));
                    if flat.is_map || own.contains(name) { name } else { alike().unwrap_or(name) }
                        .clone()
                };
                let given = given.iter().map(own_name).collect_vec();
                if given != own && (flat.is_map || given.iter().sorted().eq(own.iter().sorted())) {
                    if flat.has_unnamed_cells() {
                        return Err(
                            "a header cannot reorder the elements of a tuple; reorder the tuple"
                                .into(),
                        );
                    }
                    columns.reorder(given, flat)?;
                }
            }
        }
        Ok(columns)
    }

    fn reorder(&mut self, names: Vec<String>, first: &Flat) -> Result<(), String> {
        self.names = names;
        self.order = self.order_of(first)?;
        Ok(())
    }

    /// Whether the record has its cells as the first had them.
    fn fit(&self, flat: &Flat) -> bool {
        if flat.is_map {
            self.order.is_sorted() && flat.keys().eq(self.names.iter().map(String::as_str))
        } else {
            flat.len() == self.order.len() && flat.paths() == self.paths
        }
    }

    /// A hash map gives its entries in any order.
    fn order_of(&self, flat: &Flat) -> Result<Vec<usize>, String> {
        if flat.len() != self.names.len() {
            return Err(wrong_count(flat.len(), self.names.len()));
        }
        if !flat.is_named() && self.paths.iter().all(|step| matches!(step, Step::Position(_))) {
            return Ok((0..flat.len()).collect());
        }
        let spelt = if flat.is_map { Vec::new() } else { flat.names() };
        let names = flat.keys().filter(|_| flat.is_map).chain(spelt.iter().map(String::as_str));
        let mut indexes: HashMap<_, _> = names.zip(0..).collect();
        let lacks = |name| format!("a record lacks the column {name:?}; {SAME_SHAPE}");
        self.names
            .iter()
            .map(|name| indexes.remove(name.as_str()).ok_or_else(|| lacks(name)))
            .collect()
    }
}

fn wrong_count(cells: usize, columns: usize) -> String {
    format!("a record has {cells} cells, but the file has {columns} columns; {SAME_SHAPE}")
}

/// A reader drops the spaces round a name, and nameless columns at the end.
fn check_names(names: &[String], is_map: bool) -> Result<(), String> {
    let unfit = names.iter().find(|name| is_map && name.trim() != *name);
    let unfit = unfit.or(names.last().filter(|name| name.trim().is_empty()));
    match unfit.or(names.iter().duplicates().next()) {
        Some(name) => Err(format!(
            "the column name {} is repeated, empty or has spaces round it; rename it, or write JSON Lines",
            excerpt(name)
        )),
        None => Ok(()),
    }
}
