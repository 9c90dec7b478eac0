//! The engine calls once for each record, whatever it does with the answers.

use std::cmp::Reverse;

use tindra::{Dataset, Engine};

use crate::service::Service;
use crate::support::{engine, eventually};

const RECORDS: u64 = 200;

type Use = fn(&Engine, Dataset<u64>) -> Dataset<u64>;

fn pairs(numbers: Dataset<u64>) -> Dataset<(u64, u64)> {
    numbers.map(|n| (n, n)).boxed()
}

fn plain(engine: &Engine) -> Dataset<u64> {
    engine.range(0..RECORDS, 3).boxed()
}

pub const USES: [(&str, Use); 14] = [
    ("sort_by", |_, answers| answers.sort_by(|n| Reverse(*n)).boxed()),
    ("a sort later on", |_, answers| answers.map(|n| n * 7 % 200).coalesce(2).sort().boxed()),
    ("partition_by_range", |_, answers| pairs(answers).partition_by_range(3).keys().boxed()),
    ("zip_with_index", |_, answers| answers.zip_with_index().map(|(n, at)| n * at).boxed()),
    ("both", |_, answers| answers.zip_with_index().sort().keys().zip_with_index().values().boxed()),
    ("a union", |engine, answers| plain(engine).union(answers).sort().boxed()),
    ("a union with itself", |_, answers| answers.clone().union(answers).sort().boxed()),
    ("cartesian, left", |engine, answers| answers.cartesian(engine.range(0..3, 3)).keys().boxed()),
    ("cartesian, right", |engine, answers| {
        engine.range(0..3, 3).cartesian(answers).values().boxed()
    }),
    ("a cache", |engine, answers| answers.cache().cartesian(engine.range(0..9, 9)).keys().boxed()),
    ("intersection", |engine, answers| answers.intersection(plain(engine)).boxed()),
    ("random_split", |engine, answers| engine.union(answers.random_split([1.0, 2.0], 7))),
    ("a sort after a shuffle", |_, answers| answers.distinct().sort().boxed()),
    ("broadcast_join", |engine, answers| {
        pairs(plain(engine)).broadcast_join(pairs(answers)).keys().sort().boxed()
    }),
];

#[test]
fn no_operator_repeats_a_call() {
    let engine = engine(2);
    for (name, apply) in USES {
        let service = Service::open();
        let answers = engine.range(0..RECORDS, 4).map_async(engine.limit(), service.call());
        let mut found = apply(&engine, answers).collect().wait().unwrap();
        let mut expected =
            apply(&engine, engine.range(0..RECORDS, 4).boxed()).collect().wait().unwrap();
        if !name.contains("sort") {
            found.sort();
            expected.sort();
        }
        assert_eq!((found, service.begun.count() as u64), (expected, RECORDS), "{name}");
    }
}

#[test]
fn earlier_calls_in_the_stage_and_those_behind_a_cache_are_not_repeated_either() {
    let (engine, service) = (engine(2), Service::open());
    let call = |numbers: Dataset<u64>| numbers.map_async(engine.limit(), service.call());
    call(call(plain(&engine))).sort().count().wait().unwrap();
    let cached = call(plain(&engine)).cache();
    cached.count().wait().unwrap();
    cached.sort().count().wait().unwrap();
    assert_eq!(service.begun.count() as u64, 3 * RECORDS);
}

#[test]
fn kept_answers_serve_only_the_sort_and_go_with_it() {
    let (engine, service) = (engine(2), Service::open());
    let answers = engine.range(0..RECORDS, 4).map_async(engine.limit(), service.call());
    let sorted = answers.clone().sort();
    assert!(sorted.explain().to_string().starts_with("first a job of its own: keep answers"));
    sorted.count().wait().unwrap();
    answers.count().wait().unwrap();
    assert_eq!(service.begun.count() as u64, 2 * RECORDS);
    drop(sorted);
    eventually("the answers are freed", || engine.status().memory().stored() == 0);
}
