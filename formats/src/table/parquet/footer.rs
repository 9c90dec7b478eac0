//! Reads a file's footer, checks it, and keeps only what it says of the columns that are read.

use std::ops::Range;

use itertools::Itertools;
use parquet::basic::{CompressionCodec, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::SchemaDescriptor;

use super::filter::Filter;
use super::schema::Leaf;

use super::{damaged, decoding};
use crate::caller::{Buffers, Caller};
use crate::ranges::Ranges;
use crate::source::Entry;
use crate::trouble::Trouble;

const MARK: &[u8] = b"PAR1";
/// The footer's length, and the mark.
const TAIL: u64 = 8;
/// Most footers come whole with one read of this much.
const FIRST_READ: u64 = 64 << 10;
/// A footer takes about this many times its size, once it is decoded.
const EXPANSION: usize = 6;

pub struct Footer {
    metadata: ParquetMetaData,
    /// Where it starts.
    data_end: u64,
    _memory: Buffers,
}

pub struct RowGroup {
    /// How many rows of the file come before it.
    pub first_row: u64,
    pub rows: u64,
    /// The piece of the file that has this offset reads it.
    pub middle: u64,
    /// By position.
    pub chunks: Vec<Chunk>,
}

/// The pages of one leaf in one row group.
pub struct Chunk {
    pub position: usize,
    pub range: Range<u64>,
    pub codec: CompressionCodec,
    pub values: u64,
    pub uncompressed: u64,
    pub encodings: Encodings,
}

/// What all the pages of values in a chunk are known to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encodings {
    Dictionary,
    Delta,
    Any,
}

impl Encodings {
    fn of(column: &ColumnChunkMetaData) -> Self {
        let of_pages = column.page_encoding_stats_mask().map(|mask| mask.encodings().collect_vec());
        // This list has the encoding of the levels too.
        let all = || column.encodings().filter(|&it| it != Encoding::RLE).collect_vec();
        let used = of_pages.clone().unwrap_or_else(all);
        let fits = |only: Self| !used.is_empty() && used.iter().all(|&it| only.allows(it));
        if of_pages.is_some() && fits(Self::Dictionary) {
            Self::Dictionary
        } else if fits(Self::Delta) {
            Self::Delta
        } else {
            Self::Any
        }
    }

    pub fn allows(self, encoding: Encoding) -> bool {
        match self {
            Self::Dictionary => {
                matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
            }
            Self::Delta => encoding == Encoding::DELTA_BINARY_PACKED,
            Self::Any => true,
        }
    }
}

impl Footer {
    pub fn read(entry: &Entry, caller: &Caller) -> Result<Self, Trouble> {
        let (ranges, len) = (Ranges::open(entry, caller)?, entry.len);
        let end = ranges.read(len.saturating_sub(FIRST_READ)..len)?;
        let Some((length, MARK)) = end.last_chunk::<8>().map(|tail| tail.split_at(4)) else {
            return Err(not_parquet(entry, &ranges.read(0..len.min(4))?, &end));
        };
        let length = length.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
        let data_end = (len - TAIL).checked_sub(length).filter(|&end| end >= MARK.len() as u64);
        let data_end = data_end.ok_or_else(|| damaged("its footer is longer than the file"))?;
        let bytes = match (end.len() as u64 - TAIL).checked_sub(length) {
            Some(start) => end.slice(start as usize..end.len() - TAIL as usize),
            None => {
                // A wrong length leads into the data, which is not worth reading to find that out.
                let start = ranges.read(data_end..data_end + FIRST_READ.min(length))?;
                if start.first().is_none_or(|field| field & 0x0f != 5) {
                    return Err(damaged("its footer is not where it should be"));
                }
                ranges.read(data_end..len - TAIL)?
            }
        };
        let mut _memory = Buffers::new(caller);
        let words = ("the footer of a Parquet file", "write files with fewer row groups");
        _memory.resize(bytes.len() * EXPANSION, words).map_err(Trouble::Failed)?;
        let metadata = decoding(|| ParquetMetaDataReader::decode_metadata(&bytes))?;
        Ok(Self { metadata, data_end, _memory })
    }

