//! `enrich`, against a service on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use rusqlite::Connection;

use crate::Folder;

/// Answers with the path that it was asked for. The first request for `flaky` gets a 503, the second
/// a 429. `gone` always gets a 404, and `down` a 500.
pub struct Service {
    pub url: String,
    requests: Arc<Mutex<BTreeMap<String, usize>>>,
}

impl Service {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let counted = Arc::clone(&requests);
        thread::spawn(move || listener.incoming().flatten().for_each(|it| answer(it, &counted)));
        Self { url, requests }
    }

    pub fn requests(&self, path: &str) -> usize {
        self.requests.lock().unwrap().get(path).copied().unwrap_or(0)
    }
}

fn answer(mut client: TcpStream, requests: &Mutex<BTreeMap<String, usize>>) {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let count = *requests.lock().unwrap().entry(path.into()).and_modify(|n| *n += 1).or_insert(1);
    let status = match (path, count) {
        ("/flaky", 1) => 503,
        ("/flaky", 2) => 429,
        ("/gone", _) => 404,
        ("/down", _) => 500,
        _ => 200,
    };
    let headers = format!("Content-Length: {}\r\nConnection: close", path.len());
    // A job that has failed hangs up.
    let _ = write!(client, "HTTP/1.1 {status} \r\n{headers}\r\n\r\n{path}");
}

pub fn rows(folder: &Folder) -> Vec<(String, String)> {
    let database = Connection::open(folder.0.path().join("a.db")).unwrap();
    let mut select = database.prepare("SELECT id, answer FROM answers ORDER BY rowid").unwrap();
    select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

#[test]
fn ids_stay_text_in_the_path_and_in_the_table() {
    let csv = "name,id\r\nx,007\r\nx,flaky\r\nx,a/../b?c#d %41\r\nx,\"é');\n--\"\r\nx,007\r\n";
    let folder = Folder::with(&[("a.csv", csv.as_bytes()), ("b.jsonl", b"{\"id\": 12}\n")]);
    let service = Service::start();
    folder.output(&format!("enrich --url {}/ --split-size 9 --database a.db a.csv", service.url));
    folder.output(&format!("enrich --url {}/v1?key=k --database a.db b.jsonl", service.url));
    let expected = [
        ("007", "/007"),
        ("flaky", "/flaky"),
        ("a/../b?c#d %41", "/a%2F..%2Fb%3Fc%23d%20%2541"),
        ("é');\n--", "/%C3%A9%27%29%3B%0A--"),
        ("007", "/007"),
        ("12", "/v1/12?key=k"),
    ];
    assert_eq!(rows(&folder), expected.map(|(id, answer)| (id.into(), answer.into())));
    assert_eq!((service.requests("/flaky"), service.requests("/007")), (3, 2));
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 3);
}

#[test]
fn the_table_stays_as_it_was_if_any_row_fails() {
    let (folder, service) = (Folder::with(&[("a.csv", b"id\nfirst\n")]), Service::start());
    let line =
        format!("enrich --url {} --attempts 2 --split-size 64 --database a.db a.csv", service.url);
    folder.output(&line);
    let good: String = (0..100).map(|id| format!("{id}\n")).collect();
    for (bad, naming) in
        [("gone", ["404", "gone"]), ("down", ["500", "2 times"]), ("..", ["a.csv", "line 102"])]
    {
        fs::write(folder.0.path().join("a.csv"), format!("id\n{good}{bad}\n")).unwrap();
        folder.assert_refuses(&line, &naming);
        assert_eq!((rows(&folder).len(), fs::read_dir(&folder.0).unwrap().count()), (1, 2));
    }
    assert_eq!((service.requests("/gone"), service.requests("/down")), (1, 2));
}

#[test]
fn a_file_that_is_no_database_is_refused_before_any_request() {
    let (folder, service) = (Folder::with(&[("a.csv", b"id\nfirst\n")]), Service::start());
    let line = format!("enrich --url {} --database a.csv a.csv", service.url);
    folder.assert_refuses(&line, &["a.csv", "not a database"]);
    assert_eq!(service.requests("/first"), 0);
}
