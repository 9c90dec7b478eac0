//! Finds a CSV file's header and separator, from the columns that the job asks for.

use std::cmp::Reverse;
use std::io::Read;

use itertools::Itertools;

use super::cells::Dialect;
use super::wanted::{Wanted, same_name};
use crate::options::{Options, separator_byte};
use crate::text::Text;
use crate::text::records::Records;
use crate::trouble::{Fault, Trouble, excerpt};

/// How many records may come above the header.
const SEARCHED: usize = 100;

pub struct Header {
    pub dialect: Dialect,
    /// Records that start before this offset are no data.
    pub data_start: u64,
    /// The header as it is written, if there is one.
    pub line: Option<String>,
    /// Whether the first row is taken for the header although the job asks for no names.
    pub is_assumed: bool,
    /// The cells that a record must have.
    pub least_cells: usize,
    /// The cells that a record may fill.
    pub most_cells: usize,
    /// The name of each column that is read.
    pub names: Vec<String>,
    /// The position of each.
    pub positions: Vec<usize>,
}

/// A record near the top of the file, as one separator splits it.
struct Candidate {
    dialect: Dialect,
    offset: u64,
    line: String,
    cells: Vec<String>,
    /// The number of cells in the next record.
    next_len: Option<usize>,
}

impl Candidate {
    /// The number of cells, without empty ones at the end.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_like_next(&self) -> bool {
        self.cells.len() > 1 && self.next_len.is_none_or(|len| len == self.cells.len())
    }

    fn matches(&self, names: &[String]) -> usize {
        names.iter().filter(|name| self.cells.iter().any(|cell| same_name(cell, name))).count()
    }

    fn position(&self, name: &str) -> Result<Option<usize>, Trouble> {
        let mut found = self.cells.iter().positions(|cell| cell == name).collect_vec();
        if found.is_empty() {
            found.extend(self.cells.iter().positions(|cell| same_name(cell, name)));
        }
        match found[..] {
            [first, second, ..] => Err(self.ambiguous(name, first, second)),
            _ => Ok(found.first().copied()),
        }
    }

    fn ambiguous(&self, name: &str, first: usize, second: usize) -> Trouble {
        let (name, first, second) = (excerpt(name), first + 1, second + 1);
        let message = format!("columns {first} and {second} are both named {name}; rename one");
        Trouble::Record(self.offset, Fault::new(message).unskippable())
    }

    fn lacks(&self, name: &str) -> Trouble {
        let more = if self.cells.len() > 30 { ", …" } else { "" };
        Trouble::NoColumn(format!(
            "no column is named {}; the header seems to be {}{more}. \
             Check the name, or set `Files::separator` if those are not the columns",
            excerpt(name),
            self.cells.iter().take(30).map(|cell| excerpt(cell)).join(", "),
        ))
    }
}

