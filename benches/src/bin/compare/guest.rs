//! How Tindra behaves inside a server, against `web::block`.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use actix_web::rt::{System, time::sleep};
use actix_web::{App, HttpServer, web};
use anyhow::{Result, ensure};
use tindra::{Action, Engine, JobHandle};
use tindra_benches::timing::quantile;
use tindra_benches::{Table, churn, mix};

use crate::row::Row;
use crate::threads;

const BIG_JOBS: usize = 6;
/// Records of a job that takes an idle thread about 1 ms, and a third of that.
const SMALL_JOB: u64 = 300_000;
const TINY_JOB: u64 = 100_000;
/// Records of a big job that take a thread about 20 ms, and several seconds.
pub const SHORT_TASK: u64 = 100_000;
const LONG_TASK: u64 = 20_000_000;
/// Between the end of one small job and the start of the next.
const PAUSE: Duration = Duration::from_millis(20);
const SHORT_PAUSE: Duration = Duration::from_millis(5);

/// How many records the big jobs of either side have done.
static BIG_RECORDS: AtomicU64 = AtomicU64::new(0);

pub fn big_record(n: u64) -> u64 {
    churn(n, 50) >> 32
}

fn tallied_big_record(n: u64) -> u64 {
    // Seldom, so that the threads do not contend for the tally.
    const STEP: u64 = 1024;
    if n.is_multiple_of(STEP) {
        BIG_RECORDS.fetch_add(STEP, Relaxed);
    }
    big_record(n)
}

/// A job that outlasts any measurement.
fn big_job(engine: &Engine, task_records: u64) -> Action<u64> {
    engine.range(0..20_000 * task_records, 20_000).map(tallied_big_record).sum()
}

/// Big jobs on one side or the other, until this is dropped.
enum Load {
    Ours(#[expect(dead_code, reason = "dropping them cancels the jobs")] Vec<JobHandle<u64>>),
    Theirs(Arc<AtomicBool>),
}

impl Load {
    fn ours(engine: &Engine, task_records: u64, one_pool: bool) -> Result<Self> {
        let pool = |job| if one_pool { "default".into() } else { format!("big-{job}") };
        Self::in_pools(engine, task_records, (0..BIG_JOBS).map(pool))
    }

    /// A job for each of `pools`.
    fn in_pools(
        engine: &Engine,
        task_records: u64,
        pools: impl Iterator<Item = String>,
    ) -> Result<Self> {
        let submit = |pool| big_job(engine, task_records).pool(pool).submit();
        Ok(Self::Ours(pools.map(submit).collect::<Result<_, _>>()?))
    }

