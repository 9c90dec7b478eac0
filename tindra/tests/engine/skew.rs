//! A partition that is far larger than the rest is shared among tasks, and nothing else changes.

use std::fmt::Debug;

use tindra::status::DecisionKind;
use tindra::{Accumulator, Data, Dataset, Engine, Partitioner, Pipe, Plans, plan};

use crate::support::{Gate, engine, sorted, was_shared};

type Pairs = Dataset<(u64, u64)>;

const EVENTS: u64 = 20_000;
const HOT: u64 = 7;

/// Half have one key. Some of the rest are not among the `users`.
fn events(engine: &Engine, partitions: usize) -> Pairs {
    engine
        .range(0..EVENTS, partitions)
        .key_by(|n| if n % 2 == 0 { HOT } else { n % 3000 })
        .shuffle_partitions(4)
        .boxed()
}

/// Half of them have no `events`, and the hot one is there twice.
fn users(engine: &Engine) -> Pairs {
    engine.range(0..2001, 4).key_by(|n| if *n == 2000 { HOT } else { *n }).boxed()
}

/// Checks against one thread, which shares nothing.
#[track_caller]
fn check_shared<T: Data + Ord + Debug>(build: impl Fn(&Engine) -> Dataset<T>) {
    let alone = engine(1);
    let expected = sorted(build(&alone).collect().wait().unwrap());
    assert!(!was_shared(&alone));
    let spilling = Engine::builder().threads(3).memory_limit(8 << 20).encode_everything(true);
    for engine in [engine(2), spilling.build().unwrap()] {
        assert!(sorted(build(&engine).collect().wait().unwrap()) == expected);
        assert!(was_shared(&engine));
    }
}

#[test]
fn two_tasks_work_on_one_hot_key_at_once_even_if_one_map_task_wrote_it() {
    let (engine, meeting) = (engine(2), Gate::default());
    let joined = events(&engine, 1).join(users(&engine)).map(move |(key, (event, user))| {
        // The first and the last record of the key.
        if (key, user) == (HOT, HOT) && [0, EVENTS - 2].contains(&event) {
            meeting.pass();
            meeting.wait_for(2);
        }
    });
    assert_eq!(joined.partitions(), 4);
    joined.count().wait().unwrap();
    let job = engine.status().jobs()[0].clone();
    let details = engine.job_details(job.info().id()).unwrap();
    let stage = details.stages().last().unwrap();
    let DecisionKind::SharedPartition { tasks, records, .. } = stage.decisions()[1].kind() else {
        panic!("{:?}", stage.decisions());
    };
    assert!(records >= EVENTS / 2 && stage.decisions()[1].to_string().contains("join at"));
    assert_eq!((stage.tasks().total(), stage.tasks().done()), (3 + tasks as u64, 3 + tasks as u64));
}

#[test]
fn each_join_gives_each_row_once_with_the_hot_key_on_either_side_and_the_other_shuffled_or_not() {
    for is_placed in [false, true] {
        let users = |engine: &Engine| match is_placed {
            true => users(engine).partition_by(Partitioner::hash(4)).cache(),
            false => users(engine),
        };
        check_shared(|engine| events(engine, 3).join(users(engine)).boxed());
        check_shared(|engine| events(engine, 3).full_outer_join(users(engine)).boxed());
        check_shared(|engine| users(engine).full_outer_join(events(engine, 3)).boxed());
        check_shared(|engine| users(engine).left_outer_join(events(engine, 3)).boxed());
        check_shared(|engine| users(engine).subtract_by_key(events(engine, 3)).boxed());
        check_shared(|engine| events(engine, 3).subtract_by_key(users(engine)).boxed());
    }
}

#[test]
fn shares_pass_through_unions_and_further_joins() {
    let joined =
        |engine: &Engine| events(engine, 3).join(users(engine)).map_values(|(event, _)| event);
    check_shared(|engine| users(engine).union(joined(engine).map(|pair| pair)));
    check_shared(|engine| joined(engine).left_outer_join(users(engine)).boxed());
    check_shared(|engine| joined(engine).broadcast_join(users(engine)).boxed());
    check_shared(|engine| joined(engine).map(|(_, event)| event % 5).count_by_value().boxed());
}

#[test]
fn groups_stay_whole_and_sorts_stay_in_order_when_their_partition_is_shared() {
    check_shared(|engine| events(engine, 3).groups().map(|_, values| values.sum::<u64>()).boxed());
    check_shared(|engine| {
        events(engine, 3).cogroup(users(engine)).map_values(|(a, b)| (a.len(), b.len())).boxed()
    });
    let in_order = |engine: &Engine| {
        let placed = events(engine, 3).partition_by(Partitioner::hash(4)).collect().wait().unwrap();
        let shared = was_shared(engine);
        let keys = events(engine, 3).sort_by_key().keys().collect().wait().unwrap();
        (placed, keys, shared && was_shared(engine))
    };
    let (whole, shared) = (in_order(&engine(1)), in_order(&engine(2)));
    assert!(shared.2 && whole.0 == shared.0 && whole.1 == shared.1);
}

