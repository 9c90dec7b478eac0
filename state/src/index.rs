//! The catalogue of parcels. It is a cache, so if it is damaged it starts again empty.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, OptionalExtension, params};
use tindra_store::Digest;
use tindra_store::vault::{Deposit, Parcel, VaultResult};

use crate::database::{Database, Outlasting, millis, now, total_bytes};
use crate::disk::Disk;

/// The parcel with the least `worth` goes first: the time of its last use, plus its `credit`.
/// Contents have a table of their own, so that a use does not write them again.
const SCHEMA: &str = "
    CREATE TABLE parcels (
        id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, owner BLOB, file TEXT,
        bytes INTEGER NOT NULL, credit INTEGER NOT NULL, worth INTEGER NOT NULL);
    CREATE INDEX by_worth ON parcels (worth);
    CREATE INDEX by_owner ON parcels (owner) WHERE owner IS NOT NULL;
    CREATE INDEX by_file ON parcels (file) WHERE file IS NOT NULL;
    CREATE TABLE contents (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE totals (bytes INTEGER NOT NULL);
    INSERT INTO totals VALUES (0);
    CREATE TRIGGER entered AFTER INSERT ON parcels BEGIN
        UPDATE totals SET bytes = bytes + new.bytes + new.bytes / 8 + 256;
    END;
    CREATE TRIGGER removed AFTER DELETE ON parcels BEGIN
        UPDATE totals SET bytes = bytes - old.bytes - old.bytes / 8 - 256;
        DELETE FROM contents WHERE id = old.id;
    END;";

/// A parcel is kept this many times longer than it took to compute, for each MiB that it saves.
const CREDIT: f64 = 1000.0;
const MOST_CREDIT: Duration = Duration::from_secs(7 * 24 * 3600);
/// What an unfinished run has stored may not be computable again.
const UNFINISHED_CREDIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy)]
pub(crate) struct RowId(i64);

/// One transaction's changes.
pub(crate) struct Edit<'a> {
    connection: &'a Connection,
    /// The files of the entries that it has removed.
    unnamed: Vec<String>,
}

pub(crate) struct Index {
    database: Database,
    disk: Arc<Disk>,
    /// What the parcels take, as of the last edit.
    pub(crate) bytes: AtomicU64,
    pub(crate) evicted_bytes: AtomicU64,
}

impl Index {
    pub(crate) fn open(disk: &Arc<Disk>) -> VaultResult<Self> {
        let database = Database::new(disk, disk.blocks.path_of("index.sqlite"), SCHEMA);
        let this =
            Self { database, disk: Arc::clone(disk), bytes: 0.into(), evicted_bytes: 0.into() };
        if !this.database.path().exists() {
            this.remove_earlier_files();
        }
        let opened = match this.database.open() {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => this.start_afresh(&error),
            opened => opened,
        };
        opened.map_err(|error| disk.failure(&error))?;
        this.bytes.store(this.database.read(total_bytes).unwrap_or(0), Relaxed);
        Ok(this)
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.disk
    }

    fn start_afresh(&self, damage: &io::Error) -> io::Result<()> {
        let path = self.database.path();
        tracing::warn!(%damage, path = %path.display(), "the index of stored blocks starts again");
        self.database.close();
        let _ = fs::remove_file(path.with_extension("sqlite-wal"));
        fs::remove_file(path)?;
        self.remove_earlier_files();
        self.database.open()
    }

    fn remove_earlier_files(&self) {
        let (is_entered, goes_on) = (|_: &str| false, || true);
        self.disk.sweep(&self.disk.blocks, is_entered, goes_on);
    }

    pub(crate) fn find(&self, name: Digest) -> Option<Parcel> {
        let query = "SELECT file, parcels.bytes, contents.bytes
                     FROM parcels LEFT JOIN contents USING (id) WHERE name = ?";
        let found = self.database.read(|connection| {
            connection.prepare_cached(query)?.query_row([name.0], |row| {
                Ok(match row.get(0)? {
                    Some(name) => Parcel::File { name, bytes: row.get::<_, i64>(1)? as u64 },
                    None => Parcel::Inline(row.get::<_, Vec<u8>>(2)?.into()),
                })
            })
        });
        found.ok()
    }

