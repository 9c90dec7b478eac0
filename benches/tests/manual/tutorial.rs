//! Follows `docs/tutorial.md`, with fewer files.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use reqwest::{Client, Method, StatusCode};
use tindra_benches::examples::example;

const DAYS: u64 = 5;

struct Service {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    client: Client,
    url: String,
    files_begun: u64,
}

impl Service {
    fn start(folder: &Path) -> Self {
        let mut command = example("tutorial");
        command.current_dir(folder).env("PORT", "0").stdout(Stdio::piped());
        let mut process = command.spawn().expect("`cargo test` builds the examples");
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let client = Client::builder().no_proxy().build().unwrap();
        let mut service = Self { process, output, client, url: String::new(), files_begun: 0 };
        while service.url.is_empty() {
            assert!(service.read_line(), "the service did not start");
        }
        service
    }

    fn read_line(&mut self) -> bool {
        let Some(line) = self.output.next().map(Result::unwrap) else { return false };
        match line.strip_prefix("listening on ") {
            Some(url) => self.url = url.into(),
            None => self.files_begun += 1,
        }
        true
    }

    /// Returns how many files it had begun to read.
    fn kill(mut self) -> u64 {
        self.process.kill().unwrap();
        while self.read_line() {}
        self.files_begun
    }

    async fn ask(&self, method: Method, report: &str) -> (StatusCode, String) {
        let request = self.client.request(method, format!("{}/reports/{report}", self.url));
        let response = request.send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    }

    async fn finished(&self, report: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            match self.ask(Method::GET, report).await {
                (StatusCode::OK, body) => return body,
                (StatusCode::ACCEPTED, _) if Instant::now() < deadline => {}
                other => panic!("{other:?}"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn make_day(folder: &Path, day: u64) {
    let sales: String = (0..40_000).map(|n| format!("item{},{}\n", n % 10, 100 + n % 10)).collect();
    fs::create_dir_all(folder.join("data/acme")).unwrap();
    let file = folder.join(format!("data/acme/day-{day}.csv"));
    fs::write(file, format!("product,cents\n{sales}")).unwrap();
}

fn report_of(days: u64) -> String {
    let best = [9, 8, 7].map(|item| (format!("item{item}"), days * 4000 * (100 + item)));
    serde_json::to_string(&best).unwrap()
}

#[test]
fn the_page_has_the_code_that_is_run() {
    let blocks = include_str!("../../../docs/tutorial.md").split("```rust,ignore\n").skip(1);
    let shown = Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap())).join("\n");
    let (_heading, code) = include_str!("../../examples/tutorial.rs").split_once("\n\n").unwrap();
    assert_eq!(shown, code);
}

#[tokio::test]
async fn a_killed_report_resumes_and_the_next_reads_only_the_new_file() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    (1..=DAYS).for_each(|day| make_day(folder, day));

    let mut service = Service::start(folder);
    assert_eq!(service.ask(Method::PUT, "nobody/first").await.0, StatusCode::NOT_FOUND);
    assert_eq!(service.ask(Method::PUT, "acme/first").await.0, StatusCode::ACCEPTED);
    // With two threads, the first files ended a whole file's time before the last began.
    while service.files_begun < DAYS {
        assert!(service.read_line(), "the service ended");
    }
    service.kill();

    let service = Service::start(folder);
    assert_eq!(service.finished("acme/first").await, report_of(DAYS));
    assert!(service.kill() < DAYS, "every file was read again");

    make_day(folder, DAYS + 1);
    let service = Service::start(folder);
    assert_eq!(service.ask(Method::PUT, "acme/second").await.0, StatusCode::ACCEPTED);
    assert_eq!(service.finished("acme/second").await, report_of(DAYS + 1));
    assert_eq!(service.finished("acme/first").await, report_of(DAYS));
    assert_eq!(service.kill(), 1);
}
