//! Streamed groups, broadcast joins, and the other operators on datasets.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tindra::analytics::{Cogroups, Groups, Order, Values};
use tindra::{Boxed, Dataset, Engine, Tally};

use super::support::{Outcome, Pair, by_key, engine, in_order, numbers, pairs, sorted};

fn clicks(engine: &Engine) -> Dataset<Pair> {
    pairs(engine, &[(1, 5), (2, 8), (1, 1), (1, 3)])
}

fn sales(engine: &Engine) -> Dataset<Pair> {
    pairs(engine, &[(1, 20), (3, 30), (1, 10)])
}

fn listed<O: Order<u64>>(groups: Groups<u64, u64, Boxed<Pair>, O>) -> Vec<(u64, Vec<u64>)> {
    by_key(groups.map(|_: &u64, values: Values<u64>| values.collect()))
}

fn chained<L: Order<u64>, R: Order<u64>>(both: Cogroups<u64, u64, u64, L, R>) -> Vec<(u64, Vec<u64>)> {
    by_key(both.map(|_: &u64, left: Values<u64>, right: Values<u64>| left.chain(right).collect()))
}

#[test]
fn a_group_comes_in_the_order_that_was_asked_for() {
    let engine = engine();
    let groups = || clicks(&engine).groups();
    let falling = [(1, vec![5, 3, 1]), (2, vec![8])];
    assert_eq!(sorted(listed(groups()).remove(0).1), [1, 3, 5]);
    assert_eq!(listed(groups().sorted()), [(1, vec![1, 3, 5]), (2, vec![8])]);
    assert_eq!(listed(groups().sorted_by(|a: &u64, b: &u64| b.cmp(a))), falling);
    assert_eq!(listed(groups().sorted_by_key(|n| Reverse(*n))), falling);
}

#[test]
fn a_group_is_mapped_lazily_and_need_not_be_read_to_its_end() {
    let engine = engine();
    let earliest = clicks(&engine).groups().sorted().flat_map(|_: &u64, times: Values<u64>| times.take(2));
    assert_eq!(by_key::<u64>(earliest), [(1, 1), (1, 3), (2, 8)]);
}

#[test]
fn each_side_of_a_cogroup_has_an_order_of_its_own() {
    let engine = engine();
    let both = || clicks(&engine).cogroups(sales(&engine));
    let opposed = [(1, vec![1, 3, 5, 20, 10]), (2, vec![8]), (3, vec![30])];
    assert_eq!(chained(both().sorted()), [(1, vec![1, 3, 5, 10, 20]), (2, vec![8]), (3, vec![30])]);
    assert_eq!(chained(both().sorted_by(u64::cmp, |a: &u64, b: &u64| b.cmp(a))), opposed);
    assert_eq!(chained(both().sorted_by_key(|n| *n, |n| Reverse(*n))), opposed);
}

#[test]
fn the_sides_of_a_cogroup_are_read_in_turns() {
    let engine = engine();
    let both = clicks(&engine).cogroups(sales(&engine)).sorted();
    let sums = both.flat_map(|_: &u64, left: Values<u64>, right: Values<u64>| left.zip(right).map(|(a, b)| a + b));
    assert_eq!(by_key::<u64>(sums), [(1, 11), (1, 23)]);
}

#[test]
fn broadcast_joins_keep_the_pairs_that_match_nothing() {
    let engine = engine();
    let (large, small) = (pairs(&engine, &[(1, 10), (2, 20)]), pairs(&engine, &[(1, 7), (3, 9)]));
    let joined = large.clone().broadcast_left_outer_join(small.clone());
    assert_eq!(by_key::<(u64, Option<u64>)>(joined), [(1, (10, Some(7))), (2, (20, None))]);
    assert_eq!(by_key::<u64>(large.broadcast_subtract_by_key(small)), [(2, 20)]);
}

#[test]
fn a_reduce_borrows_its_keys() {
    fn tally_sizes(n: u64, tally: &mut Tally<'_, '_, String, u64>) {
        tally.add("all", n);
        tally.add(if n < 3 { "small" } else { "large" }, 1);
    }

    let engine = engine();
    let totals = in_order::<(String, u64)>(numbers(&engine, 0..5).reduce_by_ref(tally_sizes, |a, b| a + b));
    assert_eq!(sorted(totals), [("all".into(), 10), ("large".into(), 2), ("small".into(), 3)]);
}

#[test]
fn batches_stay_within_a_partition() {
    let engine = engine();
    let batches = in_order::<Vec<u64>>(numbers(&engine, 0..6).batches(2_usize));
    assert_eq!(batches, [vec![0, 1], vec![2], vec![3, 4], vec![5]]);
}

#[test]
fn records_are_sorted_by_a_key() {
    let engine = engine();
    assert_eq!(in_order::<u64>(numbers(&engine, 0..4).sorted_by_key(|n: &u64| 9 - n)), [3, 2, 1, 0]);
}

#[test]
fn a_cache_is_switched_off_and_on() -> Outcome {
    let (engine, computed) = (engine(), Arc::new(AtomicU64::new(0)));
    let counter = computed.clone();
    let counted = numbers(&engine, 0..4).map(move |_| counter.fetch_add(1, Ordering::SeqCst));
    let cached: Dataset<u64> = counted.boxed().cache_in("acme");
    let computed_by_two_reads = || -> Result<u64, tindra::Error> {
        cached.collect().wait()?;
        cached.collect().wait()?;
        Ok(computed.swap(0, Ordering::SeqCst))
    };
    assert_eq!(computed_by_two_reads()?, 4);
    let () = cached.uncache();
    assert_eq!(computed_by_two_reads()?, 8);
    let () = cached.recache();
    assert_eq!(computed_by_two_reads()?, 4);
    Ok(())
}
