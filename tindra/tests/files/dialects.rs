//! Tables as other programs export them. Each is refused with the option that then reads it.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use tindra::Files;
use tindra::files::{DecimalMark, Escapes, Row};

use crate::{Sample, assert_refused, sample};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    shop: String,
    items: Option<u32>,
}

fn csv(text: &str) -> Sample {
    sample("sales.csv", text)
}

fn sales<const N: usize>(rows: [(&str, Option<u32>); N]) -> Result<Vec<Sale>, String> {
    Ok(rows.map(|(shop, items)| Sale { shop: shop.into(), items }).into())
}

fn row(shop: &str, items: &str) -> Row {
    Row::from_iter([("shop", shop), ("items", items)])
}

#[test]
fn null_markers_are_nulls_and_in_quotes_are_text_where_text_fits() {
    let table = csv("shop,items\nmill,3\nquay,NA\npier,\\N\n\"NA\",\"NULL\"\n");
    assert_refused(table.table::<Sale>(), &["line 3", "\"NA\"", "`Files::null_markers`"]);
    let table = table.with(|files| files.null_markers(["NA", "\\N", "NULL"]));
    assert_eq!(
        table.table(),
        sales([("mill", Some(3)), ("quay", None), ("pier", None), ("NA", None)])
    );
    assert_refused(table.table::<(String, u32)>(), &["\"NA\" stands for no value", "`Option`"]);
}

#[test]
fn quoted_empty_is_text_on_request() {
    type Cells = (Option<String>, Option<String>, Option<u8>);
    let (table, empty) = (csv("a,b,c\n\"\",,\"\"\n"), Some(String::new()));
    assert_eq!(table.table::<Cells>(), Ok(vec![(None, None, None)]));
    let table = table.with(Files::empty_as_text);
    assert_eq!(table.table::<Cells>(), Ok(vec![(empty.clone(), None, None)]));
    let marked = table.with(|files| files.null_markers(["NULL"]));
    assert_eq!(marked.table::<Cells>(), Ok(vec![(empty.clone(), empty, None)]));
}

#[test]
fn blank_rows_are_nulls_on_request() {
    for text in ["items\n3\n\n\n4\n", "\r\nitems\r\n3\r\n\r\n\r\n4\r\n"] {
        assert_eq!(csv(text).table(), Ok(vec![Some(3), Some(4)]));
        assert_eq!(
            csv(text).with(Files::keep_blank_rows).table(),
            Ok(vec![Some(3), None, None, Some(4)])
        );
    }
    let pairs = csv("shop,items\n,\n\nmill,3\n").with(Files::keep_blank_rows);
    assert_eq!(pairs.table(), sales([("", None), ("mill", Some(3))]));
    let only_nulls = csv("\n\n").with(|files| files.no_header().keep_blank_rows());
    assert_eq!(only_nulls.table(), Ok(vec![None::<u8>; 2]));
}

