//! No depth of lineage overflows a stack, in running, printing or dropping, and closures get the
//! stack that is asked for.

use std::hint::black_box;

use tindra::{Engine, ErrorKind, Plans, plan};

use crate::support::{engine, kind};

#[test]
fn twenty_thousand_chained_maps_run() {
    let engine = engine(1);
    let last = (0..20_000)
        .fold(engine.range(0..1, 1).boxed(), |numbers, _| numbers.map(|n| n + 1).boxed());
    assert_eq!(last.collect().wait().unwrap(), [20_000]);
    assert_eq!(last.explain().to_string().lines().count(), 20_002);
    assert!(format!("{last:?}").contains("map at"));
}

#[test]
fn ten_thousand_chained_shuffles_run() {
    let engine = engine(2);
    let first = engine.parallelize([(0_u64, 1)], 1).boxed();
    let last = (0..10_000).fold(first, |pairs, _| {
        pairs.map(|(key, n)| (key + 1, n)).reduce_by_key(|a, b| a + b).boxed()
    });
    assert_eq!(last.collect().wait().unwrap(), [(10_000, 1)]);
    assert!(last.explain().to_dot().contains("s9999 -> s10000"));
}

#[test]
fn three_thousand_chained_unions_run() {
    let engine = engine(2);
    let all = (1..3_000)
        .fold(engine.range(0..1, 1).boxed(), |all, n| all.union(engine.range(n..n + 1, 1)));
    assert_eq!(all.count().wait().unwrap(), 3_000);
}

#[test]
fn long_chains_of_caches_joins_and_sorts_run_and_drop() {
    let engine = engine(2);
    let one = || engine.parallelize([(0, 0_u64)], 1).reduce_by_key(|a, _| a).boxed();
    let cached = (0..5_000).fold(one(), |pairs, _| pairs.map_values(|n| n + 1).cache());
    let other = one();
    let joined = (0..5_000)
        .fold(one(), |pairs, _| pairs.join(other.clone()).map_values(|(n, _)| n + 1).boxed());
    assert_eq!(
        [cached.collect().wait().unwrap(), joined.collect().wait().unwrap()],
        [[(0, 5_000)]; 2]
    );
    drop((0..20_000).fold(engine.range(0..4, 2).boxed(), |numbers, _| numbers.sort().boxed()));
}

#[test]
fn a_stage_past_the_limit_is_refused() {
    let engine = engine(1);
    let last = (0..100_000)
        .fold(engine.range(0..1, 1).boxed(), |numbers, _| numbers.map(|n| n + 1).boxed());
    assert_eq!(kind(last.count().wait()), ErrorKind::Invalid);
}

/// The compiler must never walk the type of such a chain, which doubles in size with each operator.
#[test]
fn a_long_unboxed_chain_compiles_with_any_action() {
    macro_rules! fivefold {
        ($numbers:expr) => {
            $numbers.map(|n| n + 1).filter(|_| true).flat_map(Some).key_by(|_| ()).values()
        };
    }
    let engine = engine(1);
    let chain = fivefold!(fivefold!(fivefold!(fivefold!(engine.range(0..3, 1)))));
    assert_eq!((chain.count().wait().unwrap(), chain.sum().wait().unwrap()), (3, 15));
    assert_eq!((chain.first().wait().unwrap(), chain.mean().wait().unwrap()), (Some(4), Some(5.0)));
    let scratch = tempfile::tempdir().unwrap();
    assert_eq!(chain.write_lines(scratch.path().join("out")).wait().unwrap(), 3);
}

#[test]
fn a_union_with_too_many_partitions_names_the_remedy_for_a_loop() {
    let wide = engine(1).range(0..1, 1 << 24);
    let error = wide.clone().union(wide).count().wait().unwrap_err();
    assert!(error.message().contains("`shuffle_partitions` after the union"), "{error}");
}

/// Takes about so many MiB of stack.
fn recurse(mebibytes: u64) -> u64 {
    fn down(levels: u64) -> u64 {
        let frame = [0_u8; 64 << 10];
        if levels == 0 { 0 } else { down(levels - 1) + u64::from(black_box(&frame)[0]) }
    }
    down(16 * mebibytes) + mebibytes
}

#[test]
fn tasks_merges_and_futures_get_the_stack_that_is_asked_for() {
    let builder = || Engine::builder().stack_size(128 << 20);
    for builder in [builder(), builder().in_process_cluster(1, Plans::new())] {
        let engine = builder.build().unwrap();
        let total = plan!(|engine| {
            let calls = engine.limit().concurrency(1);
            let deep = engine.range(0..2, 2).map(|_| recurse(20));
            deep.map_async(&calls, |n| async move { n + recurse(20) })
                .reduce(|a, b| a + b + recurse(20))
        });
        assert_eq!(total.wait().unwrap(), Some(100));
    }
}

#[test]
fn a_long_chain_leaves_each_closure_an_eighth_of_the_stack() {
    let engine = Engine::builder().stack_size(32 << 20).build().unwrap();
    let last = (0..40_000).fold(engine.range(0..1, 1).boxed(), |numbers, link| {
        numbers.map(move |n| if link % 50 == 0 { n + recurse(3) } else { n }).boxed()
    });
    assert_eq!(last.collect().wait().unwrap(), [2400]);
}

#[test]
fn a_stack_size_out_of_range_is_refused() {
    for bytes in [0, (2 << 20) - 1, usize::MAX] {
        let error = Engine::builder().stack_size(bytes).build().unwrap_err();
        assert!(error.to_string().contains("from 2 MiB to 1 GiB"), "{error}");
    }
}
