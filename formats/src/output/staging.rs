//! Makes output appear whole or not at all.
//!
//! Each attempt writes a file of its own in a hidden folder beside the target. The commit moves
//! the winners' files into one folder, and renames that to the target.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use tindra_lineage::{Failure, FailureKind};

use super::folder::{self, ATTEMPTS, NEW, OLD, SEAL};
use super::target::{self, Occupant};
use super::{Attempts, Output, Part, Writing};
use crate::compression::Compression;
use crate::listing::leftovers::SUCCESS;
use crate::notes::Notes;

/// The staging folder of one job. Dropping it removes it, unless it is [kept](Self::keep).
pub struct Staging {
    output: Output,
    writing: Writing,
    target: PathBuf,
    folder: PathBuf,
    is_resumable: bool,
    is_kept: AtomicBool,
    _lock: File,
}

impl Staging {
    /// With a `token`, it goes on from what an earlier process staged under the same one.
    pub fn begin(output: &Output, writing: Writing, token: Option<&str>) -> Result<Self, Failure> {
        let is_built = output.compression.map_or(Ok(()), Compression::check_is_built);
        is_built.map_err(|message| Failure::new(FailureKind::InvalidJob, message))?;
        if let Writing::Csv(style) = &writing {
            style.check().map_err(|reason| output.refusal(&reason))?;
        }
        let failed = |error| output.io_failure(&error);
        let target = target::resolve(output.path()).map_err(failed)?;
        let resumable = token.map(|token| folder::resumable(&target, token));
        folder::sweep(&target, resumable.as_deref());
        resumable.as_deref().map_or(Ok(()), folder::undo_commit).map_err(failed)?;
        let occupant = Occupant::of(output, &target)?;
        let (folder, _lock) = folder::create_locked(&target, resumable).map_err(failed)?;
        let (output, is_resumable, is_kept) = (output.clone(), token.is_some(), false.into());
        let staging = Self { output, writing, target, folder, is_resumable, is_kept, _lock };
        // What is bound for a private folder is private on its way there.
        if let Some(model) = occupant.metadata() {
            target::copy_access(model, &staging.folder).map_err(failed)?;
        }
        fs::create_dir_all(staging.folder.join(ATTEMPTS)).map_err(failed)?;
        Ok(staging)
    }

    /// How many records an earlier process has committed under `token`, if it did and died before
    /// it had tidied up.
    pub fn committed(output: &Output, token: &str) -> Option<u64> {
        let target = target::resolve(output.path()).ok()?;
        let folder = folder::resumable(&target, token);
        let records = fs::read_to_string(folder.join(SEAL)).ok()?.parse().ok()?;
        (target.exists() && !folder.join(NEW).exists()).then_some(records)
    }

    /// Removes what is left under `token`.
    pub fn tidy(output: &Output, token: &str) {
        if let Ok(target) = target::resolve(output.path()) {
            folder::remove(&folder::resumable(&target, token));
        }
    }

    /// Leaves the folder for a later process, if it was begun with a token.
    pub fn keep(&self) {
        self.is_kept.store(self.is_resumable, Ordering::Relaxed);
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
        if self.is_resumable {
            self.seal(parts.iter().map(|part| part.records).sum()).map_err(failed)?;
        }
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

    /// From now on, the new folder is gone only if it has become the target.
    fn seal(&self, records: u64) -> io::Result<()> {
        let path = self.folder.join(SEAL);
        fs::write(&path, records.to_string())?;
        if !self.output.skips_sync {
            File::open(path)?.sync_all()?;
        }
        self.sync_folder(&self.folder)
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
        if !*self.is_kept.get_mut() {
            folder::remove(&self.folder);
        }
    }
}
