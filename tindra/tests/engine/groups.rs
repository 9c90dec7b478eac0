//! Groups that are streamed to a closure.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use itertools::Itertools;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tindra::status::PartitionerInfo;
use tindra::{ErrorKind, Partitioner};

use crate::support::{Gate, OnDrop, engine, engine_within, kind, seeded, sorted};

const SMALL: usize = 1 << 20;

fn scrambled(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn sorted_cogroups_match_plain_maps_however_much_of_each_is_read(
        left in prop::collection::vec((0..12_u8, any::<i16>()), 0..200),
        right in prop::collection::vec((6..18_u8, "[a-c]{0,3}"), 0..60),
        partitions in 1..5_usize,
        wanted in 0..20_usize,
    ) {
        let mut expected = BTreeMap::<u8, (Vec<i16>, Vec<String>)>::new();
        sorted(left.clone()).into_iter().for_each(|(k, v)| expected.entry(k).or_default().0.push(v));
        sorted(right.clone()).into_iter().rev().for_each(|(k, v)| expected.entry(k).or_default().1.push(v));
        expected.values_mut().for_each(|(left, _)| left.truncate(wanted));

        let engine = engine(2);
        let both = engine.parallelize(left, partitions).cogroups(engine.parallelize(right, 2));
        let read = both.sorted_by(i16::cmp, |a, b| b.cmp(a)).map(move |_, left, right| {
            let right = right.collect_vec();
            (left.take(wanted).collect_vec(), right)
        });
        prop_assert_eq!(sorted(read.collect().wait().unwrap()), Vec::from_iter(expected));
    }
}

#[test]
fn a_group_far_larger_than_the_budget_comes_whole_and_in_order() {
    let engine = engine_within(SMALL);
    let pairs =
        engine.range(0..600_000, 4).map(|n| (if n % 2 == 0 { 0 } else { n % 1000 }, scrambled(n)));
    let error = pairs.clone().group_by_key().count().wait().unwrap_err();
    assert!(
        error.kind() == ErrorKind::OutOfMemory && error.message().contains("`groups`"),
        "{error}"
    );

    let gaps =
        pairs.groups().sorted().flat_map(|_, values| values.tuple_windows().map(|(a, b)| a <= b));
    let counts = gaps.count_by_value().collect().wait().unwrap();
    let expected = (1..1000).step_by(2).map(|key| ((key, true), 599));
    assert_eq!(sorted(counts), sorted(expected.chain([((0, true), 299_999)])));
}

#[test]
fn two_huge_sides_of_one_key_can_be_read_in_turns() {
    let engine = engine_within(SMALL);
    let side = |step| engine.range(0..200_000, 3).map(move |n| ((), (n * step) % 200_000));
    let matched =
        side(7).cogroups(side(11)).sorted().map(|_, a, b| a.zip(b).filter(|(a, b)| a == b).count());
    assert_eq!(matched.collect().wait().unwrap(), [((), 200_000)]);
}

#[test]
fn more_keys_than_fit_in_a_table_each_come_once_with_both_sides() {
    let engine = engine_within(SMALL);
    let placed = |range, times: u64| {
        let pairs = engine
            .range(range, 2)
            .flat_map(move |n| (0..times).map(move |_| (format!("key {n}"), n)));
        pairs.partition_by(Partitioner::hash(1))
    };
    let sizes = placed(0..30_000, 2)
        .cogroups(placed(20_000..40_000, 1))
        .map(|_, a, b| (a.count(), b.count()));
    let sizes = sizes.values().count_by_value().collect().wait().unwrap();
    assert_eq!(sorted(sizes), [((0, 1), 10_000), ((2, 0), 20_000), ((2, 1), 10_000)]);
}

#[test]
fn keys_that_hash_alike_stay_apart() {
    #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
    struct Careless(String);
    impl Hash for Careless {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    let engine = engine_within(SMALL);
    let pairs = engine.range(0..900, 2).map(|n| (Careless(format!("{:2000}", n % 300)), n));
    let spans = pairs.groups().sorted().map(|_, values| values.collect_vec()).values();
    assert_eq!(
        sorted(spans.collect().wait().unwrap()),
        (0..300).map(|n| [n, n + 300, n + 600]).collect_vec()
    );
}

#[test]
fn groups_keep_the_partitioner_and_need_no_shuffle_after_one() {
    let engine = engine(2);
    let sums =
        engine.range(0..9, 3).key_by(|n| n % 2).groups().map(|_, values| values.sum::<u64>());
    assert_eq!(sums.info().partitioner(), Some(PartitionerInfo::Hash));
    let again = sums.groups().sorted_by_key(|n| *n).flat_map(|_, values| values);
    assert!(!again.explain().to_string().contains("stage 2"));
    assert_eq!(sorted(again.collect().wait().unwrap()), [(0, 20), (1, 16)]);
}

#[test]
fn a_panic_in_the_order_or_the_closure_names_the_operator() {
    let engine = engine(1);
    let groups = || engine.range(0..9, 1).key_by(|_| 0).groups();
    let in_order = groups().sorted_by(|_, _| panic!("no order")).map(|_, _| ()).count();
    let in_closure = groups().flat_map(|_, values| values.map(|n| 1 / n)).values().sum();
    for error in [in_order.wait().unwrap_err(), in_closure.wait().unwrap_err()] {
        assert!(error.operator().unwrap().starts_with("groups."), "{error}");
    }
}

#[test]
fn cancelling_ends_a_group_that_is_being_read() {
    let (engine, started, ended) = (engine(1), Gate::default(), Gate::default());
    let gates = (started.clone(), ended.clone());
    let groups = engine.range(0..1000, 1).key_by(|_| 0).groups().flat_map(move |_, values| {
        let (started, ended) = gates.clone();
        started.pass();
        let ended = OnDrop(ended);
        values.flat_map(|_| 0_u64..).inspect(move |_| _ = &ended)
    });
    let handle = groups.count().submit().unwrap();
    started.wait_for(1);
    handle.cancel();
    ended.wait_for(1);
    assert_eq!(kind(handle.wait()), ErrorKind::Cancelled);
}
