//! Each diagnosis fires on a job built to have its problem, and none on a healthy job.
//!
//! Here a sleep is the work itself: it takes a known time, however busy the machine is.

use std::time::Duration;
use std::{fs, thread};

use tindra::status::{Diagnosis, DiagnosisKind};
use tindra::{Action, Engine, Files, Plans};

use crate::{Gate, Tap, engine, last_job};

fn work(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

fn diagnoses(engine: &Engine) -> Vec<Diagnosis> {
    last_job(engine).diagnoses().to_vec()
}

#[track_caller]
fn only(engine: &Engine, kind: DiagnosisKind, line: u32) -> Diagnosis {
    let found = diagnoses(engine);
    let [diagnosis] = &found[..] else { panic!("{found:#?}") };
    let location = diagnosis.location();
    assert_eq!((diagnosis.kind(), location.file(), location.line()), (kind, file!(), line));
    diagnosis.clone()
}

#[test]
fn healthy_jobs_have_none() {
    let engine = engine(2);
    let pairs = engine.range(0..8, 8).tap(|_| work(100)).map(|n| (n, n)).cache();
    pairs.clone().reduce_by_key(|a, b| a + b).count().wait().unwrap();
    assert!(diagnoses(&engine).is_empty(), "{:#?}", diagnoses(&engine));
    pairs.map(|pair| pair.0).tap(|_| work(100)).count().wait().unwrap();
    assert!(diagnoses(&engine).is_empty(), "{:#?}", diagnoses(&engine));
}

#[test]
fn a_hot_key_is_skew() {
    let engine = engine(2);
    let pairs = engine.range(0..100, 2).map(|n| (if n < 90 { 0 } else { n }, n));
    let (grouped, line) = (pairs.shuffle_partitions(4).group_by_key(), line!());
    grouped.tap(|(_, values)| work(10 * values.len() as u64)).count().wait().unwrap();
    assert!(only(&engine, DiagnosisKind::Skew, line).remedy().contains("keys"));
}

#[test]
fn one_new_file_among_reused_ones_is_no_skew() {
    fn slow_count(engine: &Engine, files: Files) -> Action<u64> {
        engine.read_lines(files).tap(|_| work(600)).count()
    }
    let folder = tempfile::tempdir().unwrap();
    let plans = Plans::new().named("count", slow_count);
    let builder = Engine::builder().threads(2).state_dir(folder.path().join("state"), plans);
    let engine = builder.build().unwrap();
    for day in 1..=2 {
        fs::write(folder.path().join(format!("{day}.txt")), format!("{day:099}\n")).unwrap();
        let files = Files::find(folder.path().join("*.txt")).unwrap().split_size(100);
        assert_eq!(engine.durable(slow_count, files).wait().unwrap(), day);
    }
    assert_eq!(last_job(&engine).status().reuse().reused(), 1);
    assert!(diagnoses(&engine).iter().all(|it| it.kind() != DiagnosisKind::Skew));
}

#[test]
fn one_long_task_on_many_slots_is_too_few_partitions() {
    let engine = engine(4);
    let (numbers, line) = (engine.range(0..1, 1), line!());
    numbers.tap(|_| work(600)).count().wait().unwrap();
    assert!(only(&engine, DiagnosisKind::FewPartitions, line).finding().contains("1 of 4 slots"));
}

#[test]
fn a_shuffle_larger_than_memory_is_a_spill() {
    let engine = Engine::builder().threads(1).memory_limit(8 << 20).build().unwrap();
    let rows = engine.range(0..20_000, 4).map(|n| (n, "x".repeat(1000)));
    let (shuffled, line) = (rows.repartition(4), line!());
    shuffled.count().wait().unwrap();
    only(&engine, DiagnosisKind::Spill, line);
}

#[test]
fn sharing_slots_with_another_pool_is_queueing() {
    let (engine, (gate, pass)) = (engine(1), Gate::new());
    // Short records, since a task that reaches no record is not parked, and so delays nobody.
    let hog = engine.range(0..u64::MAX, 1).tap(move |_| {
        pass();
        work(1);
    });
    let _hog = hog.count().pool("hog").submit().unwrap();
    gate.await_arrival();
    drop(gate);
    let (job, line) = (engine.range(0..800, 1).tap(|_| work(1)).count(), line!());
    job.pool("modest").wait().unwrap();
    assert!(
        only(&engine, DiagnosisKind::Queued, line)
            .finding()
            .contains("other pools, such as \"hog\"")
    );
}

#[test]
fn waiting_for_admission_is_queueing() {
    let engine = Engine::builder().threads(1).max_running_jobs(1).build().unwrap();
    let _first = engine.range(0..1, 1).tap(|_| work(600)).count().submit().unwrap();
    let (job, line) = (engine.range(0..1, 1).count(), line!());
    job.wait().unwrap();
    assert!(only(&engine, DiagnosisKind::Queued, line).finding().contains("admitted"));
}

#[test]
fn costly_work_done_by_two_jobs_should_be_cached() {
    let engine = engine(1);
    let (costly, line) = (engine.range(0..4, 4).tap(|_| work(50)), line!());
    costly.count().wait().unwrap();
    assert!(diagnoses(&engine).is_empty());
    costly.map(|n| n + 1).count().wait().unwrap();
    assert!(only(&engine, DiagnosisKind::Recomputed, line).remedy().contains("cache()"));
}

#[test]
fn costly_work_done_by_two_stages_of_one_job_should_be_cached() {
    let engine = engine(1);
    let (costly, line) = (engine.range(0..4, 4).tap(|_| work(50)), line!());
    costly.clone().map(|n| (n, 0)).join(costly.map(|n| (n + 1, 1))).count().wait().unwrap();
    only(&engine, DiagnosisKind::Recomputed, line);
}

#[test]
fn a_union_in_a_loop_that_doubles_its_partitions_is_found_even_through_checkpoints() {
    let engine = engine(2);
    let edges = engine.range(0..20, 1).map(|n| (n, n + 1)).boxed();
    for (checkpoints, follows_remedy) in [(false, false), (true, false), (false, true)] {
        let (mut labels, mut line) = (engine.range(0..21, 1).map(|n| (n, n)).boxed(), 0);
        for _ in 0..7 {
            let all;
            (all, line) = (edges.clone().join(labels.clone()).values().union(labels), line!());
            let all = if follows_remedy { all.shuffle_partitions(2) } else { all };
            labels = all.reduce_by_key(u64::min).boxed();
            labels = if checkpoints { labels.checkpoint().wait().unwrap() } else { labels };
        }
        if !checkpoints {
            labels.count().wait().unwrap();
        }
        if follows_remedy {
            assert!(diagnoses(&engine).is_empty() && labels.partitions() == 2);
            continue;
        }
        let found = only(&engine, DiagnosisKind::GrowingPartitions, line);
        assert!(found.finding().contains("from 2 to 128"), "{found}");
        assert!(found.remedy().contains("shuffle_partitions"));
    }
}
