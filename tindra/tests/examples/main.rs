//! The examples, as processes. `cargo test` builds them, unless one test target is named.

mod enrich;
#[cfg(feature = "parquet")]
mod parquet;
mod state;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        Self(folder)
    }

    fn command(&self, line: &str) -> Command {
        let (mut words, tests) = (line.split(' '), env::current_exe().unwrap());
        let examples = tests.ancestors().nth(2).unwrap().join("examples");
        let mut command = Command::new(examples.join(words.next().unwrap()));
        command.args(words).current_dir(&self.0).env("NO_PROXY", "127.0.0.1");
        command
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn assert_refuses(&self, line: &str, naming: &[&str]) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
        assert!(
            output.stdout.is_empty() && naming.iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
}

#[test]
fn word_count_equals_a_plain_count_at_any_thread_count_and_split_size() {
    let text =
        "The cat's hat, THE Ünïcode café\r\n\r\nΟΔΟΣ οδος x9y İ the\nÜNÏCODE-cat 猫".repeat(3);
    let mut counts = BTreeMap::new();
    for word in text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_lowercase()).or_insert(0) += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| -count);
    let expected: String =
        counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();
    let folder = Folder::with(&[("a.txt", text.as_bytes())]);
    for (threads, split) in [(1, "1"), (2, "7"), (5, "1MiB")] {
        let line = format!("word_count --top 99 --threads {threads} --split-size {split} a.txt");
        assert_eq!(folder.output(&line), expected);
    }
}

