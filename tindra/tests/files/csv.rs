use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tindra::Files;
use tindra::files::{DecimalMark, Row};

use crate::{Sample, assert_refused, gzip, sample, utf16};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    shop: String,
    amount: f64,
}

fn csv(text: impl AsRef<[u8]>) -> Sample {
    sample("sales.csv", text)
}

fn sales(pairs: &[(&str, f64)]) -> Vec<Sale> {
    pairs.iter().map(|&(shop, amount)| Sale { shop: shop.into(), amount }).collect()
}

#[test]
fn a_line_break_inside_quotes_ends_no_record() {
    let table =
        csv("k,n,note\np,2,\"see\nq,50,x\nend\"\nr,3,ok\n").with(|files| files.columns(["k", "n"]));
    assert_eq!(table.table::<(char, u32)>().unwrap(), [('p', 2), ('r', 3)]);
}

#[test]
fn an_inch_mark_opens_no_quote() {
    let table = csv("shop,amount\n5\" nail,1\n\"a\n\"\"b\",2\n2\"x,3\n");
    assert_eq!(table.table(), Ok(sales(&[("5\" nail", 1.0), ("a\n\"b", 2.0), ("2\"x", 3.0)])));
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let clean = "shop,amount\né,1.5\nb,-2\n";
    let texts = [
        clean,
        "\u{feff}\"shop\",\"amount\"\r\n\"é\",\"1.5\"\r\n\"b\",\"-2\"",
        "shop,amount\ré,1.5\rb,-2\r",
        "\n\nshop,amount\n\né,1.5\n  \nb,-2\n,\n,,\n",
        "shop;amount\né;1.5\nb;-2\n",
        "shop\tamount\né\t1.5\nb\t-2\n",
        "shop|amount\né|1.5\nb|-2\n",
        "sep=:\r\nshop:amount\né:1.5\nb:-2\n",
        "\"Q1\" sales, by shop\n\nshop;amount\né;1.5\nb;-2\n",
        "Shop,all\nshop,amount\né,1.5\nb,-2\n",
        " SHOP , Amount \n é , 1.5\nb, \"-2\" \n",
        "amount,x,shop,\n15e-1,,é,\n-2,,b\n",
        "shop,amount\né,1.5,\nb,-2,\n",
    ];
    let encoded = [gzip(clean), utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes)];
    for bytes in texts.map(Vec::from).into_iter().chain(encoded) {
        assert_eq!(
            csv(&bytes).table(),
            Ok(sales(&[("é", 1.5), ("b", -2.0)])),
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn a_title_that_is_the_only_wanted_name_is_not_the_header() {
    let table = csv("Shop\nshop;n\na;1\nshop;2\n").with(|files| files.columns(["shop"]));
    assert_eq!(table.table::<String>().unwrap(), ["a", "shop"]);
}

#[test]
fn a_single_byte_encoding_is_cut_like_any_other_file() {
    let table = csv(b"\xe9\xe9\xe9\xe9\xe9\xe9\xe9\xe9\nshop,amount\n\xe5,1\n");
    assert_refused(table.table::<Sale>(), &["line 1", "`Files::encoding`"]);
    let table = table.with(|files| files.encoding("latin1".parse().unwrap()));
    assert_eq!(table.table(), Ok(sales(&[("å", 1.0)])));
}

#[test]
fn a_file_with_no_rows_has_no_records() {
    for text in ["", "\n \n", "shop,amount", "shop,amount\r\n"] {
        assert_eq!(csv(text).table::<Sale>(), Ok(vec![]));
    }
}

#[test]
fn the_first_bad_cell_is_named_by_file_line_and_column() {
    let table = csv("shop,amount\r\n\"a\r\nb\",1\r\n\"c\nd\",x\r\ne,y\r\n");
    assert_refused(table.table::<Sale>(), &["sales.csv, line 5, column 2 (\"amount\")", "\"x\""]);
}

#[test]
fn malformed_tables_are_refused_with_the_cause() {
    let cases: [(&str, &[&str]); 9] = [
        ("shop,amount\na,1,5\n", &["line 2, column 3", "3 cells", "quotes"]),
        ("shop,amount\na,1\nb", &["line 3", "1 cell,"]),
        ("shop,amount\na,\n", &["line 2", "empty", "`Option`"]),
        ("shop,amount\na,1\n\"b,2\nc,3\n", &["line 3", "never closed"]),
        ("shop,amount\n\"a\"b,1\n", &["line 2, column 1", "`Files::no_quotes`"]),
        ("shop,amount\na,1\nshop,amount\n", &["line 3", "repeats the header"]),
        ("shop,amount,shop\na,1,b\n", &["line 1", "columns 1 and 3"]),
        ("shop,price\na,1\n", &["no column is named \"amount\""]),
        ("Title\nx;y\n1;2\n", &["no column is named \"shop\"", "\"x\", \"y\""]),
    ];
    for (text, phrases) in cases {
        assert_refused(csv(text).table::<Sale>(), phrases);
    }
}

#[test]
fn an_unclosed_quote_is_refused_at_the_record_limit() {
    let table = csv(format!("shop,amount\n\"a,1\n{}", "b,2\n".repeat(12)));
    let outcome = table.with(|files| files.max_record_size(16)).table::<Sale>();
    assert_refused(outcome, &["line 2", "unclosed quote", "`Files::max_record_size`"]);
}

#[test]
fn bad_records_are_skipped_and_counted_on_request() {
    let table = csv(b"shop,amount\na,1\nb,x\nc\n\xff,2\n\n\"d\"e,3\nf,4\n");
    assert_eq!(table.table_skipping(), Ok((sales(&[("a", 1.0), ("f", 4.0)]), 4)));
}

#[test]
fn what_would_lose_good_records_is_never_skipped() {
    for text in
        ["shop,amount\n\"a,1\nb,2\n", "shop,amount\n\"a,1\nb,2\n\"c\",3\n", "shop,price\na,1\n"]
    {
        assert_refused(csv(text).table_skipping::<Sale>(), &["line 2"]);
    }
}

#[test]
fn a_decimal_comma_is_not_guessed() {
    let table = csv("shop;amount\n1,5;12,5\nb;-1.234,5\nc;1\u{a0}000\n");
    assert_refused(table.table::<Sale>(), &["line 2", "decimal comma", "`Files::decimal_mark`"]);
    let table = table.with(|files| files.decimal_mark(DecimalMark::Comma));
    assert_eq!(table.table(), Ok(sales(&[("1,5", 12.5), ("b", -1234.5), ("c", 1000.0)])));
}

#[test]
fn a_number_that_contradicts_the_decimal_mark_is_refused() {
    let read = |cell, mark| {
        csv(format!("n;x\n{cell};\n"))
            .with(|files| files.columns(["n"]).decimal_mark(mark))
            .table::<f64>()
    };
    assert_eq!(read("1,234", DecimalMark::Point), Ok(vec![1234.0]));
    assert_eq!(read("1,234", DecimalMark::Comma), Ok(vec![1.234]));
    for (cell, mark) in
        [("12.5", DecimalMark::Comma), ("0.125", DecimalMark::Comma), ("12,5", DecimalMark::Point)]
    {
        assert_refused(read(cell, mark), &["does not fit"]);
    }
}

#[test]
fn cells_become_options_enums_booleans_and_whole_numbers() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Size {
        Small,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Item {
        #[serde(alias = "qty")]
        count: u8,
        size: Size,
        sold: bool,
        note: Option<String>,
        absent: Option<u8>,
    }
    let item = Item { count: 12, size: Size::Small, sold: true, note: None, absent: None };
    assert_eq!(csv("qty,size,sold,note\n12.0,small,TRUE,\n").table(), Ok(vec![item]));
    assert_refused(csv("n\n12.5\n").table::<u8>(), &["\"12.5\" is not a number of type u8"]);
}

#[test]
fn dynamic_rows_keep_every_cell_as_text() {
    let rows = csv("id;\"a,b\";\n007;\" x \";\n").table::<Row>().unwrap();
    assert_eq!(rows, [Row::from_iter([("id", "007"), ("a,b", " x ")])]);
    assert_refused(csv("Title\na;b\n1;2\n").table::<Row>(), &["line 2", "2 cells"]);
    assert_refused(csv("a,a\n1,2\n").table::<Row>(), &["both named"]);
}

#[test]
fn a_tuple_must_take_every_column() {
    assert_refused(csv("a,b,c\n1,2,3\n").table::<(u8, u8)>(), &["`Files::columns`"]);
}

#[test]
fn the_dialect_can_be_given() {
    let table = csv("\"a: 1\n b\":2\n")
        .with(|files| files.separator(':').no_header().no_quotes().keep_spaces());
    assert_eq!(table.table(), Ok(sales(&[("\"a", 1.0), (" b\"", 2.0)])));
    assert_refused(
        csv("a").with(|files| files.separator('§')).table::<Row>(),
        &["cannot separate"],
    );
}

#[test]
fn a_column_can_be_looked_for_before_reading() {
    let files = csv("Title\nShop;amount\n").files.columns(["amount"]);
    assert!(files.has_column("shop").unwrap());
    assert!(!files.has_column("title").unwrap());
}

#[test]
#[ignore = "needs the csv-spectrum test set, in the folder that CSV_SPECTRUM names"]
fn csv_spectrum_reads_as_published() {
    let root = std::env::var("CSV_SPECTRUM").expect("CSV_SPECTRUM names a folder");
    let root = Path::new(&root);
    let files = Files::find(root.join("csvs/*.csv")).unwrap();
    for path in files.names().map(Path::new) {
        let answer = root.join("json").join(path.file_name().unwrap()).with_extension("json");
        let expected: Vec<BTreeMap<String, String>> =
            serde_json::from_slice(&std::fs::read(answer).unwrap()).unwrap();
        let table =
            Sample { files: Files::find(path).unwrap(), len: path.metadata().unwrap().len() };
        assert_eq!(table.table(), Ok(expected), "{}", path.display());
    }
}

#[test]
fn a_first_row_that_fits_a_tuple_is_not_silently_taken_for_a_header() {
    assert_refused(csv("a,2\nb,4\n").table::<(String, u8)>(), &["line 1", "no_header"]);
    assert_eq!(csv("1,2\n3,4\n").with(Files::no_header).table(), Ok(vec![(1, 2), (3, 4)]));
    assert_eq!(csv("x,y\n3,4\n").table(), Ok(vec![(3, 4)]));
    assert_eq!(csv("2024\nb\n").table(), Ok(vec!["b".to_owned()]));
    assert_eq!(csv("2024\n4\n").with(|files| files.columns(["2024"])).table(), Ok(vec![4]));
}
