//! Turns paths, folders and globs into a list of files, with what is needed to notice a change.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A pipe can be read only once, so it is kept in memory, up to this size.
const PIPE_LIMIT: u64 = 256 << 20;

/// One input, as it was when it was listed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// As the user gave it, for messages.
    pub name: String,
    pub len: u64,
    pub compression: Option<Compression>,
    pub place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Place {
    /// The path is absolute, since a cluster's workers have other working directories.
    Disk {
        path: OsString,
        modified: Option<i128>,
    },
    Memory(Bytes),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second form is a skippable frame, with which parallel compressors begin.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

impl Entry {
    pub fn in_memory(name: String, bytes: Bytes) -> Self {
        let (len, compression) = (bytes.len() as u64, Compression::of(&bytes));
        Self { name, len, compression, place: Place::Memory(bytes) }
    }

    fn at(path: &Path) -> io::Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut head = Vec::new();
        // Files that the system makes up as they are read claim to be empty.
        if !metadata.is_file() || metadata.len() == 0 {
            if file.take(PIPE_LIMIT + 1).read_to_end(&mut head)? as u64 > PIPE_LIMIT {
                let limit = bytesize::ByteSize(PIPE_LIMIT);
                return Err(io::Error::other(format!(
                    "a pipe may hold at most {limit}; save the input to a file first"
                )));
            }
            return Ok(Self::in_memory(name, head.into()));
        }
        file.take(4).read_to_end(&mut head)?;
        let path = fs::canonicalize(path)?.into();
        let place = Place::Disk { path, modified: modified(&metadata) };
        Ok(Self { name, len: metadata.len(), compression: Compression::of(&head), place })
    }

    /// The extension that tells the format, in lower case: `csv` for `Sales.CSV.gz`.
    pub fn extension(&self) -> String {
        let name = self.name.to_lowercase();
        let mut parts = name.rsplit('.').skip_while(|part| matches!(*part, "gz" | "zst" | "zstd"));
        parts.next().unwrap_or_default().to_owned()
    }
}

/// Nanoseconds since the epoch. `SystemTime` itself cannot be serialized if it is earlier.
pub(super) fn modified(metadata: &Metadata) -> Option<i128> {
    Some(match metadata.modified().ok()?.duration_since(UNIX_EPOCH) {
        Ok(since) => since.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    })
}

/// Appends the files that `pattern` names. Errors name the path at fault.
pub(super) fn list(pattern: &Path, entries: &mut Vec<Entry>) -> io::Result<()> {
    // A path that exists is no glob, whatever brackets it has.
    let is_glob = |text: &&str| text.contains(['*', '?', '[']) && !pattern.exists();
    let mut pending = match pattern.to_str().filter(is_glob) {
        Some(glob) => expand(glob).map_err(|error| naming(pattern, error))?,
        None => vec![pattern.to_owned()],
    };
    pending.reverse();
    // `**` matches both a folder and what is in it, and links can form cycles.
    let (mut files, mut folders) = (HashSet::new(), HashSet::new());
    while let Some(path) = pending.pop() {
        let mut visit = || {
            if !path.is_dir() {
                if files.insert(path.clone()) {
                    entries.push(Entry::at(&path)?);
                }
            } else if folders.insert(fs::canonicalize(&path)?) {
                pending.extend(children(&path)?.into_iter().rev());
            }
            Ok(())
        };
        visit().map_err(|error| naming(&path, error))?;
    }
    Ok(())
}

fn expand(glob: &str) -> io::Result<Vec<PathBuf>> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(glob, options).map_err(|error| {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("no such file, nor a glob: {}", error.msg),
        )
    })?;
    let paths = matches.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    if paths.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "no file matches"));
    }
    Ok(paths)
}

/// What a folder holds, in name order, without hidden files and markers such as `_SUCCESS`.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for child in fs::read_dir(folder)? {
        let child = child?;
        let name = child.file_name();
        let is_hidden = name.as_encoded_bytes().starts_with(b".") || name == "_SUCCESS";
        // Opening a named pipe or a device that merely lies there could block for ever.
        let is_special = fs::metadata(child.path()).is_ok_and(|it| !it.is_file() && !it.is_dir());
        if !is_hidden && !is_special {
            paths.push(child.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}