#[test]
fn word_count_explains_a_missing_file_and_a_legacy_encoding() {
    let folder = Folder::with(&[("empty.txt", b""), ("old.txt", b"tea\ncaf\xe9\n")]);
    assert_eq!(folder.output("word_count empty.txt"), "");
    folder.assert_refuses("word_count absent.txt", &["absent.txt"]);
    folder.assert_refuses("word_count old.txt", &["old.txt", "line 2", "--encoding"]);
    assert_eq!(folder.output("word_count --encoding windows-1252 old.txt"), "café\t1\ntea\t1\n");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_log_is_written() {
    let folder = Folder::with(&[("a.txt", b"a b")]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = folder.command("word_count --event-log log a.txt");
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    assert!(joined(&folder.0.path().join("log")).contains("JobSucceeded"));
}

#[test]
fn page_rank_equals_a_power_iteration() {
    // Node 3 has no way out, and one edge is repeated.
    let links: [&[usize]; 4] = [&[1, 2], &[2], &[0, 2, 3], &[]];
    let folder = Folder::with(&[
        ("e.txt", b"# from to\n0 1\n0\t2\n1 2 # again:\n1 2\n\n2 0\n2 2\n2 3"),
        ("bad.txt", b"0 1\n2\n"),
    ]);
    let mut ranks = [0.25; 4];
    for _ in 0..7 {
        let mut next = [(0.15 + 0.85 * ranks[3]) / 4.0; 4];
        for (targets, rank) in links.iter().zip(ranks) {
            targets.iter().for_each(|target| next[*target] += 0.85 * rank / targets.len() as f64);
        }
        ranks = next;
    }
    let output = folder.output("page_rank --iterations 7 e.txt");
    let lines = output.lines().map(|line| line.split_once('\t').unwrap());
    let printed: Vec<(usize, f64)> =
        lines.map(|(node, rank)| (node.parse().unwrap(), rank.parse().unwrap())).collect();
    assert!(printed.len() == 4 && printed.is_sorted_by(|a, b| a.1 >= b.1), "{output}");
    assert!(printed.iter().all(|(node, rank)| (rank - ranks[*node]).abs() < 1e-12), "{output}");
    // No round can change the ranks by more than 2, and they settle long before the last round.
    assert_eq!(
        folder.output("page_rank --tolerance 2 e.txt"),
        folder.output("page_rank --iterations 1 e.txt")
    );
    assert_ne!(folder.output("page_rank --iterations 4000000000 --tolerance 1e-9 e.txt"), output);
    folder.assert_refuses("page_rank bad.txt", &["bad.txt", "line 2"]);
}

#[test]
fn sessions_start_only_after_more_than_the_gap_and_users_come_in_order_as_text() {
    let events = "page,time,user\n/,3601,9\n/,0,9\n/,1800,9\n/,1800,9\n/,-5,10\n/,7,007\n/,1,=1+1\n\
                  /,9223372036854775807,\"a,b\"\n/,-9223372036854775808,\"a,b\"\n";
    let folder = Folder::with(&[
        ("events.csv", events.as_bytes()),
        ("more.jsonl", br#"{"user": "10", "time": 5}"#),
        ("none.csv", b"user,time\n"),
        ("bad.csv", b"user,time\na,1\na,noon\n"),
    ]);
    assert_eq!(
        folder.output("sessions --split-size 20 events.csv more.jsonl"),
        "user,sessions,events\n007,1,1\n10,1,2\n9,2,4\n'=1+1,1,1\n\"a,b\",2,2\n"
    );
    assert!(folder.output("sessions --gap 0 events.csv").contains("\n9,3,4\n"));
    assert_eq!(folder.output("sessions none.csv"), "user,sessions,events\n");
    folder.assert_refuses("sessions bad.csv", &["bad.csv", "line 3", "time"]);
}

#[test]
fn sessions_takes_a_user_with_more_events_than_fit_in_memory() {
    let bot = (0..100_000).map(|n| format!("bot,{}\n", n * 7919 % 100_000 / 10 * 1801));
    let events: String = ["user,time\nada,1\n".into()].into_iter().chain(bot).collect();
    let folder = Folder::with(&[("events.csv", events.as_bytes())]);
    let output = folder.output("sessions --memory 1MiB events.csv");
    assert_eq!(output, "user,sessions,events\nada,1,1\nbot,10000,100000\n");
}

#[test]
fn report_sums_exactly_joins_and_keeps_formulas_text() {
    let folder = Folder::with(&[
        ("sales.csv", b"shop,amount\nb,0.1\n=1+1,7\nb,0.2\n"),
        ("shops.jsonl", br#"{"shop": "b", "shore": "north"}"#),
        ("bad.csv", b"shop,amount\nb,1\nb,lots\n"),
    ]);
    assert_eq!(
        folder.output("report --by shop --sum amount sales.csv"),
        "key,count,sum\n'=1+1,1,7\nb,2,0.3\n"
    );
    assert_eq!(
        folder.output("report --by shore --join shops.jsonl --on shop sales.csv"),
        "key,count\nnorth,2\n"
    );
    folder
        .assert_refuses("report --by shop --sum amount bad.csv", &["bad.csv", "line 3", "amount"]);
    folder.assert_refuses("report --by town sales.csv", &["sales.csv", "town"]);
}

#[test]
fn report_names_the_flag_for_each_oddity_of_an_export() {
    let export = b"shop,amount\n\"a \\\"b\\\"\",1\nc,NA\nc\n# note\nc,($2)\n";
    let folder = Folder::with(&[("export.csv", export)]);
    let mut line = "report --by shop --sum amount export.csv".to_owned();
    for flag in ["--escapes in-quotes", "--null NA", "--short-rows", "--comment #", "--accounting"]
    {
        // With short rows allowed, the comment would be one.
        if !flag.starts_with("--comment") {
            folder.assert_refuses(&line, &[flag.split(' ').next().unwrap()]);
        }
        line = format!("{line} {flag}");
    }
    assert_eq!(folder.output(&line), "key,count,sum\n\"a \"\"b\"\"\",1,1\nc,3,-2\n");
}

#[test]
fn sort_lines_sorts_past_its_memory_and_overwrites_only_when_asked() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines: Vec<_> =
        (0..60_000).map(|_| format!("{:x}é{}\n", random.u128(..), random.u8(..))).collect();
    let folder = Folder::with(&[("in.txt", lines.concat().as_bytes())]);
    folder.output("sort_lines --memory 1MiB --output out in.txt");
    lines.sort();
    assert!(joined(&folder.0.path().join("out")) == lines.concat());
    folder.assert_refuses("sort_lines --output out in.txt", &["out", "--overwrite"]);
    folder.output("sort_lines --overwrite --compress gzip --no-sync --output out in.txt");
    assert!(folder.0.path().join("out/part-00000.txt.gz").exists());
}

/// The files of a folder, joined in name order.
fn joined(folder: &Path) -> String {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}
