//! How Tindra behaves inside a server, against `web::block`.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use actix_web::rt::{System, time::sleep};
use actix_web::{App, HttpServer, web};
use anyhow::{Result, ensure};
use tindra::{Action, Engine, JobHandle, PoolOptions};
use tindra_benches::{churn, mix, quantile};

use crate::measure::{Row, interleave};

const BIG_JOBS: usize = 6;
/// Records of a job that takes an idle thread about 1 ms, and a third of that.
const SMALL_JOB: u64 = 300_000;
const TINY_JOB: u64 = 100_000;
/// Records of a big job that take a thread about 20 ms, and several seconds.
const SHORT_TASK: u64 = 100_000;
const LONG_TASK: u64 = 20_000_000;
/// Between small jobs. With the short pause they ask for about a seventh of the CPU, their fair share.
const PAUSE: Duration = Duration::from_millis(20);
const SHORT_PAUSE: Duration = Duration::from_millis(5);

fn big_record(n: u64) -> u64 {
    churn(n, 50) >> 32
}

/// A job that outlasts any measurement.
fn big_job(engine: &Engine, task_records: u64) -> Action<u64> {
    engine.range(0..20_000 * task_records, 20_000).map(big_record).sum()
}

/// Six big jobs on one side or the other, until this is dropped.
enum Load {
    Ours(#[expect(dead_code, reason = "dropping them cancels the jobs")] Vec<JobHandle<u64>>),
    Theirs(Arc<AtomicBool>),
}

impl Load {
    fn ours(engine: &Engine, task_records: u64, one_pool: bool) -> Result<Self> {
        let pool = |job| if one_pool { "default".into() } else { format!("big-{job}") };
        Ok(Self::Ours(
            (0..BIG_JOBS)
                .map(|job| big_job(engine, task_records).pool(pool(job)).submit())
                .collect::<Result<_, _>>()?,
        ))
    }

    fn theirs() -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        for stop in vec![Arc::clone(&stop); BIG_JOBS] {
            actix_web::rt::spawn(web::block(move || {
                (0..).take_while(|_| !stop.load(Relaxed)).map(big_record).map(black_box).count()
            }));
        }
        Self::Theirs(stop)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let Self::Theirs(stop) = self {
            stop.store(true, Relaxed);
        }
    }
}

/// Takes samples under each side's load in turn. Returns a row for the median, and one for the 99th percentile.
async fn under_load(
    pause: Duration,
    ours: impl Fn() -> Result<Load>,
    mut sample: impl AsyncFnMut(bool) -> Result<Duration>,
) -> Result<[Row; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for side in [0, 1].repeat(4) {
        let _load = if side == 0 { ours()? } else { Load::theirs() };
        sleep(Duration::from_millis(200)).await;
        for _ in 0..75 {
            times[side].push(sample(side == 0).await?);
            sleep(pause).await;
        }
    }
    let row = |suffix, share| Row {
        suffix,
        ..Row::new("web_block", times.clone().map(|times| quantile(times, share)))
    };
    Ok([row("", 0.5), row("_p99", 0.99)])
}

fn small_beside(
    records: u64,
    pause: Duration,
    task_records: u64,
    one_pool: bool,
) -> Result<Vec<Row>> {
    let (engine, pair) = (Engine::new()?, |n| (mix(n) % 1000, n));
    let in_one_thread = move || {
        let mut sums = hashbrown::HashMap::<u64, u64, foldhash::fast::FixedState>::default();
        (0..records).map(pair).for_each(|(key, n)| *sums.entry(key).or_default() += n);
        sums.into_iter().collect::<Vec<_>>()
    };
    let mut expected = in_one_thread();
    expected.sort_unstable();
    let sample = async |is_ours| {
        let start = Instant::now();
        let mut sums = match is_ours {
            true => {
                engine
                    .range(0..records, engine.parallelism())
                    .map(pair)
                    .reduce_by_key(|a, b| a + b)
                    .collect()
                    .await?
            }
            false => web::block(in_one_thread).await?,
        };
        let time = start.elapsed();
        sums.sort_unstable();
        ensure!(sums == expected, "the small job's results differ");
        Ok(time)
    };
    Ok(System::new()
        .block_on(under_load(pause, || Load::ours(&engine, task_records, one_pool), sample))?
        .into())
}

