//! One SQLite file, used by one process.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use crate::disk::Disk;
use crate::private::open_private_file;

/// An exclusive lock spares the log its shared memory, which a network file system cannot give.
const SETTINGS: &str = "PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 128;
    PRAGMA journal_size_limit = 524288;";

/// What a commit must outlast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlasting {
    PowerCut,
    Kill,
}

pub(crate) struct Database {
    path: PathBuf,
    schema: &'static str,
    disk: Arc<Disk>,
    /// `None` once it is closed.
    connection: Mutex<Option<Connection>>,
}

impl Database {
    /// Describes it, unopened. `schema` makes the tables of a new file.
    pub(crate) fn new(disk: &Arc<Disk>, path: PathBuf, schema: &'static str) -> Self {
        Self { path, schema, disk: Arc::clone(disk), connection: Mutex::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn open(&self) -> io::Result<()> {
        // SQLite gives its log the mode of the file.
        open_private_file(&self.path)?;
        let connection = Connection::open(&self.path).map_err(to_io)?;
        connection.execute_batch(SETTINGS).map_err(to_io)?;
        connection.set_prepared_statement_cache_capacity(32);
        let is_new = !connection.table_exists(None, "totals").map_err(to_io)?;
        *self.connection.lock() = Some(connection);
        match is_new {
            true => self.change(Outlasting::PowerCut, |it| it.execute_batch(self.schema)),
            false => Ok(()),
        }
    }

    pub(crate) fn read<R>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<R>,
    ) -> io::Result<R> {
        read(self.connection.lock().as_ref().ok_or_else(closed)?).map_err(to_io)
    }

    /// Makes all of a change, or none.
    pub(crate) fn change<R>(
        &self,
        outlasting: Outlasting,
        change: impl FnOnce(&Connection) -> rusqlite::Result<R>,
    ) -> io::Result<R> {
        let mut connection = self.connection.lock();
        let connection = connection.as_mut().ok_or_else(closed)?;
        let level = if outlasting == Outlasting::Kill { "NORMAL" } else { "FULL" };
        connection.pragma_update(None, "synchronous", level).map_err(to_io)?;
        let changes_before = connection.total_changes();
        let transaction = connection.transaction().map_err(to_io)?;
        let output = change(&transaction).map_err(to_io)?;
        if transaction.total_changes() > changes_before {
            self.disk.before_write()?;
        }
        transaction.commit().map(|()| output).map_err(to_io)
    }

    pub(crate) fn close(&self) {
        self.connection.lock().take();
    }
}

/// The sum that both databases keep up with triggers.
pub(crate) fn total_bytes(connection: &Connection) -> rusqlite::Result<u64> {
    let mut total = connection.prepare_cached("SELECT bytes FROM totals")?;
    total.query_row([], |row| row.get::<_, i64>(0)).map(|bytes| bytes as u64)
}

fn closed() -> io::Error {
    io::Error::other("its engine has shut down")
}

/// A damaged file gives `InvalidData`.
fn to_io(error: rusqlite::Error) -> io::Error {
    let kind = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => io::ErrorKind::StorageFull,
        // The statements are right, so one that is refused has met a damaged table.
        Some(
            ErrorCode::DatabaseCorrupt
            | ErrorCode::NotADatabase
            | ErrorCode::ConstraintViolation
            | ErrorCode::Unknown,
        )
        | None => io::ErrorKind::InvalidData,
        Some(_) => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

/// Milliseconds since the epoch.
pub(crate) fn now() -> i64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Small enough that two can be added.
pub(crate) fn millis(time: Duration) -> i64 {
    time.as_millis().min(1 << 60) as i64
}
