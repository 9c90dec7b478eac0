//! Retries, lost output and rollback, on real threads.

use std::sync::{Arc, Mutex};

use tindra::testing::Faults;
use tindra::{Dataset, Engine, ErrorKind, ShuffleId};

use crate::support::{Gate, engine, kind, sorted};

/// Loses one map output just as the first reducer has finished.
fn lose_after_first_reducer(faults: &Faults, shuffle: ShuffleId) -> Gate {
    let (injector, finished) = (faults.clone(), Gate::default());
    let reducers = finished.clone();
    faults.fail_tasks(move |task| {
        if task.writes().is_none() && finished.pass() == 0 {
            injector.lose_output(shuffle, 1);
        }
        false
    });
    reducers
}

/// 0..9000 dealt out in an order that differs each time that it is computed.
fn dealt(engine: &Engine) -> Dataset<u64> {
    let runs = Gate::default();
    let groups =
        engine.range(0..9000, 3).key_by(|n| n % 97).group_by_key().flat_map(|(_, values)| values);
    let reordered = groups.map_partitions(move |_, part| {
        let mut part = Vec::from_iter(part);
        part.rotate_left(runs.pass() * 7 + 1);
        part
    });
    reordered.repartition(5).boxed()
}

#[test]
fn a_task_is_retried_up_to_the_limit_of_its_job() {
    let engine = engine(2);
    engine.faults().fail_tasks(|task| task.partition() == 1 && task.attempt() < 3);
    let sum = || engine.range(0..10, 3).sum();
    assert_eq!(kind(sum().wait()), ErrorKind::TaskFailed);
    assert!(sum().max_attempts(3).wait().unwrap_err().message().contains("3 times"));
    assert_eq!(sum().max_attempts(4).wait().unwrap(), 45);
}

#[test]
fn a_lost_output_reruns_only_its_own_partition() {
    let (engine, computed) = (engine(1), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&computed);
    let source = engine.range(0..40, 4).map_partitions(move |task, part| {
        log.lock().unwrap().push(task.partition());
        part
    });
    let sums = source.key_by(|n| n % 9).reduce_by_key(|a, b| a + b).values();
    let reducers =
        lose_after_first_reducer(&engine.faults(), engine.faults().shuffles_read_by(&sums)[0]);
    assert_eq!((sums.sum().wait().unwrap(), reducers.count()), (780, 4));
    assert_eq!(*computed.lock().unwrap(), [0, 1, 2, 3, 1]);
}

#[test]
fn a_worker_lost_at_any_moment_costs_no_row() {
    for moment in 0..12 {
        let (engine, tasks) = (engine(2), Gate::default());
        let faults = engine.faults();
        engine.faults().fail_tasks(move |_| {
            if tasks.pass() == moment {
                faults.lose_worker();
            }
            false
        });
        assert_eq!(
            sorted(dealt(&engine).cache().collect().wait().unwrap()),
            Vec::from_iter(0..9000)
        );
    }
}

#[test]
fn a_repartition_that_is_computed_again_neither_loses_nor_doubles_rows() {
    type Read = fn(Dataset<u64>) -> Vec<u64>;
    let reads: [Read; 3] = [
        |rows| rows.collect().wait().unwrap(),
        |rows| rows.cache().collect().wait().unwrap(),
        |rows| rows.take(9000).wait().unwrap(),
    ];
    for read in reads {
        let engine = engine(1);
        let rows = dealt(&engine);
        let reducers =
            lose_after_first_reducer(&engine.faults(), engine.faults().shuffles_read_by(&rows)[0]);
        assert_eq!(sorted(read(rows)), Vec::from_iter(0..9000));
        assert!(reducers.count() > 5, "nothing was rolled back");
    }
}

#[test]
fn results_that_the_user_has_seen_are_not_mixed_with_recomputed_ones() {
    type Read = fn(Dataset<u64>) -> tindra::Error;
    let reads: [Read; 2] = [
        |rows| rows.run_job(0..5, |_, part| part.count(), |_, _| Ok(())).wait().unwrap_err(),
        |rows| rows.stream().wait().unwrap().blocking().find_map(Result::err).unwrap(),
    ];
    for read in reads {
        let engine = engine(1);
        let rows = dealt(&engine);
        lose_after_first_reducer(&engine.faults(), engine.faults().shuffles_read_by(&rows)[0]);
        let error = read(rows);
        assert!(
            error.kind() == ErrorKind::RecoveryFailed && error.message().contains("checkpoint"),
            "{error}"
        );
    }
}

#[test]
fn a_checkpoint_makes_an_indeterminate_dataset_safe_to_recover() {
    let (engine, rows_seen) = (engine(1), Arc::new(Mutex::new(0)));
    let rows = dealt(&engine).checkpoint().wait().unwrap().repartition(4);
    lose_after_first_reducer(&engine.faults(), engine.faults().shuffles_read_by(&rows)[0]);
    let total = Arc::clone(&rows_seen);
    let add = move |_, rows| {
        *total.lock().unwrap() += rows;
        Ok(())
    };
    rows.run_job(0..4, |_, part| part.count(), add).wait().unwrap();
    assert_eq!(*rows_seen.lock().unwrap(), 9000);
}

#[test]
fn each_partition_commits_once_though_its_first_attempt_fails() {
    let (engine, commits) =
        (Engine::builder().threads(2).max_attempts(2).build().unwrap(), Gate::default());
    let counter = commits.clone();
    let job = engine.range(0..4, 4).for_each_partition(move |task, _| {
        assert!(task.claim_commit() && task.claim_commit());
        if task.attempt() == 0 {
            return Err("before committing".into());
        }
        counter.pass();
        Ok(())
    });
    job.wait().unwrap();
    assert_eq!(commits.count(), 4);
}
