//! An entry as text in which line breaks, quotes and separators are their ASCII bytes.
//!
//! UTF-8 and single-byte encodings are that already, so they can be read from any offset.
//! Other encodings are converted to UTF-8, from the start.

pub mod framing;
pub mod records;

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::options::Options;
use crate::source::Entry;
use crate::source::{self, Stop, Stream};
use crate::trouble::Trouble;

/// How much of a file tells its kind of line ends.
const HEAD: u64 = 16 << 10;
const CHUNK: usize = 64 << 10;

/// What the start of a file says about all of it.
#[derive(Clone, Copy)]
pub struct Form {
    /// The file's own encoding.
    pub encoding: &'static Encoding,
    /// Where the text starts, after any byte-order mark.
    pub start: u64,
    /// Whether lines end in a lone CR, as classic Mac OS saved them.
    pub has_cr_lines: bool,
}

impl Form {
    pub fn is_converted(self) -> bool {
        self.encoding != UTF_8 && !self.encoding.is_single_byte()
    }
}

#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub entry: &'a Entry,
    pub form: Form,
    pub stop: &'a Stop,
}

impl<'a> Text<'a> {
    pub fn probe(entry: &'a Entry, options: &Options, stop: &'a Stop) -> Result<Self, Trouble> {
        let mut head = Vec::new();
        source::content(entry, stop)?.take(HEAD).read_to_end(&mut head)?;
        if let Some(message) = refuse(&head, options) {
            return Err(Trouble::File(message.into()));
        }
        let (encoding, start) = match Encoding::for_bom(&head) {
            Some((encoding, _)) => (encoding, '\u{feff}'.len_utf8() as u64),
            None => (options.encoding.map_or(UTF_8, |given| given.0), 0),
        };
        let (head, _) = encoding.decode_without_bom_handling(&head);
        // The head may end between a CR and its LF.
        let has_cr_lines = !head.contains('\n') && head.trim_end_matches('\r').contains('\r');
        Ok(Self { entry, form: Form { encoding, start, has_cr_lines }, stop })
    }

    /// Whether a range can be opened without reading all that comes before it.
    pub fn is_seekable(&self) -> bool {
        self.entry.compression.is_none() && !self.form.is_converted()
    }

    pub fn open(&self, range: Range<u64>) -> io::Result<Stream> {
        if self.is_seekable() {
            return source::stored(self.entry, range, self.stop);
        }
        let mut stream = source::content(self.entry, self.stop)?;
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

/// Names what is surely not text in the encoding that would be tried.
fn refuse(head: &[u8], options: &Options) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "this is a workbook or an archive, not text; save it as CSV or text, or unpack it"
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            "bzip2 and xz are not supported; unpack the file, or compress it with gzip or zstd"
        }
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            "UTF-32 is not supported; save the file as UTF-8"
        }
        _ if options.encoding.is_some() || Encoding::for_bom(head).is_some() => return None,
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            "this looks like UTF-16 without a byte-order mark; \
             set `Files::encoding` to utf-16le or utf-16be, or to utf-8 if it is not"
        }
        _ => return None,
    })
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
