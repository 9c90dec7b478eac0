//! A store that is overloaded, cuts its answers short, stalls, or refuses.

use std::collections::HashSet;
use std::sync::Mutex;

use tindra::files::{Bucket, Output};
use tindra::{Engine, ErrorKind, Files};

use crate::http::Message;
use crate::scene::{Fault, KEYS, Scene};
use crate::support::{Gate, kind};
use crate::{ENGINE, lines, numbered};

/// Writes and reads with tasks that get one attempt, so that only the requests are tried again.
fn survives(fault: fn() -> Fault, is_target: impl Fn(&Message) -> bool + Send + Sync + 'static) {
    let (scene, faults) = (Scene::new(), Gate::default());
    let counted = faults.clone();
    scene.on_request(move |request| match is_target(request) {
        true => (counted.pass(), fault()).1,
        false => Fault::None,
    });
    let engine = Engine::builder().threads(2).max_attempts(1).build().unwrap();
    let numbers = engine.range(0..30_000, 2);
    numbers.write_lines(Output::new(scene.url("text")).success_marker()).wait().unwrap();
    numbers.write_parquet(scene.url("parquet")).wait().unwrap();
    let find = |name| Files::find(scene.url(name)).unwrap();
    assert!(engine.read_lines(find("text")).collect().wait().unwrap() == numbered(0..30_000));
    assert!(
        engine.read_parquet::<u64>(find("parquet")).collect().wait().unwrap()
            == Vec::from_iter(0..30_000)
    );
    assert_eq!((scene.names("text").len(), scene.names("parquet").len()), (3, 2));
    assert!(faults.count() > 0);
}

/// The first request of each kind for each object. A download that is taken up again ends where it did.
fn each_once() -> impl Fn(&Message) -> bool {
    let seen = Mutex::new(HashSet::new());
    move |request| {
        let end =
            request.header("range").and_then(|range| Some(range.split_once('-')?.1.to_owned()));
        seen.lock().unwrap().insert((request.first.clone(), end))
    }
}

#[test]
fn every_request_may_be_answered_with_503_once() {
    survives(|| Fault::Answer(Message::refusal(503, "SlowDown")), each_once());
}

#[test]
fn every_answer_may_be_cut_short_once() {
    survives(|| Fault::Cut, each_once());
}

#[test]
fn a_download_and_an_upload_may_stall() {
    let [downloads, uploads] = [Gate::default(), Gate::default()];
    survives(
        || Fault::Stall,
        move |request| {
            (request.header("range").is_some() && downloads.pass() == 0)
                || (request.query("partNumber").is_some() && uploads.pass() == 0)
        },
    );
}

#[test]
fn a_store_that_stays_down_fails_the_job_with_its_answer() {
    let scene = Scene::new();
    scene.on_request(|_| Fault::Answer(Message::refusal(503, "SlowDown")));
    let error = ENGINE.range(0..1, 1).write_lines(scene.url("out")).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(
        error.message().contains(&scene.url("out")) && error.message().contains("SlowDown"),
        "{error}"
    );
}

#[test]
fn a_refusal_that_quotes_the_request_shows_no_key() {
    let scene = Scene::new();
    scene.put("a.txt", "one");
    let files = Files::find(scene.url("a.txt")).unwrap();
    scene.on_request(|request| {
        let quoted = format!("{:?} {}", request.headers, KEYS[1]);
        Fault::Answer(Message::response(
            403,
            format!("<Error><Code>SignatureDoesNotMatch</Code>{quoted}</Error>"),
        ))
    });
    let error = ENGINE.read_lines(files.clone()).count().wait().unwrap_err();
    assert!(error.message().contains("SignatureDoesNotMatch; check the keys"), "{error}");
    let bucket = Bucket::new("s3://tindra").credentials(&KEYS[0], &KEYS[1]);
    let shown =
        format!("{error:?} {files:?} {bucket:?} {}", serde_json::to_string(&files).unwrap());
    assert!(KEYS.iter().all(|key| !shown.contains(key)), "{shown}");
}

#[test]
fn keys_in_a_url_are_refused_and_not_repeated() {
    let _scene = Scene::new();
    let url = "s3://KEYID:top/secret@tindra/out";
    let output = Output::new(url);
    let errors = [
        lines(url).unwrap_err(),
        ENGINE.range(0..1, 1).write_lines(output.clone()).wait().unwrap_err(),
    ];
    assert!(
        errors.iter().all(|error| error.message().contains("must not hold keys")),
        "{errors:?}"
    );
    let shown = format!("{errors:?} {output:?}");
    assert!(!shown.contains("KEYID") && !shown.contains("secret@"), "{shown}");
}

#[test]
fn settings_that_cannot_work_are_refused_when_they_are_registered() {
    let scene = Scene::new();
    let bucket = |url| Bucket::new(url).endpoint(scene.endpoint()).credentials("id", "secret");
    let wrong = [
        bucket("s3://other").variable("AWS_REGOIN", "x"),
        bucket("s3://other").credentials("id", "line\nbreak"),
        bucket("s3://other").endpoint("127.0.0.1:9"),
        bucket("s3://other").variable("AWS_READ_TIMEOUT", "30"),
        bucket("s3://other/folder"),
        bucket("gs://other"),
    ];
    for bucket in wrong {
        assert_eq!(kind(bucket.register()), ErrorKind::Invalid);
    }
}

#[test]
fn a_url_that_cannot_be_written_is_not_taken_for_a_path() {
    let _scene = Scene::new();
    for (url, phrase) in
        [("azure://id:secret@box/out", "only s3://"), ("s3://tindra//out", "two slashes")]
    {
        let error = ENGINE.range(0..1, 1).write_lines(url).wait().unwrap_err();
        assert!(error.message().contains(phrase) && !error.message().contains("secret"), "{error}");
    }
}

#[test]
fn a_range_that_comes_with_the_status_of_a_whole_object_is_taken_if_it_is_the_right_one() {
    let scene = Scene::new();
    scene.put("a.txt", "one");
    let read_with = |range: &'static str| {
        scene.on_request(move |request| match request.header("if-match") {
            Some(tag) => Fault::Answer(
                Message::response(200, "one").with("etag", tag).with("content-range", range),
            ),
            None => Fault::None,
        });
        lines(&scene.url("a.txt"))
    };
    assert_eq!(read_with("bytes 0-2/3").unwrap(), ["one"]);
    assert_eq!(kind(read_with("bytes 1-3/4")), ErrorKind::Io);
}
