use serde::{Deserialize, Serialize};
use tindra::files::DecimalMark;

use crate::{ENGINE, Sample, assert_refused, gzip, sample};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Word {
    w: String,
}

fn json(text: impl AsRef<[u8]>) -> Sample {
    sample("log.jsonl", text)
}

#[test]
fn a_cut_inside_a_character_damages_nothing() {
    let counts = json("{\"w\":\"ñ€🦀\"}\n".repeat(3)).outcome(|files| {
        let words = ENGINE.read_json_lines(files).map(|word: Word| (word.w, 1));
        words.reduce_by_key(|a, b| a + b).collect().wait()
    });
    assert_eq!(counts.unwrap(), [("ñ€🦀".to_owned(), 3)]);
}

#[test]
fn marks_blank_lines_and_line_ends_do_not_matter() {
    let expected = ["a", "b"].map(|w| Word { w: w.into() });
    for text in ["\u{feff}{\"w\":\"a\"}\r\n \r\n{\"w\":\"b\"}", "{\"w\":\"a\"}\r{\"w\":\"b\"}\r\r"]
    {
        assert_eq!(json(text).table::<Word>().unwrap(), expected);
    }
    assert_eq!(
        sample("LOG.NDJSON.gz", gzip("{\"w\":\"a\"}")).table::<Word>().unwrap(),
        expected[..1]
    );
}

#[test]
fn a_bad_line_is_named_or_skipped() {
    let log = json("{\"w\":\"a\"}\n\n{\"é\":1,\"w\":5}\n{\"w\"\n");
    assert_refused(log.table::<Word>(), &["log.jsonl, line 3, column 12", "expected a string"]);
    assert_eq!(log.table_skipping(), Ok((vec![Word { w: "a".into() }], 2)));
}

#[test]
fn a_whole_json_array_is_named_as_such() {
    assert_refused(json("[\n{\"w\":\"a\"}\n]").table::<Word>(), &["line 1", "JSON array"]);
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    let files = json("[".repeat(100_000)).files;
    let outcome = ENGINE.read_json_lines::<serde_json::Value>(files).count().wait();
    assert_refused(outcome.map_err(crate::bad_input), &["line 1"]);
}

#[test]
fn named_fields_are_read_as_cells_with_their_exact_digits() {
    let log = json(
        "{\"k\":\"\\u00e9\"}\n{\"N\":0.10000000000000000001,\"k\":7}\n{\"k\":true,\"n\":null}\n",
    );
    let rows = log.with(|files| files.columns(["k", "n"])).table::<(String, Option<String>)>();
    let exact = Some("0.10000000000000000001".into());
    assert_eq!(rows.unwrap(), [("é".into(), None), ("7".into(), exact), ("true".into(), None)]);
}

#[test]
fn a_field_that_no_record_has_is_an_error() {
    let log = json("{\"k\":1}\n{\"k\":2}\n").with(|files| files.columns(["key"]));
    assert_refused(log.table::<Option<u8>>(), &["no record has a field named \"key\""]);
}

#[test]
fn the_decimal_mark_applies_to_strings_and_not_to_numbers() {
    let log = json("{\"n\":1.234}\n{\"n\":\"1.234\"}\n");
    let log = log.with(|files| files.columns(["n"]).decimal_mark(DecimalMark::Comma));
    assert_eq!(log.table(), Ok(vec![1.234, 1234.0]));
}

#[test]
fn a_whole_float_is_an_integer_and_leaves_other_values_alone() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Tally {
        any: serde_json::Value,
        n: Option<u32>,
        list: Vec<i128>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Event {
        Count { n: u8, text: String },
    }
    let tally = Tally { any: 2.0.into(), n: Some(100_000), list: vec![-1, 3] };
    assert_eq!(json(r#"{"any": 2.0, "n": 1e+05, "list": [-1.0,3.00]}"#).table(), Ok(vec![tally]));
    let event = json(r#"{"n": 1.0, "text": "\" 1.0 ", "kind": "Count"}"#).table();
    assert_eq!(event, Ok(vec![Event::Count { n: 1, text: "\" 1.0 ".into() }]));
    assert_eq!(crate::table_of(json(format!("{:?}", [1.0; 500])).files), Ok(vec![vec![1_u8; 500]]));
    assert_refused(json("[1.0, 1.5]").table::<(u8, u8)>(), &["column 9", "1.5"]);
}

#[test]
fn pythons_nan_is_named_and_can_be_a_null() {
    let log = json("{\"loss\": 0.5}\n{\"loss\": NaN}\n{\"loss\": -Infinity}\n");
    type Step = std::collections::BTreeMap<String, Option<f64>>;
    assert_refused(log.table::<Step>(), &["line 2", "NaN is not JSON", "`Files::null_markers`"]);
    let log = log.with(|files| files.null_markers(["NaN", "-Infinity"]));
    assert!(log.table::<Step>().unwrap().iter().map(|step| step["loss"]).eq([
        Some(0.5),
        None,
        None
    ]));
    assert_eq!(log.with(|files| files.columns(["loss"])).table(), Ok(vec![Some(0.5), None, None]));
}
