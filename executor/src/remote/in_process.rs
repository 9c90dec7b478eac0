//! A cluster whose workers are threads of this process. They share nothing but bytes with the
//! driver, so what works here works on a real one.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::{io, mem};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_lineage::{ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::transport::{Address, Cluster, ClusterEvent, Member, MemoryShare, Port, Slice, Wanted};

type Serve = dyn Fn(Arc<dyn Port>) + Send + Sync;

/// A cluster for tests, of one-slot workers on hosts of their own.
pub struct InProcessCluster {
    serve: Arc<Serve>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Events go through one thread, in order, as a real cluster's do. `None` after shutdown.
    events: Option<mpsc::Sender<ClusterEvent>>,
    workers: BTreeMap<WorkerId, mpsc::Sender<Bytes>>,
    outputs: BTreeMap<(ShuffleId, TaskId), Output>,
    threads: Vec<JoinHandle<()>>,
    next_worker: u64,
}

struct Output {
    slices: Arc<[Slice]>,
    writer: WorkerId,
}

impl State {
    fn announce(&self, event: ClusterEvent) {
        self.events.as_ref().map(|events| events.send(event));
    }
}

impl InProcessCluster {
    /// Starts `workers` threads that each call `serve`. `on_event` has heard of them on return.
    pub fn start(
        workers: usize,
        serve: impl Fn(Arc<dyn Port>) + Send + Sync + 'static,
        on_event: impl Fn(ClusterEvent) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let (sender, events) = mpsc::channel();
        let state = Mutex::new(State { events: Some(sender), ..State::default() });
        let cluster = Arc::new(Self { serve: Arc::new(serve), state });
        (0..workers).try_for_each(|_| cluster.add_worker())?;
        events.try_iter().for_each(&on_event);
        let thread = thread::Builder::new()
            .name("tindra-cluster".into())
            .spawn(move || events.iter().for_each(on_event))?;
        cluster.state.lock().threads.push(thread);
        Ok(cluster)
    }

    /// Removes the oldest worker with all that it holds, and starts another.
    pub fn replace_worker(self: &Arc<Self>) -> io::Result<()> {
        let mut state = self.state.lock();
        let Some((worker, _)) = state.workers.pop_first() else {
            return Ok(());
        };
        state.outputs.retain(|_, output| output.writer != worker);
        state.announce(ClusterEvent::Lost(worker, WorkerLoss::Removed, "a test removed it".into()));
        drop(state);
        self.add_worker()
    }

    fn add_worker(self: &Arc<Self>) -> io::Result<()> {
        let mut state = self.state.lock();
        let worker = WorkerId(state.next_worker);
        state.next_worker += 1;
        let (sender, messages) = mpsc::channel();
        let port = Arc::new(ThreadPort {
            worker,
            messages: Mutex::new(messages),
            cluster: Arc::downgrade(self),
        });
        let serve = Arc::clone(&self.serve);
        state.threads.retain(|thread| !thread.is_finished());
        state
            .threads
            .push(thread::Builder::new().name("tindra-node".into()).spawn(move || serve(port))?);
        state.workers.insert(worker, sender);
        let host: Arc<str> = format!("node-{worker}").into();
        let store = Address(Arc::clone(&host));
        let member = Member { host, slots: 1, store, memory: MemoryShare::ALL };
        state.announce(ClusterEvent::Joined(worker, member));
        Ok(())
    }
}

impl Cluster for InProcessCluster {
    fn send(&self, worker: WorkerId, message: Bytes) {
        self.state.lock().workers.get(&worker).map(|messages| messages.send(message));
    }

    fn release(&self, shuffle: ShuffleId, tasks: Option<&[TaskId]>) {
        let outputs = &mut self.state.lock().outputs;
        let all = (shuffle, TaskId(0))..=(shuffle, TaskId(u64::MAX));
        match tasks {
            Some(tasks) => tasks.iter().for_each(|task| drop(outputs.remove(&(shuffle, *task)))),
            None => outputs.extract_if(all, |_, _| true).for_each(drop),
        }
    }

    fn shut_down(&self) {
        let mut state = mem::take(&mut *self.state.lock());
        let threads = mem::take(&mut state.threads);
        // Closing the channels is what ends the threads.
        drop(state);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

struct ThreadPort {
    worker: WorkerId,
    messages: Mutex<mpsc::Receiver<Bytes>>,
    cluster: Weak<InProcessCluster>,
}

impl ThreadPort {
    /// A worker that has been removed can do nothing more.
    fn while_member<R>(&self, act: impl FnOnce(&mut State) -> R) -> io::Result<R> {
        let cluster = self.cluster.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut state = cluster.state.lock();
        if state.workers.contains_key(&self.worker) {
            Ok(act(&mut state))
        } else {
            Err(io::ErrorKind::BrokenPipe.into())
        }
    }
}

impl Port for ThreadPort {
    fn receive(&self) -> Option<Bytes> {
        self.messages.lock().recv().ok()
    }

    fn send(&self, message: Bytes) -> io::Result<()> {
        self.while_member(|state| state.announce(ClusterEvent::Message(self.worker, message)))
    }

    fn put(
        &self,
        shuffle: ShuffleId,
        task: TaskId,
        slices: &mut dyn Iterator<Item = Slice>,
    ) -> io::Result<()> {
        let output = Output { slices: slices.collect(), writer: self.worker };
        self.while_member(|state| drop(state.outputs.insert((shuffle, task), output)))
    }

    fn get(&self, wanted: &Wanted, take: &mut dyn FnMut(usize, Option<Bytes>)) -> io::Result<()> {
        let is_wanted = |Slice { buckets, .. }: &&Slice| {
            *buckets.start() < wanted.buckets.end && wanted.buckets.start <= *buckets.end()
        };
        for (at, task) in wanted.tasks.iter().enumerate() {
            let stored = self.while_member(|state| {
                state.outputs.get(&(wanted.shuffle, *task)).map(|it| Arc::clone(&it.slices))
            })?;
            let Some(slices) = stored else {
                take(at, None);
                continue;
            };
            for in_order in slices.chunk_by(|a, b| b.follows(&a.buckets)) {
                let slices = in_order.iter().filter(is_wanted);
                let parts: Vec<&[u8]> = slices.flat_map(|it| [&it.head[..], &it.body]).collect();
                if !parts.is_empty() {
                    take(at, Some(parts.concat().into()));
                }
            }
        }
        Ok(())
    }
}
