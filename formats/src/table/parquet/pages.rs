//! Gives the `parquet` crate one column's pages, each checked and counted before room is made for it.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use bytesize::ByteSize;
use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};
use parquet::schema::types::ColumnDescPtr;
use send_wrapper::SendWrapper;

use super::footer::{Chunk, Encodings};
use super::vetting::{longest_string, varint, vetted};
use super::{damaged, decoding};
use crate::caller::{Buffers, Caller};
use crate::ranges::Window;
use crate::trouble::Trouble;

/// What a page's first three fields can take.
const SIZES: usize = 18;
/// A page may be this large, whatever the footer says of its column. Some writers count that wrong.
const PLAUSIBLE: u64 = 2 << 20;

/// What the columns of one reader share: their count of memory, and the first trouble that they met.
pub struct Meter {
    held: Arc<AtomicUsize>,
    buffers: RefCell<Buffers>,
    trouble: RefCell<Option<Trouble>>,
    /// The most that one row can take of the dictionaries that have been opened.
    pub longest_words: Cell<usize>,
}

/// Counts some bytes until it is dropped.
pub struct Held {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

impl Meter {
    pub fn new(caller: &Caller) -> Rc<Self> {
        let buffers = Buffers::new(caller).into();
        Rc::new(Self {
            held: Arc::default(),
            buffers,
            trouble: RefCell::default(),
            longest_words: Cell::new(0),
        })
    }

    pub fn count(&self, bytes: usize) -> Held {
        self.held.fetch_add(bytes, Relaxed);
        Held { total: Arc::clone(&self.held), bytes }
    }

    /// Makes the budget cover all that is counted, and `more`.
    pub fn make_room(&self, more: usize) -> Result<(), Trouble> {
        let bytes = self.held.load(Relaxed) + more;
        let pages =
            || format!("the {} of Parquet pages that one task must hold", ByteSize(bytes as u64));
        let advice = "read fewer columns, write the file with smaller pages";
        let mut buffers = self.buffers.borrow_mut();
        // The words are made only for a second try, since this is called for every batch.
        buffers
            .resize(bytes, ("", ""))
            .or_else(|_| buffers.resize(bytes, (&pages(), advice)))
            .map_err(Trouble::Failed)
    }

    /// As [`decoding`], but a failure to get a page is not taken for damage.
    pub fn decoding<R>(&self, decode: impl FnOnce() -> Result<R>) -> Result<R, Trouble> {
        decoding(decode).map_err(|damage| self.trouble.take().unwrap_or(damage))
    }

    fn keep(&self, trouble: impl Into<Trouble>) -> io::Error {
        self.trouble.borrow_mut().get_or_insert(trouble.into());
        io::ErrorKind::Other.into()
    }
}

/// The crate wants `Send`, but a reader never leaves its task's thread.
#[derive(Clone)]
struct Stored(SendWrapper<Rc<StoredChunk>>);

struct StoredChunk {
    window: RefCell<Window>,
    meter: Rc<Meter>,
}

impl Length for Stored {
    fn len(&self) -> u64 {
        let window = self.0.window.borrow();
        window.position() + window.remaining()
    }
}

// Pages are asked for strictly in order.
impl ChunkReader for Stored {
    type T = Self;

    fn get_read(&self, _: u64) -> Result<Self> {
        Ok(self.clone())
    }

