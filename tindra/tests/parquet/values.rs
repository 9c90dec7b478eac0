//! `Date` and `Fixed` outside Parquet.

use serde::{Deserialize, Serialize};
use tindra::files::{Date, DecimalMark, Fixed};
use tindra::{Engine, ErrorKind, Files};

use crate::{assert_fails, read};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Payment {
    day: Date,
    amount: Fixed<2>,
    note: Option<String>,
}

fn payment(days: i32, cents: i64) -> Payment {
    Payment {
        day: Date::from_unix_days(days).unwrap(),
        amount: Fixed::from_units(cents),
        note: None,
    }
}

#[test]
fn they_are_read_from_text_in_any_notation_that_is_given_and_never_rounded() {
    let table = |name, text: &'static str| Files::from_bytes(name, text);
    let german = table("a.csv", "day;amount\n02.01.1970;-1.234,5").decimal_mark(DecimalMark::Comma);
    assert_eq!(read::<Payment>(german.date_format("%d.%m.%Y")).unwrap(), [payment(1, -123_450)]);
    let json = "{\"day\":\"1970-01-02\",\"amount\":0.1}\n{\"day\":\"19700103\",\"amount\":3}";
    assert_eq!(read::<Payment>(table("a.jsonl", json)).unwrap(), [payment(1, 10), payment(2, 300)]);
    for (name, text, phrase) in [
        ("a.csv", "day,amount\n1970-01-01,0.125", "2 places"),
        ("a.csv", "day,amount\n1970-02-30,1", "no such day"),
        ("a.jsonl", "{\"day\":\"1970-01-01\",\"amount\":12345678901234567.89}", "lost digits"),
    ] {
        assert_fails(read::<Payment>(table(name, text)), ErrorKind::BadInput, &[phrase]);
    }
}

#[test]
fn they_come_back_from_a_spill() {
    let nth = |n: u64| Payment {
        note: Some(n.to_string()),
        ..payment(-(n as i32) * 100, i64::MIN + n as i64)
    };
    let engine = Engine::builder().threads(2).memory_limit(1 << 20).build().unwrap();
    let sorted = engine.range(0..20_000, 4).map(nth).sort().take(100).wait().unwrap();
    assert_eq!(sorted, Vec::from_iter((19_900..20_000).rev().map(nth)));
    let text = serde_json::to_string(&sorted).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Payment>>(&text).unwrap(), sorted);
}
