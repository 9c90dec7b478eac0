//! The driver's end: commands go to the bridge, and its frames come back as events.

use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tindra_executor::transport::{Cluster, ClusterEvent, MemoryShare};
use tindra_lineage::{ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::bridge::{self, Bridge, BridgeInput, Commands};
use crate::frame::{self, Frame, Pieces};
use crate::{Options, worker};

/// How long Python may take to import Ray and join the cluster.
const START_SECONDS: u32 = 60;
/// Losing the head ends everything, so it may be silent for this many times as long as a node.
const HEAD_PATIENCE: u32 = 3;
const SHUT_DOWN_PATIENCE: Duration = Duration::from_secs(10);

/// Why there is no cluster to use, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

/// Joins the Ray cluster whose head is at `address` (`HOST:PORT`), and starts this same program as
/// its workers. Blocks until those that there is room for have joined.
///
/// | Variable | Meaning |
/// | --- | --- |
/// | `TINDRA_PYTHON` | The interpreter that has Ray; `python3` by default |
/// | `TINDRA_WORKER_ARGS` | The workers' arguments, split at white space; none by default |
/// | `TINDRA_SILENCE_SECONDS` | How long a node or a worker may be silent; 8 by default |
/// | `TINDRA_OWN_PORTS` | With `0`, messages and map outputs cross only Ray's connections |
///
/// # Errors
///
/// If Python, Ray or the cluster is missing, the token is refused, no node can run this program,
/// or this process is itself a worker.
pub fn connect(address: &str, options: &Options) -> Result<Connection, ConnectError> {
    worker::check_may_drive().map_err(ConnectError)?;
    let (inputs, received) = mpsc::channel();
    let bridge = Bridge::start(address, options, inputs.clone()).map_err(ConnectError)?;
    let mut listener = Listener::new(bridge, received);
    let mut early = Vec::new();
    loop {
        match listener.next() {
            Ok(News::Event(event)) => early.push(event),
            Ok(News::Beat) => {}
            Ok(News::Ready(memory)) => return Ok(Connection { listener, inputs, early, memory }),
            Err(Ending::Failed(why)) => return Err(ConnectError(why)),
            Err(Ending::Asked | Ending::Vanished) => {
                return Err(ConnectError(format!(
                    "the bridge to Ray did not start: {}; set TINDRA_PYTHON to a Python that has \
                     the cluster's version of Ray",
                    listener.bridge.end()
                )));
            }
        }
    }
}

/// A cluster that nobody listens to yet.
pub struct Connection {
    listener: Listener,
    inputs: Sender<BridgeInput>,
    early: Vec<ClusterEvent>,
    memory: MemoryShare,
}

impl Connection {
    /// The driver's part of its node's memory.
    pub fn memory(&self) -> MemoryShare {
        self.memory
    }

    /// Tells `on_event` of the workers that have joined, and from then on of all that happens.
    /// `is_busy` is asked every second whether workers are wanted. Dropping the cluster shuts it down.
    ///
    /// # Errors
    ///
    /// If no thread can be started.
    pub fn listen(
        self,
        on_event: impl Fn(ClusterEvent) + Send + 'static,
        is_busy: impl Fn() -> bool + Send + 'static,
    ) -> Result<impl Cluster + 'static, ConnectError> {
        let Self { listener, inputs, early, .. } = self;
        early.into_iter().for_each(&on_event);
        let commands = listener.bridge.commands.clone();
        let listener = bridge::spawn("tindra-ray", move || listener.run(&on_event, &is_busy));
        Ok(RayCluster { commands, inputs, listener: listener.map_err(ConnectError)? })
    }
}

struct RayCluster {
    commands: Commands,
    inputs: Sender<BridgeInput>,
    listener: JoinHandle<()>,
}

fn command(commands: &Commands, kind: u8, subject: u64, payload: Bytes) {
    // If the bridge has gone, `Broken` says so.
    let _ = commands.send(Some(Frame { kind, subject, payload }));
}

impl Cluster for RayCluster {
    fn send(&self, worker: WorkerId, message: Bytes) {
        command(&self.commands, frame::MESSAGE, worker.0, message);
    }

    fn release(&self, shuffle: ShuffleId, tasks: Option<&[TaskId]>) {
        let Some(tasks) = tasks else {
            return command(&self.commands, frame::RELEASE, shuffle.0, Bytes::new());
        };
        for tasks in tasks.chunks(frame::MOST_BYTES / size_of::<TaskId>()) {
            let ids = tasks.iter().flat_map(|task| task.0.to_le_bytes()).collect();
            command(&self.commands, frame::RELEASE, shuffle.0, ids);
        }
    }

