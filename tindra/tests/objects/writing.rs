//! Output appears whole or not at all.

use std::sync::{Arc, OnceLock};

use tindra::files::{Compression, CsvStyle, Output};
use tindra::{Error, ErrorKind, Files};

use crate::http::Message;
use crate::scene::{Fault, Scene};
use crate::support::{Gate, engine, eventually, kind, sorted};
use crate::{ENGINE, lines, numbered};

fn write(
    output: impl Into<Output>,
    numbers: std::ops::Range<u64>,
    parts: usize,
) -> Result<u64, Error> {
    ENGINE.range(numbers, parts).write_lines(output).wait()
}

/// The names in a folder, without the id of their job.
fn plain_names(scene: &Scene, folder: &str) -> Vec<String> {
    let plain = |name: String| match name.split_once("part-") {
        Some((folders, rest)) => format!("{folders}part-{}{}", &rest[..5], &rest[5 + 17..]),
        None => name,
    };
    scene.names(folder).into_iter().map(plain).collect()
}

#[test]
fn every_writer_reads_back_with_its_options_and_empty_parts() {
    let scene = Scene::new();
    let records = [(1, Some(String::new())), (2, None)];
    let (pairs, url) = (ENGINE.parallelize(records.clone(), 3), |name| scene.url(name));
    pairs
        .write_csv(
            Output::new(url("csv")).compression(Compression::Gzip),
            CsvStyle::new().separator(';'),
        )
        .wait()
        .unwrap();
    pairs.write_json_lines(Output::new(url("json/")).success_marker()).wait().unwrap();
    pairs.write_parquet(url("parquet")).wait().unwrap();
    for pattern in ["csv", "csv/part-*", "json", "parquet"] {
        let back = ENGINE.read_table::<(u8, Option<String>)>(Files::find(url(pattern)).unwrap());
        assert_eq!(back.collect().wait().unwrap(), records, "{pattern}");
    }
    assert_eq!(
        plain_names(&scene, "json"),
        ["_SUCCESS", "part-00000.jsonl", "part-00001.jsonl", "part-00002.jsonl"]
    );
    assert_eq!(scene.open_uploads(), 0);
}

#[test]
fn keys_make_folders_and_no_keys_make_an_empty_output() {
    let scene = Scene::new();
    let records = [("a/b %é".to_owned(), 1_u64), ("..".to_owned(), 2)];
    let pairs = ENGINE.parallelize(records.clone(), 2);
    pairs.in_folders(["shop"]).write_parquet(scene.url("out")).wait().unwrap();
    let files = Files::find(scene.url("out")).unwrap().columns(["shop", "value"]);
    assert_eq!(
        sorted(ENGINE.read_parquet::<(String, u64)>(files).collect().wait().unwrap()),
        sorted(records)
    );
    let none = pairs.filter(|_| false).in_folders(["shop"]);
    none.write_lines(Output::new(scene.url("out")).overwrite()).wait().unwrap();
    assert_eq!(lines(&scene.url("out")).unwrap(), [""; 0]);
}

#[test]
fn a_large_part_goes_up_in_pieces() {
    let scene = Scene::new();
    let long = ENGINE.range(0..110, 1).map(|n| format!("{n:0>100}").repeat(1000));
    long.write_lines(scene.url("out")).wait().unwrap();
    assert_eq!(scene.requests().iter().filter(|it| it.query("partNumber").is_some()).count(), 3);
    assert!(lines(&scene.url("out")).unwrap() == long.collect().wait().unwrap());
}

#[test]
fn only_earlier_output_is_replaced_and_only_when_that_is_allowed() {
    let scene = Scene::new();
    let output = || Output::new(scene.url("out"));
    scene.put("out/part-00000-1f2e.c000.txt", "spark");
    scene.put("out/_SUCCESS", "");
    scene.put("output.txt", "a neighbour");
    assert_eq!(kind(write(output(), 0..9, 3)), ErrorKind::OutputExists);
    write(output().overwrite(), 0..9, 3).unwrap();
    write(output().overwrite(), 5..7, 1).unwrap();
    assert_eq!(plain_names(&scene, "out"), ["part-00000.txt"]);
    assert_eq!(
        kind(write(Output::new(scene.url("output.txt")).overwrite(), 0..1, 1)),
        ErrorKind::OutputExists
    );
    scene.put("out/notes.txt", "mine");
    assert!(write(output().overwrite(), 0..1, 1).unwrap_err().message().contains("notes.txt"));
    assert_eq!(lines(&scene.url("out*")).unwrap(), ["mine", "5", "6", "a neighbour"]);
}

