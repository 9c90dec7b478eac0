//! The top rows of a CSV file, as each possible separator splits them, and which is the header.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;

use super::cells::{self, Room, Span};
use crate::options::{USUAL_SEPARATORS, separator_byte};
use crate::table::value::same_name;
use crate::text::Text;
use crate::text::records::{Framing, Records};
use crate::text::syntax::Syntax;
use crate::trouble::Trouble;

/// Past its first two rows, no more of a file than this is searched for the header.
const SEARCHED_BYTES: u64 = 256 << 10;

/// The names, any of which shows that a row has one field or column. One that ends in `._` is
/// the start of the names of a tuple's columns.
pub type Sought = Vec<String>;

/// A record that is not blank, as one separator splits it.
pub struct TopRow {
    pub syntax: Syntax,
    pub offset: u64,
    pub line: String,
    /// None if its quotes are broken, as they may be in a title.
    spans: Vec<Span>,
    /// Whether this separator has cut through quotes that go with another, here or above.
    has_cut_quotes: bool,
}

impl TopRow {
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> + DoubleEndedIterator {
        self.spans.iter().map(|span| match span.text(&self.line, self.syntax, true) {
            Cow::Borrowed(text) => text.trim().into(),
            Cow::Owned(text) => text.trim().to_owned().into(),
        })
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The number of cells, without empty ones at the end.
    pub fn width(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn matches(&self, names: &[Sought]) -> usize {
        let has = |name: &String| {
            let is_start = name.ends_with("._");
            self.cells()
                .any(|cell| if is_start { cell.starts_with(name) } else { same_name(&cell, name) })
        };
        names.iter().filter(|sought| sought.iter().any(has)).count()
    }

    fn is_like(&self, next: Option<&Self>) -> bool {
        self.len() > 1 && next.is_none_or(|next| next.len() == self.len())
    }
}

/// How well a row would do as the header. The fields are in order of weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    matches: usize,
    keeps_quotes_whole: bool,
    is_like_next: bool,
    /// A title or a line of export details can hold a column's name too, but is narrower.
    width: usize,
    offset: Reverse<u64>,
    next_len: Option<usize>,
}

pub struct Top<'a> {
    /// Without a line that states the separator.
    pub text: Text<'a>,
    /// The likeliest.
    pub syntax: Syntax,
    /// The rows for each separator, likeliest first.
    pub views: Vec<Vec<TopRow>>,
    /// What ended a view early. It may be the fault of the wrong separator, or lie below the header.
    fault: Option<Trouble>,
    /// The first row's broken quote, under some separator.
    stray_quote: Option<Trouble>,
}

impl<'a> Top<'a> {
    pub fn read(text: Text<'a>, count: usize) -> Result<Self, Trouble> {
        let (text, syntaxes) = syntaxes(text)?;
        let mut top =
            Self { text, syntax: syntaxes[0], views: Vec::new(), fault: None, stray_quote: None };
        for &syntax in &syntaxes {
            let records = Records::open(text, text.form.start..u64::MAX, Framing::Csv(syntax))?;
            let mut rows = Vec::new();
            match top.read_view(
                records.refusing_wide_rows(syntaxes.clone()),
                syntax,
                count,
                &mut rows,
            ) {
                Err(fault @ Trouble::Record(..)) => _ = top.fault.get_or_insert(fault),
                result => result?,
            }
            top.views.push(rows);
        }
        Ok(top)
    }

    fn read_view(
        &mut self,
        mut records: Records,
        syntax: Syntax,
        count: usize,
        rows: &mut Vec<TopRow>,
    ) -> Result<(), Trouble> {
        let limit = self.text.options.column_limit();
        let (mut spans, mut has_cut_quotes, mut searched) = (Vec::new(), false, 0);
        while rows.len() <= count
            && (rows.len() < 2 || searched < SEARCHED_BYTES)
            && records.advance()?
        {
            let offset = records.offset();
            let line = records.text().map_err(|fault| Trouble::Record(offset, fault))?;
            match cells::split(syntax, &line, Room { kept: limit, limit }, &mut spans) {
                Ok(_) if spans.iter().all(|span| span.is_blank(&line)) => continue,
                Ok(_) => has_cut_quotes |= syntax.has_quotes && cuts_quotes(&line, &spans),
                Err(fault) => {
                    let is_skippable = fault.is_skippable;
                    let fault =
                        Trouble::Record(offset, syntax.blame_escapes(line.as_bytes(), fault));
                    if !is_skippable {
                        return Err(fault);
                    } else if rows.is_empty() {
                        self.stray_quote.get_or_insert(fault);
                    }
                    spans.clear();
                }
            }
            searched += line.len() as u64;
            rows.push(TopRow {
                syntax,
                offset,
                line: line.into(),
                spans: spans.clone(),
                has_cut_quotes,
            });
        }
        Ok(())
    }