impl Header {
    /// Returns `None` if the file has no record at all.
    pub fn find(
        text: Text<'_>,
        options: &Options,
        wanted: &Wanted,
    ) -> Result<Option<Self>, Trouble> {
        let names = if options.no_header { &[] } else { wanted.names() };
        let (separators, start) = separators(text, options)?;
        let mut best = None;
        let mut first_fault = None;
        for separator in separators {
            let dialect =
                Dialect { separator, has_quotes: !options.no_quotes, trims: !options.keep_spaces };
            let records =
                Records::open(text, start..u64::MAX, dialect.framing(), options.record_limit())?;
            let searched = if names.is_empty() { 1 } else { SEARCHED };
            let result = candidates(records, dialect, searched, |candidate| {
                let matches = candidate.matches(names);
                // A title or a line of export details can hold a column's name too, but is narrower.
                let rank = if names.is_empty() {
                    (
                        usize::from(candidate.is_like_next()),
                        candidate.cells.len(),
                        Reverse(0),
                        candidate.next_len,
                    )
                } else {
                    let is_plausible = matches > 0 || candidate.is_like_next();
                    let width = if is_plausible { candidate.width() } else { 0 };
                    (matches, width, Reverse(candidate.offset), None)
                };
                if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                    best = Some((rank, candidate));
                }
            });
            match result {
                // It may be the fault of the wrong separator, or lie below the header.
                Err(fault @ Trouble::Record(..)) => _ = first_fault.get_or_insert(fault),
                result => result?,
            }
        }
        match (best, first_fault) {
            (None, None) => Ok(None),
            (None, Some(fault)) => Err(fault),
            (Some((_, best)), Some(fault @ Trouble::Record(offset, _)))
                if offset <= best.offset && best.matches(names) == 0 && best.cells.len() == 1 =>
            {
                Err(fault)
            }
            (Some((_, best)), _) => Self::from_candidate(best, options, wanted).map(Some),
        }
    }

    fn from_candidate(
        found: Candidate,
        options: &Options,
        wanted: &Wanted,
    ) -> Result<Self, Trouble> {
        let (width, len) = (found.width(), found.cells.len());
        let mut header = Self {
            dialect: found.dialect,
            data_start: found.offset + 1,
            line: None,
            is_assumed: matches!(wanted, Wanted::AllByPosition) && !options.no_header,
            least_cells: width,
            most_cells: len,
            names: Vec::new(),
            positions: Vec::new(),
        };
        if options.no_header {
            header.names = (1..=len).map(|number| number.to_string()).collect();
            header.positions = (0..len).collect();
            return Ok(Self { data_start: found.offset, least_cells: len, ..header });
        }
        for name in wanted.names() {
            if let Some(position) = found.position(name)? {
                header.names.push(name.clone());
                header.positions.push(position);
            } else if matches!(wanted, Wanted::Columns(_)) || found.matches(wanted.names()) == 0 {
                return Err(found.lacks(name));
            }
        }
        if wanted.names().is_empty() {
            header.names = found.cells[..width].to_vec();
            header.positions = (0..width).collect();
            header.most_cells = width;
        }
        if matches!(wanted, Wanted::AllByName)
            && let Some(name) = header.names.iter().duplicates().next()
        {
            found.position(name)?;
        }
        Ok(Self { line: Some(found.line), ..header })
    }
}

/// The separators to try, likeliest first, and where to start trying them.
fn separators(text: Text<'_>, options: &Options) -> Result<(Vec<u8>, u64), Trouble> {
    let mut start = text.form.start;
    let mut head = Vec::new();
    text.open(start..start + 6)?.read_to_end(&mut head)?;
    let mut separator = options.separator;
    // Some exports begin with a line that tells Excel the separator.
    if let [b's', b'e', b'p', b'=', stated, b'\r' | b'\n'] = head[..] {
        separator = separator.or(Some(stated.into()));
        start += 6;
    }
    let separators = match separator {
        Some(separator) => vec![separator_byte(separator).map_err(Trouble::File)?],
        None if matches!(&*text.entry.extension(), "tsv" | "tab") => b"\t,;|".to_vec(),
        None => b",\t;|".to_vec(),
    };
    Ok((separators, start))
}

/// Offers the first `count` records that are not blank, up to the first that cannot be read.
fn candidates(
    mut records: Records,
    dialect: Dialect,
    count: usize,
    mut offer: impl FnMut(Candidate),
) -> Result<(), Trouble> {
    let mut spans = Vec::new();
    let mut next = || -> Result<Option<Candidate>, Trouble> {
        while records.advance()? {
            let offset = records.offset();
            let line = records.text().map_err(|fault| Trouble::Record(offset, fault))?;
            let split = dialect.split(&line, &mut spans);
            match split {
                // A title is free to use quotes as prose does.
                Err(fault) if count > 1 && fault.is_skippable => spans.clear(),
                Err(fault) => return Err(Trouble::Record(offset, fault)),
                Ok(()) if spans.iter().all(|span| span.is_blank(&line)) => continue,
                Ok(()) => {}
            }
            let cells = spans.iter().map(|span| span.text(&line, true).trim().to_owned()).collect();
            return Ok(Some(Candidate {
                dialect,
                offset,
                line: line.into(),
                cells,
                next_len: None,
            }));
        }
        Ok(None)
    };
    let mut current = next()?;
    for _ in 0..count {
        let Some(mut candidate) = current else { break };
        let following = next();
        if let Ok(Some(following)) = &following {
            candidate.next_len = Some(following.cells.len());
        }
        offer(candidate);
        current = following?;
    }
    Ok(())
}