pub fn small_beside_big() -> Result<Vec<Row>> {
    small_beside(SMALL_JOB, PAUSE, SHORT_TASK, false)
}

pub fn tiny_beside_big() -> Result<Vec<Row>> {
    small_beside(TINY_JOB, PAUSE, SHORT_TASK, false)
}

pub fn stream_beside_big() -> Result<Vec<Row>> {
    small_beside(SMALL_JOB, SHORT_PAUSE, SHORT_TASK, false)
}

pub fn small_beside_long_tasks() -> Result<Vec<Row>> {
    small_beside(SMALL_JOB, PAUSE, LONG_TASK, false)
}

pub fn small_in_one_pool() -> Result<Vec<Row>> {
    small_beside(SMALL_JOB, PAUSE, LONG_TASK, true)
}

pub fn endpoint_p99() -> Result<Vec<Row>> {
    fn ping(address: SocketAddr) -> Result<Duration> {
        let (start, mut answer) = (Instant::now(), String::new());
        let mut socket = TcpStream::connect(address)?;
        socket.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        socket.read_to_string(&mut answer)?;
        ensure!(answer.ends_with("pong"), "the endpoint answered {answer:?}");
        Ok(start.elapsed())
    }
    let engine = Engine::new()?;
    System::new().block_on(async {
        let server = HttpServer::new(|| App::new().route("/", web::get().to(async || "pong")))
            .disable_signals()
            .bind("127.0.0.1:0")?;
        let (address, server) = (server.addrs()[0], server.run());
        let control = server.handle();
        actix_web::rt::spawn(server);
        let [_, p99] = under_load(
            SHORT_PAUSE,
            || Load::ours(&engine, SHORT_TASK, false),
            async |_| ping(address),
        )
        .await?;
        control.stop(false).await;
        Ok(vec![Row { suffix: "", ..p99 }])
    })
}

pub fn lone_big_job() -> Result<Vec<Row>> {
    let (lending, keeping) = (Engine::new()?, Engine::builder().lending(false).build()?);
    let run =
        |engine: &Engine| Ok(engine.range(0..16 * SHORT_TASK, 16).map(big_record).sum().wait()?);
    interleave("no_lending", 11, || run(&lending), || run(&keeping))
}

/// The work done by a pool of weight 3, over three times that of a pool of weight 1. Best at 1.
pub fn pool_weights() -> Result<Vec<Row>> {
    let engine = Engine::builder()
        .pools(|name| PoolOptions::new().weight(if name == "heavy" { 3 } else { 1 }))
        .build()?;
    let start = |pool| {
        let done = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&done);
        let work = move |n| counter.fetch_add(1, Relaxed) ^ churn(n, 5000);
        engine.range(0..u64::MAX, 64).map(work).max().pool(pool).submit().map(|job| (job, done))
    };
    let jobs = [start("light")?, start("heavy")?];
    thread::sleep(Duration::from_secs(3));
    let [light, heavy] = jobs.each_ref().map(|(_, done)| done.load(Relaxed));
    Ok(vec![Row::new("ideal", [Duration::from_micros(3 * light), Duration::from_micros(heavy)])])
}

/// From `cancel` until every task has left its loop, at worst, against a limit of 10 ms.
pub fn cancel_delay() -> Result<Vec<Row>> {
    /// Dropped with the job's closures, which is once its last task has returned.
    struct Farewell(std::sync::mpsc::Sender<Instant>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            let _ = self.0.send(Instant::now());
        }
    }
    let engine = Engine::new()?;
    let mut worst = Duration::ZERO;
    for round in 0..30 {
        let (sender, stopped) = std::sync::mpsc::channel();
        let farewell = Farewell(sender);
        let keep = move |_: &u64| black_box(&farewell) as *const Farewell as usize == 1;
        // In a narrow loop, and at various points of a sort.
        let job = match round % 2 {
            0 => engine.range(0..u64::MAX, 8).map(big_record).filter(keep).count(),
            _ => engine.range(0..6_000_000, 8).map(mix).sort().filter(keep).count(),
        };
        let job = job.submit()?;
        thread::sleep(Duration::from_millis(5 + 3 * round));
        let start = Instant::now();
        drop(job);
        worst = worst.max(stopped.recv()?.saturating_duration_since(start));
    }
    Ok(vec![Row::new("limit", [worst, Duration::from_millis(10)])])
}
