//! Criterion benches of the engine's parts: `cargo bench -p tindra-benches`.

use std::convert::Infallible;
use std::panic::Location;
use std::sync::mpsc;

use criterion::{BenchmarkId, Criterion, Throughput};
use tindra::{Engine, Files};
use tindra_benches::text::{self, Text};
use tindra_eventloop::{EventLoop, Handler, Poster};
use tindra_lineage::{
    DatasetId, Dependency, Determinism, Mapping, Node, NodeSpec, ShuffleId, cut_stages,
};

const COUNT: u64 = 10_000;

/// Tells when it has received the last event of a round.
struct Countdown(mpsc::Sender<()>);

impl Handler for Countdown {
    type Event = u64;
    type Error = Infallible;

    fn on_receive(&mut self, left: u64, _: &Poster<u64>) -> Result<(), Infallible> {
        if left == 0 {
            self.0.send(()).unwrap();
        }
        Ok(())
    }
}

/// A chain in which every tenth edge is a shuffle.
fn chain() -> std::sync::Arc<Node> {
    let node = |id, dependencies| {
        let (location, determinism) = (Location::caller(), Determinism::Determinate);
        let spec = NodeSpec {
            sharing: Default::default(),
            operator: "map",
            location,
            partitions: 8,
            partitioning: None,
            dependencies,
            determinism,
        };
        Node::new(DatasetId(id), spec)
    };
    (1..COUNT).fold(node(0, Vec::new()), |parent, id| match id % 10 {
        0 => node(id, vec![Dependency::Shuffle(parent, ShuffleId(id))]),
        _ => node(id, vec![Dependency::Narrow(parent, Mapping::OneToOne)]),
    })
}

fn main() {
    let (mut criterion, engine) =
        (Criterion::default().configure_from_args(), Engine::new().unwrap());
    let tasks = |tasks| engine.range(0..tasks, tasks as usize).count().wait().unwrap();
    criterion.bench_function("job_latency", |bench| bench.iter(|| tasks(1)));

    let (sender, drained) = mpsc::channel();
    let (events, last) = (EventLoop::new("bench", Countdown(sender)), chain());
    events.start().unwrap();
    let post_all = || {
        (0..COUNT).rev().for_each(|left| events.post(left).unwrap());
        drained.recv().unwrap();
    };
    let mut group = criterion.benchmark_group("throughput");
    group.throughput(Throughput::Elements(COUNT));
    group.bench_function("event_loop", |bench| bench.iter(post_all));
    group.bench_function("stage_cutting", |bench| bench.iter(|| cut_stages(&last)));
    group.bench_function("tasks", |bench| bench.iter(|| tasks(COUNT)));

    let text = Text::load().unwrap();
    let count =
        || text::top_words(&engine, (Files::find(text.path()).unwrap(), 20)).wait().unwrap();
    group.throughput(Throughput::Bytes(text.path().metadata().unwrap().len())).sample_size(10);
    group.bench_function(BenchmarkId::new("word_count", text.name()), |bench| bench.iter(count));
    group.finish();
    criterion.final_summary();
}
