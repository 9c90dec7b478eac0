//! Files with the habits of other writers.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterVersion};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tindra::files::{Date, Fixed};
use tindra::{Engine, ErrorKind, Files};

use crate::handmade::{file, file_with, floats, numbers, strings};
use crate::{ENGINE, assert_fails, cells, folder_with, named, read, spoil};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub id: i64,
    pub name: Option<String>,
    #[serde(default)]
    pub stock: u8,
}

pub fn item(id: i64, name: Option<&str>, stock: u8) -> Item {
    Item { id, name: name.map(String::from), stock }
}

#[test]
fn each_row_is_read_once_and_in_order_at_any_split_size() {
    let groups = [0..3000, 3000..3001, 3001..3001, 3001..9000].map(|ids| vec![numbers(ids)]);
    let bytes = file("required int64 id;", &groups);
    for size in [500, 5000, 20_000, 1 << 20] {
        let files = named(bytes.clone()).split_size(size);
        assert_eq!(read::<i64>(files).unwrap(), Vec::from_iter(0..9000), "at {size}");
    }
    let rows = ENGINE.read_parquet::<i64>(named(bytes).split_size(500));
    let sizes = rows.map_partitions(|_, rows| [rows.count()]).filter(|&rows| rows > 0);
    assert_eq!(sizes.collect().wait().unwrap(), [3000, 1, 5999]);
}

#[test]
fn only_the_columns_and_inner_fields_that_the_type_names_are_read() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        item: Option<Item>,
    }
    let fields =
        "required int64 other; optional group item { required binary notes; required int64 id; }";
    let leaves =
        vec![numbers([1, 2]), strings(["x"]).defined([1, 0]), numbers([7]).defined([1, 0])];
    let mut bytes = file(fields, &[leaves]);
    spoil(&mut bytes, 0, 0);
    spoil(&mut bytes, 0, 1);
    let expected = [Order { item: Some(item(7, None, 0)) }, Order { item: None }];
    assert_eq!(read::<Order>(named(bytes.clone())).unwrap(), expected);
    assert_fails(read::<Value>(named(bytes)), ErrorKind::BadInput, &["a.parquet", "damaged"]);
}

#[test]
fn files_may_differ_in_the_order_number_case_and_width_of_their_columns() {
    let first = file(
        "required int32 id (INTEGER(16, true)); required binary name (STRING);",
        &[vec![numbers([-1]), strings(["a"])]],
    );
    let second = file(
        "optional int64 Stock (INTEGER(64, false)); required float extra; required int64 ID;",
        &[vec![numbers([9]).defined([1, 0]), floats([0.0; 2]), numbers([1 << 40, 3])]],
    );
    let folder = folder_with(&[("1.parquet", &first), ("000000_0", &second), ("3.csv", b"id\n4")]);
    let expected =
        [item(1 << 40, None, 9), item(3, None, 0), item(-1, Some("a"), 0), item(4, None, 0)];
    assert_eq!(read::<Item>(Files::find(folder.path()).unwrap()).unwrap(), expected);
}

#[test]
fn folders_named_for_a_key_are_columns() {
    let bytes = file("required binary name (STRING);", &[vec![strings(["a"])]]);
    let paths = ["id=1/stock=5/p.parquet", "id=2/stock=__HIVE_DEFAULT_PARTITION__/p.parquet"];
    let folder = folder_with(&paths.map(|path| (path, &bytes[..])));
    let files = Files::find(folder.path()).unwrap();
    assert_eq!(
        read::<Item>(files.clone()).unwrap(),
        [item(1, Some("a"), 5), item(2, Some("a"), 0)]
    );
    assert_eq!(cells(files.clone().columns(["stock", "name"])), ["5|a", "|a"]);
    assert!(files.has_column("name").unwrap() && !files.has_column("price").unwrap());
}

#[test]
fn every_codec_and_page_version_is_read() {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(GzipLevel::default()),
        Compression::BROTLI(BrotliLevel::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(ZstdLevel::default()),
    ];
    let name = |id| (id % 3 != 0).then(|| format!("name {id}"));
    let names =
        strings((0..3000).filter_map(name)).defined((0..3000).map(|id| name(id).is_some().into()));
    let expected = Vec::from_iter((0..3000).map(|id| item(id, name(id).as_deref(), 0)));
    for (codec, version) in codecs
        .into_iter()
        .zip([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].into_iter().cycle())
    {
        // The dictionary overflows, and later pages do without it.
        let style = WriterProperties::builder().set_compression(codec).set_writer_version(version);
        let style = style
            .set_data_page_row_count_limit(100)
            .set_write_batch_size(100)
            .set_dictionary_page_size_limit(2000);
        let fields = "required int64 id; optional binary name (STRING);";
        let bytes = file_with(style.build(), fields, &[vec![numbers(0..3000), names.clone()]]);
        assert_eq!(read::<Item>(named(bytes)).unwrap(), expected, "{codec}");
    }
}

