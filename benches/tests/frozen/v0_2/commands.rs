//! The examples, flags and routes that this release adds.
//!
//! Ray's flags need a cluster, so only their being known is checked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::{fs, thread};

use tempfile::TempDir;

use super::support::{Outcome, eventually};
use crate::example;

const COMMON: &str = "--threads 2 --memory 64MiB --split-size 1KiB --max-record-size 1MiB --encoding utf-8 --explain
                      --event-log events --state state --state-limit 1GiB --state-wait 300";
const RAY: &str = "--ray 127.0.0.1:1 --reserve-cpus 1 --max-workers 1 --help";
/// What `report`, `sessions` and `enrich` take, to say how their tables are written.
const DIALECT: &str = "--separator ; --decimal-mark point --no-quotes --keep-spaces --escapes everywhere --null NA
                       --null none --comment % --skip-rows 1 --short-rows --accounting --max-columns 9";

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[track_caller]
fn output(folder: &TempDir, name: &str, arguments: &str) -> String {
    assert!(example(name).args(RAY.split(' ')).output().unwrap().status.success());
    let mut command = example(name);
    command.args(COMMON.split_whitespace()).args(arguments.split_whitespace());
    let ran = command.current_dir(folder).env("NO_PROXY", "127.0.0.1").output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn the_older_examples_take_a_state_folder_and_more_flags() {
    let folder = folder_of(&[
        ("words", "b a\nThe the\n"),
        ("edges", "a b\nb a\nc a\n"),
        ("ledger.csv", "Ledger\nshop;price\nmill;$5\n%mill;9\nmill;(1.5)\nmill;NA\nmill\n"),
        ("spark.csv", "shop\n\"the \\\"old\\\"\"\n"),
    ]);
    assert_eq!(output(&folder, "word_count", "--top 1 words"), "the\t2\n");
    assert!(output(&folder, "page_rank", "--tolerance 2 --top 1 edges").starts_with("a\t0.6"));
    let report = output(&folder, "report", &format!("{DIALECT} --by shop --sum price ledger.csv"));
    assert_eq!(report, "key,count,sum\nmill,4,3.5\n");
    let report = output(&folder, "report", "--escapes in-quotes --by shop spark.csv");
    assert_eq!(report, "key,count\n\"the \"\"old\"\"\",1\n");
    for (format, extension) in [("gzip", "gz"), ("zstd", "zst")] {
        output(&folder, "sort_lines", &format!("--compress {format} --no-sync --output {format} words"));
        assert!(folder.path().join(format!("{format}/part-00000.txt.{extension}")).is_file());
        assert_eq!(output(&folder, "word_count", &format!("--top 1 {format}")), "the\t2\n");
    }
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn sessions_are_counted_for_each_user() {
    let folder = folder_of(&[("visits.csv", "Visits\nuser;time\nbo;5\nada;100\nada;0\nada;60\nada;161\n")]);
    let sessions = output(&folder, "sessions", &format!("{DIALECT} --gap 60 visits.csv"));
    assert_eq!(sessions, "user,sessions,events\nada,2,4\nbo,1,1\n");
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn tpch_answers_six_queries() {
    let orders = "o_orderkey,o_custkey,o_orderdate,o_totalprice,o_shippriority,o_comment\n1,1,1994-06-01,500,0,plain\n";
    let items = "l_orderkey,l_suppkey,l_quantity,l_extendedprice,l_discount,l_tax,l_returnflag,l_linestatus,\
                 l_shipdate\n\
                 1,1,10,100,0.06,0,R,F,1994-07-01\n\
                 1,1,300,200,0,0,R,F,1995-04-01\n";
    let folder = folder_of(&[
        ("region.csv", "r_regionkey,r_name\n2,ASIA\n"),
        ("nation.csv", "n_nationkey,n_name,n_regionkey\n8,INDIA,2\n"),
        ("supplier.csv", "s_suppkey,s_nationkey\n1,8\n"),
        ("customer.csv", "c_custkey,c_name,c_nationkey,c_mktsegment\n1,Ada,8,BUILDING\n"),
        ("orders.csv", orders),
        ("lineitem.csv", items),
    ]);
    let summary = "l_returnflag,l_linestatus,sum_qty,sum_base_price,sum_disc_price,sum_charge,avg_qty,avg_price,\
                   avg_disc,count_order R,F,310,300,294,294,155,150,0.03,2";
    let answers = [
        (1, summary),
        (3, "l_orderkey,revenue,o_orderdate,o_shippriority 1,200,1994-06-01,0"),
        (5, "n_name,revenue INDIA,294"),
        (6, "revenue 6"),
        (13, "c_count,custdist 1,1"),
        (18, "c_name,c_custkey,o_orderkey,o_orderdate,o_totalprice,sum(l_quantity) Ada,1,1,1994-06-01,500,310"),
    ];
    // A number may be written with any zeros after it.
    let cells = |table: &str| -> Vec<Result<f64, String>> {
        table.trim().split([',', ' ', '\n']).map(|cell| cell.parse().map_err(|_| cell.to_owned())).collect()
    };
    for (query, answer) in answers {
        assert_eq!(cells(&output(&folder, "tpch", &format!("--query {query} ."))), cells(answer));
    }
}

/// Answers each request with its own path.
fn echo(mut socket: TcpStream) -> io::Result<()> {
    let head: Vec<String> =
        BufReader::new(&socket).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let body = format!("asked for {}", head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default());
    write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn enrich_saves_an_answer_for_each_row() -> Outcome {
    let (folder, service) = (folder_of(&[("ids.csv", "Users\nid\nada\nbo\n")]), TcpListener::bind("127.0.0.1:0")?);
    let url = format!("http://{}/users", service.local_addr()?);
    thread::spawn(move || service.incoming().flatten().for_each(|socket| drop(echo(socket))));
    let calls = "--concurrency 1 --per-second 1000 --attempts 3 --timeout 300";
    output(&folder, "enrich", &format!("{DIALECT} {calls} --url {url} --database users.db ids.csv"));
    // SQLite keeps short texts as they are.
    let database = fs::read(folder.path().join("users.db"))?;
    let database = String::from_utf8_lossy(&database);
    assert!(["answers", "asked for /users/ada", "asked for /users/bo"].iter().all(|text| database.contains(text)));
    Ok(())
}

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(state: &Path) -> Self {
        let mut command = example("server");
        command.args("--port 0 --threads 2 --memory 64MiB --state-limit 1GiB --state-wait 300 --state".split(' '));
        let mut process = command.arg(state).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let address = lines.find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned())).unwrap();
        Self { process, address }
    }

    fn ask(&self, request: &str, body: &str) -> (u16, String) {
        let (mut socket, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let headers = format!("Host: test\r\nX-Tenant: acme\r\nConnection: close\r\nContent-Length: {}", body.len());
        socket.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
#[ignore = "needs the examples, which `cargo test --workspace --no-run` builds"]
fn the_server_keeps_a_job_under_its_key_through_a_kill() -> Outcome {
    let state = tempfile::tempdir()?;
    let server = Server::start(state.path());
    let put = |text| server.ask("PUT /word-counts/poem?top=1", text).0;
    assert_eq!([put("the cat, the hat"), put("the cat, the hat"), put("another")], [202, 202, 409]);
    drop(server);

    let server = Server::start(state.path());
    let counts = eventually(|| Some(server.ask("GET /word-counts/poem", "")).filter(|(status, _)| *status != 202));
    assert_eq!(counts, (200, r#"[["the",2]]"#.to_owned()));
    let statuses = ["DELETE", "GET", "DELETE"].map(|method| server.ask(&format!("{method} /word-counts/poem"), "").0);
    assert_eq!(statuses, [204, 404, 404]);
    Ok(())
}
