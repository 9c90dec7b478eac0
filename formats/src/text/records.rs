//! Cuts a range of text into records and decodes them, in a buffer that stays small unless a
//! record is large.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8};

use super::framing::{Framing, LineCounter, QuoteState};
use super::{Form, Text};
use crate::source::Stream;
use crate::trouble::{Fault, Trouble};

const FIRST_READ: usize = 4 << 10;
const FULL_READ: usize = 64 << 10;

pub struct Records {
    /// `None` after the end.
    stream: Option<Stream>,
    form: Form,
    framing: Framing,
    limit: usize,
    read_size: usize,
    buffer: Vec<u8>,
    /// A copy of as much of the buffer as is known to be valid. Checking and copying a buffer at
    /// once is several times faster than checking each short record.
    checked: String,
    /// The offset of the buffer in the text.
    base: u64,
    current: Range<usize>,
    next: usize,
    after_cr: bool,
}

impl Records {
    /// `range` must start at a record.
    pub fn open(
        text: Text<'_>,
        range: Range<u64>,
        framing: Framing,
        limit: usize,
    ) -> Result<Self, Trouble> {
        Ok(Self {
            base: range.start,
            stream: Some(text.open(range)?),
            form: text.form,
            framing,
            limit,
            read_size: FIRST_READ,
            buffer: Vec::new(),
            checked: String::new(),
            current: 0..0,
            next: 0,
            after_cr: false,
        })
    }

    /// Moves to the next record, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Trouble> {
        let (mut state, mut seen) = (QuoteState::CellStart, 0);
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
        let kept = len - usize::from(record.last() == Some(&b'\r'));
        if kept > self.limit {
            return Err(self.too_long());
        }
        self.current = self.next..self.next + kept;
        self.next += len + terminator;
        Ok(true)
    }

    /// Reads more of an unfinished record. Returns false at the end of the text.
    #[cold]
    fn refill(&mut self, state: QuoteState) -> Result<bool, Trouble> {
        let held = self.buffer.len() - self.next;
        // The last byte may turn out to be the CR of a CRLF.
        let Some(room) = self.limit.saturating_add(1).checked_sub(held) else {
            return Err(self.too_long());
        };
        let Some(stream) = &mut self.stream else {
            if state != QuoteState::Quoted {
                return Ok(false);
            }
            return Err(if held > self.limit {
                self.too_long()
            } else {
                self.fatal(
                    "a quote opened in this record is never closed; \
                     close it, or set `Files::no_quotes` if quotes are ordinary text here",
                )
            });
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
        fault.lines_in = LineCounter::new(self.framing).feed(good.as_bytes());
        fault.in_column(good.chars().rev().take_while(|&c| c != '\n').count() + 1)
    }

    #[cold]
    fn too_long(&self) -> Trouble {
        let limit = ByteSize(self.limit as u64);
        let advice = match self.framing {
            Framing::Quoted { .. } => "look for an unclosed quote, or raise",
            Framing::Lf | Framing::AnyBreak => "break the line up, or raise",
        };
        self.fatal(&format!("the record is longer than {limit}; {advice} `Files::max_record_size`"))
    }

    fn fatal(&self, message: &str) -> Trouble {
        Trouble::Record(self.base + self.next as u64, Fault::new(message).unskippable())
    }
}
