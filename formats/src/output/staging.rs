//! Makes output appear whole or not at all.
//!
//! Each attempt writes a file of its own in a hidden folder beside the target. The commit moves
//! the winners' files into one folder, and renames that to the target. The staging folder is
//! locked while its job lives, so a later job can tell and remove those of killed processes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempPath;
use tindra_lineage::{Failure, FailureKind};

use super::Output;

const PREFIX: &str = ".tindra-staging-";
const LOCK: &str = "lock";
const ATTEMPTS: &str = "attempts";
/// The folder that becomes the target.
const NEW: &str = "new";
/// Holds output that is being replaced, under its own name.
const OLD: &str = "old";
const PART: &str = "part-";

/// The staging folder of one job. Dropping it removes it.
pub struct Staging {
    output: Output,
    target: PathBuf,
    folder: PathBuf,
    _lock: File,
}

/// Where tasks write. Unlike `Staging`, it can be sent to a cluster's workers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempts(OsString);

/// One attempt's finished file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    name: String,
    bytes: u64,
    pub records: u64,
}

impl Attempts {
    /// Creates a file that no other attempt has. Fails once the job has ended.
    pub fn create(&self) -> io::Result<AttemptFile> {
        let name = unique_name();
        let (file, path) = tempfile::Builder::new()
            .prefix(&name)
            .rand_bytes(0)
            .make_in(&self.0, |path| File::create_new(path))?
            .into_parts();
        Ok(AttemptFile { file, path, name, bytes: 0 })
    }
}

/// Unless it is kept, it is removed at once, since the next attempt may need the space.
pub struct AttemptFile {
    file: File,
    path: TempPath,
    name: String,
    bytes: u64,
}

impl AttemptFile {
    /// Moves the bytes of `buffer` to the file.
    pub fn append(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.file.write_all(buffer)?;
        self.bytes += buffer.len() as u64;
        buffer.clear();
        Ok(())
    }

    pub fn keep(mut self, records: u64) -> Part {
        self.path.disable_cleanup(true);
        Part { name: self.name, bytes: self.bytes, records }
    }
}

impl Staging {
    pub fn begin(output: &Output) -> Result<Self, Failure> {
        let failed = |error| output.io_failure(&error);
        let target = resolve(output.path()).map_err(failed)?;
        let parent = target.parent().unwrap_or(&target);
        sweep(parent);
        check_target(output, &target)?;
        let (folder, lock) = create_locked(parent).map_err(failed)?;
        let staging = Self { output: output.clone(), target, folder, _lock: lock };
        fs::create_dir(staging.folder.join(ATTEMPTS)).map_err(failed)?;
        Ok(staging)
    }

    pub fn attempts(&self) -> Attempts {
        Attempts(self.folder.join(ATTEMPTS).into())
    }

    /// Publishes `parts`, which are in partition order.
    pub fn commit(&self, parts: &[Part], extension: &str) -> Result<(), Failure> {
        let failed = |error| self.output.io_failure(&error);
        self.gather(parts, extension).map_err(failed)?;
        if check_target(&self.output, &self.target)? == Occupant::OldOutput {
            let aside = self.folder.join(OLD);
            let name = self.target.file_name().unwrap_or_default();
            fs::create_dir(&aside)
                .and_then(|()| fs::rename(&self.target, aside.join(name)))
                .map_err(failed)?;
        } else {
            // Some systems cannot rename onto a folder, even an empty one.
            let _ = fs::remove_dir(&self.target);
        }
        // A rename never replaces a folder with files in it, so of two racing jobs one fails.
        fs::rename(self.folder.join(NEW), &self.target).map_err(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists => exists(&self.output),
            _ => failed(error),
        })
    }

    fn gather(&self, parts: &[Part], extension: &str) -> io::Result<()> {
        let new = self.folder.join(NEW);
        fs::create_dir(&new)?;
        // Padded alike, so that name order is partition order.
        let digits = parts.len().to_string().len().max(5);
        for (partition, part) in parts.iter().enumerate() {
            let path = new.join(format!("{PART}{partition:0digits$}.{extension}"));
            fs::rename(self.folder.join(ATTEMPTS).join(&part.name), &path)?;
            // A network file system may report a lost write only on closing, where Rust cannot see it.
            if fs::metadata(&path)?.len() != part.bytes {
                return Err(io::Error::other("a part file is shorter than what was written to it"));
            }
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        remove(&self.folder);
    }
}

