//! The `server` example, as a process. `cargo test` builds it, unless one test target is named.

use std::env;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::support::{Answer, PATIENCE, Process, agent, eventually, get, post};

struct Server {
    #[cfg_attr(not(unix), expect(dead_code, reason = "it is only held, to be ended"))]
    process: Process,
    address: String,
}

pub fn command() -> Command {
    let tests = env::current_exe().unwrap();
    Command::new(tests.ancestors().nth(2).unwrap().join("examples/server"))
}

/// Enough text that its job is still running while a test acts on it.
fn long_text(mebibytes: usize) -> String {
    let scale = if cfg!(debug_assertions) { 1 } else { 16 };
    "a b c d e f g h\n".repeat(mebibytes * scale * (1 << 16))
}

impl Server {
    fn start(flags: &[&str]) -> Self {
        let mut command = command();
        command.args(["--port", "0", "--threads", "1"]).args(flags);
        let (process, address) = Process::start_until(&mut command, "listening on http://");
        Self { process, address }
    }

    fn count(&self, query: &str, tenant: &str, text: impl AsRef<[u8]>) -> Answer {
        post(&format!("http://{}/word-count{query}", self.address), &[("x-tenant", tenant)], text)
    }

    /// Sends a request with this header and as much of a body as is given, and leaves it open.
    fn begin(&self, header: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(socket, "POST /word-count?top=1 HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{header}\r\n\r\n{body}").unwrap();
        socket
    }

    fn send(&self, text: &str) -> TcpStream {
        self.begin(&format!("Content-Length: {}", text.len()), text)
    }

    fn jobs(&self) -> Vec<Value> {
        serde_json::from_value(get(&format!("http://{}/tindra/api/jobs", self.address)).json())
            .unwrap()
    }

    fn await_states(&self, states: &[&str]) {
        let matches = || self.jobs().iter().map(|job| &job["state"]).eq(states).then_some(());
        eventually(&format!("jobs that are {states:?}"), matches);
    }

    #[cfg(unix)]
    fn terminate(&self) {
        let signal = format!("kill -TERM {}", self.process.0.id());
        assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    }
}

fn status_of(mut socket: TcpStream) -> String {
    let mut head = [0; 12];
    socket.read_exact(&mut head).unwrap();
    String::from_utf8_lossy(&head[9..]).into()
}

#[test]
fn it_counts_words_by_count_and_then_by_word() {
    let server = Server::start(&[]);
    let text = "\u{feff}The cat's hat;\r\nthe ÉTÉ été, 2 cats. THE b a";
    assert_eq!(
        server.count("?top=4", "", text).json(),
        json!([["the", 3], ["été", 2], ["a", 1], ["b", 1]])
    );
    assert_eq!(server.count("?top=0", "", text).json(), json!([]));
    assert_eq!(
        server.count(&format!("?top={}", usize::MAX), "", "b a").json(),
        json!([["a", 1], ["b", 1]])
    );
    assert_eq!(server.count("", "", "").json(), json!([]));
    assert_eq!(get(&format!("http://{}/tindra/", server.address)).status, 200);
}

#[test]
fn concurrent_tenants_each_get_their_own_answer() {
    let server = &Server::start(&[]);
    let tenants: Vec<_> = ('a'..='p').map(String::from).collect();
    thread::scope(|scope| {
        for (tenant, size) in tenants.iter().zip(1..) {
            scope.spawn(move || {
                let text = format!("{tenant} shared {tenant}\n").repeat(size * 200);
                let expected = json!([[tenant, size * 400], ["shared", size * 200]]);
                assert_eq!(server.count("", tenant, text).json(), expected);
            });
        }
    });
    let mut pools: Vec<_> =
        server.jobs().iter().map(|job| job["pool"].as_str().unwrap().to_owned()).collect();
    pools.sort();
    assert_eq!(pools, tenants);
}

#[test]
fn a_client_that_disconnects_cancels_its_job() {
    let server = Server::start(&[]);
    let client = server.send(&long_text(15));
    server.await_states(&["running"]);
    drop(client);
    server.await_states(&["cancelled"]);
    assert_eq!(server.count("", "", "still here").status, 200);
}

#[test]
fn past_the_limits_on_jobs_it_answers_429_and_then_recovers() {
    let server = Server::start(&["--max-running", "1", "--max-queued", "1"]);
    let first = server.send(&long_text(15));
    server.await_states(&["running"]);
    let second = server.send("waiting");
    server.await_states(&["running", "queued"]);
    assert_eq!(server.count("", "", "refused").status, 429);
    drop(first);
    assert_eq!(status_of(second), "200");
    assert_eq!(server.count("", "", "welcome").status, 200);
}

