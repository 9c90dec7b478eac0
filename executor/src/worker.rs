//! Runs the scheduler's batches of tasks on this process's threads.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use tindra_lineage::{Failure, FailureKind, RunId, TaskId};
use tindra_scheduler_actor::backend::{
    Backend, Command, Launch, Phase, RunNews, Signal, TaskOutcome, TaskReport, Work,
};
use tindra_store::Limits;
use tracing::Span;

use crate::remote::Attachment;
use crate::signal::RunSignal;
use crate::threads::Rest;
use crate::{Executor, JobScope, Task, TaskCode, ThreadPool, catch_panic, os_thread};

/// Where a worker's news goes.
pub trait ReportSink: Send + Sync {
    /// May change how a run ended, before that is reported. May run user code.
    fn review(&self, _launch: &Launch, _news: &mut RunNews) {}

    /// Takes news of a run, on that run's thread.
    fn report(&self, launch: &Launch, news: RunNews, attachments: Vec<(TaskId, Attachment)>);
}

/// The thread backend.
pub struct Worker(Arc<SharedWorker>);

struct SharedWorker {
    executor: Arc<Executor>,
    threads: ThreadPool,
    runs: DashMap<RunId, Arc<RunSignal>, RandomState>,
    sink: Arc<dyn ReportSink>,
    batch_time: Duration,
}

impl Worker {
    /// How many threads beyond its slots a worker shares among runs that have lent theirs.
    pub fn spare_threads(slots: usize) -> usize {
        3 * slots + 10
    }

    /// Makes a worker whose runs are meant to last about `batch_time`.
    pub fn new(executor: Arc<Executor>, batch_time: Duration, sink: Arc<dyn ReportSink>) -> Self {
        // The scheduler decides how many threads there are.
        let threads = ThreadPool::new("tindra-worker", executor.slots(), 0, executor.stack_size);
        Self(Arc::new(SharedWorker {
            executor,
            threads,
            runs: DashMap::default(),
            sink,
            batch_time,
        }))
    }

    /// Starts its first thread, so that it has one even if the OS later refuses more.
    pub fn start(&self) -> io::Result<()> {
        self.0.threads.start()
    }

    /// Starts a run. `prepare` goes first on its thread, and can fail it.
    pub(crate) fn launch(
        &self,
        launch: Arc<Launch>,
        prepare: impl FnOnce() -> Result<(), Box<Failure>> + Send + 'static,
    ) {
        let signal = Arc::new(RunSignal::default());
        self.0.runs.insert(launch.run, Arc::clone(&signal));
        let is_lent = self.0.runs.len() > self.0.executor.slots();
        let core = is_lent.then(|| self.0.executor.cores.choose_for(&signal)).flatten();
        let shares_core = core.is_some() && core == os_thread::current_core();
        let (shared, run, unstarted) = (Arc::clone(&self.0), launch.run, Arc::clone(&launch));
        let started = self.0.threads.try_spawn_then(core, move || {
            if shares_core {
                // It may have pushed aside the scheduler, which has other runs to see to.
                thread::yield_now();
            }
            shared.executor.cores.sit(&signal);
            // Whatever goes wrong, the run is reported. That includes a panic in a closure's destructor.
            let work = || prepare().map(|()| shared.run(&launch, Arc::clone(&signal)));
            let ran = signal.occupant.run(|| catch_panic(FailureKind::TaskFailed, work));
            let (reports, attachments) = ran
                .flatten()
                .unwrap_or_else(|failure| (ended(TaskOutcome::Failed(failure)), Vec::new()));
            shared.forget(run);
            let mut news = RunNews::Ended(reports);
            shared.sink.review(&launch, &mut news);
            move || {
                shared.sink.report(&launch, news, attachments);
                let has_free_core = shared.runs.len() < shared.executor.slots();
                if has_free_core { Rest::StayAwake } else { Rest::Sleep }
            }
        });
        if let Err(error) = started {
            tracing::warn!(%error, "could not start another thread; going on with fewer");
            self.0.forget(run);
            self.0.sink.report(&unstarted, RunNews::NoThread, Vec::new());
        }
    }

    /// Tells every run to stop.
    pub fn kill_all(&self) {
        self.0.runs.iter().for_each(|signal| signal.apply(Signal::Kill));
    }

