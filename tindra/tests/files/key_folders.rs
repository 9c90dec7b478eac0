//! Folders named `key=value`.

use std::collections::BTreeMap;
use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tindra::files::{Compression, CsvStyle, Output, Row};
use tindra::{ErrorKind, Files};

use crate::{ENGINE, Record, assert_refused, config, folder_with, names, table_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    year: Option<u32>,
    #[serde(alias = "town")]
    shop: String,
    items: u8,
}

fn sale(year: Option<u32>, shop: &str, items: u8) -> Sale {
    Sale { year, shop: shop.into(), items }
}

#[test]
fn a_folder_gives_its_column_to_a_file_that_lacks_it() {
    let root = folder_with(&[
        ("Year=2024/shop=a%2Fb é/1.csv", "items\n1\n"),
        (
            "Year=2025/shop=007/2.jsonl",
            "{\"items\": 2}\n{\"items\": 3, \"year\": 1, \"town\": \"own\"}\n",
        ),
        ("Year=2025/shop=x/3.csv", "town,items,year\nown,4,1\n"),
        ("Year=__HIVE_DEFAULT_PARTITION__/shop=/4.csv", "items\n5\n"),
    ]);
    let files = Files::find(root.path()).unwrap();
    let expected = [
        sale(Some(2024), "a/b é", 1),
        sale(Some(2025), "007", 2),
        sale(Some(1), "own", 3),
        sale(Some(1), "own", 4),
        sale(None, "", 5),
    ];
    assert_eq!(table_of(files.clone()), Ok(expected.to_vec()));
    assert_eq!(
        table_of(files.clone().columns(["year"])),
        Ok(expected.map(|sale| sale.year).to_vec())
    );
    assert!(files.has_column("year").unwrap());
}

#[test]
fn only_a_record_that_names_its_columns_gets_the_folders() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        sale: Sale,
    }
    let root = folder_with(&[("year=2025/a.csv", "shop,items\nmill,1\n")]);
    let files = Files::find(root.path()).unwrap();
    assert_eq!(
        table_of(files.clone()),
        Ok(vec![Row::from_iter([("shop", "mill"), ("items", "1")])])
    );
    assert_eq!(table_of(files.clone()), Ok(vec![("mill".to_owned(), 1)]));
    assert_eq!(table_of(files), Ok(vec![Flattened { sale: sale(Some(2025), "mill", 1) }]));
}

#[test]
fn a_flattened_map_is_given_no_folder_and_a_field_beside_it_is() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Open<V> {
        year: Option<u32>,
        #[serde(flatten)]
        rest: BTreeMap<String, V>,
    }
    fn check<V: Record>(value: V) {
        let root = folder_with(&[
            ("run=x/year=2025/a.csv", "n\n1\n"),
            ("run=x/year=2025/b.jsonl", r#"{"n":"1"}"#),
        ]);
        let expected = Open { year: Some(2025), rest: BTreeMap::from([("n".to_owned(), value)]) };
        assert_eq!(table_of(Files::find(root.path()).unwrap()), Ok(vec![expected; 2]));
    }
    check("1".to_owned());
    check(serde_json::json!("1"));
}

