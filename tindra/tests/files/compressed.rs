//! A large compressed file is parsed by several tasks, and reads as if by one.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tindra::files::BadRecords;
use tindra::{Engine, Files};

use crate::bad_input;

const ROWS: u64 = 3300;

/// Each row has two lines. It is stored as it is, so that little text makes a large file.
fn table(is_bad: fn(u64) -> bool) -> Files {
    let mut text = GzEncoder::new(Vec::new(), Compression::none());
    let filler = "x".repeat(990);
    text.write_all(b"id,note\r\n").unwrap();
    for id in 0..ROWS {
        let row = format!("{id}{},\"{filler}\n7,{id}\"\r\n", if is_bad(id) { "?" } else { "" });
        text.write_all(row.as_bytes()).unwrap();
    }
    Files::from_bytes("large.csv.gz", text.finish().unwrap()).columns(["id"])
}

fn engine() -> Engine {
    Engine::builder().threads(3).build().unwrap()
}

#[test]
fn its_pieces_hold_each_record_once_and_in_order() {
    let (engine, files) = (engine(), table(|_| false));
    let ids = engine.read_csv::<u64>(files.clone());
    let sizes = ids.clone().map_partitions(|_, ids| [ids.count()]).collect().wait().unwrap();
    assert!(sizes.len() == 3 && sizes.iter().all(|size| *size > 500), "{sizes:?}");
    assert!(ids.collect().wait().unwrap().into_iter().eq(0..ROWS));
    assert_eq!(engine.read_lines(files.clone()).count().wait().unwrap(), 2 * ROWS + 1);
    assert_eq!(engine.read_lines(files.split_size(1 << 20)).partitions(), 1);
}

#[test]
fn its_bad_records_keep_their_line_numbers_and_the_first_is_the_error() {
    let (engine, files) = (engine(), table(|id| id == 2000 || id == 2600));
    let error = bad_input(engine.read_csv::<u64>(files.clone()).count().wait().unwrap_err());
    assert!(error.contains("line 4002"), "{error}");

    let bad = engine.accumulator::<BadRecords>();
    let count = engine.read_csv::<u64>(files.skip_and_list_bad_records(&bad)).count();
    assert_eq!(count.wait().unwrap(), ROWS - 2);
    assert_eq!(Vec::from_iter(bad.value().listed().iter().map(|it| it.line())), [4002, 5202]);
}
