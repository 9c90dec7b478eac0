//! The Python process between the driver and Ray: its settings, its pipes and its end.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::num::NonZeroU32;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::frame::{self, Frame};

const DEFAULT_SILENCE_SECONDS: u32 = 8;
/// Longer than the bridge gives its nodes to stop.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// What the thread that owns the [`Bridge`] waits for.
pub enum Input {
    Frame(Frame),
    /// The bridge closed its output.
    Ended,
    /// The driver has no more use for the cluster.
    Stop,
}

/// What to write to the bridge. `None` closes its input, which asks it to end.
pub type Commands = Sender<Option<Frame>>;

pub struct Bridge {
    child: Child,
    python: OsString,
    pub commands: Commands,
    pub silence_seconds: u32,
    pipes: [JoinHandle<()>; 2],
    last_words: JoinHandle<String>,
}

impl Bridge {
    pub fn start(address: &str, inputs: Sender<Input>) -> Result<Self, String> {
        let silence_seconds = silence_seconds()?;
        let opening = opening(address, silence_seconds)
            .map_err(|error| format!("cannot find this program, to send to the nodes: {error}"))?;
        let python = env::var_os("TINDRA_PYTHON").unwrap_or_else(|| "python3".into());
        let mut child = Command::new(&python)
            .args(["-c", include_str!("../bridge/loader.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C is the driver's to handle. The bridge ends when its input does.
            .process_group(0)
            .spawn()
            .map_err(|error| {
                format!(
                    "cannot run Python as `{}` ({error}); install Python with Ray, or set \
                     TINDRA_PYTHON to an interpreter that has it",
                    python.display()
                )
            })?;
        let stdin = child.stdin.take().expect("stdin is piped");
        let mut stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let stderr = child.stderr.take().expect("stderr is piped");

        let (commands, queued) = mpsc::channel();
        // A failed write means that the bridge has gone, which the reader reports.
        let writer = spawn("tindra-ray-out", move || drop(write_all(stdin, &opening, &queued)))?;
        let reader = spawn("tindra-ray-in", move || {
            // An interpreter's wrapper or start-up file may print before the bridge can stop it.
            let _ = stdout.skip_until(0);
            while let Ok(frame) = Frame::read(&mut stdout) {
                let _ = inputs.send(Input::Frame(frame));
            }
            let _ = inputs.send(Input::Ended);
        })?;
        let last_words = spawn("tindra-ray-log", move || log(stderr))?;
        Ok(Self { child, python, commands, silence_seconds, pipes: [writer, reader], last_words })
    }

    /// Ends the process, by force if it must, and says how it ended.
    pub fn end(mut self) -> String {
        let _ = self.commands.send(None);
        wait_until(EXIT_PATIENCE, || !matches!(self.child.try_wait(), Ok(None)));
        let _ = self.child.kill();
        let status = self.child.wait().map_or_else(|error| error.to_string(), |s| s.to_string());
        // A process that the interpreter started could hold the pipes open for ever.
        wait_until(Duration::from_secs(1), || {
            self.last_words.is_finished() && self.pipes.iter().all(JoinHandle::is_finished)
        });
        let mut ending = format!("`{}` ended with {status}", self.python.display());
        if self.last_words.is_finished()
            && let Ok(line) = self.last_words.join()
            && !line.is_empty()
        {
            ending = format!("{ending}, after `{line}`");
        }
        ending
    }
}

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, String> {
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    thread.map_err(|error| format!("cannot start a thread: {error}"))
}

pub fn wait_until(patience: Duration, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !done() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}

fn silence_seconds() -> Result<u32, String> {
    let Some(text) = env::var_os("TINDRA_SILENCE_SECONDS") else {
        return Ok(DEFAULT_SILENCE_SECONDS);
    };
    let seconds = text.to_string_lossy().parse::<NonZeroU32>().map(NonZeroU32::get);
    seconds.ok().filter(|&seconds| seconds >= 2).ok_or_else(|| {
        format!("TINDRA_SILENCE_SECONDS is `{}`; give a whole number, 2 or more", text.display())
    })
}

/// The first line that the bridge reads: its own source, and its settings.
fn opening(address: &str, silence_seconds: u32) -> io::Result<Value> {
    let program = env::current_exe()?;
    let args = env::var("TINDRA_WORKER_ARGS").unwrap_or_default();
    Ok(json!({
        "sources": {
            "tindra_blocks": include_str!("../bridge/tindra_blocks.py"),
            "tindra_bridge": include_str!("../bridge/tindra_bridge.py"),
            "tindra_cluster": include_str!("../bridge/tindra_cluster.py"),
            "tindra_frames": include_str!("../bridge/tindra_frames.py"),
            "tindra_link": include_str!("../bridge/tindra_link.py"),
            "tindra_node": include_str!("../bridge/tindra_node.py"),
            "tindra_process": include_str!("../bridge/tindra_process.py"),
        },
        "settings": {
            "address": address,
            "program": serde_json::to_value(&program)?,
            "name": program.file_name().unwrap_or_default().to_string_lossy(),
            "args": args.split_whitespace().collect::<Vec<_>>(),
            "cwd": env::current_dir().unwrap_or_default().to_string_lossy(),
            "silence": silence_seconds,
        },
    }))
}

fn write_all(
    stdin: ChildStdin,
    opening: &Value,
    queued: &Receiver<Option<Frame>>,
) -> io::Result<()> {
    let mut stdin = BufWriter::new(stdin);
    writeln!(stdin, "{opening}")?;
    loop {
        let next = match queued.try_recv() {
            Ok(next) => next,
            Err(_) => {
                stdin.flush()?;
                queued.recv().unwrap_or_default()
            }
        };
        let Some(Frame { kind, worker, payload }) = next else {
            return stdin.flush();
        };
        frame::write(&mut stdin, kind, worker, &[&payload])?;
    }
}

/// Logs what Python and Ray print, and returns the last line.
fn log(stderr: ChildStderr) -> String {
    let mut last = String::new();
    for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(line.trim_ascii());
        if !line.is_empty() {
            tracing::debug!(%line, "output of the Ray bridge");
            last = line.into_owned();
        }
    }
    last
}
