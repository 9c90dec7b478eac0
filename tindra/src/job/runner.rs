//! Submits an admitted action's jobs, and waits for each.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tindra_executor::{JobScope, Lane, ResultSink};
use tindra_lineage::{Failure, JobId, Node, ShuffleId, StageShape, cut_recent_stages};
use tindra_scheduler_actor::backend::Inputs;
use tindra_scheduler_actor::dag::{self, Goal, JobSpec};
use tindra_scheduler_actor::{Event, JobInfo, JobLabel, Notice, Observer, Submission, Time};
use tindra_store::Account;
use tindra_waiter::{Delivery, Finished, JobFuture, Winner};
use tracing::Span;

use super::admitted::{Admitted, Terms};
use super::code::AnyJob;
use super::durable::Durable;
use super::errand::Errand;
use super::handler::{Handler, Role};
use super::progress::Forecast;
use super::results::{JobResult, Results};
use super::{Job, Options, Tracker};
use crate::Error;
use crate::context::{Control, Core};
use crate::reuse::Provenance;

/// About what a queued job takes: for itself, for each dataset in its lineage, and for each task.
const QUEUED_JOB_BYTES: usize = 3300;
const QUEUED_DATASET_BYTES: usize = 750;
const QUEUED_TASK_BYTES: usize = size_of::<u32>();

/// An action that has been admitted. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Runner {
    pub(super) action: Arc<Admitted>,
    /// For a prelude's job: its name, and the dataset that needs it.
    prepares: Option<(&'static str, Option<Arc<Node>>)>,
}

/// Which writing of its shuffles a job read. If two jobs differ, their results do not fit together.
/// A first writing is not listed, since a whole cache may hide that shuffle from one job and not the next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Generations(Vec<(ShuffleId, u64)>);

/// Boxed, so that what runs a job is not compiled again for each action in a program.
type Finish<R, O> = Box<dyn FnOnce(Vec<R>) -> Result<O, Box<Failure>> + Send>;
type OnWinners = Box<dyn FnMut(Vec<Winner>) -> Result<(), Box<Failure>> + Send>;

impl Runner {
    pub(crate) fn admit(
        core: &Arc<Core>,
        origin: Option<Box<dyn Send + Sync>>,
        options: Options,
        is_watched: bool,
    ) -> Result<Self, Error> {
        let action = Admitted::new(core, origin, options, is_watched)?;
        Ok(Self { action: Arc::new(action), prepares: None })
    }

    pub(crate) fn tracker(&self) -> Option<&Arc<Tracker>> {
        self.action.tracker.as_ref()
    }

    /// Says what jobs are to come: one on each of `preludes`, and then so many `results` of `last`.
    pub(crate) fn forecast(&self, preludes: &[Arc<Node>], last: &Arc<Node>, results: usize) {
        *self.action.forecast.lock() = Forecast::new(preludes, last, results);
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.action.ticket.core
    }

    /// What its memory counts against.
    pub(crate) fn account(&self) -> &Arc<Account> {
        &self.action.terms.account
    }

    pub(crate) fn control(&self) -> &Arc<Control> {
        &self.action.ticket.control
    }

    /// The lane for its pool's brief work.
    pub(crate) fn chores(&self) -> Lane {
        self.core().executor.chores(&self.control().pool)
    }

    /// Fails if the action is cancelled or overdue. The scheduler sees to that only during a job.
    pub(crate) fn check(&self) -> Result<(), Box<Failure>> {
        if self.action.terms.deadline.is_some_and(|deadline| deadline <= self.core().clock.now()) {
            self.control().cancel(self.core(), Failure::timed_out());
        }
        self.control().check()
    }

    pub(crate) fn name(&self) -> Option<Arc<str>> {
        self.action.options.name.clone()
    }

    /// A runner whose jobs are shown as `step`, in preparation for `dataset`.
    pub(crate) fn preparing(&self, step: &'static str, dataset: Option<Arc<Node>>) -> Self {
        Self { action: Arc::clone(&self.action), prepares: Some((step, dataset)) }
    }

    /// Runs `job` on all its partitions, and returns their results in order.
    pub(crate) async fn run<R: JobResult>(&self, job: &Job<R>) -> Result<Vec<R>, Error> {
        Ok(self.run_on(job, all_partitions(job)).await?.0)
    }

    /// Runs `job` on some of its partitions.
    pub(crate) async fn run_on<R: JobResult>(
        &self,
        job: &Job<R>,
        partitions: Vec<u32>,
    ) -> Result<(Vec<R>, Generations), Error> {
        let results = self.results(partitions.len());
        let (winners, generations) = self.run_any(job, partitions, results.clone()).await?;
        Ok((results.take_all(winners), generations))
    }

