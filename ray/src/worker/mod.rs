//! A worker's end: a Unix socket to the actor that started it, for messages and heartbeats, and
//! the map outputs of its own node and the others.

mod fetch;
mod output_file;

use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{env, thread};

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_executor::transport::{Port, Slice, Wanted};
use tindra_lineage::{ShuffleId, TaskId};
use tindra_store::{folder_lock, sweep_scratch};

use self::fetch::Fetcher;
use crate::frame::{self, Frame};
use crate::options;

const BEAT_EVERY: Duration = Duration::from_millis(500);

/// Returns this process's line to its driver, if the bridge started it as a worker.
///
/// Call it once, and keep the port for as long as the process should count as alive.
pub fn worker_port() -> Option<io::Result<Arc<dyn Port>>> {
    node_socket().map(|socket| Ok(Arc::new(SocketPort::open(socket)?) as _))
}

/// Programs that a task starts inherit the variables, but have another parent.
fn node_socket() -> Option<PathBuf> {
    let parent = env::var("TINDRA_WORKER_PARENT").ok()?;
    env::var_os("TINDRA_WORKER_SOCKET")
        .filter(|_| parent == parent_id().to_string())
        .map(From::from)
}

/// A process that is, or descends from, a worker must not act as a driver: each driver would start
/// workers, and each of those another driver.
pub fn check_may_drive() -> Result<(), String> {
    if let Some(Ok(node)) = node_socket().map(UnixStream::connect) {
        // The node then ends this process, unless it has become a worker already.
        let _ = send(&mut BufWriter::new(node), frame::FAILED, b"tried to start a driver");
    }
    match env::var_os("TINDRA_WORKER_SOCKET") {
        Some(_) => Err("a Ray worker cannot start a driver of its own".into()),
        None => Ok(()),
    }
}

type Writer = BufWriter<UnixStream>;

fn send(writer: &mut Writer, kind: u8, payload: &[u8]) -> io::Result<()> {
    frame::write(writer, kind, 0, payload)?;
    writer.flush()
}

struct SocketPort {
    incoming: Mutex<BufReader<UnixStream>>,
    outgoing: Arc<Mutex<Writer>>,
    /// The folder of this node's map outputs.
    outputs: PathBuf,
    fetcher: Fetcher,
}

impl SocketPort {
    fn open(socket: PathBuf) -> io::Result<Self> {
        let outputs = PathBuf::from(env::var_os("TINDRA_WORKER_OUTPUTS").unwrap_or_default());
        let own_name = outputs.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let silence =
            Duration::from_secs(options::silence_seconds().map_err(io::Error::other)?.into());
        let stream = UnixStream::connect(&socket)?;
        let (reader, mut writer) = (BufReader::new(stream.try_clone()?), BufWriter::new(stream));
        send(&mut writer, frame::HELLO, &[])?;
        let outgoing = Arc::new(Mutex::new(writer));
        let beating = Arc::downgrade(&outgoing);
        thread::Builder::new().name("tindra-heartbeat".into()).spawn(move || beat(&beating))?;
        let (own_folder, own_outputs) = (socket.with_file_name(""), outputs.clone());
        let tidy = move || tidy(&own_folder, &own_outputs);
        thread::Builder::new().name("tindra-sweep".into()).spawn(tidy)?;
        let fetcher = Fetcher::new(socket, own_name, silence);
        Ok(Self { incoming: Mutex::new(reader), outgoing, outputs, fetcher })
    }
}

/// A node that is switched off leaves its actor's folders, for the next worker to remove.
fn tidy(own_folder: &Path, outputs: &Path) {
    for folder in [own_folder, outputs] {
        // Without it, the folder only waits longer.
        let _ = folder_lock::declare_reach(folder);
    }
    if let Some(temporary) = own_folder.parent() {
        sweep_scratch(temporary);
    }
}

fn beat(outgoing: &Weak<Mutex<Writer>>) {
    while outgoing
        .upgrade()
        .is_some_and(|writer| send(&mut writer.lock(), frame::BEAT, &[]).is_ok())
    {
        thread::sleep(BEAT_EVERY);
    }
}

impl Port for SocketPort {
    fn receive(&self) -> Option<Bytes> {
        Frame::read_whole(&mut *self.incoming.lock()).ok().map(|frame| frame.payload)
    }

    fn send(&self, message: Bytes) -> io::Result<()> {
        send(&mut self.outgoing.lock(), frame::MESSAGE, &message)
    }

    fn put(
        &self,
        shuffle: ShuffleId,
        task: TaskId,
        slices: &mut dyn Iterator<Item = Slice>,
    ) -> io::Result<()> {
        output_file::write(&self.outputs.join(shuffle.0.to_string()), task, slices).map_err(
            |error| io::Error::new(error.kind(), format!("in {}: {error}", self.outputs.display())),
        )
    }

    fn get(&self, wanted: &Wanted, take: &mut dyn FnMut(usize, Option<Bytes>)) -> io::Result<()> {
        self.fetcher.get(wanted, take)
    }
}
