//! Makes output appear on a disk whole or not at all.
//!
//! Each attempt writes a file of its own in a hidden folder beside the target. The commit moves
//! the winners' files into one folder, and renames that to the target.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tindra_lineage::Failure;
use tindra_store::folder_lock::FolderLock;

use super::folder::{self, ATTEMPTS, NEW, OLD, SEAL};
use super::target::{self, Occupant};
use super::{Attempts, Output, Part, Settled};
use crate::listing::leftovers::SUCCESS;
use crate::names;

/// The staging folder of one job.
pub struct LocalStaging {
    output: Output,
    /// That of the parts' names.
    ending: String,
    target: PathBuf,
    folder: PathBuf,
    is_resumable: bool,
    _lock: FolderLock,
}

impl LocalStaging {
    pub fn begin(output: &Output, ending: String, token: Option<&str>) -> Result<Self, Failure> {
        let failed = |error| output.io_failure(&error);
        let target = target::resolve(output.path()).map_err(failed)?;
        let resumable = token.map(|token| folder::resumable(&target, token));
        folder::sweep(&target, resumable.as_deref());
        resumable.as_deref().map_or(Ok(()), folder::undo_commit).map_err(failed)?;
        let occupant = Occupant::of(output, &target)?;
        let (folder, _lock) = folder::create_locked(&target, resumable).map_err(failed)?;
        // What is bound for a private folder is private on its way there.
        let made_private =
            occupant.metadata().map_or(Ok(()), |model| target::copy_access(model, &folder));
        let made = made_private.and_then(|()| fs::create_dir_all(folder.join(ATTEMPTS)));
        made.inspect_err(|_| folder::remove(&folder)).map_err(failed)?;
        Ok(Self {
            output: output.clone(),
            ending,
            target,
            folder,
            is_resumable: token.is_some(),
            _lock,
        })
    }

    pub fn committed(output: &Output, token: &str) -> Option<u64> {
        let target = target::resolve(output.path()).ok()?;
        let folder = folder::resumable(&target, token);
        let records = fs::read_to_string(folder.join(SEAL)).ok()?.parse().ok()?;
        (target.exists() && !folder.join(NEW).exists()).then_some(records)
    }

    pub fn tidy(output: &Output, token: &str) {
        if let Ok(target) = target::resolve(output.path()) {
            folder::remove(&folder::resumable(&target, token));
        }
    }

    pub fn remove(&self) {
        folder::remove(&self.folder);
    }

    pub fn attempts(&self) -> Attempts {
        Attempts::in_folder(&self.output, self.folder.join(ATTEMPTS))
    }

    pub fn commit(&self, parts: Vec<Part>, settled: &Settled) -> Result<(), Failure> {
        let failed = |error| self.output.io_failure(&error);
        let new = self.folder.join(NEW);
        let parts = self.attempts().whole_parts(parts).map_err(failed)?;
        self.gather(&parts, settled).map_err(failed)?;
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
            // Windows syncs only a file that is open for writing.
            File::options().write(true).open(path)?.sync_all()?;
        }
        self.sync_folder(&self.folder)
    }

    /// Moves the parts into the new folder.
    fn gather(&self, parts: &[Part], Settled { header, notes }: &Settled) -> io::Result<()> {
        let (new, attempts) = (self.folder.join(NEW), self.attempts());
        fs::create_dir(&new)?;
        let mut folders = BTreeSet::new();
        for (partition, part) in parts.iter().enumerate() {
            for file in &part.files {
                let needs_header = part.records == 0 && !header.is_empty();
                let file = if needs_header { &attempts.write_bytes(header)? } else { file };
                let folder = new.join(&file.folder);
                if folders.insert(folder.clone()) {
                    fs::create_dir_all(&folder)?;
                    notes
                        .names("")
                        .iter()
                        .try_for_each(|note| File::create(folder.join(note)).map(drop))?;
                }
                let path = folder.join(names::part(partition, parts.len(), "", &self.ending));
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
