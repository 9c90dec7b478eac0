//! Caches, and the freeing of stored data.

use tindra::{Dataset, Engine, ErrorKind};

use crate::support::{Gate, engine, eventually, kind};

fn counted(engine: &Engine, records: u64, partitions: usize, computed: &Gate) -> Dataset<u64> {
    let computed = computed.clone();
    engine.range(0..records, partitions).filter(move |_| computed.pass() < usize::MAX).boxed()
}

#[test]
fn a_cached_dataset_is_computed_once_until_it_is_unpersisted() {
    let (engine, computed) = (engine(2), Gate::default());
    let numbers = counted(&engine, 10, 3, &computed).cache();
    let twice =
        || (numbers.count().wait().unwrap() + numbers.count().wait().unwrap(), computed.count());
    assert_eq!(twice(), (20, 10));
    numbers.unpersist();
    assert_eq!(twice(), (20, 30));
    numbers.persist();
    assert_eq!(twice(), (20, 40));
}

#[test]
fn jobs_that_arrive_together_compute_each_block_once_and_one_cancel_spares_the_rest() {
    for fifo in [false, true] {
        let builder = Engine::builder().threads(2);
        let engine = if fifo { builder.fifo() } else { builder }.build().unwrap();
        let (computed, submitted) = (Gate::default(), Gate::default());
        let gate = submitted.clone();
        let held = move |_: &u64| {
            gate.wait_for(1);
            true
        };
        let shared = counted(&engine, 4, 4, &computed).filter(held).cache();
        let mut handles: Vec<_> = (0..5).map(|_| shared.sum().submit().unwrap()).collect();
        computed.wait_for(2);
        let last = handles.pop().unwrap();
        last.cancel();
        assert_eq!(kind(last.wait()), ErrorKind::Cancelled);
        submitted.pass();
        assert!(handles.into_iter().all(|handle| handle.wait().unwrap() == 6));
        assert!(computed.count() <= 5, "only the cancelled job's one block may be computed again");
    }
}

#[test]
fn a_cancelled_job_leaves_no_half_filled_block_and_a_waiter_takes_over() {
    let (engine, reached, cancelled) = (engine(1), Gate::default(), Gate::default());
    let (at_row, resume) = (reached.clone(), cancelled.clone());
    let source = engine.from_fn(1, move |task| {
        let (at_row, resume) = (at_row.clone(), resume.clone());
        Ok((0..500).inspect(move |row| {
            if *row == 120 && at_row.pass() == 0 {
                resume.wait_for(1);
                eventually("the task hears of the cancel", || task.is_cancelled());
            }
        }))
    });
    let cached = source.cache();
    let first = cached.count().submit().unwrap();
    reached.wait_for(1);
    let second = cached.count().submit().unwrap();
    first.cancel();
    cancelled.pass();
    assert_eq!((kind(first.wait()), second.wait().unwrap()), (ErrorKind::Cancelled, 500));
}

#[test]
fn a_full_cache_makes_a_lost_shuffle_needless_until_it_is_lost_too() {
    let (engine, computed) = (engine(2), Gate::default());
    let cached = counted(&engine, 10, 2, &computed).repartition(3).cache();
    cached.count().wait().unwrap();
    engine.faults().drop_shuffle(engine.faults().shuffles_read_by(&cached)[0]);
    assert_eq!((cached.sum().wait().unwrap(), computed.count()), (45, 10));
    engine.faults().lose_worker();
    assert_eq!((cached.sum().wait().unwrap(), computed.count()), (45, 20));
}

#[test]
fn stored_data_goes_with_the_last_dataset_that_can_read_it() {
    let scratch = tempfile::tempdir().unwrap();
    let engine = Engine::builder()
        .threads(2)
        .memory_limit(1 << 20)
        .scratch_dir(scratch.path())
        .build()
        .unwrap();
    let files = || crate::memory::scratch_files(scratch.path()).len();
    let computed = Gate::default();
    let cached = counted(&engine, 200_000, 4, &computed).repartition(2).cache();
    let derived = cached.clone().map(|n| n + 1);
    cached.count().wait().unwrap();
    drop(cached);
    assert_eq!((derived.count().wait().unwrap(), computed.count()), (200_000, 200_000));
    assert!(files() > 0);
    drop(derived);
    eventually("the files go", || files() == 0);
}

#[test]
fn a_checkpoint_cuts_the_lineage_and_outlives_its_worker() {
    let (engine, computed) = (engine(2), Gate::default());
    let pairs = counted(&engine, 10, 2, &computed)
        .key_by(|n| n % 3)
        .reduce_by_key(|a, b| a + b)
        .checkpoint()
        .wait()
        .unwrap();
    engine.faults().lose_worker();
    let again = pairs.reduce_by_key(|a, b| a + b).values();
    assert_eq!((again.sum().wait().unwrap(), computed.count()), (45, 10));
    assert!(!again.explain().to_string().contains("stage 1"), "the partitioner was not kept");
}
