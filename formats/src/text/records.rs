//! Cuts a range of text into records and decodes them, in a buffer that stays small unless a
//! record is large.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memchr2};

use super::lines::LineCounter;
use super::syntax::{State, Syntax};
use super::{Form, Text};
use crate::source::Stream;
use crate::trouble::{Fault, Trouble};

const FIRST_READ: usize = 4 << 10;
const FULL_READ: usize = 64 << 10;

/// Where records end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// At LF, and a CR just before it is dropped.
    Lf,
    /// At CR, LF or CRLF.
    AnyBreak,
    /// As `AnyBreak`, unless the break is quoted or escaped.
    Csv(Syntax),
}

impl Framing {
    pub fn lines(form: Form) -> Self {
        if form.cr_ends_lines { Self::AnyBreak } else { Self::Lf }
    }

    /// Finds the byte that ends the current record. If there is none, `state` is left ready for
    /// the bytes that follow.
    #[inline]
    pub fn find_end(self, state: &mut State, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Lf => memchr(b'\n', bytes),
            Self::AnyBreak => memchr2(b'\n', b'\r', bytes),
            Self::Csv(syntax) => syntax.find_end(state, bytes),
        }
    }
}

/// One record's text, without its line break.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub text: &'a str,
    pub may_have_quotes: bool,
}

pub struct Records {
    /// `None` after the end.
    stream: Option<Stream>,
    form: Form,
    framing: Framing,
    comment: Option<u8>,
    limit: usize,
    /// If rows that are too wide are refused, the other syntaxes that the file may be in.
    rivals: Option<Vec<Syntax>>,
    most_cells: usize,
    read_size: usize,
    buffer: Vec<u8>,
    /// A copy of as much of the buffer as is known to be valid. Checking and copying a buffer at
    /// once is several times faster than checking each short record.
    checked: String,
    /// Whether the buffer has a quote, in CSV. Few files do, and their records need not each be searched.
    pub has_quotes: bool,
    /// The offset of the buffer in the text.
    base: u64,
    current: Range<usize>,
    next: usize,
    after_cr: bool,
}

impl Records {
    /// `range` must start at a record.
    pub fn open(text: Text<'_>, range: Range<u64>, framing: Framing) -> Result<Self, Trouble> {
        Ok(Self {
            base: range.start,
            stream: Some(text.open(range)?),
            form: text.form,
            framing,
            comment: text.options.comment_byte().map_err(Trouble::File)?,
            limit: text.options.record_limit(),
            rivals: None,
            most_cells: text.options.column_limit(),
            read_size: FIRST_READ,
            buffer: Vec::new(),
            checked: String::new(),
            has_quotes: false,
            current: 0..0,
            next: 0,
            after_cr: false,
        })
    }

    /// Refuses a row with too many cells before all of it has been read. One with no separator in
    /// it is also refused if it has too many in one of `rivals`.
    pub fn refusing_wide_rows(self, rivals: Vec<Syntax>) -> Self {
        Self { rivals: Some(rivals), ..self }
    }

