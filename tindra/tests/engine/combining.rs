//! A map task combines in several ways, by how its keys repeat. Each gives the same totals.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use tindra::{ErrorKind, Partitioner};

use crate::support::{engine, engine_within, kind, sorted};

const RECORDS: u64 = 130_000;

fn totals<K: Ord>(pairs: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut totals = BTreeMap::new();
    pairs.for_each(|(key, value)| *totals.entry(key).or_default() += value);
    totals.into_iter().collect()
}

#[test]
fn keys_that_never_repeat_or_repeat_evenly_or_are_skewed_are_all_added_up() {
    let unrepeated: fn(u64) -> u64 = |n| n % 100_000;
    let even: fn(u64) -> u64 = |n| fastrand::Rng::with_seed(n).u64(..50_000);
    let skewed: fn(u64) -> u64 = |n| if n % 5 < 2 { n % 97 } else { n };
    let engine = engine(2);
    for key in [unrepeated, even, skewed] {
        let pairs = engine.range(0..RECORDS, 1).map(move |n| (key(n), n));
        let sums =
            pairs.shuffle_partitions(2).reduce_by_key(|a, b| a + b).collect().wait().unwrap();
        assert!(sorted(sums) == totals((0..RECORDS).map(|n| (key(n), n))));
    }
}

#[test]
fn a_borrowed_key_is_made_only_when_it_is_new() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
    struct Name(String);
    impl Borrow<str> for Name {
        fn borrow(&self) -> &str {
            &self.0
        }
    }
    impl From<&str> for Name {
        fn from(text: &str) -> Self {
            MADE.fetch_add(1, Ordering::Relaxed);
            Self(text.into())
        }
    }
    let engine = engine(2);
    let lines = engine.range(0..1000, 2).map(|n| format!("all {}", n % 2));
    let counts = lines
        .reduce_by_ref(|line, all| line.split(' ').for_each(|it| all.add(it, 1)), |a, b| a + b);
    let expected = [("0", 500), ("1", 500), ("all", 1000)].map(|(it, n)| (Name(it.into()), n));
    assert_eq!(sorted(counts.collect().wait().unwrap()), expected);
    assert_eq!(MADE.load(Ordering::Relaxed), 2 * 3);
}

#[test]
fn borrowed_keys_spill_and_meet_owned_ones_in_a_join() {
    let (engine, name) = (engine_within(1 << 20), |n: u64| format!("key {}", n % 9000));
    // The partitioner is that of other keys, and must not be trusted.
    let placed = engine.range(0..20_000, 2).map(|n| (n, n)).partition_by(Partitioner::hash(2));
    let sums = placed.reduce_by_ref(move |(_, n), sums| sums.add(&*name(n), n), |a, b| a + b);
    let names = engine.range(0..9000, 2).map(move |n| (name(n), ()));
    let joined = sums.join(names).map_values(|(sum, ())| sum).stream().wait().unwrap();
    let joined = joined.blocking().map(Result::unwrap);
    assert!(sorted(joined) == totals((0..20_000).map(|n| (name(n), n))));
}

#[test]
fn a_panic_while_adding_names_the_line_of_the_reduce() {
    let engine = engine(1);
    let (numbers, line) = (engine.range(0..1, 1), line!() + 1);
    let broken = numbers.reduce_by_ref::<String, u64>(|_, _| panic!("no key"), |a, _| a);
    let outcome = broken.count().max_attempts(1).wait();
    assert!(outcome.as_ref().unwrap_err().to_string().contains(&format!("combining.rs:{line}")));
    assert_eq!(kind(outcome), ErrorKind::TaskFailed);
}

#[test]
fn a_broadcast_of_several_shards_gives_every_match_in_order() {
    let engine = engine(2);
    let small = engine.range(0..70_000, 3).map(|n| (n % 30_000, n));
    let keys = engine.range(0..4000, 4).map(|n| (10 * n, ()));
    let matches = |key: u64| (key..70_000).step_by(30_000).filter(move |_| key < 30_000);
    let joined = keys.clone().broadcast_join(small.clone()).map(|(_, ((), n))| n);
    assert!(
        joined.collect().wait().unwrap().into_iter().eq((0..4000).flat_map(|n| matches(10 * n)))
    );
    assert_eq!(keys.broadcast_subtract_by_key(small).count().wait().unwrap(), 1000);
}
