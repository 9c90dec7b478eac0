//! Splits one CSV record into cells, without copying.

use std::borrow::Cow;

use crate::options::Escapes;
use crate::table::value::trim;
use crate::text::lines::breaks_in;
use crate::text::syntax::{State, Syntax, find_near};
use crate::trouble::{Fault, excerpt};

/// How many cells of a record are wanted, and how many it may have.
#[derive(Clone, Copy)]
pub struct Room {
    pub kept: usize,
    pub limit: usize,
}

/// The cells of a record, those past the ones that are kept included.
pub struct Width {
    pub cells: usize,
    /// Whether one that is not kept has text.
    pub overflows: bool,
    /// Whether it has no escapes, and no doubled quotes.
    pub is_plain: bool,
}

/// Replaces `spans` with those of the first cells of `record`.
#[inline]
pub fn split(
    syntax: Syntax,
    record: &str,
    room: Room,
    spans: &mut Vec<Span>,
) -> Result<Width, Box<Fault>> {
    spans.clear();
    let bytes = record.as_bytes();
    let plain = &bytes[..syntax.plain_run(bytes)];
    match split_plain(syntax.separator, plain, room.kept, spans) {
        Some(start) if plain.len() == bytes.len() => {
            spans.push(Span::bare(start, bytes.len()));
            Ok(Width { cells: spans.len(), overflows: false, is_plain: true })
        }
        Some(start) => split_rest(syntax, record, start, room, spans),
        None => {
            spans.clear();
            split_rest(syntax, record, 0, room, spans)
        }
    }
}

/// Ends a cell at every separator, and returns where the next starts. Gives up if that would make
/// more than `most` cells.
#[inline]
fn split_plain(separator: u8, bytes: &[u8], most: usize, spans: &mut Vec<Span>) -> Option<usize> {
    let mut start = 0;
    for (index, chunk) in bytes.chunks(64).enumerate() {
        let mut found = positions_of(separator, chunk);
        spans.extend((0..found.count_ones()).map(|_| {
            let end = index * 64 + found.trailing_zeros() as usize;
            found &= found - 1;
            Span::bare(std::mem::replace(&mut start, end + 1), end)
        }));
        if spans.len() >= most {
            return None;
        }
    }
    (spans.len() < most).then_some(start)
}

/// A bit for each of up to 64 bytes that is `byte`. Unlike a search for each, this has no branch
/// that depends on the lengths of cells.
#[inline]
fn positions_of(byte: u8, chunk: &[u8]) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    /// Multiplying by it gathers the top bit of each byte in the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let in_word = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        let zero_bytes = !(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
        zero_bytes.wrapping_mul(GATHER) >> 56
    };
    let Some(last) = chunk.last_chunk() else {
        return chunk.iter().rfold(0, |found, &other| found << 1 | u64::from(other == byte));
    };
    // The last word overlaps the one before it.
    let words = chunk.as_chunks().0.iter().zip((0..).step_by(8));
    words.fold(in_word(last) << (chunk.len() - 8), |found, (word, at)| found | in_word(word) << at)
}

/// Adds the cells from `start` on, whatever they hold.
fn split_rest(
    syntax: Syntax,
    record: &str,
    mut start: usize,
    room: Room,
    spans: &mut Vec<Span>,
) -> Result<Width, Box<Fault>> {
    let bytes = record.as_bytes();
    let mut width = Width { cells: spans.len(), overflows: false, is_plain: true };
    loop {
        let (span, end) = match simple_cell(syntax, bytes, start) {
            Some(found) => found,
            None => step_over_cell(syntax, bytes, start)
                .map_err(|opening| stray_quote(record, opening, width.cells))?,
        };
        width.cells += 1;
        width.is_plain &= !span.is_escaped;
        if width.cells <= room.kept {
            spans.push(span);
        } else if width.cells <= room.limit {
            width.overflows |= !span.is_empty(record);
        } else {
            return Err(Fault::too_wide(room.limit));
        }
        if end == bytes.len() {
            return Ok(width);
        }
        start = end + 1;
    }
}

/// Returns the cell and where it ends, if it has no escapes and no spaces round it.
#[inline(always)]
fn simple_cell(syntax: Syntax, bytes: &[u8], start: usize) -> Option<(Span, usize)> {
    let bare = |end| Some((Span::bare(start, end), end));
    let ends_at = |at: usize| bytes.get(at).is_none_or(|&byte| byte == syntax.separator);
    if ends_at(start) {
        return bare(start);
    }
    match syntax.step(State::CellStart, bytes[start]) {
        State::Bare if !syntax.has_bare_escapes() => {
            bare(next_separator(syntax.separator, bytes, start))
        }
        State::Quoted => {
            let end = start + 1 + syntax.quoted_run(&bytes[start + 1..]);
            let is_closed = syntax.step(State::Quoted, *bytes.get(end)?) == State::Closed;
            let span = Span { start: start + 1, end, is_quoted: true, is_escaped: false };
            (is_closed && ends_at(end + 1)).then_some((span, end + 1))
        }
        _ => None,
    }
}