/// Makes the path absolute and free of links, creating the folders above it.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (fs::canonicalize(&path), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => {
            fs::create_dir_all(parent)?;
            Ok(fs::canonicalize(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

#[derive(PartialEq, Eq)]
enum Occupant {
    Nothing,
    OldOutput,
}

fn check_target(output: &Output, target: &Path) -> Result<Occupant, Failure> {
    let failed = |error| output.io_failure(&error);
    let children = match fs::symlink_metadata(target) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Occupant::Nothing),
        Ok(metadata) if !metadata.is_dir() => return Err(foreign(output, "is not a folder")),
        _ => fs::read_dir(target)
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(failed)?,
    };
    let is_part = |child: &fs::DirEntry| {
        let name = child.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(PART)?.split_once('.'));
        number.is_some_and(|(number, extension)| {
            number.parse::<u64>().is_ok() && ["txt", "csv", "jsonl"].contains(&extension)
        }) && child.path().is_file()
    };
    if children.is_empty() {
        Ok(Occupant::Nothing)
    } else if !children.iter().all(is_part) {
        Err(foreign(output, "holds other things than part files"))
    } else if output.overwrites {
        Ok(Occupant::OldOutput)
    } else {
        Err(exists(output))
    }
}

fn exists(output: &Output) -> Failure {
    let path = output.path().display();
    let message =
        format!("{path} already exists; choose another folder, or set `Output::overwrite`");
    Failure::new(FailureKind::OutputExists, message)
}

fn foreign(output: &Output, reason: &str) -> Failure {
    let path = output.path().display();
    let message =
        format!("{path} already exists and {reason}; choose another folder, or remove it");
    Failure::new(FailureKind::OutputExists, message)
}

fn unique_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

fn create_locked(parent: &Path) -> io::Result<(PathBuf, File)> {
    loop {
        let folder = parent.join(format!("{PREFIX}{}", unique_name()));
        fs::create_dir(&folder)?;
        // Until the lock is held, another job's sweep may take the folder for abandoned.
        match File::create_new(folder.join(LOCK)) {
            Ok(lock) => {
                // Where files cannot be locked, no sweep can lock this one either.
                let _ = lock.lock();
                if folder.join(LOCK).exists() {
                    return Ok((folder, lock));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                let _ = fs::remove_dir(&folder);
                return Err(error);
            }
        }
    }
}

/// Removes the staging folders in `parent` whose process has died.
fn sweep(parent: &Path) {
    for child in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_staging = child.file_name().to_string_lossy().starts_with(PREFIX)
            && child.file_type().is_ok_and(|kind| kind.is_dir());
        if !is_staging {
            continue;
        }
        match File::options().write(true).open(child.path().join(LOCK)) {
            Ok(lock) if lock.try_lock().is_ok() => remove(&child.path()),
            Ok(_) => {}
            Err(_) => _ = fs::remove_dir(child.path()),
        }
    }
}

fn remove(folder: &Path) {
    // Output that was moved aside goes back if its replacement never arrived.
    if folder.join(NEW).exists() {
        for old in fs::read_dir(folder.join(OLD)).into_iter().flatten().flatten() {
            let home = folder.with_file_name(old.file_name());
            if !home.exists() && fs::rename(old.path(), home).is_err() {
                return;
            }
        }
    }
    // A task that has not yet noticed the end of its job must find nowhere to create a file.
    let _ = fs::rename(folder.join(ATTEMPTS), folder.join("ended"));
    // The lock goes last, so that a sweep can finish what a kill interrupts.
    for child in fs::read_dir(folder).into_iter().flatten().flatten() {
        if child.file_name() != LOCK && fs::remove_dir_all(child.path()).is_err() {
            tracing::warn!(folder = %folder.display(), "could not remove a staging folder");
            return;
        }
    }
    let _ = fs::remove_dir_all(folder);
}
