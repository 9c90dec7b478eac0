//! The `oracle` program against Spark's recorded answers, and against bad input.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/cases.jsonl");

fn oracle() -> Command {
    Command::new(env!("CARGO_BIN_EXE_oracle"))
}

fn lines(bytes: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap).collect()
}

fn run_on(file: &[u8], flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("programs.jsonl"), file).unwrap();
    oracle().current_dir(&folder).args(flags).arg("programs.jsonl").output().unwrap()
}

fn printed(output: &Output) -> Vec<Value> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    lines(&output.stdout)
}

fn cases() -> Vec<Value> {
    let cases = lines(&fs::read(CASES).unwrap());
    assert_eq!(cases.len(), 214);
    cases
}

/// Each case as Spark ran it and as `oracle` did, which is not shown Spark's answers.
fn both_runs(cases: Vec<Value>, flags: &[&str]) -> Vec<(Value, Value)> {
    let blank = |mut case: Value| {
        case["expected"].take();
        format!("{case}\n")
    };
    let programs: String = cases.iter().cloned().map(blank).collect();
    let ours = printed(&run_on(programs.as_bytes(), flags));
    assert_eq!(ours.len(), cases.len());
    cases.into_iter().zip(ours).collect()
}

fn answers(case: &Value) -> impl Iterator<Item = &Value> {
    case["expected"]["actions"].as_array().unwrap().iter()
}

fn results(case: &Value) -> Vec<[&Value; 3]> {
    answers(case).map(|answer| ["count", "checksum", "sorted"].map(|key| &answer[key])).collect()
}

fn jobs(case: &Value) -> Vec<Vec<&Value>> {
    let lists = answers(case).filter_map(|answer| answer["jobs"].as_array());
    lists.map(|jobs| jobs.iter().filter(|job| job["role"] != "resample").collect()).collect()
}

/// The datasets that were computed, each with the position of the action.
fn computed(case: &Value) -> BTreeSet<(usize, &String)> {
    let counts = answers(case).filter_map(|answer| answer["computed"].as_object()).enumerate();
    counts.flat_map(|(action, counts)| counts.keys().map(move |name| (action, name))).collect()
}

fn caches(case: &Value) -> bool {
    case["actions"].as_array().unwrap().iter().any(|action| action["action"] == "cache")
}

/// A cached partition is read only on the worker that has it, and any other computes it again.
#[derive(PartialEq)]
enum Workers {
    One,
    Several,
}

fn assert_does_as_spark_did(cases: Vec<Value>, flags: &[&str], workers: Workers) {
    for (spark, ours) in both_runs(cases, flags) {
        let name = &spark["name"];
        for field in ["name", "about", "datasets", "actions", "faults"] {
            assert_eq!(ours.get(field), spark.get(field), "{name}");
        }
        assert_eq!(results(&ours), results(&spark), "{name}");
        if spark["expected"]["unportable"] != json!([]) {
            continue;
        }
        assert_eq!(ours["expected"]["datasets"], spark["expected"]["datasets"], "{name}");
        assert_eq!(jobs(&ours), jobs(&spark), "{name}");
        if workers == Workers::Several && caches(&spark) {
            assert!(computed(&ours).is_superset(&computed(&spark)), "{name}");
        } else {
            assert_eq!(computed(&ours), computed(&spark), "{name}");
        }
    }
}

/// Deals the cases out among the seeds.
fn assert_faults_change_no_result(seeds: &[&str], flags: &[&str]) {
    let (cases, mut faults, mut restaged) = (cases(), 0, 0);
    for (turn, seed) in seeds.iter().enumerate() {
        let share = cases.iter().skip(turn).step_by(seeds.len()).cloned().collect();
        for (spark, ours) in both_runs(share, &[&["--faults", seed], flags].concat()) {
            assert_eq!(results(&ours), results(&spark), "{} with seed {seed}", spark["name"]);
            faults += ours["faults"].as_u64().unwrap();
            restaged += usize::from(jobs(&ours) != jobs(&spark));
        }
    }
    assert!(faults > 500, "only {faults} faults were injected");
    assert!(restaged > 10, "only {restaged} programs ran a stage again for lost output");
}

