//! A job's life: queued, running, then settling until its waiter has spoken.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use tindra_lineage::{Failure, FailureKind, JobId, ShuffleId, StageId, StageShape};
use tindra_waiter::Verdict;

use super::stage::{Results, Role, Stage};
use super::{Command, DagScheduler, Goal, JobSpec, Progress};
use crate::backend::Stored;
use crate::tasks::Order;
use crate::{JobLabel, ListedStage, Notice, Pool, Time};

#[derive(Debug)]
pub(super) struct JobRecord {
    pub(super) label: JobLabel,
    pub(super) pool: Arc<Pool>,
    pub(super) max_attempts: u32,
    pub(super) progress: Progress,
    deadline: Option<Time>,
    /// Every shuffle in its lineage.
    shuffles: Vec<ShuffleId>,
    phase: Phase,
}

#[derive(Debug)]
enum Phase {
    Queued(Vec<Arc<StageShape>>, Goal),
    /// With its stages, parents first.
    Running(Vec<StageId>),
    /// Its tasks are done or stopped. Its result handler may still fail, or be too slow.
    Settling,
}

impl DagScheduler {
    pub(super) fn on_job_submitted(&mut self, spec: JobSpec) {
        let JobSpec { id, label, pool, stages, goal, max_attempts, deadline } = spec;
        self.queue.push(id, &pool);
        self.deadlines.extend(deadline.map(|deadline| (deadline, id)));
        let job = JobRecord {
            label,
            pool,
            max_attempts,
            progress: Progress::default(),
            deadline,
            shuffles: Vec::new(),
            // Only until `stages` has been lent to `hold_lineage`, which needs the record.
            phase: Phase::Settling,
        };
        self.jobs.insert(id, job);
        self.hold_lineage(id, &stages);
        self.job_mut(id).phase = Phase::Queued(stages, goal);
    }

    pub(super) fn hold_output(&mut self, job: JobId, shape: &StageShape) {
        if let Some(shuffle) = shape.writes {
            self.outputs.hold(shuffle, shape.end.partitions());
            self.job_mut(job).shuffles.push(shuffle);
        }
    }

    /// Starts the next job that the limits allow, and says whether there was one.
    pub(super) fn start_admitted_job(&mut self) -> bool {
        let Some(id) = self.queue.pop() else {
            return false;
        };
        if let Phase::Queued(shapes, goal) =
            mem::replace(&mut self.job_mut(id).phase, Phase::Settling)
        {
            self.start_job(id, shapes, goal);
        }
        true
    }

    fn start_job(&mut self, id: JobId, mut shapes: Vec<Arc<StageShape>>, goal: Goal) {
        let role = match goal {
            Goal::Results { partitions, .. } if partitions.is_empty() => {
                self.out.push(Command::Notify(Notice::JobStarted(id, Arc::from([]))));
                self.out.push(Command::Waiter(id, Verdict::Commit(Vec::new(), Arc::from([]))));
                return;
            }
            Goal::Results { code, partitions, irrevocable, allows_shares, record_limit } => {
                let missing = partitions.len();
                Role::Result(Results {
                    code,
                    partitions,
                    irrevocable,
                    allows_shares,
                    record_limit,
                    done: vec![false; missing],
                    missing,
                })
            }
            Goal::Shuffles => Role::Gate,
        };
        let last_shape = shapes.pop().expect("every lineage has a last stage");
        let mut stages: Vec<_> = shapes.into_iter().map(|shape| self.map_stage(shape)).collect();
        let last = self.add_stage(last_shape, role);
        stages.push(last);
        self.job_mut(id).phase = Phase::Running(Vec::new());
        self.add_to_job(id, stages);
        self.submit(vec![last]);
        let stages = self.stages_of(id).clone();
        self.announce(id, &stages);
    }

    /// Gives a running job these stages, which are listed parents first, and all their ancestors:
    /// a stage that another job made may look further back than this job's lineage does.
    pub(super) fn add_to_job(&mut self, job: JobId, stages: Vec<StageId>) {
        let (mut all, listed) = (mem::take(self.stages_of(job)), stages.len());
        let had_stages = !all.is_empty();
        let (mut todo, mut is_in_order) = (VecDeque::from(stages), !had_stages);
        while let Some(id) = todo.pop_front() {
            let shape = Arc::clone(&self.stages[&id].shape);
            if self.stages[&id].jobs.contains(&job) {
                continue;
            }
            self.report_progress(id);
            self.stage_mut(id).jobs.insert(job);
            if had_stages || all.len() >= listed {
                self.hold_output(job, &shape);
            }
            all.push(id);
            for parent in shape.reads.iter().map(|shuffle| self.writers[shuffle]) {
                if !self.stages[&parent].jobs.contains(&job) {
                    todo.push_back(parent);
                    is_in_order = false;
                }
            }
        }
        if !is_in_order {
            all.sort_by_key(|id| self.stages[id].shape.end.id());
        }
        *self.stages_of(job) = all;
    }

    fn stages_of(&mut self, job: JobId) -> &mut Vec<StageId> {
        match &mut self.job_mut(job).phase {
            Phase::Running(stages) => stages,
            _ => unreachable!("only a running job has stages"),
        }
    }

    pub(super) fn map_stage(&mut self, shape: Arc<StageShape>) -> StageId {
        let shuffle = shape.writes.expect("only the last stage writes no shuffle");
        if let Some(live) = self.writers.get(&shuffle) {
            return *live;
        }
        let basis = self.outputs.basis(&shape.reads);
        let id = self.add_stage(shape, Role::ShuffleMap(shuffle));
        self.writers.insert(shuffle, id);
        // Its input was replaced while no job had this stage, so no rollback reached it.
        if mem::replace(&mut self.outputs.get_mut(shuffle).basis, basis) != basis {
            self.void_outputs(id, shuffle);
        }
        id
    }

