//! Files that do not fit the type, or are not what they seem.

use tindra::files::{BadRecords, Row};
use tindra::{Accumulator, ErrorKind, Files};

use crate::handmade::{file, floats, numbers, strings};
use crate::reading::{Item, item};
use crate::{ENGINE, assert_fails, folder_with, named, read};

#[track_caller]
fn assert_refused(files: Files, phrases: &[&str]) {
    assert_fails(read::<Item>(files), ErrorKind::BadInput, phrases);
}

#[test]
fn a_misfit_names_the_file_the_column_and_both_types() {
    let cases = [
        ("required binary id (STRING);", vec![strings(["7"])], &["\"id\"", "STRING", "i64"][..]),
        ("required int64 id (TIMESTAMP(MILLIS, true));", vec![numbers([7])], &["TIMESTAMP", "i64"]),
        ("required double id;", vec![floats([1.0, 1.5])], &["row 2", "DOUBLE", "i64", "1.5"]),
        (
            "required int32 id (DECIMAL(4, 2));",
            vec![numbers([150])],
            &["DECIMAL(4, 2)", "i64", "1.50"],
        ),
        (
            "optional int64 id;",
            vec![numbers([1]).defined([1, 0])],
            &["row 2", "null", "INT64", "i64", "Option"],
        ),
        (
            "repeated int64 id;",
            vec![numbers([1]).defined([1]).repeated([0])],
            &["LIST(INT64)", "i64"],
        ),
        (
            "required int64 id; required int32 name;",
            vec![numbers([1]); 2],
            &["\"name\"", "INT32", "Option<String>"],
        ),
        (
            "required int64 id; required int32 stock;",
            vec![numbers([256]); 2],
            &["\"stock\"", "INT32", "u8", "256"],
        ),
        ("required int64 key;", vec![numbers([1])], &["no column is named \"id\""]),
        ("required int64 Id; required int64 ID;", vec![numbers([1]); 2], &["two columns"]),
    ];
    for (fields, leaves, phrases) in cases {
        assert_refused(named(file(fields, &[leaves])), &[phrases, &["a.parquet"]].concat());
    }
}

#[test]
fn rows_that_do_not_fit_can_be_skipped_but_a_column_that_does_not_cannot() {
    let bad: Accumulator<BadRecords> = ENGINE.accumulator();
    let groups = [vec![numbers([1]).defined([1])], vec![numbers([3]).defined([0, 1])]];
    let files = named(file("optional int64 id;", &groups)).skip_and_list_bad_records(&bad);
    assert_eq!(read::<Item>(files).unwrap(), [item(1, None, 0), item(3, None, 0)]);
    assert_eq!(Vec::from_iter(bad.value().listed().iter().map(|it| it.line())), [2]);
    let files = named(file("required boolean id;", &[vec![numbers([1])]]));
    assert_refused(files.skip_and_list_bad_records(&bad), &["BOOLEAN"]);
}

#[test]
fn columns_are_not_taken_by_position_from_files_that_differ() {
    let [ab, ba] = ["required int32 a; required int32 b;", "required int32 b; required int32 a;"]
        .map(|fields| file(fields, &[vec![numbers([1]), numbers([2])]]));
    let folder = folder_with(&[("1.parquet", &ab), ("2.parquet", &ba)]);
    let files = Files::find(folder.path()).unwrap();
    assert_fails(
        read::<(u8, u8)>(files.clone()),
        ErrorKind::BadInput,
        &["2.parquet", "1.parquet", "Files::columns"],
    );
    assert_eq!(read::<(u8, u8)>(files.columns(["a", "b"])).unwrap(), [(1, 2), (2, 1)]);
}

#[test]
fn a_name_that_two_columns_have_is_refused_where_all_are_read_by_name() {
    let files =
        named(file("required int32 a; required int32 a;", &[vec![numbers([1]), numbers([2])]]));
    assert_fails(read::<Row>(files.clone()), ErrorKind::BadInput, &["two columns are named \"a\""]);
    assert_eq!(read::<(u8, u8)>(files).unwrap(), [(1, 2)]);
}

#[test]
fn what_is_no_whole_parquet_file_is_called_what_it_is() {
    let whole = file("required int64 id;", &[vec![numbers([1])]]);
    assert_refused(named(whole[..whole.len() - 1].to_vec()), &["cut short"]);
    assert_refused(named(Vec::new()), &["empty"]);
    assert_refused(named(b"id\n1\n".to_vec()), &["not a Parquet file"]);
    assert_refused(named([&whole[..whole.len() - 1], b"E"].concat()), &["encrypted"]);
    assert_fails(
        ENGINE.read_lines(named(whole)).count().wait(),
        ErrorKind::BadInput,
        &["read_parquet"],
    );
}

#[test]
fn the_folder_of_a_table_format_is_refused_as_such() {
    let data = file("required int64 id;", &[vec![numbers([1])]]);
    let tables = [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ];
    for (log, format) in tables {
        let folder = folder_with(&[(log, b"{}"), ("data/day=1/a.parquet", &data)]);
        let find = |pattern| Files::find(folder.path().join(pattern)).unwrap();
        for pattern in ["", "data/day=1", "**/*.parquet"] {
            assert_refused(find(pattern), &[format]);
        }
        assert_eq!(read::<Item>(find("data/day=1/a.parquet")).unwrap(), [item(1, None, 0)]);
    }
    let folder = folder_with(&[("metadata/about.parquet", &data), ("data/a.parquet", &data)]);
    assert_eq!(read::<Item>(Files::find(folder.path()).unwrap()).unwrap().len(), 2);
}
