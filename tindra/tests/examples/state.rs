//! The examples with `--state`: killed at random, and run again on changed input.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use crate::enrich::{Service, rows};
use crate::{Folder, joined};

const PROGRAMS: [&str; 6] = [
    "word_count --top 999 words.txt",
    "sort_lines --memory 1MiB --output out words.txt",
    "page_rank --iterations 5 --top 999 edges.txt",
    "report --by user --sum time --join teams.csv --on user events.csv",
    "sessions --gap 9 events.csv",
    "enrich --database a.db ids.csv --url",
];

fn inputs() -> Folder {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |header: &str, lines, line: fn(u32, u32) -> String| {
        let lines = (0..lines).map(|_| line(random.u32(..200), random.u32(..200)) + "\n");
        header.to_owned() + &lines.collect::<String>()
    };
    let teams: String = (0..200).map(|user| format!("{user},{}\n", user % 7)).collect();
    let words = |a, b| "a".repeat(a as usize % 9 + 1) + " " + &"b".repeat(b as usize % 50);
    Folder::with(&[
        ("words.txt", text("", 20_000, words).as_bytes()),
        ("edges.txt", text("", 2000, |a, b| format!("{a} {b}")).as_bytes()),
        ("events.csv", text("user,time\n", 20_000, |a, b| format!("{a},{}", b * 9)).as_bytes()),
        ("ids.csv", text("id\n", 200, |a, _| a.to_string()).as_bytes()),
        ("teams.csv", format!("user,team\n{teams}").as_bytes()),
    ])
}

/// All that a program has made, which this removes.
fn take_output(folder: &Folder, printed: String) -> String {
    let [out, database, state] = ["out", "a.db", "state"].map(|name| folder.0.path().join(name));
    let parts = if out.exists() { joined(&out) } else { String::new() };
    let table = if database.exists() { rows(folder) } else { Vec::new() };
    let _ = (fs::remove_dir_all(out), fs::remove_dir_all(state), fs::remove_file(database));
    format!("{printed}{parts}{table:?}")
}

fn kill_at_random(kills: usize) {
    let (folder, service, mut random) = (inputs(), Service::start(), fastrand::Rng::with_seed(2));
    for program in PROGRAMS {
        let url = if program.ends_with("--url") { format!(" {}", service.url) } else { "".into() };
        let line = format!("{program}{url} --split-size 32KiB --state state");
        let start = Instant::now();
        let printed = folder.output(&line);
        let (whole, expected) = (start.elapsed(), take_output(&folder, printed));
        let mut left = kills.div_ceil(PROGRAMS.len());
        while left > 0 {
            let mut doomed = folder.command(&line).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(whole.mul_f64(random.f64()));
            doomed.kill().unwrap();
            let code = doomed.wait().unwrap().code();
            assert!(matches!(code, None | Some(0)), "{line}");
            if code.is_none() && is_unfinished(&folder) {
                left -= 1;
                // Some are killed several times over.
                if left > 0 && random.bool() {
                    continue;
                }
                assert!(take_output(&folder, folder.output(&line)) == expected, "{line}");
            } else {
                take_output(&folder, String::new());
            }
        }
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 5, "something was left behind");
}

/// A process can also be killed after its run has ended, and then the next is a new one.
fn is_unfinished(folder: &Folder) -> bool {
    let [out, database, jobs] =
        ["out", "a.db", "state/jobs.sqlite"].map(|name| folder.0.path().join(name));
    let notes = || {
        let jobs = rusqlite::Connection::open(&jobs)?;
        jobs.query_row("SELECT count(*) FROM notes", [], |row| row.get::<_, i64>(0))
    };
    !(out.exists() || database.exists()) || notes().is_ok_and(|notes| notes > 0)
}

#[test]
fn each_gives_the_same_output_however_it_is_killed() {
    kill_at_random(18);
}

#[test]
#[ignore = "takes minutes"]
fn thorough_each_gives_the_same_output_however_it_is_killed() {
    kill_at_random(200);
}

#[test]
fn another_executable_or_file_is_a_miss_and_explain_says_so() {
    let folder = Folder::with(&[("a.txt", b"one two"), ("b.txt", b"two")]);
    let copy = folder.0.path().join("copy");
    fs::copy(folder.command("word_count").get_program(), &copy).unwrap();
    let run = || {
        // A shell starts it, since a file that this process has just written may still be busy.
        let mut command = std::process::Command::new("sh");
        command.args(["-c", "cp copy run; ./run --state s --split-size 8 --explain a.txt b.txt"]);
        let output = command.current_dir(&folder.0).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        (String::from_utf8(output.stdout).unwrap(), said.lines().last().unwrap().to_owned())
    };
    assert!(run().1.contains("had not run before"));
    assert!(run().1.ends_with("tasks were reused."));
    fs::write(folder.0.path().join("b.txt"), "one").unwrap();
    let (counts, said) = run();
    assert!(counts == "one\t2\ntwo\t1\n" && said.contains("new or changed input"), "{said}");
    fs::write(&copy, [fs::read(&copy).unwrap(), vec![0]].concat()).unwrap();
    assert!(run().1.contains("had other code"));
}

#[test]
fn a_run_that_has_ended_is_not_taken_for_one_to_resume() {
    let (folder, service) = (Folder::with(&[("a.csv", b"id\nfirst\n")]), Service::start());
    for runs in 1..=2 {
        folder.output(&format!("enrich --state s --url {} --database a.db a.csv", service.url));
        assert_eq!((rows(&folder).len(), service.requests("/first")), (runs, runs));
    }
    folder.output("sort_lines --state s --output out a.csv");
    folder.assert_refuses("sort_lines --state s --output out a.csv", &["--overwrite"]);
}
