//! Reads map outputs from the node that holds them. `bridge/tindra_serving.py` is the other side.
//!
//! Another node is asked at its own port. If it has none, or that cannot be reached, this worker's
//! node asks it through Ray. Both answer alike, so one can go on where the other broke off.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use parking_lot::Mutex;
use tindra_executor::transport::{Address, Wanted};

use crate::frame::{self, Frame};

/// How soon a waiting read notices that it should give up.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// How long a port that did not answer is left alone.
const AVOIDED_FOR: Duration = Duration::from_secs(300);
/// Each idle connection keeps a thread at its other end.
const MOST_IDLE: usize = 64;
/// Keeps a request within one frame.
const TASKS_AT_ONCE: usize = 1 << 16;

trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

type Take<'a> = &'a mut dyn FnMut(usize, Option<Bytes>);

/// An [`Address`], taken apart.
struct Store<'a> {
    /// That of its actor, and of its folder.
    name: &'a str,
    host: &'a str,
    /// Zero if it has none.
    port: u16,
    secret: &'a str,
}

impl<'a> Store<'a> {
    fn at(address: &'a Address) -> Option<Self> {
        let mut words = address.0.split(' ');
        let (name, host) = (words.next()?, words.next()?);
        Some(Self { name, host, port: words.next()?.parse().ok()?, secret: words.next()? })
    }

    fn connect(&self, silence: Duration) -> io::Result<TcpStream> {
        let address = (self.host, self.port).to_socket_addrs()?.next();
        let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
        let mut stream = TcpStream::connect_timeout(&address, CONNECT_PATIENCE)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LOOK_EVERY))?;
        stream.set_write_timeout(Some(silence))?;
        stream.write_all(self.secret.as_bytes())?;
        Ok(stream)
    }
}

/// How far an answer has come: the position of a task, and how many of its pages have been taken.
#[derive(Default)]
struct Progress {
    task: usize,
    pages: u64,
}

pub struct Fetcher {
    node_socket: PathBuf,
    /// That of this node's store.
    own_name: String,
    silence: Duration,
    /// By the name of the store at the other end, the last used last.
    idle: Mutex<VecDeque<(String, Box<dyn Stream>)>>,
    /// The stores that only Ray could reach, and when that was found.
    avoided: Mutex<HashMap<String, Instant>>,
}

impl Fetcher {
    pub fn new(node_socket: PathBuf, own_name: String, silence: Duration) -> Self {
        Self { node_socket, own_name, silence, idle: Mutex::default(), avoided: Mutex::default() }
    }

    pub fn get(&self, wanted: &Wanted, take: Take) -> io::Result<()> {
        let store = Store::at(wanted.store).ok_or(io::ErrorKind::InvalidInput)?;
        let (mut progress, mut is_blocked) = (Progress::default(), false);
        if store.port != 0 && store.name != self.own_name && !self.is_avoided(store.name) {
            let kept = self.take_idle(store.name);
            // One that was kept may just have been idle for too long.
            is_blocked = kept.is_none();
            let stream = kept.map_or_else(|| Ok(Box::new(store.connect(self.silence)?) as _), Ok);
            match stream.and_then(|it| self.ask(it, &store, wanted, &mut progress, take)) {
                Ok(stream) => {
                    self.keep(store.name, stream);
                    return Ok(());
                }
                Err(error) if (wanted.gives_up)() => return Err(error),
                Err(_) => {}
            }
        }
        let node = self.take_idle(&self.own_name).map_or_else(|| self.connect_to_node(), Ok)?;
        let node = self.ask(node, &store, wanted, &mut progress, take)?;
        if is_blocked {
            let (host, port) = (store.host, store.port);
            eprintln!(
                "port {port} of {host} is out of reach, so shuffles go through Ray, more slowly"
            );
            self.avoided.lock().insert(store.name.into(), Instant::now());
        }
        self.keep(&self.own_name, node);
        Ok(())
    }

    fn is_avoided(&self, name: &str) -> bool {
        self.avoided.lock().get(name).is_some_and(|since| since.elapsed() < AVOIDED_FOR)
    }

    fn connect_to_node(&self) -> io::Result<Box<dyn Stream>> {
        let stream = UnixStream::connect(&self.node_socket)?;
        stream.set_read_timeout(Some(LOOK_EVERY))?;
        Ok(Box::new(stream))
    }

    fn take_idle(&self, name: &str) -> Option<Box<dyn Stream>> {
        let mut idle = self.idle.lock();
        let at = idle.iter().rposition(|(own, _)| own == name)?;
        idle.remove(at).map(|(_, stream)| stream)
    }

    fn keep(&self, name: &str, stream: Box<dyn Stream>) {
        let mut idle = self.idle.lock();
        if idle.len() == MOST_IDLE {
            idle.pop_front();
        }
        idle.push_back((name.into(), stream));
    }

    /// Takes all that has yet to come, and returns the stream, ready for another request.
    fn ask(
        &self,
        mut stream: Box<dyn Stream>,
        store: &Store,
        wanted: &Wanted,
        progress: &mut Progress,
        take: Take,
    ) -> io::Result<Box<dyn Stream>> {
        while progress.task < wanted.tasks.len() {
            let (first, end) =
                (progress.task, wanted.tasks.len().min(progress.task + TASKS_AT_ONCE));
            stream.write_all(&request(store, wanted, progress, end)?)?;
            let (gives_up, silence) = (wanted.gives_up, self.silence);
            let mut answers = BufReader::new(Patient { stream: &mut *stream, gives_up, silence });
            while progress.task < end {
                let answer = Frame::read_whole(&mut answers)?;
                let task = first.saturating_add(answer.subject as usize);
                match answer.kind {
                    frame::BEAT => {}
                    frame::DONE => *progress = Progress { task: end, pages: 0 },
                    frame::PAGE | frame::MISSING if (progress.task..end).contains(&task) => {
                        let before = if task == progress.task { progress.pages } else { 0 };
                        *progress = Progress { task, pages: before + 1 };
                        take(task, (answer.kind == frame::PAGE).then_some(answer.payload));
                    }
                    _ => return Err(io::Error::other(answer.text())),
                }
            }
        }
        Ok(stream)
    }
}

/// Asks for the rest of the tasks before `end`.
fn request(store: &Store, wanted: &Wanted, from: &Progress, end: usize) -> io::Result<Vec<u8>> {
    let (mut payload, mut request) = (Vec::new(), Vec::new());
    payload.put_u32_le(wanted.buckets.start);
    payload.put_u32_le(wanted.buckets.end);
    payload.put_u64_le(from.pages);
    payload.put_u8(store.name.len() as u8);
    payload.put_slice(store.name.as_bytes());
    wanted.tasks[from.task..end].iter().for_each(|task| payload.put_u64_le(task.0));
    frame::write(&mut request, frame::GET, wanted.shuffle.0, &payload)?;
    Ok(request)
}

/// Reads from a stream that has a short timeout, for as long as that is of use.
struct Patient<'a> {
    stream: &'a mut dyn Stream,
    gives_up: &'a dyn Fn() -> bool,
    silence: Duration,
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Counting waits, not reading a clock, keeps the time for which a task is parked from counting.
        for _ in 0..self.silence.div_duration_f64(LOOK_EVERY) as u64 {
            if (self.gives_up)() {
                return Err(io::Error::other("its reader has given up"));
            }
            match self.stream.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read,
            }
        }
        Err(io::Error::other(format!("it was silent for {:?}", self.silence)))
    }
}
