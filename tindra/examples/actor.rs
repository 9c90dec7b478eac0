//! An actor that runs a job, and hears of its progress and outcome as messages.
//!
//!     cargo run --release --example actor

use actix::{Actor, ActorContext, AsyncContext, Context, Handler, System};
use tindra::{Engine, JobOutcome, JobProgress};

const LIMIT: u64 = 2_000_000;

struct PrimeCounter {
    engine: Engine,
}

impl Actor for PrimeCounter {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let is_prime = |n: &u64| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        match self.engine.range(2..LIMIT, 8).filter(is_prime).count().submit() {
            Ok(job) => {
                let this = context.address();
                job.deliver_with_progress(this.clone().recipient(), this.recipient());
            }
            Err(refusal) => {
                eprintln!("{refusal}");
                context.stop();
            }
        }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        System::current().stop();
    }
}

impl Handler<JobProgress> for PrimeCounter {
    type Result = ();

    fn handle(&mut self, news: JobProgress, _: &mut Context<Self>) {
        eprintln!("{} of {} tasks", news.progress().tasks_done(), news.progress().tasks_total());
    }
}

impl Handler<JobOutcome<u64>> for PrimeCounter {
    type Result = ();

    fn handle(&mut self, outcome: JobOutcome<u64>, context: &mut Context<Self>) {
        match outcome.into_result() {
            Ok(primes) => println!("{primes} primes below {LIMIT}"),
            Err(error) => eprintln!("{error}"),
        }
        context.stop();
    }
}

fn main() -> anyhow::Result<()> {
    let (system, engine) = (System::new(), Engine::new()?);
    system.block_on(async { PrimeCounter { engine }.start() });
    Ok(system.run()?)
}
