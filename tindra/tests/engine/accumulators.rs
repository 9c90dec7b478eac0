//! Accumulators count each partition exactly once.

use std::ops::AddAssign;

use tindra::{Engine, ErrorKind};

use crate::support::{engine, kind};

#[test]
fn a_retry_a_sample_a_lost_output_and_a_second_action_add_nothing() {
    let engine = Engine::builder().threads(2).max_attempts(2).build().unwrap();
    let (seen, faults) = (engine.accumulator::<u64>(), engine.faults());
    faults.fail_tasks(|task| task.attempt() == 0);
    let sorted = engine.range(0..100, 4).accumulate(&seen, |_| 1).sort();
    sorted.count().wait().unwrap();
    assert_eq!(seen.value(), 100);
    faults.lose_output(faults.shuffles_read_by(&sorted)[0], 1);
    sorted.count().wait().unwrap();
    assert_eq!((seen.take(), seen.value()), (100, 0));
}

#[test]
fn a_failed_attempt_adds_nothing() {
    let engine = Engine::builder().max_attempts(2).build().unwrap();
    let total = engine.accumulator::<u32>();
    let adder = total.clone();
    let job = engine.range(0..1, 1).for_each_partition(move |task, _| {
        adder.add(&task, if task.attempt() == 0 { 100 } else { 5 });
        if task.attempt() == 0 { Err("first attempt".into()) } else { Ok(()) }
    });
    job.wait().unwrap();
    assert_eq!(total.value(), 5);
}

#[test]
fn a_partition_cached_by_a_task_that_then_fails_still_counts() {
    let engine = engine(1);
    let seen = engine.accumulator::<u64>();
    let cached = engine.range(0..10, 1).accumulate(&seen, |_| 1).cache();
    assert_eq!(kind(cached.for_each(|_| panic!("after the cache")).wait()), ErrorKind::TaskFailed);
    assert_eq!((cached.count().wait().unwrap(), seen.value()), (10, 10));
}

#[test]
fn a_partial_read_counts_until_a_whole_one_replaces_it() {
    let engine = engine(1);
    let seen = engine.accumulator::<u64>();
    let numbers = engine.range(0..10, 1).accumulate(&seen, |_| 1);
    let totals = [numbers.take(3), numbers.collect(), numbers.take(3)]
        .map(|action| action.wait().map(|_| seen.value()).unwrap());
    assert_eq!(totals, [3, 10, 10]);
}

#[test]
fn a_long_lived_accumulator_keeps_the_total_of_datasets_that_are_gone() {
    let engine = engine(2);
    let seen = engine.accumulator::<u64>();
    (0..50).for_each(|_| {
        assert_eq!(engine.range(0..100, 100).accumulate(&seen, |_| 1).count().wait().unwrap(), 100)
    });
    assert_eq!(seen.value(), 5_000);
}

#[test]
fn a_merge_that_panics_fails_the_job_rather_than_give_a_wrong_total() {
    #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
    struct Broken;
    impl AddAssign for Broken {
        fn add_assign(&mut self, _: Self) {
            panic!("cannot merge");
        }
    }
    let engine = engine(1);
    let job = engine.range(0..10, 2).accumulate(&engine.accumulator(), |_| Broken).count();
    assert_eq!(kind(job.wait()), ErrorKind::TaskFailed);
}
