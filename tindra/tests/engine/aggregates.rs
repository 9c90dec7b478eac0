//! Aggregates by key and of a whole dataset, and choosing by chance.

use std::collections::HashSet;

use itertools::Itertools;
use proptest::prelude::*;
use tindra::status::PartitionerInfo;
use tindra::{Data, Dataset, Engine, ErrorKind, Pipe};

use crate::support::{Gate, engine, engine_within, kind, seeded, sorted};

const RANKS: [f64; 6] = [0.5, 0.0, 1.0, 0.99, 0.25, 0.5];

fn by_key<V: Data>(pairs: Dataset<(u8, V), impl Pipe<Item = (u8, V)>>) -> Vec<V> {
    let pairs = pairs.collect().wait().unwrap().into_iter();
    pairs.sorted_by_key(|(key, _)| *key).map(|(_, value)| value).collect()
}

fn plain_quantiles(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let values = values.sorted_by(f64::total_cmp).collect_vec();
    let quantile = |rank: f64| {
        let at = rank * (values.len() - 1) as f64;
        let (below, above) = (values[at.floor() as usize], values[at.ceil() as usize]);
        below + (above - below) * at.fract()
    };
    RANKS.map(quantile).into()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn each_aggregate_by_key_matches_plain_iterators(
        pairs in prop::collection::vec((0..6_u8, -20..20_i32), 0..120),
        partitions in 1..6_usize,
        n in 0..5_usize,
        is_encoded in any::<bool>(),
    ) {
        let engine = Engine::builder().threads(2).encode_everything(is_encoded).build().unwrap();
        let groups = sorted(pairs.iter().copied().into_group_map());
        let groups = || groups.iter().map(|(_, values)| values.iter().copied());
        let per_key = || engine.parallelize(pairs.clone(), partitions).per_key();

        prop_assert_eq!(by_key(per_key().count()), groups().map(|it| it.len() as u64).collect_vec());
        prop_assert_eq!(by_key(per_key().sum()), groups().map(|it| it.sum::<i32>()).collect_vec());
        prop_assert_eq!(by_key(per_key().min()), groups().flat_map(Iterator::min).collect_vec());
        prop_assert_eq!(by_key(per_key().max()), groups().flat_map(Iterator::max).collect_vec());
        let means = groups().map(|it| f64::from(it.clone().sum::<i32>()) / it.len() as f64);
        prop_assert_eq!(by_key(per_key().mean()), means.collect_vec());
        prop_assert_eq!(by_key(per_key().top(n)), groups().map(|it| it.k_largest(n).collect_vec()).collect_vec());
        let distinct = groups().map(|it| it.unique().count() as u64).collect_vec();
        prop_assert_eq!(&by_key(per_key().count_distinct()), &distinct);
        prop_assert_eq!(&by_key(per_key().approx_count_distinct()), &distinct);
        let quantiles = groups().map(|it| plain_quantiles(it.map(f64::from))).collect_vec();
        prop_assert_eq!(&by_key(per_key().quantiles(RANKS)), &quantiles);
        prop_assert_eq!(&by_key(per_key().approx_quantiles(RANKS)), &quantiles);
        for (sample, values) in by_key(per_key().take_sample(n, 1)).iter().zip_eq(groups()) {
            prop_assert_eq!(sample.len(), n.min(values.len()));
            let available = values.counts();
            prop_assert!(sample.iter().counts().into_iter().all(|(value, times)| times <= available[value]));
        }
    }
}

#[test]
fn every_aggregate_by_key_combines_before_its_shuffle_and_has_the_partitions_asked_for() {
    let engine = engine(2);
    let pairs = engine.range(0..100_000, 2).map(|n| (n % 3, n % 50));
    let per_key = || pairs.clone().shuffle_partitions(5).per_key();
    let results = [
        per_key().count().map_values(drop).boxed(),
        per_key().mean().map_values(drop).boxed(),
        per_key().stats().map_values(drop).boxed(),
        per_key().top(3).map_values(drop).boxed(),
        per_key().take_sample(3, 1).map_values(drop).boxed(),
        per_key().count_distinct().map_values(drop).boxed(),
        per_key().approx_count_distinct().map_values(drop).boxed(),
        per_key().quantiles([0.5]).map_values(drop).boxed(),
        per_key().approx_quantiles([0.5]).map_values(drop).boxed(),
    ];
    for result in results {
        assert_eq!(
            (result.partitions(), result.info().partitioner()),
            (5, Some(PartitionerInfo::Hash))
        );
        assert_eq!(result.count().wait().unwrap(), 3);
        let written = engine.status().jobs().last().unwrap().metrics().shuffle_records_written();
        assert!((1..400).contains(&written), "{written} for {result:?}");
    }
}

