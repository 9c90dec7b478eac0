//! The options of the writers, a folder for each key, and the settings of a bucket.

use std::fs::{self, File};
use std::io::{self, ErrorKind::WouldBlock};
use std::net::TcpListener;

use flate2::read::MultiGzDecoder;
use tindra::files::{Bucket, Compression, CsvStyle, KeyFolders, Output};
use tindra::{Action, Boxed, Engine, Error, ErrorKind, Files};

use super::support::{Outcome, Pair, engine, in_order, kind, numbers, pairs};

/// The first partition has both years, and the second only the later.
fn by_year(engine: &Engine) -> KeyFolders<u64, u64, Boxed<Pair>> {
    pairs(engine, &[(2024, 1), (2025, 2), (2025, 3), (2025, 4)]).in_folders(["year"])
}

#[test]
fn parts_are_compressed_and_marked_as_complete() -> Outcome {
    let (engine, folder) = (engine(), tempfile::tempdir()?);
    let path = folder.path().join("numbers");
    let output: Output = Output::new(&path).compression(Compression::Gzip).success_marker().no_sync();
    assert_eq!(numbers(&engine, 0..4).write_lines(output).wait()?, 4);
    let part = File::open(path.join("part-00000.txt.gz"))?;
    assert_eq!(io::read_to_string(MultiGzDecoder::new(part))?, "0\n1\n");
    assert_eq!(fs::read(path.join("_SUCCESS"))?, b"");
    assert_ne!(Compression::Zstd, Compression::Gzip);
    Ok(())
}

#[test]
fn a_null_is_written_as_its_marker() -> Outcome {
    let (style, mut text): (CsvStyle, _) = (CsvStyle::new().null_marker("NULL"), Vec::new());
    style.write(&mut text, [(1_u64, None), (2, Some(5_u64))])?;
    assert_eq!(text, b"1,NULL\n2,5\n");
    Ok(())
}

#[test]
fn each_key_gets_a_folder_in_every_format() -> Outcome {
    let (engine, folder) = (engine(), tempfile::tempdir()?);
    let (folders, path) = (by_year(&engine), |name: &str| folder.path().join(name));
    let writes: [Action<u64>; 3] = [
        folders.write_lines(path("lines")),
        folders.write_csv(path("csv"), CsvStyle::new().header(["items"])),
        folders.write_json_lines(Output::new(path("json"))),
    ];
    for write in writes {
        assert_eq!(write.wait()?, 4);
    }
    assert_eq!(fs::read_to_string(path("lines/year=2024/part-00000.txt"))?, "1\n");
    assert_eq!(fs::read_to_string(path("csv/year=2025/part-00000.csv"))?, "items\n2\n");
    assert_eq!(fs::read_to_string(path("json/year=2025/part-00001.jsonl"))?, "3\n4\n");
    Ok(())
}

#[test]
fn a_folders_name_is_a_column_and_a_filter() -> Outcome {
    let (engine, folder) = (engine(), tempfile::tempdir()?);
    let path = folder.path().join("sales");
    by_year(&engine).write_csv(&path, CsvStyle::new().header(["items"])).wait()?;
    let mut asked = 0;
    let is_recent = |year: u64| {
        asked += 1;
        year > 2024
    };
    let recent: Result<Files, Error> = Files::find(&path)?.filter_folders("year", is_recent);
    assert!(asked > 0);
    assert_eq!(
        in_order(engine.read_csv::<Pair>(recent?.columns(["year", "items"]))),
        [(2025, 2), (2025, 3), (2025, 4)]
    );
    assert_eq!(kind(Files::find(&path)?.filter_folders::<u64>("month", |_| true)), ErrorKind::BadInput);
    Ok(())
}

#[test]
fn registering_a_bucket_checks_its_settings_and_sends_nothing() -> Outcome {
    let service = TcpListener::bind("127.0.0.1:0")?;
    service.set_nonblocking(true)?;
    let bucket: Bucket = Bucket::new("s3://frozen")
        .endpoint(format!("http://{}", service.local_addr()?))
        .region("eu-north-1")
        .credentials("some-id", String::from("some-secret"))
        .variable("AWS_SESSION_TOKEN", "some-token");
    assert!(!format!("{bucket:?}").contains("some-"));
    let registered: Result<(), Error> = bucket.clone().register();
    registered?;
    assert_eq!(kind(bucket.variable("AWS_NO_SUCH_SETTING", "1").register()), ErrorKind::Invalid);
    assert_eq!(service.accept().unwrap_err().kind(), WouldBlock);
    Ok(())
}
