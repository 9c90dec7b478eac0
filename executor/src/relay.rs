//! Runs work of all pools one piece at a time, on one thread. If a piece takes too long, another
//! thread goes on with the rest, so a stuck one holds nobody up for good.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tindra_scheduler_actor::STUCK_AFTER;

use crate::ThreadPool;
use crate::threads::guarded;

pub(crate) struct Relay {
    threads: ThreadPool,
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    /// When the present piece will have taken too long, which also tells it from every other.
    expiry: Option<Instant>,
    /// Whether a thread is ready to take over.
    has_standby: bool,
}

impl Relay {
    pub(crate) fn new(threads: &ThreadPool) -> Arc<Self> {
        Arc::new(Self {
            threads: threads.clone(),
            state: Mutex::default(),
            emptied: Condvar::new(),
        })
    }

    pub(crate) fn spawn(self: &Arc<Self>, work: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        state.queue.push_back(Box::new(work));
        self.call_standby(&mut state);
    }

    fn call_standby(self: &Arc<Self>, state: &mut MutexGuard<'_, State>) {
        if !state.queue.is_empty() && !mem::replace(&mut state.has_standby, true) {
            let this = Arc::clone(self);
            MutexGuard::unlocked(state, || self.threads.spawn(move || this.serve()));
        }
    }

    fn serve(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while let Some(expiry) = state.expiry.filter(|expiry| Instant::now() < *expiry) {
            self.emptied.wait_until(&mut state, expiry);
        }
        state.has_standby = false;
        while let Some(work) = state.queue.pop_front() {
            let own_expiry = *state.expiry.insert(Instant::now() + STUCK_AFTER);
            self.call_standby(&mut state);
            MutexGuard::unlocked(&mut state, || guarded(work));
            if state.expiry != Some(own_expiry) {
                return;
            }
        }
        state.expiry = None;
        self.emptied.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn the_rest_goes_on_in_order_past_a_piece_that_never_returns() {
        let relay = Relay::new(&ThreadPool::new("test", 0, usize::MAX, crate::DEFAULT_STACK_SIZE));
        let ((_unblock, blocked), (sender, done)) = (mpsc::channel::<()>(), mpsc::channel());
        relay.spawn(move || blocked.recv().unwrap_or(()));
        for piece in 0..3 {
            let sender = sender.clone();
            relay.spawn(move || sender.send((piece, thread::current().id())).unwrap());
        }
        let (pieces, threads): (Vec<_>, Vec<_>) = done.iter().take(3).unzip();
        assert_eq!((pieces, &threads), (vec![0, 1, 2], &vec![threads[0]; 3]));
    }
}
