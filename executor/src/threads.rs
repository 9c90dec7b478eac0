//! A pool that starts threads as they are needed, up to a limit, and retires the extra ones.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};
use std::{io, mem};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tindra_lineage::FailureKind;

use crate::catch_panic;
use crate::os_thread::{self, Core, OsThread};
use crate::vigil::Vigil;

/// How long an extra thread waits for work before it ends.
const LINGER: Duration = Duration::from_millis(500);
/// As much as a main thread has. Untouched pages cost nothing.
pub const DEFAULT_STACK_SIZE: usize = 8 << 20;

thread_local! {
    static IN_POOL: Cell<bool> = const { Cell::new(false) };
    static STACK_SIZE: Cell<usize> = const { Cell::new(DEFAULT_STACK_SIZE) };
}

/// What a thread does once it is out of work.
#[derive(PartialEq, Eq)]
pub(crate) enum Rest {
    Sleep,
    /// Its core is free, and more work is likely soon.
    StayAwake,
}

type LastStep = Box<dyn FnOnce() -> Rest>;
type Work = Box<dyn FnOnce() -> Option<LastStep> + Send>;

/// Runs closures. Cheap to clone. A panic in one is logged, and the thread goes on.
#[derive(Clone)]
pub struct ThreadPool(Arc<SharedPool>);

struct SharedPool {
    name: &'static str,
    kept: usize,
    limit: usize,
    stack_size: usize,
    state: Mutex<State>,
    thread_ended: Condvar,
    vigil: Vigil,
}

/// One of a pool's threads.
struct Member {
    thread: Thread,
    os: Arc<OsThread>,
    /// What it was woken for. Locked after the pool's state.
    given: Mutex<Option<Work>>,
}

#[derive(Default)]
struct State {
    /// Work for which no thread was idle.
    queue: VecDeque<Work>,
    /// The last to go idle is the first to be woken: its caches and allocator arena are warm.
    idle: Vec<Arc<Member>>,
    /// Demoted threads that are the pool's last. They get work only if the OS refuses another thread.
    reserves: Vec<Arc<Member>>,
    live: usize,
    /// How many of them have yet to look at the queue.
    starting: usize,
    handles: Vec<JoinHandle<()>>,
    alarm: Option<(Instant, Box<dyn FnOnce() + Send>)>,
    closed: bool,
}

impl ThreadPool {
    /// Makes a pool with no threads yet. [`spawn`](Self::spawn) starts no more than `limit`, and it
    /// keeps `kept` when idle.
    pub fn new(name: &'static str, kept: usize, limit: usize, stack_size: usize) -> Self {
        Self(Arc::new(SharedPool {
            name,
            kept,
            limit,
            stack_size,
            state: Mutex::default(),
            thread_ended: Condvar::new(),
            vigil: Vigil::default(),
        }))
    }

    /// Whether this thread belongs to a pool, and so must not wait for a job.
    pub fn owns_this_thread() -> bool {
        IN_POOL.get()
    }

    /// The size of this thread's stack if it belongs to a pool, and otherwise the default.
    pub fn stack_size_here() -> usize {
        STACK_SIZE.get()
    }

    /// Makes a thread of another pool count as one that must not wait for a job.
    pub(crate) fn adopt_this_thread() {
        IN_POOL.set(true);
    }

    /// Starts its first thread now, so that it has one even if the OS later refuses more.
    pub fn start(&self) -> io::Result<()> {
        self.0.start_thread(&mut self.0.state.lock())
    }

