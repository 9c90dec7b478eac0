//! The scheduler's backend for a cluster.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use tindra_lineage::{
    CodeId, DatasetId, Failure, FailureKind, JobId, RunId, ShuffleId, TaskId, WorkerId,
};
use tindra_scheduler_actor::Inbox;
use tindra_scheduler_actor::backend::{
    Assignment, Backend, Command, GaugeReading, Launch, Phase, Report, RunNews, StageAttempt,
    Stored, TaskOutcome, WorkerLoss, WorkerSpec,
};
use tindra_store::codec;

use super::directory::Directory;
use super::leases::Leases;
use super::wire::{self, Attachment, AttemptId, ToDriver, ToWorker, Welcome};
use super::{Endpoint, EndpointId, LeaseRequest};
use crate::transport::{Address, Cluster, ClusterEvent, Member};
use crate::{Executor, ReportSink, Vitals, Worker, catch_panic};

/// A round trip through a cluster takes a few milliseconds.
pub(super) const BATCH_TIME: Duration = Duration::from_millis(50);

/// Sends the scheduler's commands to workers, and their reports back.
pub struct Driver {
    executor: Arc<Executor>,
    inbox: Inbox,
    /// Takes the news of runs, once their attachments are delivered.
    sink: Arc<dyn ReportSink>,
    cluster: OnceLock<(Arc<dyn Cluster>, Welcome)>,
    endpoints: DashMap<EndpointId, Weak<dyn Endpoint>>,
    /// For each piece of code, the plan call that builds it.
    plans: DashMap<CodeId, EndpointId>,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Workers that joined before the cluster was connected.
    early: Vec<(WorkerId, Member)>,
    workers: HashMap<WorkerId, Told>,
    /// Where each worker's map outputs are, until it is removed.
    stores: HashMap<WorkerId, Address>,
    introductions: HashMap<AttemptId, Introduction>,
    runs: HashMap<RunId, Arc<Launch>>,
    directory: Directory,
    switches: HashMap<DatasetId, bool>,
    leases: Leases,
    /// What each live worker last said of itself.
    vitals: HashMap<WorkerId, Vitals>,
    /// What the lost ones had evicted.
    past_evictions: u64,
}

/// The attempts that a worker knows.
type Told = HashMap<AttemptId, KnownAttempt>;

struct KnownAttempt {
    attempt: Weak<StageAttempt>,
    job: JobId,
}

/// What tells a worker of an attempt. All the workers get it alike.
struct Introduction {
    attempt: Weak<StageAttempt>,
    message: Bytes,
}

impl Driver {
    /// Makes a driver that has no cluster yet.
    pub fn new(executor: Arc<Executor>, inbox: Inbox, sink: Arc<dyn ReportSink>) -> Arc<Self> {
        Arc::new(Self {
            executor,
            inbox,
            sink,
            cluster: OnceLock::new(),
            endpoints: DashMap::new(),
            plans: DashMap::new(),
            started: Instant::now(),
            state: Mutex::default(),
        })
    }

    /// The listener to connect a cluster with.
    pub fn listener(self: &Arc<Self>) -> impl Fn(ClusterEvent) + Send + Sync + use<> {
        let this = Arc::downgrade(self);
        move |event| {
            if let Some(this) = this.upgrade() {
                this.on_event(event);
            }
        }
    }

    /// The slots of the workers that joined while the cluster was being connected.
    pub fn early_slots(&self) -> usize {
        self.state.lock().early.iter().map(|(_, member)| member.slots).sum()
    }

    /// Starts using a cluster. Each worker's own slots and memory go into its `welcome`.
    pub fn attach(&self, cluster: Arc<dyn Cluster>, welcome: Welcome) {
        let mut state = self.state.lock();
        self.cluster.get_or_init(|| (cluster, welcome));
        for (worker, member) in mem::take(&mut state.early) {
            self.on_joined(&mut state, worker, member);
        }
    }

    /// Ends the workers.
    pub fn shut_down(&self) {
        self.with_cluster(|cluster| cluster.shut_down());
    }

    /// Lets workers reach `endpoint`.
    pub fn add_endpoint(&self, id: EndpointId, endpoint: Weak<dyn Endpoint>) {
        self.endpoints.insert(id, endpoint);
    }