#[test]
fn exact_aggregates_of_one_key_need_not_fit_in_memory() {
    let engine = engine_within(1 << 20);
    let per_key = || engine.range(0..200_001, 4).map(|n| (0_u8, n * 7 % 200_001)).per_key();
    assert_eq!(by_key(per_key().quantiles([0.5, 0.9])), [[100_000.0, 180_000.0]]);
    assert_eq!(by_key(per_key().count_distinct()), [200_001]);
}

#[test]
fn estimates_are_within_their_bounds_and_the_same_at_any_budget_and_partitioning() {
    // Spread over many powers of ten, with both signs.
    let value = |n: u64| (n as f64 - 20_000.0).powi(3) / 1e3;
    let estimates = |engine: Engine, partitions| {
        let pairs =
            engine.range(0..120_000, partitions).map(move |n| ((n % 3).min(1) as u8, value(n)));
        let distinct = pairs.clone().map_values(f64::to_bits).per_key().approx_count_distinct();
        (by_key(pairs.per_key().approx_quantiles(RANKS)), by_key(distinct))
    };
    let (quantiles, distinct) = estimates(engine(2), 1);
    for (key, (quantiles, distinct)) in (0..).zip(quantiles.iter().zip(&distinct)) {
        let values = (0..120_000).filter(|n| (n % 3).min(1) == key).map(value);
        let count = values.clone().count() as u64;
        assert!(distinct.abs_diff(count) < count / 40, "{distinct} for {count}");
        for (estimate, exact) in quantiles.iter().zip(plain_quantiles(values)) {
            assert!((estimate - exact).abs() <= exact.abs() * 0.0101, "{estimate} for {exact}");
        }
    }
    let encoding = Engine::builder().memory_limit(1 << 20).encode_everything(true).build().unwrap();
    assert_eq!(estimates(encoding, 200), (quantiles, distinct));
}

#[test]
fn nan_spoils_every_figure_and_an_infinity_only_those_that_it_reaches() {
    let engine = engine(2);
    for count in [10, 1000] {
        let with = |odd: f64| engine.parallelize((0..count).map(|_| 1.0).chain([odd]), 3);
        let (stats, ranks) = (with(f64::NAN).stats().wait().unwrap().unwrap(), [0.0, 0.5, 1.0]);
        assert!(
            [stats.min(), stats.max(), stats.mean(), stats.sum(), stats.variance()]
                .iter()
                .all(|it| it.is_nan())
        );
        for quantiles in [with(-f64::NAN).quantiles(ranks), with(f64::NAN).approx_quantiles(ranks)]
        {
            assert!(quantiles.wait().unwrap().unwrap().iter().all(|it| it.is_nan()));
        }
        for quantiles in
            [with(f64::INFINITY).quantiles(ranks), with(f64::INFINITY).approx_quantiles(ranks)]
        {
            assert_eq!(quantiles.wait().unwrap().unwrap(), [1.0, 1.0, f64::INFINITY]);
        }
        let lowest = with(f64::NEG_INFINITY).approx_quantiles(ranks).wait().unwrap().unwrap();
        assert_eq!(lowest, [f64::NEG_INFINITY, 1.0, 1.0]);
        assert_eq!(with(f64::INFINITY).mean().wait().unwrap(), Some(f64::INFINITY));
        let extremes = engine.parallelize([f64::MIN, 0.0, 1e-320, f64::MAX].repeat(count), 3);
        assert_eq!(
            extremes.approx_quantiles([0.0, 0.3, 1.0]).wait().unwrap().unwrap(),
            [f64::MIN, 0.0, f64::MAX]
        );
    }
}

