//! Watching an action: its state, its progress and its result.

use std::sync::{Arc, Mutex, OnceLock};

use futures_util::StreamExt;
use serde_json::json;
use tindra::status::JobState;
use tindra::{Action, Dataset, Engine, ErrorKind, Files, JobWatcher, Progress};

use crate::support::{Gate, endless, engine, eventually, kind};

/// The progress that each task of `numbers` sees as it begins, and then that at the end.
pub fn progress_seen(build: impl FnOnce(&Engine, Dataset<u64>) -> Action<()>) -> Vec<Progress> {
    let (engine, seen) = (engine(1), Arc::new(Mutex::new(Vec::new())));
    let watcher = Arc::new(OnceLock::<JobWatcher>::new());
    let (log, watched) = (Arc::clone(&seen), Arc::clone(&watcher));
    let numbers = engine.from_fn(4, move |_| {
        log.lock().unwrap().push(watched.wait().progress());
        Ok(0..100)
    });
    let job = build(&engine, numbers.boxed()).submit().unwrap();
    let watcher = watcher.get_or_init(|| job.watch());
    job.wait().unwrap();
    let mut seen = seen.lock().unwrap().clone();
    seen.push(watcher.progress());
    seen
}

#[test]
fn the_total_has_the_preparatory_jobs_from_the_start_and_nothing_falls() {
    let seen = progress_seen(|_, numbers| {
        numbers.zip_with_index().sort().repartition(2).count().map(drop)
    });
    // Counting, sampling, two map stages and the result.
    let totals: Vec<_> =
        seen.iter().map(Progress::tasks_total).filter(|total| *total > 0).collect();
    assert!(
        totals.len() > 10 && totals.iter().all(|total| *total == 4 + 4 + 4 + 4 + 2),
        "{totals:?}"
    );
    assert!(
        seen.is_sorted_by_key(Progress::tasks_done) && seen.is_sorted_by_key(Progress::fraction)
    );
    assert!((8..12).contains(&seen[seen.len() - 2].tasks_done()), "{seen:?}");
    assert_eq!((seen[seen.len() - 1].tasks_done(), seen[seen.len() - 1].fraction()), (18, 1.0));
}

#[test]
fn take_counts_every_partition_that_it_may_need() {
    let seen = progress_seen(|_, numbers| numbers.take(150).map(drop));
    assert!(seen[1..].iter().all(|progress| progress.tasks_total() == 4), "{seen:?}");
}

#[test]
fn a_panic_in_map_fails_the_action() {
    let engine = engine(1);
    let failing = || engine.range(0..1, 1).count().map(|count| assert_eq!(count, 2));
    assert_eq!(kind(failing().wait()), ErrorKind::HandlerFailed);
    assert_eq!(kind(failing().submit().unwrap().wait()), ErrorKind::HandlerFailed);
}

#[tokio::test]
async fn watchers_see_a_job_queue_run_and_end() {
    let engine = Engine::builder().threads(1).max_running_jobs(1).build().unwrap();
    let (started, go_on) = (Gate::default(), Gate::default());
    let blocker = endless(&engine, 1, &started, &Gate::default()).count().submit().unwrap();
    let gate = go_on.clone();
    let numbers = engine.range(0..2, 2).map(move |n| gate.wait_for(n as usize));
    let job = numbers.count().map(|count| format!("{count} records")).submit().unwrap().share();
    let mut updates = job.updates();
    assert_eq!(updates.next().await.unwrap().state(), JobState::Queued);

    let watcher = blocker.watch();
    watcher.cancel();
    assert_eq!(kind(watcher.clone().await), ErrorKind::Cancelled);
    assert_eq!(watcher.state(), JobState::Cancelled);
    while updates.next().await.unwrap().progress().tasks_done() == 0 {}
    let halfway = json!({ "state": "running", "tasks_done": 1, "tasks_total": 2, "fraction": 0.5, "error": null });
    assert_eq!((json!(job.latest()), job.result().is_none()), (halfway, true));

    go_on.pass();
    assert_eq!(updates.collect::<Vec<_>>().await.last().unwrap().state(), JobState::Succeeded);
    assert_eq!(job.result().unwrap().unwrap(), "2 records");
    assert_eq!((job.clone().await.unwrap(), job.updates().count().await), ("2 records".into(), 1));
}

#[test]
fn a_shared_job_runs_until_its_last_clone_is_dropped_and_a_plain_watcher_keeps_nothing() {
    let (engine, started, ended) = (engine(1), Gate::default(), Gate::default());
    let handle = endless(&engine, 1, &started, &ended).count().submit().unwrap();
    let (watcher, shared) = (handle.watch(), handle.share());
    started.wait_for(1);
    drop(shared.clone());
    engine.range(0..1, 1).count().wait().unwrap();
    eventually("it is still running", || watcher.state() == JobState::Running);
    drop(shared);
    assert_eq!(kind(watcher.wait()), ErrorKind::Cancelled);
}

#[test]
fn bad_input_names_no_other_file_either() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("first.csv", "a,b\n1,2\n"), ("second.csv", "b,a\n1,2\n")] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let engine = engine(1);
    let error = engine
        .read_csv::<(u8, u8)>(Files::find(folder.path()).unwrap())
        .count()
        .wait()
        .unwrap_err();
    assert!(error.message().contains("first.csv") && error.message().contains("second.csv"));
    assert!(!error.bad_input().unwrap().to_string().contains(".csv"), "{error}");
}

#[test]
fn a_client_can_be_shown_bad_input_without_its_path() {
    #[derive(serde::Deserialize)]
    #[expect(dead_code, reason = "only read")]
    struct Sale {
        shop: String,
        price: f64,
    }
    let engine = engine(1);
    let fault_of = |name: &str, text: &'static str| {
        let files = Files::from_bytes(format!("/srv/secret/{name}"), text);
        let error = engine.read_table::<Sale>(files).count().wait().unwrap_err();
        let fault = error.bad_input().unwrap();
        assert!(
            error.message().contains("secret") && error.message().ends_with(&fault.to_string())
        );
        assert!(!format!("{fault} {fault:?} {}", json!(fault)).contains("secret"), "{fault}");
        fault
    };
    let cell = fault_of("a.csv", "shop,price\nnorth,1\nsouth,cheap\n");
    assert_eq!((cell.line(), cell.column()), (Some(3), Some(r#"2 ("price")"#)));
    assert!(cell.cause().contains("cheap") && json!(cell)["line"] == 3, "{cell}");
    assert_eq!(fault_of("a.jsonl", "{\"shop\":\"a\",\"price\":1}\n{oops\n").line(), Some(2));
    assert_eq!(fault_of("a.csv", "\u{1f}\0s\0h\0o\0p\0\n\0").line(), None);
    assert_eq!(engine.range(0..1, 1).map(|n| 1 / n).sum().wait().unwrap_err().bad_input(), None);
}
