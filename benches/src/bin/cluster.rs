//! Measures Tindra on Ray, start-up aside: `ray/with-cluster.sh target/release/cluster [WORKLOAD]`.

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tindra::{Action, Engine, Files, Plans};
use tindra_benches::records::{Digest, uniform_pair};
use tindra_benches::text::{Text, top_words};
use tindra_benches::timing::quantile;

const TASKS: u64 = 100_000;
const ROUNDS: usize = 21;
/// As in `compare`'s `reduce_many_keys`.
const PAIRS: u64 = 20_000_000;
const KEYS: u64 = 5_000_000;

fn empty_tasks(engine: &Engine, tasks: u64) -> Action<u64> {
    engine.range(0..tasks, tasks as usize).count()
}

fn many_keys(engine: &Engine, (): ()) -> Action<Digest> {
    let numbers = engine.range(0..PAIRS, 4 * engine.parallelism());
    let sums = numbers.map(|index| uniform_pair(index, KEYS)).reduce_by_key(|a, b| a + b);
    sums.aggregate(Digest::default(), Digest::with, Digest::merge)
}

fn timed<R>(job: impl FnOnce() -> Result<R>) -> Result<(R, Duration)> {
    let start = Instant::now();
    Ok((job()?, start.elapsed()))
}

/// Has the two engines take turns at a job, and prints the ratio of their median times.
fn compare<R: PartialEq>(
    name: &str,
    (ray, threads): (&Engine, &Engine),
    job: impl Fn(&Engine) -> Result<R>,
) -> Result<()> {
    let (mut on_ray, mut on_threads) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (remote, local) = (timed(|| job(ray))?, timed(|| job(threads))?);
        ensure!(remote.0 == local.0, "the results of {name} differ");
        on_ray.push(remote.1);
        on_threads.push(local.1);
    }
    let (on_ray, on_threads) = (quantile(on_ray, 0.5), quantile(on_threads, 0.5));
    let (ratio, slots) = (on_threads.div_duration_f64(on_ray), ray.parallelism());
    println!(
        "{name}: {ratio:.2} of the speed of {slots} threads ({on_ray:.0?} and {on_threads:.0?})"
    );
    Ok(())
}

fn main() -> Result<()> {
    let plans = Plans::new().with(empty_tasks).with(top_words).with(many_keys);
    plans.serve_if_worker();
    let address = env::var("RAY_ADDRESS").context("run this through ray/with-cluster.sh")?;
    let is_chosen = |name: &str| env::args().nth(1).is_none_or(|chosen| chosen == name);
    let ray = Engine::builder().ray(address, plans).build()?;
    let threads = Engine::builder().threads(ray.parallelism()).build()?;

    if is_chosen("empty_tasks") {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let (count, time) = timed(|| Ok(ray.plan(empty_tasks, TASKS).wait()?))?;
            ensure!(count == TASKS, "tasks went missing");
            times.push(time);
        }
        println!("empty tasks a second: {:.0}", TASKS as f64 / quantile(times, 0.5).as_secs_f64());
    }
    if is_chosen("word_count") {
        let text = Text::load()?;
        compare(&format!("word count of {}", text.name()), (&ray, &threads), |engine| {
            Ok(engine.plan(top_words, (Files::find(text.path())?, 20)).wait()?)
        })?;
    }
    if is_chosen("reduce_many_keys") {
        compare("many-key reduce", (&ray, &threads), |engine| {
            Ok(engine.plan(many_keys, ()).wait()?)
        })?;
    }
    Ok(())
}
