//! Line numbers. They are counted only when one is needed, so reading need not.

use std::io::{self, BufRead, BufReader};

use memchr::memchr_iter;

use super::Text;
use crate::source::Stream;

/// Counts line breaks in text that arrives in chunks.
pub struct LineCounter {
    counts_cr: bool,
    after_cr: bool,
    breaks: u64,
}

impl LineCounter {
    pub fn new(counts_cr: bool) -> Self {
        Self { counts_cr, after_cr: false, breaks: 0 }
    }

    /// Returns the number so far.
    pub fn feed(&mut self, bytes: &[u8]) -> u64 {
        self.breaks += memchr_iter(b'\n', bytes).count() as u64;
        if self.counts_cr {
            let lone = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
            self.breaks += lone.count() as u64;
            self.breaks -= u64::from(self.after_cr && bytes.starts_with(b"\n"));
            self.after_cr = bytes.ends_with(b"\r");
        }
        self.breaks
    }
}

/// The line breaks in part of a CSV record.
pub fn breaks_in(bytes: &[u8]) -> u64 {
    LineCounter::new(true).feed(bytes)
}

/// Counts the line breaks from one offset of a text to others, which must come in order.
pub struct LineFinder {
    stream: BufReader<Stream>,
    offset: u64,
    counter: LineCounter,
}

impl LineFinder {
    pub fn open(text: Text<'_>, start: u64) -> io::Result<Self> {
        // The byte before may be the CR of a CRLF, which has been counted.
        let offset = start.saturating_sub(1);
        let stream = BufReader::with_capacity(64 << 10, text.open(offset..u64::MAX)?);
        let mut finder =
            Self { stream, offset, counter: LineCounter::new(text.form.cr_ends_lines) };
        finder.breaks_before(start)?;
        finder.counter.breaks = 0;
        Ok(finder)
    }

    pub fn breaks_before(&mut self, end: u64) -> io::Result<u64> {
        while self.offset < end {
            let chunk = self.stream.fill_buf()?;
            let count = (end - self.offset).min(chunk.len() as u64) as usize;
            if count == 0 {
                break;
            }
            self.counter.feed(&chunk[..count]);
            self.stream.consume(count);
            self.offset += count as u64;
        }
        Ok(self.counter.breaks)
    }
}
