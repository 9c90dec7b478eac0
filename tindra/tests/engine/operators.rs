//! Every operator against plain iterators, at any partition count, in memory and spilling.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use ordered_float::OrderedFloat;
use proptest::prelude::*;
use tindra::{Data, Dataset, Engine, ErrorKind, Partitioner, Pipe};

use crate::support::{engine, kind, seeded, sorted};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| engine(3));

type Pair = (u8, i64);

#[derive(Clone, Debug)]
struct Input {
    rows: Vec<Pair>,
    partitions: usize,
    placed: bool,
}

impl Input {
    fn dataset(&self) -> Dataset<Pair> {
        let rows = ENGINE.parallelize(self.rows.clone(), self.partitions);
        if self.placed { rows.partition_by(Partitioner::hash(3)).boxed() } else { rows.boxed() }
    }

    fn in_order(&self) -> Dataset<Pair> {
        Self { placed: false, ..self.clone() }.dataset()
    }

    fn iter(&self) -> impl Iterator<Item = Pair> + Clone {
        self.rows.iter().copied()
    }

    fn groups(&self) -> BTreeMap<u8, Vec<i64>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        sorted(self.iter())
            .into_iter()
            .for_each(|(key, value)| groups.entry(key).or_default().push(value));
        groups
    }
}

fn input() -> impl Strategy<Value = Input> {
    let some = (prop::collection::vec((0..12_u8, -5..5_i64), 0..40), 1..9_usize, any::<bool>());
    let none = Just((Vec::new(), 0, false));
    prop_oneof![6 => some, 1 => none].prop_map(|(rows, partitions, placed)| Input {
        rows,
        partitions,
        placed,
    })
}

fn all<T: Data>(dataset: Dataset<T, impl Pipe<Item = T>>) -> Vec<T> {
    dataset.boxed().collect().wait().unwrap()
}

