//! Listeners: callbacks that each read a stream of events on a thread of their own.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;
use std::{io, thread};

use futures_util::StreamExt;

use super::event::Event;
use super::monitor::Monitor;
use super::queue::Events;

/// How long a thread that has caught up lets events gather, so that it is not woken for each.
const GATHER: Duration = Duration::from_millis(1);

/// A callback given to [`Engine::on_event`](crate::Engine::on_event).
///
/// Dropping this leaves the callback in place until the engine shuts down.
#[derive(Debug)]
pub struct Listener(Events);

impl Listener {
    pub(crate) fn start(
        monitor: &Monitor,
        mut events: Events,
        mut callback: impl FnMut(&Event) + Send + 'static,
    ) -> io::Result<Self> {
        let listener = Self(events.share());
        monitor.spawn_consumer("tindra-listener", move || {
            while let Some(event) = events.try_next().or_else(|| wait_for_event(&mut events)) {
                if panic::catch_unwind(AssertUnwindSafe(|| callback(&event))).is_err() {
                    tracing::warn!("an event listener panicked; it will still get later events");
                }
            }
        })?;
        Ok(listener)
    }

    /// How many events the callback has missed by being too slow.
    pub fn dropped(&self) -> u64 {
        self.0.dropped()
    }

    /// Removes the callback once it has had the events so far. Does not wait for that.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let (sender, heard) = std::sync::mpsc::channel();
    /// let listener = engine.on_event(move |event| _ = sender.send(event.clone()))?;
    /// engine.range(0..10, 2).count().wait()?;
    /// listener.stop();
    /// assert!(heard.iter().count() > 0); // it ends, since the callback is dropped with its sender
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn stop(self) {
        self.0.close();
    }
}

/// Blocks until there is an event, or the stream has ended.
pub(super) fn wait_for_event(events: &mut Events) -> Option<Event> {
    thread::sleep(GATHER);
    pollster::block_on(events.next())
}
