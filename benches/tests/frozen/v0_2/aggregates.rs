//! Summing up a whole dataset, and each key's values.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use tindra::analytics::{Number, PerKey, Stats};
use tindra::{Action, Boxed, Dataset, Engine};

use super::support::{Outcome, Pair, by_key, engine, in_order, numbers, pairs, sorted};

fn per_key(engine: &Engine) -> PerKey<u64, u64, Boxed<Pair>> {
    pairs(engine, &[(1, 1), (1, 5), (2, 8), (1, 5), (1, 3)]).per_key()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn a_dataset_has_a_mean_and_quantiles_unless_it_is_empty() -> Outcome {
    let engine = engine();
    for (range, mean, quantiles) in [(1..5, Some(2.5), Some(vec![1.0, 2.5, 4.0])), (0..0, None, None)] {
        let numbers = numbers(&engine, range);
        let found: Action<Option<f64>> = numbers.mean();
        assert_eq!(found.wait()?, mean);
        let exact: Action<Option<Vec<f64>>> = numbers.quantiles([0.0, 0.5, 1.0]);
        assert_eq!(exact.wait()?, quantiles);
        let estimates: Action<Option<Vec<f64>>> = numbers.approx_quantiles(vec![0.0, 0.5, 1.0]);
        assert_eq!(estimates.wait()?, quantiles);
    }
    Ok(())
}

#[test]
fn statistics_tell_a_population_from_a_sample() -> Outcome {
    let engine = engine();
    let stats: Action<Option<Stats>> = numbers(&engine, 1..5).stats();
    let stats = stats.wait()?.unwrap();
    let count: u64 = stats.count();
    assert_eq!((count, stats.sum(), stats.mean(), stats.min(), stats.max()), (4, 10.0, 2.5, 1.0, 4.0));
    assert_close(stats.variance(), 1.25);
    assert_close(stats.std_dev().powi(2), 1.25);
    assert_close(stats.sample_variance(), 5.0 / 3.0);
    assert_close(stats.sample_std_dev().powi(2), 5.0 / 3.0);
    assert_eq!(serde_json::from_str::<Stats>(&serde_json::to_string(&stats)?)?, stats);
    Ok(())
}

#[test]
fn a_type_of_the_users_can_be_a_number() -> Outcome {
    #[derive(Clone, Copy, Serialize, Deserialize)]
    struct Halves(u64);

    impl Number for Halves {
        fn to_f64(self) -> f64 {
            self.0 as f64 / 2.0
        }
    }

    let engine = engine();
    assert_eq!(numbers(&engine, 1..4).map(Halves).mean().wait()?, Some(1.0));
    assert_eq!([Number::to_f64(3_u8), Number::to_f64(-3_i128), Number::to_f64(0.5_f32)], [3.0, -3.0, 0.5]);
    Ok(())
}

#[test]
fn distinct_records_are_counted() -> Outcome {
    let engine = engine();
    let remainders: Dataset<u64> = numbers(&engine, 0..7).map(|n| n % 3).boxed();
    let counts: [Action<u64>; 2] = [remainders.count_distinct(), remainders.approx_count_distinct()];
    for count in counts {
        assert_eq!(count.wait()?, 3);
    }
    assert_eq!(by_key::<u64>(remainders.count_by_value()), [(0, 3), (1, 2), (2, 2)]);
    Ok(())
}

#[test]
fn the_top_comes_greatest_first() -> Outcome {
    let engine = engine();
    let top: Action<Vec<u64>> = numbers(&engine, 0..10).top(3_usize);
    assert_eq!(top.wait()?, [9, 8, 7]);
    Ok(())
}

#[test]
fn the_same_seed_draws_the_same_sample() -> Outcome {
    let engine = engine();
    let numbers = numbers(&engine, 0..100);
    let draw = |size: usize| -> Action<Vec<u64>> { numbers.take_sample(size, 7_u64) };
    let sample = draw(5).wait()?;
    assert_eq!(sample.len(), 5);
    assert_eq!(draw(5).wait()?, sample);
    assert_eq!(sorted(draw(200).wait()?), Vec::from_iter(0..100));
    Ok(())
}

#[test]
fn a_random_split_has_each_record_once() {
    let engine = engine();
    let parts: Vec<Dataset<u64>> = numbers(&engine, 0..100).random_split([3.0, 1.0], 7_u64);
    assert_eq!(parts.len(), 2);
    assert_eq!(sorted(parts.into_iter().flat_map(in_order).collect()), Vec::from_iter(0..100));
}

#[test]
fn each_keys_values_are_counted_and_summed() {
    let engine = engine();
    assert_eq!(by_key::<u64>(per_key(&engine).count()), [(1, 4), (2, 1)]);
    assert_eq!(by_key::<u64>(per_key(&engine).sum()), [(1, 14), (2, 8)]);
    assert_eq!(by_key::<u64>(per_key(&engine).count_distinct()), [(1, 3), (2, 1)]);
    assert_eq!(by_key::<u64>(per_key(&engine).approx_count_distinct()), [(1, 3), (2, 1)]);
}

#[test]
fn each_key_has_a_least_and_a_greatest_value() {
    let engine = engine();
    let (least, greatest) = ([(1, 1), (2, 8)], [(1, 5), (2, 8)]);
    assert_eq!(by_key::<u64>(per_key(&engine).min()), least);
    assert_eq!(by_key::<u64>(per_key(&engine).min_by(|a, b| b.cmp(a))), greatest);
    assert_eq!(by_key::<u64>(per_key(&engine).min_by_key(|n| Reverse(*n))), greatest);
    assert_eq!(by_key::<u64>(per_key(&engine).max()), greatest);
    assert_eq!(by_key::<u64>(per_key(&engine).max_by(|a, b| b.cmp(a))), least);
    assert_eq!(by_key::<u64>(per_key(&engine).max_by_key(|n| Reverse(*n))), least);
}

#[test]
fn each_key_has_a_top_and_a_sample() {
    let engine = engine();
    let least_two = [(1, vec![1, 3]), (2, vec![8])];
    assert_eq!(by_key::<Vec<u64>>(per_key(&engine).top(3_usize)), [(1, vec![5, 5, 3]), (2, vec![8])]);
    assert_eq!(by_key::<Vec<u64>>(per_key(&engine).top_by(2_usize, |a, b| b.cmp(a))), least_two);
    assert_eq!(by_key::<Vec<u64>>(per_key(&engine).top_by_key(2_usize, |n| Reverse(*n))), least_two);
    let samples = by_key::<Vec<u64>>(per_key(&engine).take_sample(2_usize, 7_u64));
    assert_eq!((samples[0].1.len(), &samples[1]), (2, &(2, vec![8])));
}

#[test]
fn each_key_has_statistics_and_quantiles() {
    let engine = engine();
    assert_eq!(by_key::<f64>(per_key(&engine).mean()), [(1, 3.5), (2, 8.0)]);
    let stats = by_key::<Stats>(per_key(&engine).stats());
    assert_eq!((stats[0].1.count(), stats[0].1.max()), (4, 5.0));
    assert!(stats[1].1.sample_variance().is_nan());
    let quantiles = [(1, vec![4.0, 5.0]), (2, vec![8.0, 8.0])];
    assert_eq!(by_key::<Vec<f64>>(per_key(&engine).quantiles([0.5, 1.0])), quantiles);
    assert_eq!(by_key::<Vec<f64>>(per_key(&engine).approx_quantiles(vec![0.5, 1.0])), quantiles);
}
