use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use tindra::{ErrorKind, Files};

use crate::{ENGINE, assert_refused, bad_input, gzip};

fn lines(files: Files) -> Vec<String> {
    ENGINE.read_lines(files).collect().wait().unwrap()
}

/// Each file holds its own name.
fn tree(root: &Path, names: &[&str]) {
    for name in names {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, name).unwrap();
    }
}

#[test]
fn a_folder_is_read_in_name_order_without_hidden_files() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["c", "b/2", "b/1", "_a", ".hidden", ".git/x", "_SUCCESS"]);
    assert_eq!(lines(Files::find(root.path()).unwrap()), ["_a", "b/1", "b/2", "c"]);
}

#[test]
fn a_glob_reads_each_match_once() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["a.txt", "b.csv", "d/c.txt"]);
    assert_eq!(lines(Files::find(root.path().join("*.txt")).unwrap()), ["a.txt"]);
    assert_eq!(
        lines(Files::find(root.path().join("**/*")).unwrap()),
        ["a.txt", "b.csv", "d/c.txt"]
    );
}

#[test]
fn what_hadoop_and_spark_leave_beside_their_data_is_not_listed() {
    let root = tempfile::tempdir().unwrap();
    let data = ["_metadata.csv", "_started_jobs.csv", "k=1/part-0", "part-0"];
    tree(root.path(), &data);
    tree(
        root.path(),
        &[
            "_temporary/0/attempt_1/part-0",
            "k=1/_temporary/part-0",
            "_spark_metadata/0",
            "_logs/history/job",
            "_task_tmp.-ext-1/0",
        ],
    );
    tree(
        root.path(),
        &[
            "_SUCCESS",
            "_committed_12",
            "_started_12",
            "_metadata",
            "k=1/part-1._COPYING_",
            "k=1_$folder$",
        ],
    );
    for pattern in ["", "*", "**", "**/*", "*/../*"] {
        assert_eq!(
            lines(Files::find(root.path().join(pattern)).unwrap()).len(),
            data.len(),
            "{pattern}"
        );
    }
    assert_eq!(lines(Files::find(root.path().join("**/part-*")).unwrap()), data[2..]);
    let asked_for = Files::find(root.path().join("_temporary/*/*/part-0")).unwrap();
    assert_eq!(lines(asked_for), ["_temporary/0/attempt_1/part-0"]);
}

#[test]
fn a_file_is_read_twice_only_if_it_is_named_twice() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["a", "b"]);
    let read = |patterns: &[&str]| {
        lines(Files::find_all(patterns.iter().map(|it| root.path().join(it))).unwrap())
    };
    assert_eq!(read(&["b", "", "*", "a"]), ["b", "a"]);
    assert_eq!(read(&["a", "a"]), ["a", "a"]);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_also_linked_to_is_listed_once_by_its_own_path() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["year=2025/a"]);
    for (link, to) in [("latest", "year=2025"), ("current", "year=2025/a")] {
        std::os::unix::fs::symlink(to, root.path().join(link)).unwrap();
    }
    for pattern in ["", "*", "*/a", "**/*"] {
        let files = Files::find(root.path().join(pattern)).unwrap();
        assert_eq!(Vec::from_iter(files.names().map(Path::new)), [root.path().join("year=2025/a")]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_matched_like_any_other() {
    use std::os::unix::ffi::OsStrExt;

    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    tree(&folder, &["a.csv"]);
    fs::write(folder.join(std::ffi::OsStr::from_bytes(b"\xff.csv")), "odd").unwrap();
    for pattern in [folder.join("*.csv"), root.path().join("**/*.csv")] {
        assert_eq!(lines(Files::find(pattern).unwrap()), ["a.csv", "odd"]);
    }
}

#[test]
fn a_folder_with_brackets_may_start_a_glob() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["sales [2024]/a.csv", "sales 2/b.csv"]);
    assert_eq!(
        lines(Files::find(root.path().join("sales [2024]/*.csv")).unwrap()),
        ["sales [2024]/a.csv"]
    );
    assert_eq!(
        lines(Files::find(root.path().join("sales [12]/*.csv")).unwrap()),
        ["sales 2/b.csv"]
    );
}

