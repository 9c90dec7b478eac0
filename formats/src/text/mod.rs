//! An entry as text in which line breaks, quotes and separators are their ASCII bytes.
//!
//! UTF-8 and single-byte encodings are that already, so they can be read from any offset.
//! Other encodings are converted to UTF-8, from the start.

pub mod lines;
pub mod records;
pub mod signature;
pub mod syntax;

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use self::lines::{LineCounter, LineFinder};
use crate::caller::Caller;
use crate::compression::Compression;
use crate::options::Options;
use crate::source::{Entry, Stream};
use crate::trouble::Trouble;

/// How much of a file tells its kind of line ends.
const HEAD: u64 = 16 << 10;
const CHUNK: usize = 64 << 10;

/// What the start of a file says about all of it.
#[derive(Clone, Copy)]
pub struct Form {
    pub compression: Option<Compression>,
    /// The file's own encoding.
    pub encoding: &'static Encoding,
    /// Where the text starts, after any byte-order mark and rows that are skipped.
    pub start: u64,
    /// Whether a lone CR ends a line, as in CSV, and in any text that classic Mac OS saved.
    pub cr_ends_lines: bool,
}

impl Form {
    /// That of a file which is not text.
    pub const BINARY: Self =
        Self { compression: None, encoding: UTF_8, start: 0, cr_ends_lines: false };

    pub fn is_converted(self) -> bool {
        self.encoding != UTF_8 && !self.encoding.is_single_byte()
    }
}

#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub entry: &'a Entry,
    pub options: &'a Options,
    pub form: Form,
    pub caller: &'a Caller,
}

impl<'a> Text<'a> {
    pub fn probe(
        entry: &'a Entry,
        options: &'a Options,
        is_csv: bool,
        caller: &'a Caller,
    ) -> Result<Self, Trouble> {
        let (compression, mut head) = (entry.true_compression(caller)?, Vec::new());
        entry
            .content(compression, options.zstd_window(), caller)?
            .take(HEAD)
            .read_to_end(&mut head)?;
        if let Some(message) = signature::not_text(&head, &entry.extension()) {
            return Err(Trouble::File(message));
        }
        if options.encoding.is_none() && signature::is_unmarked_utf16(&head) {
            let message = "this looks like UTF-16 without a byte-order mark; \
                           set `Files::encoding` to utf-16le or utf-16be, or to utf-8 if it is not";
            return Err(Trouble::File(message.into()));
        }
        let (encoding, start) = match Encoding::for_bom(&head) {
            Some((encoding, _)) => (encoding, '\u{feff}'.len_utf8() as u64),
            None => (options.encoding.map_or(UTF_8, |given| given.0), 0),
        };
        let (head, _) = encoding.decode_without_bom_handling(&head);
        // The head may end between a CR and its LF.
        let has_cr_lines = !head.contains('\n') && head.trim_end_matches('\r').contains('\r');
        let form = Form { compression, encoding, start, cr_ends_lines: is_csv || has_cr_lines };
        Ok(Self { entry, options, form, caller })
    }

    /// The same text, starting `count` lines further down.
    pub fn skip_lines(mut self, count: u64) -> io::Result<Self> {
        if count > 0 {
            let (mut counter, mut end) =
                (LineCounter::new(self.form.cr_ends_lines), self.form.start);
            let last_break = self.scan(self.form.start..u64::MAX, |chunk| {
                end += chunk.len() as u64;
                chunk.iter().position(|&byte| counter.feed(&[byte]) == count)
            })?;
            self.form.start = last_break.map_or(Ok(end), |offset| self.after_break(offset))?;
        }
        Ok(self)
    }

    pub fn starts_with(&self, byte: u8) -> io::Result<bool> {
        let start = self.form.start;
        Ok(self.scan(start..start + 1, |first| (first == [byte]).then_some(0))?.is_some())
    }

    /// Where the line starts that follows the break at `offset`.
    pub fn after_break(&self, offset: u64) -> io::Result<u64> {
        let mut pair = Vec::new();
        self.open(offset..offset + 2)?.read_to_end(&mut pair)?;
        Ok(offset + if pair == b"\r\n" { 2 } else { 1 })
    }

    /// The number of the line that `offset` is in, from 1.
    pub fn line_at(&self, offset: u64) -> io::Result<u64> {
        Ok(LineFinder::open(*self, 0)?.breaks_before(offset)? + 1)
    }

    /// Whether a range can be opened without reading all that comes before it.
    pub fn is_seekable(&self) -> bool {
        self.form.compression.is_none() && !self.form.is_converted()
    }

    pub fn open(&self, range: Range<u64>) -> io::Result<Stream> {
        if self.is_seekable() {
            return self.entry.open(range, self.caller);
        }
        let mut stream =
            self.entry.content(self.form.compression, self.options.zstd_window(), self.caller)?;
        if self.form.is_converted() {
            let decoder = Some(self.form.encoding.new_decoder_without_bom_handling());
            let converter = Converter { input: BufReader::new(stream), decoder };
            // The decoder needs room for a whole character, whatever the caller offers.
            stream = Box::new(BufReader::with_capacity(CHUNK, converter));
        }
        io::copy(&mut stream.by_ref().take(range.start), &mut io::sink())?;
        Ok(Box::new(stream.take(range.end.saturating_sub(range.start))))
    }

    /// Shows `range` to `visit` in chunks, until it picks a byte. Returns that byte's offset.
    pub fn scan(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<u64>> {
        let mut offset = range.start;
        let mut stream = self.open(range)?;
        // Most searches end within a line, so start small.
        let mut chunk = vec![0; 512];
        loop {
            let count = match stream.read(&mut chunk) {
                Ok(0) => return Ok(None),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            if let Some(index) = visit(&chunk[..count]) {
                return Ok(Some(offset + index as u64));
            }
            offset += count as u64;
            chunk.resize(CHUNK.min(chunk.len() * 2), 0);
        }
    }
}

/// Converts to UTF-8. A malformed sequence becomes a byte that UTF-8 forbids rather than U+FFFD,
/// so that it is reported with its record.
struct Converter {
    input: BufReader<Stream>,
    /// `None` after the end.
    decoder: Option<Decoder>,
}

impl Read for Converter {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len() - 1;
        while let Some(decoder) = &mut self.decoder {
            let input = self.input.fill_buf()?;
            let is_last = input.is_empty();
            let (result, read, mut written) =
                decoder.decode_to_utf8_without_replacement(input, &mut buffer[..room], is_last);
            self.input.consume(read);
            match result {
                DecoderResult::Malformed(..) => {
                    buffer[written] = 0xff;
                    written += 1;
                }
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