    /// The row that holds most of `names`. With none, the first row as it is best split.
    pub fn best(&self, names: &[Sought], count: usize) -> Option<&TopRow> {
        let rank = |row: &TopRow, next: Option<&TopRow>| {
            let (matches, is_like_next) = (row.matches(names), row.is_like(next));
            let rank = Rank {
                matches,
                keeps_quotes_whole: !row.has_cut_quotes,
                is_like_next,
                width: row.len(),
                offset: Reverse(0),
                next_len: next.map(TopRow::len),
            };
            if names.is_empty() {
                return rank;
            }
            let width = if matches > 0 || is_like_next { row.width() } else { 0 };
            Rank { is_like_next: false, width, offset: Reverse(row.offset), next_len: None, ..rank }
        };
        let searched = if names.is_empty() { 1 } else { count };
        let ranked = self.views.iter().flat_map(|rows| {
            let rows_and_next = rows.iter().enumerate().map(|(at, row)| (row, rows.get(at + 1)));
            rows_and_next.take(searched).filter(|(row, _)| row.len() > 0 || !names.is_empty())
        });
        // Of equals, `min` gives the first.
        ranked.min_by_key(|&(row, next)| Reverse(rank(row, next))).map(|(row, _)| row)
    }

    pub fn rows_above(&self, row: &TopRow) -> impl Iterator<Item = &TopRow> {
        self.views.iter().flatten().filter(|it| it.syntax == row.syntax && it.offset < row.offset)
    }

    pub fn row_after(&self, row: &TopRow) -> Option<&TopRow> {
        self.views.iter().flatten().find(|it| it.syntax == row.syntax && it.offset > row.offset)
    }

    /// The trouble that explains why `best` is nothing, or only one cell that has no wanted name.
    pub fn into_fault(self, best: Option<u64>, is_by_name: bool) -> Option<Trouble> {
        let stray_quote = self.stray_quote.filter(|_| !is_by_name);
        stray_quote.into_iter().chain(self.fault).find(|fault| {
            matches!(fault, Trouble::Record(offset, _) if best.is_none_or(|best| *offset <= best))
        })
    }
}

fn cuts_quotes(line: &str, spans: &[Span]) -> bool {
    let opens_cell = |pair: &[u8]| pair[1] == b'"' && USUAL_SEPARATORS.contains(&pair[0]);
    let mut bare = spans.iter().filter(|span| !span.is_quoted);
    line.contains('"')
        && bare.any(|span| span.written(line, false).as_bytes().windows(2).any(opens_cell))
}

/// The syntaxes to try, likeliest first, and the text to try them on.
fn syntaxes(mut text: Text<'_>) -> Result<(Text<'_>, Vec<Syntax>), Trouble> {
    let options = text.options;
    let mut head = Vec::new();
    text.open(text.form.start..text.form.start + 6)?.read_to_end(&mut head)?;
    let mut separator = options.separator;
    // Some exports begin with a line that tells Excel the separator.
    if let [b's', b'e', b'p', b'=', stated, b'\r' | b'\n'] = head[..] {
        separator = separator.or(Some(stated.into()));
        text = text.skip_lines(1)?;
    }
    let mut separators = USUAL_SEPARATORS.to_vec();
    if let Some(separator) = separator {
        separators = vec![separator_byte(separator).map_err(Trouble::File)?];
    } else if matches!(&*text.entry.extension(), "tsv" | "tab") {
        separators.sort_by_key(|&separator| separator != b'\t');
    }
    let comment = options.comment_byte().map_err(Trouble::File)?;
    let syntax = |separator| Syntax {
        separator,
        has_quotes: !options.no_quotes,
        escapes: options.escapes,
        comment,
    };
    Ok((text, separators.into_iter().map(syntax).collect()))
}