#[test]
fn sparks_backslashes_escape_only_inside_quotes() {
    let cases = [
        (r#""the \"Old\" mill, east""#, r#"the "Old" mill, east"#),
        (r#""5\"""#, "5\""),
        (r#""a\",\"b""#, r#"a","b"#),
        ("\"\\\"\nx,1\n\\\\\"", "\"\nx,1\n\\"),
    ];
    for (written, shop) in cases {
        let table = csv(&format!("shop,items\n{written},3\nC:\\new\\,4\n"));
        assert_refused(table.table::<Sale>(), &["line 2", "backslash", "`Files::escapes`"]);
        let table = table.with(|files| files.escapes(Escapes::InQuotes));
        assert_eq!(table.table(), sales([(shop, Some(3)), ("C:\\new\\", Some(4))]));
    }
}

#[test]
fn the_backslashes_of_databases_escape_everywhere() {
    let dump = sample("dump", "a\\tb\\\\\t\\N\nc\\\nd\\\t\t1\n\\\\N\t2\n\"e\\ \t3\n");
    let dump = dump.with(|files| files.no_header().no_quotes().escapes(Escapes::Everywhere));
    assert_eq!(
        dump.table(),
        sales([("a\tb\\", None), ("c\nd\t", Some(1)), ("\\N", Some(2)), ("\"e ", Some(3))])
    );
    assert_refused(csv("shop,items\na\\,b,1\n").table::<Sale>(), &["`Files::escapes`"]);
}

#[test]
fn rows_may_leave_out_their_last_cells_on_request() {
    let table = csv("shop,items\nmill,3\nquay\n");
    assert_refused(table.table::<Sale>(), &["line 3", "`Files::allow_short_rows`"]);
    assert_eq!(
        table.with(Files::allow_short_rows).table(),
        sales([("mill", Some(3)), ("quay", None)])
    );
}

#[test]
fn a_comment_may_hold_anything_and_a_quoted_cell_may_look_like_one() {
    let table = csv("#,\"\nshop,items\n# a, \"b\n\"mill\n# no\",3\n#end");
    let table = table.with(|files| files.comment('#'));
    assert_eq!(table.table(), sales([("mill\n# no", Some(3))]));
    assert_refused(csv("shop,items\n# week 2\n").table::<Sale>(), &["`Files::comment`"]);
    assert_eq!(
        sample("a", "a\n;b\nc").with(|files| files.comment(';')).lines().unwrap(),
        ["a", "c"]
    );
}

#[test]
fn what_is_surely_a_comment_is_not_the_header() {
    for comment in
        ["# made by till 4, week 12\n", "#till 4, week 12\n", "#till\n#week 12\n\n", "# a;b;c\n"]
    {
        let table = csv(&format!("{comment}shop,items\nmill,3\n"));
        assert_eq!(table.table(), Ok(vec![row("mill", "3")]), "{comment}");
    }
}

#[test]
fn a_header_may_start_with_a_hash() {
    for (text, first) in [
        ("#,n\na,2\nb,3\n", "#"),
        ("# x, y\n1,2\n3,4\n", "# x"),
        ("# name\nann\nbob\n", "# name"),
        ("#tag,n\na,b\nc,1\n", "#tag"),
    ] {
        let rows = csv(text).table::<Row>().unwrap();
        assert_eq!((rows.len(), rows[0].iter().next().unwrap().0), (2, first));
    }
    let unclear = csv("# shop, town\nmill,oslo\npier,rome\n");
    assert_refused(
        unclear.table::<Row>(),
        &["line 1", "`Files::comment`", "`Files::skip_rows` to 0"],
    );
    assert_eq!(unclear.with(|files| files.skip_rows(0)).table::<Row>().unwrap().len(), 2);
}

#[test]
fn a_title_is_named_as_one_with_the_lines_to_skip() {
    for title in [
        "Sales\n",
        "Sales,\r\n,\r\n",
        "\"Q1\" sales\nDraft\n\n",
        "Sales, by shop, week 1\n",
        "Sales, week 1\n",
    ] {
        for separator in [",", ";"] {
            let table = csv(&format!("{title}{}", "shop,items\nmill,3\n".replace(',', separator)));
            let (lines, message) =
                (title.lines().count(), table.table_skipping::<Row>().unwrap_err());
            assert!(
                message.contains(&format!("`Files::skip_rows` to {lines}"))
                    && !message.contains("quote"),
                "{message}"
            );
            assert_eq!(
                table.with(|files| files.skip_rows(lines)).table(),
                Ok(vec![row("mill", "3")])
            );
        }
    }
}

#[test]
fn a_footer_does_not_hide_a_title() {
    let table = csv("Sales\nshop,items\nmill,3\nEnd of report\n").table_skipping::<Row>();
    assert_refused(table, &["line 2", "`Files::skip_rows` to 1"]);
}

#[test]
fn rows_to_skip_are_lines_whatever_they_hold_and_still_count_in_errors() {
    let table = csv("\"open\r\n\r\nshop,items\r\nmill,x\r\n").with(|files| files.skip_rows(2));
    assert_refused(table.table::<Sale>(), &["line 4"]);
    assert_eq!(table.with(|files| files.skip_rows(9)).table(), sales([]));
}

#[test]
fn a_separator_inside_quotes_is_never_taken_for_the_files_own() {
    let table = csv("shop,items\nx,1\n\"a\",2\n").with(|files| files.columns(["items"]));
    assert_eq!(table.table(), Ok(vec![1, 2]));
    let decoy = csv("items,shop\n1,\"x;shop;items;y\"\n");
    assert_eq!(decoy.table(), sales([("x;shop;items;y", Some(1))]));
}

#[test]
fn booleans_and_whole_numbers_are_read_as_postgresql_and_r_write_them() {
    assert_eq!(csv("b\nt\nf\nT\nFALSE\n").table(), Ok(vec![true, false, true, false]));
    let numbers = csv("n\n1e+05\n1.5E3\n−7\n120e-1\n-0.0\n9.007199254740993e15\n");
    assert_eq!(numbers.table::<i64>(), Ok(vec![100_000, 1500, -7, 12, 0, 9_007_199_254_740_993]));
    for cell in ["1e-1", "1.55e1", "1e19", "1e999999999999", "e5", "--1", "1.5.0"] {
        assert_refused(csv(&format!("n\n{cell}\n")).table::<i64>(), &[cell]);
    }
    assert_refused(csv("n\n1.5.0\n").table::<f64>(), &["1.5.0"]);
    assert_eq!(csv("n\n−1.5\n").table(), Ok(vec![Decimal::new(-15, 1)]));
}

#[test]
fn amounts_are_read_with_their_sign_on_request() {
    let amounts = [
        ("$5", 500),
        ("(12.50)", -1250),
        ("-$1", -100),
        ("$-1", -100),
        ("($2)", -200),
        ("$ (2.00)", -200),
        ("3 €", 300),
        ("4-", -400),
        ("R$ 6", 600),
        ("$ -", 0),
    ];
    for (cell, cents) in amounts {
        let table = csv(&format!("n\n{cell}\n"));
        assert_refused(table.table::<f64>(), &[cell, "`Files::accounting_numbers`"]);
        assert_eq!(table.with(Files::accounting_numbers).table(), Ok(vec![Decimal::new(cents, 2)]));
    }
    let grouped = csv("shop;n\n$5;(1.234,50 €)\n");
    assert_refused(
        grouped.table::<(String, Decimal)>(),
        &["`Files::accounting_numbers`", "`Files::decimal_mark`"],
    );
    let grouped = grouped.with(|files| files.accounting_numbers().decimal_mark(DecimalMark::Comma));
    assert_eq!(grouped.table(), Ok(vec![("$5".to_owned(), -1234.5)]));
    for cell in ["(-5)", "(5", "$", "5%"] {
        assert_refused(
            csv(&format!("n\n{cell}\n")).with(Files::accounting_numbers).table::<f64>(),
            &[cell],
        );
    }
}

#[test]
fn a_types_own_refusal_shows_the_cell() {
    let table = csv("host\nlocal\n").table::<std::net::IpAddr>();
    assert_refused(table, &["line 2, column 1 (\"host\")", "\"local\"", "address"]);
}
