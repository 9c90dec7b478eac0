//! The examples as processes, set up by the `AWS_*` variables, with a state folder.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::http::Message;
use crate::scene::{Fault, KEYS, Scene};
use crate::support::Gate;
use crate::{lines, numbered};

fn example(scene: &Scene, folder: &Path, line: &str) -> Command {
    let (mut words, tests) = (line.split(' '), env::current_exe().unwrap());
    let mut command = Command::new(
        tests.ancestors().nth(2).unwrap().join("examples").join(words.next().unwrap()),
    );
    command
        .args(words)
        .args(["--state", "state", "--event-log", "log"])
        .current_dir(folder)
        .env_clear();
    command.env("AWS_ENDPOINT_URL", scene.endpoint()).env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("AWS_ACCESS_KEY_ID", &KEYS[0]).env("AWS_SECRET_ACCESS_KEY", &KEYS[1]);
    command
}

#[track_caller]
fn output(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_holds_no_key(path: &Path) {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .for_each(|child| assert_holds_no_key(&child.unwrap().path()));
    }
    let bytes = fs::read(path).unwrap();
    assert!(
        KEYS.iter().all(|key| memchr::memmem::find(&bytes, key.as_bytes()).is_none()),
        "{path:?}"
    );
}

#[test]
fn a_durable_run_fetches_only_the_objects_whose_etag_has_changed_and_keeps_no_key() {
    let (scene, folder) = (Scene::new(), tempfile::tempdir().unwrap());
    let run = || {
        output(example(
            &scene,
            folder.path(),
            &format!("word_count --split-size 100 {}", scene.url("in")),
        ))
    };
    scene.put("in/a.txt", "red");
    scene.put("in/b.txt", "red");
    assert_eq!(run(), "red\t2\n");
    scene.put("in/b.txt", "tan");
    scene.requests();
    assert_eq!(run(), "red\t1\ntan\t1\n");
    let fetched = scene.requests().into_iter().filter(|it| it.header("range").is_some());
    assert_eq!(Vec::from_iter(fetched.map(|it| it.key().ends_with("b.txt"))), [true]);
    assert_holds_no_key(folder.path());
}

#[test]
fn a_durable_write_that_is_killed_goes_on_and_commits_once() {
    let is_completion =
        |request: &Message| request.method() == "POST" && request.query("uploadId").is_some();
    let is_piece = |request: &Message| request.query("partNumber").is_some();
    let is_deletion =
        |request: &Message| request.method() == "POST" && request.query("delete").is_some();
    // In the tasks, amid the completions, and just after the write that commits.
    type IsCounted = fn(&Message) -> bool;
    let moments: [(IsCounted, usize, bool); 3] =
        [(is_piece, 2, false), (is_completion, 1, false), (is_deletion, 0, true)];
    for (is_counted, allowed, is_committed) in moments {
        let (scene, folder) = (Scene::new(), tempfile::tempdir().unwrap());
        scene.put("in.txt", numbered(1000..5000).into_iter().rev().collect::<Vec<_>>().join("\n"));
        let line = format!(
            "sort_lines --split-size 4KiB --output {} {}",
            scene.url("out"),
            scene.url("in.txt")
        );
        let (counted, killed) = (Gate::default(), Gate::default());
        let gates = (counted.clone(), killed.clone());
        scene.on_request(move |request| {
            if is_counted(request) && gates.0.pass() >= allowed {
                gates.1.wait_for(1);
                return Fault::Answer(Message::refusal(403, "AccessDenied"));
            }
            Fault::None
        });
        let mut doomed =
            example(&scene, folder.path(), &line).stderr(Stdio::null()).spawn().unwrap();
        counted.wait_for(allowed + 1);
        doomed.kill().and_then(|()| doomed.wait()).unwrap();
        killed.pass();
        scene.heal();
        assert_eq!(lines(&scene.url("out")).ok(), is_committed.then(|| numbered(1000..5000)));
        scene.requests();
        output(example(&scene, folder.path(), &line));
        assert_eq!(scene.requests().iter().any(is_piece), allowed == 2);
        assert_eq!(lines(&scene.url("out")).unwrap(), numbered(1000..5000));
        assert!(scene.names("out").iter().all(|name| name.starts_with("part-")));
    }
}
