//! Scratch files, in a private folder that is made on first use and goes with the engine.
//!
//! The engine holds a lock on its folder, and removes those of processes that were killed. No other
//! file is kept open.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::folder_lock::{self, FolderLock, LOCK};

const PREFIX: &str = "tindra-scratch-";
const WRITE_BYTES: usize = 64 << 10;

/// Removes the scratch folders in `root` whose processes were killed.
pub fn sweep_scratch(root: &Path) {
    let is_scratch = |child: &fs::DirEntry| child.file_name().to_string_lossy().starts_with(PREFIX);
    folder_lock::sweep(root, is_scratch, |dead| _ = fs::remove_dir_all(dead));
}

pub(crate) struct Scratch {
    root: PathBuf,
    folder: Mutex<Folder>,
    next_file: AtomicU64,
    bytes: Arc<AtomicU64>,
}

enum Folder {
    Unmade,
    Made { dir: TempDir, _lock: FolderLock },
    Removed,
}

impl Scratch {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self {
            root,
            folder: Mutex::new(Folder::Unmade),
            next_file: AtomicU64::new(0),
            bytes: Arc::default(),
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn create(&self) -> io::Result<ScratchWriter> {
        let path = self.folder()?.join(self.next_file.fetch_add(1, Relaxed).to_string());
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let out = BufWriter::with_capacity(
            WRITE_BYTES,
            options.write(true).create_new(true).open(&path)?,
        );
        Ok(ScratchWriter {
            out,
            file: ScratchFile { path, len: 0, total: Arc::clone(&self.bytes) },
        })
    }

    pub(crate) fn folder(&self) -> io::Result<PathBuf> {
        let mut folder = self.folder.lock();
        match &*folder {
            Folder::Removed => return Err(io::Error::other("the engine has shut down")),
            Folder::Made { dir, .. } if dir.path().join(LOCK).exists() => {
                return Ok(dir.path().to_owned());
            }
            // A cleaner of temporary files may have taken it.
            Folder::Made { .. } | Folder::Unmade => sweep_scratch(&self.root),
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        loop {
            let dir = builder.prefix(PREFIX).tempdir_in(&self.root)?;
            if let Some(_lock) = FolderLock::take(dir.path())? {
                let path = dir.path().to_owned();
                *folder = Folder::Made { dir, _lock };
                return Ok(path);
            }
        }
    }

    pub(crate) fn remove(&self) {
        *self.folder.lock() = Folder::Removed;
    }
}

/// A scratch file that is being written.
pub(crate) struct ScratchWriter {
    out: BufWriter<File>,
    file: ScratchFile,
}

impl ScratchWriter {
    /// Returns where `bytes` end in the file.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.out.write_all(bytes)?;
        self.file.total.fetch_add(bytes.len() as u64, Relaxed);
        self.file.len += bytes.len() as u64;
        Ok(self.file.len)
    }

    pub(crate) fn finish(mut self) -> io::Result<ScratchFile> {
        self.out.flush().map(|()| self.file)
    }
}

/// A file that is deleted on drop. It is opened anew for each read.
pub(crate) struct ScratchFile {
    path: PathBuf,
    len: u64,
    total: Arc<AtomicU64>,
}

impl ScratchFile {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn read(&self, span: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        let mut bytes = vec![0; (span.end - span.start) as usize];
        file.seek(SeekFrom::Start(span.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        self.total.fetch_sub(self.len, Relaxed);
        // It may have gone with its folder.
        let _ = fs::remove_file(&self.path);
    }
}