#[test]
fn uploads_share_a_bounded_memory_which_is_given_back() {
    let server = Server::start(&["--upload-memory", "1000B"]);
    let text = "word ".repeat(120);
    let stalled = eventually("a full budget", || {
        let stalled = server.begin("Content-Length: 1000", &text);
        server.jobs();
        (server.count("", "", &text).status == 429).then_some(stalled)
    });
    drop(stalled);
    for _ in 0..5 {
        eventually("room", || (server.count("", "", &text).status == 200).then_some(()));
    }
}

#[test]
fn an_oversized_body_gets_413_before_it_is_all_sent() {
    let server = Server::start(&[]);
    assert_eq!(status_of(server.begin(&format!("Content-Length: {}", (256 << 20) + 1), "")), "413");

    let server = Server::start(&["--max-body", "16B"]);
    assert_eq!(status_of(server.send("sixteen letters.")), "200");
    assert_eq!(
        status_of(server.begin("Transfer-Encoding: chunked", "11\r\nseventeen letters\r\n")),
        "413"
    );
}

#[test]
fn a_bad_request_gets_400_and_a_reason() {
    let server = Server::start(&[]);
    let empty_gzip = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0";
    for body in [&b"fine\ncaf\xe9\n"[..], b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", empty_gzip] {
        let answer = server.count("", "", body);
        assert!(
            answer.status == 400 && !answer.body.is_empty(),
            "{} {}",
            answer.status,
            answer.body
        );
    }
    assert_eq!(server.count("?top=many", "", "text").status, 400);
    assert_eq!(server.count("", &"t".repeat(129), "text").status, 400);
    assert_eq!(server.count("", "", "text").status, 200);
}

#[test]
fn a_port_in_use_is_one_clear_message() {
    let server = Server::start(&[]);
    let output =
        command().args(["--port", server.address.rsplit(':').next().unwrap()]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1));
    assert!(message.contains("--port"), "{message}");
}

#[cfg(unix)]
#[test]
fn sigterm_lets_running_and_queued_jobs_finish() {
    let mut server = Server::start(&["--max-running", "1", "--drain", "120"]);
    let text = long_text(2);
    let running = server.send(&text);
    server.await_states(&["running"]);
    let queued = server.send("last");
    server.await_states(&["running", "queued"]);
    server.terminate();
    for (mut client, expected) in
        [(running, json!([["a", text.lines().count()]])), (queued, json!([["last", 1]]))]
    {
        let mut answer = String::new();
        client.read_to_string(&mut answer).unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 200") && answer.ends_with(&expected.to_string()),
            "{answer}"
        );
    }
    assert!(server.process.0.wait().unwrap().success());
}

#[cfg(unix)]
#[test]
fn sigterm_abandons_jobs_that_outlast_the_drain() {
    let mut server = Server::start(&["--drain", "0"]);
    let mut client = server.send(&long_text(15));
    server.await_states(&["running"]);
    server.terminate();
    assert!(server.process.0.wait().unwrap().success());
    let mut answer = String::new();
    let _ = client.read_to_string(&mut answer);
    assert!(!answer.starts_with("HTTP/1.1 200"), "{answer}");
}

#[test]
fn a_queued_count_outlives_a_kill_and_keeps_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--state", folder.path().to_str().unwrap()];
    let url = |server: &Server, key: &str| format!("http://{}/word-counts/{key}", server.address);
    let put = |url: String, text: &[u8]| agent().put(url).send(text).unwrap().status().as_u16();
    let (server, text) = (Server::start(&flags), long_text(1));
    assert_eq!(put(url(&server, "a%2Fb?top=1"), text.as_bytes()), 202);
    drop(server);
    let server = Server::start(&flags);
    let ended =
        |key| eventually("it ends", || Some(get(&url(&server, key))).filter(|it| it.status != 202));
    assert_eq!(ended("a%2Fb").json(), json!([["a", text.lines().count()]]));
    assert_eq!(put(url(&server, "a%2Fb?top=1"), text.as_bytes()), 202);
    assert_eq!(put(url(&server, "a%2Fb?top=2"), text.as_bytes()), 409);
    assert_eq!((put(url(&server, "bad"), b"caf\xe9"), ended("bad").status), (202, 400));
    assert_eq!(server.jobs()[0]["reuse"]["reused"], 0);
    assert_eq!(agent().delete(url(&server, "bad")).call().unwrap().status(), 204);
    assert_eq!((ended("bad").status, ended("other").status), (404, 404));
    assert_eq!(put(url(&Server::start(&[]), "key"), b"a"), 404);
}
