//! Splits one CSV record into cells, without copying.

use std::borrow::Cow;

use crate::options::Escapes;
use crate::table::value::trim;
use crate::text::lines::breaks_in;
use crate::text::syntax::{State, Syntax};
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
    let (mut start, mut width) = (0, Width { cells: 0, overflows: false });
    let has_bare_escapes = syntax.has_bare_escapes();
    loop {
        let first = bytes.get(start).map(|&byte| syntax.step(State::CellStart, byte));
        let (span, end) = if first == Some(State::Bare) && !has_bare_escapes {
            let end = next_separator(syntax.separator, bytes, start);
            (Span { start, end, is_quoted: false, is_escaped: false }, end)
        } else {
            step_over_cell(syntax, bytes, start)
                .map_err(|opening| stray_quote(record, opening, width.cells))?
        };
        width.cells += 1;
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

/// Returns the cell and where it ends, or else where its quote opened.
#[inline]
fn step_over_cell(syntax: Syntax, bytes: &[u8], start: usize) -> Result<(Span, usize), usize> {
    let mut span = Span { start, end: start, is_quoted: false, is_escaped: false };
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

/// Most cells are too short to repay a call to `memchr`, so this tests a word at a time.
#[inline]
fn next_separator(separator: u8, bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(separator));
        let zero_bytes = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zero_bytes != 0 {
            return at + zero_bytes.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&byte| byte != separator).count()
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
    fn unescape(self, record: &str, syntax: Syntax, trims: bool) -> String {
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
