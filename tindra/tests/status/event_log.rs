//! The event log's file. What Spark makes of it is checked by `ui/check-history-server.sh`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Gate, Tap, engine, sums};

fn read(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.lines().all(|line| line.starts_with(r#"{"Event":"SparkListener"#)), "{text}");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn count(events: &[Value], name: &str) -> usize {
    events.iter().filter(|event| event["Event"] == format!("SparkListener{name}")).count()
}

#[test]
fn a_finished_log_has_each_job_stage_and_task() {
    let (engine, folder) = (engine(2), tempfile::tempdir().unwrap());
    let log = engine.log_events(folder.path().join("new"), "a \"name\"\n").unwrap();
    let sums = sums(&engine);
    sums.count().wait().unwrap();
    sums.count().wait().unwrap();
    let events = read(&log.finish().unwrap());
    let names = [
        "ExecutorAdded",
        "JobStart",
        "JobEnd",
        "StageCompleted",
        "TaskStart",
        "TaskEnd",
        "ApplicationEnd",
    ];
    assert_eq!(names.map(|name| count(&events, name)), [1, 2, 2, 3, 4, 4, 1]);
    assert!(events.iter().any(|event| event["App Name"] == "a \"name\"\n"));
}

#[test]
fn shutdown_finishes_a_log_that_began_in_the_middle_of_a_job() {
    let (engine, folder, (gate, pass)) = (engine(1), tempfile::tempdir().unwrap(), Gate::new());
    let file = || fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let earlier = sums(&engine).tap(move |_| pass()).count().submit().unwrap();
    gate.await_arrival();
    engine.log_events(&folder, "late").unwrap();
    assert_eq!(file().extension().unwrap(), "inprogress");
    drop(gate);
    earlier.wait().unwrap();
    sums(&engine).count().wait().unwrap();
    engine.shutdown(crate::PATIENCE).wait();
    assert_eq!(file().extension(), None);
    let events = read(&file());
    assert_eq!(
        ["JobStart", "JobEnd", "ApplicationEnd"].map(|name| count(&events, name)),
        [1, 1, 1]
    );
}

#[test]
fn a_folder_that_cannot_be_made_is_named_in_the_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = engine(1).log_events(file.path(), "nowhere").unwrap_err();
    assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
}
