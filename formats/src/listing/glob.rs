//! Expands a glob one component at a time, so that a name need not be UTF-8, and a folder that
//! exists is never taken for a pattern, whatever brackets it has.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf, is_separator};
use std::{fs, io};

use glob::{MatchOptions, Pattern};

use super::children;
use super::leftovers::is_hidden;

pub fn is_glob(path: &Path) -> bool {
    has_wildcard(path.as_os_str()) && !path.exists()
}

fn has_wildcard(text: &OsStr) -> bool {
    text.as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// The files and folders that match. There is at least one.
pub fn expand(glob: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for component in glob.components() {
        let mut next = Vec::new();
        for folder in paths.into_iter().filter(|path| is_folder(path)) {
            match component {
                Component::Normal(name) if name == "**" => next.extend(with_subfolders(folder)?),
                Component::Normal(name) if has_wildcard(name) && !folder.join(name).exists() => {
                    next.extend(matches(&folder, name)?);
                }
                _ => next.push(folder.join(component)),
            }
        }
        paths = next;
    }
    let wants_folders = glob.to_string_lossy().ends_with(is_separator);
    paths.retain(|path| (!wants_folders && path.symlink_metadata().is_ok()) || is_folder(path));
    if paths.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "no file matches"));
    }
    let named = |path: PathBuf| if path.as_os_str().is_empty() { ".".into() } else { path };
    Ok(paths.into_iter().map(named).collect())
}

/// A relative glob starts from the empty path.
fn is_folder(path: &Path) -> bool {
    path.as_os_str().is_empty() || path.is_dir()
}

fn matches(folder: &Path, pattern: &OsStr) -> io::Result<Vec<PathBuf>> {
    let pattern = Pattern::new(&pattern.to_string_lossy()).map_err(|error| {
        let message = format!("no such file, nor a glob: {}", error.msg);
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })?;
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let is_match = |name: &OsStr| pattern.matches_with(&name.to_string_lossy(), options);
    let mut paths = children(folder)?;
    paths.retain(|path| path.file_name().is_some_and(is_match));
    Ok(paths)
}

fn with_subfolders(root: PathBuf) -> io::Result<Vec<PathBuf>> {
    let (mut pending, mut folders) = (vec![root], Vec::new());
    // Links can form cycles. Each is followed once, so that a folder is also found by its own path.
    let mut followed = HashSet::new();
    while let Some(folder) = pending.pop() {
        for child in children(&folder)? {
            let is_searched = child.is_dir() && !child.file_name().is_some_and(is_hidden);
            if is_searched && (!child.is_symlink() || followed.insert(fs::canonicalize(&child)?)) {
                pending.push(child);
            }
        }
        folders.push(folder);
    }
    Ok(folders)
}