    fn get_bytes(&self, _: u64, len: usize) -> Result<Bytes> {
        Ok(self.0.window.borrow_mut().next_bytes(len).map_err(|error| self.0.meter.keep(error))?)
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.window.borrow_mut().read(buffer).map_err(|error| self.0.meter.keep(error))
    }
}

pub struct Pages {
    inner: SerializedPageReader<Stored>,
    stored: Stored,
    column: ColumnDescPtr,
    values_left: u64,
    largest: u64,
    dictionary: Option<Held>,
    window: Option<Held>,
    encodings: Encodings,
    first: Option<Page>,
}

impl Pages {
    pub fn new(
        column: &ColumnDescPtr,
        chunk: &Chunk,
        window: Window,
        meter: &Rc<Meter>,
    ) -> Result<Self> {
        let metadata = ColumnChunkMetaData::builder(Arc::clone(column))
            .set_compression_codec(chunk.codec)
            .set_data_page_offset(chunk.range.start as i64)
            .set_total_compressed_size((chunk.range.end - chunk.range.start) as i64)
            .build()?;
        let stored = StoredChunk { window: window.into(), meter: meter.clone() };
        let stored = Stored(SendWrapper::new(Rc::new(stored)));
        Ok(Self {
            inner: SerializedPageReader::new(Arc::new(stored.clone()), &metadata, 0, None)?,
            stored,
            column: Arc::clone(column),
            values_left: chunk.values,
            largest: chunk.uncompressed.max(PLAUSIBLE),
            dictionary: None,
            window: None,
            encodings: chunk.encodings,
            first: None,
        })
    }

    /// Puts a page before those that are left.
    pub fn give_first(&mut self, page: Page) {
        self.first = Some(page);
    }

    /// The crate allocates whatever size a header gives, so that is looked at first.
    fn admit_next(&self) -> Result<(), Trouble> {
        let mut window = self.stored.0.window.borrow_mut();
        let (remaining, mut header) = (window.remaining(), window.peek(SIZES)?);
        let mut next_size = || {
            // Thrift's mark for the next field, as an integer. Its sign is in the lowest bit.
            header = header.strip_prefix(&[0x15])?;
            varint(&mut header).map(|size| size >> 1)
        };
        match [next_size(), next_size(), next_size()] {
            [Some(_kind), Some(plain), Some(packed)]
                if plain <= self.largest && packed <= remaining =>
            {
                self.stored.0.meter.make_room((plain + packed) as usize)
            }
            _ => Err(damaged("a page has a wrong header")),
        }
    }

    /// `false` for a page without values, which the crate would take for the end.
    fn accept(&mut self, page: &mut Page) -> Result<bool, Trouble> {
        let (meter, values) = (&self.stored.0.meter, u64::from(page.num_values()));
        if page.is_dictionary_page() {
            let (least, decoded) = match self.column.physical_type() {
                Physical::BYTE_ARRAY => (4, size_of::<ByteArray>()),
                Physical::FIXED_LEN_BYTE_ARRAY => (1, size_of::<ByteArray>()),
                _ => (4, size_of::<i64>()),
            };
            if values * least > page.buffer().len() as u64 + 8 {
                return Err(damaged("a dictionary has fewer values than it claims"));
            }
            self.dictionary = Some(meter.count(values as usize * decoded));
            if self.column.physical_type() == Physical::BYTE_ARRAY {
                meter.longest_words.update(|bytes| bytes + longest_string(page.buffer()));
            }
        } else if values > 0 && !self.encodings.allows(page.encoding()) {
            return Err(damaged("a page is not encoded as the footer says"));
        } else {
            let left = self.values_left.checked_sub(values);
            self.values_left = left.ok_or_else(|| damaged("a page has too many values"))?;
        }
        let bytes = vetted(page, &self.column)?;
        let (Page::DataPage { buf, .. }
        | Page::DataPageV2 { buf, .. }
        | Page::DictionaryPage { buf, .. }) = page;
        // Values point into their page, which may so outlive its turn.
        *buf = Bytes::from_owner(Counted { _held: meter.count(bytes.len()), bytes });
        self.window = Some(meter.count(self.stored.0.window.borrow().footprint));
        meter.make_room(0)?;
        Ok(values > 0 || page.is_dictionary_page())
    }
}

struct Counted {
    bytes: Bytes,
    _held: Held,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.first.is_some() {
            return Ok(self.first.take());
        }
        let meter = self.stored.0.meter.clone();
        while self.values_left > 0 {
            self.admit_next().map_err(|trouble| meter.keep(trouble))?;
            let Some(mut page) = self.inner.get_next_page()? else { break };
            if self.accept(&mut page).map_err(|trouble| meter.keep(trouble))? {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.values_left == 0)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Err(ParquetError::NYI("looking ahead".into()))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
