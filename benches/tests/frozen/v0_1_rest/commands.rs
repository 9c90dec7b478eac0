//! The examples' flags and routes. `--ray` needs a cluster, so only its being known is checked.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};

use crate::example;

const COMMON: &str = "--threads 2 --memory 64MiB --split-size 1KiB --max-record-size 1MiB --encoding utf-8 --explain --event-log events";

#[track_caller]
fn output(folder: &Path, name: &str, arguments: &str) -> String {
    assert!(example(name).args(["--ray", "127.0.0.1:1", "--help"]).output().unwrap().status.success());
    let ran = example(name).args(COMMON.split(' ')).args(arguments.split(' ')).current_dir(folder).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn the_examples_keep_their_flags() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let files = [
        ("words", "b a\nThe the\n"),
        ("edges", "a b\nb a\nc a\n"),
        ("sales.csv", "shop;price\nmill;1,5\nquay;2\n"),
        ("shops.csv", "shop;shore\nmill;north\nquay;north\n"),
    ];
    files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());

    assert_eq!(output(folder, "word_count", "--top 2 words words"), "the\t4\na\t2\n");
    assert!(output(folder, "page_rank", "--iterations 1 --top 1 edges").starts_with("a\t0.6"));
    let report = "--by shore --sum price --join shops.csv --on shop --separator ; --decimal-mark comma --no-quotes --keep-spaces sales.csv";
    assert_eq!(output(folder, "report", report), "key,count,sum\nnorth,2,3.5\n");
    assert_eq!(output(folder, "report", "--by shop --decimal-mark point shops.csv").lines().count(), 3);
    output(folder, "sort_lines", "--output sorted edges");
    output(folder, "sort_lines", "--output sorted --overwrite words");
    let mut parts: Vec<_> = fs::read_dir(folder.join("sorted")).unwrap().map(|entry| entry.unwrap().path()).collect();
    parts.sort();
    assert_eq!(parts.iter().map(|part| fs::read_to_string(part).unwrap()).collect::<String>(), "The the\nb a\n");
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn the_server_keeps_its_flags_and_routes() {
    let flags = "--port 0 --threads 2 --memory 64MiB --max-body 1MiB --upload-memory 8MiB --max-running 2 --max-queued 2 --timeout 600 --drain 1 --allow-cancel";
    let mut server = Server(example("server").args(flags.split(' ')).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned())).unwrap();
    let ask = |request: &str, body: &str| {
        let (mut socket, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(socket, "{request} HTTP/1.1\r\nHost: test\r\nX-Tenant: acme\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        answer
    };
    assert!(ask("POST /word-count?top=1", "the cat, the hat").ends_with(r#"[["the",2]]"#));
    assert!(ask("GET /tindra/api/jobs", "").contains(r#""pool":"acme""#));
    ask("GET /tindra/", "");
}
