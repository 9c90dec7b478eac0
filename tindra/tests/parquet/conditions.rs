//! Conditions give the same rows from every format, and pass over what they rule out.

use std::ops::Bound::{Excluded, Unbounded};

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use tindra::files::{Condition, CsvStyle, Date, Fixed};
use tindra::{Action, Engine, ErrorKind, Files, Plans};

use crate::handmade::{file, floats, numbers, strings};
use crate::{ENGINE, assert_fails, folder_with, named, read, spoil};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    id: i64,
    big: u64,
    shop: Option<String>,
    price: Fixed<2>,
    share: f32,
    day: Date,
    seen: DateTime<Utc>,
    is_paid: bool,
}

fn sale(id: i64) -> Sale {
    Sale {
        id,
        big: u64::MAX - 100 + id.unsigned_abs(),
        shop: (id % 5 != 0).then(|| format!("{}{}", if id < 20 { 'a' } else { 'é' }, id % 3)),
        price: Fixed::from_units(id * 5),
        share: id as f32 / 10.0,
        day: Date::from_unix_days(id as i32).unwrap(),
        seen: DateTime::from_timestamp(id, 0).unwrap(),
        is_paid: id > 30,
    }
}

fn ids(files: Files) -> Vec<i64> {
    read::<i64>(files.columns(["id"])).unwrap()
}

#[test]
fn a_condition_gives_the_rows_that_a_closure_would_in_every_format() {
    let (folder, sales) = (folder_with(&[]), ENGINE.parallelize((-20..40).map(sale), 7));
    let paths = ["parquet", "csv", "json"].map(|name| folder.path().join(name));
    sales.write_parquet(&paths[0]).wait().unwrap();
    sales.write_csv(&paths[1], CsvStyle::new()).wait().unwrap();
    sales.write_json_lines(&paths[2]).wait().unwrap();
    let moment = DateTime::from_timestamp(3, 1).unwrap();
    type Closure = fn(&Sale) -> bool;
    let cases: [(Condition, Closure); 18] = [
        (Condition::within("id", -3..9), |it| (-3..9).contains(&it.id)),
        (Condition::within("ID", -2.5..=2.5), |it| it.id.abs() <= 2),
        (Condition::within("id", ..i128::MAX), |_| true),
        (Condition::equals("id", 0.5), |_| false),
        (Condition::not_equals("id", 4), |it| it.id != 4),
        (Condition::one_of("id", [30, -7, 30, 99]), |it| [30, -7].contains(&it.id)),
        (Condition::one_of("id", [0; 0]), |_| false),
        (Condition::within("big", u64::MAX - 70..), |it| it.id >= 30),
        (Condition::equals("shop", "é1"), |it| it.shop.as_deref() == Some("é1")),
        (Condition::within("shop", String::from("b")..), |it| it.shop.as_deref() > Some("b")),
        (Condition::not_equals("shop", "a0"), |it| {
            it.shop.as_ref().is_some_and(|shop| shop != "a0")
        }),
        (Condition::is_null("shop"), |it| it.shop.is_none()),
        (Condition::is_not_null("shop"), |it| it.shop.is_some()),
        (Condition::within("price", (Excluded(-0.151), Excluded(0.15))), |it| {
            (-3..3).contains(&it.id)
        }),
        (Condition::within("share", ..=0.1), |it| it.id <= 1),
        (Condition::within("day", (Excluded(NaiveDate::default()), Unbounded)), |it| it.id > 0),
        (Condition::within("seen", moment..), |it| it.id > 3),
        (Condition::equals("is_paid", true), |it| it.is_paid),
    ];
    for (condition, closure) in cases {
        let expected = Vec::from_iter((-20..40).filter(|&id| closure(&sale(id))));
        for path in &paths {
            let files = Files::find(path).unwrap().filter(condition.clone());
            assert_eq!(ids(files), expected, "{condition:?} on {path:?}");
        }
    }
}

#[test]
fn a_row_group_that_its_statistics_rule_out_is_not_read() {
    let fields = "required int64 id; optional binary shop (STRING); required double share; required int32 day (DATE);";
    let group = |id: i128, shop: Option<&str>, share| {
        vec![
            numbers([id]),
            strings(shop).defined([shop.is_some().into()]),
            floats([share]),
            numbers([id]),
        ]
    };
    let mut bytes =
        file(fields, &[group(1, Some("a"), 0.5), group(2, None, 9.0), group(3, Some("z"), -1.0)]);
    (0..4).for_each(|leaf| spoil(&mut bytes, 1, leaf));
    let sparing = [
        Condition::not_equals("id", 2),
        Condition::is_not_null("shop"),
        Condition::one_of("shop", ["z", "a"]),
        Condition::within("share", ..1.0),
        Condition::one_of("day", ["1970-01-02", "1970-01-04"]),
    ];
    for condition in sparing {
        assert_eq!(ids(named(bytes.clone()).filter(condition)), [1, 3]);
    }
    let files = named(bytes).filter(Condition::is_null("shop")).columns(["id"]);
    assert_fails(read::<i64>(files), ErrorKind::BadInput, &["damaged"]);
}

