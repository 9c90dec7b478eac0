//! Calling services and databases from a job: async maps, sources and sinks.
//!
//! ```
//! use std::time::Duration;
//!
//! # async fn locate(order: u64) -> Result<String, std::io::Error> { Ok(format!("place {order}")) }
//! let engine = tindra::Engine::new()?;
//! let geocoder = engine.limit().concurrency(64).per_second(500);
//! let calls = geocoder.calls().timeout(Duration::from_secs(5)).max_attempts(4);
//! let places = engine.range(0..3, 2).try_map_async(calls, |order| locate(order));
//! assert_eq!(places.collect().wait()?, ["place 0", "place 1", "place 2"]);
//! # Ok::<(), tindra::Error>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Call a service for each record | [`Dataset::try_map_async`](crate::Dataset::try_map_async), with a [`Limit`] or [`Calls`] |
//! | Read from one | [`Source`] or [`AsyncSource`] |
//! | Write to one, all or nothing | [`Sink`] or [`AsyncSink`] |
//! | Reach a client from a plan | [`Resource`] |
//!
//! tokio's clients work in all the futures. While a task waits for one, other tasks have its core.
//!
//! An action makes each call once, unless a task fails or its output is lost, or
//! [speculation](crate::EngineBuilder::speculation) copies a task that uses only blocking code. A sort,
//! `partition_by_range`, `zip_with_index` and `cartesian` read their input more than once, so they first
//! have the answers kept, as a checkpoint is. A dataset that you use twice calls twice, unless it is
//! [cached](crate::Dataset::cache).

mod calls;
mod failure;
mod flight;
mod limit;
mod map;
mod resource;
mod sink;
mod source;
mod transaction;
mod window;
mod write;

pub use self::calls::{Calls, Retry};
pub use self::failure::FailedCall;
pub use self::limit::Limit;
pub use self::resource::Resource;
pub(crate) use self::resource::provider;
pub use self::sink::{AsyncSink, Attempt, Sink, Token};
pub use self::source::{AsyncSource, Source};
