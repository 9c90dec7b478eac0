//! What a destination of the user's must do for a job's output to appear once, and whole.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::context::unique_digest;
use crate::reuse::Effect;
use crate::{BoxError, Data};

/// Somewhere that takes all of a job's records or none, written with blocking code. See
/// [`Dataset::write_to`](crate::Dataset::write_to).
///
/// Tasks only *stage* their records, where no reader looks. A partition may be staged several times,
/// also at once, so each [`Attempt`] keeps to a place of its own and names it in what it has
/// prepared. `commit` is given one of those for each partition, and publishes just them.
///
/// | Method | Runs | When |
/// | --- | --- | --- |
/// | `begin` | On the driver | Once, before any task |
/// | `open`, `write` | In a task | For each attempt at a partition, even an empty one |
/// | `prepare` | In that task | Only if it has written the whole partition. If not, the writer is dropped |
/// | `commit` | On the driver | Once, when every partition is prepared. From then on the job cannot be cancelled |
/// | `abort` | On the driver | Once, if `begin` was called and no `commit` has succeeded |
///
/// `commit` and `abort` wait up to two seconds for the attempts that are still under way to stop.
///
/// A [durable](crate::durable) job keeps its token, and what it has staged, through a restart. If it was
/// killed in `begin`, that is called again after an `abort`; if in `commit`, so is that.
///
/// ```
/// use std::sync::Mutex;
/// use tindra::services::{Attempt, Sink, Token};
/// use tindra::{BoxError, Engine};
///
/// static TOTAL: Mutex<u64> = Mutex::new(0);
///
/// struct AddToTotal;
///
/// impl Sink<u64> for AddToTotal {
///     type Writer = u64;
///     type Prepared = u64;
///
///     fn open(&self, _: &Attempt) -> Result<u64, BoxError> {
///         Ok(0)
///     }
///
///     fn write(&self, sum: &mut u64, record: u64) -> Result<(), BoxError> {
///         Ok(*sum += record)
///     }
///
///     fn prepare(&self, sum: u64) -> Result<u64, BoxError> {
///         Ok(sum)
///     }
///
///     fn commit(&self, _: &Token, sums: Vec<u64>) -> Result<(), BoxError> {
///         Ok(*TOTAL.lock().unwrap() += sums.iter().sum::<u64>())
///     }
///
///     fn abort(&self, _: &Token) -> Result<(), BoxError> {
///         Ok(())
///     }
/// }
///
/// assert_eq!(Engine::new()?.range(0..5, 2).write_to(AddToTotal).wait()?, 5);
/// assert_eq!(*TOTAL.lock().unwrap(), 10);
/// # Ok::<(), tindra::Error>(())
/// ```
pub trait Sink<T>: Send + Sync + 'static {
    /// What one attempt writes through, such as a connection.
    type Writer;
    /// What `commit` needs to find an attempt's records. It may go to another process.
    type Prepared: Data;

    /// Makes what all the attempts need, such as a staging table named for `token`.
    fn begin(&self, token: &Token) -> Result<(), BoxError> {
        let _ = token;
        Ok(())
    }

    /// Starts to stage a partition.
    fn open(&self, attempt: &Attempt) -> Result<Self::Writer, BoxError>;

    /// Stages one record.
    fn write(&self, writer: &mut Self::Writer, record: T) -> Result<(), BoxError>;

    /// Makes sure that the staged records will outlast the task, and says where they are.
    fn prepare(&self, writer: Self::Writer) -> Result<Self::Prepared, BoxError>;

    /// Publishes `parts`, which are in the order of their partitions, in one atomic step. Then it
    /// removes all that is staged under `token`, which includes the records of attempts that lost.
    ///
    /// Note `token` in that same step, and do nothing if it has been noted before.
    fn commit(&self, token: &Token, parts: Vec<Self::Prepared>) -> Result<(), BoxError>;

    /// Removes all that is staged under `token`. An error here is only logged.
    fn abort(&self, token: &Token) -> Result<(), BoxError>;
}

