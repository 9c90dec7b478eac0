//! Measures Tindra on Ray, start-up aside: `ray/with-cluster.sh target/release/cluster`.

use std::env;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tindra::{Action, Engine, Files, Plans};
use tindra_benches::text::{Text, top_words};
use tindra_benches::timing::quantile;

const TASKS: u64 = 100_000;
const ROUNDS: usize = 7;

fn empty_tasks(engine: &Engine, tasks: u64) -> Action<u64> {
    engine.range(0..tasks, tasks as usize).count()
}

fn main() -> Result<()> {
    let plans = Plans::new().with(empty_tasks).with(top_words);
    plans.serve_if_worker();
    let address = env::var("RAY_ADDRESS").context("run this through ray/with-cluster.sh")?;
    let ray = Engine::builder().ray(address, plans).build()?;
    let (threads, text) = (Engine::builder().threads(ray.parallelism()).build()?, Text::load()?);

    let mut times = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        let start = Instant::now();
        ensure!(ray.plan(empty_tasks, TASKS).wait()? == TASKS, "tasks went missing");
        times[0].push(start.elapsed());
        let mut tops = Vec::new();
        for (engine, times) in [&ray, &threads].into_iter().zip(&mut times[1..]) {
            let start = Instant::now();
            tops.push(engine.plan(top_words, (Files::find(text.path())?, 20)).wait()?);
            times.push(start.elapsed());
        }
        ensure!(tops[0] == tops[1], "the word counts differ");
    }
    let [tasks, on_ray, on_threads] = times.map(|times| quantile(times, 0.5));
    println!("empty tasks a second: {:.0}", TASKS as f64 / tasks.as_secs_f64());
    let (ratio, slots) = (on_threads.div_duration_f64(on_ray), ray.parallelism());
    println!(
        "word count of {}: {ratio:.2} of the speed of {slots} threads ({on_ray:.0?} and {on_threads:.0?})",
        text.name()
    );
    Ok(())
}