    fn add_stage(&mut self, shape: Arc<StageShape>, role: Role) -> StageId {
        let id = StageId(self.next_stage);
        self.next_stage += 1;
        self.link_to_parents(id, &shape);
        self.stages.insert(id, Stage::new(shape, role));
        id
    }

    pub(super) fn link_to_parents(&mut self, id: StageId, shape: &StageShape) {
        for shuffle in &shape.reads {
            self.stage_mut(self.writers[shuffle]).children.insert(id);
        }
    }

    fn announce(&mut self, job: JobId, stages: &[StageId]) {
        let with_tasks = stages
            .iter()
            .map(|id| (*id, &self.stages[id]))
            .filter(|(_, stage)| !matches!(stage.role, Role::Gate));
        let list = |(id, stage): (StageId, &Stage)| ListedStage {
            id,
            shape: Arc::clone(&stage.shape),
            parents: stage.shape.reads.iter().map(|shuffle| self.writers[shuffle]).collect(),
            tasks: stage.tasks(),
            skipped: stage.is_idle(),
        };
        let listed: Arc<[_]> = with_tasks.map(list).collect();
        let total = listed
            .iter()
            .filter(|stage| !stage.skipped)
            .map(|stage| self.missing_tasks(stage.id) as u64)
            .sum();
        self.job_mut(job).progress.total = total;
        self.out.push(Command::Notify(Notice::JobStarted(job, listed)));
        self.out.push(Command::Progress(job, Progress { done: 0, total }));
    }

    pub(super) fn fail_job(&mut self, id: JobId, failure: &Failure) {
        if self.jobs.contains_key(&id) {
            self.release_stages(id, failure);
            self.out.push(Command::Waiter(id, Verdict::Fail(failure.clone())));
            self.forget_job(id);
        }
    }

    /// Fails the jobs that wait for a stage. Others may have it in their lineage and not need it.
    pub(super) fn fail_jobs_needing(&mut self, stage: StageId, failure: &Failure) {
        let (mut seen, mut jobs, mut todo) = (BTreeSet::new(), BTreeSet::new(), vec![stage]);
        while let Some(id) = todo.pop() {
            match self.stages.get(&id) {
                Some(stage) if matches!(stage.role, Role::ShuffleMap(_)) => {
                    todo.extend(stage.waiters.iter().filter(|waiter| seen.insert(**waiter)));
                }
                Some(last) => _ = jobs.insert(last.oldest_job()),
                None => {}
            }
        }
        jobs.into_iter().for_each(|job| self.fail_job(job, failure));
        // After a rollback a stage can be running although nobody waits for it any more.
        if self.stages.contains_key(&stage) {
            self.halt(stage, failure);
        }
    }

    pub(super) fn fail_overdue_jobs(&mut self, now: Time) {
        while let Some(&(_, job)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now)
        {
            self.fail_job(job, &Failure::timed_out());
        }
    }

    pub(super) fn on_stopping(&mut self, failure: &Failure) {
        let jobs: BTreeSet<_> = self.jobs.keys().copied().collect();
        jobs.into_iter().for_each(|job| self.fail_job(job, failure));
    }

    pub(super) fn on_job_settled(&mut self, id: JobId) {
        self.release_finished_job(id);
        self.forget_job(id);
    }

    /// Lets go of the stages of a job that has all its results.
    pub(super) fn release_finished_job(&mut self, id: JobId) {
        if self.jobs.get(&id).is_some_and(|job| matches!(job.phase, Phase::Running(_))) {
            self.release_stages(
                id,
                &Failure::new(FailureKind::Cancelled, "its job ended without it"),
            );
        }
    }

    /// Stops the job's stages that no other job waits for, and drops those that no other job has.
    fn release_stages(&mut self, job: JobId, reason: &Failure) {
        let Phase::Running(stages) = mem::replace(&mut self.job_mut(job).phase, Phase::Settling)
        else {
            return;
        };
        // Children first, so that a parent has lost its waiters when its turn comes.
        for id in stages.into_iter().rev() {
            if self.stages[&id].waiters.is_empty() {
                self.halt(id, reason);
            }
            let stage = self.stage_mut(id);
            stage.jobs.remove(&job);
            if stage.jobs.is_empty() {
                self.remove_stage(id);
            }
        }
        self.out.push(Command::Tasks(Order::ForgetJob(job)));
    }

    fn remove_stage(&mut self, id: StageId) {
        let stage = self.stages.remove(&id).expect("a live job holds all its stages");
        for shuffle in &stage.shape.reads {
            self.stage_mut(self.writers[shuffle]).children.remove(&id);
        }
        if let Role::ShuffleMap(shuffle) = stage.role {
            self.writers.remove(&shuffle);
        }
    }

    fn forget_job(&mut self, id: JobId) {
        if let Some(job) = self.jobs.remove(&id) {
            self.queue.remove(id, &job.pool);
            if let Some(deadline) = job.deadline {
                self.deadlines.remove(&(deadline, id));
            }
            for shuffle in job.shuffles {
                if self.outputs.let_go(shuffle) {
                    self.on_released(Stored::Shuffle(shuffle));
                }
            }
        }
    }

    pub(super) fn job_mut(&mut self, id: JobId) -> &mut JobRecord {
        self.jobs
            .get_mut(&id)
            .expect("a job is forgotten after its stages and its place in the queue")
    }
}
