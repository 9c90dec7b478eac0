//! The examples and the oracle give the same output on Ray as on threads, whatever fails.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::examples::*;
use crate::nodes::{self, Node, eventually, on_two_nodes};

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
            on_two_nodes(|| assert_same_as_on_threads($example, $fault));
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
