//! The files that one attempt of a task writes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, iter};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};
use tindra_lineage::Failure;

use super::csv::CsvFacts;
use super::flatten::Flat;
use super::keys::name_folder;
use super::upload::{Destination, Upload};
use super::{Encoder, Output};
use crate::caller::{Caller, plain_thread};
use crate::compression::Compressor;
use crate::names;
use crate::objects::wait_each;

const WRITE_SIZE: usize = 64 << 10;
/// What a task that writes to many folders holds for them all, before it writes to each.
const FOLDERS_BUFFER: usize = 2 << 20;
const MOST_FOLDERS: usize = 10_000;

/// Where tasks write. Unlike `Staging`, it can be sent to a cluster's workers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempts {
    pub(super) folder: OsString,
    pub(super) output: Output,
    /// The partition that the task has only a share of, if that is so.
    pub(super) shared_partition: Option<usize>,
    /// Where its files go from `folder`, if that is an object store, and the name of the task's part.
    destination: Option<Destination>,
    part_name: String,
}

/// `None` if the task was stopped, and so may not have seen every record.
pub type Written = Result<Option<Part>, Box<Failure>>;

/// What one attempt has written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub records: u64,
    pub(super) files: Vec<PartFile>,
    pub(super) facts: CsvFacts,
    pub(super) shared_partition: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PartFile {
    pub name: String,
    /// Where it belongs, inside the output.
    pub folder: String,
    pub bytes: u64,
    /// In an object store. A part of text with no records has none, and the commit makes it.
    pub upload: Option<Upload>,
}

impl Attempts {
    pub(super) fn in_folder(output: &Output, folder: PathBuf) -> Self {
        let (folder, output) = (folder.into(), output.clone());
        Self { folder, output, shared_partition: None, destination: None, part_name: String::new() }
    }

    pub(super) fn uploading(output: &Output, destination: Destination) -> Self {
        Self { destination: Some(destination), ..Self::in_folder(output, PathBuf::new()) }
    }

    /// Where the task of one of so many `partitions` writes. What it uploads is first a scratch file.
    pub fn for_partition(
        &self,
        partition: usize,
        partitions: usize,
        caller: &Caller,
    ) -> Result<Self, Box<Failure>> {
        let Some(Destination { job, ending, .. }) = &self.destination else {
            return Ok(self.clone());
        };
        let folder =
            caller.scratch_folder().map_err(|error| self.output.io_failure(&error))?.into();
        Ok(Self {
            folder,
            part_name: names::part(partition, partitions, job, ending),
            ..self.clone()
        })
    }

    pub fn write<T>(
        &self,
        records: impl Iterator<Item = T>,
        mut encoder: impl Encoder<T>,
        caller: &Caller,
    ) -> Written {
        let failed = |error| Box::new(self.output.io_failure(&error));
        let mut records = records.peekable();
        self.align(&mut encoder, records.peek())?;
        let (mut file, mut count) = (self.create().map_err(failed)?, 0);
        records.try_for_each(|record| {
            encoder
                .encode(&record, count == 0, &mut file.buffer)
                .map_err(|it| self.output.refusal(&it))?;
            count += 1;
            if file.buffer.len() >= WRITE_SIZE { file.flush().map_err(failed) } else { Ok(()) }
        })?;
        let file = iter::once_with(|| match self.destination {
            Some(_) if count == 0 => Ok(PartFile {
                name: self.part_name.clone(),
                folder: String::new(),
                bytes: 0,
                upload: None,
            }),
            _ => self.keep(file.finish()?, String::new(), caller),
        });
        self.part_of(file, count, encoder.facts(), caller)
    }

    /// As [`write`](Self::write), with a file for each key. At most one is open at a time.
    pub fn write_by_key<K: Serialize, V>(
        &self,
        columns: &[String],
        pairs: impl Iterator<Item = (K, V)>,
        mut encoder: impl Encoder<V>,
        caller: &Caller,
    ) -> Written {
        let failed = |error| Box::new(self.output.io_failure(&error));
        let refused = |reason: String| Box::new(self.output.refusal(&reason));
        let mut pairs = pairs.peekable();
        self.align(&mut encoder, pairs.peek().map(|(_, value)| value))?;
        let mut files = HashMap::<String, AttemptFile<'_>>::new();
        let (mut flat, mut folder, mut count, mut held) = (Flat::default(), String::new(), 0, 0);
        pairs.try_for_each(|(key, value)| {
            flat.fill(&key)
                .and_then(|()| name_folder(columns, &flat, &mut folder))
                .map_err(refused)?;
            let is_first = !files.contains_key(&folder);
            if is_first {
                self.check_has_room_for_folder(files.len())?;
                files.insert(folder.clone(), self.create().map_err(failed)?);
            }
            let buffer = &mut files.get_mut(&folder).expect("it has just been checked").buffer;
            let before = buffer.len();
            encoder.encode(&value, is_first, buffer).map_err(refused)?;
            (count, held) = (count + 1, held + buffer.len() - before);
            if held >= FOLDERS_BUFFER {
                held = 0;
                let mut filled = files.values_mut().filter(|file| !file.buffer.is_empty());
                filled.try_for_each(|file| file.release().map(drop)).map_err(failed)?;
            }
            Ok::<_, Box<Failure>>(())
        })?;
        let files =
            files.into_iter().map(|(folder, file)| self.keep(file.finish()?, folder, caller));
        self.part_of(files, count, encoder.facts(), caller)
    }

