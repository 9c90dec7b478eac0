//! The driver's end: commands go to the bridge, and its frames come back as events.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tindra_executor::transport::{BlockId, Cluster, ClusterEvent};
use tindra_lineage::WorkerId;
use tindra_scheduler_actor::backend::WorkerLoss;

use crate::bridge::{self, Bridge, Commands, Input};
use crate::frame::{self, Frame};
use crate::port;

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
/// a worker on each node that has CPUs.
///
/// Blocks until `on_event` has been told of the workers of the nodes now present. Dropping the
/// cluster shuts it down.
///
/// | Variable | Meaning |
/// | --- | --- |
/// | `TINDRA_PYTHON` | The interpreter that has Ray; `python3` by default |
/// | `TINDRA_WORKER_ARGS` | The workers' arguments, split at white space; none by default |
/// | `TINDRA_SILENCE_SECONDS` | How long a node or a worker may be silent; 8 by default |
///
/// # Errors
///
/// If Python, Ray or the cluster is missing, the token is refused, no node can run this program,
/// or this process is itself a worker.
pub fn connect(
    address: &str,
    on_event: impl Fn(ClusterEvent) + Send + Sync + 'static,
) -> Result<impl Cluster + 'static, ConnectError> {
    RayCluster::connect(address, Box::new(on_event)).map_err(ConnectError)
}

type OnEvent = Box<dyn Fn(ClusterEvent) + Send>;

struct RayCluster {
    commands: Commands,
    inputs: Sender<Input>,
    listener: JoinHandle<()>,
}

impl RayCluster {
    fn connect(address: &str, on_event: OnEvent) -> Result<Self, String> {
        if port::refuse_to_drive() {
            return Err("a Ray worker cannot start a driver of its own".into());
        }
        let (inputs, received) = mpsc::channel();
        let bridge = Bridge::start(address, inputs.clone())?;
        let commands = bridge.commands.clone();
        let (connected, outcome) = mpsc::channel();
        let listener = Listener { on_event, connected: Some(connected) };
        let listener = bridge::spawn("tindra-ray", move || listener.run(bridge, &received))?;
        let cluster = Self { commands, inputs, listener };
        outcome.recv().map_err(|_| "the handler of cluster events panicked")??;
        Ok(cluster)
    }

    fn command(&self, kind: u8, worker: u64, payload: Bytes) {
        // If the bridge has gone, `Broken` says so.
        let _ = self.commands.send(Some(Frame { kind, worker, payload }));
    }
}

impl Cluster for RayCluster {
    fn send(&self, worker: WorkerId, message: Bytes) {
        self.command(frame::MESSAGE, worker.0, message);
    }

    fn share(&self, worker: WorkerId, blocks: Vec<BlockId>) {
        self.command(frame::SHARE, worker.0, frame::block_ids(&blocks));
    }

    fn release(&self, blocks: Vec<BlockId>) {
        self.command(frame::RELEASE, 0, frame::block_ids(&blocks));
    }

    fn shut_down(&self) {
        let _ = self.inputs.send(Input::Stop);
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

/// Why the listener stopped listening.
enum Ending {
    Asked,
    Failed(String),
    Vanished,
}

struct Listener {
    on_event: OnEvent,
    /// Where `connect` waits, until it has its answer.
    connected: Option<Sender<Result<(), String>>>,
}

impl Listener {
    fn run(mut self, bridge: Bridge, inputs: &Receiver<Input>) {
        let ending = self.listen(inputs, bridge.silence_seconds.saturating_mul(HEAD_PATIENCE));
        let exit = bridge.end();
        let why = match ending {
            Ending::Asked => return,
            Ending::Failed(why) => why,
            Ending::Vanished if self.connected.is_some() => format!(
                "the bridge to Ray did not start: {exit}; set TINDRA_PYTHON to a Python that has \
                 the cluster's version of Ray"
            ),
            Ending::Vanished => {
                format!("the bridge to Ray stopped: {exit}; check that Ray still runs on this node")
            }
        };
        match self.connected {
            Some(connected) => drop(connected.send(Err(why))),
            None => (self.on_event)(ClusterEvent::Broken(why)),
        }
    }

    fn listen(&mut self, inputs: &Receiver<Input>, silence_limit: u32) -> Ending {
        // Counting waits, not reading a clock, keeps a pause of this process from counting.
        let (mut silent_seconds, mut limit) = (0, START_SECONDS.max(silence_limit));
        while silent_seconds < limit {
            match inputs.recv_timeout(Duration::from_secs(1)) {
                Ok(Input::Frame(frame)) if frame.kind == frame::FAILED => {
                    return Ending::Failed(frame.text());
                }
                // Only a beat shows that the head is alive: nodes talk on without it.
                Ok(Input::Frame(frame)) if frame.kind == frame::BEAT => {
                    (silent_seconds, limit) = (0, silence_limit);
                }
                Ok(Input::Frame(frame)) => self.on_frame(frame),
                Ok(Input::Stop) => return Ending::Asked,
                Ok(Input::Ended) | Err(RecvTimeoutError::Disconnected) => return Ending::Vanished,
                Err(RecvTimeoutError::Timeout) => silent_seconds += 1,
            }
        }
        Ending::Failed(format!("Ray's head was silent for {limit} s; check it with `ray status`"))
    }

    fn on_frame(&mut self, mut frame: Frame) {
        let worker = WorkerId(frame.worker);
        let event = match frame.kind {
            frame::MESSAGE => ClusterEvent::Message(worker, frame.payload),
            frame::JOINED => {
                let slots = frame.payload.get_u32_le() as usize;
                ClusterEvent::Joined { worker, host: frame.text().into(), slots }
            }
            frame::CRASHED => ClusterEvent::Lost(worker, WorkerLoss::Crashed, frame.text()),
            frame::REMOVED => ClusterEvent::Lost(worker, WorkerLoss::Removed, frame.text()),
            frame::WARNING => return tracing::warn!("{}", frame.text()),
            frame::READY => return drop(self.connected.take().map(|to| to.send(Ok(())))),
            kind => return tracing::error!(kind, "unknown frame from the Ray bridge"),
        };
        (self.on_event)(event);
    }
}