    /// Boxed, as is each future here that need not be compiled again for every program.
    fn run_any<'a>(
        &'a self,
        job: &'a AnyJob,
        partitions: Vec<u32>,
        results: Arc<dyn ResultSink>,
    ) -> BoxFuture<'a, Result<(Vec<Winner>, Generations), Error>> {
        Box::pin(async move {
            self.prepare(job, &partitions).await?;
            let goal = job.goal(partitions, false);
            let finished = self.submit(&job.node, goal, Some(results), Delivery::ToCaller)?.await?;
            let generations = finished
                .inputs
                .iter()
                .flat_map(|inputs| inputs.iter())
                .filter(|outputs| outputs.generation > 0)
                .map(|outputs| (outputs.shuffle, outputs.generation))
                .collect();
            Ok((finished.winners, Generations(generations)))
        })
    }

    /// Runs `job` on all its partitions, then `finish` on a worker thread. The job has not ended
    /// until that returns, and fails if it does.
    pub(crate) async fn run_then<R: JobResult, O: Send + 'static>(
        &self,
        job: &Job<R>,
        finish: impl FnOnce(Vec<R>) -> Result<O, Box<Failure>> + Send + 'static,
    ) -> Result<O, Error> {
        self.run_ending(job, Role::Merge, Box::new(finish)).await
    }

    /// As [`run_then`](Self::run_then), but once `commit` has begun it is too late to cancel.
    ///
    /// The job must have been [prepared](Self::prepare).
    pub(super) async fn run_and_commit<R: JobResult, O: Send + 'static>(
        &self,
        job: &Job<R>,
        commit: impl FnOnce(Vec<R>) -> Result<O, Box<Failure>> + Send + 'static,
    ) -> Result<O, Error> {
        self.run_ending(job, Role::Commit, Box::new(commit)).await
    }

    async fn run_ending<R: JobResult, O: Send + 'static>(
        &self,
        job: &Job<R>,
        role: Role,
        finish: Finish<R, O>,
    ) -> Result<O, Error> {
        let (results, output) = (self.results(job.node.partitions()), Arc::new(Mutex::new(None)));
        let (source, mut unused) = (Arc::clone(&results), Some((finish, Arc::clone(&output))));
        let end = move |winners| {
            let (finish, output) = unused.take().expect("the waiter calls once");
            let finished = finish(source.take_all(winners))?;
            *output.lock() = Some(finished);
            Ok(())
        };
        self.run_any_ending(job, role, results, Box::new(end)).await?;
        let output = output.lock().take();
        Ok(output.expect("the job succeeds only after its handler has"))
    }

    fn run_any_ending<'a>(
        &'a self,
        job: &'a AnyJob,
        role: Role,
        results: Arc<dyn ResultSink>,
        end: OnWinners,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let partitions = all_partitions(job);
            if role != Role::Commit {
                self.prepare(job, &partitions).await?;
            }
            let (_alive, handler) = Handler::start(&self.action.ticket, self.label(), role, end);
            let goal = job.goal(partitions, false);
            self.submit(&job.node, goal, Some(results), Delivery::AtEnd(handler))?.await.map(drop)
        })
    }

    /// Runs `job` on some of its partitions, and `each` on a worker thread as results come in.
    pub(crate) async fn run_each<R: JobResult>(
        &self,
        job: &Job<R>,
        partitions: Vec<u32>,
        mut each: impl FnMut(usize, R) -> Result<(), Box<Failure>> + Send + 'static,
    ) -> Result<(), Error> {
        self.prepare(job, &partitions).await?;
        let results = self.results(partitions.len());
        let source = Arc::clone(&results);
        let (_alive, handler) =
            Handler::start(&self.action.ticket, self.label(), Role::Callback, move |winners| {
                winners
                    .into_iter()
                    .try_for_each(|winner| each(winner.index as usize, source.take(winner)))
            });
        let goal = job.goal(partitions, true);
        self.submit(&job.node, goal, Some(results), Delivery::Eager(handler))?.await.map(drop)
    }

    /// Writes the shuffles that the last stage of `node` reads, and returns where their output is.
    pub(crate) async fn write_shuffles(
        &self,
        node: &Arc<Node>,
        provenance: Option<Arc<Provenance>>,
    ) -> Result<Inputs, Error> {
        if let Some(dataset) = provenance {
            self.prepare_durable(Arc::new(Durable { dataset, stage: None }), Vec::new(), None)
                .await?;
        }
        let finished = self.submit(node, Goal::Shuffles, None, Delivery::ToCaller)?.await?;
        Ok(finished.inputs.unwrap_or_default())
    }

    pub(super) fn errand(&self, what: &'static str) -> Arc<Errand> {
        Errand::new(what, &self.action.ticket, self.label())
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.action.terms.deadline
    }

    fn results<R: JobResult>(&self, tasks: usize) -> Arc<Results<R>> {
        Results::new(tasks, &self.core().executor, &self.action.terms.account)
    }

    /// Not an `async fn`, whose future would keep room for the arguments while the job is queued.
    fn submit(
        &self,
        node: &Arc<Node>,
        goal: Goal,
        results: Option<Arc<dyn ResultSink>>,
        delivery: Delivery,
    ) -> Result<impl Future<Output = Result<Finished<Inputs>, Error>>, Error> {
        let Admitted { ticket, options, terms, .. } = &*self.action;
        let Terms { pool, limits, account, deadline } = terms;
        let core = &ticket.core;
        let scheduler = core.backend.scheduler().expect("a worker's plans run no actions");
        let stages = cut_recent_stages(node);
        let has_no_tasks =
            matches!(&goal, Goal::Results { partitions, .. } if partitions.is_empty());
        let on_progress = self.progress_sink(&stages, &goal);
        let (scope, future) = ticket.control.with_next_job(core, |id| {
            core.executor
                .add_job(id, JobScope::new(Arc::clone(account), *limits, results, self.span(id)));
            core.notify(Notice::JobSubmitted(Arc::new(self.describe(id, &stages, &goal))));
            let (monitor, clock) = (Arc::clone(&core.monitor), core.clock);
            let announce = move |failure: Option<&Failure>| {
                monitor.notice(clock.now(), Notice::JobEnded(id, failure.cloned().map(Arc::new)))
            };
            let (future, mut completion) = JobFuture::new(id, scheduler.clone(), announce);
            if has_no_tasks && !matches!(delivery, Delivery::AtEnd(_)) {
                core.notify(Notice::JobStarted(id, Arc::default()));
                completion.complete(Ok(Finished { winners: Vec::new(), inputs: None }));
            } else {
                let max_attempts = options.max_attempts.unwrap_or(core.max_attempts);
                let spec = JobSpec {
                    id,
                    label: self.label(),
                    pool: Arc::clone(pool),
                    stages: stages.clone(),
                    goal,
                    max_attempts,
                    deadline: *deadline,
                };
                let submission = Submission { spec, delivery, completion, on_progress };
                // If the scheduler has stopped, dropping the completion fails the job.
                let _ = scheduler.post(Event::JobSubmitted(Box::new(submission)));
                core.executor.make_way();
            }
            (ScopeGuard(core, id), future)
        })?;
        Ok(future.map(move |outcome| {
            drop(scope);
            let finished = outcome?;
            if !has_no_tasks {
                stages.iter().flat_map(|stage| &stage.members).for_each(|node| node.set_computed());
            }
            Ok(finished)
        }))
    }

    fn action_name(&self) -> &'static str {
        self.prepares.as_ref().map_or(self.action.options.action, |(step, _)| step)
    }

    fn label(&self) -> JobLabel {
        let Options { location, name, .. } = &self.action.options;
        JobLabel { action: self.action_name(), location, name: name.clone() }
    }

    fn describe(&self, id: JobId, stages: &[Arc<StageShape>], goal: &Goal) -> JobInfo {
        let datasets: usize = stages.iter().map(|stage| stage.members.len()).sum();
        JobInfo {
            id,
            label: self.label(),
            prepares: self.prepares.as_ref().and_then(|(_, dataset)| dataset.clone()),
            queued_bytes: QUEUED_JOB_BYTES
                + datasets * QUEUED_DATASET_BYTES
                + goal.results() * QUEUED_TASK_BYTES,
            ..self.action.describe()
        }
    }

    fn span(&self, id: JobId) -> Span {
        let Admitted { trace: (subscriber, parent), options, terms, .. } = &*self.action;
        let (action, name, pool) = (self.action_name(), options.name.as_deref(), &*terms.pool.name);
        tracing::dispatcher::with_default(
            subscriber,
            || tracing::info_span!(parent: parent, "job", id = id.0, action, name, pool),
        )
    }

    fn progress_sink(
        &self,
        stages: &[Arc<StageShape>],
        goal: &Goal,
    ) -> Box<dyn Fn(dag::Progress) + Send> {
        let Some(tracker) = self.action.tracker.clone() else {
            return Box::new(|_| {});
        };
        let later = self.action.forecast.lock().beyond(stages, goal.results());
        Box::new(move |job| tracker.set_tasks_left(later + job.total - job.done))
    }
}

pub(super) fn all_partitions(job: &AnyJob) -> Vec<u32> {
    (0..job.node.partitions() as u32).collect()
}

/// Takes a job out of the executor's registry.
struct ScopeGuard<'a>(&'a Core, JobId);

impl Drop for ScopeGuard<'_> {
    fn drop(&mut self) {
        self.0.executor.remove_job(self.1);
    }
}