/// A [`Sink`] that is written with async code, a batch at a time, and has the same rules. See
/// [`Dataset::write_to_async`](crate::Dataset::write_to_async).
///
/// Write its methods as `async fn`. Each future is polled on one thread, so it need not be `Send`. While a task waits
/// for one, other tasks have its core. Cancelling the job drops the futures, except those of `commit` and `abort`.
///
/// ```
/// use tindra::services::{AsyncSink, Attempt, Token};
/// use tindra::{BoxError, Engine};
/// use tokio::sync::Mutex;
///
/// static TABLE: Mutex<Vec<u64>> = Mutex::const_new(Vec::new());
///
/// struct AppendToTable;
///
/// impl AsyncSink<u64> for AppendToTable {
///     type Writer = Vec<u64>;
///     type Prepared = Vec<u64>;
///
///     async fn open(&self, _: &Attempt) -> Result<Vec<u64>, BoxError> {
///         Ok(Vec::new())
///     }
///
///     async fn write(&self, staged: &mut Vec<u64>, records: Vec<u64>) -> Result<(), BoxError> {
///         Ok(staged.extend(records))
///     }
///
///     async fn prepare(&self, staged: Vec<u64>) -> Result<Vec<u64>, BoxError> {
///         Ok(staged)
///     }
///
///     async fn commit(&self, _: &Token, parts: Vec<Vec<u64>>) -> Result<(), BoxError> {
///         Ok(TABLE.lock().await.extend(parts.concat()))
///     }
///
///     async fn abort(&self, _: &Token) -> Result<(), BoxError> {
///         Ok(())
///     }
/// }
///
/// assert_eq!(Engine::new()?.range(0..3, 2).write_to_async(AppendToTable).wait()?, 3);
/// assert_eq!(*TABLE.blocking_lock(), [0, 1, 2]);
/// # Ok::<(), tindra::Error>(())
/// ```
pub trait AsyncSink<T>: Send + Sync + 'static {
    /// What one attempt writes through, such as a connection.
    type Writer;
    /// What `commit` needs to find an attempt's records. It may go to another process.
    type Prepared: Data;

    /// See [`Sink::begin`].
    fn begin(&self, token: &Token) -> impl Future<Output = Result<(), BoxError>> {
        let _ = token;
        async { Ok(()) }
    }

    /// See [`Sink::open`].
    fn open(&self, attempt: &Attempt) -> impl Future<Output = Result<Self::Writer, BoxError>>;

    /// Stages from 1 to 1,000 records. There are fewer if they are large.
    fn write(
        &self,
        writer: &mut Self::Writer,
        records: Vec<T>,
    ) -> impl Future<Output = Result<(), BoxError>>;

    /// See [`Sink::prepare`].
    fn prepare(
        &self,
        writer: Self::Writer,
    ) -> impl Future<Output = Result<Self::Prepared, BoxError>>;

    /// See [`Sink::commit`].
    fn commit(
        &self,
        token: &Token,
        parts: Vec<Self::Prepared>,
    ) -> impl Future<Output = Result<(), BoxError>>;

    /// See [`Sink::abort`].
    fn abort(&self, token: &Token) -> impl Future<Output = Result<(), BoxError>>;

    /// The most writers that the job has open at once in each process. The default is 8. If they take
    /// their connections from a pool, keep this below its size.
    fn open_at_once(&self) -> usize {
        8
    }
}

/// Tells one job's output from every other's, in any process and at any time. A durable job that is
/// resumed keeps its own.
///
/// It is 32 digits and lower-case letters, so it can be part of the name of a table or a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(String);

impl Token {
    /// That of a durable call's `effect`, or else a new one.
    pub(super) fn of(effect: Option<&Effect>) -> Self {
        Self(effect.map_or_else(|| unique_digest().to_string(), Effect::token))
    }

    /// The token as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One try at staging one partition.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(super) token: Token,
    pub(super) partition: usize,
    pub(super) number: u64,
}

impl Attempt {
    /// The token of the job.
    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Which partition it writes.
    pub fn partition(&self) -> usize {
        self.partition
    }

    /// A name that no other attempt of any job has: the token, `_` and a number.
    pub fn name(&self) -> String {
        format!("{}_{}", self.token, self.number)
    }
}
