//! Runs mixed jobs with panics, cancels and timeouts, and checks that each resolves as it should
//! and that nothing piles up: `soak [JOBS]`.

use std::time::{Duration, Instant};
use std::{fs, panic, thread};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use peak_alloc::PeakAlloc;
use tindra::{Action, Dataset, Engine, ErrorKind, JobHandle};
use tindra_benches::process;

/// Runs mixed jobs, and checks that the heap, threads and open files end where they began.
#[derive(Parser)]
struct Args {
    /// How many, after a warm-up that fills the engine's history.
    #[arg(default_value_t = 100_000)]
    jobs: u64,
}

const CALLERS: u64 = 8;
const WARM_UP_JOBS: u64 = 2000;
const PANIC: &str = "on purpose";
const BUDGET: usize = 32 << 20;
/// The history holds other jobs at the end, and tables keep their largest size.
const HEAP_SLACK: usize = 4 << 20;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

#[derive(Debug)]
struct Usage {
    heap: usize,
    resident: Option<u64>,
    threads: Option<u64>,
    open_files: Option<u64>,
}

impl Usage {
    fn now() -> Self {
        Self {
            heap: HEAP.current_usage(),
            resident: process::memory(),
            threads: process::threads(),
            open_files: process::open_files(),
        }
    }
}

fn main() -> Result<()> {
    let (Args { jobs }, report_panic) = (Args::parse(), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some(PANIC) {
            report_panic(panic);
        }
    }));
    let (scratch, without_engine) = (tempfile::tempdir()?, Usage::now());
    let engine = Engine::builder().memory_limit(BUDGET).scratch_dir(scratch.path()).build()?;

    run_jobs(&engine, WARM_UP_JOBS)?;
    let before = at_rest(&engine)?;
    let start = Instant::now();
    run_jobs(&engine, jobs)?;
    println!("{jobs} jobs resolved in {:.1?}", start.elapsed());
    let after = at_rest(&engine)?;
    println!("before: {before:?}\nafter:  {after:?}");
    let slept = process::background_cpu();
    thread::sleep(Duration::from_secs(1));
    println!(
        "idle for a second, it used {:?} of CPU",
        process::background_cpu().saturating_sub(slept)
    );

    ensure!(after.heap <= before.heap + HEAP_SLACK, "the heap has grown");
    let bound = process::memory_bound(BUDGET as u64);
    ensure!(after.resident <= Some(bound), "the process has passed its bound");
    ensure!(after.threads <= before.threads, "threads have piled up");
    ensure!(after.open_files <= before.open_files, "open files have piled up");
    drop(engine);
    wait_until("the engine's threads and files are gone", || {
        let Usage { threads, open_files, .. } = Usage::now();
        (threads, open_files) == (without_engine.threads, without_engine.open_files)
            && fs::read_dir(scratch.path()).is_ok_and(|left| left.count() == 0)
    })
}

/// Waits until the engine holds nothing, and has retired its spare threads.
fn at_rest(engine: &Engine) -> Result<Usage> {
    wait_until("the engine holds nothing", || {
        let status = engine.status();
        let memory = status.memory();
        memory.stored() + memory.working() + memory.on_disk() == 0 && status.pools().is_empty()
    })?;
    thread::sleep(Duration::from_secs(2));
    Ok(Usage::now())
}

fn wait_until(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while !holds() {
        ensure!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn run_jobs(engine: &Engine, jobs: u64) -> Result<()> {
    let shared = engine.range(0..1000, 4).repartition(3).cache();
    thread::scope(|scope| {
        let caller = |first| {
            let mut own = (first..jobs).step_by(CALLERS as usize);
            let shared = &shared;
            scope.spawn(move || own.try_for_each(|job| run_job(engine, shared, job)))
        };
        let callers: Vec<_> = (0..CALLERS).map(caller).collect();
        callers.into_iter().try_for_each(|caller| caller.join().expect("a caller does not panic"))
    })
}

fn run_job(engine: &Engine, shared: &Dataset<u64>, job: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(job);
    let (size, partitions) = (random.u64(1..2000), random.usize(1..6));
    let (pool, pause) =
        (format!("tenant-{}", random.u16(..500)), Duration::from_micros(random.u64(..500)));
    let pairs = |size| engine.range(0..size, partitions).map(|n| (n % 97, 1_u64));
    let total = |size| pairs(size).reduce_by_key(|a, b| a + b).values().sum();
    let start = |action: Action<u64>| action.pool(&pool).submit();
    let cancel_soon = |handle: JobHandle<u64>| {
        thread::sleep(pause);
        handle.cancel();
        handle
    };
    let (handle, allowed): (_, &[_]) = match random.u8(..100) {
        0..30 => (start(total(size))?, &[Ok(size)]),
        30..40 => (start(pairs(size).sort_by_key().count())?, &[Ok(size)]),
        40..50 => (start(shared.clone().map(|n| (n, 1)).join(pairs(size)).count())?, &[Ok(size)]),
        50 => {
            let spilling =
                engine.range(0..20_000, partitions).sort().count().memory_limit(64 << 10);
            (start(spilling)?, &[Ok(20_000)])
        }
        51..65 => {
            let panicking = pairs(size).group_by_key().filter(|_| panic::panic_any(PANIC)).count();
            (start(panicking)?, &[Err(ErrorKind::TaskFailed)])
        }
        65..75 => (start(total(u64::MAX).timeout(pause))?, &[Err(ErrorKind::TimedOut)]),
        75..85 => (cancel_soon(start(total(u64::MAX))?), &[Err(ErrorKind::Cancelled)]),
        85..95 => (cancel_soon(start(total(size))?), &[Ok(size), Err(ErrorKind::Cancelled)]),
        _ => return Ok(start(total(u64::MAX)).map(drop)?),
    };
    match handle.wait() {
        outcome if allowed.contains(&outcome.clone().map_err(|error| error.kind())) => Ok(()),
        outcome => {
            bail!("job {job} ended with {outcome:?}, but should have with one of {allowed:?}")
        }
    }
}