#[test]
fn lists_and_maps_are_read_in_their_older_forms_too() {
    let pair = || numbers([1, 2]).repeated([0, 1, 0]);
    let forms = [
        ("repeated int32 a;", pair().defined([1, 1, 0]), json!([1, 2])),
        (
            "required group a (LIST) { repeated int32 array; }",
            pair().defined([1, 1, 0]),
            json!([1, 2]),
        ),
        (
            "required group a (LIST) { repeated group bag { optional int32 x; } }",
            pair().defined([2, 2, 0]),
            json!([1, 2]),
        ),
        (
            "required group a (LIST) { repeated group array { required int32 x; } }",
            pair().defined([1, 1, 0]),
            json!([{"x": 1}, {"x": 2}]),
        ),
        (
            "required group a (LIST) { repeated group a_tuple { required int32 x; } }",
            pair().defined([1, 1, 0]),
            json!([{"x": 1}, {"x": 2}]),
        ),
        (
            "required group a (LIST) { repeated group array (LIST) { repeated int32 array; } }",
            pair().defined([2, 2, 0]),
            json!([[1], [2]]),
        ),
    ];
    for (fields, leaf, first) in forms {
        let rows = read::<Value>(named(file(fields, &[vec![leaf]]))).unwrap();
        assert_eq!(rows, [json!({ "a": first }), json!({ "a": [] })], "{fields}");
    }
    let fields = "optional group a (MAP) { repeated group map (MAP_KEY_VALUE) { required int32 key; optional binary value (UTF8); } }";
    let leaves =
        vec![pair().defined([2, 2, 0]), strings(["x"]).defined([3, 2, 0]).repeated([0, 1, 0])];
    let maps =
        read::<(Option<BTreeMap<u8, Option<String>>>,)>(named(file(fields, &[leaves]))).unwrap();
    assert_eq!(maps, [(Some([(1, Some("x".into())), (2, None)].into()),), (None,)]);
}

#[test]
fn decimals_of_every_width_are_exact() {
    let wide = |units: i128| units.to_be_bytes().to_vec();
    let huge = [&[1][..], &[0; 20]].concat();
    let fields =
        "required int32 a (DECIMAL(5, 2)); required fixed_len_byte_array(16) b (DECIMAL(18, 4));
        required binary c (DECIMAL(38, 10)); required binary d (DECIMAL(60, 3));";
    let leaves = vec![
        numbers([-5]),
        strings([wide(-123_400)]),
        strings([wide(10_i128.pow(37) + 1)]),
        strings([huge]),
    ];
    let files = named(file(fields, &[leaves]));
    let digits = [
        "-0.05",
        "-12.3400",
        "1000000000000000000000000000.0000000001",
        "1461501637330902918203684832716283019655932542.976",
    ];
    assert_eq!(cells(files.clone()), [digits.join("|")]);
    let rows = read::<(Decimal, Fixed<2>, BigDecimal, f64)>(files.clone()).unwrap();
    let expected = (
        Decimal::new(-5, 2),
        Fixed::from_units(-1234),
        digits[2].parse().unwrap(),
        digits[3].parse().unwrap(),
    );
    assert_eq!(rows, [expected]);
    // Neither type is left to round.
    for (columns, wanted) in [(["c", "b", "c", "d"], "Decimal"), (["a", "d", "c", "d"], "Fixed<2>")]
    {
        let rows = read::<(Decimal, Fixed<2>, BigDecimal, f64)>(files.clone().columns(columns));
        assert_fails(rows, ErrorKind::BadInput, &["DECIMAL(", wanted, "does not fit"]);
    }
}

#[test]
fn dates_and_times_of_every_unit_are_read_by_all_three_crates() {
    type Times = (
        (NaiveDate, Date, jiff::civil::Date),
        NaiveTime,
        NaiveDateTime,
        (DateTime<Utc>, jiff::Timestamp, time::OffsetDateTime),
    );
    let fields = "required group d { required int32 a (DATE); required int32 b (DATE); required int32 c (DATE); }
        required int32 t (TIME(MILLIS, true)); required int64 l (TIMESTAMP(NANOS, false));
        required group u { required int96 a; required int64 b (TIMESTAMP(MICROS, true)); required int64 c (TIMESTAMP(MILLIS, true)); }";
    let last_nanosecond = 253_402_300_800 * 1_000_000_000 - 1;
    let leaves =
        [-1, 19_782, -719_162, 3_723_004, -1, last_nanosecond, -1, 1500].map(|it| numbers([it]));
    let files = named(file(fields, &[leaves.into()]));
    let expected: Times = (
        (
            "1969-12-31".parse().unwrap(),
            "2024-02-29".parse().unwrap(),
            "0001-01-01".parse().unwrap(),
        ),
        "01:02:03.004".parse().unwrap(),
        "1969-12-31T23:59:59.999999999".parse().unwrap(),
        (
            "9999-12-31T23:59:59.999999999Z".parse().unwrap(),
            "1969-12-31T23:59:59.999999Z".parse().unwrap(),
            time::OffsetDateTime::from_unix_timestamp_nanos(1_500_000_000).unwrap(),
        ),
    );
    assert_eq!(read::<Times>(files.clone()).unwrap(), [expected]);
    let without_zone = read::<(DateTime<Utc>,)>(files.columns(["l"]));
    assert_fails(
        without_zone,
        ErrorKind::BadInput,
        &["TIMESTAMP without a zone", "DateTime<Utc>", "NaiveDateTime"],
    );
}

