//! One Parquet file on its way: the rows that are held, and the row groups that have been written.

use std::io::{self, Write};
use std::mem::take;
use std::sync::Arc;

use parquet::basic::{self, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::column::Column;
use super::layout::Layout;
use crate::compression::Compression;
use crate::table::parquet::SINGLE_VALUE;

/// About what the footer keeps for one column of one row group.
const CHUNK_METADATA: usize = 768;
/// The buffer and the schema of a file that has been begun.
const WRITER_BYTES: usize = 10 << 10;

pub struct HeldRows {
    pub layout: Arc<Layout>,
    pub columns: Vec<Column>,
    pub len: usize,
}

impl HeldRows {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self { columns: layout.kinds.iter().map(|_| Column::default()).collect(), layout, len: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Column::bytes).sum()
    }
}

pub struct FileWriter<W: Write>(SerializedFileWriter<W>);

impl<W: Write + Send> FileWriter<W> {
    pub fn new(layout: &Layout, compression: Option<Compression>, out: W) -> io::Result<Self> {
        let codec = match compression {
            None => basic::Compression::SNAPPY,
            Some(Compression::Gzip) => basic::Compression::GZIP(GzipLevel::default()),
            Some(Compression::Zstd) => basic::Compression::ZSTD(ZstdLevel::default()),
        };
        let marks =
            layout.is_single.then(|| vec![KeyValue::new(SINGLE_VALUE.into(), String::new())]);
        // An index of pages would grow in memory with the file.
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(marks);
        SerializedFileWriter::new(out, layout.schema.clone(), properties.build().into())
            .map(Self)
            .map_err(to_io)
    }

    /// Empties `rows` into a row group.
    pub fn write_group(&mut self, rows: &mut HeldRows) -> io::Result<()> {
        if take(&mut rows.len) == 0 {
            return Ok(());
        }
        let mut write = || {
            let mut group = self.0.next_row_group()?;
            for column in &mut rows.columns {
                let mut writer =
                    group.next_column()?.expect("the schema has a leaf for each column");
                take(column).write(writer.untyped())?;
                writer.close()?;
            }
            group.close()
        };
        write().map_err(to_io).and_then(|_| self.0.flush())
    }

    pub fn out(&mut self) -> &mut W {
        self.0.inner_mut()
    }

    /// The memory that it keeps until it is finished.
    pub fn footprint(&self) -> usize {
        let chunks = (self.0.flushed_row_groups().len() + 1) * self.0.schema_descr().num_columns();
        WRITER_BYTES + chunks * CHUNK_METADATA
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.0.finish().map_err(to_io).and_then(|_| self.0.flush())
    }
}

/// Keeps the kind of the system's error, by which a full disk is told.
fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(error) => {
            error.downcast().map_or_else(io::Error::other, |error| *error)
        }
        error => io::Error::other(error),
    }
}
