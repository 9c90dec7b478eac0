//! A named event loop on an actix actor, in an actix `System` and thread of its own.
//!
//! It adds the contract that actix alone does not give:
//!
//! - [`Handler::on_start`] precedes every event, and [`Handler::on_stop`] runs exactly once, after
//!   the last.
//! - An error or panic in [`Handler::on_receive`] goes to [`Handler::on_error`], and the loop goes on.
//! - Posting never waits for the handler, and says when the loop is closed.
//! - Stopping drops the queued events, and works from any thread or from the handler.
//!
//! ```
//! use std::{convert::Infallible, sync::mpsc};
//! use tindra_eventloop::{EventLoop, Handler, Poster};
//!
//! struct Doubler(mpsc::Sender<u32>);
//!
//! impl Handler for Doubler {
//!     type Event = u32;
//!     type Error = Infallible;
//!
//!     fn on_receive(&mut self, n: u32, _: &Poster<u32>) -> Result<(), Infallible> {
//!         self.0.send(2 * n).ok();
//!         Ok(())
//!     }
//! }
//!
//! let (doubled, answers) = mpsc::channel();
//! let doubler = EventLoop::new("doubler", Doubler(doubled));
//! doubler.post(21)?;
//! doubler.start()?;
//! assert_eq!(answers.recv()?, 42);
//! doubler.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The queue has no bound. Leave actix's `mailbox_assert` feature off: it panics on a busy mailbox.

mod actor;
mod event_loop;
mod handler;

pub use event_loop::{Closed, EventLoop, Poster, StartError};
pub use handler::{Fault, Handler};
