//! A cluster whose workers are threads of this process. They share nothing but bytes with the
//! driver, so what works here works on a real one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::{io, mem};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_lineage::WorkerId;
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::transport::{BlockId, Cluster, ClusterEvent, Port};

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
    blocks: HashMap<BlockId, StoredBlock>,
    threads: Vec<JoinHandle<()>>,
    next_worker: u64,
}

struct StoredBlock {
    bytes: Bytes,
    holder: WorkerId,
    readers: HashSet<WorkerId>,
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
        state.blocks.retain(|_, block| block.holder != worker);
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
        state.announce(ClusterEvent::Joined {
            worker,
            host: format!("node-{worker}").into(),
            slots: 1,
        });
        Ok(())
    }
}

impl Cluster for InProcessCluster {
    fn send(&self, worker: WorkerId, message: Bytes) {
        self.state.lock().workers.get(&worker).map(|messages| messages.send(message));
    }

    fn share(&self, worker: WorkerId, blocks: Vec<BlockId>) {
        let mut state = self.state.lock();
        for id in blocks {
            state.blocks.get_mut(&id).map(|block| block.readers.insert(worker));
        }
    }

    fn release(&self, blocks: Vec<BlockId>) {
        let mut state = self.state.lock();
        blocks.iter().for_each(|id| drop(state.blocks.remove(id)));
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

    fn put(&self, block: BlockId, bytes: Bytes) -> io::Result<()> {
        self.while_member(|state| {
            drop(
                state.blocks.insert(
                    block,
                    StoredBlock { bytes, holder: self.worker, readers: HashSet::new() },
                ),
            )
        })
    }

    fn get(&self, blocks: &[BlockId]) -> io::Result<Vec<Option<Bytes>>> {
        self.while_member(|state| {
            let readable =
                |id| state.blocks.get(id).filter(|block| block.readers.contains(&self.worker));
            blocks.iter().map(|id| readable(id).map(|block| block.bytes.clone())).collect()
        })
    }
}
