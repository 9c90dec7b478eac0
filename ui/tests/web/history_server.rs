//! Spark's own History Server reads an event log. `ui/check-history-server.sh` runs this.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use serde_json::{Value, json};
use tindra::Engine;

use crate::scenes;
use crate::support::{Gate, Process, Tap, eventually, get, try_get};

/// Runs a success, a job with a skipped stage, one with a retry, a failure and a cancel.
fn run_jobs(engine: &Engine) {
    let sums = scenes::sums(engine);
    sums.count().name("success").wait().unwrap();
    sums.count().name("skip").wait().unwrap();

    let tried = AtomicBool::new(false);
    let flaky =
        engine.range(0..3, 3).tap(move |n| assert!(*n != 1 || tried.swap(true, Ordering::SeqCst)));
    flaky.count().name("retry").max_attempts(2).wait().unwrap();

    let broken = engine.range(0..1, 1).tap(|_| panic!("broken on purpose"));
    broken.count().name("failure").max_attempts(3).wait().unwrap_err();

    let gate = Gate::default();
    let (_, job) = scenes::held(engine, &gate, "cancel");
    job.cancel();
    job.wait().unwrap_err();
    gate.open();
    eventually("killed tasks to end", || engine.status().pools().is_empty().then_some(()));
}

fn columns(rows: &Value, id: &str, names: &[&str]) -> Value {
    let mut rows = rows.as_array().unwrap().clone();
    rows.sort_by_key(|row| row[id].as_u64());
    rows.iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Value>()).collect()
}

#[test]
#[ignore = "needs Java, and SPARK_HOME set to Spark or to the pyspark package"]
fn the_history_server_reports_the_right_jobs_stages_and_tasks() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::builder().threads(1).build().unwrap();
    let log = engine.log_events(&folder, "five jobs").unwrap();
    run_jobs(&engine);
    let log = log.finish().unwrap();

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (logs, output) = (folder.path().display(), tempfile::NamedTempFile::new().unwrap());
    let mut command = Command::new(format!("{}/bin/spark-class", env::var("SPARK_HOME").unwrap()));
    command
        .arg("org.apache.spark.deploy.history.HistoryServer")
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env(
            "SPARK_HISTORY_OPTS",
            format!("-Dspark.history.fs.logDirectory=file:{logs} -Dspark.history.ui.port={port}"),
        )
        .stdout(Stdio::null())
        .stderr(output.reopen().unwrap());
    let _server = Process(command.spawn().unwrap());

    let (server, id) = (format!("http://127.0.0.1:{port}"), log.file_name().unwrap().display());
    let api = format!("{server}/api/v1/applications/{id}");
    let application =
        eventually("the log to be listed", || try_get(&api).filter(|answer| answer.status == 200))
            .json();
    assert_eq!(
        (&application["name"], &application["attempts"][0]["completed"]),
        (&json!("five jobs"), &json!(true))
    );

    let names = [
        "description",
        "status",
        "numCompletedStages",
        "numSkippedStages",
        "numFailedStages",
        "numCompletedTasks",
        "numSkippedTasks",
        "numFailedTasks",
    ];
    let expected = json!([
        ["success", "SUCCEEDED", 2, 0, 0, 6, 0, 0],
        ["skip", "SUCCEEDED", 1, 1, 0, 2, 4, 0],
        ["retry", "SUCCEEDED", 1, 0, 0, 3, 0, 1],
        ["failure", "FAILED", 0, 0, 1, 0, 0, 3],
        ["cancel", "FAILED", 1, 0, 1, 4, 0, 0],
    ]);
    assert_eq!(columns(&get(&format!("{api}/jobs")).json(), "jobId", &names), expected);

    let stages = get(&format!("{api}/stages")).json();
    let names = [
        "status",
        "numTasks",
        "numCompleteTasks",
        "numFailedTasks",
        "numKilledTasks",
        "shuffleWriteRecords",
    ];
    let expected = json!([
        ["COMPLETE", 4, 4, 0, 0, 20],
        ["COMPLETE", 2, 2, 0, 0, 0],
        ["SKIPPED", 4, 0, 0, 0, 0],
        ["COMPLETE", 2, 2, 0, 0, 0],
        ["COMPLETE", 3, 3, 1, 0, 0],
        ["FAILED", 1, 0, 3, 0, 0],
        ["COMPLETE", 4, 4, 0, 0, 20],
        ["FAILED", 2, 0, 0, 1, 0],
    ]);
    assert_eq!(columns(&stages, "stageId", &names), expected);
    assert!(
        columns(&stages, "stageId", &["failureReason"])[5][0]
            .as_str()
            .unwrap()
            .contains("broken on purpose")
    );

    let job = scenes::last_job(&engine);
    for page in [
        "jobs/",
        &format!("jobs/job/?id={job}"),
        "stages/",
        "stages/stage/?id=0&attempt=0",
        "executors/",
    ] {
        assert_eq!(get(&format!("{server}/history/{id}/{page}")).status, 200, "{page}");
    }
    let complaints = fs::read_to_string(output).unwrap();
    assert!(!complaints.contains("Exception"), "{complaints}");
}
