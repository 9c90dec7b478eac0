//! The stored data: its tables, the notes of unfinished runs, and the room that it takes.
//!
//! Every later release must open these tables. A change to them needs a new format and a migration.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};
use tindra_lineage::{Failure, FailureKind};
use tindra_store::Digest;
use tindra_store::vault::{RunName, VaultResult};

use crate::database::{Database, Outlasting, millis, now, total_bytes};
use crate::disk::Disk;

/// A job has ended once it has an `expires_at`. Its payload is its argument until then, and its
/// outcome after. Times are milliseconds since the epoch.
const SCHEMA: &str = "
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, owner BLOB NOT NULL,
        plan TEXT NOT NULL, argument_digest BLOB NOT NULL, pool TEXT NOT NULL, timeout INTEGER,
        enqueued_at INTEGER NOT NULL,
        is_cancelled INTEGER NOT NULL DEFAULT 0, is_running INTEGER NOT NULL DEFAULT 0,
        has_progressed INTEGER NOT NULL DEFAULT 0,
        deaths INTEGER NOT NULL DEFAULT 0, lone_deaths INTEGER NOT NULL DEFAULT 0,
        trials_outlived INTEGER NOT NULL DEFAULT 0,
        expires_at INTEGER, has_failed INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX unfinished ON jobs (id) WHERE expires_at IS NULL;
    CREATE INDEX by_expiry ON jobs (expires_at) WHERE expires_at IS NOT NULL;
    CREATE TABLE payloads (
        job INTEGER PRIMARY KEY, size INTEGER NOT NULL, digest BLOB NOT NULL, file TEXT, bytes BLOB);
    CREATE INDEX by_file ON payloads (file) WHERE file IS NOT NULL;
    CREATE TABLE notes (
        name BLOB PRIMARY KEY, run BLOB NOT NULL, owner BLOB NOT NULL,
        written_at INTEGER NOT NULL, note BLOB NOT NULL);
    CREATE INDEX by_run ON notes (run);
    CREATE INDEX by_owner ON notes (owner);
    CREATE TABLE totals (bytes INTEGER NOT NULL);
    INSERT INTO totals VALUES (0);
    CREATE TRIGGER entered AFTER INSERT ON payloads BEGIN
        UPDATE totals SET bytes = bytes + new.size;
    END;
    CREATE TRIGGER removed AFTER DELETE ON payloads BEGIN
        UPDATE totals SET bytes = bytes - old.size;
    END;";

/// What a state folder never evicts.
pub struct Records {
    database: Database,
    pub(crate) disk: Arc<Disk>,
    pub(crate) size_limit: u64,
    pub(crate) keeping: Duration,
    pub(crate) bytes: AtomicU64,
}

impl Records {
    pub(crate) fn open(disk: &Arc<Disk>, size_limit: u64, keeping: Duration) -> VaultResult<Self> {
        let database = Database::new(disk, disk.root.join("jobs.sqlite"), SCHEMA);
        let this = Self { database, disk: Arc::clone(disk), size_limit, keeping, bytes: 0.into() };
        this.database.open().map_err(|error| this.failure(&error))?;
        // Even a change of nothing reads how much room the jobs take.
        this.change(Outlasting::Kill, |_| Ok(()))?;
        Ok(this)
    }

    /// How many bytes of the size limit the jobs have not taken.
    pub(crate) fn room_left(&self) -> u64 {
        self.size_limit.saturating_sub(self.bytes.load(Ordering::Relaxed))
    }

    pub(crate) fn read<R>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<R>,
    ) -> VaultResult<R> {
        self.database.read(read).map_err(|error| self.failure(&error))
    }

    pub(crate) fn change<R>(
        &self,
        outlasting: Outlasting,
        change: impl FnOnce(&Connection) -> rusqlite::Result<R>,
    ) -> VaultResult<R> {
        let changed = self.database.change(outlasting, |connection| {
            let output = change(connection)?;
            Ok((output, total_bytes(connection)?))
        });
        let (output, bytes) = changed.map_err(|error| self.failure(&error))?;
        self.bytes.store(bytes, Ordering::Relaxed);
        Ok(output)
    }

    fn failure(&self, error: &io::Error) -> Box<Failure> {
        if error.kind() != io::ErrorKind::InvalidData {
            return self.disk.failure(error);
        }
        let message = format!(
            "{} is damaged ({error}); restore it from a backup, or remove it and lose the queued jobs",
            self.database.path().display()
        );
        Box::new(Failure::new(FailureKind::StateFolder, message))
    }

    /// That of a run outside the queue lapses as an outcome does.
    pub(crate) fn note(&self, name: Digest) -> VaultResult<Option<Vec<u8>>> {
        let query = "SELECT note FROM notes WHERE name = ? AND (owner != run OR written_at > ?)";
        let asked = params![name.0, now() - millis(self.keeping)];
        self.read(|it| it.prepare_cached(query)?.query_row(asked, |row| row.get(0)).optional())
    }

    pub(crate) fn set_note(
        &self,
        name: Digest,
        RunName { run, owner }: RunName,
        note: Option<&[u8]>,
    ) -> VaultResult<()> {
        self.change(Outlasting::PowerCut, |connection| {
            connection.prepare_cached("DELETE FROM notes WHERE name = ?")?.execute([name.0])?;
            if let Some(note) = note {
                let insert = "INSERT INTO notes VALUES (?, ?, ?, ?, ?)";
                let row = params![name.0, run.0, owner.0, now(), note];
                connection.prepare_cached(insert)?.execute(row)?;
            }
            // A run's notes lapse together, or it could resume without knowing of its commit.
            let renew = "UPDATE notes SET written_at = ? WHERE run = ?";
            connection.prepare_cached(renew)?.execute(params![now(), run.0]).map(drop)
        })
    }

    pub(crate) fn drop_notes(&self, runs: &[Digest]) -> VaultResult<()> {
        self.change(Outlasting::PowerCut, |connection| {
            let mut delete = connection.prepare_cached("DELETE FROM notes WHERE run = ?")?;
            runs.iter().try_for_each(|run| delete.execute([run.0]).map(drop))
        })
    }

    /// Removes the notes that have lapsed, and returns their runs. The runs of `live` notes are renewed.
    pub fn drop_lapsed_notes(&self, live: &[Digest]) -> VaultResult<Vec<Digest>> {
        let renew = "UPDATE notes SET written_at = ?
                     WHERE owner = run AND run = (SELECT run FROM notes WHERE name = ?)";
        let delete = "DELETE FROM notes WHERE owner = run AND written_at < ? RETURNING run";
        self.change(Outlasting::Kill, |connection| {
            let (now, mut renew) = (now(), connection.prepare_cached(renew)?);
            live.iter().try_for_each(|name| renew.execute(params![now, name.0]).map(drop))?;
            let mut delete = connection.prepare_cached(delete)?;
            delete.query_map([now - millis(self.keeping)], |row| row.get(0).map(Digest))?.collect()
        })
    }

    /// In doubt, it does.
    pub(crate) fn names_file(&self, name: &str) -> bool {
        let query = "SELECT 1 FROM payloads WHERE file = ?";
        self.read(|it| it.prepare_cached(query)?.exists([name])).unwrap_or(true)
    }

    pub(crate) fn close(&self) {
        self.database.close();
    }
}