#[test]
fn a_row_has_every_column_as_text() {
    let fields = "required boolean a; required int32 b (INTEGER(32, false)); required float c; optional double d;
        required binary e; required fixed_len_byte_array(16) f (UUID); required fixed_len_byte_array(2) g (FLOAT16);
        required int64 h (TIMESTAMP(MILLIS, true)); required group i { repeated binary x (STRING); }";
    let leaves = vec![
        numbers([1]),
        numbers([u32::MAX.into()]),
        floats([0.1]),
        floats([]).defined([0]),
        strings([[0xff, 0]]),
        strings([[0xab; 16]]),
        strings([[0x00, 0x3e]]),
        numbers([1500]),
        strings(["\"", "b"]).defined([1, 1]).repeated([0, 1]),
    ];
    let expected = r#"true|4294967295|0.1||\xff00|abababab-abab-abab-abab-abababababab|1.5|1970-01-01T00:00:01.500Z|{"x":["\"","b"]}"#;
    assert_eq!(cells(named(file(fields, &[leaves]))), [expected]);
}

#[test]
fn a_scan_borrows_text_and_any_named_column_as_text() {
    let bytes = file(
        "required int32 id; required binary name (STRING);",
        &[vec![numbers([7, 80]), strings(["a", "bc"])]],
    );
    let rows = ENGINE.scan_parquet::<(&str, &str)>(named(bytes).columns(["name", "id"]));
    assert_eq!(
        rows.map(|(name, id)| format!("{name}{id}")).collect().wait().unwrap(),
        ["a7", "bc80"]
    );
}

#[test]
fn a_flattened_struct_and_an_enum_of_words_are_read() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Size {
        Small,
        Large,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sized {
        size: Size,
        #[serde(flatten)]
        item: Item,
    }
    let bytes = file(
        "required int32 id; required binary size (ENUM);",
        &[vec![numbers([1, 2]), strings(["Large", "small"])]],
    );
    let expected = [(Size::Large, 1), (Size::Small, 2)]
        .map(|(size, id)| Sized { size, item: item(id, None, 0) });
    assert_eq!(read::<Sized>(named(bytes)).unwrap(), expected);
}

#[test]
fn a_page_that_the_budget_has_no_room_for_is_refused_before_it_is_read() {
    let style = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let bytes =
        file_with(style, "required binary a (STRING);", &[vec![strings([vec![b'x'; 20 << 20]])]]);
    let longest = |budget| {
        let engine = Engine::builder().memory_limit(budget).build().unwrap();
        engine.scan_parquet::<&str>(named(bytes.clone())).map(|text| text.len()).max().wait()
    };
    assert_fails(longest(8 << 20), ErrorKind::OutOfMemory, &["a.parquet", "page"]);
    assert_eq!(longest(256 << 20).unwrap(), Some(20 << 20));
}

#[test]
fn a_struct_in_a_list_takes_its_fields_in_any_letter_case() {
    let fields = "repeated group a { required int64 ID; required binary Name (STRING); }";
    let leaves = [numbers([5]), strings(["x"])].map(|leaf| leaf.defined([1]).repeated([0]));
    assert_eq!(
        read::<Vec<Item>>(named(file(fields, &[leaves.into()]))).unwrap(),
        [[item(5, Some("x"), 0)]]
    );
}

#[test]
fn rows_that_suddenly_grow_long_are_read_within_a_small_budget() {
    let engine = Engine::builder().threads(1).memory_limit(2 << 20).build().unwrap();
    let long = "x".repeat(100_000);
    let texts = strings((0..9200).map(|row| if row < 9000 { "" } else { &long }));
    let texts =
        engine.scan_parquet::<&str>(named(file("required binary a (STRING);", &[vec![texts]])));
    assert_eq!(texts.map(|text| text.len()).sum().wait().unwrap(), 200 * long.len());
    let (empty, elements) = (100_000, 100 * 10_000);
    let lists = numbers(vec![1; elements]).defined([vec![0; empty], vec![1; elements]].concat());
    let lists = lists.repeated(
        vec![0; empty].into_iter().chain((0..elements).map(|at| (at % 10_000 != 0).into())),
    );
    let lists = engine.read_parquet::<Vec<u8>>(named(file("repeated int64 a;", &[vec![lists]])));
    assert_eq!(lists.map(|list| list.len()).sum().wait().unwrap(), elements);
}
