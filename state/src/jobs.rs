//! Queued jobs, from when they are accepted until their outcomes lapse.

use std::io::Write;
use std::time::Duration;
use std::{fs, io};

use bytesize::ByteSize;
use rusqlite::{Connection, OptionalExtension, Row, params};
use tindra_lineage::{Failure, FailureKind};
use tindra_store::Digest;
use tindra_store::vault::VaultResult;

use crate::Records;
use crate::database::{Outlasting, millis, now};

/// A larger payload gets a file, which is written without holding up the other jobs.
const INLINE_BYTES: usize = 64 << 10;
/// About what a job's rows take, beside its key and its payload.
const ROW_BYTES: u64 = 256;
/// How many lapsed jobs are removed at a time.
const LAPSED_AT_ONCE: i64 = 500;
const COLUMNS: &str = "id, key, owner, plan, argument_digest, pool, timeout, is_cancelled, deaths, \
                       lone_deaths, expires_at IS NOT NULL, has_failed, trials_outlived";

/// Tells a job from all others that the folder has had, and rises in the order accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobRow(i64);

/// What a caller has asked for.
#[derive(Clone, Debug)]
pub struct NewJob {
    /// The caller's name for it.
    pub key: String,
    /// Random. Its runs are named after it.
    pub owner: Digest,
    /// The name of its plan.
    pub plan: String,
    /// Tells whether the same key comes with the same argument.
    pub argument_digest: Digest,
    /// Its pool.
    pub pool: String,
    /// How long it may run each time that it starts.
    pub timeout: Option<Duration>,
}

/// A job that the folder holds.
#[derive(Clone, Debug)]
pub struct StoredJob {
    /// Its row.
    pub row: JobRow,
    /// What was asked for.
    pub asked: NewJob,
    /// How far it has come.
    pub standing: Standing,
    /// What it is suspected of.
    pub deaths: Deaths,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has yet to end.
    Unfinished,
    /// It has been cancelled, and has no outcome yet.
    Cancelled,
    /// Its payload is its outcome.
    Ended(Ending),
}

/// What a job's outcome is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// A result.
    Succeeded,
    /// An error.
    Failed,
}

/// How often the process has died while a job ran, since that job last stored anything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deaths {
    /// In all.
    pub all: u32,
    /// While no other queued job ran.
    pub alone: u32,
    /// How often it has been given time by itself, and the process has lived through that.
    pub trials_outlived: u32,
}

/// An argument or an outcome, ready to be entered or read.
#[derive(Debug)]
pub struct Payload {
    size: u64,
    digest: Digest,
    file: Option<String>,
    bytes: Option<Vec<u8>>,
}

impl Records {
    /// Prepares a payload. If it is not entered, [`discard`](Self::discard) it.
    pub fn stash(&self, bytes: Vec<u8>) -> VaultResult<Payload> {
        let (size, digest) = (bytes.len() as u64, Digest::of_bytes(&bytes));
        if bytes.len() <= INLINE_BYTES {
            return Ok(Payload { size, digest, file: None, bytes: Some(bytes) });
        }
        let name = self.write_file(&bytes).map_err(|error| self.disk.failure(&error))?;
        Ok(Payload { size, digest, file: Some(name), bytes: None })
    }

    fn write_file(&self, bytes: &[u8]) -> io::Result<String> {
        let (mut file, name) = self.disk.jobs.create_file()?;
        file.as_file_mut().write_all(bytes)?;
        self.disk.sync(&self.disk.jobs, &[&name])?;
        file.keep().map(|_| name).map_err(|kept| kept.error)
    }

    /// Removes a payload that has not been entered.
    pub fn discard(&self, payload: &Payload) {
        self.remove_files(payload.file.clone());
    }

    /// The bytes of a payload.
    pub fn load(&self, Payload { digest, file, bytes, .. }: Payload) -> VaultResult<Vec<u8>> {
        let path = file.map(|name| self.disk.jobs.path_of(&name));
        let reason = match path.as_ref().map_or(Ok(bytes.unwrap_or_default()), fs::read) {
            Ok(bytes) if Digest::of_bytes(&bytes) == digest => return Ok(bytes),
            Ok(_) => "it is damaged".to_owned(),
            Err(error) => error.to_string(),
        };
        let message = format!(
            "cannot read a job's argument or outcome from {}: {reason}; restore it from a backup, or \
             enqueue the job under another key",
            path.as_ref().unwrap_or(&self.disk.root).display()
        );
        Err(Box::new(Failure::new(FailureKind::Io, message)))
    }