#[test]
fn a_value_that_does_not_fit_is_blamed_on_its_folder() {
    for (name, text) in [
        ("year=old/a.csv", "shop,items\nmill,1\n"),
        ("year=old/a.jsonl", r#"{"shop":"a","items":1}"#),
    ] {
        let root = folder_with(&[(name, text)]);
        assert_refused(
            table_of::<Sale>(Files::find(root.path()).unwrap()),
            &[name, "\"old\"", "folder"],
        );
    }
}

#[test]
fn folders_are_skipped_by_their_value_without_being_read() {
    let root = folder_with(&[("year=999/a.csv", "\"broken"), ("year=2025/a.csv", "n\n1\n")]);
    let files = Files::find(root.path()).unwrap();
    let recent = files.clone().filter_folders("year", |year: u32| year >= 1000).unwrap();
    assert_eq!(table_of(recent), Ok(vec![1]));
    assert_eq!(
        table_of::<u8>(files.clone().filter_folders("year", |_: u32| false).unwrap()),
        Ok(vec![])
    );
    let misspelt = files.clone().filter_folders("yaer", |_: u32| true);
    assert_refused(misspelt.map_err(crate::bad_input), &["`yaer=…`"]);
    assert_refused(
        files.filter_folders("year", |_: u8| true).map_err(crate::bad_input),
        &["is not a number"],
    );
}

#[test]
fn a_key_of_several_parts_makes_nested_folders_that_can_be_replaced() {
    let root = tempfile::tempdir().unwrap();
    let pairs = [((Some(2025), "a b"), 1), ((None, "../x"), 2), ((Some(2025), "a b"), 3)];
    let pairs =
        ENGINE.parallelize(0..3, 2).map(move |at: usize| pairs[at]).in_folders(["year", "shop"]);
    for _ in 0..2 {
        let written = pairs
            .write_csv(Output::new(root.path()).overwrite(), CsvStyle::new().header(["items"]));
        assert_eq!(written.wait().unwrap(), 3);
    }
    assert_eq!(names(root.path()), ["year=2025", "year=__HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(
        names(&root.path().join("year=2025/shop=a b")),
        ["part-00000.csv", "part-00001.csv"]
    );
    let expected = [sale(Some(2025), "a b", 1), sale(Some(2025), "a b", 3), sale(None, "../x", 2)];
    assert_eq!(table_of(Files::find(root.path()).unwrap()), Ok(expected.to_vec()));
}

#[test]
fn more_than_a_task_holds_goes_to_many_compressed_folders() {
    let root = tempfile::tempdir().unwrap();
    let pairs = ENGINE.range(0..3000, 1).map(|n| (n % 30, format!("{n:01000}")));
    let output = Output::new(root.path()).compression(Compression::Gzip).no_sync();
    pairs.in_folders(["k"]).write_csv(output, CsvStyle::new().header(["n"])).wait().unwrap();
    let mut back: Vec<(u64, u64)> =
        table_of(Files::find(root.path()).unwrap().columns(["n", "k"])).unwrap();
    back.sort();
    assert_eq!(back, Vec::from_iter((0..3000).map(|n| (n, n % 30))));
}

#[test]
fn keys_that_cannot_be_folders_are_refused() {
    let root = tempfile::tempdir().unwrap();
    let write = |keys: u64, key: fn(u64) -> String, columns: &[&str]| {
        let pairs = ENGINE.range(0..keys, 1).map(move |n| (key(n), n));
        let error = pairs
            .in_folders(columns.to_vec())
            .write_lines(root.path().join("out"))
            .wait()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(!fs::exists(root.path().join("out")).unwrap());
        Err::<(), _>(error.message().to_owned())
    };
    assert_refused(write(1, |_| "x".repeat(300), &["k"]), &["too long"]);
    assert_refused(write(1, |n| n.to_string(), &["a", "b"]), &["one part for each"]);
    assert_refused(write(1, |n| n.to_string(), &[]), &["one name for each"]);
    assert_refused(
        write(10_001, |n| n.to_string(), &["k"]),
        &["more than 10000 keys", "`partition_by`"],
    );
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn any_key_comes_back(
        keys in vec(prop::option::of("(a|/|\\.|%|2F|=| |é|\n|\\\\|NULL|__HIVE_DEFAULT_PARTITION__|\\._COPYING_){0,3}"), 0..5),
        column in prop::sample::select(vec!["k", ".k", "_committed_k", "a/b=c"]),
    ) {
        let root = tempfile::tempdir().unwrap();
        let pairs = ENGINE.parallelize(keys.clone(), 2).zip_with_index();
        let output = Output::new(root.path()).no_sync();
        pairs.in_folders([column]).write_csv(output, CsvStyle::new().header(["at"]).null_marker("a")).wait().unwrap();
        let mut back: Vec<(u64, Option<String>)> = table_of(Files::find(root.path()).unwrap().columns(["at", column])).unwrap();
        back.sort();
        prop_assert_eq!(Vec::from_iter(back.into_iter().map(|(_, key)| key)), keys);
    }
}
