//! Any bytes, read with any options, give the same records or the same error wherever they are
//! cut, and never a panic.
//!
//!     cargo +nightly fuzz run splits -- -max_len=96 -max_total_time=300

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use tindra::files::{DecimalMark, Row};
use tindra::{Engine, ErrorKind, Files};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::builder().threads(1).build().unwrap());

type Setter = fn(Files) -> Files;

/// Each bit of the input's second byte switches one on.
const OPTIONS: [Setter; 8] = [
    Files::no_header,
    Files::no_quotes,
    Files::keep_spaces,
    |files| files.separator(' '),
    |files| files.max_record_size(9),
    |files| files.decimal_mark(DecimalMark::Comma),
    |files| files.encoding("windows-1253".parse().unwrap()),
    |files| files.encoding("shift_jis".parse().unwrap()),
];

fn read(reader: u8, files: Files) -> Result<Vec<String>, String> {
    fn show(record: impl std::fmt::Debug) -> String {
        format!("{record:?}")
    }
    let named = files.clone().columns(["a", "b"]);
    let records = match reader % 5 {
        0 => ENGINE.read_lines(files).boxed(),
        1 => ENGINE.read_csv::<Vec<String>>(files).map(show).boxed(),
        2 => ENGINE.read_csv::<Row>(files).map(show).boxed(),
        3 => ENGINE.read_csv::<(String, Option<f64>)>(named).map(show).boxed(),
        _ => ENGINE.read_json_lines::<(String, Option<f64>)>(named).map(show).boxed(),
    };
    records.collect().wait().map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::BadInput, "{error}");
        error.message().to_owned()
    })
}

fuzz_target!(|input: &[u8]| {
    let [reader, switches, size, bytes @ ..] = input else { return };
    let chosen = OPTIONS.iter().enumerate().filter(|(bit, _)| switches >> bit & 1 == 1);
    let files =
        chosen.fold(Files::from_bytes("input", bytes.to_vec()), |files, (_, set)| set(files));
    assert_eq!(
        read(*reader, files.clone().split_size(u64::from(size % 16) + 1)),
        read(*reader, files)
    );
});
