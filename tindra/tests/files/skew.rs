//! Several tasks write a far larger partition, and the folder is as one task would have left it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use tindra::files::{Compression, CsvStyle, Output};
use tindra::{Action, Dataset, Engine, ErrorKind, Files, Partitioner, Plans, plan};

use crate::support::{engine, was_shared};
use crate::{names, table_of};

const EVENTS: u64 = 8000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    id: u64,
    note: Option<String>,
}

fn event(id: u64) -> Event {
    Event { id, note: (!id.is_multiple_of(5)).then(|| format!("a \"note\",\n{id}")) }
}

/// Nearly all are in one partition of three, in order.
fn numbers(engine: &Engine) -> Dataset<u64> {
    let key = |n: &u64| if n.is_multiple_of(100) { *n } else { 1 };
    engine.range(0..EVENTS, 1).key_by(key).partition_by(Partitioner::hash(3)).values().boxed()
}

/// The text of every file beneath `folder`, hidden ones too.
fn texts(folder: &Path) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for name in names(folder) {
        let path = folder.join(&name);
        if path.is_dir() {
            all.extend(texts(&path).into_iter().map(|(it, text)| (format!("{name}/{it}"), text)));
            continue;
        }
        let (mut file, mut text) = (fs::File::open(&path).unwrap(), String::new());
        match name.ends_with(".gz") {
            true => flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text).unwrap(),
            false => file.read_to_string(&mut text).unwrap(),
        };
        all.insert(name, text);
    }
    all
}

/// Checks against one thread, which shares nothing.
#[track_caller]
fn check_shared(write: impl Fn(Dataset<u64>, Output) -> Action<u64>) {
    for is_packed in [false, true] {
        let [whole, shared] = [1, 2].map(|count| {
            let (engine, root) = (engine(count), tempfile::tempdir().unwrap());
            let output = Output::new(root.path().join("out"));
            let output = if is_packed { output.compression(Compression::Gzip) } else { output };
            let records = write(numbers(&engine), output).wait().unwrap();
            assert_eq!(was_shared(&engine), count > 1);
            (records, texts(root.path()))
        });
        assert!(whole == shared, "{:?} and {:?}", whole.1.keys(), shared.1.keys());
    }
}

#[test]
fn every_writer_makes_the_same_parts_from_shares() {
    check_shared(|numbers, out| numbers.write_lines(out));
    check_shared(|numbers, out| numbers.map(event).write_json_lines(out));
    check_shared(|numbers, out| numbers.map(event).write_csv(out, CsvStyle::new()));
    check_shared(|numbers, out| numbers.map(|n| (n, n)).write_csv(out, CsvStyle::new()));
    check_shared(|numbers, out| {
        numbers.map(event).write_csv(out, CsvStyle::new().header(["note", "id"]))
    });
    check_shared(|numbers, out| {
        let by_key = numbers.map(|n| ((n % 2, n / 3000), event(n)));
        by_key.in_folders(["odd", "third"]).write_csv(out, CsvStyle::new())
    });
}

#[test]
fn a_part_has_one_header_even_if_some_or_all_of_its_shares_are_empty() {
    let kept: [fn(&u64) -> bool; 3] = [|n| *n > EVENTS - 50, |n| *n == 0, |_| false];
    for is_kept in kept {
        check_shared(|numbers, out| numbers.filter(is_kept).write_lines(out));
        for style in [CsvStyle::new(), CsvStyle::new().header(["id", "note"])] {
            check_shared(|all, out| all.filter(is_kept).map(event).write_csv(out, style.clone()));
        }
    }
}

#[test]
fn shares_of_hash_maps_put_their_cells_under_the_same_columns() {
    let (engine, root) = (engine(2), tempfile::tempdir().unwrap());
    let row = |n: u64| HashMap::<_, _>::from_iter((0..6).map(|at| (format!("c{at}"), n * 6 + at)));
    let out = root.path().join("out");
    numbers(&engine).map(row).write_csv(&out, CsvStyle::new()).wait().unwrap();
    assert!(was_shared(&engine));
    let mut read = table_of::<HashMap<String, u64>>(Files::find(&out).unwrap()).unwrap();
    read.sort_by_key(|row| row["c0"]);
    assert!(read == Vec::from_iter((0..EVENTS).map(row)));
}

#[test]
fn shares_whose_records_differ_in_shape_are_refused_and_nothing_is_written() {
    let (engine, root) = (engine(2), tempfile::tempdir().unwrap());
    // The two fall to different shares, and nothing between them is kept.
    let ends = numbers(&engine).filter(|n| [1, EVENTS - 1].contains(n));
    let rows = ends.map(|n| vec![n; if n == 1 { 2 } else { 3 }]);
    let error = rows.write_csv(root.path().join("out"), CsvStyle::new()).wait().unwrap_err();
    assert_eq!((error.kind(), was_shared(&engine)), (ErrorKind::Invalid, true));
    assert!(error.message().contains("the same shape"), "{error}");
    assert_eq!(names(root.path()), [""; 0]);
}

#[test]
fn each_record_is_written_once_though_shares_fail_on_threads_and_on_a_cluster() {
    let engines = [
        Engine::builder().threads(2).max_attempts(2).build().unwrap(),
        Engine::builder().in_process_cluster(2, Plans::new()).build().unwrap(),
    ];
    for engine in engines {
        let (root, asked) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
        engine.faults().fail_tasks(move |task| {
            task.attempt() == 0 && asked.fetch_add(1, Ordering::Relaxed) % 3 == 0
        });
        let out = root.path().join("out");
        let output = Output::new(&out).compression(Compression::Zstd);
        let write = plan!(|engine, output: Output| {
            numbers(engine).map(event).write_csv(output, CsvStyle::new())
        });
        assert_eq!((write.wait().unwrap(), was_shared(&engine)), (EVENTS, true));
        assert_eq!(names(&out).len(), 3);
        let mut read = table_of::<Event>(Files::find(&out).unwrap()).unwrap();
        read.sort();
        assert!(read == Vec::from_iter((0..EVENTS).map(event)));
    }
}