    /// Runs `work` on one of the pool's threads. If the OS refuses another, it waits for one of those.
    ///
    /// It runs even after [`shut_down`](Self::shut_down), on a thread that then ends, or else on this
    /// one, because a job's handle may depend on it.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let work = Box::new(|| {
            work();
            None
        });
        let mut state = self.0.state.lock();
        if let Some(member) = state.idle.pop() {
            return member.wake_for(work, state);
        }
        state.queue.push_back(work);
        self.0.grow(&mut state);
        state.wake_reserves();
        if state.live == 0
            && let Some(work) = state.queue.pop_back()
        {
            drop(state);
            guarded(work);
        }
    }

    /// Has `work` run once `time` has come and a thread is free, in place of any that was set before.
    /// No thread is taken up by waiting for it.
    pub(crate) fn set_alarm(&self, time: Instant, work: impl FnOnce() + Send + 'static) {
        let mut state = self.0.state.lock();
        state.alarm = Some((time, Box::new(work)));
        state.idle.iter().for_each(|idle| idle.thread.unpark());
        if state.live == 0 && !state.closed {
            self.0.grow(&mut state);
        }
    }

    /// Runs `work` now, starting on `core` if one is given, and then the brief step that it returns.
    /// The thread counts as idle during that step, so that more work that the step brings about does
    /// not start another thread.
    pub(crate) fn try_spawn_then<F: FnOnce() -> Rest + 'static>(
        &self,
        core: Option<Core>,
        work: impl FnOnce() -> F + Send + 'static,
    ) -> io::Result<()> {
        let mut state = self.0.state.lock();
        if let Some(member) = state.idle.pop() {
            core.inspect(|core| member.os.pin(*core));
            member.wake_for(Box::new(|| Some(Box::new(work()))), state);
            return Ok(());
        }
        if state.starting <= state.queue.len()
            && let Err(error) = self.0.start_thread(&mut state)
            && state.reserves.is_empty()
        {
            return Err(error);
        }
        state.wake_reserves();
        state.queue.push_back(Box::new(move || {
            core.inspect(|core| os_thread::current().pin(*core));
            os_thread::current().unpin();
            Some(Box::new(work()))
        }));
        Ok(())
    }

    /// Ends the threads once the queue is empty. Waits for them until `deadline`; those still in
    /// user code then end when it returns.
    pub fn shut_down(&self, deadline: Instant) {
        let mut state = self.0.state.lock();
        state.closed = true;
        state.idle.drain(..).for_each(|idle| idle.thread.unpark());
        state.wake_reserves();
        let wait =
            self.0.thread_ended.wait_while_until(&mut state, |state| state.live > 0, deadline);
        if !wait.timed_out() {
            let handles = mem::take(&mut state.handles);
            drop(state);
            handles.into_iter().for_each(|handle| drop(handle.join()));
        }
    }
}

impl State {
    fn wake_reserves(&mut self) {
        self.reserves.drain(..).for_each(|reserve| reserve.thread.unpark());
    }
}

impl Member {
    fn wake_for(&self, work: Work, state: MutexGuard<'_, State>) {
        *self.given.lock() = Some(work);
        drop(state);
        self.thread.unpark();
    }
}

impl SharedPool {
    /// Starts one thread at a time, each of which starts the next if it is still needed. A burst of
    /// brief work is then done before many have started.
    fn grow(self: &Arc<Self>, state: &mut State) {
        if state.starting == 0
            && state.live < self.limit
            && let Err(error) = self.start_thread(state)
        {
            tracing::warn!(%error, "could not start another thread");
        }
    }

    fn start_thread(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let this = Arc::clone(self);
        let builder = thread::Builder::new().name(self.name.into()).stack_size(self.stack_size);
        let inherits_demotion = os_thread::current().is_demoted();
        let handle = builder.spawn(move || {
            if inherits_demotion {
                os_thread::current().demote();
            }
            this.serve();
        })?;
        state.live += 1;
        state.starting += 1;
        state.handles.retain(|handle| !handle.is_finished());
        state.handles.push(handle);
        Ok(())
    }

