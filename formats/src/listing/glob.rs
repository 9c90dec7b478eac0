//! Expands a glob one component at a time, so that a name need not be UTF-8, and a folder that
//! exists is never taken for a pattern, whatever brackets it has.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf, is_separator};
use std::{fs, io};

use glob::{MatchOptions, Pattern};

use super::children;
use super::leftovers::{is_hidden, is_leftover};
use crate::names::folder_and_name;

const WILDCARDS: [char; 3] = ['*', '?', '['];
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: false,
    require_literal_leading_dot: true,
};

pub fn is_glob(path: &Path) -> bool {
    has_wildcard(path.as_os_str()) && !path.exists()
}

fn has_wildcard(text: &OsStr) -> bool {
    text.to_string_lossy().contains(WILDCARDS)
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

fn pattern(component: &str) -> io::Result<Pattern> {
    Pattern::new(component).map_err(|error| {
        let message = format!("no such file, nor a glob: {}", error.msg);
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}

fn matches(folder: &Path, component: &OsStr) -> io::Result<Vec<PathBuf>> {
    let pattern = pattern(&component.to_string_lossy())?;
    let is_match = |name: &OsStr| pattern.matches_with(&name.to_string_lossy(), OPTIONS);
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

/// A folder or a glob in an object store, where one listing has all the keys to choose from.
pub struct KeyPattern {
    /// What comes before the first wildcard's component, with its slash.
    pub folder: String,
    components: Vec<Pattern>,
    wants_folders: bool,
}

impl KeyPattern {
    pub fn folder(folder: String) -> Self {
        Self { folder, components: Vec::new(), wants_folders: true }
    }

    /// `None` if it has no wildcard.
    pub fn glob(key: &str) -> Option<io::Result<Self>> {
        let (folder, _) = folder_and_name(&key[..key.find(WILDCARDS)?]);
        let components =
            key[folder.len()..].split_terminator('/').map(pattern).collect::<io::Result<_>>();
        Some(components.map(|components| Self {
            folder: folder.into(),
            components,
            wants_folders: key.ends_with('/'),
        }))
    }

    pub fn is_folder(&self) -> bool {
        self.components.is_empty()
    }

    /// What all keys that match start with.
    pub fn prefix(&self) -> String {
        let first = self.components.first().map_or("", Pattern::as_str);
        format!("{}{}", self.folder, first.split(WILDCARDS).next().unwrap_or_default())
    }

    pub fn matches(&self, key: &str) -> bool {
        let names = key.strip_prefix(&self.folder).map(|rest| Vec::from_iter(rest.split('/')));
        names.is_some_and(|names| {
            !key.contains("_logs/history/") && self.match_from(&self.components, &names)
        })
    }

    fn match_from(&self, components: &[Pattern], names: &[&str]) -> bool {
        let is_data = |name: &&str| !is_hidden(name.as_ref()) && !is_leftover(name);
        match (components, names) {
            ([], []) => !self.wants_folders,
            ([], inside) => inside.iter().all(is_data),
            (_, []) => false,
            ([first, rest @ ..], [name, inside @ ..]) if first.as_str() == "**" => {
                self.match_from(rest, names)
                    || (is_data(name) && !inside.is_empty() && self.match_from(components, inside))
            }
            ([first, rest @ ..], [name, inside @ ..]) => {
                let is_match = first.as_str() == *name
                    || (first.matches_with(name, OPTIONS) && !is_leftover(name));
                is_match && self.match_from(rest, inside)
            }
        }
    }
}