    pub(super) fn check_has_room_for_folder(&self, folders: usize) -> Result<(), Box<Failure>> {
        if folders < MOST_FOLDERS {
            return Ok(());
        }
        Err(Box::new(self.output.refusal(&format!(
            "one partition has more than {MOST_FOLDERS} keys, and each makes a folder; \
             choose a coarser key, or spread the keys over partitions with `partition_by` first"
        ))))
    }

    /// Whether the files of `part` are all here, and whole.
    pub fn has(&self, part: &Part, caller: &Caller) -> bool {
        let Some(destination) = &self.destination else {
            let length = |file| Some(self.path_of(file).metadata().ok()?.len());
            return part.files.iter().all(|file| length(file) == Some(file.bytes));
        };
        // An upload's receipt is deleted when it is aborted.
        let uploads = part.files.iter().filter_map(|file| file.upload.as_ref());
        destination.location.store().is_ok_and(|store| {
            wait_each(caller, uploads.map(|it| store.head(&it.receipt_key)))
                .all(|found| found.is_ok())
        })
    }

    /// Takes each of `files` as it is finished, unless the task is stopped.
    pub(super) fn part_of(
        &self,
        files: impl IntoIterator<Item = io::Result<PartFile>>,
        records: u64,
        facts: CsvFacts,
        caller: &Caller,
    ) -> Written {
        let mut files = files.into_iter();
        let files =
            iter::from_fn(|| if caller.should_stop() { None } else { files.next() }).try_collect();
        if caller.should_stop() {
            return Ok(None);
        }
        let files = files.map_err(|error| self.output.io_failure(&error))?;
        Ok(Some(Part { records, files, facts, shared_partition: self.shared_partition }))
    }

    /// Leaves a finished file for the commit, which puts it in `folder`.
    pub(super) fn keep(
        &self,
        file: NamedTempFile,
        folder: String,
        caller: &Caller,
    ) -> io::Result<PartFile> {
        let (file, mut path) = file.into_parts();
        let bytes = path.metadata()?.len();
        if let Some(destination) = &self.destination {
            let name = self.part_name.clone();
            let upload =
                destination.upload(&path, destination.key(&format!("{folder}{name}")), caller)?;
            return Ok(PartFile { name, folder, bytes, upload: Some(upload) });
        }
        if !self.output.skips_sync {
            file.sync_all()?;
        }
        path.disable_cleanup(true);
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(PartFile { name, folder, bytes, upload: None })
    }

    /// Makes a file with just `content` in it, such as the header of a partition that has no records.
    pub(super) fn write_bytes(&self, content: &[u8]) -> io::Result<PartFile> {
        let mut file = self.create()?;
        file.buffer.extend(content);
        self.keep(file.finish()?, String::new(), &plain_thread())
    }

    pub(super) fn path_of(&self, file: &PartFile) -> PathBuf {
        Path::new(&self.folder).join(&file.name)
    }

    fn create(&self) -> io::Result<AttemptFile<'_>> {
        let path = self.create_file()?;
        Ok(AttemptFile { output: &self.output, path, buffer: Vec::new(), stream: None })
    }

    /// Creates a file that no other attempt has. Fails once the job has ended.
    pub(super) fn create_file(&self) -> io::Result<TempPath> {
        let mut builder = tempfile::Builder::new();
        let file = builder
            .prefix("")
            .rand_bytes(20)
            .make_in(&self.folder, |path| File::create_new(path))?;
        Ok(file.into_temp_path())
    }
}

/// Unless it is kept, it is removed at once, since the next attempt may need the space.
struct AttemptFile<'a> {
    output: &'a Output,
    buffer: Vec<u8>,
    stream: Option<Compressor<File>>,
    path: TempPath,
}

impl AttemptFile<'_> {
    fn flush(&mut self) -> io::Result<()> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            none => none.insert(Compressor::new(
                self.output.compression,
                File::options().append(true).open(&self.path)?,
            )?),
        };
        stream.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    /// Frees all that it holds, and gives up its handle. More may be written later.
    fn release(&mut self) -> io::Result<File> {
        self.flush()?;
        self.buffer = Vec::new();
        self.stream.take().expect("flushing opens it").finish()
    }

    fn finish(mut self) -> io::Result<NamedTempFile> {
        Ok(NamedTempFile::from_parts(self.release()?, self.path))
    }
}
