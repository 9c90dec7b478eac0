//! The readers that lend give what the others do.

use std::borrow::Cow;

use serde::Deserialize;
use tindra::files::Borrowing;
use tindra::{Engine, Files};

use crate::{assert_refused, bad_input, folder_with};

#[derive(Deserialize)]
struct Sale<'a> {
    shop: &'a str,
    #[serde(borrow)]
    item: Cow<'a, str>,
    note: Option<&'a str>,
    count: u64,
}

impl Borrowing for Sale<'static> {
    type Row<'a> = Sale<'a>;
}

fn sales(files: Files) -> Result<Vec<String>, String> {
    let engine = Engine::new().unwrap();
    let shown = engine.scan_table::<Sale>(files).map(|sale| {
        format!("{}|{}|{}|{}", sale.shop, sale.item, sale.note.unwrap_or("none"), sale.count)
    });
    shown.collect().wait().map_err(bad_input)
}

const EXPECTED: [&str; 3] = ["quay|rope|none|1", "\"Å\" pier|two\nlines|a\\b|2", "|net|late|3"];

#[test]
fn a_borrowed_cell_of_csv_may_be_quoted_escaped_empty_or_in_any_encoding() {
    let text = "Count;note;item;shop\r\n1;;rope; quay\r\n2.0;a\\b;\"two\nlines\";\"\"\"Å\"\" pier\"\r\n3;late;net;";
    for split_size in [1, 7, 1000] {
        assert_eq!(
            sales(Files::from_bytes("a.csv", text).split_size(split_size)).unwrap(),
            EXPECTED
        );
    }
    let latin = Vec::from_iter(text.chars().map(|letter| letter as u8));
    let files = Files::from_bytes("a.csv", latin).encoding("windows-1252".parse().unwrap());
    assert_eq!(sales(files).unwrap(), EXPECTED);
}

#[test]
fn a_borrowed_string_of_json_may_have_escapes_also_in_a_line_that_is_respelt() {
    let text = r#"{"shop": "quay", "item": "rope", "note": NaN, "count": 1.0}
        {"shop": "\"\u00c5\" pier", "item": "two\nlines", "note": "a\\b", "count": 2.0}
        {"shop": "", "item": "net", "note": "l\u0061te", "count": 3}"#;
    let files = Files::from_bytes("a.jsonl", text).null_markers(["NaN"]);
    assert_eq!(sales(files.clone()).unwrap(), EXPECTED);
    assert_eq!(sales(files.columns(["shop", "item", "note", "count"])).unwrap(), EXPECTED);
}

#[test]
fn a_folders_value_is_lent_too() {
    let json = r#"{"item": "n\u0065t", "note": "\t", "count": 2}"#;
    let folder =
        folder_with(&[("shop=quay/a.csv", "item,count\nrope,1\n"), ("shop=pier/b.jsonl", json)]);
    assert_eq!(
        sales(Files::find(folder.path()).unwrap()).unwrap(),
        ["pier|net|\t|2", "quay|rope|none|1"]
    );
}

#[test]
fn a_flattened_struct_borrows_too() {
    #[derive(Deserialize)]
    struct Dated<'a> {
        day: u32,
        #[serde(borrow, flatten)]
        sale: Sale<'a>,
    }
    impl Borrowing for Dated<'static> {
        type Row<'a> = Dated<'a>;
    }
    let files =
        Files::from_bytes("a.csv", "day,shop,item,note,count\n4,0150,x,,2\n5,\"a\"\"\",x,y,3\n");
    let engine = Engine::new().unwrap();
    let rows = engine.scan_csv::<Dated>(files);
    let rows = rows.map(|Dated { day, sale }| (day, sale.shop.to_owned(), sale.count));
    assert_eq!(rows.collect().wait().unwrap(), [(4, "0150".into(), 2), (5, "a\"".into(), 3)]);
}

#[test]
fn a_bad_row_is_refused_by_file_line_and_column_or_else_skipped() {
    let files = Files::from_bytes("a.csv", "shop,item,count\nquay,rope,1\npier,net,many\n");
    assert_refused(sales(files.clone()), &["a.csv", "line 3", "count", "\"many\""]);
    let json =
        Files::from_bytes("a.jsonl", "\n{\"shop\": \"\\t\", \"item\": \"\", \"count\": \"x\"}");
    assert_refused(sales(json), &["a.jsonl", "line 2", "\"x\""]);

    let engine = Engine::new().unwrap();
    let skipped = engine.accumulator::<u64>();
    let counts = engine.scan_csv::<Sale>(files.skip_bad_records(&skipped));
    let counts = counts.reduce_by_ref(|sale, all| all.add(sale.shop, sale.count), |a, b| a + b);
    assert_eq!(counts.collect().wait().unwrap(), [(String::from("quay"), 1)]);
    assert_eq!(skipped.value(), 1);
}
