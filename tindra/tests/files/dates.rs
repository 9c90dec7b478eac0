use std::fmt::Display;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Record, assert_refused, sample};

fn read<T: Record + Display>(cell: &str, formats: &[&str]) -> Result<String, String> {
    let table = sample("days.csv", format!("at;n\n{cell};1\n"));
    let table = table.with(|files| {
        formats.iter().fold(files.columns(["at"]), |files, it| files.date_format(*it))
    });
    Ok(table.table::<T>()?[0].to_string())
}

#[test]
fn iso_forms_are_read_unasked() {
    for cell in ["2025-03-01", "20250301", "2025-03-01 00:00:00", "2025-3-1"] {
        assert_eq!(read::<NaiveDate>(cell, &[]).unwrap(), "2025-03-01");
    }
    for cell in
        ["2025-03-01T14:05:00", "2025-03-01 14:05:00.000", "2025-03-01 14:05", "20250301T140500"]
    {
        assert_eq!(read::<NaiveDateTime>(cell, &[]).unwrap(), "2025-03-01 14:05:00");
    }
    assert_eq!(read::<NaiveDateTime>("2025-03-01", &[]).unwrap(), "2025-03-01 00:00:00");
    for end in
        ["14:05:00.5Z", "15:05:00.5+01", "19:35:00,5+0530", "09:05:00.5 -05:00", "14:05:00.5 UTC"]
    {
        let instant = read::<DateTime<Utc>>(&format!("2025-03-01 {end}"), &[]);
        assert_eq!(instant.unwrap(), "2025-03-01 14:05:00.500 UTC");
    }
    assert_eq!(read::<NaiveTime>("14:05", &[]).unwrap(), "14:05:00");
}

#[test]
fn the_types_of_jiff_and_time_are_dates_too() {
    let (day, formats) = ("01.03.2025", &["%d.%m.%Y"]);
    assert_eq!(read::<jiff::civil::Date>(day, formats).unwrap(), "2025-03-01");
    assert_eq!(read::<jiff::civil::DateTime>(day, formats).unwrap(), "2025-03-01T00:00:00");
    assert_eq!(read::<jiff::Timestamp>("60", &["%s"]).unwrap(), "1970-01-01T00:01:00Z");
    assert_eq!(read::<time::Date>(day, formats).unwrap(), "2025-03-01");
    assert_eq!(read::<time::Time>("02:05 PM", &["%I:%M %p"]).unwrap(), "14:05:00.0");
    assert_eq!(
        read::<time::PrimitiveDateTime>("2025-03-01T14:05", &[]).unwrap(),
        "2025-03-01 14:05:00.0"
    );
    let instant = read::<time::OffsetDateTime>("2025-03-01 14:05:00+01", &[]);
    assert_eq!(instant.unwrap(), "2025-03-01 14:05:00.0 +01:00:00");
}

#[test]
fn day_and_month_are_never_guessed() {
    for cell in ["01/02/2025", "13/02/2025", "01-02-03", "01022025", "1 Feb 2025"] {
        assert_refused(
            read::<NaiveDate>(cell, &[]),
            &["line 2", cell, "is not a date", "`Files::date_format`"],
        );
    }
    assert_eq!(read::<NaiveDate>("01/02/2025", &["%d/%m/%Y"]).unwrap(), "2025-02-01");
    assert_eq!(read::<NaiveDate>("01/02/2025", &["%m/%d/%Y"]).unwrap(), "2025-01-02");
    assert_eq!(read::<NaiveDate>("2025-01-02", &["%Y-%d-%m"]).unwrap(), "2025-02-01");
    assert_refused(read::<NaiveDate>("01/02/2025", &["%d/%m/%Y", "%m/%d/%Y"]), &["fits two"]);
    assert_refused(read::<NaiveDate>("01/02/25", &["%d/%m/%Y"]), &["fits no format"]);
}

#[test]
fn nothing_is_made_up_or_dropped() {
    assert_refused(
        read::<DateTime<Utc>>("2025-03-01 14:05:00", &[]),
        &["no offset", "`NaiveDateTime`"],
    );
    assert_refused(read::<NaiveDateTime>("2025-03-01 14:05:00+01", &[]), &["has an offset"]);
    assert_refused(read::<NaiveDate>("2025-03-01 14:05:00", &[]), &["`NaiveDateTime`"]);
    assert_refused(read::<NaiveDate>("2025-02-30", &[]), &["no such day"]);
    assert_refused(
        read::<NaiveDateTime>("1/3/2025 02:05", &["%d/%m/%Y %I:%M"]),
        &["fits no format"],
    );
    assert_refused(read::<NaiveDate>("2025-03-01", &["%Q"]), &["\"%Q\" is no date format"]);
}

#[test]
fn a_format_applies_to_dates_alone_in_any_kind_of_record() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        note: String,
        day: Option<NaiveDate>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        visit: Visit,
    }
    let visit = Visit { note: "01/02/2025".into(), day: NaiveDate::from_ymd_opt(2025, 2, 1) };
    let table = sample("a.csv", "note,day\n01/02/2025,01/02/2025\n")
        .with(|files| files.date_format("%d/%m/%Y"));
    assert_eq!(table.table(), Ok(vec![visit.clone()]));
    assert_eq!(table.table(), Ok(vec![Flattened { visit: visit.clone() }]));
    let log = sample("a.jsonl", r#"{"note": "01/02/2025", "day": "01\/02\/2025"}"#);
    assert_refused(
        log.clone().with(|files| files.date_format("%d-%m-%y")).table::<Visit>(),
        &["`Files::columns`"],
    );
    assert_refused(log.table::<Visit>(), &["cannot read \"01", "`Files::date_format`"]);
    assert_eq!(log.with(|files| files.date_format("%d/%m/%Y")).table(), Ok(vec![visit]));
}
