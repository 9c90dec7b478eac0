//! The options of the readers, conditions, bad input, dates and decimals.

use std::ops::Bound;

use serde_json::json;
use tindra::files::{BadRecord, BadRecords, Condition, Date, DecimalMark, Escapes, Fixed};
use tindra::{Accumulator, BadInput, Engine, Error, ErrorKind, Files};

use super::support::{Outcome, assert_fields, engine, in_order, kind};

type Cells = (Option<String>, Option<String>);

fn csv(text: &'static str) -> Files {
    Files::from_bytes("table.csv", text)
}

fn cells(engine: &Engine, files: Files) -> Result<Vec<Cells>, Error> {
    engine.read_csv::<Cells>(files.columns(["a", "b"])).boxed().collect().wait()
}

fn row(a: Option<&str>, b: Option<&str>) -> Cells {
    (a.map(String::from), b.map(String::from))
}

fn ids(engine: &Engine, files: Files) -> Result<Vec<u64>, Error> {
    engine.read_csv::<u64>(files.columns(["id"])).boxed().collect().wait()
}

#[test]
fn backslashes_escape_where_they_are_said_to() -> Outcome {
    let engine = engine();
    let spark = csv("a,b\n\"x\\\"y\",\\t\n").escapes(Escapes::InQuotes);
    assert_eq!(cells(&engine, spark)?, [row(Some("x\"y"), Some("\\t"))]);
    let mysql = csv("a,b\nx\\ty,\\N\n").escapes(Escapes::Everywhere);
    assert_eq!(cells(&engine, mysql)?, [row(Some("x\ty"), None)]);
    Ok(())
}

#[test]
fn first_lines_and_comments_are_passed_over() -> Outcome {
    let files = csv("id\n\nid\n1\n%2\n3\n").skip_rows(2_usize).comment('%');
    assert_eq!(ids(&engine(), files)?, [1, 3]);
    Ok(())
}

#[test]
fn rows_may_be_short_or_blank_if_that_is_allowed() -> Outcome {
    let engine = engine();
    let (short, blank) = (csv("a,b\nx,y\nz\n"), csv("a,b\n,\nx,y\n"));
    assert_eq!(kind(cells(&engine, short.clone())), ErrorKind::BadInput);
    assert_eq!(cells(&engine, short.allow_short_rows())?, [row(Some("x"), Some("y")), row(Some("z"), None)]);
    assert_eq!(cells(&engine, blank.keep_blank_rows())?, [row(None, None), row(Some("x"), Some("y"))]);
    Ok(())
}

#[test]
fn nulls_are_told_from_text() -> Outcome {
    let engine = engine();
    assert_eq!(cells(&engine, csv("a,b\nNA,\"NA\"\n").null_markers(["NA"]))?, [row(None, Some("NA"))]);
    assert_eq!(cells(&engine, csv("a,b\n\"\",\n").empty_as_text())?, [row(Some(""), None)]);
    Ok(())
}

#[test]
fn a_row_that_is_too_wide_is_refused() -> Outcome {
    let engine = engine();
    let wide = csv("id,b,c\n1,2,3\n").max_zstd_window(8_u64 << 20);
    assert_eq!(ids(&engine, wide.clone().max_columns(3_usize))?, [1]);
    assert_eq!(kind(ids(&engine, wide.max_columns(2))), ErrorKind::BadInput);
    Ok(())
}

#[test]
fn amounts_and_dates_are_read_as_people_write_them() {
    let engine = engine();
    let ledger = csv("day,sum\n01/02/2025,\"($1,200.50)\"\n").columns(["day", "sum"]);
    let ledger = ledger.date_format("%d/%m/%Y").accounting_numbers().decimal_mark(DecimalMark::Point);
    let entries = in_order(engine.read_csv::<(Date, Fixed<2>)>(ledger));
    assert_eq!(entries, [(Date::new(2025, 2, 1).unwrap(), Fixed::from_units(-120_050))]);
}