#[test]
fn threads_do_as_spark_did() {
    assert_does_as_spark_did(cases(), &[], Workers::One);
}

#[test]
fn a_cluster_does_as_spark_did() {
    assert_does_as_spark_did(cases(), &["--in-process", "3"], Workers::Several);
}

#[test]
fn a_cluster_of_one_worker_caches_as_spark_did() {
    let cases = cases().into_iter().filter(caches).collect();
    assert_does_as_spark_did(cases, &["--in-process", "1"], Workers::One);
}

#[test]
fn faults_change_no_result_on_threads() {
    assert_faults_change_no_result(&["1", "2", "3"], &[]);
}

#[test]
fn faults_change_no_result_on_a_cluster() {
    assert_faults_change_no_result(&["4", "5", "6"], &["--in-process", "2"]);
}

/// A program that counts `b`, which is defined by `fields` after a source `a`.
fn counting(fields: &str) -> String {
    let a = r#"{"name":"a","op":"range","n":9,"keys":3,"base":0,"seed":0,"partitions":2}"#;
    let actions = r#"[{"action":"count","dataset":"b"}]"#;
    format!(r#"{{"datasets":[{a},{{{fields}}}],"actions":{actions}}}"#)
}

const GOOD: &str = r#""name":"b","op":"reduce_by_key","inputs":["a"],"fn":"max""#;

#[test]
fn a_byte_order_mark_blank_lines_and_old_answers_change_nothing() {
    let clean = counting(GOOD);
    let answered = clean.replacen('{', r#"{"expected":{"actions":7},"faults":3,"#, 1);
    let ours = printed(&run_on(format!("\u{feff}{answered}\r\n\r\n").as_bytes(), &[]));
    assert_eq!(ours, printed(&run_on(clean.as_bytes(), &[])));
    assert_eq!(ours[0]["expected"]["actions"][0]["count"], 3);
}

#[test]
fn a_bad_program_gets_one_message_with_its_file_and_line() {
    let bad_datasets = [
        (r#""name":"b","op":"shuffle""#, "unknown variant `shuffle`"),
        (r#""name":"b","op":"flat_map","inputs":["a"]"#, "missing field `m`"),
        (r#""name":"b","op":"flat_map","inputs":["a"],"m":0"#, "nonzero"),
        (r#""name":"b","op":"distinct","inputs":["a"],"partition":2"#, "field `partition`"),
        (r#""name":"b","op":"join","inputs":["a"]"#, "needs two inputs"),
        (r#""name":"b","op":"distinct","inputs":["b"]"#, r#"dataset 2: there is no dataset "b""#),
        (r#""name":"c","op":"distinct","inputs":["a"]"#, r#"action 1: there is no dataset "b""#),
        (r#""name":"a","op":"distinct","inputs":["a"]"#, "is taken"),
        (r#""name":"b","op":"repartition","inputs":["a"],"partitions":0"#, "one partition"),
        (r#""name":"b","op":"distinct","inputs":["a"],"partitions":99999999999"#, "limit"),
        (
            r#""name":"b","op":"range","n":2,"keys":2,"base":9223372036854775807,"seed":0,"partitions":1"#,
            "64 bits",
        ),
    ];
    let bad_lines: [(&[u8], _); 4] = [
        (b"{\"datasets\":", "one JSON object"),
        (b"[]", "one JSON object"),
        (b"{\"name\":\"\xe9\"}", "UTF-8"),
        (b"{}", "`datasets`"),
    ];
    let bad_datasets = bad_datasets.map(|(fields, cause)| (counting(fields).into_bytes(), cause));
    let bad_lines = bad_lines.map(|(line, cause)| (line.to_vec(), cause));
    for (line, cause) in bad_datasets.into_iter().chain(bad_lines) {
        let output = run_on(&[counting(GOOD).as_bytes(), b"\n\n", &line].concat(), &[]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
        assert!(message.contains("programs.jsonl:3: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child =
        oracle().arg(CASES).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
