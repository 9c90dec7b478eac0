//! Taking a folder for our own: its format, its privacy and its lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tindra_lineage::{Failure, FailureKind};
use tindra_store::vault::{VaultResult, write_failure};

use crate::disk::{BLOCKS, JOBS};
use crate::private::{create_private_folder, make_private, open_private_file, sync_folder};

/// Raise this, and migrate, whenever an earlier release could not read the stored data.
const VERSION: u32 = 1;
const FORMAT: &str = "FORMAT";
const FORMAT_DRAFT: &str = "FORMAT.new";
const HEADING: &str = "tindra state folder, format ";
const LOCK: &str = "lock";
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Keeps other processes out. Its file is empty unless the folder is open, or was when its process died.
pub(crate) struct Lock {
    file: Mutex<Option<File>>,
    follows_a_kill: bool,
}

impl Lock {
    pub(crate) fn follows_a_kill(&self) -> bool {
        self.follows_a_kill
    }

    /// Unless the folder `is_tidy`, the next opening sweeps it.
    pub(crate) fn release(&self, is_tidy: bool) {
        if let Some(file) = self.file.lock().take() {
            let _ = file.set_len(u64::from(!is_tidy));
            // Closing alone would leave it locked by a child process that has yet to `exec`.
            let _ = file.unlock();
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.release(false);
    }
}

/// Returns the folder's absolute path, and its lock. A folder that is refused is left untouched.
pub(crate) fn open(given: &Path, patience: Duration) -> VaultResult<(PathBuf, Lock)> {
    let failed = |error| write_failure(given, &error);
    if given.exists() && !given.is_dir() {
        return Err(refusal(given, "is a file; name a folder"));
    }
    given.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
    create_private_folder(given).map_err(failed)?;
    let path = fs::canonicalize(given).map_err(failed)?;
    has_format(&path)?;
    make_private(&path).map_err(|error| {
        refusal(&path, &format!("cannot be made private ({error}); name a new folder inside it"))
    })?;
    let lock = take_lock(&path, patience)?;
    // The process that was waited for may have been of a later release.
    if !has_format(&path)? {
        write_format(&path).map_err(failed)?;
    }
    [BLOCKS, JOBS]
        .iter()
        .try_for_each(|it| create_private_folder(&path.join(it)))
        .map_err(failed)?;
    Ok((path, lock))
}

/// False for a folder that is still empty. Fails for one that is not ours to use.
fn has_format(path: &Path) -> VaultResult<bool> {
    let failed = |error| write_failure(path, &error);
    // Listed first, since another process may be making the folder just now.
    let names = fs::read_dir(path).map_err(failed)?.flatten().map(|child| child.file_name());
    let mut others = names.filter(|it| ![LOCK, FORMAT_DRAFT, "lost+found"].iter().any(|n| it == n));
    let Some(other) = others.next() else { return Ok(false) };
    let text = match fs::read(path.join(FORMAT)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let reason =
                format!("holds other things, such as {other:?}; name a new or empty folder");
            return Err(refusal(path, &reason));
        }
        read => read.map_err(failed)?,
    };
    let text = String::from_utf8_lossy(&text);
    let version = text.strip_prefix(HEADING).and_then(|rest| rest.lines().next()?.parse().ok());
    match version {
        Some(1..=VERSION) => Ok(true),
        Some(newer) => Err(refusal(
            path,
            &format!(
                "has format {newer}, and this release knows only up to {VERSION}; open it with the \
                 newer release that wrote it, or name another folder"
            ),
        )),
        None => Err(refusal(
            path,
            "has a FORMAT file that cannot be read; restore it, or name another folder",
        )),
    }
}

fn write_format(path: &Path) -> io::Result<()> {
    let mut draft = open_private_file(&path.join(FORMAT_DRAFT))?;
    writeln!(draft, "{HEADING}{VERSION}")?;
    draft.sync_all()?;
    fs::rename(path.join(FORMAT_DRAFT), path.join(FORMAT))?;
    sync_folder(path)?;
    // The folder above need not be readable.
    let _ = path.parent().map(sync_folder);
    Ok(())
}

fn take_lock(path: &Path, patience: Duration) -> VaultResult<Lock> {
    let failed = |error| write_failure(path, &error);
    let (file, start) = (open_private_file(&path.join(LOCK)).map_err(failed)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                thread::sleep(LOOK_AGAIN)
            }
            Err(TryLockError::WouldBlock) => {
                let reason = "is in use by another process or engine; stop that one, or wait for it \
                              with `StateDir::lock_wait`";
                return Err(refusal(path, reason));
            }
        }
    }
    let follows_a_kill = file.metadata().map_err(failed)?.len() > 0;
    file.set_len(1).map_err(failed)?;
    Ok(Lock { file: Mutex::new(Some(file)), follows_a_kill })
}

fn refusal(path: &Path, reason: &str) -> Box<Failure> {
    Box::new(Failure::new(FailureKind::Io, format!("the state folder {} {reason}", path.display())))
}