#[test]
fn an_existing_name_is_not_taken_for_a_glob() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["a[1]", "a1"]);
    assert_eq!(lines(Files::find(root.path().join("a[1]")).unwrap()), ["a[1]"]);
}

#[test]
fn a_missing_file_or_an_unmatched_glob_is_an_error_that_names_it() {
    for pattern in ["no/such/file.txt", "no/such/*.txt", "no/such/[.txt"] {
        let error = pollster::block_on(Files::find_async(pattern)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().contains(pattern), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn a_cycle_of_links_is_followed_once() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["a"]);
    std::os::unix::fs::symlink(root.path(), root.path().join("loop")).unwrap();
    assert_eq!(lines(Files::find(root.path()).unwrap()), ["a"]);
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_like_a_file() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&gzip("a\nb\n")).unwrap();
    drop(writer);
    assert_eq!(lines(Files::find(format!("/dev/fd/{}", reader.as_raw_fd())).unwrap()), ["a", "b"]);
}

#[test]
fn small_files_share_partitions_and_a_large_one_gets_several() {
    let root = tempfile::tempdir().unwrap();
    tree(root.path(), &["a", "b", "c"]);
    assert_eq!(ENGINE.read_lines(Files::find(root.path()).unwrap()).partitions(), 1);
    let large = Files::from_bytes("large", vec![b'\n'; 6 << 20]);
    assert_eq!(ENGINE.read_lines(large.clone()).partitions(), 2 * ENGINE.parallelism());
    assert_eq!(ENGINE.read_lines(large.split_size(1)).partitions(), 16_384);
}

#[test]
fn each_table_has_its_own_format_header_and_quote_state() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("a.csv"), "k,n\n\"a\n\",1").unwrap();
    fs::write(root.path().join("b.jsonl"), "{\"k\":\"\\\"\",\"n\":2}\n").unwrap();
    fs::write(root.path().join("c.tsv.gz"), gzip("n\tk\n3\tc\n")).unwrap();
    fs::write(root.path().join("d.csv"), "n;k\n4;\"d\n\"\n").unwrap();
    for size in 1..20 {
        let files = Files::find(root.path()).unwrap().columns(["k", "n"]).split_size(size);
        let rows: Vec<(String, u8)> = ENGINE.read_table(files).collect().wait().unwrap();
        assert_eq!(
            rows,
            [("a\n", 1), ("\"", 2), ("c", 3), ("d\n", 4)].map(|(k, n)| (k.to_owned(), n))
        );
    }
}

#[test]
fn a_listing_survives_serialization() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("a"), b"\xe9").unwrap();
    let files = Files::find(root.path()).unwrap().encoding("latin1".parse().unwrap());
    assert_eq!(
        lines(serde_json::from_str(&serde_json::to_string(&files).unwrap()).unwrap()),
        ["é"]
    );
}

#[test]
fn a_file_rewritten_after_listing_is_an_error_even_at_the_same_size() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("log");
    fs::write(&path, "old").unwrap();
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30)).unwrap();
    let files = Files::find(&path).unwrap();
    fs::write(&path, "new").unwrap();
    assert_refused(ENGINE.read_lines(files).count().wait().map_err(bad_input), &["log", "changed"]);
}

#[test]
fn a_file_truncated_while_it_is_read_is_an_error() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("log");
    fs::write(&path, format!("first\n{}", "more\n".repeat(20_000))).unwrap();
    let truncating = ENGINE.read_lines(Files::find(&path).unwrap()).map(move |line| {
        if line == "first" {
            fs::write(&path, "").unwrap();
        }
    });
    assert_refused(truncating.count().wait().map_err(bad_input), &["changed"]);
}
