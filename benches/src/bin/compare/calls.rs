//! Calls to an HTTP service on loopback that answers in 20 ms.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use actix_web::{App, HttpServer, web};
use anyhow::{Result, ensure};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use reqwest::Client;
use tindra::Dataset;
use tindra_benches::timing::quantile;
use tokio::runtime::{Builder, Runtime};

use crate::contest::Contest;
use crate::guest::{SHORT_TASK, big_record};
use crate::row::Row;
use crate::threads;

const LATENCY: Duration = Duration::from_millis(20);
/// Each place in the limit makes this many calls, so a run takes at least two seconds.
const WAVES: usize = 100;
const TENANTS: usize = 10;

#[derive(Default)]
struct Traffic {
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

/// Runs on a thread of its own until the process ends.
#[derive(Clone)]
struct Service {
    port: u16,
    traffic: Arc<Traffic>,
}

async fn square(number: web::Path<u64>, traffic: web::Data<Traffic>) -> String {
    traffic.peak.fetch_max(traffic.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
    tokio::time::sleep(LATENCY).await;
    traffic.in_flight.fetch_sub(1, SeqCst);
    number.wrapping_mul(*number).to_string()
}

impl Service {
    fn start() -> Result<Self> {
        // Both ends of every side's connections are in this process.
        #[cfg(unix)]
        {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            let most = getrlimit(Resource::Nofile).maximum;
            setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        }
        let (sender, port) = std::sync::mpsc::channel();
        let traffic = Arc::<Traffic>::default();
        let data = web::Data::from(Arc::clone(&traffic));
        let app =
            move || App::new().app_data(data.clone()).route("/{number}", web::get().to(square));
        let serve = async move || {
            let server = HttpServer::new(app).workers(1).backlog(4096).disable_signals();
            let server = server.keep_alive(Duration::from_secs(600)).bind("127.0.0.1:0")?;
            sender.send(server.addrs()[0].port())?;
            anyhow::Ok(server.run().await?)
        };
        thread::spawn(|| actix_web::rt::System::new().block_on(serve()));
        Ok(Self { port: port.recv()?, traffic })
    }

    fn caller(&self) -> Result<Caller> {
        Ok(Caller { client: Client::builder().no_proxy().build()?, port: self.port })
    }

    /// Fails if more calls have been in flight than `limit` since this was last asked.
    fn check_peak(&self, limit: usize) -> Result<()> {
        let peak = self.traffic.peak.swap(0, SeqCst);
        ensure!(peak <= limit, "{peak} calls were in flight, and the limit is {limit}");
        Ok(())
    }
}

/// A client with connections of its own.
#[derive(Clone)]
struct Caller {
    client: Client,
    port: u16,
}

impl Caller {
    async fn ask(self, number: u64) -> Result<u64> {
        let response = self.client.get(format!("http://127.0.0.1:{}/{number}", self.port)).send();
        Ok(response.await?.error_for_status()?.text().await?.parse()?)
    }

    /// The sum of the answers for the numbers below `end`, as one would write it without Tindra.
    async fn sum(self, end: u64, in_flight: usize) -> Result<u64> {
        let answers = stream::iter(0..end).map(|n| self.clone().ask(n)).buffer_unordered(in_flight);
        answers.try_fold(0, async |sum, answer| Ok(sum + answer)).await
    }
}

pub fn async_calls() -> Result<Vec<Row>> {
    let (service, mut rows) = (Service::start()?, Vec::new());
    for (in_flight, partitions) in [(64, 1), (64, 1000), (1000, 1), (1000, 1000)] {
        let (engine, end) = (threads::engine()?, (WAVES * in_flight) as u64);
        let (calls, caller) =
            (engine.limit().concurrency(in_flight).calls().unordered(), service.caller()?);
        let answers = engine.range(0..end, partitions).try_map_async(calls, |n| caller.ask(n));
        let ours = || {
            let sum = answers.sum().wait()?;
            service.check_peak(in_flight).map(|()| sum)
        };
        let peer = |runtime: Runtime, caller: Caller| {
            move || runtime.block_on(caller.clone().sum(end, in_flight))
        };
        let one_thread = Builder::new_current_thread().enable_all().build()?;
        let contest = Contest::new(ours)
            .against("tokio", peer(Runtime::new()?, service.caller()?))
            .against("tokio_1_thread", peer(one_thread, service.caller()?));
        let suffix = format!("_{in_flight}x{partitions}");
        rows.extend(contest.run(5)?.into_iter().map(|row| row.suffixed(&suffix)));
        service.traffic.peak.store(0, SeqCst);
    }
    Ok(rows)
}

/// A CPU job beside ten tenants that share a limit of 64, against the same job alone, and against
/// it beside the same traffic from plain tokio. The calls themselves take CPU, at both ends.
pub fn beside_waiting() -> Result<Vec<Row>> {
    const IN_FLIGHT: usize = 64;
    let (service, engine, runtime) = (Service::start()?, threads::engine()?, Runtime::new()?);
    let (limit, ours, theirs) =
        (engine.limit().concurrency(IN_FLIGHT), service.caller()?, service.caller()?);
    let tenants = |answers: &Dataset<u64>| {
        let start = |tenant: usize| answers.max().pool(format!("tenant {tenant}")).submit();
        (0..TENANTS).map(start).collect::<Result<Vec<_>, _>>()
    };
    let endless = engine.range(0..u64::MAX, 1000);
    let calling = endless.clone().try_map_async(&limit, |n| ours.ask(n));
    let sleeping = endless.map_async(&limit, |n| async move {
        tokio::time::sleep(LATENCY).await;
        n
    });
    let mut sums = Vec::new();
    let mut time_cpu_job = || {
        // What has just been started or stopped settles meanwhile.
        thread::sleep(10 * LATENCY);
        let start = Instant::now();
        sums.push(engine.range(0..64 * SHORT_TASK, 16).map(big_record).sum().wait()?);
        anyhow::Ok(start.elapsed())
    };
    let [mut alone, mut beside_sleep, mut beside_calls, mut beside_plain] =
        [const { Vec::new() }; 4];
    for _ in 0..9 {
        alone.push(time_cpu_job()?);
        service.traffic.peak.store(0, SeqCst);
        for (answers, times) in [(&sleeping, &mut beside_sleep), (&calling, &mut beside_calls)] {
            let jobs = tenants(answers)?;
            times.push(time_cpu_job()?);
            ensure!(jobs.iter().all(|job| !job.is_finished()), "a tenant has failed");
            // Before they are cancelled, since the service goes on with a call that is dropped.
            service.check_peak(IN_FLIGHT)?;
        }
        let plain = runtime.spawn(theirs.clone().sum(1 << 20, IN_FLIGHT));
        beside_plain.push(time_cpu_job()?);
        plain.abort();
    }
    ensure!(sums.iter().all(|sum| *sum == sums[0]), "the results differ");
    let [alone, beside_sleep, beside_calls, beside_plain] =
        [alone, beside_sleep, beside_calls, beside_plain].map(|times| quantile(times, 0.5));
    Ok(vec![
        Row::new("alone", beside_calls, alone),
        Row::new("beside_tokio", beside_calls, beside_plain),
        Row::new("alone", beside_sleep, alone).suffixed("_timers"),
    ])
}