/// Returns any cell and where it ends, or else where its quote opened.
#[inline(never)]
fn step_over_cell(syntax: Syntax, bytes: &[u8], start: usize) -> Result<(Span, usize), usize> {
    let mut span = Span::bare(start, start);
    let (mut state, mut at) = (State::CellStart, start);
    loop {
        match state {
            State::Quoted => at += syntax.quoted_run(&bytes[at..]),
            State::Bare if !span.is_quoted && !syntax.has_bare_escapes() => {
                at = next_separator(syntax.separator, bytes, at);
            }
            _ => {}
        }
        let Some(&byte) = bytes.get(at) else { break };
        let next = syntax.step(state, byte);
        match (state, next) {
            (_, State::CellStart) if byte == syntax.separator => break,
            (State::CellStart, State::Quoted) => (span.start, span.is_quoted) = (at + 1, true),
            (State::Quoted, State::Closed) => span.end = at,
            (_, State::Bare | State::BareEscaped) if span.is_quoted && byte != b' ' => {
                return Err(span.start - 1);
            }
            (State::Closed, State::Quoted) | (_, State::BareEscaped | State::QuotedEscaped) => {
                span.is_escaped = true;
            }
            _ => {}
        }
        (state, at) = (next, at + 1);
    }
    if !span.is_quoted {
        span.end = at;
    }
    if state.is_in_quotes() { Err(span.start - 1) } else { Ok((span, at)) }
}

#[inline(always)]
fn next_separator(separator: u8, bytes: &[u8], at: usize) -> usize {
    find_near(separator, &bytes[at..]).map_or(bytes.len(), |found| at + found)
}

#[cold]
fn stray_quote(record: &str, opening: usize, index: usize) -> Box<Fault> {
    let (before, cell) = record.split_at(opening);
    let mut fault = Fault::new(format!(
        "the quoted cell at {} has text after its closing quote; close it where it ends and double \
         the quotes inside it, or set `Files::no_quotes` if quotes are ordinary text here",
        excerpt(cell)
    ));
    fault.lines_in = breaks_in(before.as_bytes());
    // An unclosed quote may have swallowed good lines.
    fault.is_skippable = breaks_in(cell.as_bytes()) == 0;
    fault.in_column(index + 1)
}

/// Where a cell's text is in its record.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: usize,
    end: usize,
    pub is_quoted: bool,
    /// Whether it has doubled quotes or backslash escapes.
    pub is_escaped: bool,
}

impl Span {
    #[inline]
    fn bare(start: usize, end: usize) -> Self {
        Self { start, end, is_quoted: false, is_escaped: false }
    }

    #[inline(always)]
    pub fn written(self, record: &str, trims: bool) -> &str {
        let text = &record[self.start..self.end];
        if trims && !self.is_quoted { trim(text) } else { text }
    }

    #[inline(always)]
    pub fn text(self, record: &str, syntax: Syntax, trims: bool) -> Cow<'_, str> {
        if self.is_escaped {
            Cow::Owned(self.unescape(record, syntax, trims))
        } else {
            Cow::Borrowed(self.written(record, trims))
        }
    }

    #[inline(never)]
    pub fn unescape(self, record: &str, syntax: Syntax, trims: bool) -> String {
        let written = self.written(record, false);
        if syntax.escapes.is_none() {
            return written.replace("\"\"", "\"");
        }
        let is_trimmed = trims && !self.is_quoted;
        let mut characters = if is_trimmed { written.trim_start() } else { written }.chars();
        let (mut text, mut escaped_len) = (String::with_capacity(written.len()), 0);
        while let Some(character) = characters.next() {
            if character != '\\' && !(character == '"' && self.is_quoted) {
                text.push(character);
                continue;
            }
            match (characters.next(), syntax.escapes) {
                (None, _) => text.push(character),
                (Some(next @ ('"' | '\\')), _) => text.push(next),
                (Some(next), Some(Escapes::Everywhere)) => text.push(control_character(next)),
                (Some(next), _) => text.extend([character, next]),
            }
            escaped_len = text.len();
        }
        if is_trimmed {
            text.truncate(text.trim_end().len().max(escaped_len));
        }
        text
    }

    /// Whether nothing was written here, not even a pair of quotes.
    #[inline]
    pub fn is_blank(self, record: &str) -> bool {
        !self.is_quoted && self.is_empty(record)
    }

    /// Whether the cell has no text.
    #[inline]
    pub fn is_empty(self, record: &str) -> bool {
        self.written(record, true).is_empty()
    }
}

/// What MySQL and PostgreSQL mean by a backslash and `letter`.
fn control_character(letter: char) -> char {
    match letter {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        'b' => '\x08',
        'v' => '\x0b',
        'f' => '\x0c',
        'Z' => '\x1a',
        other => other,
    }
}
