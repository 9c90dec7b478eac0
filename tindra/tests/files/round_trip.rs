//! Whatever a writer accepts reads back equal.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use chrono::NaiveDate;
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra::files::{CsvStyle, Output, Row};
use tindra::{ErrorKind, Files};

use crate::generated::{Generated, SHAPES, shape, text};
use crate::{ENGINE, Record, assert_refused, config, names};

/// Writes CSV in the style, or else JSON Lines.
fn write<T: Serialize + Clone + Send + Sync + 'static>(
    records: &[T],
    partitions: usize,
    style: Option<CsvStyle>,
    folder: &Path,
) -> Result<(), String> {
    let (records, output) = (records.to_vec(), Output::new(folder).no_sync());
    let dataset =
        ENGINE.parallelize(0..records.len(), partitions).map(move |at| records[at].clone());
    let written = match style {
        Some(style) => dataset.write_csv(output, style),
        None => dataset.write_json_lines(output),
    };
    written.wait().map(drop).map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        error.message().to_owned()
    })
}

/// With no option, and without the engine's codec.
fn read<T: DeserializeOwned + Send + 'static>(folder: &Path) -> Vec<T> {
    let records = std::sync::Arc::new(Mutex::new(Vec::new()));
    let (sink, dataset) = (records.clone(), ENGINE.read_table(Files::find(folder).unwrap()));
    dataset.coalesce(1).map(move |record| sink.lock().push(record)).count().wait().unwrap();
    std::mem::take(&mut records.lock())
}

#[track_caller]
fn assert_comes_back<T: Record>(records: &[T]) {
    for partitions in [1, records.len() + 1] {
        let folder = tempfile::tempdir().unwrap();
        write(records, partitions, Some(CsvStyle::new()), folder.path()).unwrap();
        assert_eq!(read::<T>(folder.path()), records);
    }
}

fn refusal<T: Serialize + Clone + Send + Sync + 'static>(
    records: &[T],
    style: Option<CsvStyle>,
) -> Result<(), String> {
    let root = tempfile::tempdir().unwrap();
    let outcome = write(records, records.len(), style, &root.path().join("out"));
    assert!(!root.path().join("out").exists());
    outcome
}

fn style() -> impl Strategy<Value = CsvStyle> + Clone {
    let separator = select(vec![',', ',', ';', '\t', '|', ':', ' ', '1']);
    (separator, select(vec![None, None, Some("NA"), Some("\\N"), Some("2")])).prop_map(
        |(separator, marker)| {
            marker.into_iter().fold(CsvStyle::new().separator(separator), CsvStyle::null_marker)
        },
    )
}

fn check_generated<const N: usize>(style: impl Strategy<Value = Option<CsvStyle>>) {
    let records = shape().prop_flat_map(|shape| (vec(shape.value(), 0..4), Just(shape)));
    let (config, accepted) = (config(1500), Cell::new(0));
    let outcome = TestRunner::new(config.clone()).run(
        &(records, style, 1..4_usize),
        |((values, shape), style, partitions)| {
            *SHAPES[N].write().unwrap() = shape;
            let folder = tempfile::tempdir().unwrap();
            if write(&values, partitions, style, folder.path()).is_ok() {
                accepted.set(accepted.get() + 1);
                let back = read(folder.path()).into_iter().map(|Generated::<N>(value)| value);
                prop_assert_eq!(Vec::from_iter(back), values);
            }
            Ok(())
        },
    );
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(accepted.get() > config.cases * 6 / 10, "only {} were accepted", accepted.get());
}

#[test]
fn records_of_any_shape_come_back_from_csv_or_are_refused() {
    check_generated::<0>(style().prop_map(Some));
}