    /// Undoes [`add_endpoint`](Self::add_endpoint), and has workers drop what they got from it.
    pub fn remove_endpoint(&self, id: EndpointId) {
        self.endpoints.remove(&id);
        self.broadcast(&self.state.lock(), &ToWorker::Forget(id));
    }

    /// Says which plan call builds `code`, or that none does any more.
    pub fn set_plan(&self, code: CodeId, call: Option<EndpointId>) {
        match call {
            Some(call) => drop(self.plans.insert(code, call)),
            None => drop(self.plans.remove(&code)),
        }
    }

    /// Switches a cache on or off on every worker; or, with `None`, forgets a dataset that is gone.
    pub fn switch_cache(&self, dataset: DatasetId, on: Option<bool>) {
        let mut state = self.state.lock();
        match on {
            Some(on) => {
                state.switches.insert(dataset, on);
                self.broadcast(&state, &ToWorker::Switch(dataset, on));
            }
            None if state.switches.remove(&dataset).is_some() => {
                self.broadcast(&state, &ToWorker::Forget(EndpointId(dataset.0)))
            }
            None => {}
        }
    }

    /// How many records a map task wrote to each bucket that has any.
    pub fn output_records(&self, shuffle: ShuffleId, task: TaskId) -> Vec<(u32, u64)> {
        self.state.lock().directory.records(shuffle, task)
    }

    /// Whether a task with this code has been launched, and has yet to report.
    pub fn is_running(&self, code: CodeId) -> bool {
        self.state.lock().runs.values().any(|launch| launch.attempt.code == code)
    }

    /// What each live worker last said of itself, and how many bytes the lost ones had evicted.
    pub fn vitals(&self) -> (Vec<(WorkerId, Vitals)>, u64) {
        let state = self.state.lock();
        (state.vitals.iter().map(|(id, it)| (*id, it.clone())).collect(), state.past_evictions)
    }

    /// Deletes a map partition's output without telling the scheduler, as a fault would.
    pub fn lose_output(&self, shuffle: ShuffleId, partition: u32) {
        let tasks = self.state.lock().directory.writers_of(shuffle, partition);
        self.send(Command::DiscardOutputs(shuffle, tasks));
    }

    fn on_event(self: &Arc<Self>, event: ClusterEvent) {
        match event {
            ClusterEvent::Joined(worker, member) => {
                self.on_joined(&mut self.state.lock(), worker, member)
            }
            ClusterEvent::Lost(worker, loss, reason) => self.on_lost(worker, loss, reason),
            ClusterEvent::Broken(reason) => self.on_broken(&reason),
            ClusterEvent::Message(worker, message) => match codec::decode_message(&message) {
                Ok(ToDriver::News(run, news, attachments)) => self.on_news(run, news, attachments),
                Ok(ToDriver::Request(number, endpoint, key)) => {
                    self.on_request(worker, number, endpoint, move |it| it.serve(key))
                }
                Ok(ToDriver::Call(number, endpoint, message)) => {
                    self.on_request(worker, number, endpoint, move |it| it.answer(&message))
                }
                Ok(ToDriver::Lease(number, request)) => self.on_lease(worker, number, request),
                Ok(ToDriver::Pulse(vitals, readings)) => self.on_pulse(worker, vitals, readings),
                Err(failure) => {
                    self.on_broken(&format!("from worker {worker}, {}", failure.message))
                }
            },
        }
    }

    fn on_lost(&self, worker: WorkerId, loss: WorkerLoss, reason: String) {
        let mut state = self.state.lock();
        state.early.retain(|(early, _)| *early != worker);
        state.workers.remove(&worker);
        state.leases.forget_worker(worker);
        state.past_evictions += state.vitals.remove(&worker).map_or(0, |it| it.memory.evicted);
        for (_, launch) in state.runs.extract_if(|_, launch| launch.worker == worker) {
            launch.gauge.turn_to(Phase::Idle);
        }
        if loss == WorkerLoss::Removed && state.stores.remove(&worker).is_some() {
            // They may name its store.
            state.introductions.clear();
            self.broadcast(&state, &ToWorker::Removed(worker));
        }
        self.inbox.report(Report::WorkerLost(worker, loss, reason));
    }

    fn on_broken(&self, reason: &str) {
        self.inbox.report(Report::Broken(Failure::new(
            FailureKind::Cluster,
            format!("the cluster is gone: {reason}"),
        )));
    }

