//! The Python process between the driver and Ray: its settings, its pipes and its end.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::{Child, ChildStderr, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::frame::{self, Frame};
use crate::options::{self, Options};

/// Longer than the bridge gives its nodes to stop.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// What the thread that owns the [`Bridge`] waits for.
pub enum BridgeInput {
    Frame(Frame),
    /// The bridge closed its output, or wrote what is no frame.
    Ended(io::Error),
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
    last_words: Option<JoinHandle<String>>,
}

/// The executable that this process runs.
struct Program {
    name: String,
    len: u64,
    file: File,
}

impl Program {
    fn open() -> io::Result<Self> {
        let path = env::current_exe()?;
        // On Linux, this is the file that was started even after a deploy has replaced or removed it.
        let file = File::open("/proc/self/exe").or_else(|_| File::open(&path))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_end_matches(" (deleted)").to_owned();
        Ok(Self { name, len: file.metadata()?.len(), file })
    }
}

impl Bridge {
    pub fn start(
        address: &str,
        options: &Options,
        inputs: Sender<BridgeInput>,
    ) -> Result<Self, String> {
        let silence_seconds = options::silence_seconds()?;
        let program = Program::open().map_err(|error| {
            format!("cannot read this program's own file, to send it to the nodes: {error}")
        })?;
        let opening = opening(address, options, silence_seconds, &program)?;
        let python = env::var_os("TINDRA_PYTHON").unwrap_or_else(|| "python3".into());
        let mut command = Command::new(&python);
        // Ctrl-C is the driver's to handle. The bridge ends when its input does.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command
            .args(["-c", include_str!("../bridge/loader.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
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
        let writer =
            spawn("tindra-ray-out", move || drop(write_all(stdin, &opening, program, &queued)))?;
        let reader = spawn("tindra-ray-in", move || {
            // An interpreter's wrapper or start-up file may print before the bridge can stop it.
            let _ = stdout.skip_until(0);
            loop {
                let _ = match Frame::read(&mut stdout) {
                    Ok(frame) => inputs.send(BridgeInput::Frame(frame)),
                    Err(error) => return drop(inputs.send(BridgeInput::Ended(error))),
                };
            }
        })?;
        let last_words = Some(spawn("tindra-ray-log", move || log(stderr))?);
        Ok(Self { child, python, commands, silence_seconds, pipes: [writer, reader], last_words })
    }

    /// Ends the process, by force if it must, and says how it ended.
    pub fn end(&mut self) -> String {
        let _ = self.commands.send(None);
        wait_until(EXIT_PATIENCE, || !matches!(self.child.try_wait(), Ok(None)));
        let _ = self.child.kill();
        let status = self.child.wait().map_or_else(|error| error.to_string(), |s| s.to_string());
        // A process that the interpreter started could hold the pipes open for ever.
        wait_until(Duration::from_secs(1), || {
            self.last_words.iter().all(JoinHandle::is_finished)
                && self.pipes.iter().all(JoinHandle::is_finished)
        });
        let mut ending = format!("`{}` ended with {status}", self.python.display());
        if let Some(logger) = self.last_words.take().filter(JoinHandle::is_finished)
            && let Ok(line) = logger.join()
            && !line.is_empty()
        {
            ending = format!("{ending}, after `{line}`");
        }
        ending
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if self.last_words.is_some() {
            self.end();
        }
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

/// The first line that the bridge reads: its own source, and its settings. The program follows it.
fn opening(
    address: &str,
    options: &Options,
    silence_seconds: u32,
    program: &Program,
) -> Result<Value, String> {
    let args = env::var("TINDRA_WORKER_ARGS").unwrap_or_default();
    Ok(json!({
        "sources": {
            "tindra_bridge": include_str!("../bridge/tindra_bridge.py"),
            "tindra_cluster": include_str!("../bridge/tindra_cluster.py"),
            "tindra_frames": include_str!("../bridge/tindra_frames.py"),
            "tindra_link": include_str!("../bridge/tindra_link.py"),
            "tindra_node": include_str!("../bridge/tindra_node.py"),
            "tindra_outputs": include_str!("../bridge/tindra_outputs.py"),
            "tindra_placement": include_str!("../bridge/tindra_placement.py"),
            "tindra_process": include_str!("../bridge/tindra_process.py"),
            "tindra_serving": include_str!("../bridge/tindra_serving.py"),
        },
        "settings": {
            "address": address,
            "program_bytes": program.len,
            "name": program.name,
            "args": args.split_whitespace().collect::<Vec<_>>(),
            "cwd": env::current_dir().unwrap_or_default().to_string_lossy(),
            "silence": silence_seconds,
            "own_ports": options::allows_own_ports()?,
            "reserved_cpus": options.reserved_cpus,
            "max_workers": options.max_workers,
            "idle_seconds": options.idle_time.map(|time| time.as_secs_f64()),
            "scratch_root": options.scratch_root.as_ref().map(|root| root.to_string_lossy()),
        },
    }))
}

fn write_all(
    stdin: ChildStdin,
    opening: &Value,
    program: Program,
    queued: &Receiver<Option<Frame>>,
) -> io::Result<()> {
    let mut stdin = BufWriter::new(stdin);
    writeln!(stdin, "{opening}")?;
    io::copy(&mut program.file.take(program.len), &mut stdin)?;
    loop {
        let next = match queued.try_recv() {
            Ok(next) => next,
            Err(_) => {
                stdin.flush()?;
                queued.recv().unwrap_or_default()
            }
        };
        let Some(Frame { kind, subject, payload }) = next else {
            return stdin.flush();
        };
        frame::write(&mut stdin, kind, subject, &payload)?;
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