fn list<T>(records: impl IntoIterator<Item = T>) -> Vec<T> {
    records.into_iter().collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn narrow_operators_match_iterators(x in input(), n in 1..5_usize) {
        let rows = || x.in_order();
        prop_assert_eq!(all(rows().map(|(k, v)| v + i64::from(k))), list(x.iter().map(|(k, v)| v + i64::from(k))));
        prop_assert_eq!(all(rows().filter(|(_, v)| *v > 0)), list(x.iter().filter(|(_, v)| *v > 0)));
        prop_assert_eq!(all(rows().filter_map(|(k, _)| k.checked_sub(4))), list(x.iter().filter_map(|(k, _)| k.checked_sub(4))));
        prop_assert_eq!(all(rows().flat_map(|(_, v)| 0..v)), list(x.iter().flat_map(|(_, v)| 0..v)));
        prop_assert_eq!(all(rows().try_map(|(k, _)| i8::try_from(k))), list(x.iter().map(|(k, _)| k as i8)));
        prop_assert_eq!(all(rows().map_values(|v| -v).values()), list(x.iter().map(|(_, v)| -v)));
        prop_assert_eq!(all(rows().flat_map_values(|v| 0..v)), list(x.iter().flat_map(|(k, v)| (0..v).map(move |v| (k, v)))));
        prop_assert_eq!(all(rows().key_by(|(_, v)| *v).keys()), list(x.iter().map(|(_, v)| v)));
        prop_assert_eq!(all(rows().map_partitions(|_, part| part).coalesce(n).cache()), x.rows.clone());
        prop_assert_eq!(all(rows().zip_with_index()), list(x.iter().zip(0..)));
        prop_assert_eq!(all(rows().checkpoint().wait().unwrap()), x.rows.clone());
        prop_assert_eq!((all(rows().sample(0.0, 1)), all(rows().sample(1.0, 1))), (vec![], x.rows.clone()));
        prop_assert_eq!(all(rows().sample(0.5, 9)), all(rows().sample(0.5, 9)));
    }

    #[test]
    fn operators_on_two_datasets_match_iterators(x in input(), y in input()) {
        prop_assert_eq!(all(x.in_order().union(y.in_order())), list(x.iter().chain(y.iter())));
        prop_assert_eq!(sorted(all(x.dataset().union(y.dataset()))), sorted(x.iter().chain(y.iter())));
        let product = x.iter().flat_map(|a| y.iter().map(move |b| (a, b)));
        prop_assert_eq!(sorted(all(x.dataset().cartesian(y.dataset()))), sorted(product));
        let zipped = x.in_order().zip_partitions(x.in_order(), |_, left, right| left.zip(right));
        prop_assert_eq!(all(zipped), list(x.iter().zip(x.iter())));
        let (xs, ys) = (BTreeSet::from_iter(x.iter()), BTreeSet::from_iter(y.iter()));
        prop_assert_eq!(sorted(all(x.dataset().intersection(y.dataset()))), list(&xs & &ys));
        prop_assert_eq!(sorted(all(x.dataset().subtract(y.dataset()))), sorted(x.iter().filter(|row| !ys.contains(row))));
    }

    #[test]
    fn keyed_operators_match_iterators(x in input(), n in 1..6_usize) {
        let sums = list(x.groups().into_iter().map(|(key, values)| (key, values.iter().sum::<i64>())));
        prop_assert_eq!(sorted(all(x.dataset().reduce_by_key(|a, b| a + b))), sums.clone());
        prop_assert_eq!(sorted(all(x.dataset().shuffle_partitions(n).aggregate_by_key(0, |a, b| a + b, |a, b| a + b))), sums);
        let lists = x.dataset().combine_by_key(|v| vec![v], |c, v| [c, vec![v]].concat(), |a, b| [a, b].concat());
        prop_assert_eq!(sorted(all(lists.map_values(sorted))), list(x.groups()));
        prop_assert_eq!(sorted(all(x.dataset().group_by_key().map_values(sorted))), list(x.groups()));
        prop_assert_eq!(sorted(all(x.dataset().distinct())), list(BTreeSet::from_iter(x.iter())));
        prop_assert_eq!(sorted(all(x.dataset().repartition(n))), sorted(x.iter()));
        let custom = x.dataset().partition_by(Partitioner::custom(n, move |key: &u8| usize::from(*key) % n));
        let placed = all(custom.map_partitions(|task, part| part.map(move |(key, _)| (task.partition(), key))));
        prop_assert_eq!(sorted(placed), sorted(x.iter().map(|(key, _)| (usize::from(key) % n, key))));
    }

    #[test]
    fn sorts_match_the_standard_one(x in input(), n in 1..6_usize) {
        let keys = sorted(x.iter().map(|(key, _)| key));
        prop_assert_eq!(all(x.dataset().shuffle_partitions(n).sort()), sorted(x.iter()));
        prop_assert_eq!(all(x.dataset().sort_by_key().keys()), keys.clone());
        prop_assert_eq!(all(x.dataset().sort_by_key_descending().keys()), list(keys.iter().rev().copied()));
        prop_assert_eq!(all(x.dataset().sort_by(|row| Reverse(*row))), list(sorted(x.iter()).into_iter().rev()));
        prop_assert_eq!(all(x.dataset().partition_by_range(n).keys().map_partitions(|_, part| sorted(part))), keys);
    }

    #[test]
    fn joins_match_nested_loops(x in input(), y in input()) {
        let (left, right) = (x.groups(), y.groups());
        let keys = BTreeSet::from_iter(left.keys().chain(right.keys()).copied());
        let side = |groups: &BTreeMap<u8, Vec<i64>>, key| groups.get(&key).cloned().unwrap_or_default();
        let padded = |values: Vec<i64>| if values.is_empty() { vec![None] } else { list(values.into_iter().map(Some)) };
        let mut full = Vec::new();
        for &key in &keys {
            for v in padded(side(&left, key)) {
                full.extend(padded(side(&right, key)).into_iter().map(|w| (key, (v, w))));
            }
        }
        let full = sorted(full);
        let inner = list(full.iter().filter_map(|&(k, (v, w))| Some((k, (v?, w?)))));
        prop_assert_eq!(sorted(all(x.dataset().join(y.dataset()))), inner.clone());
        prop_assert_eq!(sorted(all(x.dataset().broadcast_join(y.dataset()))), inner.clone());
        prop_assert_eq!(sorted(all(x.dataset().sort_by_key().join(y.dataset()))), inner);
        prop_assert_eq!(sorted(all(x.dataset().left_outer_join(y.dataset()))), list(full.iter().filter_map(|&(k, (v, w))| Some((k, (v?, w))))));
        prop_assert_eq!(sorted(all(x.dataset().right_outer_join(y.dataset()))), list(full.iter().filter_map(|&(k, (v, w))| Some((k, (v, w?))))));
        prop_assert_eq!(sorted(all(x.dataset().full_outer_join(y.dataset()))), full);
        prop_assert_eq!(sorted(all(x.dataset().subtract_by_key(y.dataset()))), sorted(x.iter().filter(|(k, _)| !right.contains_key(k))));
        let groups = x.dataset().cogroup(y.dataset()).map_values(|(vs, ws)| (sorted(vs), sorted(ws)));
        prop_assert_eq!(sorted(all(groups)), list(keys.iter().map(|&key| (key, (side(&left, key), side(&right, key))))));
    }

    #[test]
    fn actions_match_iterators(x in input(), n in 0..12_usize) {
        let (rows, values, plain) = (x.in_order(), x.in_order().values().boxed(), || x.iter().map(|(_, v)| v));
        prop_assert_eq!(rows.count().wait()?, x.rows.len() as u64);
        prop_assert_eq!((values.sum().wait()?, values.fold(0, |a, b| a + b).wait()?), (plain().sum(), plain().sum()));
        prop_assert_eq!((values.min().wait()?, values.max().wait()?), (plain().min(), plain().max()));
        prop_assert_eq!(values.reduce(|_, later| later).wait()?, plain().last());
        prop_assert_eq!(values.aggregate(vec![], |c, v| [c, vec![v]].concat(), |a, b| [a, b].concat()).wait()?, list(plain()));
        prop_assert_eq!((rows.first().wait()?, rows.take(n).wait()?), (x.iter().next(), list(x.iter().take(n))));
        prop_assert_eq!(rows.stream().wait()?.blocking().collect::<Result<Vec<_>, _>>()?, x.rows.clone());
        prop_assert_eq!(sorted(rows.count_by_key().wait()?), list(x.groups().into_iter().map(|(k, vs)| (k, vs.len() as u64))));
        let mut best = x.rows.clone();
        best.sort_by_key(|(key, _)| Reverse(*key));
        prop_assert_eq!(rows.top_by_key(n, |(key, _)| *key).wait()?, list(best.into_iter().take(n)));
    }
}

