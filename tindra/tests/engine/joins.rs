//! Which side a join puts in its tables, and the joins with no shuffle.

use itertools::Itertools;
use tindra::status::DecisionKind;
use tindra::{Dataset, Engine, Partitioner};

use crate::support::{decisions, engine, engine_within, sorted};

type Pairs = Dataset<(u64, u64)>;

fn numbered(engine: &Engine, count: u64) -> Pairs {
    engine.range(0..count, 4).key_by(|n| *n).boxed()
}

/// How many tasks of the latest job built their tables on the left, and on the right.
fn table_sides(engine: &Engine) -> (u64, u64) {
    let [DecisionKind::JoinTables { left, right, .. }] = decisions(engine)[..] else {
        panic!("{:?}", decisions(engine));
    };
    (left, right)
}

#[test]
fn the_smaller_side_goes_into_the_tables_whether_or_not_it_was_shuffled() {
    let engine = engine(2);
    let place = |pairs: Pairs, is_placed| match is_placed {
        true => pairs.partition_by(Partitioner::hash(4)).cache(),
        false => pairs,
    };
    for (small_is_placed, large_is_placed) in
        [false, true].into_iter().cartesian_product([false, true])
    {
        let small = place(numbered(&engine, 1000), small_is_placed);
        let large = place(numbered(&engine, 20_000), large_is_placed);
        assert_eq!(small.clone().join(large.clone()).count().wait().unwrap(), 1000);
        assert_eq!(table_sides(&engine), (4, 0));
        assert_eq!(large.full_outer_join(small).count().wait().unwrap(), 20_000);
        assert_eq!(table_sides(&engine), (0, 4));
    }
}

#[test]
fn the_smaller_side_is_judged_by_bytes() {
    let engine = engine(2);
    let wide = numbered(&engine, 400).map_values(|_| "x".repeat(10_000));
    assert_eq!(numbered(&engine, 4000).join(wide).count().wait().unwrap(), 400);
    assert_eq!(table_sides(&engine), (4, 0));
}

#[test]
fn every_join_gives_the_same_rows_with_its_tables_on_the_left_even_if_they_spill() {
    let left = (0..30_000).map(|n| (if n % 3 == 0 { 20_000 } else { n }, n)).collect_vec();
    let right = (20_000..100_000).map(|n| (n, n)).chain([(20_000, 0)]).collect_vec();
    let by_key = right.iter().copied().into_group_map();
    let matches =
        left.iter().flat_map(|(k, v)| by_key.get(k).into_iter().flatten().map(|w| (*k, (*v, *w))));
    let lone_left = sorted(left.iter().copied().filter(|(key, _)| !by_key.contains_key(key)));
    let (matches, left_keys) = (sorted(matches), left.iter().map(|(key, _)| *key).counts());
    let lone_right = right.iter().filter(|(key, _)| !left_keys.contains_key(key)).count();

    for engine in [engine(1), engine_within(1 << 20)] {
        let placed = |pairs: &Vec<_>| engine.parallelize(pairs.clone(), 1).boxed();
        let (left, right) = (placed(&left), placed(&right));
        assert!(
            sorted(
                left.clone()
                    .join(right.clone())
                    .stream()
                    .wait()
                    .unwrap()
                    .blocking()
                    .map(Result::unwrap)
            ) == matches
        );
        assert_eq!(table_sides(&engine), (1, 0));
        let counts = [
            left.clone().left_outer_join(right.clone()).count(),
            left.clone().right_outer_join(right.clone()).count(),
            left.clone().full_outer_join(right.clone()).count(),
            left.subtract_by_key(right).count(),
        ];
        let (both, lone_left) = (matches.len(), lone_left.len());
        let expected =
            [both + lone_left, both + lone_right, both + lone_left + lone_right, lone_left];
        assert_eq!(counts.map(|count| count.wait().unwrap() as usize), expected);
    }
}

#[test]
fn broadcast_joins_give_the_rows_of_shuffled_ones_and_shuffle_nothing() {
    let engine = engine(2);
    let large = engine.range(0..60, 3).key_by(|n| n % 20);
    for count in [0, 1, 25] {
        let small = engine.range(0..count, 2).key_by(|n| n % 10 * 3);
        let outer = large.clone().broadcast_left_outer_join(small.clone());
        let anti = large.clone().broadcast_subtract_by_key(small.clone());
        assert!(!format!("{}{}", outer.explain(), anti.explain()).contains("shuffle"));
        assert_eq!(
            sorted(outer.collect().wait().unwrap()),
            sorted(large.clone().left_outer_join(small.clone()).collect().wait().unwrap())
        );
        assert_eq!(
            sorted(anti.collect().wait().unwrap()),
            sorted(large.clone().subtract_by_key(small).collect().wait().unwrap())
        );
    }
}
