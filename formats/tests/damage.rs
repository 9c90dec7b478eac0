//! A damaged Parquet file is refused, with no panic and no large allocation.

#[expect(dead_code, reason = "shared with tindra's tests")]
#[path = "support/handmade.rs"]
mod handmade;

use std::panic;
use std::sync::{Arc, Mutex};

use handmade::{file_with, floats, numbers, strings};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde_json::Value;
use tindra_formats::{
    Division, Entry, Format, Input, Options, Owned, Reader, TableParser, Wanted, plain_thread,
};
use tindra_lineage::FailureKind;

const MOST_BYTES: u64 = 16 << 20;

fn samples() -> Vec<Vec<u8>> {
    let fields = "required int64 id; optional binary name (STRING); optional double share;
        optional fixed_len_byte_array(3) price (DECIMAL(6, 2)); required boolean is_new; required int96 seen;
        optional group tags (LIST) { repeated group list { optional int32 element (DATE); } }";
    let group = vec![
        numbers(0..6),
        strings(["apple", "apricot", "é", "apple", "plum"]).defined([1, 1, 0, 1, 1, 1]),
        floats([0.5, 1.5]).defined([0, 1, 0, 0, 1, 0]),
        strings([[0, 1, 2]; 6]).defined([1; 6]),
        numbers([0, 1, 1, 0, 1, 0]),
        numbers(0..6),
        numbers(1..5).defined([3, 3, 0, 1, 2, 3, 3, 0]).repeated([0, 1, 0, 0, 0, 1, 0, 0]),
    ];
    let new = || WriterProperties::builder().set_writer_version(WriterVersion::PARQUET_2_0);
    let plain = || WriterProperties::builder().set_dictionary_enabled(false);
    let styles = [
        WriterProperties::builder(),
        WriterProperties::builder().set_compression(Compression::SNAPPY),
        new().set_dictionary_enabled(false),
        new().set_compression(Compression::LZ4_RAW),
        plain()
            .set_column_encoding("name".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
            .set_column_encoding("share".into(), Encoding::BYTE_STREAM_SPLIT),
    ];
    styles.map(|style| file_with(style.build(), fields, std::slice::from_ref(&group))).into()
}

/// The number of rows.
fn read(bytes: Vec<u8>) -> Result<usize, FailureKind> {
    let entries = Arc::from([Entry::in_memory("a.parquet".into(), bytes.into())]);
    let wanted = Wanted::of::<Value>(&[]);
    let input =
        Input::new(entries, Options::default(), Format::Parquet, wanted, Division::ForCores(1));
    let mut reader = Reader::<TableParser<Owned<Value>>>::new(input.into(), 0, &[], plain_thread());
    for rows in 0.. {
        match reader.read(drop) {
            Ok(Some(())) => {}
            Ok(None) => return Ok(rows),
            Err(trouble) => return Err(reader.input.blame(trouble, &plain_thread()).kind),
        }
    }
    unreachable!("a file has an end")
}

#[test]
fn a_file_with_any_byte_changed_or_cut_anywhere_is_read_whole_or_refused() {
    static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|panic| PANICS.lock().unwrap().push(panic.to_string())));
    let mut wrong = Vec::new();
    for (style, whole) in samples().into_iter().enumerate() {
        assert_eq!(read(whole.clone()), Ok(6));
        for at in 0..whole.len() {
            // A run of high bytes makes a huge number of any count that starts there.
            let patches = [
                vec![whole[at] ^ 1],
                vec![whole[at] ^ 0x10],
                vec![0],
                vec![0xfe, 0xff, 0xff, 0xff, 0x07],
            ];
            let patched = patches.map(|patch| {
                let mut bytes = whole.clone();
                bytes.iter_mut().skip(at).zip(patch).for_each(|(byte, new)| *byte = new);
                bytes
            });
            for bytes in patched.into_iter().chain([whole[..at].to_vec()]) {
                let (is_cut, mut outcome) = (bytes.len() < whole.len(), Ok(0));
                let peak = allocation_counter::measure(|| outcome = read(bytes)).bytes_max;
                let is_right =
                    outcome == Err(FailureKind::BadInput) || (outcome == Ok(6) && !is_cut);
                if !is_right || peak > MOST_BYTES {
                    wrong.push(format!("style {style}, byte {at}: {outcome:?} in {peak} bytes"));
                }
            }
        }
    }
    panic::set_hook(hook);
    let mut panics = PANICS.lock().unwrap().clone();
    panics.sort();
    panics.dedup();
    assert_eq!((wrong, panics), (vec![], vec![]));
}