    fn theirs() -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        for stop in vec![Arc::clone(&stop); BIG_JOBS] {
            actix_web::rt::spawn(web::block(move || {
                (0..)
                    .take_while(|_| !stop.load(Relaxed))
                    .map(tallied_big_record)
                    .map(black_box)
                    .count()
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

/// What was seen under one side's load.
#[derive(Default)]
struct Observed {
    samples: Vec<Duration>,
    elapsed: Duration,
    big_records: u64,
}

/// What was seen under each side's load, taken in turn.
struct UnderLoad {
    ours: Observed,
    theirs: Observed,
}

impl UnderLoad {
    /// `load` and `sample` are told whether it is our turn.
    async fn observe(
        pause: Duration,
        load: impl Fn(bool) -> Result<Load>,
        mut sample: impl AsyncFnMut(bool) -> Result<Duration>,
    ) -> Result<Self> {
        let (mut ours, mut theirs) = <(Observed, Observed)>::default();
        for is_ours in [true, false].repeat(4) {
            let _load = load(is_ours)?;
            let observed = if is_ours { &mut ours } else { &mut theirs };
            sleep(Duration::from_millis(200)).await;
            let (start, records_before) = (Instant::now(), BIG_RECORDS.load(Relaxed));
            for _ in 0..75 {
                observed.samples.push(sample(is_ours).await?);
                sleep(pause).await;
            }
            observed.big_records += BIG_RECORDS.load(Relaxed) - records_before;
            observed.elapsed += start.elapsed();
        }
        Ok(Self { ours, theirs })
    }

    fn latency(&self, share: f64) -> Row {
        self.row(|observed| quantile(observed.samples.clone(), share))
    }

    /// The times are those in which the big jobs together did a million records.
    fn throughput(&self) -> Row {
        self.row(|observed| observed.elapsed.mul_f64(1e6 / observed.big_records.max(1) as f64))
    }

    fn row(&self, time: impl Fn(&Observed) -> Duration) -> Row {
        Row::new("web_block", time(&self.ours), time(&self.theirs))
    }
}

/// A two-stage reduce.
struct SmallJob {
    records: u64,
    expected: Vec<(u64, u64)>,
}

impl SmallJob {
    fn new(records: u64) -> Self {
        let mut expected = Self::in_one_thread(records);
        expected.sort_unstable();
        Self { records, expected }
    }

    fn pair(n: u64) -> (u64, u64) {
        (mix(n) % 1000, n)
    }

    fn in_one_thread(records: u64) -> Vec<(u64, u64)> {
        let mut sums = Table::<u64, u64>::default();
        (0..records).map(Self::pair).for_each(|(key, n)| *sums.entry(key).or_default() += n);
        sums.into_iter().collect()
    }

    /// Times it on `engine`, or else in `web::block`.
    async fn time(&self, engine: Option<&Engine>) -> Result<Duration> {
        let (start, records) = (Instant::now(), self.records);
        let mut sums = match engine {
            Some(engine) => {
                let pairs = engine.range(0..records, engine.parallelism()).map(Self::pair);
                pairs.reduce_by_key(|a, b| a + b).collect().await?
            }
            None => web::block(move || Self::in_one_thread(records)).await?,
        };
        let time = start.elapsed();
        sums.sort_unstable();
        ensure!(sums == self.expected, "the small job's results differ");
        Ok(time)
    }
}

fn small_beside(
    records: u64,
    pause: Duration,
    task_records: u64,
    one_pool: bool,
) -> Result<Vec<Row>> {
    let (engine, job) = (threads::engine()?, SmallJob::new(records));
    let sample = async |is_ours: bool| job.time(is_ours.then_some(&engine)).await;
    let load = |is_ours| match is_ours {
        true => Load::ours(&engine, task_records, one_pool),
        false => Ok(Load::theirs()),
    };
    let seen = System::new().block_on(UnderLoad::observe(pause, load, sample))?;
    Ok(vec![
        seen.latency(0.5),
        seen.latency(0.99).suffixed("_p99"),
        seen.throughput().suffixed("_throughput"),
    ])
}

/// Beside 100 long jobs in 50 pools, against a limit of twice its time beside six.
pub fn small_beside_crowd() -> Result<Vec<Row>> {
    let (engine, job) = (threads::engine()?, SmallJob::new(SMALL_JOB));
    let load = |is_crowd| match is_crowd {
        true => Load::in_pools(&engine, LONG_TASK, (0..100).map(|job| format!("big-{}", job % 50))),
        false => Load::ours(&engine, LONG_TASK, false),
    };
    let sample = async |_| job.time(Some(&engine)).await;
    let seen = System::new().block_on(UnderLoad::observe(PAUSE, load, sample))?;
    let against_limit = |share| Row { peer: "limit".into(), ..seen.latency(share).allowing(2.0) };
    Ok(vec![against_limit(0.5), against_limit(0.99).suffixed("_p99")])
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
    let engine = threads::engine()?;
    System::new().block_on(async {
        let server = HttpServer::new(|| App::new().route("/", web::get().to(async || "pong")))
            .disable_signals()
            .bind("127.0.0.1:0")?;
        let (address, server) = (server.addrs()[0], server.run());
        let control = server.handle();
        actix_web::rt::spawn(server);
        let load = |is_ours| match is_ours {
            true => Load::ours(&engine, SHORT_TASK, false),
            false => Ok(Load::theirs()),
        };
        let seen = UnderLoad::observe(SHORT_PAUSE, load, async |_| ping(address)).await?;
        control.stop(false).await;
        Ok(vec![seen.latency(0.99), seen.throughput().suffixed("_throughput")])
    })
}