#[test]
fn statistics_of_large_close_numbers_keep_their_precision() {
    let engine = engine(2);
    let stats =
        engine.range(0..10_000, 7).map(|n| 1e12 + (n % 2) as f64).stats().wait().unwrap().unwrap();
    assert_eq!((stats.count(), stats.mean()), (10_000, 1e12 + 0.5));
    assert!((stats.std_dev() - 0.5).abs() < 1e-3, "{stats:?}");
    assert_eq!(engine.parallelize([u64::MAX; 4], 2).mean().wait().unwrap(), Some(u64::MAX as f64));
    assert_eq!(engine.parallelize([1e20, 3.0, -1e20], 1).mean().wait().unwrap(), Some(1.0));
}

#[test]
fn no_records_have_no_statistics_and_a_rank_outside_0_to_1_is_refused() {
    let engine = engine(2);
    for none in [engine.range(0..0, 0).boxed(), engine.range(0..0, 3).boxed()] {
        assert_eq!((none.mean().wait().unwrap(), none.stats().wait().unwrap()), (None, None));
        assert_eq!(none.quantiles([0.5]).wait().unwrap(), None);
        assert_eq!(none.approx_quantiles([0.5]).wait().unwrap(), None);
        assert_eq!(
            (none.count_distinct().wait().unwrap(), none.approx_count_distinct().wait().unwrap()),
            (0, 0)
        );
    }
    let numbers = engine.range(0..9, 2);
    let per_key = || numbers.clone().key_by(|_| 0).per_key();
    for rank in [99.0, -0.1, f64::NAN] {
        assert_eq!(kind(numbers.quantiles([rank]).wait()), ErrorKind::Invalid);
        assert_eq!(kind(numbers.approx_quantiles([rank]).wait()), ErrorKind::Invalid);
        assert_eq!(kind(per_key().quantiles([rank]).count().wait()), ErrorKind::Invalid);
        assert_eq!(kind(per_key().approx_quantiles([rank]).count().wait()), ErrorKind::Invalid);
    }
}

#[test]
fn a_sample_of_fixed_size_is_even_over_uneven_partitions_and_repeats_with_its_seed() {
    let engine = engine(2);
    let numbers = engine.range(0..100, 1).union(engine.range(100..10_000, 1));
    let sample = |seed| numbers.take_sample(1000, seed).wait().unwrap();
    assert_eq!(sample(1).iter().unique().count(), 1000);
    assert!(sample(1) == sample(1) && sample(1) != sample(2));
    let from_small = (0..20).flat_map(sample).filter(|n| *n < 100).count();
    assert!((150..250).contains(&from_small), "{from_small}");
    assert_eq!(
        sorted(engine.range(0..5, 3).take_sample(usize::MAX, 1).wait().unwrap()),
        [0, 1, 2, 3, 4]
    );
}

#[test]
fn a_random_split_has_each_record_once_even_if_its_input_comes_in_another_order_each_time() {
    let (engine, computed) = (engine(2), Gate::default());
    let restless = engine.range(0..3000, 3).key_by(|n| *n).group_by_key().keys().map_partitions(
        move |_, keys| {
            let mut keys = keys.collect_vec();
            keys.rotate_left(computed.pass());
            keys
        },
    );
    for input in [restless.boxed(), engine.range(0..3000, 3).boxed()] {
        let parts = input.random_split([3.0, 0.0, 1.0, 2.0], 7);
        let parts = parts.iter().map(|part| part.collect().wait().unwrap()).collect_vec();
        assert_eq!(sorted(parts.concat()), (0..3000).collect_vec());
        for (part, expected) in parts.iter().zip([1500, 0, 500, 1000]) {
            assert!(part.len().abs_diff(expected) <= expected / 8, "{} for {expected}", part.len());
        }
    }
    for weights in [[0.0, 0.0], [2.0, -1.0], [1.0, f64::NAN], [1.0, f64::INFINITY]] {
        let parts = engine.range(0..9, 1).random_split(weights, 7);
        assert_eq!(kind(parts[0].count().wait()), ErrorKind::Invalid);
    }
}

#[test]
fn a_sample_of_a_sample_with_the_same_seed_is_split_evenly() {
    let engine = engine(2);
    let halves = engine.range(0..10_000, 2).sample(0.1, 7).random_split([1.0, 1.0], 7);
    let halves = halves[0].clone().random_split([1.0, 1.0], 7);
    let sizes: HashSet<_> = halves.iter().map(|half| half.count().wait().unwrap()).collect();
    assert!(sizes.iter().all(|size| (190..310).contains(size)), "{sizes:?}");
}