#[test]
fn values_are_combined_in_order_however_many_keys_there_are() {
    const RECORDS: u64 = 300_007;
    let follows = |(first, last): (u64, u64), (next, end): (u64, u64)| {
        assert!(last < next);
        (first, end)
    };
    for keys in [100, 40_000, 150_000, 10_000_000] {
        let key = move |n| fastrand::Rng::with_seed(n).u64(..keys);
        let mut expected = BTreeMap::new();
        (0..RECORDS).for_each(|n| expected.entry(key(n)).or_insert((n, n)).1 = n);
        let pairs = ENGINE.range(0..RECORDS, 1).map(move |n| (key(n), (n, n)));
        assert!(sorted(all(pairs.reduce_by_key(follows))) == list(expected), "{keys} keys");
    }
}

#[test]
fn empty_partitions_do_not_break_a_reduction() {
    let above = |least| ENGINE.range(1..25, 12).filter(move |n| *n > least);
    assert_eq!((above(22).sum().wait().unwrap(), above(22).min().wait().unwrap()), (47, Some(23)));
    assert_eq!(
        (above(99).count().wait().unwrap(), above(99).reduce(|a, b| a + b).wait().unwrap()),
        (0, None)
    );
}

#[test]
fn take_finds_enough_in_filtered_data_and_reads_no_further() {
    let take = |n| ENGINE.range(0..80, 8).filter(|n| n % 25 == 0).take(n).wait().unwrap();
    assert_eq!((take(3), take(9), take(0)), (vec![0, 25, 50], vec![0, 25, 50, 75], vec![]));
    let poisoned = ENGINE.range(0..80, 8).map(|n| if n < 3 { n } else { panic!("read too far") });
    assert_eq!(poisoned.take(3).wait().unwrap(), [0, 1, 2]);
}

