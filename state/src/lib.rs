//! The state folder of Tindra's durable jobs. It knows no engine.
//!
//! ```text
//! FORMAT             the version of all that is stored data
//! lock               held while it is open
//! jobs.sqlite        stored data: queued jobs, their outcomes, and the notes of unfinished runs
//! jobs/              stored data: arguments and outcomes that are too large for that
//! blocks/            a cache: `index.sqlite`, and a file for each large parcel
//! ```
//!
//! A file is synced before the entry that names it. So a kill leaves at most files without entries,
//! which the next opening sweeps away.
//!
//! This crate is internal; programs use `tindra`.

mod database;
mod disk;
mod folder;
mod index;
mod jobs;
mod private;
mod records;
mod scribe;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tindra_store::Digest;
use tindra_store::vault::{
    Deposit, Depot, Losses, Parcel, Receipt, RunName, Vault, VaultResult, write_failure,
};

use self::disk::Disk;
pub use self::disk::WriteHook;
use self::folder::Lock;
use self::index::Index;
pub use self::jobs::{Deaths, Ending, JobRow, NewJob, Payload, Standing, StoredJob};
pub use self::records::Records;
use self::scribe::{Change, Scribe};

/// How a state folder is opened.
pub struct Settings {
    /// Where it is. It is made if there is none.
    pub path: PathBuf,
    /// How many bytes it may hold.
    pub size_limit: u64,
    /// How long an outcome is kept, and the notes of a run that nobody resumes.
    pub keeping: Duration,
    /// How long to wait for another process to let go of it.
    pub patience: Duration,
    /// For tests.
    pub before_write: Option<WriteHook>,
}

/// What a state folder holds, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The most that it may.
    pub limit: u64,
    /// Parcels.
    pub blocks: u64,
    /// The arguments and outcomes of queued jobs.
    pub jobs: u64,
    /// The parcels that have been evicted since it was opened.
    pub evicted: u64,
}

/// An open state folder.
pub struct StateFolder {
    records: Arc<Records>,
    index: Arc<Index>,
    scribe: Scribe,
    is_closing: Arc<AtomicBool>,
    sweeper: Mutex<Option<JoinHandle<()>>>,
    lock: Lock,
}

impl StateFolder {
    /// Opens a folder. That takes no longer for the jobs that have ended, or the blocks that it holds.
    pub fn open(settings: Settings) -> VaultResult<Self> {
        let Settings { path, size_limit, keeping, patience, before_write } = settings;
        let (path, lock) = folder::open(&path, patience)?;
        let disk = Arc::new(Disk::new(&path, before_write));
        let records = Arc::new(Records::open(&disk, size_limit, keeping)?);
        let index = Arc::new(Index::open(&disk)?);
        let failed = |error| write_failure(&path, &error);
        let room = Arc::clone(&records);
        let scribe = Scribe::start(Arc::clone(&index), move || room.room_left()).map_err(failed)?;
        // The limit may be lower than it was.
        scribe.send(Change::Trim);
        let (is_closing, sweeper) = Default::default();
        let this = Self { records, index, scribe, is_closing, sweeper, lock };
        if this.lock.follows_a_kill() {
            this.sweep(disk).map_err(failed)?;
        }
        Ok(this)
    }

    /// Removes, in the background, the files that earlier openings wrote and never entered.
    fn sweep(&self, disk: Arc<Disk>) -> std::io::Result<()> {
        let (records, index) = (Arc::clone(&self.records), Arc::clone(&self.index));
        let is_closing = Arc::clone(&self.is_closing);
        let sweep = move || {
            let goes_on = || !is_closing.load(Ordering::Relaxed);
            disk.sweep(&disk.blocks, |name| index.names_file(name), goes_on);
            disk.sweep(&disk.jobs, |name| records.names_file(name), goes_on);
            if goes_on() {
                disk.set_swept();
            }
        };
        *self.sweeper.lock() =
            Some(thread::Builder::new().name("tindra-sweep".into()).spawn(sweep)?);
        Ok(())
    }

    /// Its queued jobs.
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// What it holds. This does not wait for the disk.
    pub fn usage(&self) -> Usage {
        Usage {
            limit: self.records.size_limit,
            blocks: self.index.bytes.load(Ordering::Relaxed),
            jobs: self.records.bytes.load(Ordering::Relaxed),
            evicted: self.index.evicted_bytes.load(Ordering::Relaxed),
        }
    }

    /// Evicts blocks, soon, if the queued jobs have taken their room.
    pub fn trim(&self) {
        self.scribe.send(Change::Trim);
    }

    /// Writes what is pending, and lets another process have the folder. Later writes fail.
    pub fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        let sweeper = self.sweeper.lock().take();
        let is_tidy = sweeper.is_none_or(|it| it.join().is_ok() && self.index.disk().is_swept());
        self.scribe.stop();
        self.index.close();
        self.records.close();
        self.lock.release(is_tidy);
    }
}

impl Drop for StateFolder {
    fn drop(&mut self) {
        self.close();
    }
}

impl Vault for StateFolder {
    fn depot(&self) -> &Depot {
        &self.index.disk().blocks
    }

    fn find(&self, name: Digest) -> Option<Parcel> {
        self.index.find(name)
    }

    fn holds(&self, name: Digest) -> bool {
        let Some(row) = self.index.row_of(name) else { return false };
        self.scribe.send(Change::Use(row));
        true
    }

    fn deposit(&self, deposit: Deposit, owner: Option<Digest>, receipt: Option<Receipt>) {
        self.scribe.send(Change::Enter { deposit, owner, receipt });
    }

    fn flush(&self) -> Losses {
        self.scribe.flush();
        self.losses()
    }

    fn losses(&self) -> Losses {
        self.scribe.losses()
    }

    fn drop_parcels(&self, owner: Digest) {
        self.scribe.send(Change::DropOwner(owner));
    }

    fn note(&self, name: Digest) -> VaultResult<Option<Vec<u8>>> {
        self.records.note(name)
    }

    fn set_note(&self, name: Digest, run: RunName, note: Option<&[u8]>) -> VaultResult<()> {
        self.records.set_note(name, run, note)
    }

    fn drop_notes(&self, runs: &[Digest]) -> VaultResult<()> {
        self.records.drop_notes(runs)
    }
}
