//! The same answer at any budget, or an error.

use std::io::Write;
use std::sync::{Arc, Mutex};

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use tindra::status::DiagnosisKind;
use tindra::{Action, Data, Dataset, Engine, Error, ErrorKind, Json, Plans};

use crate::support::{engine, engine_within, kind};

const SMALL: usize = 1 << 20;

fn encoding_engine() -> Engine {
    Engine::builder().threads(2).encode_everything(true).build().unwrap()
}

/// Reads milliseconds, and keeps seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stay {
    #[serde(deserialize_with = "from_millis")]
    seconds: u64,
}

fn from_millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    u64::deserialize(deserializer).map(|millis| millis / 1000)
}

fn stays(engine: &Engine, count: u64) -> Dataset<Stay> {
    engine.range(0..count, 4).map(|_| Stay { seconds: 5 }).boxed()
}

fn total_stay(engine: &Engine, count: u64) -> Action<u64> {
    stays(engine, count).repartition(3).map(|stay| stay.seconds).sum()
}

#[track_caller]
fn names_the_field<R: std::fmt::Debug>(outcome: Result<R, Error>) {
    let error = outcome.unwrap_err();
    let message = error.message();
    assert_eq!(error.kind(), ErrorKind::Codec, "{error}");
    assert!(message.contains("Stay") && message.contains("`seconds`"), "{error}");
}

/// Takes `records` through a shuffle, a cache, a sort, a checkpoint and a result.
fn through_every_block<T: Data>(engine: &Engine, records: u64, make: fn(u64) -> T) -> Vec<T> {
    let cached = engine.range(0..records, 4).map(move |n| (n, make(n))).repartition(3).cache();
    let kept = cached.sort_by_key().values().checkpoint().wait().unwrap();
    kept.stream().wait().unwrap().blocking().map(Result::unwrap).collect()
}

#[test]
fn ordinary_serde_types_give_the_same_records_at_any_budget() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<u64>,
        price: Decimal,
        #[serde(flatten)]
        rest: Value,
    }
    let row = |n| Row {
        note: (n != 7777).then_some(n),
        price: Decimal::new(n as i64, 2),
        rest: json!({ "tags": [n, null] }),
    };
    let expected = Vec::from_iter((0..10_000).map(row));
    for engine in [engine(2), engine_within(SMALL), encoding_engine()] {
        assert!(through_every_block(&engine, 10_000, row) == expected);
    }
}

#[test]
fn the_json_wrapper_loses_nothing_and_hides_no_change() {
    let engine = encoding_engine();
    let floats = through_every_block(&engine, 3, |n| Json(Some(n as f64 / 0.0)));
    assert!(floats[0].unwrap().is_nan() && floats[1].0 == Some(f64::INFINITY));
    names_the_field(stays(&engine, 10).map(Json).repartition(2).count().wait());
}

#[test]
fn a_type_that_cannot_come_back_works_in_memory_and_fails_by_name_beyond_it() {
    assert_eq!(total_stay(&engine_within(SMALL), 1000).wait().unwrap(), 5000);
    names_the_field(total_stay(&engine_within(SMALL), 400_000).wait());
    let cluster = Engine::builder().in_process_cluster(2, Plans::new().with(total_stay));
    names_the_field(cluster.build().unwrap().plan(total_stay, 10).wait());
}

#[test]
fn a_change_to_rare_records_is_never_missed() {
    let engine = engine_within(SMALL);
    let total = |one_in| {
        let stay = move |n| Stay { seconds: u64::from(n % one_in == one_in - 1) };
        engine.range(0..400_000, 4).map(stay).repartition(3).map(|stay| stay.seconds).sum().wait()
    };
    assert_eq!(total(300_000).unwrap(), 1, "its block alone can stay in memory");
    names_the_field(total(1000));
}

#[test]
fn another_tenant_s_cache_does_not_change_the_answer() {
    let engine = engine_within(4 * SMALL);
    let theirs = engine.range(0..400_000, 4).cache();
    for _ in 0..2 {
        assert_eq!(theirs.count().pool("other").wait().unwrap(), 400_000);
        assert_eq!(total_stay(&engine, 100_000).wait().unwrap(), 500_000);
    }
}

