//! A worker's end: Unix sockets to the actor that started it.
//!
//! The first connection carries messages and heartbeats. Block calls each borrow a connection of
//! their own, so one that waits delays nothing else.

use std::env;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tindra_executor::transport::{BlockId, Port};

use crate::frame::{self, Frame};

const BEAT_EVERY: Duration = Duration::from_millis(500);

/// Returns this process's line to its driver, if the bridge started it as a worker.
///
/// Call it once, and keep the port for as long as the process should count as alive.
pub fn worker_port() -> Option<io::Result<impl Port + 'static>> {
    node_socket().map(SocketPort::open)
}

/// Programs that a task starts inherit the variables, but have another parent.
fn node_socket() -> Option<PathBuf> {
    let parent = env::var("TINDRA_WORKER_PARENT").ok()?;
    env::var_os("TINDRA_WORKER_SOCKET")
        .filter(|_| parent == parent_id().to_string())
        .map(From::from)
}

/// Whether this process is, or descends from, a worker. If so it must not act as a driver: each
/// driver would start workers, and each of those another driver.
pub fn refuse_to_drive() -> bool {
    if let Some(Ok(node)) = node_socket().map(UnixStream::connect) {
        // The node then ends this process, unless it has become a worker already.
        let _ = send(&mut BufWriter::new(node), frame::FAILED, &[b"tried to start a driver"]);
    }
    env::var_os("TINDRA_WORKER_SOCKET").is_some()
}

type Writer = BufWriter<UnixStream>;

fn send(writer: &mut Writer, kind: u8, parts: &[&[u8]]) -> io::Result<()> {
    frame::write(writer, kind, 0, parts)?;
    writer.flush()
}

struct Connection {
    reader: BufReader<UnixStream>,
    writer: Writer,
}

impl Connection {
    fn open(socket: &Path) -> io::Result<Self> {
        let stream = UnixStream::connect(socket)?;
        Ok(Self { reader: BufReader::new(stream.try_clone()?), writer: BufWriter::new(stream) })
    }

    fn answer(&mut self) -> io::Result<Option<Bytes>> {
        let answer = Frame::read(&mut self.reader)?;
        match answer.kind {
            frame::DONE => Ok(Some(answer.payload)),
            frame::MISSING => Ok(None),
            _ => Err(io::Error::other(answer.text())),
        }
    }
}

struct SocketPort {
    socket: PathBuf,
    incoming: Mutex<BufReader<UnixStream>>,
    outgoing: Arc<Mutex<Writer>>,
    idle: Mutex<Vec<Connection>>,
}

impl SocketPort {
    fn open(socket: PathBuf) -> io::Result<Self> {
        let Connection { reader, mut writer } = Connection::open(&socket)?;
        send(&mut writer, frame::HELLO, &[])?;
        let outgoing = Arc::new(Mutex::new(writer));
        let beating = Arc::downgrade(&outgoing);
        thread::Builder::new().name("tindra-heartbeat".into()).spawn(move || beat(&beating))?;
        Ok(Self { socket, incoming: Mutex::new(reader), outgoing, idle: Mutex::default() })
    }

    /// Makes one call, which has `answers` answers.
    fn call(&self, kind: u8, parts: &[&[u8]], answers: usize) -> io::Result<Vec<Option<Bytes>>> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| Connection::open(&self.socket), Ok)?;
        send(&mut connection.writer, kind, parts)?;
        let answers = (0..answers).map(|_| connection.answer()).collect::<io::Result<_>>()?;
        self.idle.lock().push(connection);
        Ok(answers)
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
        Frame::read(&mut *self.incoming.lock()).ok().map(|frame| frame.payload)
    }

    fn send(&self, message: Bytes) -> io::Result<()> {
        send(&mut self.outgoing.lock(), frame::MESSAGE, &[&message])
    }

    fn put(&self, block: BlockId, bytes: Bytes) -> io::Result<()> {
        self.call(frame::PUT, &[&frame::block_ids(&[block]), &bytes], 1).map(drop)
    }

    fn get(&self, blocks: &[BlockId]) -> io::Result<Vec<Option<Bytes>>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        self.call(frame::GET, &[&frame::block_ids(blocks)], blocks.len())
    }
}