#[test]
fn records_of_any_shape_come_back_from_json_lines_or_are_refused() {
    check_generated::<1>(Just(None));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct House {
    id: u8,
    #[serde(flatten)]
    address: Address,
    #[serde(flatten)]
    sale: Sale,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Address {
    postcode: String,
    floors: u32,
    flat: Option<String>,
    rooms: Option<i16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    is_sold: bool,
    area: f32,
    price: Decimal,
    day: Option<NaiveDate>,
}

fn house() -> impl Strategy<Value = House> {
    let address = (text(), 0..3_u32, prop::option::of(text()), prop::option::of(-1..3_i16));
    let sale = (any::<bool>(), any::<f32>(), 0..300_i64, prop::option::of(1..29_u32));
    (0..3_u8, address, sale).prop_map(
        |(id, (postcode, floors, flat, rooms), (is_sold, area, cents, day))| House {
            id,
            address: Address { postcode, floors, flat, rooms },
            sale: Sale {
                is_sold,
                area,
                price: Decimal::new(cents, 2),
                day: day.and_then(|day| NaiveDate::from_ymd_opt(2025, 2, day)),
            },
        },
    )
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn flattened_fields_come_back_with_their_own_types(houses in vec(house(), 0..5), style in style()) {
        let folder = tempfile::tempdir().unwrap();
        write(&houses, 2, Some(style), folder.path()).unwrap();
        prop_assert_eq!(read::<House>(folder.path()), houses);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Point {
    x: i32,
    y: i32,
}

#[test]
fn parts_without_a_header_lose_no_row() {
    let pairs =
        [("a", "b"), ("c", "d"), ("a", "b"), ("g", "h")].map(|(a, b)| (a.to_owned(), b.to_owned()));
    assert_comes_back(&pairs);
    assert_comes_back(&["a|b".to_owned(), "c|d".to_owned()]);
    assert_comes_back(&[Decimal::new(150, 2), Decimal::new(-7, 0)]);
}

#[test]
fn a_note_is_an_empty_file_that_only_a_folder_in_need_has() {
    let root = tempfile::tempdir().unwrap();
    let [plain, noted] = ["plain", "noted"].map(|name| root.path().join(name));
    write(&[Point { x: 1, y: 2 }], 1, Some(CsvStyle::new()), &plain).unwrap();
    assert_eq!(names(&plain), ["part-00000.csv"]);
    let style = CsvStyle::new().separator(':').null_marker("\\N");
    write(&[(Some(""), None::<u8>)], 1, Some(style), &noted).unwrap();
    let notes = ["empty-as-text", "no-header", "null=%5CN", "separator=%3A"]
        .map(|it| format!(".tindra-csv-{it}"));
    assert_eq!(names(&noted)[..4], notes);
    assert_eq!(crate::joined(&noted), "\"\":\\N\n");
}

#[test]
fn a_header_that_a_program_wrote_as_its_first_record_is_still_one() {
    let folder = tempfile::tempdir().unwrap();
    write(&[["y", "x"], ["2", "1"]], 1, Some(CsvStyle::new()), folder.path()).unwrap();
    assert_eq!(read::<Point>(folder.path()), [Point { x: 1, y: 2 }]);
    let files = Files::find(folder.path()).unwrap();
    assert_refused(
        crate::table_of::<Row>(files.clone()),
        &["`Files::no_header`", "`Files::skip_rows` to 0"],
    );
    assert_eq!(crate::table_of::<Row>(files.skip_rows(0)).unwrap()[0].get("x"), Some("1"));
}

#[test]
fn an_empty_part_has_the_header_too() {
    let folder = tempfile::tempdir().unwrap();
    write(&[Point { x: 1, y: 2 }], 3, Some(CsvStyle::new()), folder.path()).unwrap();
    for name in names(folder.path()) {
        assert!(fs::read_to_string(folder.path().join(name)).unwrap().starts_with("x,y\n"));
    }
}

#[test]
fn every_column_of_a_nested_record_has_a_name_of_its_own() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Trip {
        from: Point,
        to: Point,
        span: (u8, u8),
        took: std::time::Duration,
    }
    fn header<T: Record>(record: T) -> String {
        assert_comes_back(std::slice::from_ref(&record));
        crate::as_csv(CsvStyle::new(), [record]).unwrap().lines().next().unwrap().to_owned()
    }
    let point = |x| Point { x, y: -x };
    assert_eq!(header(("k".to_owned(), point(1))), "_1,x,y");
    let trip =
        Trip { from: point(1), to: point(2), span: (3, 4), took: std::time::Duration::new(5, 6) };
    assert_eq!(header(trip), "from.x,from.y,to.x,to.y,span._1,span._2,secs,nanos");
}

#[test]
fn a_struct_in_a_tuple_is_read_by_its_names() {
    let read = |text: &str| crate::sample("a.csv", text).table::<(char, Point)>();
    assert_eq!(read("k,y,x\nk,2,1\n"), Ok(vec![('k', Point { x: 1, y: 2 })]));
    assert_refused(read("x,y,k\n1,2,3\n"), &["`Files::columns`"]);
}

#[test]
fn empty_text_and_no_value_stay_apart() {
    assert_comes_back(&[(1, None), (2, Some(String::new()))]);
    let alone = [None, Some(String::new())];
    assert_refused(refusal(&alone, Some(CsvStyle::new())), &["`CsvStyle::null_marker`"]);
    let folder = tempfile::tempdir().unwrap();
    write(&alone, 1, Some(CsvStyle::new().null_marker("NULL")), folder.path()).unwrap();
    assert_eq!(read::<Option<String>>(folder.path()), alone);
}

#[test]
fn tagged_enums_left_out_fields_and_maps_come_back() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Reading {
        Count { value: u32 },
        Label { value: String },
        Note { value: Option<String> },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tags: Vec<u8>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_set: bool,
    }
    use Reading::*;
    assert_comes_back(&[
        Count { value: 7 },
        Label { value: "7".into() },
        Count { value: 8 },
        Label { value: String::new() },
        Note { value: None },
    ]);
    assert_comes_back(&[false, true].map(|is_set| Sparse { tags: Vec::new(), is_set }));
    assert_comes_back(&[1, 2].map(|n| HashMap::from([(10, n), (20, -n), (30, 0)])));
}

#[test]
fn an_optional_struct_comes_back_and_takes_no_strangers_column() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Nested {
        id: u8,
        at: Option<Point>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        id: u8,
        #[serde(flatten)]
        at: Option<Point>,
    }
    let at = Some(Point { x: 1, y: 2 });
    assert_comes_back(&[Nested { id: 1, at: at.clone() }]);
    let table = crate::sample("a.csv", "id,x,y\n1,,\n2,1,2\n3,,\n");
    assert_eq!(table.table::<Nested>().unwrap()[1].at, None);
    assert!(table.table::<Flattened>().unwrap().into_iter().map(|it| it.at).eq([None, at, None]));
}

#[test]
fn a_flattened_number_comes_back_from_a_file_of_one_column() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Counts {
        #[serde(flatten)]
        by_name: BTreeMap<String, u8>,
    }
    assert_comes_back(&[Counts { by_name: [("a".to_owned(), 1)].into() }]);
}