#[test]
fn a_cache_that_cannot_be_encoded_is_never_evicted_and_harms_no_other_job() {
    let engine = engine_within(4 * SMALL);
    // Too rare for the first trial to find.
    let odd = engine.range(0..100_000, 4).map(|n| Stay { seconds: u64::from(n % 1000 == 999) });
    let odd = odd.cache();
    odd.count().wait().unwrap();
    assert_eq!(engine.range(0..800_000, 4).repartition(4).count().wait().unwrap(), 800_000);
    assert_eq!(odd.map(|stay| stay.seconds).sum().wait().unwrap(), 100);
}

#[test]
fn the_test_switch_encodes_whatever_the_engine_holds() {
    let engine = encoding_engine();
    let one = || Stay { seconds: 5 };
    let few = || stays(&engine, 4);
    names_the_field(few().collect().wait());
    names_the_field(few().take(1).wait());
    names_the_field(few().reduce(|first, _| first).wait());
    names_the_field(few().cache().count().wait());
    names_the_field(few().key_by(|_| 0).reduce_by_key(|first, _| first).count().wait());
    assert_eq!(kind(few().checkpoint().wait().map(drop)), ErrorKind::Codec);
    names_the_field(engine.parallelize([one()], 1).count().wait());
    assert_eq!(engine.broadcast(Visit { page: 1, weight: 1 }).weight, 0);
    assert_eq!(few().map(|stay| stay.seconds).sum().wait().unwrap(), 20);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Runs three small jobs, and returns the lines of warning and each job's findings on encoding.
fn warnings_for<T: Data>(make: fn(u64) -> T) -> (Vec<String>, Vec<String>) {
    let (engine, log) = (engine(2), Log::default());
    let writer = log.clone();
    // With one subscriber, tracing would cache what another test's thread thinks of the warning.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
    tracing::subscriber::with_default(subscriber, || {
        let records = || engine.range(0..100, 4).map(make);
        records().repartition(2).count().wait().unwrap();
        records().key_by(|_| 1).group_by_key().count().wait().unwrap();
        records().collect().wait().unwrap();
    });
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let warnings = log.lines().filter(|line| line.contains("WARN")).map(str::to_owned).collect();
    let mut findings = Vec::new();
    for job in engine.status().jobs() {
        let details = engine.job_details(job.info().id()).unwrap();
        let found = details.diagnoses().iter().filter(|it| it.kind() == DiagnosisKind::Encoding);
        findings.extend(found.map(|diagnosis| diagnosis.finding().to_owned()));
    }
    (warnings, findings)
}

#[test]
fn a_flawed_type_gets_one_warning_and_a_diagnosis_on_each_job() {
    let (warnings, findings) = warnings_for(|_| Stay { seconds: 5 });
    assert_eq!((warnings.len(), findings.len()), (1, 3), "{warnings:#?} {findings:#?}");
    assert!(warnings.iter().chain(&findings).all(|text| text.contains("`seconds`")));
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    page: u64,
    #[serde(skip)]
    weight: u64,
}

#[test]
fn a_skipped_field_gets_one_warning_and_a_diagnosis_on_each_job() {
    let (warnings, findings) = warnings_for(|page| Visit { page, weight: 1 });
    assert_eq!((warnings.len(), findings.len()), (1, 3), "{warnings:#?} {findings:#?}");
    assert!(warnings[0].contains("Visit") && warnings[0].contains("serde(skip)"));
}

#[test]
fn sound_types_get_no_warning() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Padded {
        #[serde(alias = "n")]
        number: u64,
        flag: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        price: Decimal,
        time: std::time::SystemTime,
        range: std::ops::RangeInclusive<u8>,
        rest: Value,
    }
    let padded = |number| Padded {
        number,
        flag: true,
        note: None,
        price: Decimal::ONE,
        time: std::time::UNIX_EPOCH,
        range: 1..=2,
        rest: json!([1]),
    };
    assert_eq!(warnings_for(padded), (vec![], vec![]));
}

#[test]
fn skipped_fields_are_not_reset_to_make_room_for_another_job() {
    let engine = engine_within(4 * SMALL);
    let visits = engine.range(0..50_000, 4).map(|page| Visit { page, weight: 1 }).cache();
    visits.count().wait().unwrap();
    engine.range(0..800_000, 4).repartition(4).count().wait().unwrap();
    assert_eq!(visits.map(|visit| visit.weight).sum().wait().unwrap(), 50_000);
}
