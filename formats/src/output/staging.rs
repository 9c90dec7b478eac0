//! Makes output appear whole or not at all.
//!
//! Each attempt writes a file of its own in a hidden folder beside the target. The commit moves
//! the winners' files into one folder, and renames that to the target. The staging folder is
//! locked while its job lives, so a later job can tell and remove those of killed processes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use tindra_lineage::{Failure, FailureKind};

use super::target::{self, Occupant};
use super::{Attempts, Output, Part, Writing};
use crate::compression::Compression;
use crate::listing::leftovers::SUCCESS;
use crate::notes::Notes;

const PREFIX: &str = ".tindra-staging-";
const LOCK: &str = "lock";
const ATTEMPTS: &str = "attempts";
/// The folder that becomes the target.
const NEW: &str = "new";
/// Holds output that is being replaced, under its own name.
const OLD: &str = "old";

/// The staging folder of one job. Dropping it removes it.
pub struct Staging {
    output: Output,
    writing: Writing,
    target: PathBuf,
    folder: PathBuf,
    _lock: File,
}

impl Staging {
    pub fn begin(output: &Output, writing: Writing) -> Result<Self, Failure> {
        let is_built = output.compression.map_or(Ok(()), Compression::check_is_built);
        is_built.map_err(|message| Failure::new(FailureKind::InvalidJob, message))?;
        if let Writing::Csv(style) = &writing {
            style.check().map_err(|reason| output.refusal(&reason))?;
        }
        let failed = |error| output.io_failure(&error);
        let target = target::resolve(output.path()).map_err(failed)?;
        let parent = target.parent().unwrap_or(&target);
        sweep(parent);
        let occupant = Occupant::of(output, &target)?;
        let (folder, lock) = create_locked(parent).map_err(failed)?;
        let staging = Self { output: output.clone(), writing, target, folder, _lock: lock };
        // What is bound for a private folder is private on its way there.
        if let Some(model) = occupant.metadata() {
            target::copy_access(model, &staging.folder).map_err(failed)?;
        }
        fs::create_dir(staging.folder.join(ATTEMPTS)).map_err(failed)?;
        Ok(staging)
    }

    pub fn attempts(&self) -> Attempts {
        let folder = self.folder.join(ATTEMPTS).into();
        Attempts { folder, output: self.output.clone(), shared_partition: None }
    }

    /// Publishes `parts`, which are in the order of partitions and of their shares.
    pub fn commit(&self, parts: Vec<Part>) -> Result<(), Failure> {
        let failed = |error| self.output.io_failure(&error);
        let (header, notes) = match &self.writing {
            Writing::Csv(style) => {
                let facts = parts.iter().filter(|part| part.records > 0).map(|part| &part.facts);
                style.settle(facts).map_err(|reason| self.output.refusal(&reason))?
            }
            Writing::Lines | Writing::JsonLines => Default::default(),
        };
        let new = self.folder.join(NEW);
        let parts = self.attempts().whole_parts(parts).map_err(failed)?;
        self.gather(&parts, &header, &notes).map_err(failed)?;
        let occupant = Occupant::of(&self.output, &self.target)?;
        if let Some(model) = occupant.metadata() {
            target::copy_access(model, &new).map_err(failed)?;
        }
        self.sync_folder(&new).map_err(failed)?;
        if let Occupant::OldOutput(_) = occupant {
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
        fs::rename(&new, &self.target).map_err(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists => {
                target::exists(&self.output)
            }
            _ => failed(error),
        })?;
        self.sync_folder(self.target.parent().unwrap_or(&self.target)).map_err(|error| {
            // A job that fails leaves no output, and the old comes back.
            let _ = fs::rename(&self.target, &new);
            failed(error)
        })
    }

    /// Moves the parts into the new folder. `header` is for those with no records.
    fn gather(&self, parts: &[Part], header: &[u8], notes: &Notes) -> io::Result<()> {
        let (new, attempts) = (self.folder.join(NEW), self.attempts());
        fs::create_dir(&new)?;
        // Padded alike, so that name order is partition order.
        let digits = parts.len().to_string().len().max(5);
        let (format, packing) =
            (self.writing.extension(), self.output.compression.map_or("", Compression::extension));
        let mut folders = BTreeSet::new();
        for (partition, part) in parts.iter().enumerate() {
            for file in &part.files {
                let needs_header = part.records == 0 && !header.is_empty();
                let file = if needs_header { &attempts.write_bytes(header)? } else { file };
                let folder = new.join(&file.folder);
                if folders.insert(folder.clone()) {
                    fs::create_dir_all(&folder)?;
                    notes.write(&folder)?;
                }
                let path = folder.join(format!("part-{partition:0digits$}.{format}{packing}"));
                if path.exists() {
                    return Err(io::Error::other(
                        "this file system takes the folders of two keys for one",
                    ));
                }
                fs::rename(attempts.path_of(file), &path)?;
                // A network file system may report a lost write only on closing, where Rust cannot see it.
                if fs::metadata(&path)?.len() != file.bytes {
                    return Err(io::Error::other(
                        "a part file is shorter than what was written to it",
                    ));
                }
            }
        }
        if self.output.marks_success {
            File::create(new.join(SUCCESS))?;
        }
        let inner =
            folders.iter().flat_map(|folder| folder.ancestors().take_while(|above| *above != new));
        inner.collect::<BTreeSet<_>>().into_iter().try_for_each(|folder| self.sync_folder(folder))
    }

    /// Makes the names in `folder` outlast a power cut, where the system can.
    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
        if self.output.skips_sync {
            return Ok(());
        }
        match File::open(folder).and_then(|folder| folder.sync_all()) {
            Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
                Ok(())
            }
            synced => synced,
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        remove(&self.folder);
    }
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