    fn on_joined(&self, state: &mut State, id: WorkerId, member: Member) {
        let Some((_, welcome)) = self.cluster.get() else {
            return state.early.push((id, member));
        };
        let Member { host, slots, store, memory: memory_share } = member;
        self.tell(id, &ToWorker::Welcome(Welcome { slots, memory_share, ..welcome.clone() }));
        state.stores.insert(id, store);
        for (dataset, on) in &state.switches {
            self.tell(id, &ToWorker::Switch(*dataset, *on));
        }
        state.workers.insert(id, Told::new());
        let spare_threads = Worker::spare_threads(slots);
        self.inbox.report(Report::WorkerAdded(WorkerSpec {
            id,
            host,
            slots,
            spare_threads,
            batch_time: BATCH_TIME,
        }));
    }

    fn on_news(&self, run: RunId, mut news: RunNews, attachments: Vec<(TaskId, Attachment)>) {
        let Some(launch) = self.state.lock().runs.get(&run).cloned() else {
            return;
        };
        if matches!(news, RunNews::Ended(_) | RunNews::NoThread) {
            self.state.lock().runs.remove(&run);
        }
        if let RunNews::Ended(reports) = &mut news {
            for (task, attachment) in attachments {
                let position = (task.0 - launch.tasks[0].task.0) as usize;
                let delivered = catch_panic(FailureKind::Codec, || {
                    self.deliver(&launch, launch.tasks[position], attachment)
                });
                if let Err(failure) = delivered.flatten() {
                    reports[position].outcome = TaskOutcome::Failed(failure);
                }
            }
            self.sink.review(&launch, &mut news);
        }
        self.sink.report(&launch, news, Vec::new());
    }

    fn deliver(
        &self,
        launch: &Launch,
        assignment: Assignment,
        attachment: Attachment,
    ) -> Result<(), Box<Failure>> {
        let task = assignment.task;
        match attachment {
            Attachment::Result(bytes) => {
                let results =
                    self.executor.job(launch.attempt.job).and_then(|job| job.results.clone());
                results.map_or(Ok(()), |results| results.receive(assignment, bytes))
            }
            Attachment::Update(id, bytes) => {
                self.endpoint(id).map_or(Ok(()), |endpoint| endpoint.receive(task, bytes))
            }
            Attachment::Output(records) => {
                let (mut state, writes) = (self.state.lock(), launch.attempt.writes);
                let shuffle = writes.expect("only a map task has shuffle output");
                // The shuffle may have been released while a killed task finished.
                if self.executor.has_code(shuffle.code()) {
                    state.directory.add(shuffle, assignment.partition, task, records);
                } else {
                    self.with_cluster(|cluster| cluster.release(shuffle, Some(&[task])));
                }
                Ok(())
            }
        }
    }

    fn on_request(
        self: &Arc<Self>,
        worker: WorkerId,
        number: u64,
        id: EndpointId,
        ask: impl FnOnce(&dyn Endpoint) -> Result<Bytes, Box<Failure>> + Send + 'static,
    ) {
        let this = Arc::clone(self);
        let reads_files = id == EndpointId::ORIGINALS;
        let lane = if reads_files { &self.executor.originals } else { self.executor.own_chores() };
        lane.spawn(move || {
            let gone = || {
                Box::new(Failure::new(
                    FailureKind::Cluster,
                    "a worker asked for a value that the driver has dropped",
                ))
            };
            let reply =
                catch_panic(FailureKind::Codec, || ask(&*this.endpoint(id).ok_or_else(gone)?));
            this.tell(worker, &ToWorker::Reply(number, reply.flatten()));
        });
    }

    fn on_lease(&self, worker: WorkerId, number: u64, request: LeaseRequest) {
        let mut state = self.state.lock();
        // A worker that is given up for lost would never give its places back.
        if state.workers.contains_key(&worker) {
            let places = state.leases.renew(self.started.elapsed(), worker, request);
            self.tell(worker, &ToWorker::Reply(number, Ok(wire::encode(&places))));
        }
    }

    fn on_pulse(&self, worker: WorkerId, vitals: Vitals, readings: Vec<(RunId, GaugeReading)>) {
        let mut state = self.state.lock();
        if state.workers.contains_key(&worker) {
            state.vitals.insert(worker, vitals);
        }
        for (run, reading) in readings {
            if let Some(launch) = state.runs.get(&run) {
                launch.gauge.follow(reading);
            }
        }
    }