    fn shut_down(&self) {
        let _ = self.inputs.send(BridgeInput::Stop);
        let _ = self.commands.send(None);
        if thread::current().id() != self.listener.thread().id() {
            bridge::wait_until(SHUT_DOWN_PATIENCE, || self.listener.is_finished());
        }
    }
}

impl Drop for RayCluster {
    fn drop(&mut self) {
        self.shut_down();
    }
}

enum News {
    Event(ClusterEvent),
    /// The bridge and Ray's head are alive.
    Beat,
    /// The first workers have joined, and the driver may use so much memory.
    Ready(MemoryShare),
}

/// Why there is no more news.
enum Ending {
    Asked,
    Failed(String),
    Vanished,
}

struct Listener {
    bridge: Bridge,
    inputs: Receiver<BridgeInput>,
    unfinished: HashMap<WorkerId, Pieces>,
    /// Counting waits, not reading a clock, keeps a pause of this process from counting.
    silent_seconds: u32,
    silence_limit: u32,
}

impl Listener {
    fn new(bridge: Bridge, inputs: Receiver<BridgeInput>) -> Self {
        let silence_limit = bridge.silence_seconds.saturating_mul(HEAD_PATIENCE).max(START_SECONDS);
        Self { bridge, inputs, unfinished: HashMap::new(), silent_seconds: 0, silence_limit }
    }

    fn run(mut self, on_event: &dyn Fn(ClusterEvent), is_busy: &dyn Fn() -> bool) {
        let ending = loop {
            match self.next() {
                Ok(News::Event(event)) => on_event(event),
                Ok(News::Beat) => {
                    command(&self.bridge.commands, frame::ACTIVITY, is_busy().into(), Bytes::new())
                }
                Ok(News::Ready(_)) => {}
                Err(ending) => break ending,
            }
        };
        let exit = self.bridge.end();
        on_event(ClusterEvent::Broken(match ending {
            Ending::Asked => return,
            Ending::Failed(why) => why,
            Ending::Vanished => {
                format!("the bridge to Ray stopped: {exit}; check that Ray still runs on this node")
            }
        }));
    }

    fn next(&mut self) -> Result<News, Ending> {
        while self.silent_seconds < self.silence_limit {
            match self.inputs.recv_timeout(Duration::from_secs(1)) {
                Ok(BridgeInput::Frame(frame)) => {
                    if let Some(news) = self.on_frame(frame)? {
                        return Ok(news);
                    }
                }
                Ok(BridgeInput::Stop) => return Err(Ending::Asked),
                Ok(BridgeInput::Ended(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(unreadable(&error));
                }
                Ok(BridgeInput::Ended(_)) | Err(RecvTimeoutError::Disconnected) => {
                    return Err(Ending::Vanished);
                }
                Err(RecvTimeoutError::Timeout) => self.silent_seconds += 1,
            }
        }
        let limit = self.silence_limit;
        Err(Ending::Failed(format!(
            "Ray's head was silent for {limit} s; check it with `ray status`"
        )))
    }

    fn on_frame(&mut self, frame: Frame) -> Result<Option<News>, Ending> {
        let worker = WorkerId(frame.subject);
        let mut lost = |loss| {
            self.unfinished.remove(&worker);
            ClusterEvent::Lost(worker, loss, frame.text())
        };
        let event = match frame.kind {
            frame::CRASHED => Some(lost(WorkerLoss::Crashed)),
            frame::REMOVED => Some(lost(WorkerLoss::Removed)),
            frame::JOINED => Some(ClusterEvent::Joined(worker, parse(&frame)?)),
            frame::MESSAGE | frame::MORE => {
                let whole = self.unfinished.entry(worker).or_default().add(frame);
                whole.map(|whole| ClusterEvent::Message(worker, whole.payload))
            }
            frame::WARNING => {
                tracing::warn!("{}", frame.text());
                None
            }
            // Only a beat shows that the head is alive: nodes talk on without it.
            frame::BEAT => {
                self.silent_seconds = 0;
                self.silence_limit = self.bridge.silence_seconds.saturating_mul(HEAD_PATIENCE);
                return Ok(Some(News::Beat));
            }
            frame::READY => return Ok(Some(News::Ready(parse(&frame)?))),
            frame::FAILED => return Err(Ending::Failed(frame.text())),
            kind => return Err(unreadable(&format!("no frame is of kind {kind}"))),
        };
        Ok(event.map(News::Event))
    }
}

fn parse<T: DeserializeOwned>(frame: &Frame) -> Result<T, Ending> {
    serde_json::from_slice(&frame.payload).map_err(|error| unreadable(&error))
}

fn unreadable(error: &dyn std::fmt::Display) -> Ending {
    Ending::Failed(format!(
        "the bridge to Ray wrote what cannot be read ({error}); set TINDRA_PYTHON to a plain \
         interpreter, which prints nothing of its own"
    ))
}