    /// The job with this key, unless its outcome has lapsed.
    pub fn job(&self, key: &str) -> VaultResult<Option<StoredJob>> {
        let query = format!(
            "SELECT {COLUMNS} FROM jobs WHERE key = ? AND (expires_at IS NULL OR expires_at > ?)"
        );
        self.read(|it| it.prepare_cached(&query)?.query_row(params![key, now()], job_in).optional())
    }

    /// A job's argument or, once it has ended, its outcome.
    pub fn payload(&self, JobRow(id): JobRow) -> VaultResult<Payload> {
        let query = "SELECT size, digest, file, bytes FROM payloads WHERE job = ?";
        self.read(|connection| {
            connection.prepare_cached(query)?.query_row([id], |row| {
                let (size, digest) = (row.get::<_, i64>(0)? as u64, Digest(row.get(1)?));
                Ok(Payload { size, digest, file: row.get(2)?, bytes: row.get(3)? })
            })
        })
    }

    /// Fails unless the size limit leaves room for a job with an argument of so many bytes.
    pub fn check_room(&self, bytes: u64) -> VaultResult<()> {
        while bytes + ROW_BYTES > self.room_left() {
            if !self.drop_lapsed_jobs()? {
                let message = format!(
                    "the state folder {} has no room for a job of {}, since queued jobs and results \
                     fill its limit of {}; try again later, or raise `StateDir::size_limit`",
                    self.disk.root.display(),
                    ByteSize(bytes),
                    ByteSize(self.size_limit)
                );
                return Err(Box::new(Failure::new(FailureKind::Overloaded, message)));
            }
        }
        Ok(())
    }

    /// Enters a job whose key is free, and waits for the disk.
    pub fn accept(&self, asked: NewJob, argument: &Payload) -> VaultResult<StoredJob> {
        self.check_room(argument.size + 2 * asked.key.len() as u64)?;
        let NewJob { key, owner, plan, argument_digest, pool, timeout } = &asked;
        let insert =
            "INSERT INTO jobs (key, owner, plan, argument_digest, pool, timeout, enqueued_at)
                      VALUES (?, ?, ?, ?, ?, ?, ?)";
        let row = params![key, owner.0, plan, argument_digest.0, pool, timeout.map(millis), now()];
        let (id, lapsed) = self.change(Outlasting::PowerCut, |connection| {
            let lapsed = remove_job(connection, key)?;
            let id = connection.prepare_cached(insert)?.insert(row)?;
            enter_payload(connection, id, key, argument).map(|()| (id, lapsed))
        })?;
        self.remove_files(lapsed);
        Ok(StoredJob {
            row: JobRow(id),
            asked,
            standing: Standing::Unfinished,
            deaths: Deaths::default(),
        })
    }

    /// Counts the death of the last process, if it died, and returns the unfinished jobs in order.
    pub fn recover(&self) -> VaultResult<Vec<StoredJob>> {
        let blame = "UPDATE jobs INDEXED BY unfinished SET is_running = 0,
                deaths = iif(has_progressed, 0, deaths + 1),
                lone_deaths = iif(has_progressed, 0, lone_deaths + ?)
            WHERE expires_at IS NULL AND is_running";
        let running = "SELECT count(*) FROM jobs INDEXED BY unfinished WHERE expires_at IS NULL AND is_running";
        let list =
            format!("SELECT {COLUMNS} FROM jobs INDEXED BY unfinished WHERE expires_at IS NULL");
        self.change(Outlasting::Kill, |connection| {
            let running: i64 = connection.query_row(running, [], |row| row.get(0))?;
            connection.execute(blame, [running == 1])?;
            connection.prepare(&list)?.query_map([], job_in)?.collect()
        })
    }

    /// Notes that a job is about to run, so that it is suspected if the process dies.
    pub fn set_running(&self, job: JobRow) -> VaultResult<()> {
        self.set(job, "is_running = 1, has_progressed = 0", Outlasting::Kill)
    }

    /// Notes that it has stored something new.
    pub fn set_progressed(&self, job: JobRow) -> VaultResult<()> {
        let to = "has_progressed = 1, deaths = 0, lone_deaths = 0, trials_outlived = 0";
        self.set(job, to, Outlasting::Kill)
    }

    /// Notes that it has had time by itself, and has neither got further nor killed the process.
    pub fn set_trial_outlived(&self, job: JobRow) -> VaultResult<()> {
        self.set(job, "trials_outlived = trials_outlived + 1", Outlasting::Kill)
    }

    /// Notes that it has stopped without ending.
    pub fn set_suspended(&self, job: JobRow) -> VaultResult<()> {
        self.set(job, "is_running = 0", Outlasting::Kill)
    }

    /// Notes that it must not start again, and waits for the disk.
    pub fn set_cancelled(&self, job: JobRow) -> VaultResult<()> {
        self.set(job, "is_cancelled = 1", Outlasting::PowerCut)
    }