    pub fn schema(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    pub fn has_key(&self, key: &str) -> bool {
        let pairs = self.metadata.file_metadata().key_value_metadata();
        pairs.is_some_and(|pairs| pairs.iter().any(|pair| pair.key == key))
    }

    /// Those in which all `filters` may find a row, each with the chunks of `leaves`.
    pub fn row_groups(
        &self,
        leaves: &[&Leaf],
        filters: &[Filter],
    ) -> Result<Vec<RowGroup>, Trouble> {
        let positions = leaves.iter().map(|leaf| leaf.position).sorted().dedup().collect_vec();
        let (file, mut groups, mut next_row) = (self.metadata.file_metadata(), Vec::new(), 0_u64);
        for group in self.metadata.row_groups() {
            let (first_row, rows) = (next_row, count(group.num_rows())?);
            next_row = next_row.saturating_add(rows);
            if group.num_columns() != self.schema().num_columns() {
                return Err(damaged("a row group has other columns than the schema"));
            }
            if rows == 0 || !filters.iter().all(|filter| filter.may_pass(file, group)) {
                continue;
            }
            let (first, last) = (group.columns().first(), group.columns().last());
            let end = last.map_or(0, |last| start_of(last).saturating_add(last.compressed_size()));
            let middle = first.map_or(0, start_of).midpoint(end).max(0) as u64;
            let chunks = positions.iter().map(|&at| self.chunk(at, group.column(at)));
            groups.push(RowGroup { first_row, rows, middle, chunks: chunks.try_collect()? });
        }
        if next_row != count(file.num_rows())? {
            return Err(damaged("its row groups do not add up to its rows"));
        }
        Ok(groups)
    }

    fn chunk(&self, position: usize, column: &ColumnChunkMetaData) -> Result<Chunk, Trouble> {
        let unreadable = |what| Trouble::File(format!("{what}; write the file again without that"));
        let codec = column.compression_codec();
        if codec == CompressionCodec::LZO {
            return Err(unreadable("it is compressed with LZO, which cannot be read"));
        } else if codec == CompressionCodec::ZSTD && cfg!(not(feature = "zstd")) {
            return Err(unreadable(
                "it is compressed with zstd, which needs tindra's `zstd` feature",
            ));
        } else if column.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(unreadable("its columns are kept in other files"));
        }
        let start = count(start_of(column))?;
        let range = start..start + count(column.compressed_size())?;
        if range.end > self.data_end {
            return Err(damaged("a column lies outside the file"));
        }
        let (values, uncompressed) =
            (count(column.num_values())?, count(column.uncompressed_size())?);
        Ok(Chunk { position, range, codec, values, uncompressed, encodings: Encodings::of(column) })
    }
}

/// Some writers give a dictionary the offset 0 if there is none.
fn start_of(column: &ColumnChunkMetaData) -> i64 {
    column.dictionary_page_offset().filter(|&it| it > 0).unwrap_or(column.data_page_offset())
}

fn count(number: i64) -> Result<u64, Trouble> {
    number.try_into().map_err(|_| damaged("its footer has a negative size"))
}

fn not_parquet(entry: &Entry, start: &[u8], end: &[u8]) -> Trouble {
    let message = if end.ends_with(b"PARE") {
        "the Parquet file is encrypted, which is not supported; decrypt it first"
    } else if MARK.starts_with(start) {
        return damaged(if start.is_empty() { "it is empty" } else { "it has no footer" });
    } else if entry.compression.is_some() {
        "this is a compressed file; if it holds a Parquet file, decompress it first"
    } else {
        "this is not a Parquet file; leave it out, as with a glob such as `*.parquet`, \
         or use the reader of its format"
    };
    Trouble::File(message.into())
}