#[test]
fn only_rows_that_meet_every_condition_are_read() -> Outcome {
    let engine = engine();
    let sales = csv("id,shop,day\n1,mill,2025-01-01\n2,quay,\n3,pier,2025-03-01\n4,,2025-04-01\n");
    let meeting = |condition: Condition| ids(&engine, sales.clone().filter(condition));
    assert_eq!(meeting(Condition::equals("shop", "quay"))?, [2]);
    assert_eq!(meeting(Condition::not_equals(String::from("shop"), "quay"))?, [1, 3]);
    assert_eq!(meeting(Condition::one_of("shop", ["pier", "mill"]))?, [1, 3]);
    assert_eq!(meeting(Condition::within("id", 2..4))?, [2, 3]);
    assert_eq!(meeting(Condition::within::<u64>("id", (Bound::Excluded(3), Bound::Unbounded)))?, [4]);
    assert_eq!(meeting(Condition::within("day", ..="2025-03-01".parse::<Date>()?))?, [1, 3]);
    assert_eq!(meeting(Condition::is_null("day"))?, [2]);
    let complete = sales.filter(Condition::is_not_null("day")).filter(Condition::is_not_null("shop"));
    assert_eq!(ids(&engine, complete)?, [1, 3]);
    Ok(())
}

#[test]
fn bad_input_is_placed_without_naming_the_file() -> Outcome {
    let engine = engine();
    let error = ids(&engine, Files::from_bytes("secret.csv", "id\n1\nmany\n")).unwrap_err();
    let fault: BadInput = error.bad_input().unwrap();
    let (line, column, cause): (Option<u64>, Option<&str>, &str) = (fault.line(), fault.column(), fault.cause());
    assert_eq!(line, Some(3));
    assert!(column.is_some() && !cause.is_empty() && !fault.to_string().contains("secret"));
    let written = serde_json::to_value(&fault)?;
    assert_fields(&written, "line column cause");
    assert_eq!(written["line"], 3);
    Ok(())
}

#[test]
fn skipped_records_are_listed_by_file_and_line() -> Outcome {
    let engine = engine();
    let skipped: Accumulator<BadRecords> = engine.accumulator();
    assert_eq!(ids(&engine, csv("id\n1\nmany\n3\nfew\n").skip_and_list_bad_records(&skipped))?, [1, 3]);
    let mut all = BadRecords::default();
    all += skipped.value();
    let (count, listed): (u64, &[BadRecord]) = (all.count(), all.listed());
    let places: Vec<(&str, u64)> = listed.iter().map(|record| (record.file(), record.line())).collect();
    assert_eq!((count, places), (2, vec![("table.csv", 3), ("table.csv", 5)]));
    let cause: &str = listed[0].cause();
    assert!(listed[0].to_string().contains(cause) && listed[0] < listed[1]);
    Ok(())
}

#[test]
fn a_date_is_a_day_of_the_calendar() -> Outcome {
    const LEAP_DAY: Date = Date::new(2024_i32, 2_u32, 29_u32).unwrap();
    const DAYS: i32 = LEAP_DAY.unix_days();
    const NEXT: Option<Date> = Date::from_unix_days(DAYS + 1);
    let parts: (i32, u32, u32) = (LEAP_DAY.year(), LEAP_DAY.month(), LEAP_DAY.day());
    assert_eq!((DAYS, parts), (19_782, (2024, 2, 29)));
    assert_eq!(NEXT.unwrap().to_string(), "2024-03-01");
    assert_eq!((Date::new(2025, 2, 29), Date::from_unix_days(i32::MAX)), (None, None));
    assert!(Date::default().unix_days() == 0 && Some(LEAP_DAY) < NEXT);
    let parsed: Result<Date, Error> = "2024-02-29".parse();
    assert_eq!(parsed?, LEAP_DAY);
    assert_eq!(serde_json::to_value(LEAP_DAY)?, json!("2024-02-29"));
    assert_eq!(serde_json::from_str::<Date>("\"2024-02-29\"")?, LEAP_DAY);
    Ok(())
}

#[test]
fn a_fixed_decimal_is_never_rounded() -> Outcome {
    const PRICE: Fixed<2> = Fixed::from_units(1250_i64);
    const CENTS: i64 = PRICE.units();
    assert_eq!((CENTS, PRICE.to_string().as_str()), (1250, "12.50"));
    let parsed: Result<Fixed<2>, Error> = "12.5".parse();
    assert_eq!(parsed?, PRICE);
    assert!("0.125".parse::<Fixed<2>>().is_err());
    assert!(Fixed::<18>::default().units() == 0 && Fixed::default() < PRICE);
    assert_eq!(serde_json::from_str::<Fixed<2>>(&serde_json::to_string(&PRICE)?)?, PRICE);
    Ok(())
}