    fn serve(self: &Arc<Self>) {
        IN_POOL.set(true);
        STACK_SIZE.set(self.stack_size);
        let (thread, os) = (thread::current(), os_thread::current());
        let me = Arc::new(Member { thread, os, given: Mutex::default() });
        let mut state = self.state.lock();
        state.starting -= 1;
        if state.queue.len() > 1 {
            self.grow(&mut state);
        }
        let mut last_step = None;
        // Alarms do not reset it, or frequent ones would keep the extra threads alive.
        let mut idle_since = None;
        loop {
            if let Some((_, work)) = state.alarm.take_if(|(time, _)| *time <= Instant::now()) {
                MutexGuard::unlocked(&mut state, || {
                    last_step.take().map(guarded);
                    guarded(work)
                });
            }
            let leaves_it_to_others = me.os.is_demoted() && state.starting >= state.queue.len();
            if let Some(work) = state.queue.pop_front_if(|_| !leaves_it_to_others) {
                idle_since = None;
                last_step = MutexGuard::unlocked(&mut state, || {
                    last_step.take().map(guarded);
                    guarded(work).flatten()
                });
                continue;
            }
            if me.os.is_demoted() {
                if let Some(step) = last_step.take() {
                    MutexGuard::unlocked(&mut state, || guarded(step));
                } else if state.closed || state.live > self.kept {
                    break;
                } else {
                    state.reserves.push(Arc::clone(&me));
                    MutexGuard::unlocked(&mut state, thread::park);
                    state.reserves.retain(|reserve| !Arc::ptr_eq(reserve, &me));
                }
                continue;
            }
            let (closed, extra) = (state.closed, state.live > self.kept);
            state.idle.push(Arc::clone(&me));
            let now = Instant::now();
            let since = *idle_since.get_or_insert(now);
            let until_retirement = extra.then(|| (since + LINGER).saturating_duration_since(now));
            let until_alarm = state.alarm.as_ref().map(|(time, _)| *time - now);
            MutexGuard::unlocked(&mut state, || {
                if last_step.take().and_then(guarded) == Some(Rest::StayAwake) {
                    self.vigil.keep_until(|| me.given.lock().is_some());
                }
                match until_retirement.into_iter().chain(until_alarm).min() {
                    _ if closed => {}
                    Some(timeout) => thread::park_timeout(timeout),
                    None => thread::park(),
                }
            });
            let given = me.given.lock().take();
            if let Some(work) = given {
                idle_since = None;
                last_step = MutexGuard::unlocked(&mut state, || {
                    me.os.unpin();
                    guarded(work).flatten()
                });
                continue;
            }
            state.idle.retain(|idle| !Arc::ptr_eq(idle, &me));
            let retires = state.closed || (state.live > self.kept && since.elapsed() >= LINGER);
            if retires && state.queue.is_empty() {
                break;
            }
        }
        state.live -= 1;
        self.thread_ended.notify_all();
    }
}

pub(crate) fn guarded<R>(work: impl FnOnce() -> R) -> Option<R> {
    let result = catch_panic(FailureKind::Internal, work);
    result
        .inspect_err(|failure| tracing::error!(message = failure.message, "background work failed"))
        .ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn ring_often(pool: ThreadPool) {
        pool.clone().set_alarm(Instant::now() + LINGER / 50, || ring_often(pool));
    }

    #[test]
    fn extra_threads_retire_although_alarms_keep_ringing() {
        let (pool, all_started) =
            (ThreadPool::new("test", 1, 3, DEFAULT_STACK_SIZE), Arc::new(Barrier::new(4)));
        for _ in 0..3 {
            let all_started = Arc::clone(&all_started);
            pool.spawn(move || {
                all_started.wait();
            });
        }
        all_started.wait();
        ring_often(pool.clone());
        let (mut state, patience) = (pool.0.state.lock(), Duration::from_secs(10));
        pool.0.thread_ended.wait_while_for(&mut state, |state| state.live > 1, patience);
        assert_eq!(state.live, 1);
        drop(state);
        pool.shut_down(Instant::now() + patience);
    }
}
