//! The real schedulers and driver against a thousand simulated workers, which only answer messages.

#[path = "../../../scheduler-actor/tests/scheduling/graph.rs"]
#[expect(dead_code, reason = "the scheduler's tests use the rest")]
mod graph;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::{env, iter};

use bytes::Bytes;
use peak_alloc::PeakAlloc;
use tindra_lineage::{Dependency, JobId, ShuffleId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::{Launch, Report, RunNews, TaskMetrics, TaskReport};
use tindra_scheduler_actor::{
    Clock, Event, Inbox, Notice, Observer, Scheduler, Settings, Submission, Time,
};
use tindra_store::{StoreConfig, codec};
use tindra_waiter::{Delivery, JobFuture};

use self::graph::{Graph, job};
use super::wire::{self, Attachment, BucketRecords, ToDriver, ToWorker};
use super::{Driver, Welcome};
use crate::transport::{Address, Cluster, ClusterEvent, Member, MemoryShare};
use crate::{DEFAULT_STACK_SIZE, Executor, ReportSink, Task, TaskCode};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const WORKERS: u64 = 1000;
const SIDE: usize = 10_000;
/// Each map task writes 160 MB, and so the shuffle has 1.6 TB.
const RECORDS_PER_BUCKET: u64 = 1000;
const RECORD_BYTES: u64 = 16;

/// What the driver asks of its cluster. Without a worker, it is for all of them.
type Order = (Option<WorkerId>, Bytes);

struct Wires(mpsc::Sender<Order>);

impl Cluster for Wires {
    fn send(&self, worker: WorkerId, message: Bytes) {
        _ = self.0.send((Some(worker), message));
    }

    fn release(&self, _: ShuffleId, _: Option<&[TaskId]>) {
        _ = self.0.send((None, Bytes::new()));
    }

    fn shut_down(&self) {}
}

struct ToScheduler(Inbox);

impl ReportSink for ToScheduler {
    fn report(&self, launch: &Launch, news: RunNews, _: Vec<(TaskId, Attachment)>) {
        self.0.report(Report::Run(launch.run, news));
    }
}

struct Nothing;

impl Observer for Nothing {
    fn notice(&self, _: Time, _: Notice) {}
}

impl TaskCode for Nothing {
    fn run(&self, _: &Task) {}
}

/// All that has crossed the cluster, in either direction.
#[derive(Default)]
struct Traffic {
    messages: usize,
    bytes: usize,
}

impl Traffic {
    fn add(&mut self, message: &Bytes) {
        self.messages += 1;
        self.bytes += message.len();
    }
}

/// Answers as the workers would, until every reduce task has run.
fn play_workers(orders: &mpsc::Receiver<Order>, tell: impl Fn(ClusterEvent)) -> Traffic {
    let counts =
        BucketRecords::new((0..SIDE as u32).zip(iter::repeat(RECORDS_PER_BUCKET)).collect());
    let (mut traffic, mut reduced, mut writes) = (Traffic::default(), 0, HashMap::new());
    let mut last_introduction = Bytes::new();
    while reduced < SIDE {
        let (worker, message) = orders.recv().unwrap();
        traffic.add(&message);
        let Some(worker) = worker.filter(|_| message != last_introduction) else { continue };
        match codec::decode_message(&message).unwrap() {
            ToWorker::Attempt { attempt, stores, .. } => {
                let is_map = attempt.writes.is_some();
                assert_eq!(stores.len() as u64, if is_map { 0 } else { WORKERS });
                writes.insert(attempt.stage, is_map);
                last_introduction = message;
            }
            ToWorker::Launch(run, (stage, _), tasks) => {
                let records = if writes[&stage] { SIDE as u64 * RECORDS_PER_BUCKET } else { 0 };
                let metrics = TaskMetrics {
                    shuffle_records_written: records,
                    shuffle_bytes_written: records * RECORD_BYTES,
                    ..TaskMetrics::default()
                };
                let report = TaskReport { nanos: 1 << 30, metrics, ..TaskReport::default() };
                let written = tasks.iter().filter(|_| records > 0);
                let outputs = written.map(|it| (it.task, Attachment::Output(counts.clone())));
                let news = RunNews::Ended(vec![report; tasks.len()]);
                let answer = wire::encode(&ToDriver::News(run, news, outputs.collect()));
                traffic.add(&answer);
                tell(ClusterEvent::Message(worker, answer));
                reduced += if records == 0 { tasks.len() } else { 0 };
            }
            _ => {}
        }
    }
    traffic
}

fn start_driver(executor: &Arc<Executor>) -> (Scheduler, Arc<Driver>, mpsc::Receiver<Order>) {
    let connect = |inbox: Inbox| {
        Driver::new(Arc::clone(executor), inbox.clone(), Arc::new(ToScheduler(inbox)))
    };
    let (scheduler, driver) =
        Scheduler::start(Settings::default(), Clock::start(), Arc::new(Nothing), connect).unwrap();
    let (wires, orders) = mpsc::channel();
    let welcome = Welcome {
        slots: 0,
        memory_limit: None,
        memory_share: MemoryShare::ALL,
        stack_size: DEFAULT_STACK_SIZE,
        scratch_root: None,
        encodes_everything: false,
        parallelism: SIDE,
    };
    driver.attach(Arc::new(Wires(wires)), welcome);
    for worker in 0..WORKERS {
        // As long as an address on Ray.
        let (host, store) =
            (format!("node-{worker}").into(), Address(format!("{worker:102}").into()));
        let member = Member { host, slots: 4, store, memory: MemoryShare::ALL };
        driver.listener()(ClusterEvent::Joined(WorkerId(worker), member));
    }
    (scheduler, driver, orders)
}

#[test]
fn a_shuffle_of_ten_thousand_squared_on_a_thousand_workers_fits_ray_and_the_driver() {
    let (scratch_root, memory_limit) = (env::temp_dir(), 1 << 30);
    let config = StoreConfig { slots: 1, memory_limit, scratch_root, encodes_everything: false };
    let (executor, graph) = (Executor::new(config, DEFAULT_STACK_SIZE), Graph::default());
    let (scheduler, driver, orders) = start_driver(&executor);
    let last = graph.shuffle(&graph.source(SIDE), SIDE);
    let Dependency::Shuffle(_, shuffle) = last.dependencies()[0] else { unreachable!() };
    let code: Arc<dyn TaskCode> = Arc::new(Nothing);
    executor.add_code(shuffle.code(), Arc::downgrade(&code));

    let (outcome, completion) = JobFuture::new(JobId(0), scheduler.poster(), |_| ());
    let (spec, delivery, on_progress) = (job(0, &last), Delivery::ToCaller, Box::new(|_| ()));
    let submission = Submission { spec, delivery, completion, on_progress };
    _ = scheduler.poster().post(Event::JobSubmitted(Box::new(submission)));
    let Traffic { messages, bytes } = play_workers(&orders, driver.listener());
    pollster::block_on(outcome).unwrap();
    let first_map = driver.output_records(shuffle, TaskId(0));
    assert!(first_map.into_iter().eq((0..SIDE as u32).zip(iter::repeat(RECORDS_PER_BUCKET))));

    // At worst, Ray makes an object of every message, and the bridge holds them all at once.
    let (heap, traffic) = (HEAP.peak_usage() >> 20, bytes >> 20);
    println!("{messages} messages of {traffic} MiB in all, and a heap of {heap} MiB at most");
    assert!(messages < 500_000 && heap + traffic < 2048);
}