    fn set(&self, JobRow(id): JobRow, to: &'static str, outlasting: Outlasting) -> VaultResult<()> {
        let update = format!("UPDATE jobs SET {to} WHERE id = ?");
        self.change(outlasting, |it| it.prepare_cached(&update)?.execute([id]).map(drop))
    }

    /// Puts a job's outcome in the place of its argument and its notes, and waits for the disk.
    pub fn end(&self, job: &StoredJob, ending: Ending, outcome: &Payload) -> VaultResult<()> {
        let JobRow(id) = job.row;
        let update = "UPDATE jobs SET is_running = 0, expires_at = ?, has_failed = ? WHERE id = ?";
        let row = params![now() + millis(self.keeping), ending == Ending::Failed, id];
        let argument = self.change(Outlasting::PowerCut, |connection| {
            connection.prepare_cached(update)?.execute(row)?;
            let mut notes = connection.prepare_cached("DELETE FROM notes WHERE owner = ?")?;
            notes.execute([job.asked.owner.0])?;
            let argument = remove_payload(connection, id)?;
            enter_payload(connection, id, &job.asked.key, outcome).map(|()| argument)
        })?;
        self.remove_files(argument);
        Ok(())
    }

    /// Removes the job with this key, and waits for the disk.
    pub fn forget(&self, key: &str) -> VaultResult<()> {
        self.change(Outlasting::PowerCut, |it| remove_job(it, key)).map(|it| self.remove_files(it))
    }

    /// Removes some of the jobs whose outcomes have lapsed, and says whether there were any.
    pub fn drop_lapsed_jobs(&self) -> VaultResult<bool> {
        let query = "SELECT key FROM jobs WHERE expires_at <= ? LIMIT ?";
        let files = self.change(Outlasting::PowerCut, |connection| {
            let mut query = connection.prepare_cached(query)?;
            let keys = query.query_map([now(), LAPSED_AT_ONCE], |row| row.get(0))?;
            let keys = keys.collect::<rusqlite::Result<Vec<String>>>()?;
            keys.iter().map(|key| remove_job(connection, key)).collect::<Result<Vec<_>, _>>()
        })?;
        let were_any = !files.is_empty();
        self.remove_files(files.into_iter().flatten());
        Ok(were_any)
    }

    fn remove_files(&self, names: impl IntoIterator<Item = String>) {
        names.into_iter().for_each(|name| self.disk.remove(&self.disk.jobs, &name));
    }
}

fn job_in(row: &Row<'_>) -> rusqlite::Result<StoredJob> {
    let asked = NewJob {
        key: row.get(1)?,
        owner: Digest(row.get(2)?),
        plan: row.get(3)?,
        argument_digest: Digest(row.get(4)?),
        pool: row.get(5)?,
        timeout: row.get::<_, Option<i64>>(6)?.map(|it| Duration::from_millis(it as u64)),
    };
    let (is_cancelled, has_ended, has_failed) = (row.get(7)?, row.get(10)?, row.get(11)?);
    let standing = match (has_ended, has_failed) {
        (true, true) => Standing::Ended(Ending::Failed),
        (true, false) => Standing::Ended(Ending::Succeeded),
        (false, _) if is_cancelled => Standing::Cancelled,
        (false, _) => Standing::Unfinished,
    };
    let deaths = Deaths { all: row.get(8)?, alone: row.get(9)?, trials_outlived: row.get(12)? };
    Ok(StoredJob { row: JobRow(row.get(0)?), asked, standing, deaths })
}

fn enter_payload(
    connection: &Connection,
    job: i64,
    key: &str,
    Payload { size, digest, file, bytes }: &Payload,
) -> rusqlite::Result<()> {
    let size = (size + 2 * key.len() as u64 + ROW_BYTES) as i64;
    let mut insert = connection.prepare_cached("INSERT INTO payloads VALUES (?, ?, ?, ?, ?)")?;
    insert.execute(params![job, size, digest.0, file, bytes]).map(drop)
}

/// Returns its file, if it has one.
fn remove_payload(connection: &Connection, job: i64) -> rusqlite::Result<Option<String>> {
    let mut delete =
        connection.prepare_cached("DELETE FROM payloads WHERE job = ? RETURNING file")?;
    Ok(delete.query_row([job], |row| row.get(0)).optional()?.flatten())
}

/// Returns the file of its payload, if it has one.
fn remove_job(connection: &Connection, key: &str) -> rusqlite::Result<Option<String>> {
    let mut delete = connection.prepare_cached("DELETE FROM jobs WHERE key = ? RETURNING id")?;
    let id = delete.query_row([key], |row| row.get(0)).optional()?;
    id.map_or(Ok(None), |id| remove_payload(connection, id))
}
