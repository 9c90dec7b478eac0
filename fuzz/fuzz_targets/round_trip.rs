//! Whatever text the CSV writer accepts, in any style, reads back equal from its folder.
//!
//!     cargo +nightly fuzz run round_trip -- -max_len=64 -max_total_time=300

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use tindra::files::{CsvStyle, Output};
use tindra::{Engine, ErrorKind, Files};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::builder().threads(1).build().unwrap());

type Cells = Vec<Option<String>>;

fuzz_target!(|input: &[u8]| {
    let [switches, separator, bytes @ ..] = input else { return };
    // Cells end at 0xff, and one that is not UTF-8 is a null.
    let cells = bytes.split(|byte| *byte == 0xff).map(|cell| str::from_utf8(cell).ok());
    let cells: Cells = cells.map(|cell| cell.map(str::to_owned)).collect();
    let width = usize::from(switches % 4) + 1;
    let rows: Vec<Cells> = cells.chunks_exact(width).map(<[_]>::to_vec).collect();
    let mut style = CsvStyle::new().separator(char::from(*separator));
    if switches & 4 != 0 {
        style = style.null_marker("N");
    }
    if switches & 8 != 0 {
        style = style.header(["a", "b", "c", "d"].into_iter().take(width));
    }
    let folder = tempfile::tempdir().unwrap();
    let output = Output::new(folder.path()).no_sync();
    match ENGINE.parallelize(rows.clone(), 2).write_csv(output, style).wait() {
        Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "{error}"),
        Ok(_) => {
            let read = ENGINE.read_csv::<Cells>(Files::find(folder.path()).unwrap());
            assert_eq!(read.collect().wait().unwrap(), rows);
        }
    }
});