    /// Moves to the next record that is no comment, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Trouble> {
        while self.advance_once()? {
            if self.comment.is_none()
                || self.buffer[self.current.clone()].first() != self.comment.as_ref()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn advance_once(&mut self) -> Result<bool, Trouble> {
        let (mut state, mut seen) = (State::RecordStart, 0);
        loop {
            let unseen = &self.buffer[self.next + seen..];
            let Some(found) = self.framing.find_end(&mut state, unseen) else {
                seen += unseen.len();
                if self.refill(state)? {
                    continue;
                }
                return if seen == 0 { Ok(false) } else { self.accept(seen, 0) };
            };
            let (len, is_cr) = (seen + found, unseen[found] == b'\r');
            if std::mem::replace(&mut self.after_cr, is_cr) && len == 0 && !is_cr {
                self.next += 1;
                continue;
            }
            return self.accept(len, 1);
        }
    }

    #[inline]
    fn accept(&mut self, len: usize, terminator: usize) -> Result<bool, Trouble> {
        let record = &self.buffer[self.next..self.next + len];
        let has_cr = record.last() == Some(&b'\r') && self.framing == Framing::Lf;
        let kept = len - usize::from(has_cr);
        if kept >= self.most_cells {
            self.check_width(kept)?;
        }
        if kept > self.limit {
            return Err(self.too_long());
        }
        self.current = self.next..self.next + kept;
        self.next += len + terminator;
        Ok(true)
    }

    /// Reads more of an unfinished record. Returns false at the end of the text.
    #[cold]
    fn refill(&mut self, state: State) -> Result<bool, Trouble> {
        let held = self.buffer.len() - self.next;
        self.check_width(held)?;
        // The last byte may turn out to be the CR of a CRLF.
        let Some(room) = self.limit.saturating_add(1).checked_sub(held) else {
            return Err(self.too_long());
        };
        let Some(stream) = &mut self.stream else {
            if !state.is_in_quotes() {
                return Ok(false);
            }
            return Err(if held > self.limit { self.too_long() } else { self.never_closed() });
        };
        self.buffer.drain(..self.next);
        self.base += self.next as u64;
        self.next = 0;
        let wanted = self.read_size.max(held.min(room));
        self.read_size = FULL_READ.min(self.read_size * 2);
        self.buffer.reserve_exact(wanted);
        self.buffer.shrink_to(2 * (held + wanted));
        if stream.take(wanted as u64).read_to_end(&mut self.buffer)? < wanted {
            self.stream = None;
        }
        self.has_quotes =
            matches!(self.framing, Framing::Csv(_)) && memchr(b'"', &self.buffer).is_some();
        self.checked.clear();
        if self.encoding() == UTF_8 && self.buffer.len() <= 2 * FULL_READ {
            let valid = str::from_utf8(&self.buffer)
                .or_else(|error| str::from_utf8(&self.buffer[..error.valid_up_to()]));
            self.checked.push_str(valid.unwrap_or_default());
        }
        Ok(true)
    }

    /// Where the current record starts in the text.
    pub fn offset(&self) -> u64 {
        self.base + self.current.start as u64
    }

    /// The current record, without its line break.
    #[inline]
    pub fn text(&self) -> Result<Cow<'_, str>, Box<Fault>> {
        if let Some(text) = self.checked.get(self.current.clone()) {
            return Ok(Cow::Borrowed(text));
        }
        let bytes = &self.buffer[self.current.clone()];
        let text = self.encoding().decode_without_bom_handling_and_without_replacement(bytes);
        text.ok_or_else(|| self.undecodable(bytes))
    }

    /// The encoding of the buffer.
    fn encoding(&self) -> &'static Encoding {
        if self.form.is_converted() { UTF_8 } else { self.form.encoding }
    }

    #[cold]
    fn undecodable(&self, bytes: &[u8]) -> Box<Fault> {
        let good = if self.encoding() == UTF_8 {
            Cow::Borrowed(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
        } else {
            let (lossy, _) = self.encoding().decode_without_bom_handling(bytes);
            Cow::Owned(lossy.split('\u{fffd}').next().unwrap_or_default().to_owned())
        };
        let mut fault = Fault::new(format!(
            "the text is not valid {}; \
             set `Files::encoding` to the file's encoding, such as windows-1252",
            self.form.encoding.name()
        ));
        fault.lines_in = LineCounter::new(self.form.cr_ends_lines).feed(good.as_bytes());
        fault.in_column(good.chars().rev().take_while(|&c| c != '\n').count() + 1)
    }

    /// Looks at the first `len` bytes of the next record, but none past the limit, so that the
    /// outcome does not depend on how much has been read.
    #[cold]
    fn check_width(&self, len: usize) -> Result<(), Trouble> {
        let bytes = &self.buffer[self.next..][..len.min(self.limit)];
        let (Some(rivals), Framing::Csv(own)) = (&self.rivals, self.framing) else { return Ok(()) };
        let is_too_wide = |syntax: &Syntax| syntax.is_wider_than(self.most_cells, bytes);
        if is_too_wide(&own) || (rivals.iter().any(is_too_wide) && !own.is_wider_than(1, bytes)) {
            return Err(self.fatal(Fault::too_wide(self.most_cells)));
        }
        Ok(())
    }

    #[cold]
    fn too_long(&self) -> Trouble {
        let limit = ByteSize(self.limit as u64);
        let advice = match self.framing {
            Framing::Csv(syntax) if syntax.has_quotes => "look for an unclosed quote, or raise",
            _ => "break the line up, or raise",
        };
        let message =
            format!("the record is longer than {limit}; {advice} `Files::max_record_size`");
        self.fatal(self.with_escape_advice(Fault::new(message)))
    }

    #[cold]
    fn never_closed(&self) -> Trouble {
        self.fatal(self.with_escape_advice(Fault::new(
            "a quote opened in this record is never closed; \
             close it, or set `Files::no_quotes` if quotes are ordinary text here",
        )))
    }

    fn with_escape_advice(&self, fault: Box<Fault>) -> Box<Fault> {
        let held = &self.buffer[self.next..];
        let line = &held[..memchr(b'\n', held).unwrap_or(held.len()).min(self.limit)];
        match self.framing {
            Framing::Csv(syntax) => syntax.blame_escapes(line, fault),
            Framing::Lf | Framing::AnyBreak => fault,
        }
    }

    fn fatal(&self, fault: Box<Fault>) -> Trouble {
        Trouble::Record(self.base + self.next as u64, fault.unskippable())
    }
}
