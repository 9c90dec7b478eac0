//! Splits one CSV record into cells, without copying. It agrees with `Framing` on every quote.

use std::borrow::Cow;

use memchr::memchr;

use crate::text::framing::{Framing, LineCounter};
use crate::trouble::Fault;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    pub has_quotes: bool,
    pub trims: bool,
}

impl Dialect {
    pub fn framing(self) -> Framing {
        if self.has_quotes {
            Framing::Quoted { separator: self.separator }
        } else {
            Framing::AnyBreak
        }
    }

    /// Replaces `spans` with those of the cells of `record`.
    #[inline]
    pub fn split(self, record: &str, spans: &mut Vec<Span>) -> Result<(), Box<Fault>> {
        spans.clear();
        let bytes = record.as_bytes();
        let mut start = 0;
        loop {
            let mut end = self.cell_end(bytes, start);
            let opening = self.skip_spaces(bytes, start);
            if self.has_quotes && bytes.get(opening) == Some(&b'"') {
                let span = quoted(bytes, opening + 1);
                end = self.skip_spaces(bytes, span.end + 1);
                if end > bytes.len() || bytes.get(end).is_some_and(|&next| next != self.separator) {
                    return Err(stray_quote(bytes, opening, spans.len()));
                }
                spans.push(span);
            } else {
                spans.push(Span { start, end, quoting: Quoting::Bare });
            }
            if end == bytes.len() {
                return Ok(());
            }
            start = end + 1;
        }
    }

    /// Most cells are too short to repay a call to `memchr`, so this tests a word at a time.
    #[inline]
    fn cell_end(self, bytes: &[u8], mut at: usize) -> usize {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        while let Some(word) = bytes[at..].first_chunk() {
            let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(self.separator));
            let zero_bytes = word.wrapping_sub(ONES) & !word & (ONES << 7);
            if zero_bytes != 0 {
                return at + zero_bytes.trailing_zeros() as usize / 8;
            }
            at += 8;
        }
        at + bytes[at..].iter().take_while(|&&byte| byte != self.separator).count()
    }

    #[inline]
    fn skip_spaces(self, bytes: &[u8], mut at: usize) -> usize {
        while bytes.get(at) == Some(&b' ') && self.separator != b' ' {
            at += 1;
        }
        at
    }
}

/// The span of a quoted cell whose text begins at `start`.
fn quoted(bytes: &[u8], start: usize) -> Span {
    let (mut end, mut quoting) = (start, Quoting::Quoted);
    loop {
        end = memchr(b'"', &bytes[end..]).map_or(bytes.len(), |found| end + found);
        if bytes.get(end + 1) != Some(&b'"') {
            return Span { start, end, quoting };
        }
        (end, quoting) = (end + 2, Quoting::Escaped);
    }
}

#[cold]
fn stray_quote(bytes: &[u8], opening: usize, index: usize) -> Box<Fault> {
    let mut fault = Fault::new(
        "the quoted cell that starts here has text after its closing quote; close it where it \
         ends and double the quotes inside it, or set `Files::no_quotes` if quotes are ordinary text here",
    );
    let breaks = |bytes| LineCounter::new(Framing::AnyBreak).feed(bytes);
    fault.lines_in = breaks(&bytes[..opening]);
    // An unclosed quote may have swallowed good lines.
    fault.is_skippable = breaks(&bytes[opening..]) == 0;
    fault.in_column(index + 1)
}

/// Where a cell's text is in its record.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: usize,
    end: usize,
    quoting: Quoting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    Quoted,
    /// Quoted, with doubled quotes inside.
    Escaped,
}

impl Span {
    #[inline(always)]
    pub fn text(self, record: &str, trims: bool) -> Cow<'_, str> {
        let text = &record[self.start..self.end];
        match self.quoting {
            Quoting::Bare if trims => Cow::Borrowed(trim(text)),
            Quoting::Bare | Quoting::Quoted => Cow::Borrowed(text),
            Quoting::Escaped => Cow::Owned(unescape(text)),
        }
    }

    /// Whether nothing was written here, not even a pair of quotes.
    #[inline]
    pub fn is_blank(self, record: &str) -> bool {
        self.quoting == Quoting::Bare && trim(&record[self.start..self.end]).is_empty()
    }

    /// Whether the cell has no text.
    pub fn is_empty(self, record: &str) -> bool {
        self.start == self.end || self.is_blank(record)
    }
}

#[inline(never)]
fn unescape(text: &str) -> String {
    text.replace("\"\"", "\"")
}

/// As `str::trim`, but quick when there is nothing to do.
#[inline]
pub(super) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => trim_fully(text),
    }
}

#[inline(never)]
fn trim_fully(text: &str) -> &str {
    text.trim()
}
