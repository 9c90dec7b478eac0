//! Each reader's own bounded queue of events, and the stream over it.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;
use parking_lot::Mutex;
use tindra_scheduler_actor::Time;

use super::event::{self, Event, EventKind, Happening};
use super::monitor::{Epoch, Monitor};

/// An empty queue keeps room for this many events, and gives back what a burst took beyond that.
const IDLE_ROOM: usize = 1024;

pub(super) struct Queue {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    events: VecDeque<Event>,
    dropped: u64,
    closed: bool,
    waker: Option<Waker>,
}

impl Queue {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default() }
    }

    /// Queues what there is room for, and returns how many events were dropped.
    pub(super) fn offer(&self, at: Time, happening: &Happening<'_>, epoch: Epoch) -> u64 {
        let mut state = self.state.lock();
        let room = self.capacity.saturating_sub(state.events.len());
        let dropped = match happening {
            Happening::Event(kind) if room > 0 || matches!(kind, EventKind::JobEnded { .. }) => {
                state.events.push_back(Event { time: epoch.at(at), kind: kind.clone() });
                0
            }
            Happening::Event(_) => 1,
            Happening::RunEnded(run) => {
                state.events.extend(event::run_events(run, epoch).take(room));
                event::count_run_events(run).saturating_sub(room) as u64
            }
        };
        state.dropped += dropped;
        dropped
    }

    pub(super) fn is_open(&self) -> bool {
        !self.state.lock().closed
    }

    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.wake();
    }

    pub(super) fn wake(&self) {
        let waker = self.state.lock().waker.take();
        waker.into_iter().for_each(Waker::wake);
    }

    fn pop(&self) -> Option<Event> {
        let mut state = self.state.lock();
        if state.events.is_empty() {
            state.events.shrink_to(IDLE_ROOM);
        }
        state.events.pop_front()
    }
}

/// A stream of an engine's events, from [`Engine::events`](crate::Engine::events).
///
/// It has its own bounded queue, so a slow reader never slows a job. While the queue is full, events
/// are dropped and counted, except [`EventKind::JobEnded`]. The stream ends when the engine shuts down.
pub struct Events {
    queue: Arc<Queue>,
    monitor: Weak<Monitor>,
}

impl Events {
    pub(super) fn new(queue: Arc<Queue>, monitor: Weak<Monitor>) -> Self {
        Self { queue, monitor }
    }

    /// Returns the next event if it has happened already. Never waits for one.
    ///
    /// Once a job's handle has resolved, its events up to its end are all here.
    ///
    /// ```
    /// use tindra::status::EventKind;
    ///
    /// # let engine = tindra::Engine::new()?;
    /// let mut events = engine.events();
    /// engine.range(0..10, 2).count().wait()?;
    /// let mut so_far = std::iter::from_fn(|| events.try_next());
    /// assert!(so_far.any(|event| matches!(event.kind(), EventKind::JobEnded { .. })));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn try_next(&mut self) -> Option<Event> {
        self.queue.pop().or_else(|| {
            self.catch_up();
            self.queue.pop()
        })
    }

    /// How many events this stream has missed because its queue was full.
    pub fn dropped(&self) -> u64 {
        self.catch_up();
        self.queue.state.lock().dropped
    }

    /// Another handle to the same queue.
    pub(super) fn share(&self) -> Self {
        Self::new(Arc::clone(&self.queue), self.monitor.clone())
    }

    /// Ends the stream after the events so far.
    pub(super) fn close(&self) {
        self.catch_up();
        self.queue.close();
    }

    fn catch_up(&self) {
        if let Some(monitor) = self.monitor.upgrade() {
            monitor.fold();
        }
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        if let Some(event) = self.try_next() {
            return Poll::Ready(Some(event));
        }
        let monitor = self.monitor.upgrade();
        let mut state = self.queue.state.lock();
        // Another thread may have folded since.
        match (state.events.pop_front(), monitor) {
            (None, Some(monitor)) if !state.closed => {
                state.waker = Some(context.waker().clone());
                drop(state);
                monitor.await_notice();
                Poll::Pending
            }
            (event, _) => Poll::Ready(event),
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("capacity", &self.queue.capacity).finish_non_exhaustive()
    }
}
