//! What is written reads back, and what would not is refused.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::Path;

use chrono::{DateTime, NaiveDateTime, NaiveTime, Utc};
use parquet::basic::CompressionCodec;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tindra::files::{Compression, Date, Fixed, Output, Row};
use tindra::{Engine, Error, ErrorKind, Files};

use crate::reading::{Item, item};
use crate::{ENGINE, Record, assert_fails, folder_with, read};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payment {
    #[serde(alias = "cash")]
    Cash,
    Card(Option<String>),
    Split(u8, Vec<Side>),
    Loan {
        months: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Side {
    Left,
    Right,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    id: u64,
    #[serde(rename = "a b.c", alias = "abc")]
    small: (i8, u32, char, f32),
    huge: i128,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    items: Vec<Option<Item>>,
    grid: Option<Vec<Vec<bool>>>,
    totals: BTreeMap<String, Vec<f64>>,
    payment: Option<Payment>,
    history: Vec<Payment>,
    price: Fixed<3>,
    exact: Option<Decimal>,
    day: Date,
    time: NaiveTime,
    local: NaiveDateTime,
    seen: DateTime<Utc>,
    blob: bytes::Bytes,
    extra: Value,
}

pub fn order(id: u64) -> Order {
    let mut random = fastrand::Rng::with_seed(id);
    let mut few = || 0..random.usize(..3);
    let (items, rows, keys, payments) = (few(), few(), few(), few());
    let payment = |n: usize| match n % 5 {
        0 => Payment::Cash,
        1 => Payment::Card(None),
        2 => Payment::Card(Some(String::new())),
        3 => Payment::Split(7, vec![Side::Right; n % 2]),
        _ => Payment::Loan { months: u16::MAX },
    };
    let seen = DateTime::from_timestamp_micros(random.i64(-(1 << 55)..1 << 57)).unwrap();
    Order {
        id: u64::MAX - id,
        small: (random.i8(..), random.u32(..), 'é', random.f32()),
        huge: random.i128(..) / 2,
        items: items
            .map(|_| {
                random.bool().then(|| item(random.i64(..), random.bool().then_some("猫\0"), 9))
            })
            .collect(),
        grid: random.bool().then(|| rows.map(|len| vec![random.bool(); len]).collect()),
        totals: keys.map(|len| ("k".repeat(len), vec![random.f64(); len])).collect(),
        payment: random.bool().then(|| payment(random.usize(..))),
        history: payments.map(|_| payment(random.usize(..))).collect(),
        price: Fixed::from_units(random.i64(..) / 10),
        exact: random.bool().then(|| Decimal::new(random.i64(..), random.u32(..=18)).normalize()),
        day: Date::from_unix_days(random.i32(-700_000..700_000)).unwrap(),
        time: seen.time(),
        local: seen.naive_utc(),
        seen,
        blob: vec![0xff; id as usize % 3].into(),
        extra: [Value::Null, json!({ "a": [1, 0.1, "x"] })][id as usize % 2].clone(),
    }
}

fn round_trip<T: Record>(records: &[T], partitions: usize) -> Result<Vec<T>, Error> {
    let folder = folder_with(&[]);
    let output = folder.path().join("out");
    let written = ENGINE.parallelize(records.to_vec(), partitions).write_parquet(&output).wait();
    assert_eq!(output.exists(), written.is_ok());
    assert_eq!(written?, records.len() as u64);
    read(Files::find(output)?)
}

#[track_caller]
fn assert_comes_back<T: Record>(records: &[T]) {
    assert_eq!(round_trip(records, 3).unwrap(), records);
}

#[track_caller]
fn assert_refused<T: Record>(record: T, phrases: &[&str]) {
    assert_fails(round_trip(&[record], 1), ErrorKind::Invalid, phrases);
}

fn footers(folder: &Path) -> Vec<ParquetMetaData> {
    let files = Files::find(folder).unwrap();
    files
        .names()
        .map(|path| {
            ParquetMetaDataReader::new().parse_and_finish(&File::open(path).unwrap()).unwrap()
        })
        .collect()
}

#[test]
fn a_record_of_every_type_reads_back_equal() {
    assert_comes_back(&Vec::from_iter((0..5000).map(order)));
}

#[test]
fn records_that_are_no_structs_read_back_equal() {
    assert_comes_back(&[Some(item(1, None, 2)), None]);
    assert_comes_back(&[vec![vec![1_u8]], vec![], vec![vec![]; 9000]]);
    assert_comes_back(&[HashMap::from([(1, ()), (2, ())]), HashMap::new()]);
    assert_comes_back(&[Payment::Cash, Payment::Loan { months: 1 }]);
    assert_comes_back(&[json!({ "a": 1 }), json!("b")]);
    assert_comes_back::<i64>(&[]);
}

#[test]
fn rows_of_text_keep_their_columns() {
    let rows = [[("a", "1"), ("b", "")], [("a", "2"), ("b", "x")]].map(Row::from_iter);
    assert_comes_back(&rows);
    let unlike = [rows[0].clone(), Row::from_iter([("a", "1"), ("c", "2")])];
    assert_fails(round_trip(&unlike, 1), ErrorKind::Invalid, &["different columns"]);
}

#[test]
fn a_value_that_would_change_is_refused() {
    let refused = |change: fn(&mut Order), phrases| {
        let mut record = order(1);
        change(&mut record);
        assert_refused(record, phrases);
    };
    refused(|it| it.seen = DateTime::from_timestamp_nanos(1), &["\"seen\"", "microseconds"]);
    refused(|it| it.exact = Some(Decimal::ONE / Decimal::from(3)), &["\"exact\"", "18 after"]);
    refused(|it| it.day = Date::new(-5, 1, 1).unwrap(), &["\"day\"", "years 1 to 9999"]);
    refused(|it| (0..130).for_each(|_| it.extra = json!([it.extra])), &["\"extra\"", "too deep"]);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct WithoutDefault {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tags: Vec<u8>,
    }
    assert_refused(WithoutDefault { tags: Vec::new() }, &["\"tags\"", "default"]);
    refused(|it| it.huge = i128::MAX, &["\"huge\"", "38 digits"]);
    refused(|it| it.price = Fixed::from_units(i64::MAX), &["\"price\"", "18 digits"]);
    assert_refused((Some(None::<u8>), BTreeMap::<Option<u8>, u8>::new()), &["`Some` of no value"]);
    assert_refused((None::<Option<u8>>, BTreeMap::from([(None::<u8>, 1_u8)])), &["key is a null"]);
}

#[test]
fn a_type_that_would_not_read_back_is_refused_before_any_task_runs() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        item: Item,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Tree(Vec<Tree>);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(serialize = "out"))]
        value: Option<u8>,
    }
    let folder = folder_with(&[]);
    let never = || ENGINE.range(0..1, 1).filter(|_| panic!("a task ran"));
    let refusals = [
        (
            never().map(|_| Flattened { item: item(0, None, 0) }).write_parquet(folder.path()),
            "`flatten`",
        ),
        (never().map(|_| Tree(Vec::new())).write_parquet(folder.path()), "holds itself"),
        (
            never().map(|_| Renamed { value: None }).write_parquet(folder.path()),
            "would not read back",
        ),
    ];
    for (action, phrase) in refusals {
        assert_fails(action.wait(), ErrorKind::Invalid, &[phrase]);
    }
}