#[test]
fn no_program_sees_a_part_before_the_commit_and_a_failed_job_leaves_nothing() {
    let (scene, engine, go_on) = (Scene::new(), engine(2), Gate::default());
    let gate = go_on.clone();
    let numbers = engine.range(0..2, 2).try_map(move |n| {
        if n == 0 {
            return Ok(n);
        }
        gate.wait_for(1);
        Err("it failed")
    });
    let job = numbers.write_lines(scene.url("out")).submit().unwrap();
    eventually("a part is uploaded", || {
        scene.requests().iter().any(|it| it.query("partNumber").is_some())
    });
    assert!(scene.names("out").iter().all(|name| name.starts_with('.')));
    assert!(lines(&scene.url("out")).unwrap_err().message().contains("a job is writing it"));
    go_on.pass();
    assert_eq!(kind(job.wait()), ErrorKind::TaskFailed);
    eventually("nothing is left", || scene.names("out").is_empty() && scene.open_uploads() == 0);
}

/// A job whose requests all fail from some point on can no more tidy up than one that is killed there.
#[test]
fn a_job_that_is_cut_off_at_any_write_leaves_the_old_output_or_the_new() {
    let (scene, engine) = (Scene::new(), engine(1));
    let output = || Output::new(scene.url("out")).overwrite().success_marker();
    let mut outcomes = Vec::new();
    for allowed in 0.. {
        write(output(), 0..4, 2).unwrap();
        assert_eq!(plain_names(&scene, "out"), ["_SUCCESS", "part-00000.txt", "part-00001.txt"]);
        let writes = Gate::default();
        let counted = writes.clone();
        scene.on_request(move |request| {
            let is_write = !matches!(request.method(), "GET" | "HEAD");
            match if is_write { counted.pass() + 1 } else { counted.count() } > allowed {
                true => Fault::Answer(Message::refusal(403, "AccessDenied")),
                false => Fault::None,
            }
        });
        let outcome = engine.range(10..14, 2).write_lines(output()).wait();
        scene.heal();
        let seen = lines(&scene.url("out")).unwrap();
        assert_eq!(lines(&scene.url("out/part-0*")).unwrap(), seen);
        let is_new = seen == numbered(10..14);
        assert!(is_new || (seen == numbered(0..4) && outcome.is_err()), "{seen:?} after {allowed}");
        let names = scene.names("out");
        let parts = names.iter().filter(|name| name.starts_with("part-")).count();
        assert!(parts == 2 || !names.contains(&"_SUCCESS".into()), "{names:?}");
        outcomes.push(is_new);
        if writes.count() <= allowed {
            break;
        }
    }
    assert!(outcomes.is_sorted() && outcomes.len() > 10, "{outcomes:?}");
    assert_eq!(scene.open_uploads(), 0);
}

#[test]
fn of_two_jobs_that_write_one_prefix_the_later_wins_and_the_earlier_fails() {
    let (scene, engine, began, go_on) = (Scene::new(), engine(1), Gate::default(), Gate::default());
    let gates = (began.clone(), go_on.clone());
    let slow = engine.range(0..2, 2).map(move |n| {
        if n == 1 {
            gates.0.pass();
            gates.1.wait_for(1);
        }
        n
    });
    let earlier = slow.write_lines(scene.url("out")).submit().unwrap();
    began.wait_for(1);
    write(scene.url("out"), 7..9, 1).unwrap();
    go_on.pass();
    assert!(earlier.wait().is_err());
    assert_eq!(lines(&scene.url("out")).unwrap(), numbered(7..9));
    assert_eq!(plain_names(&scene, "out"), ["part-00000.txt"]);
}

#[test]
fn an_output_whose_claim_comes_back_is_refused_and_not_read_as_empty() {
    let (scene, first_claim) = (Scene::new(), Arc::new(OnceLock::new()));
    let kept = Arc::clone(&first_claim);
    scene.on_request(move |request| {
        if request.method() == "PUT" && request.key().ends_with(".tindra-writing") {
            kept.get_or_init(|| request.body.clone());
        }
        Fault::None
    });
    write(Output::new(scene.url("out")).success_marker(), 0..2, 1).unwrap();
    scene.put("out/.tindra-writing", first_claim.get().unwrap().clone());
    assert!(lines(&scene.url("out")).unwrap_err().message().contains("a job is writing it"));
}
