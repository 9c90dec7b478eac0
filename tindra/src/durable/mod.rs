//! Jobs that survive a deploy or a kill, and compute only what has changed. They need only a folder,
//! and the feature `durable`.
//!
//! A durable job is written as a [plan](crate::Plans): a plain function from an engine and one argument to an
//! action. Its tasks keep their output in the *state folder*, and a task that finds its output there loads it
//! instead of computing it.
//!
//! ```
//! use tindra::{Action, Engine, Files, Plans};
//!
//! fn count_lines(engine: &Engine, files: Files) -> Action<u64> {
//!     engine.read_lines(files).count()
//! }
//!
//! # let scratch = tempfile::tempdir().unwrap();
//! # let folder = scratch.path().join("state");
//! let plans = Plans::new().queued("count lines", count_lines);
//! let engine = Engine::builder().state_dir(folder, plans).build()?; // unfinished queued jobs go on from here
//!
//! // Reads only the files that are new or have changed.
//! let lines = engine.durable(count_lines, Files::find("examples/data/*.txt")?).wait()?;
//!
//! // On disk once this returns, and known by its key from then on.
//! engine.enqueue("upload 7", count_lines, Files::from_bytes("upload", "one\ntwo\n")).wait()?;
//! assert_eq!(engine.ticket::<u64>("upload 7").result().wait()?, 2);
//! # Ok::<(), tindra::Error>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Resume a call by making it again, and reuse earlier work | [`Plans::named`](crate::Plans::named) and [`Engine::durable`](crate::Engine::durable) |
//! | Have a job start again by itself, and keep its outcome | `Plans::queued`, `Engine::enqueue` and `Engine::ticket` |
//! | Keep stored work through a deploy | [`Plans::version`](crate::Plans::version) |
//! | Reuse what came from a service | [`Dataset::version`](crate::Dataset::version) |
//! | See what was reused | [`JobStatus::reuse`](crate::status::JobStatus::reuse) |
//!
//! A plan's closures must depend only on its argument and its records: not on the clock, the
//! environment, statics or files that they open themselves. The manual's page on durable jobs has the rest.

#[cfg(feature = "durable")]
mod attempt;
#[cfg(feature = "durable")]
mod board;
#[cfg(feature = "durable")]
mod dispatcher;
#[cfg(feature = "durable")]
mod enqueue;
#[cfg(feature = "durable")]
mod key;
#[cfg(feature = "durable")]
mod launch;
#[cfg(feature = "durable")]
mod outcome;
#[cfg(feature = "durable")]
mod queue;
mod state_dir;
#[cfg(feature = "durable")]
mod ticket;
#[cfg(feature = "durable")]
mod turns;

pub use self::state_dir::StateDir;
#[cfg(feature = "durable")]
pub use self::{
    enqueue::Enqueue,
    launch::Queueable,
    queue::Reply,
    ticket::{Ticket, TicketState},
};
