//! What an output folder is like once it is committed, and what it may replace.

use std::fs;

use tindra::files::{Compression, CsvStyle, Output};
use tindra::{Error, ErrorKind, Files};

use crate::{ENGINE, folder_with, names, table_of};

fn write(output: impl Into<Output>) -> Result<u64, Error> {
    ENGINE.range(0..2, 2).write_lines(output).wait()
}

#[test]
fn compressed_parts_are_named_so_and_other_decoders_read_them() {
    type Decoder = fn(&[u8]) -> std::io::Result<String>;
    let cases: [(_, _, Decoder); _] = [
        (Compression::Gzip, "gz", |bytes| {
            std::io::read_to_string(flate2::read::GzDecoder::new(bytes))
        }),
        #[cfg(feature = "zstd")]
        (Compression::Zstd, "zst", |bytes| std::io::read_to_string(zstd::Decoder::new(bytes)?)),
    ];
    let root = tempfile::tempdir().unwrap();
    for (compression, extension, decode) in cases {
        let output = Output::new(root.path()).compression(compression).overwrite();
        let numbers = ENGINE.range(0..60_000, 2).filter(|n| *n < 30_000);
        numbers.write_csv(output, CsvStyle::new().header(["n"])).wait().unwrap();
        let part = |at| {
            decode(&fs::read(root.path().join(format!("part-0000{at}.csv.{extension}"))).unwrap())
                .unwrap()
        };
        assert_eq!((part(0).lines().count(), &*part(1)), (30_001, "n\n"));
        assert_eq!(table_of(Files::find(root.path()).unwrap()), Ok(Vec::from_iter(0..30_000)));
    }
}

#[test]
fn a_success_marker_is_written_on_request() {
    let root = tempfile::tempdir().unwrap();
    write(Output::new(root.path()).success_marker()).unwrap();
    assert_eq!(names(root.path()), ["_SUCCESS", "part-00000.txt", "part-00001.txt"]);
    write(Output::new(root.path()).overwrite()).unwrap();
    assert_eq!(names(root.path()), ["part-00000.txt", "part-00001.txt"]);
}

#[test]
fn sparks_finished_output_is_replaced_and_nothing_else_is() {
    let spark = ["part-00000-1f-c000.csv", ".part-00000-1f-c000.csv.crc", "k=1/part-r-00001"]
        .map(|name| (name, "old"));
    let overwrite = |more: &[(&str, &str)]| {
        let root = folder_with(&[&spark, more].concat());
        let outcome = write(Output::new(root.path()).overwrite()).map_err(|error| error.kind());
        assert_eq!(outcome.is_err(), root.path().join(spark[0].0).exists());
        outcome
    };
    assert_eq!(overwrite(&[("_SUCCESS", ""), ("._SUCCESS.crc", "")]), Ok(2));
    for more in [
        &[][..],
        &[("_SUCCESS", ""), ("thesis", "")],
        &[("_SUCCESS", ""), ("k=1/part-list.csv", "")],
    ] {
        assert_eq!(overwrite(more), Err(ErrorKind::OutputExists));
    }
}

#[cfg(unix)]
#[test]
fn a_private_folder_stays_private_and_so_is_the_work_in_progress() {
    use std::os::unix::fs::PermissionsExt;

    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o7777;
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    fs::create_dir(&out).unwrap();
    for wanted in [0o700, 0o2750] {
        fs::set_permissions(&out, fs::Permissions::from_mode(wanted)).unwrap();
        let parent = root.path().to_owned();
        let modes = ENGINE.range(0..1, 1).map(move |_| mode(&parent.join(&names(&parent)[0])));
        modes.write_lines(Output::new(&out).overwrite()).wait().unwrap();
        assert_eq!((mode(&out), crate::joined(&out)), (wanted, format!("{wanted}\n")));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_mount_point_is_refused_before_any_task_runs() {
    // Always a mount point, and never empty or writable.
    let error = ENGINE
        .range(0..1, 1)
        .map(|_| -> u8 { panic!("no task may run") })
        .write_lines("/proc")
        .wait()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.message().contains("mount point"), "{error}");
}

/// Runs a writer in a process whose `fsync` and `rename` print their paths.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn parts_and_folders_are_synced_before_the_commit_unless_told_not_to() {
    const NAME: &str = "commit::parts_and_folders_are_synced_before_the_commit_unless_told_not_to";
    const SPY: &str = r#"
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <string.h>
        int fsync(int file) {
            struct stat status;
            fstat(file, &status);
            dprintf(1, "\n@%s\n", S_ISDIR(status.st_mode) ? "folder" : "file");
            return 0;
        }
        int rename(const char *from, const char *to) {
            if (!strcmp(strrchr(from, '/'), "/new")) dprintf(1, "\n@commit\n");
            return renameat(AT_FDCWD, from, AT_FDCWD, to);
        }"#;
    if let Some(root) = std::env::var_os(crate::TARGET) {
        write(std::path::Path::new(&root).join("synced")).unwrap();
        write(Output::new(std::path::Path::new(&root).join("hasty")).no_sync()).unwrap();
        return;
    }
    let root = folder_with(&[("spy.c", SPY)]);
    let prepare = format!(
        "cd \"${}\" && cc -shared -fPIC spy.c -o spy.so && LD_PRELOAD=./spy.so",
        crate::TARGET
    );
    let said =
        String::from_utf8(crate::rerun(NAME, &prepare, root.path()).output().unwrap().stdout)
            .unwrap();
    let calls = Vec::from_iter(said.lines().filter_map(|line| line.strip_prefix('@')));
    assert_eq!(calls, ["file", "file", "folder", "commit", "folder", "commit"]);
}
