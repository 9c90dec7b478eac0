//! The sink. SQLite has one writer at a time, so each attempt stages its rows in a file beside the
//! database, and the commit copies those of the winners in one transaction.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::PathBuf;

use anyhow::Context;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde::{Deserialize, Serialize};
use tindra::BoxError;
use tindra::services::{Attempt, Sink, Token};

const TABLES: &str = "CREATE TABLE IF NOT EXISTS answers (id TEXT, answer TEXT);
                      CREATE TABLE IF NOT EXISTS answers_commits (token TEXT PRIMARY KEY)";
const INSERT: &str = "INSERT INTO answers (id, answer) VALUES (?, ?)";

type Row = (String, String);

#[derive(Serialize, Deserialize)]
pub struct AnswersTable {
    pub database: PathBuf,
}

pub struct StagedRows {
    name: String,
    file: BufWriter<File>,
}

impl AnswersTable {
    fn staging(&self, token: &Token) -> PathBuf {
        self.database.with_added_extension(token.as_str())
    }

    /// Calls `change` in a transaction that has made the tables, and is rolled back unless it is committed.
    fn change(
        &self,
        change: impl FnOnce(Transaction) -> anyhow::Result<()>,
    ) -> Result<(), BoxError> {
        let run = || {
            let mut connection = Connection::open(&self.database)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(TABLES)?;
            change(transaction)
        };
        Ok(run().with_context(|| self.database.display().to_string())?)
    }
}

impl Sink<Row> for AnswersTable {
    type Writer = StagedRows;
    type Prepared = String;

    fn begin(&self, token: &Token) -> Result<(), BoxError> {
        // A database that cannot take the rows should say so before any request is paid for.
        self.change(|trial| Ok(trial.prepare(INSERT).map(drop)?))?;
        Ok(fs::create_dir(self.staging(token))?)
    }

    fn open(&self, attempt: &Attempt) -> Result<StagedRows, BoxError> {
        let file = File::create_new(self.staging(attempt.token()).join(attempt.name()))?;
        Ok(StagedRows { name: attempt.name(), file: BufWriter::new(file) })
    }

    fn write(&self, staged: &mut StagedRows, row: Row) -> Result<(), BoxError> {
        Ok(serde_json::to_writer(&mut staged.file, &row)?)
    }

    fn prepare(&self, staged: StagedRows) -> Result<String, BoxError> {
        staged.file.into_inner()?.sync_all()?;
        Ok(staged.name)
    }

    fn commit(&self, token: &Token, parts: Vec<String>) -> Result<(), BoxError> {
        self.change(|transaction| {
            // A commit that is repeated finds its token, and adds nothing.
            let note = "INSERT OR IGNORE INTO answers_commits VALUES (?)";
            if transaction.execute(note, [token.as_str()])? == 1 {
                let mut insert = transaction.prepare(INSERT)?;
                for part in parts {
                    let file = BufReader::new(File::open(self.staging(token).join(part))?);
                    for row in serde_json::Deserializer::from_reader(file).into_iter::<Row>() {
                        insert.execute(row?)?;
                    }
                }
            }
            Ok(transaction.commit()?)
        })?;
        // The rows are in, so the job must not fail for what is left over.
        let _ = self.abort(token);
        Ok(())
    }

    fn abort(&self, token: &Token) -> Result<(), BoxError> {
        match fs::remove_dir_all(self.staging(token)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}
