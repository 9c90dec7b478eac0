//! Events, snapshots, diagnoses and event logs, through the public API.

mod actions;
mod diagnoses;
mod event_log;
mod events;
mod limits;
mod running;
mod snapshots;

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tindra::status::{EventKind, Events, JobDetails};
use tindra::{Dataset, Engine, Pipe};

const PATIENCE: Duration = Duration::from_secs(120);

fn engine(threads: usize) -> Engine {
    Engine::builder().threads(threads).build().unwrap()
}

/// Sums in two map tasks and one reduce task.
fn sums(engine: &Engine) -> Dataset<(u64, u64)> {
    engine
        .range(0..100, 2)
        .map(|n| (n % 5, n))
        .shuffle_partitions(1)
        .reduce_by_key(|a, b| a + b)
        .boxed()
}

fn drain(events: &mut Events) -> Vec<EventKind> {
    std::iter::from_fn(|| events.try_next()).map(|event| event.kind().clone()).collect()
}

fn last_job(engine: &Engine) -> JobDetails {
    engine.job_details(engine.status().jobs().last().unwrap().info().id()).unwrap()
}

/// Takes snapshots until `probe` finds what it looks for.
#[track_caller]
fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Holds whoever calls its closure, until it is dropped.
struct Gate {
    arrivals: Receiver<()>,
    _shut: Sender<()>,
}

impl Gate {
    fn new() -> (Self, impl Fn() + Clone + Send + Sync + 'static) {
        let ((arrive, arrivals), (shut, opened)) = (mpsc::channel(), mpsc::channel());
        let opened = Arc::new(Mutex::new(opened));
        let pass = move || {
            let _ = arrive.send(());
            let _ = opened.lock().unwrap().recv();
        };
        (Self { arrivals, _shut: shut }, pass)
    }

    fn await_arrival(&self) {
        self.arrivals.recv_timeout(PATIENCE).unwrap();
    }
}

/// A `map` that only looks at each record.
trait Tap<T> {
    fn tap(self, look: impl Fn(&T) + Send + Sync + 'static) -> Dataset<T>;
}

impl<T: Send + 'static, P: Pipe<Item = T>> Tap<T> for Dataset<T, P> {
    #[track_caller]
    fn tap(self, look: impl Fn(&T) + Send + Sync + 'static) -> Dataset<T> {
        self.map(move |record| (look(&record), record).1).boxed()
    }
}