#[test]
fn a_header_of_the_records_names_in_another_case_sets_the_order() {
    let written = crate::as_csv(CsvStyle::new().header(["Y", "X"]), [Point { x: 1, y: 2 }]);
    assert_eq!(written.unwrap(), "Y,X\n2,1\n");
}

#[test]
fn what_csv_would_change_is_refused_by_name() {
    let csv = || Some(CsvStyle::new());
    assert_refused(
        refusal(&[1], Some(CsvStyle::new().null_marker("a,b"))),
        &["cannot stand for a null"],
    );
    assert_refused(refusal(&[Some(None::<u8>)], csv()), &["`Some`"]);
    assert_refused(refusal(&[None, Some(Point { x: 1, y: 2 })], csv()), &["same shape"]);
    assert_refused(refusal(&[BTreeMap::from([("at", (1, 2))])], csv()), &["\"at\"", "JSON Lines"]);
    assert_refused(
        refusal(&[Row::from_iter([("a", "1"), ("a", "2")])], csv()),
        &["\"a\" is repeated"],
    );
}

#[test]
fn what_json_would_change_is_refused_by_name() {
    #[derive(Clone, Serialize)]
    struct Step {
        loss: f64,
    }
    assert_refused(refusal(&[Step { loss: f64::NAN }], None), &["NaN", "`loss`", "`None`"]);
    assert_refused(refusal(&[Some(None::<u8>)], None), &["`Some`"]);
    let deep = (0..130).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    assert_refused(refusal(&[deep], None), &["nested"]);
}