#[test]
fn whatever_needs_a_whole_partition_gets_one() {
    fn check<T: Send + 'static>(engine: &Engine, dataset: Dataset<T, impl Pipe<Item = T>>) {
        dataset.count().wait().unwrap();
        assert!(!was_shared(engine), "{dataset:?}");
    }
    let engine = engine(2);
    let joined = events(&engine, 3).join(users(&engine));
    check(&engine, joined.clone().map_partitions(|_, rows| rows).map(drop));
    check(&engine, joined.clone().zip_with_index());
    check(&engine, joined.clone().sample(0.5, 1));
    check(&engine, joined.clone().cache());
    check(&engine, joined.clone().reduce_by_key(|a, _| a));
    check(&engine, joined.clone().union(joined.clone()));
    check(&engine, joined.clone().right_outer_join(users(&engine)));
    // Each share would run the closure on the other side again, and might get other records.
    let stamped =
        users(&engine).partition_by(Partitioner::hash(4)).map_values(|_| fastrand::u64(..));
    check(&engine, events(&engine, 3).join(stamped.clone()));
    let cached = stamped.cache();
    let joined = events(&engine, 3).join(cached.clone());
    cached.unpersist();
    check(&engine, joined);
    check(&engine, engine.range(0..EVENTS, 4).key_by(|n| *n).join(users(&engine)));
}

#[test]
fn aggregate_still_folds_whole_partitions_and_checkpoints_and_streams_have_the_same_ones() {
    let of = |engine: &Engine| {
        let rows = events(engine, 3).partition_by(Partitioner::hash(4));
        let largest = rows.aggregate(0, |n, _| n + 1, u64::max).wait().unwrap();
        let streamed: Vec<_> =
            rows.stream().wait().unwrap().blocking().map(Result::unwrap).collect();
        let (kept, shared) = (rows.checkpoint().wait().unwrap(), was_shared(engine));
        let partitions =
            kept.map_partitions(|_, rows| [Vec::from_iter(rows)]).collect().wait().unwrap();
        ((largest, streamed, partitions), shared)
    };
    assert!(of(&engine(2)) == (of(&engine(1)).0, true));
}

#[test]
fn an_accumulator_counts_once_if_one_stage_cuts_its_partition_in_two_ways() {
    let (engine, meeting) = (engine(2), Gate::default());
    let seen = engine.accumulator::<u64>();
    let hot = engine.range(0..EVENTS, 1).key_by(|_| HOT).partition_by(Partitioner::hash(2));
    // The last share of the join ends only after some that are cut the other way.
    let (held, freed) = (meeting.clone(), meeting);
    let hot = hot.accumulate(&seen, |_| 1);
    let other = engine.parallelize([(HOT, ())], 1);
    let joined = hot.clone().join(other).map(move |(_, (n, ()))| {
        if n == EVENTS - 1 {
            held.wait_for(1)
        }
    });
    let direct = hot.map(move |(_, n)| {
        if n == EVENTS / 4 {
            _ = freed.pass()
        }
    });
    assert_eq!(joined.union(direct).count().wait().unwrap(), 2 * EVENTS);
    assert_eq!(seen.value(), EVENTS);
}

/// `counters` see the rows of the join, and the records of its other side.
fn counted(engine: &Engine, counters: [Accumulator<u64>; 2]) -> Pairs {
    let users = users(engine).accumulate(&counters[1], |_| 1).reduce_by_key(u64::min);
    let rows = events(engine, 3).left_outer_join(users).accumulate(&counters[0], |_| 1);
    rows.map_values(|(event, _)| event).boxed()
}

fn engines() -> [Engine; 2] {
    [
        Engine::builder().threads(2).max_attempts(2).build().unwrap(),
        Engine::builder().in_process_cluster(2, Plans::new()).build().unwrap(),
    ]
}

#[test]
fn accumulators_count_each_record_once_whether_jobs_share_its_partition_or_not() {
    for engine in engines() {
        let counters = [engine.accumulator(), engine.accumulator()];
        let rows = plan!(|engine, counters: [Accumulator<u64>; 2]| counted(engine, counters));
        let counts = || counters.each_ref().map(Accumulator::value);
        assert_eq!((rows.count().wait().unwrap(), counts()), (EVENTS, [EVENTS, 2001]));
        assert!(was_shared(&engine));
        plan!(|engine, rows: Pairs| rows.batches(9).count()).wait().unwrap();
        assert_eq!(counts(), [EVENTS, 2001]);
        assert_eq!((rows.count().wait().unwrap(), counts()), (EVENTS, [EVENTS, 2001]));
    }
}

#[test]
fn the_side_that_every_share_reads_counts_in_full() {
    let engine = engine(2);
    let seen = engine.accumulator::<u64>();
    let users = users(&engine).reduce_by_key(u64::min).accumulate(&seen, |_| 1).cache();
    events(&engine, 3).join(users).count().wait().unwrap();
    assert_eq!((was_shared(&engine), seen.value()), (true, 2000));
}

#[test]
fn a_shared_map_partition_survives_failed_shares_and_lost_output() {
    for engine in engines() {
        let counters = [engine.accumulator(), engine.accumulator()];
        let sums = plan!(|engine, counters: [Accumulator<u64>; 2]| {
            counted(engine, counters).map(|(_, event)| (event % 2, event)).per_key().sum().boxed()
        });
        let expected = [(0, (0..EVENTS).step_by(2).sum()), (1, (1..EVENTS).step_by(2).sum())];
        let (faults, ended) = (engine.faults(), Gate::default());
        faults.fail_tasks(move |task| task.attempt() == 0 && ended.pass() % 3 == 0);
        assert_eq!(sorted(sums.collect().wait().unwrap()), expected);
        assert!(was_shared(&engine));
        for partition in 0..4 {
            faults.lose_output(faults.shuffles_read_by(&sums)[0], partition);
            assert_eq!(sorted(sums.collect().wait().unwrap()), expected);
        }
        faults.lose_worker();
        assert_eq!(sorted(sums.collect().wait().unwrap()), expected);
        assert_eq!(counters.each_ref().map(Accumulator::value), [EVENTS, 2001]);
    }
}
