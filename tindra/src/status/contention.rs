//! What else ran during a job's life, and how much of its time that explains.

use std::sync::Arc;
use std::time::Duration;

use super::hold::Hold;
use super::job_status::{JobStatus, StageStatus};

#[derive(Clone)]
pub(super) struct Contention {
    /// The time for which runs were open: a meter's reading until [`Self::close`], then the difference.
    all_pools: Duration,
    own_pool: Duration,
    pub(super) slots: u32,
    /// Another pool that was seen running.
    pub(super) rival: Option<Arc<str>>,
    /// For how long its pool had been full, when it was submitted.
    pub(super) full_before: Duration,
    /// The limit to blame for its time in the queue.
    pub(super) admission: Option<Hold>,
}

/// Time that a job lost to other jobs.
pub(super) struct Wait {
    pub(super) lost: Duration,
    /// Follows "waiting".
    pub(super) cause: String,
    pub(super) remedy: &'static str,
}

impl Contention {
    pub(super) fn open(all_pools: Duration, own_pool: Duration, full_before: Duration) -> Self {
        Self { all_pools, own_pool, slots: 1, rival: None, full_before, admission: None }
    }

    pub(super) fn close(&mut self, all_pools: Duration, own_pool: Duration, slots: usize) {
        self.all_pools = all_pools.saturating_sub(self.all_pools);
        self.own_pool = own_pool.saturating_sub(self.own_pool);
        self.slots = slots.max(1) as u32;
    }

    /// `path` is the job's critical path, and `held` the time for which its own runs were open.
    pub(super) fn wait(&self, job: &JobStatus, path: &[&StageStatus], held: Duration) -> Wait {
        let Self { all_pools, own_pool, slots, rival, admission, .. } = self;
        // What a stage took beyond the least that its tasks needed, as far as others' runs explain it.
        let delay = |stage: &&StageStatus| {
            let slowest = stage.slowest.map_or(Duration::ZERO, |task| task.metrics.running);
            let least = slowest.max(stage.metrics.running / *slots) + stage.metrics.calling;
            // Tasks wait for services side by side, so `least` may be far too long. This is never.
            let begun = (stage.tasks.done + stage.tasks.running + stage.tasks.killed).max(1);
            let parked =
                stage.metrics.parked.saturating_sub(stage.metrics.calling).div_f64(begun as f64);
            stage.elapsed.saturating_sub(least).max(stage.waiting + parked)
        };
        let others = all_pools.saturating_sub(held);
        let delayed = path.iter().map(delay).sum::<Duration>().min(others / *slots);
        let for_slots = format!("for slots, of which there are {slots}, behind other");
        let (cause, remedy) = match admission {
            Some(limit) if job.queued >= delayed => (
                format!("to be admitted, as {limit}"),
                "Raise that limit, or submit fewer jobs at once.",
            ),
            _ if all_pools.saturating_sub(*own_pool) >= others / 2 => {
                let example = rival.as_ref().map(|name| format!(", such as {name:?}"));
                (
                    format!("{for_slots} pools{}", example.unwrap_or_default()),
                    "Give its pool a higher weight or a minimum share, or add threads.",
                )
            }
            _ => (
                format!("{for_slots} jobs of its pool, {:?}", job.info.pool),
                "Give it a pool of its own, or add threads.",
            ),
        };
        Wait { lost: (job.queued + delayed).min(job.elapsed), cause, remedy }
    }
}