    /// Stops every run, and waits until `deadline` for the threads to end.
    pub fn shut_down(&self, deadline: Instant) {
        self.kill_all();
        self.0.threads.shut_down(deadline);
    }
}

impl Backend for Worker {
    fn send(&self, command: Command) {
        let signal_of = |run| self.0.runs.get(&run).map(|signal| Arc::clone(&signal));
        match command {
            Command::Launch(launch) => self.launch(launch, || Ok(())),
            Command::Signal(_, run, signal) => {
                if let Some(run) = signal_of(run) {
                    self.0.signal(&run, signal);
                }
                if signal == Signal::Demote {
                    // It no longer counts as holding a core.
                    self.0.forget(run);
                }
            }
            Command::AnswerCommit(_, run, granted) => {
                if let Some(run) = signal_of(run) {
                    run.answer_commit(granted);
                }
            }
            Command::Release(stored) => self.0.executor.release(stored),
            Command::DiscardOutputs(shuffle, tasks) => {
                self.0.executor.discard_outputs(shuffle, tasks)
            }
        }
    }
}

impl SharedWorker {
    fn signal(&self, run: &Arc<RunSignal>, signal: Signal) {
        if signal == Signal::Resume {
            run.steer(|| self.executor.cores.choose_for(run));
        }
        run.apply(signal);
        if matches!(signal, Signal::Kill | Signal::Demote) {
            self.executor.computing.revoke_claims(run);
        }
    }

    fn forget(&self, run: RunId) {
        if let Some((_, signal)) = self.runs.remove(&run) {
            self.executor.cores.leave(&signal);
        }
    }

    fn run(
        &self,
        launch: &Arc<Launch>,
        signal: Arc<RunSignal>,
    ) -> (Vec<TaskReport>, Vec<(TaskId, Attachment)>) {
        let _busy = self.executor.store().busy();
        let attempt = &launch.attempt;
        // The code goes with the last job that needs it, whose cancellation is on its way.
        let Some(code) = self.executor.code(attempt.code) else {
            return (ended(TaskOutcome::Killed), Vec::new());
        };
        // A shared stage can outlive the job that started it.
        let orphan = || {
            JobScope::new(
                self.executor.store().job_account(&attempt.pool, Limits::default()),
                Limits::default(),
                None,
                Span::none(),
            )
        };
        let job = self.executor.job(attempt.job).unwrap_or_else(orphan);
        let subscriber = job.subscriber();
        let _subscribed = subscriber.as_ref().map(tracing::dispatcher::set_default);
        let stage_span = subscriber.map(|_| job.stage_span(attempt));
        let task = Task::new(
            Arc::clone(&self.executor),
            Arc::clone(launch),
            job,
            signal,
            Arc::clone(&self.sink),
        );
        (self.run_tasks(launch, &*code, &task, stage_span.as_ref()), task.take_attachments())
    }

    fn run_tasks(
        &self,
        launch: &Launch,
        code: &dyn TaskCode,
        task: &Task,
        stage_span: Option<&Span>,
    ) -> Vec<TaskReport> {
        let mut reports = Vec::with_capacity(launch.tasks.len());
        let (gauge, mut previous_end) = (&launch.gauge, Instant::now());
        gauge.turn_to(Phase::Running);
        // Tasks that turn out long hand back those behind them, for other slots to take.
        let overdue = previous_end + 2 * self.batch_time;
        for &assignment in &launch.tasks {
            let _entered = stage_span.map(|stage| {
                let (id, partition, attempt) =
                    (assignment.task.0, assignment.partition, assignment.attempt);
                tracing::info_span!(parent: stage, "task", id, partition, attempt).entered()
            });
            let mut report = task.run(assignment, || code.run(task));
            let now = Instant::now();
            let done = Work {
                nanos: (now - previous_end).as_nanos() as u64,
                metrics: gauge.counters.get(),
            };
            (report.nanos, report.metrics, previous_end) = (done.nanos, done.metrics, now);
            reports.push(report);
            if reports.len() == launch.tasks.len() || task.signal().is_raised() || now > overdue {
                break;
            }
            gauge.next_task(done);
        }
        gauge.turn_to(Phase::Idle);
        reports
    }
}

fn ended(outcome: TaskOutcome) -> Vec<TaskReport> {
    vec![TaskReport { outcome, ..TaskReport::default() }]
}
