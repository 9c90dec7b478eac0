use std::collections::HashMap;

use tindra::{Accumulator, Action, BoxError, Boxed, Broadcast, Data, Dataset, DatasetId, Engine, Explanation, Json, Key};
use tindra::{Partitioner, Pipe, PlanOutput, Plans, RecordStream, Records, StageId, TaskContext, TaskId};

fn size<T: Data>(dataset: Dataset<T, impl Pipe<Item = T>>) -> u64 {
    dataset.boxed().count().wait().unwrap()
}

fn kinds<K: Key>(keys: Dataset<K, Boxed<K>>) -> u64 {
    size::<K>(keys.distinct())
}

#[test]
fn narrow_operators() -> Result<(), BoxError> {
    let engine = Engine::new()?;
    let numbers = || engine.range(0..4, 2).boxed();
    let seen: Accumulator<u64> = engine.accumulator();
    let one: Broadcast<u64> = engine.broadcast(1);
    let chain = numbers()
        .map(move |n| n + *one)
        .filter(|n| *n > 0)
        .filter_map(Some)
        .flat_map(|n| [n])
        .try_map(u32::try_from)
        .sample(1.0, 7_u64)
        .accumulate(&seen, |_| 1)
        .indeterminate()
        .key_by(|n| *n)
        .map_values(Json)
        .flat_map_values(|n: Json<u32>| Some(n.0 + *n))
        .map_partitions_keeping_keys(|_: TaskContext, pairs: Records<(u32, u32)>| pairs)
        .values()
        .coalesce(1)
        .zip_with_index()
        .keys()
        .name("chain")
        .prefer_hosts(|_| ["here"]);
    let (_, partitions, plan): (DatasetId, usize, Explanation) = (chain.id(), chain.partitions(), chain.explain());
    assert!(partitions == 1 && ![plan.to_string(), plan.to_mermaid(), plan.to_dot()].contains(&String::new()));
    assert_eq!((chain.collect().wait()?, seen.value(), seen.take()), (vec![2, 4, 6, 8], 4, 4));
    let described = numbers().map_partitions(move |task, _| {
        let _: (TaskId, StageId, u32, bool, bool) = (task.task(), task.stage(), task.attempt(), task.is_cancelled(), task.claim_commit());
        seen.add(&task, 1);
        [(task.partition(), task.partitions())]
    });
    assert_eq!(described.collect().wait()?, [(0, 2), (1, 2)]);
    assert_eq!(size(engine.from_fn(2, |task: TaskContext| Ok([task.partition()]))), 2);
    assert_eq!(size(engine.union([numbers(), numbers()]).union(engine.parallelize([9], 1))), 9);
    assert_eq!(size(numbers().cartesian(numbers())), 16);
    assert_eq!(size(numbers().zip_partitions(numbers(), |_, left, right| left.zip(right))), 4);
    let cached: Dataset<u64> = numbers().cache();
    cached.unpersist();
    cached.persist();
    assert_eq!(kinds(cached.checkpoint().wait()?), 4);
    Ok(())
}

#[test]
fn wide_operators() -> Result<(), BoxError> {
    let engine = Engine::new()?;
    let pairs = || engine.range(0..4, 2).key_by(|n| n % 2).shuffle_partitions(2).boxed();
    let add = |a: u64, b: u64| a + b;
    assert_eq!(size(pairs().partition_by(Partitioner::hash(2)).partition_by(Partitioner::custom(1, |_| 0)).partition_by_range(2)), 4);
    assert_eq!(size(pairs().reduce_by_key(add).aggregate_by_key(0, add, add).combine_by_key(|v| v, add, add)), 2);
    assert_eq!(size::<(u64, Vec<u64>)>(pairs().group_by_key()), 2);
    assert_eq!(size::<(u64, (Vec<u64>, Vec<u64>))>(pairs().cogroup(pairs())), 2);
    assert_eq!(size::<(u64, (u64, u64))>(pairs().join(pairs()).union(pairs().broadcast_join(pairs()))), 16);
    assert_eq!(size::<(u64, (u64, Option<u64>))>(pairs().left_outer_join(pairs())), 8);
    assert_eq!(size::<(u64, (Option<u64>, u64))>(pairs().right_outer_join(pairs())), 8);
    assert_eq!(size::<(u64, (Option<u64>, Option<u64>))>(pairs().full_outer_join(pairs())), 8);
    assert_eq!(size(pairs().subtract_by_key(pairs())) + size(pairs().subtract(pairs())), 0);
    assert_eq!(size(pairs().intersection(pairs()).repartition(3)), 4);
    assert_eq!(size(pairs().sort_by_key().sort_by_key_descending().sort_by(|pair| pair.1).sort()), 4);
    Ok(())
}

#[test]
fn actions() -> Result<(), BoxError> {
    let engine = Engine::new()?;
    let (numbers, add) = (engine.range(1..5, 2).boxed(), |a: u64, b: u64| a + b);
    assert_eq!([numbers.min_by_key(|n| n % 4).wait()?, numbers.max_by_key(|n| n % 4).wait()?], [Some(4), Some(3)]);
    assert_eq!(numbers.clone().key_by(|n| n % 2).lookup(0).wait()?, [2, 4]);
    assert_eq!([numbers.sum().wait()?, numbers.fold(0, add).wait()?, numbers.aggregate(0, add, add).wait()?], [10; 3]);
    assert_eq!([numbers.reduce(add).wait()?, numbers.min().wait()?, numbers.max().wait()?, numbers.first().wait()?], [10, 1, 4, 1].map(Some));
    assert_eq!([numbers.take(1).wait()?, numbers.top_by_key(1, |n| *n).wait()?, numbers.top_by(1, u64::cmp).wait()?], [[1], [4], [4]]);
    let counts: HashMap<u64, u64> = numbers.clone().key_by(|_| 0).count_by_key().wait()?;
    let stream: RecordStream<u64> = numbers.stream().wait()?;
    assert_eq!(stream.blocking().count() as u64, counts[&0]);
    numbers.for_each(drop).wait()?;
    numbers.for_each_partition(|_, _| Ok(())).wait()?;
    numbers.run_job([0], |_, part| part.count(), |_: usize, _: usize| Ok(())).wait()?;
    assert_eq!(numbers.repartition(1).write_shuffles().wait()?, [[4_u64]]);
    Ok(())
}

#[test]
fn plans() -> Result<(), BoxError> {
    fn load(engine: &Engine, end: u64) -> Dataset<u64> {
        engine.range(0..end, engine.parallelism()).cache()
    }
    fn total(_: &Engine, (numbers, by, seen): (Dataset<u64>, Broadcast<u64>, Accumulator<u64>)) -> Action<u64> {
        numbers.accumulate(&seen, |_| 1).map(move |n| n * *by).sum()
    }
    fn returned<O: PlanOutput>(output: O) -> O {
        output
    }
    let plans = Plans::new().with(load).with(total);
    plans.serve_if_worker();
    #[cfg(feature = "ray")]
    let _: tindra::EngineBuilder = Engine::builder().ray("127.0.0.1:6379", plans.clone());
    let engine = Engine::builder().in_process_cluster(2, plans).build()?;
    let numbers = returned(engine.plan(load, 4));
    assert_eq!(engine.plan(total, (numbers, engine.broadcast(2), engine.accumulator())).wait()?, 12);
    Ok(())
}
