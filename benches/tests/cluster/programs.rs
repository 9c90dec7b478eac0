//! The examples and the oracle give the same output on Ray as on threads, whatever fails.

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tindra_benches::mix;

use crate::nodes::{self, Node, eventually, on_two_nodes};

const WORD_COUNT: &str = "word_count --top 1000 ../words.txt";
const PAGE_RANK: &str = "page_rank --iterations 4 --top 1000 ../edges.txt";
const REPORT: &str = "report --by shop --sum amount ../sales.csv";
const SESSIONS: &str = "sessions ../events.csv";
const SORT_LINES: &str = "sort_lines --memory 8MiB --output sorted ../words.txt";

/// What to do to a node, and when: once the event log holds this text so many times.
#[derive(Clone, Copy)]
struct Fault(fn(Node), &'static str, usize);

const KILL_IN_MAP: Fault = Fault(Node::kill, r#""ShuffleMapTask""#, 4);
const KILL_IN_REDUCE: Fault = Fault(Node::kill, "SparkListenerStageSubmitted", 2);
const KILL_BETWEEN_JOBS: Fault = Fault(Node::kill, "SparkListenerJobEnd", 3);
const FREEZE: Fault = Fault(Node::freeze, r#""ShuffleMapTask""#, 4);
const ABORT: Fault = Fault(abort_worker, r#""ShuffleMapTask""#, 4);

fn abort_worker(node: Node) {
    let mut processes = vec![node.0];
    while let Some(pid) = processes.pop() {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if String::from_utf8_lossy(&environment).contains("TINDRA_WORKER_SOCKET=") {
            return nodes::signal(pid, "ABRT");
        }
        processes.extend(nodes::children(pid));
    }
}

fn write_inputs(folder: &Path, lines: u64) {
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

fn command(folder: &Path, command_line: &str) -> Command {
    fs::create_dir(folder).unwrap();
    let (mut words, tests) = (command_line.split(' '), env::current_exe().unwrap());
    let example = tests.ancestors().nth(2).unwrap().join("examples").join(words.next().unwrap());
    let mut command = Command::new(example);
    command.args(words).args(["--split-size", "64KiB", "--event-log", "log"]).current_dir(folder);
    command.stdout(fs::File::create(folder.join("stdout")).unwrap());
    command
}

fn start(folder: &Path, command_line: &str) -> Child {
    command(folder, command_line)
        .spawn()
        .expect("`cargo test --workspace --no-run` builds the examples")
}

/// The files of a folder, joined in name order.
fn joined(folder: &Path) -> String {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().flat_map(fs::read_to_string).collect()
}

fn output(folder: &Path, mut program: Child) -> String {
    assert!(program.wait().unwrap().success());
    joined(folder) + &joined(&folder.join("sorted"))
}

fn assert_same_as_on_threads(command_line: &str, fault: Option<Fault>) {
    on_two_nodes(|| {
        // Nothing holds an example's job, so one that outran the fault runs again on more input.
        for lines in [100_000, 400_000, 1_600_000] {
            let root = tempfile::tempdir().unwrap();
            write_inputs(root.path(), lines);
            let [threads, ray] = ["threads", "ray"].map(|name| root.path().join(name));
            let expected = output(&threads, start(&threads, command_line));
            let mut program = start(&ray, &format!("{command_line} --ray {}", nodes::address()));
            if let Some(Fault(harm, sign, times)) = fault {
                let is_due = || joined(&ray.join("log")).matches(sign).count() >= times;
                eventually("the fault is due", || {
                    is_due() || program.try_wait().unwrap().is_some()
                });
                harm(Node::all()[0]);
            }
            assert!(
                expected.len() > 1000 && output(&ray, program) == expected,
                "the outputs differ"
            );
            if fault.is_none() || joined(&ray.join("log")).contains("ExecutorRemoved") {
                return;
            }
            nodes::restore_two();
        }
        panic!("the job always ended before its fault was noticed");
    });
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn a_new_driver_resumes_the_job_of_one_that_was_killed() {
    on_two_nodes(|| {
        let root = tempfile::tempdir().unwrap();
        write_inputs(root.path(), 100_000);
        let [threads, old, new] = ["threads", "old", "new"].map(|name| root.path().join(name));
        let line = "page_rank --iterations 8 --top 1000 ../edges.txt";
        let expected = output(&threads, start(&threads, line));
        let line = format!("{line} --state ../state --ray {}", nodes::address());
        let mut driver = start(&old, &line);
        let jobs = || joined(&old.join("log")).matches("SparkListenerJobEnd").count();
        eventually("some rounds are done", || jobs() > 5);
        driver.kill().unwrap();
        driver.wait().unwrap();
        let said = root.path().join("said");
        let mut command = command(&new, &format!("{line} --explain"));
        let driver = command.stderr(fs::File::create(&said).unwrap()).spawn().unwrap();
        assert!(output(&new, driver) == expected, "the outputs differ");
        let said = fs::read_to_string(said).unwrap();
        assert!(said.matches("tasks were reused.").count() >= 5, "{said}");
    });
}

macro_rules! same_output {
    ($($test:ident: $example:ident, $fault:expr;)*) => {$(
        #[test]
        #[ignore = "needs ray/with-cluster.sh"]
        fn $test() {
            assert_same_as_on_threads($example, $fault);
        }
    )*};
}

same_output! {
    word_count_survives_a_node_killed_in_its_reduce_stage: WORD_COUNT, Some(KILL_IN_REDUCE);
    page_rank_survives_a_node_killed_between_iterations: PAGE_RANK, Some(KILL_BETWEEN_JOBS);
    report_survives_a_worker_that_aborts: REPORT, Some(ABORT);
    sessions_survives_a_node_killed_in_its_reduce_stage: SESSIONS, Some(KILL_IN_REDUCE);
    sort_lines_survives_a_node_killed_in_its_map_stage: SORT_LINES, Some(KILL_IN_MAP);
}

/// The other pairs of example and fault, which CI leaves out for time.
mod thorough {
    use super::*;

    // These two run a job or two before their main shuffle.
    const KILL_IN_THIRD_STAGE: Fault = Fault(Node::kill, KILL_IN_REDUCE.1, 3);

    same_output! {
        word_count_runs: WORD_COUNT, None;
        word_count_survives_a_kill_in_map: WORD_COUNT, Some(KILL_IN_MAP);
        word_count_survives_an_abort: WORD_COUNT, Some(ABORT);
        word_count_survives_a_freeze: WORD_COUNT, Some(FREEZE);
        page_rank_runs: PAGE_RANK, None;
        page_rank_survives_a_kill_in_map: PAGE_RANK, Some(KILL_IN_MAP);
        page_rank_survives_a_kill_in_reduce: PAGE_RANK, Some(KILL_IN_THIRD_STAGE);
        page_rank_survives_an_abort: PAGE_RANK, Some(ABORT);
        page_rank_survives_a_freeze: PAGE_RANK, Some(FREEZE);
        report_runs: REPORT, None;
        report_survives_a_kill_in_map: REPORT, Some(KILL_IN_MAP);
        report_survives_a_kill_in_reduce: REPORT, Some(KILL_IN_REDUCE);
        report_survives_a_freeze: REPORT, Some(FREEZE);
        sort_lines_runs: SORT_LINES, None;
        sort_lines_survives_a_kill_in_reduce: SORT_LINES, Some(KILL_IN_THIRD_STAGE);
        sort_lines_survives_an_abort: SORT_LINES, Some(ABORT);
        sort_lines_survives_a_freeze: SORT_LINES, Some(FREEZE);
    }
}

#[test]
#[ignore = "needs ray/with-cluster.sh"]
fn the_oracles_programs_give_sparks_results_through_an_abort_a_freeze_and_a_kill() {
    fn results(line: &str) -> Vec<[Value; 3]> {
        let case: Value = serde_json::from_str(line).unwrap();
        let answers = case["expected"]["actions"].as_array().unwrap().iter();
        answers
            .map(|answer| ["count", "checksum", "sorted"].map(|key| answer[key].clone()))
            .collect()
    }

    on_two_nodes(|| {
        let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/cases.jsonl");
        let mut oracle = Command::new(env!("CARGO_BIN_EXE_oracle"));
        let mut oracle = oracle
            .args(["--ray", &nodes::address(), cases])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // The pipe holds a few dozen answers, so the oracle is still at work at each fault.
        let mut ours = BufReader::new(oracle.stdout.take().unwrap()).lines();
        for (number, sparks) in fs::read_to_string(cases).unwrap().lines().enumerate() {
            assert_eq!(
                results(&ours.next().unwrap().unwrap()),
                results(sparks),
                "program {number}"
            );
            match number {
                40 => abort_worker(Node::all()[0]),
                80 => Node::all()[0].freeze(),
                130 => Node::all()[0].thaw(),
                150 => Node::all()[1].kill(),
                _ => {}
            }
        }
        assert!(oracle.wait().unwrap().success());
    });
}
