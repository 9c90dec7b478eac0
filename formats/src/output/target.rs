//! The folder that an output is to become: whether it may be replaced, and what is kept of it.

use std::fmt::Display;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use tindra_lineage::{Failure, FailureKind};

use super::Output;
use crate::folders::Folder;
use crate::listing::leftovers::SUCCESS;
use crate::names;

/// Makes the path absolute and free of links, creating the folders above it.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (fs::canonicalize(&path), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => {
            fs::create_dir_all(parent)?;
            Ok(fs::canonicalize(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

pub enum Occupant {
    Nothing,
    EmptyFolder(Metadata),
    OldOutput(Metadata),
}

impl Occupant {
    /// Fails unless the output may take its place.
    pub fn of(output: &Output, target: &Path) -> Result<Self, Failure> {
        let failed = |error| output.io_failure(&error);
        let metadata = match fs::symlink_metadata(target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::Nothing),
            Ok(metadata) if !metadata.is_dir() => return Err(foreign(output, "is not a folder")),
            metadata => metadata.map_err(failed)?,
        };
        if is_mount_point(target) {
            return Err(failed(io::Error::other(
                "it is a mount point, which cannot be replaced in one step; name a folder inside it",
            )));
        }
        if fs::read_dir(target).map_err(failed)?.next().is_none() {
            return Ok(Self::EmptyFolder(metadata));
        }
        match first_foreign(target, target.join(SUCCESS).is_file()).map_err(failed)? {
            Some(path) => {
                Err(holds_foreign(output, path.strip_prefix(target).unwrap_or(&path).display()))
            }
            None if output.overwrites => Ok(Self::OldOutput(metadata)),
            None => Err(exists(output)),
        }
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        match self {
            Self::Nothing => None,
            Self::EmptyFolder(metadata) | Self::OldOutput(metadata) => Some(metadata),
        }
    }
}

/// A rename compares the mounts of its two folders before it looks for the file, so this moves
/// nothing. Unlike device numbers, it also shows a bind mount.
fn is_mount_point(folder: &Path) -> bool {
    const ABSENT: &str = ".tindra-no-such-file";
    let moved = fs::rename(folder.join(ABSENT), folder.with_file_name(ABSENT));
    moved.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
}

/// Finds something that no writer made.
fn first_foreign(folder: &Path, is_marked: bool) -> io::Result<Option<PathBuf>> {
    for child in fs::read_dir(folder)? {
        let child = child?;
        let (name, path) = (child.file_name(), child.path());
        let name = name.to_string_lossy();
        if child.file_type()?.is_dir() && Folder::parse(&name).is_some() {
            if let Some(path) = first_foreign(&path, is_marked)? {
                return Ok(Some(path));
            }
        } else if !(path.is_file() && names::is_replaceable(&name, is_marked)) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Gives `folder` the owner, group and mode of `model`, as far as this process may, and leaves it
/// writable for its owner.
#[cfg(unix)]
pub fn copy_access(model: &Metadata, folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

    let has_group = chown(folder, Some(model.uid()), Some(model.gid()))
        .or_else(|_| chown(folder, None, Some(model.gid())))
        .is_ok();
    // What one group may do is not granted to another.
    let mode = (model.mode() & if has_group { 0o7777 } else { 0o5707 }) | 0o700;
    if fs::metadata(folder)?.mode() & 0o7777 == mode {
        // Some file systems have one mode for all, and refuse to set any.
        return Ok(());
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(mode))
}

#[cfg(not(unix))]
pub fn copy_access(_: &Metadata, _: &Path) -> io::Result<()> {
    Ok(())
}

pub fn exists(output: &Output) -> Failure {
    let path = output.path().display();
    let message =
        format!("{path} already exists; choose another folder, or set `Output::overwrite`");
    Failure::new(FailureKind::OutputExists, message)
}

pub fn holds_foreign(output: &Output, path: impl Display) -> Failure {
    foreign(output, &format!("holds other things than part files, such as {path}"))
}

pub fn foreign(output: &Output, reason: &str) -> Failure {
    let path = output.path().display();
    let message =
        format!("{path} already exists and {reason}; choose another folder, or remove it");
    Failure::new(FailureKind::OutputExists, message)
}
