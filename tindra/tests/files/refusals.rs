//! What a reader tells of input that it refuses, skips or doubts.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tindra::Files;
use tindra::files::Row;

use crate::{ENGINE, assert_refused, folder_with, gzip, sample, table_of};

#[test]
fn files_read_by_position_are_checked_against_each_other() {
    let pairs = |second: &str, options: fn(Files) -> Files| {
        let root = folder_with(&[("0.csv", ""), ("a.csv", "x,y\n1,2\n"), ("b.csv", second)]);
        let rows = table_of::<(String, String)>(options(Files::find(root.path()).unwrap()))?;
        Ok(rows.iter().map(|(a, b)| format!("{a}{b}")).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(pairs(" X ;y\n3;4\n", |files| files).unwrap(), "12 34");
    assert_refused(
        pairs("3,4\n", |files| files),
        &["b.csv, line 1", "\"3,4\"", "a.csv", "`Files::no_header`"],
    );
    assert_eq!(pairs("3,4\n", Files::no_header).unwrap(), "xy 12 34");
    assert_refused(pairs("y,x\n4,3\n", |files| files), &["another order", "`Files::columns`"]);
    assert_eq!(pairs("y,x\n4,3\n", |files| files.columns(["x", "y"])).unwrap(), "12 34");
    assert_refused(pairs("p,q\n3,4\n", |files| files), &["`Files::skip_rows`"]);
    assert_eq!(pairs("p,q\n3,4\n", |files| files.skip_rows(1).no_header()).unwrap(), "12 34");
}

#[test]
fn files_read_by_name_may_differ() {
    let root = folder_with(&[("a.csv", "x,y\n1,2\n"), ("b.csv", "y,z\n3,4\n")]);
    let files = Files::find(root.path()).unwrap();
    assert_eq!(table_of::<Row>(files.clone()).unwrap()[1].get("z"), Some("4"));
    assert_eq!(table_of::<serde_json::Value>(files).unwrap()[1]["y"], "3");
}

#[test]
fn other_formats_are_named_and_text_that_starts_like_them_is_read() {
    let mut tar = [b"a.txt".as_slice(), &[0; 252], b"ustar\x0000"].concat();
    tar.resize(1024, 0);
    let cases = [
        (gzip(&tar), "tar archive"),
        (tar, "tar archive"),
        (b"PAR1\x15\x04\x15\xff".to_vec(), "Parquet"),
        (b"Obj\x01\x04".to_vec(), "Avro"),
        (b"SQLite format 3\0".to_vec(), "SQLite"),
        (gzip(gzip("a")), "compressed twice"),
    ];
    for (bytes, cause) in cases {
        let files = Files::from_bytes("data", bytes);
        assert_refused(table_of::<Row>(files.clone()), &[cause]);
        assert_refused(ENGINE.read_lines(files).count().wait().map_err(crate::bad_input), &[cause]);
    }
    assert_eq!(sample("a", "PAR1,ORC\n").lines().unwrap(), ["PAR1,ORC"]);
}

#[test]
fn skipped_records_are_listed_with_their_lines_wherever_the_file_is_cut() {
    let text = "Title\r\nshop,n\r\n\"a\r\nb\",x\r\n\r\nc,1\r\nd\r\ne,y";
    for (name, bytes) in [("s.csv", text.into()), ("s.csv.gz", gzip(text))] {
        let listed = sample(name, bytes).outcome(|files| {
            let bad = ENGINE.accumulator();
            let rows = ENGINE.read_csv::<u8>(files.columns(["n"]).skip_and_list_bad_records(&bad));
            assert_eq!((rows.collect().wait()?, bad.value().count()), (vec![1], 3));
            Ok(bad.value().listed().to_vec())
        });
        let listed = listed.unwrap();
        assert_eq!(
            Vec::from_iter(listed.iter().map(|it| (it.file(), it.line()))),
            [4, 7, 8].map(|line| (name, line))
        );
        assert!(listed[2].cause().contains("\"y\" is not a number"), "{}", listed[2]);
    }
}

#[test]
fn the_first_thousand_skipped_records_are_listed_and_all_are_counted() {
    let bad = ENGINE.accumulator();
    let files = Files::from_bytes("a.jsonl", "x\n".repeat(2500))
        .split_size(2100)
        .skip_and_list_bad_records(&bad);
    assert_eq!(table_of::<u8>(files), Ok(vec![]));
    assert_eq!(bad.value().count(), 2500);
    assert!(bad.value().listed().iter().map(|it| it.line()).eq(1..=1000));
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_field_that_no_file_has_gets_one_warning() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        #[serde(alias = "number")]
        id: u8,
        in_csv: Option<u8>,
        in_json: Option<u8>,
        in_folder: Option<u8>,
        misspelt: Option<u8>,
    }
    let log = Log::default();
    let writer = log.clone();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(move || writer.clone())
        .init();
    let root = folder_with(&[
        ("a.csv", "id\n1\n"),
        ("b.csv", "id,in_csv\n2,\n"),
        ("in_folder=1/c.jsonl", "{\"id\":3}\n{\"id\":4,\"in_json\":null}\n"),
    ]);
    assert_eq!(
        table_of::<Order>(Files::find(root.path()).unwrap().split_size(7)).unwrap().len(),
        4
    );
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let ours =
        Vec::from_iter(log.lines().filter(|line| line.contains(root.path().to_str().unwrap())));
    assert!(matches!(ours[..], [warning] if warning.contains("\"misspelt\"")), "{log}");
}

#[test]
fn the_limit_on_columns_is_exact_and_can_be_raised() {
    let limited = |text: &str, limit| sample("a.csv", text).with(|files| files.max_columns(limit));
    assert_eq!(limited("a,b\n\"1,,,\",2,\n", 3).table::<Row>().unwrap().len(), 1);
    assert_refused(
        limited("a,b\n1,2,,\n", 3).table::<Row>(),
        &["line 2", "more than 3 cells", "`Files::max_columns`"],
    );
    assert_refused(limited("a;b;c;d\n", 3).table::<Row>(), &["line 1", "more than 3 cells"]);
    assert_eq!(
        limited("a\t,,,,\n", 3).with(Files::no_header).table::<Row>().unwrap()[0].iter().len(),
        2
    );
    assert_eq!(limited("a,b\n1,2,,\n3,4\n", 3).table_skipping(), Ok((vec![(3, 4)], 1)));
}

/// Each input would take gigabytes if its cells were kept.
#[cfg(target_os = "linux")]
#[test]
fn a_row_that_is_too_wide_is_refused_in_little_memory() {
    const NAME: &str = "refusals::a_row_that_is_too_wide_is_refused_in_little_memory";
    let Some(folder) = std::env::var_os(crate::TARGET) else {
        let (root, commas) = (tempfile::tempdir().unwrap(), gzip(vec![b','; 1 << 20]).repeat(60));
        let under_header = [gzip("a,b\n1,"), commas.clone()].concat();
        let inputs = [
            ("row", format!("a,b\n{}\n", "1,".repeat(3_000_000)).into()),
            ("header.gz", commas),
            ("row.gz", under_header),
        ];
        inputs
            .iter()
            .for_each(|(name, bytes)| std::fs::write(root.path().join(name), bytes).unwrap());
        // This caps what the process allocates. Most of that is the stacks of its threads.
        let child = crate::rerun(NAME, "ulimit -d 65536;", root.path()).output().unwrap();
        return assert!(
            child.status.success() && String::from_utf8_lossy(&child.stdout).contains("1 passed")
        );
    };
    let engine = tindra::Engine::builder().threads(1).build().unwrap();
    for name in Files::find(&folder).unwrap().names() {
        let files = Files::find(name).unwrap();
        let by_name = engine.read_csv::<String>(files.clone().columns(["a"])).count();
        for count in [engine.read_csv::<Row>(files).count(), by_name] {
            assert_refused(count.wait().map_err(crate::bad_input), &["more than 100000 cells"]);
        }
    }
}