    pub(crate) fn row_of(&self, name: Digest) -> Option<RowId> {
        let query = "SELECT id FROM parcels WHERE name = ?";
        let read =
            |it: &Connection| it.prepare_cached(query)?.query_row([name.0], |row| row.get(0));
        self.database.read(read).ok().map(RowId)
    }

    /// In doubt, it does.
    pub(crate) fn names_file(&self, name: &str) -> bool {
        let query = "SELECT 1 FROM parcels WHERE file = ?";
        self.database.read(|it| it.prepare_cached(query)?.exists([name])).unwrap_or(true)
    }

    /// Makes all of `change` or none, and evicts parcels until the rest fit in `room`.
    pub(crate) fn edit(
        &self,
        room: u64,
        change: impl Fn(&mut Edit<'_>) -> rusqlite::Result<()>,
    ) -> io::Result<()> {
        let attempt = || {
            self.database.change(Outlasting::PowerCut, |connection| {
                let mut edit = Edit { connection, unnamed: Vec::new() };
                change(&mut edit)?;
                let before = total_bytes(connection)?;
                let after = edit.evict_down_to(room, before)?;
                Ok((before, after, edit.unnamed))
            })
        };
        let (before, after, unnamed) = match attempt() {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.start_afresh(&error).and_then(|()| attempt())
            }
            outcome => outcome,
        }?;
        self.bytes.store(after, Relaxed);
        self.evicted_bytes.fetch_add(before - after, Relaxed);
        unnamed.iter().for_each(|name| self.disk.remove(&self.disk.blocks, name));
        Ok(())
    }

    pub(crate) fn close(&self) {
        self.database.close();
    }
}

impl Edit<'_> {
    pub(crate) fn enter(
        &mut self,
        Deposit { name, parcel, cost }: &Deposit,
        owner: Option<Digest>,
    ) -> rusqlite::Result<()> {
        self.remove_where("name = ?", name.0)?;
        let mebibytes = parcel.bytes().max(1) as f64 / f64::from(1 << 20);
        let earned = (cost.as_secs_f64() * CREDIT / mebibytes).min(MOST_CREDIT.as_secs_f64());
        let credit =
            Duration::from_secs_f64(earned) + owner.map_or(Duration::ZERO, |_| UNFINISHED_CREDIT);
        let (credit, bytes) = (millis(credit), parcel.bytes() as i64);
        let file = parcel.file_name();
        let entry = params![name.0, owner.map(|it| it.0), file, bytes, credit, now() + credit];
        let insert = "INSERT INTO parcels VALUES (NULL, ?, ?, ?, ?, ?, ?)";
        let id = self.connection.prepare_cached(insert)?.insert(entry)?;
        if let Parcel::Inline(bytes) = parcel {
            let insert = "INSERT INTO contents VALUES (?, ?)";
            self.connection.prepare_cached(insert)?.execute(params![id, &bytes[..]])?;
        }
        Ok(())
    }

    pub(crate) fn note_use(&mut self, RowId(id): RowId) -> rusqlite::Result<()> {
        let update = "UPDATE parcels SET worth = ? + credit WHERE id = ?";
        self.connection.prepare_cached(update)?.execute([now(), id]).map(drop)
    }

    pub(crate) fn drop_owner(&mut self, owner: Digest) -> rusqlite::Result<()> {
        self.remove_where("owner = ?", owner.0)
    }

    /// Returns what is left of `bytes`, which the parcels take now.
    fn evict_down_to(&mut self, room: u64, mut bytes: u64) -> rusqlite::Result<u64> {
        let least = "SELECT id FROM parcels ORDER BY worth, id LIMIT 1";
        while bytes > room {
            let id = self.connection.prepare_cached(least)?.query_row([], |row| row.get(0));
            let Some(id): Option<i64> = id.optional()? else { break };
            self.remove_where("id = ?", id)?;
            bytes = total_bytes(self.connection)?;
        }
        Ok(bytes)
    }

    fn remove_where(
        &mut self,
        condition: &'static str,
        value: impl rusqlite::ToSql,
    ) -> rusqlite::Result<()> {
        let delete = format!("DELETE FROM parcels WHERE {condition} RETURNING file");
        let mut delete = self.connection.prepare_cached(&delete)?;
        for file in delete.query_map([value], |row| row.get::<_, Option<String>>(0))? {
            self.unnamed.extend(file?);
        }
        Ok(())
    }
}