#[test]
fn every_part_has_the_same_schema_a_codec_and_statistics() {
    let folder = folder_with(&[]);
    let items = ENGINE.parallelize([item(1, None, 0), item(5, Some("x"), 0)], 3);
    let codecs = [
        (None, CompressionCodec::SNAPPY),
        (Some(Compression::Zstd), CompressionCodec::ZSTD),
        (Some(Compression::Gzip), CompressionCodec::GZIP),
    ];
    for (compression, codec) in codecs {
        let output = compression.into_iter().fold(Output::new(folder.path()), Output::compression);
        items.write_parquet(output.overwrite()).wait().unwrap();
        assert!(folder.path().join("part-00002.parquet").exists());
        let footers = footers(folder.path());
        assert!(
            footers
                .iter()
                .all(|it| it.file_metadata().schema() == footers[0].file_metadata().schema())
        );
        let last = footers.iter().flat_map(|it| it.row_groups()).last().unwrap().column(0);
        assert_eq!(last.compression_codec(), codec);
        assert_eq!(last.statistics().unwrap().max_bytes_opt(), Some(&5_i64.to_le_bytes()[..]));
    }
}

#[test]
fn a_small_budget_makes_smaller_row_groups_also_in_a_folder_for_each_key() {
    let nth = |n: u64| item(n as i64, Some(&format!("{n:0100}")), (n % 7) as u8);
    let groups = |budget| {
        let (engine, folder) =
            (Engine::builder().threads(1).memory_limit(budget).build().unwrap(), folder_with(&[]));
        let pairs = engine.range(0..40_000, 1).map(nth).map(|it| (it.stock, (it.id, it.name)));
        pairs.in_folders(["stock"]).write_parquet(folder.path()).wait().unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 7);
        let files = Files::find(folder.path()).unwrap().columns(["_1", "_2", "stock"]);
        let mut rows = read::<(i64, Option<String>, u8)>(files).unwrap();
        rows.sort();
        assert!(
            rows.into_iter()
                .map(|(id, name, stock)| Item { id, name, stock })
                .eq((0..40_000).map(nth))
        );
        footers(folder.path()).iter().map(ParquetMetaData::num_row_groups).sum::<usize>()
    };
    assert_eq!(groups(1 << 30), 7);
    assert!(groups(4 << 20) > 14);
}
