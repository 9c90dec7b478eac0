//! Turns paths, folders and globs into a list of files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::source::Entry;

/// Appends the files that `pattern` names. Errors name the path at fault.
pub fn list(pattern: &Path, entries: &mut Vec<Entry>) -> io::Result<()> {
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
