//! The files that one task writes, and when their rows must go to disk for the budget's sake.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};
use tindra_lineage::Failure;
use tindra_store::{Purpose, Reservation};

use super::file::{FileWriter, HeldRows};
use super::layout::Layout;
use crate::caller::{Buffers, Caller};
use crate::output::{Attempts, Written};

/// A row group ends at whichever comes first, unless the budget ends it sooner.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: usize = 64 << 20;
/// Less is not worth a row group, whatever the budget.
const LEAST_HELD: usize = 1 << 20;

/// Its file is open only while a row group is written, since a task may have thousands.
struct Appender {
    path: PathBuf,
    file: Option<File>,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file,
            none => none.insert(File::options().append(true).open(&self.path)?),
        }
        .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pending {
    rows: HeldRows,
    writer: Option<FileWriter<Appender>>,
    path: TempPath,
}

impl Pending {
    fn write_group(&mut self, attempts: &Attempts) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let out = Appender { path: self.path.to_path_buf(), file: None };
                none.insert(FileWriter::new(&self.rows.layout, attempts.output.compression, out)?)
            }
        };
        writer.write_group(&mut self.rows)?;
        writer.out().file = None;
        Ok(())
    }

    fn finish(mut self, attempts: &Attempts) -> io::Result<NamedTempFile> {
        self.write_group(attempts)?;
        let writer = self.writer.as_mut().expect("writing a group begins the file");
        writer.finish()?;
        let file = writer.out().file.take().expect("writing the footer opens it");
        Ok(NamedTempFile::from_parts(file, self.path))
    }

    fn footprint(&self) -> usize {
        size_of_val(&self.rows.columns[..]) + self.writer.as_ref().map_or(0, FileWriter::footprint)
    }
}

pub struct TaskFiles<'a> {
    attempts: &'a Attempts,
    caller: &'a Caller,
    layout: Arc<Layout>,
    by_folder: HashMap<String, usize>,
    files: Vec<Pending>,
    records: u64,
    /// The memory of the rows, which can be written out, and of what must stay until the end.
    held: usize,
    memory: Option<Reservation>,
    kept: usize,
    bookkeeping: Buffers,
}

impl<'a> TaskFiles<'a> {
    pub fn new(attempts: &'a Attempts, layout: Arc<Layout>, caller: &'a Caller) -> Self {
        let (memory, bookkeeping) = (caller.reserve(Purpose::Working), Buffers::new(caller));
        let (by_folder, files) = Default::default();
        Self {
            attempts,
            caller,
            layout,
            by_folder,
            files,
            records: 0,
            held: 0,
            memory,
            kept: 0,
            bookkeeping,
        }
    }

    /// The number of the file in `folder`, which is begun if it is new.
    pub fn file_in(&mut self, folder: &str) -> Result<usize, Box<Failure>> {
        if let Some(&file) = self.by_folder.get(folder) {
            return Ok(file);
        }
        self.attempts.check_has_room_for_folder(self.files.len())?;
        let path =
            self.attempts.create_file().map_err(|error| self.attempts.output.io_failure(&error))?;
        let file = Pending { rows: HeldRows::new(Arc::clone(&self.layout)), writer: None, path };
        self.keep(file.footprint())?;
        self.by_folder.insert(folder.to_owned(), self.files.len());
        self.files.push(file);
        Ok(self.files.len() - 1)
    }

    /// Adds the row that `fill` makes to a file.
    pub fn add(
        &mut self,
        file: usize,
        fill: &dyn Fn(&mut HeldRows) -> Result<(), String>,
    ) -> Result<(), Box<Failure>> {
        let rows = &mut self.files[file].rows;
        let before = rows.bytes();
        fill(rows).map_err(|reason| self.attempts.output.refusal(&reason))?;
        let after = rows.bytes();
        (rows.len, self.records, self.held) =
            (rows.len + 1, self.records + 1, self.held + after - before);
        if rows.len >= GROUP_ROWS || after > GROUP_BYTES {
            self.write_group(file)?;
        }
        // Encoding a column takes room too.
        let needed = self.held + self.held / 2;
        if self.memory.as_mut().is_some_and(|memory| !memory.covers(needed))
            && self.held > LEAST_HELD
        {
            let mean = self.held / self.files.len();
            for file in 0..self.files.len() {
                if self.files[file].rows.bytes() >= mean.max(1) && !self.caller.should_stop() {
                    self.write_group(file)?;
                }
            }
        }
        Ok(())
    }

    fn write_group(&mut self, file: usize) -> Result<(), Box<Failure>> {
        let file = &mut self.files[file];
        let before = file.footprint();
        self.held -= file.rows.bytes();
        file.write_group(self.attempts).map_err(|error| self.attempts.output.io_failure(&error))?;
        let more = file.footprint() - before;
        self.keep(more)
    }

    fn keep(&mut self, more: usize) -> Result<(), Box<Failure>> {
        self.kept += more;
        let advice =
            "use more partitions, or bring the records of each key together with `partition_by`";
        self.bookkeeping.resize(self.kept, ("the footers of one task's Parquet files", advice))
    }

    pub fn finish(self) -> Written {
        let Self { attempts, caller, by_folder, files, records, .. } = self;
        let mut folders = Vec::from_iter(by_folder);
        folders.sort_by_key(|(_, file)| *file);
        let files = files
            .into_iter()
            .zip(folders)
            .map(|(file, (folder, _))| attempts.keep(file.finish(attempts)?, folder, caller));
        attempts.part_of(files, records, Default::default(), caller)
    }
}
