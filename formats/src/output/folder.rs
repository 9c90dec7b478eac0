//! The hidden folder beside a target, in which its output is staged.
//!
//! It is locked while its job lives, so a later job can tell and remove those of killed processes.
//! That of a durable job is left for that job to resume, until another one writes to the same target.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use tindra_store::Digest;
use tindra_store::folder_lock::{self, ABANDONED, FolderLock, LOCK};

use super::unique_id;
use crate::objects::if_found;

const PREFIX: &str = ".tindra-staging-";
const RESUMABLE_PREFIX: &str = ".tindra-resumable-";
pub const ATTEMPTS: &str = "attempts";
/// The folder that becomes the target.
pub const NEW: &str = "new";
/// Holds output that is being replaced, under its own name.
pub const OLD: &str = "old";
/// Says that the new folder is complete, and how many records it has.
pub const SEAL: &str = "seal";

/// The staging folder of the durable job with this `token`.
pub fn resumable(target: &Path, token: &str) -> PathBuf {
    target.with_file_name(resumable_start(target) + token)
}

fn resumable_start(target: &Path) -> String {
    format!("{RESUMABLE_PREFIX}{}-", Digest::of(&target.file_name()))
}

/// Makes a new staging folder, or takes up the `resumable` one.
pub fn create_locked(
    target: &Path,
    resumable: Option<PathBuf>,
) -> io::Result<(PathBuf, FolderLock)> {
    loop {
        let unique = || format!("{PREFIX}{}", unique_id());
        let folder = resumable.clone().unwrap_or_else(|| target.with_file_name(unique()));
        fs::create_dir_all(&folder)?;
        if let Some(lock) =
            FolderLock::take(&folder).inspect_err(|_| _ = fs::remove_dir(&folder))?
        {
            return Ok((folder, lock));
        }
    }
}

/// Removes the staging folders beside `target` that are of no more use, but not `own`.
pub fn sweep(target: &Path, own: Option<&Path>) {
    let rival = resumable_start(target);
    let is_useless = |child: &DirEntry| {
        let name = child.file_name();
        let name = name.to_string_lossy();
        let age = || child.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_unwanted = name.starts_with(PREFIX)
            || name.starts_with(&rival)
            || (name.starts_with(RESUMABLE_PREFIX) && age() > Some(ABANDONED));
        is_unwanted && own != Some(&child.path())
    };
    folder_lock::sweep(target.parent().unwrap_or(target), is_useless, remove);
}

/// Takes back a commit that has not gone through. Its attempts stay.
pub fn undo_commit(folder: &Path) -> io::Result<()> {
    if_found(fs::remove_file(folder.join(SEAL)))?;
    // Output that was moved aside goes back if its replacement never arrived.
    if folder.join(NEW).exists() {
        for old in fs::read_dir(folder.join(OLD)).into_iter().flatten().flatten() {
            let home = folder.with_file_name(old.file_name());
            if !home.exists() {
                fs::rename(old.path(), home)?;
            }
        }
    }
    [OLD, NEW].iter().try_for_each(|name| if_found(fs::remove_dir_all(folder.join(name))).map(drop))
}

pub fn remove(folder: &Path) {
    // A task that has not yet noticed the end of its job must find nowhere to create a file.
    let _ = fs::rename(folder.join(ATTEMPTS), folder.join("ended"));
    // The lock goes last, so that a sweep can finish what a kill interrupts.
    let emptied = undo_commit(folder).and_then(|()| {
        let children = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut others = children.filter(|child| child.file_name() != LOCK);
        others.try_for_each(|child| fs::remove_dir_all(child.path()))
    });
    match emptied {
        Ok(()) => _ = fs::remove_dir_all(folder),
        Err(error) => {
            tracing::warn!(%error, folder = %folder.display(), "could not remove a staging folder")
        }
    }
}
