//! Turns paths, URLs, folders and globs into a list that holds each data file once.

mod glob;
pub mod leftovers;
mod objects;
pub mod tables;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use itertools::Itertools;

use self::tables::LocalTables;
use crate::notes::Notes;
use crate::objects::{Location, without_keys};
use crate::source::Entry;

/// The files that several patterns name, in the order of the patterns.
#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// How each file came to be listed, by its real path.
    listed: HashMap<PathBuf, Mention>,
    /// By folder.
    note_names: HashMap<PathBuf, Vec<String>>,
    tables: LocalTables,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mention {
    Named,
    /// In a folder, or by a glob.
    Found,
}

impl Listing {
    /// Appends the files that `pattern` names, in name order. Errors name the path at fault.
    pub fn add(&mut self, pattern: &Path) -> io::Result<()> {
        if let Some(location) = Location::parse(pattern).map_err(|error| naming(pattern, error))? {
            let (mut entries, mention) =
                objects::list(&location).map_err(|error| naming(pattern, error))?;
            entries.retain(|entry| self.is_wanted(entry.name.as_ref(), mention));
            self.entries.append(&mut entries);
            return Ok(());
        }
        let roots = if glob::is_glob(pattern) {
            glob::expand(pattern).map_err(|error| naming(pattern, error))?
        } else if pattern.is_dir() {
            vec![pattern.to_owned()]
        } else {
            // A pipe has no real path.
            let real = fs::canonicalize(pattern).unwrap_or_else(|_| pattern.to_owned());
            return self.add_file(pattern, real, Mention::Named);
        };
        let mut files = files_under(roots)?.into_iter();
        files.try_for_each(|Found { path, real, .. }| self.add_file(&path, real, Mention::Found))
    }

    fn add_file(&mut self, path: &Path, real: PathBuf, mention: Mention) -> io::Result<()> {
        if !self.is_wanted(&real, mention) {
            return Ok(());
        }
        let mut entry = Entry::at(path, &real).map_err(|error| naming(path, error))?;
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        if let Some(folder) = real.parent().filter(|_| Notes::are_about(&name)) {
            let beside =
                self.note_names.entry(folder.to_owned()).or_insert_with(|| note_names(folder));
            entry.notes = Notes::among(&name, beside.iter().map(String::as_str));
        }
        if mention == Mention::Found {
            entry.notes.table = self.tables.around(&real);
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Notes a mention of a file, and tells whether it is to be read for that.
    fn is_wanted(&mut self, real: &Path, mention: Mention) -> bool {
        let is_wanted = match (self.listed.get(real), mention) {
            (Some(_), Mention::Found) => return false,
            (Some(Mention::Found), Mention::Named) => false,
            (Some(Mention::Named), Mention::Named) | (None, _) => true,
        };
        self.listed.insert(real.to_owned(), mention);
        is_wanted
    }
}

/// The names of its notes. A folder that cannot be listed has none.
fn note_names(folder: &Path) -> Vec<String> {
    let children = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = children.filter_map(|child| child.file_name().into_string().ok());
    names.filter(|name| Notes::is_one(name)).collect()
}

/// A path that a listing has come to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    /// How many links are on the way. Paths with more are visited later, so that a file keeps its
    /// own, with its `key=value` folders.
    links: usize,
    path: PathBuf,
    real: PathBuf,
    is_folder: bool,
}

impl Found {
    fn at(path: PathBuf) -> io::Result<Self> {
        let real = fs::canonicalize(&path).map_err(|error| naming(&path, error))?;
        let links = path.ancestors().filter(|above| above.is_symlink()).count();
        Ok(Self { links, is_folder: real.is_dir(), path, real })
    }

    /// As [`at`](Self::at), for a path in this folder. It takes one call to the system, unless that is a link.
    fn child(&self, path: PathBuf) -> io::Result<Self> {
        match (path.file_name(), path.symlink_metadata()) {
            (Some(name), Ok(metadata)) if !metadata.is_symlink() => Ok(Self {
                links: self.links,
                real: self.real.join(name),
                is_folder: metadata.is_dir(),
                path,
            }),
            _ => Self::at(path),
        }
    }
}

/// The files that are in `roots` or under them, each once, in name order.
fn files_under(roots: Vec<PathBuf>) -> io::Result<Vec<Found>> {
    let mut pending = BinaryHeap::new();
    for (parent, roots) in &roots.into_iter().chunk_by(|root| root.parent().map(Path::to_owned)) {
        let parent = parent.and_then(|parent| Found::at(parent).ok());
        for root in roots {
            pending.push(Reverse(match &parent {
                Some(parent) => parent.child(root)?,
                None => Found::at(root)?,
            }));
        }
    }
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    while let Some(Reverse(found)) = pending.pop() {
        if !seen.insert(found.real.clone()) {
            continue;
        }
        if !found.is_folder {
            files.push(found);
            continue;
        }
        for child in children(&found.path).map_err(|error| naming(&found.path, error))? {
            if !child.file_name().is_some_and(leftovers::is_hidden) {
                pending.push(Reverse(found.child(child)?));
            }
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// What a folder holds that may be data or lead to some.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for child in fs::read_dir(Path::new(".").join(folder))? {
        let child = child?;
        let name = child.file_name();
        let path = folder.join(&name);
        // Opening a named pipe or a device that merely lies there could block for ever.
        let is_special = !child.file_type()?.is_file()
            && fs::metadata(&path).is_ok_and(|it| !it.is_file() && !it.is_dir());
        let is_leftover =
            leftovers::is_leftover(&name.to_string_lossy()) || leftovers::is_job_history(&path);
        if !is_special && !is_leftover {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    let path = without_keys(path).unwrap_or_else(|| path.display().to_string());
    io::Error::new(error.kind(), format!("cannot read {path}: {error}"))
}