#[test]
fn nan_passes_no_comparison_and_hides_no_other_value() {
    let bytes = file(
        "required int64 id; required double x;",
        &[vec![numbers(0..3), floats([f64::NAN, -0.0, 2.0])]],
    );
    assert_eq!(ids(named(bytes.clone()).filter(Condition::within("x", 0.0..))), [1, 2]);
    assert_eq!(ids(named(bytes).filter(Condition::is_not_null("x"))), [0, 1, 2]);
}

#[test]
fn a_value_is_compared_as_its_columns_type_however_it_is_spelt() {
    let fields = "required int64 id; required fixed_len_byte_array(16) key (UUID);
        required binary long (DECIMAL(50, 2)); required binary text (STRING);";
    let leaves = vec![
        numbers([1, 2]),
        strings([[0xab; 16], [0; 16]]),
        strings([[50], [51]]),
        strings(["9", "NA"]),
    ];
    let files = named(file(fields, &[leaves])).null_markers(["NA"]);
    let conditions = [
        Condition::equals("key", "AB".repeat(16)),
        Condition::equals("long", "0.5"),
        Condition::within("text", ..10),
        Condition::within("id", f64::NEG_INFINITY..1.5),
    ];
    for condition in conditions {
        assert_eq!(ids(files.clone().filter(condition)), [1]);
    }
}

#[test]
fn a_folder_that_its_name_rules_out_is_not_opened() {
    let bytes = file("required int64 id;", &[vec![numbers([7])]]);
    let folder = folder_with(&[
        ("month=10/a.parquet", &bytes),
        ("month=9/a.parquet", b"damaged"),
        ("month=__HIVE_DEFAULT_PARTITION__/a.parquet", b"damaged"),
    ]);
    let files = Files::find(folder.path()).unwrap();
    assert_eq!(ids(files.clone().filter(Condition::within("month", 10..))), [7]);
    assert_eq!(ids(files.clone().filter(Condition::equals("month", 1))), [0; 0]);
    let lines = ENGINE.read_lines_by_file(files.filter(Condition::is_null("month")));
    assert_eq!(lines.collect().wait().unwrap(), [(2, "damaged".into())]);
}

#[test]
fn a_condition_that_cannot_be_tested_is_an_error() {
    let bytes = file("required int64 id; required int32 day (DATE);", &[vec![numbers([7]); 2]]);
    let outcome = |files: Files, condition| read::<i64>(files.filter(condition).columns(["id"]));
    let parquet = |condition| outcome(named(bytes.clone()), condition);
    assert_fails(
        parquet(Condition::equals("day", 20_250_331)),
        ErrorKind::BadInput,
        &["\"day\"", "DATE", "20250331"],
    );
    assert_fails(
        parquet(Condition::equals("dya", 1)),
        ErrorKind::BadInput,
        &["\"dya\"", "\"day\""],
    );
    assert_fails(parquet(Condition::equals("id", None::<u8>)), ErrorKind::Invalid, &["is_null"]);
    let text = Files::from_bytes("a.csv", "id,n\n1,2\n2,many\n");
    assert_fails(
        outcome(text.clone(), Condition::equals("n", 2)),
        ErrorKind::BadInput,
        &["line 3", "many"],
    );
    let lines = ENGINE.read_lines(text.filter(Condition::equals("n", 2))).count().wait();
    assert_fails(lines, ErrorKind::BadInput, &["lines have no columns"]);
}

#[test]
fn conditions_reach_a_clusters_workers_and_tell_durable_calls_apart() {
    fn sum(engine: &Engine, files: Files) -> Action<i64> {
        engine.read_parquet::<i64>(files).sum()
    }
    let folder = folder_with(&[("a.parquet", &file("required int64 id;", &[vec![numbers(1..5)]]))]);
    let from = |least| {
        Files::find(folder.path().join("a.parquet"))
            .unwrap()
            .filter(Condition::within("id", least..))
    };
    let plans = Plans::new().queued("sum", sum);
    let cluster = Engine::builder().in_process_cluster(2, plans.clone()).build().unwrap();
    assert_eq!(cluster.plan(sum, from(3)).wait().unwrap(), 7);
    let durable = Engine::builder().state_dir(folder.path().join("state"), plans).build().unwrap();
    assert_eq!([3, 2].map(|least| durable.durable(sum, from(least)).wait().unwrap()), [7, 9]);
    let queued = durable.enqueue("last", sum, from(4)).wait().unwrap();
    assert_eq!(queued.result().wait().unwrap(), 4);
}
