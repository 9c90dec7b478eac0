//! A folder that an earlier release wrote still opens, whole. Never change one of these folders, or
//! what is expected of it: add another for a new format.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;
use std::{env, fs, future};

use serde::{Deserialize, Serialize};
use tindra::durable::{StateDir, TicketState};
use tindra::services::{Attempt, Sink, Token};
use tindra::status::JobState;
use tindra::{Action, BoxError, Engine, Error, ErrorKind, Files, Plans};

use crate::scene::{engine_on, files_below, scene};
use crate::support::{eventually, kind};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/durable/format-1");

#[derive(Serialize, Deserialize)]
struct Request {
    sales: Files,
    period: Period,
    factors: HashMap<String, i64>,
}

#[derive(Serialize, Deserialize)]
enum Period {
    Month { year: u16, month: u8 },
}

#[derive(Deserialize)]
struct Sale {
    shop: String,
    amount: f64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Report {
    month: String,
    totals: BTreeMap<String, f64>,
}

/// Large enough, with `rows` in the thousands, to be stored in a file of its own.
fn request(rows: usize) -> Request {
    let text = format!("a title\nshop;amount\n{}", "Åre;1,5\nLund;2\n".repeat(rows));
    let sales = Files::from_bytes("sales.csv", text).separator(';').skip_rows(1);
    let factors = [("Åre".into(), -2), ("Lund".into(), 1)].into();
    let sales = sales.decimal_mark(tindra::files::DecimalMark::Comma);
    Request { sales, period: Period::Month { year: 2026, month: 12 }, factors }
}

fn expected(rows: f64) -> Report {
    Report {
        month: "2026-12".into(),
        totals: [("Åre".into(), -3.0 * rows), ("Lund".into(), 2.0 * rows)].into(),
    }
}

fn report(engine: &Engine, Request { sales, period, factors }: Request) -> Action<Report> {
    let Period::Month { year, month } = period;
    let scale = move |Sale { shop, amount }| (shop.clone(), amount * factors[&shop] as f64);
    let totals = engine.read_csv(sales).map(scale).reduce_by_key(|a, b| a + b).collect();
    totals.map(move |it| Report {
        month: format!("{year}-{month}"),
        totals: it.into_iter().collect(),
    })
}

/// A sink whose one commit came before the folder was written.
struct Committed;

impl Sink<u64> for Committed {
    type Writer = ();
    type Prepared = ();

    fn open(&self, _: &Attempt) -> Result<(), BoxError> {
        Ok(())
    }

    fn write(&self, (): &mut (), _: u64) -> Result<(), BoxError> {
        Ok(())
    }

    fn prepare(&self, (): ()) -> Result<(), BoxError> {
        Ok(())
    }

    fn commit(&self, _: &Token, _: Vec<()>) -> Result<(), BoxError> {
        is_writing().then_some(()).ok_or("it was committed again".into())
    }

    fn abort(&self, _: &Token) -> Result<(), BoxError> {
        Ok(())
    }
}

fn export(engine: &Engine, (files, limit): (Files, u64)) -> Action<u64> {
    engine.read_lines(files).map(move |line| limit.min(line.len() as u64)).write_to(Committed)
}

async fn half_done(engine: Engine, request: Request) -> Result<(u64, Report), Error> {
    let lines = engine.durable(export, (request.sales.clone(), 5)).await?;
    if is_writing() {
        future::pending::<()>().await;
    }
    Ok((lines, engine.durable(report, request).await?))
}

fn plans() -> Plans {
    Plans::new().queued("report", report).queued("half done", half_done).named("export", export)
}

fn is_writing() -> bool {
    env::var_os("NEW_FIXTURE").is_some()
}

#[test]
#[ignore = "writes the folder that NEW_FIXTURE names"]
fn write_a_fixture() {
    let Some(folder) = env::var_os("NEW_FIXTURE") else { return };
    let state = StateDir::new(folder).keep_for(Duration::from_secs(1 << 40)).max_running_jobs(1);
    let engine = engine_on(state, plans());
    let bad =
        Request { sales: Files::from_bytes("bad.csv", "shop,amount\nLund,x\n"), ..request(1) };
    for (key, request) in [("succeeded", request(1)), ("failed", bad)] {
        drop(engine.enqueue(key, report, request).wait().unwrap().result().wait());
    }
    engine.enqueue("suspended", half_done, request(2)).wait().unwrap();
    eventually("it has committed", || {
        engine
            .status()
            .jobs()
            .iter()
            .any(|job| job.info().action() == "write_to" && job.state() == JobState::Succeeded)
    });
    engine
        .enqueue("queued", report, request(5000))
        .timeout(Duration::from_secs(3600))
        .wait()
        .unwrap();
    engine.enqueue("cancelled", report, request(1)).wait().unwrap().cancel().wait().unwrap();
    engine.shutdown(Duration::from_secs(1)).wait();
}

#[test]
fn a_folder_of_format_1_opens_whole() {
    let (_folder, place) = scene();
    for file in files_below(Path::new(FORMAT_1)) {
        let copy = place.path("state").join(file.strip_prefix(FORMAT_1).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    let engine = place.engine(plans());
    let result = |key| engine.ticket::<Report>(key).result().wait();
    assert_eq!(result("succeeded").unwrap(), expected(1.0));
    assert_eq!(result("queued").unwrap(), expected(5000.0));
    assert_eq!(
        engine.ticket::<(u64, Report)>("suspended").result().wait().unwrap(),
        (5, expected(2.0))
    );
    assert_eq!(kind(result("cancelled")), ErrorKind::Cancelled);
    let error = result("failed").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadInput);
    assert!(error.message().contains("bad.csv") && error.message().contains("line 2"), "{error}");
    // The same argument is still known as the same.
    let again = engine.enqueue("succeeded", report, request(1)).wait().unwrap();
    assert!(matches!(again.state().wait().unwrap(), TicketState::Succeeded(_)));
    assert_eq!(kind(engine.enqueue("succeeded", report, request(2)).wait()), ErrorKind::KeyTaken);
}
