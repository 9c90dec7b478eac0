//! Any bytes, read with any options, give the same records or the same error wherever they are
//! cut, and never a panic.
//!
//!     cargo +nightly fuzz run splits -- -max_len=96 -max_total_time=300

#![no_main]

use std::fmt::Debug;
use std::sync::LazyLock;

use chrono::{DateTime, NaiveDate, Utc};
use libfuzzer_sys::fuzz_target;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tindra::files::{BadRecords, DecimalMark, Escapes, Row};
use tindra::{Dataset, Engine, ErrorKind, Files};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::builder().threads(1).build().unwrap());

type Setter = fn(Files) -> Files;

/// Each bit of three bytes of the input switches one on.
const OPTIONS: [Setter; 19] = [
    Files::no_header,
    Files::no_quotes,
    Files::keep_spaces,
    Files::allow_short_rows,
    Files::keep_blank_rows,
    Files::empty_as_text,
    Files::accounting_numbers,
    |files| files.separator(' '),
    |files| files.max_record_size(9),
    |files| files.max_columns(3),
    |files| files.decimal_mark(DecimalMark::Comma),
    |files| files.encoding("windows-1253".parse().unwrap()),
    |files| files.encoding("shift_jis".parse().unwrap()),
    |files| files.escapes(Escapes::InQuotes),
    |files| files.escapes(Escapes::Everywhere),
    |files| files.comment('#'),
    |files| files.skip_rows(1),
    |files| files.null_markers(["N"]),
    |files| files.date_format("%d/%m/%y").date_format("%m/%d/%Y %H"),
];
/// The next bit has bad records skipped and listed.
const SKIPS: u32 = 1 << OPTIONS.len();

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "it is only printed")]
struct Typed {
    a: Option<i32>,
    b: Option<NaiveDate>,
    c: Option<(DateTime<Utc>, bool)>,
    k: Option<u8>,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "it is only printed")]
struct Flattened {
    #[serde(flatten)]
    typed: Typed,
    #[serde(flatten)]
    tagged: Option<Tagged>,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "it is only printed")]
#[serde(tag = "t")]
enum Tagged {
    A { v: Option<String> },
    B { v: f32 },
}

fn csv<T: DeserializeOwned + Debug + Send + 'static>(files: Files) -> Dataset<String> {
    ENGINE.read_csv(files).map(|record: T| format!("{record:?}")).boxed()
}

fn json<T: DeserializeOwned + Debug + Send + 'static>(files: Files) -> Dataset<String> {
    ENGINE.read_json_lines(files).map(|record: T| format!("{record:?}")).boxed()
}

fn read(reader: u8, skips: bool, files: Files) -> Result<(Vec<String>, BadRecords), String> {
    let bad = ENGINE.accumulator();
    let files = if skips { files.skip_and_list_bad_records(&bad) } else { files };
    let named = files.clone().columns(["a", "b"]);
    let records = match reader % 9 {
        0 => ENGINE.read_lines(files).boxed(),
        1 => csv::<Vec<Option<String>>>(files),
        2 => csv::<Row>(files),
        3 => csv::<(String, Option<f64>)>(named),
        4 => csv::<Typed>(files),
        5 => csv::<Flattened>(files),
        6 => csv::<(DateTime<Utc>, NaiveDate)>(files),
        7 => json::<Typed>(files),
        _ => json::<(String, Option<f64>)>(named),
    };
    records.collect().wait().map(|records| (records, bad.value())).map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::BadInput, "{error}");
        error.message().to_owned()
    })
}

fuzz_target!(|input: &[u8]| {
    let [reader, low, middle, high, size, bytes @ ..] = input else { return };
    let switches = u32::from_le_bytes([*low, *middle, *high, 0]);
    let chosen = OPTIONS.iter().enumerate().filter(|(bit, _)| switches >> bit & 1 == 1);
    let files = Files::from_bytes("k=1/input", bytes.to_vec());
    let files = chosen.fold(files, |files, (_, set)| set(files));
    let read = |files| read(*reader, switches & SKIPS != 0, files);
    assert_eq!(read(files.clone().split_size(u64::from(size % 16) + 1)), read(files));
});
