//! Runs the examples on threads and on Ray, with a fault, and compares their output.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tindra_benches::examples::example;
use tindra_benches::mix;

use crate::nodes::{self, Node, eventually};

pub const WORD_COUNT: &str = "word_count --top 1000 ../words.txt";
pub const PAGE_RANK: &str = "page_rank --iterations 4 --top 1000 ../edges.txt";
pub const REPORT: &str = "report --by shop --sum amount ../sales.csv";
pub const SESSIONS: &str = "sessions ../events.csv";
pub const SORT_LINES: &str = "sort_lines --memory 8MiB --output sorted ../words.txt";

/// What to do to a node, and when: once the event log holds this text so many times.
#[derive(Clone, Copy)]
pub struct Fault(pub fn(Node), pub &'static str, pub usize);

pub const KILL_IN_MAP: Fault = Fault(Node::kill, r#""ShuffleMapTask""#, 4);
pub const KILL_IN_REDUCE: Fault = Fault(Node::kill, "SparkListenerStageSubmitted", 2);
pub const KILL_BETWEEN_JOBS: Fault = Fault(Node::kill, "SparkListenerJobEnd", 3);
pub const FREEZE: Fault = Fault(Node::freeze, r#""ShuffleMapTask""#, 4);
pub const ABORT: Fault = Fault(abort_worker, r#""ShuffleMapTask""#, 4);

pub fn abort_worker(node: Node) {
    let mut processes = vec![node.0];
    while let Some(pid) = processes.pop() {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if String::from_utf8_lossy(&environment).contains("TINDRA_WORKER_SOCKET=") {
            return nodes::signal(pid, "ABRT");
        }
        processes.extend(nodes::children(pid));
    }
}

pub fn write_inputs(folder: &Path, lines: u64) {
    let (mut words, mut edges, mut sales) =
        (String::new(), String::new(), "shop,amount\n".to_owned());
    let mut events = "user,time\n".to_owned();
    for n in 0..lines {
        let word = |salt| {
            (mix(n + salt) % 50_000)
                .to_string()
                .bytes()
                .map(|digit| char::from(digit + 49))
                .collect::<String>()
        };
        writeln!(words, "{} {}", word(0), word(lines)).unwrap();
        writeln!(sales, "{},{}.5", word(0), n % 100).unwrap();
        writeln!(events, "{},{}", if n % 2 == 0 { "bot".into() } else { word(0) }, mix(n) % 99_999)
            .unwrap();
        if n % 8 == 0 {
            writeln!(edges, "{} {}", mix(n) % 5000, mix(n + 1) % 5000).unwrap();
        }
    }
    let files =
        [("words.txt", words), ("edges.txt", edges), ("sales.csv", sales), ("events.csv", events)];
    for (name, text) in files {
        fs::write(folder.join(name), text).unwrap();
    }
}

pub fn command(folder: &Path, command_line: &str) -> Command {
    fs::create_dir(folder).unwrap();
    let mut words = command_line.split(' ');
    let mut command = example(words.next().unwrap());
    command.args(words).args(["--split-size", "64KiB", "--event-log", "log"]).current_dir(folder);
    command.stdout(fs::File::create(folder.join("stdout")).unwrap());
    command
}

pub fn start(folder: &Path, command_line: &str) -> Child {
    command(folder, command_line)
        .spawn()
        .expect("`cargo test --workspace --no-run` builds the examples")
}

/// The files of a folder, joined in name order.
pub fn joined(folder: &Path) -> String {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().flat_map(fs::read_to_string).collect()
}

pub fn output(folder: &Path, mut program: Child) -> String {
    assert!(program.wait().unwrap().success());
    joined(folder) + &joined(&folder.join("sorted"))
}

/// How a run on Ray went, whose output was that on threads.
pub struct Run {
    pub time: Duration,
    pub has_lost_a_worker: bool,
}

pub fn run_beside_threads(command_line: &str, lines: u64, fault: Option<Fault>) -> Run {
    let root = tempfile::tempdir().unwrap();
    write_inputs(root.path(), lines);
    let [threads, ray] = ["threads", "ray"].map(|name| root.path().join(name));
    let expected = output(&threads, start(&threads, command_line));
    let began = Instant::now();
    let mut program = start(&ray, &format!("{command_line} --ray {}", nodes::address()));
    if let Some(Fault(harm, sign, times)) = fault {
        let is_due = || joined(&ray.join("log")).matches(sign).count() >= times;
        eventually("the fault is due", || is_due() || program.try_wait().unwrap().is_some());
        harm(Node::all()[0]);
    }
    program.wait().unwrap();
    let time = began.elapsed();
    assert!(expected.len() > 1000 && output(&ray, program) == expected, "the outputs differ");
    Run { time, has_lost_a_worker: joined(&ray.join("log")).contains("ExecutorRemoved") }
}

/// The fault must be one that costs a worker.
pub fn assert_same_as_on_threads(command_line: &str, fault: Option<Fault>) {
    // Nothing holds an example's job, so one that outran the fault runs again on more input.
    for lines in [100_000, 400_000, 1_600_000] {
        if run_beside_threads(command_line, lines, fault).has_lost_a_worker || fault.is_none() {
            return;
        }
        nodes::restore_two();
    }
    panic!("the job always ended before its fault was noticed");
}