    fn endpoint(&self, id: EndpointId) -> Option<Arc<dyn Endpoint>> {
        self.endpoints.get(&id)?.upgrade()
    }

    fn launch(&self, state: &mut State, launch: Arc<Launch>) {
        let (worker, attempt) = (launch.worker, &launch.attempt);
        // The scheduler has yet to hear that this worker is lost.
        let Some(told) = state.workers.get_mut(&worker) else {
            return;
        };
        let id = (attempt.stage, attempt.number);
        let known = KnownAttempt { attempt: Arc::downgrade(attempt), job: attempt.job };
        if told.insert(id, known).is_none() {
            self.retire_attempts(worker, told);
            let introduction = self.introduction(state, attempt);
            self.with_cluster(|cluster| cluster.send(worker, introduction));
        }
        self.tell(worker, &ToWorker::Launch(launch.run, id, launch.tasks.clone()));
        // Until its worker says otherwise.
        launch.gauge.turn_to(Phase::Running);
        state.runs.insert(launch.run, launch);
    }

    /// It names every map output that the attempt reads, so it is encoded only once.
    fn introduction(&self, state: &mut State, attempt: &Arc<StageAttempt>) -> Bytes {
        let id = (attempt.stage, attempt.number);
        if let Some(Introduction { message, .. }) = state.introductions.get(&id) {
            return message.clone();
        }
        state.introductions.retain(|_, kept| kept.attempt.strong_count() > 0);
        let outputs = attempt.inputs.iter().flat_map(|inputs| inputs.stored());
        let writers: BTreeSet<_> = outputs.map(|(_, output)| output.worker).collect();
        let store_of = |writer| Some((writer, state.stores.get(&writer)?.clone()));
        let message = wire::encode(&ToWorker::Attempt {
            attempt: Arc::clone(attempt),
            plan: self.plans.get(&attempt.code).map(|call| *call),
            limits: self.executor.job_limits(attempt.job),
            stores: writers.into_iter().filter_map(store_of).collect(),
        });
        let kept = Introduction { attempt: Arc::downgrade(attempt), message: message.clone() };
        state.introductions.insert(id, kept);
        message
    }

    fn retire_attempts(&self, worker: WorkerId, told: &mut Told) {
        let over = told.extract_if(|_, known| known.attempt.strong_count() == 0);
        let (attempts, jobs): (Vec<_>, Vec<_>) = over.map(|(id, known)| (id, known.job)).unzip();
        if !attempts.is_empty() {
            let ended =
                jobs.into_iter().filter(|job| told.values().all(|live| live.job != *job)).collect();
            self.tell(worker, &ToWorker::Retire(attempts, ended));
        }
    }

    fn tell(&self, worker: WorkerId, message: &ToWorker) {
        self.with_cluster(|cluster| cluster.send(worker, wire::encode(message)));
    }

    fn broadcast(&self, state: &State, message: &ToWorker) {
        let message: Bytes = wire::encode(message);
        self.with_cluster(|cluster| {
            state.workers.keys().for_each(|worker| cluster.send(*worker, message.clone()))
        });
    }

    fn with_cluster(&self, call: impl FnOnce(&dyn Cluster)) {
        if let Some((cluster, _)) = self.cluster.get() {
            call(&**cluster);
        }
    }
}

impl Backend for Driver {
    fn send(&self, command: Command) {
        let mut state = self.state.lock();
        let doomed = match &command {
            Command::Launch(launch) => return self.launch(&mut state, Arc::clone(launch)),
            Command::Signal(worker, ..) | Command::AnswerCommit(worker, ..) => {
                return self.tell(*worker, &ToWorker::Command(command));
            }
            Command::DiscardOutputs(shuffle, tasks) => Some((*shuffle, Some(&tasks[..]))),
            Command::Release(Stored::Shuffle(shuffle)) => Some((*shuffle, None)),
            Command::Release(Stored::Cache(_)) => None,
        };
        if let Some((shuffle, tasks)) = doomed {
            state.directory.remove(shuffle, tasks);
            self.with_cluster(|cluster| cluster.release(shuffle, tasks));
        }
        self.broadcast(&state, &ToWorker::Command(command));
    }
}