#[test]
fn equal_sort_keys_are_all_kept_in_one_partition() {
    let rows = ENGINE.range(0..600, 6).map(|i| (42, i)).shuffle_partitions(4).sort_by_key();
    assert_eq!(sorted(all(rows.clone().values())), list(0..600));
    assert_eq!(sorted(all(rows.map_partitions(|_, part| [part.count()]))), [0, 0, 0, 600]);
}

#[test]
fn a_sort_balances_its_partitions() {
    let rows = ENGINE.range(0..40_000, 5).map(|n| n * n % 1_000_003).shuffle_partitions(4).sort();
    assert!(
        all(rows.map_partitions(|_, part| [part.count()]))
            .iter()
            .all(|size| (9_000..11_000).contains(size))
    );
}

#[test]
fn ordered_floats_group_nans_and_zeros() {
    for partitions in [1, 7] {
        let keys = ENGINE.parallelize(
            [f64::NAN, -f64::NAN, 0.0, -0.0, 2.5].map(|key| (OrderedFloat(key), ())),
            partitions,
        );
        let counts = keys.count_by_key().wait().unwrap();
        assert_eq!([f64::NAN, 0.0, 2.5].map(|key| counts[&OrderedFloat(key)]), [2, 2, 1]);
    }
}

#[test]
fn a_mistake_in_a_recipe_is_reported_by_the_first_action() {
    let numbers = || ENGINE.range(0..4, 2);
    let mistakes = [
        ENGINE.range(0..4, 0).boxed(),
        ENGINE.range(0..4, usize::MAX).boxed(),
        numbers().coalesce(0).boxed(),
        numbers().repartition(0).boxed(),
        numbers().repartition(usize::MAX).boxed(),
        numbers().shuffle_partitions(0).sort().boxed(),
        numbers().sample(1.5, 0).boxed(),
        numbers().zip_partitions(ENGINE.range(0..4, 3), |_, left, _| left).boxed(),
        numbers().union(engine(1).range(0..4, 2)),
        numbers().key_by(|n| *n).partition_by(Partitioner::custom(2, |_| 2)).keys().boxed(),
    ];
    for mistake in mistakes {
        assert_eq!(kind(mistake.map(|n| n + 1).count().wait()), ErrorKind::Invalid);
    }
}

#[test]
fn lookup_finds_every_key_and_computes_one_partition_if_it_can() {
    for partitions in [1, 3, 700] {
        let seen = ENGINE.accumulator::<u64>();
        let pairs = ENGINE.range(0..40, 4).key_by(|n| n % 20);
        let hashed = pairs.clone().partition_by(Partitioner::hash(partitions));
        for key in 0..20 {
            assert_eq!(sorted(hashed.lookup(key).wait().unwrap()), [key, key + 20]);
            assert_eq!(pairs.lookup(key).wait().unwrap(), [key, key + 20]);
        }
        let counted = hashed.accumulate(&seen, |_| 1);
        assert!(counted.lookup(20).wait().unwrap().is_empty());
        assert_eq!(seen.value() == 40, partitions == 1);
    }
}

#[test]
fn a_partition_count_carries_to_the_next_shuffle_and_no_further() {
    let pairs = ENGINE.range(0..40, 8).shuffle_partitions(2).filter(|_| true).key_by(|n| n % 5);
    let sums = pairs.reduce_by_key(|a, b| a + b);
    assert_eq!(sums.partitions(), 2);
    assert_eq!(sums.repartition(5).reduce_by_key(|a, b| a + b).partitions(), 5);
}
