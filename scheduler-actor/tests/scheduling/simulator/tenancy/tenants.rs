//! Who asks for what, and when.

use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{JobId, Node};
use tindra_scheduler_actor::dag::JobSpec;
use tindra_scheduler_actor::{JobOrder, Pool, Time};

use super::Happening;
use crate::graph::{Graph, job};
use crate::simulator::agenda::Agenda;

/// Jobs come for this long, which gives threads the time to be stuck and pools to be refused.
const BUSY_MILLIS: u64 = 5000;
const TINY_TASK: Duration = Duration::from_micros(100);
const HEAVIEST: u32 = 1000;
pub const MAX_WAITING_RUNS: usize = 12;

/// What a job's tasks do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    /// Each takes this long, and heeds signals.
    Works(Duration),
    /// Each waits for a cached partition that never comes, until it is killed.
    Waits,
    /// Each waits for a service that never answers, until it is killed.
    Calls,
    /// Each heeds nothing and never ends.
    Deaf,
    /// They are tiny, but the merge after them never ends.
    LeavesMerge,
}

impl Conduct {
    pub fn task_time(self) -> Option<Duration> {
        match self {
            Self::Works(time) => Some(time),
            Self::LeavesMerge => Some(TINY_TASK),
            Self::Waits | Self::Calls | Self::Deaf => None,
        }
    }
}

#[derive(Debug)]
pub struct Request {
    pub at: Time,
    pub pool: Arc<Pool>,
    pub conduct: Conduct,
    /// Whether its pool is under its share, by any reckoning, when it comes.
    pub is_under_share: bool,
    timeout: Option<Duration>,
    last: Arc<Node>,
}

impl Request {
    pub fn spec(&self, id: JobId) -> JobSpec {
        let deadline = self.timeout.map(|timeout| self.at + timeout);
        JobSpec { pool: Arc::clone(&self.pool), deadline, ..job(id.0, &self.last) }
    }
}

struct Script<'a> {
    agenda: &'a mut Agenda<Happening>,
    graph: Graph,
    slots: usize,
    requests: Vec<Request>,
}

/// In order of time.
pub fn generate(agenda: &mut Agenda<Happening>, slots: usize) -> Vec<Request> {
    let mut script = Script { agenda, graph: Graph::default(), slots, requests: Vec::new() };
    script.add_victims();
    match script.agenda.rng.u32(..10) {
        0 => script.add_stuck_pools(64),
        1 => script.add_stuck_pools(150),
        2 => script.add_rivals(50),
        _ => {
            let count = script.agenda.rng.usize(1..=6);
            script.add_rivals(count);
        }
    }
    script.requests.sort_by_key(|request| request.at);
    script.requests
}

impl Script<'_> {
    /// One who comes back all the time, and others who come once, alone or in a crowd.
    fn add_victims(&mut self) {
        let regular = Arc::new(Pool { weight: HEAVIEST, ..Pool::named("regular") });
        for millis in (0..BUSY_MILLIS).step_by(250) {
            self.add_tiny_job(Time(0) + Duration::from_millis(millis), Arc::clone(&regular));
        }
        for visit in 0..15 {
            let at = Time(0) + self.agenda.up_to(BUSY_MILLIS);
            for guest in 0..self.agenda.pick(&[1, 1, 1, 1, 30]) {
                self.add_tiny_job(at, Arc::new(Pool::named(format!("guest {visit}.{guest}"))));
            }
        }
    }

    fn add_tiny_job(&mut self, at: Time, pool: Arc<Pool>) {
        let last = self.graph.shuffle(&self.graph.source(2), 2);
        let conduct = Conduct::Works(TINY_TASK);
        self.requests.push(Request {
            at,
            pool,
            conduct,
            is_under_share: true,
            timeout: None,
            last,
        });
    }

    fn add_rivals(&mut self, count: usize) {
        for rival in 0..count {
            let pool = Pool {
                weight: self.agenda.pick(&[1, 1, 5, HEAVIEST]),
                // Minimum shares that took every slot would leave the others no share.
                min_share: u32::from(rival + 1 < self.slots && self.agenda.chance(30)),
                order: self.agenda.pick(&[JobOrder::Fair, JobOrder::Fifo]),
                max_running_jobs: self.agenda.pick(&[1, 4, 64, usize::MAX]),
                max_waiting_runs: MAX_WAITING_RUNS,
                ..Pool::named(format!("rival {rival}"))
            };
            let works = |millis| Conduct::Works(Duration::from_millis(millis));
            let conducts = [works(3), works(40), works(100_000), works(100_000)];
            let endless = [Conduct::Waits, Conduct::Calls, Conduct::Deaf, Conduct::LeavesMerge];
            let conducts = if self.agenda.chance(50) { conducts } else { endless };
            let conduct = self.agenda.pick(&conducts);
            let habit = Habit {
                conduct,
                jobs: self.agenda.pick(if count > 6 { &[2, 8] } else { &[2, 18, 40, 300] }),
                start: Time(0) + self.agenda.up_to(BUSY_MILLIS / 4),
                gap_millis: self.agenda.pick(&[0, 20, 160]),
                timeout_millis: self.agenda.pick(&[50, 500, 4000]),
            };
            self.add_jobs(pool, &habit);
        }
    }

    fn add_stuck_pools(&mut self, count: usize) {
        for stuck in 0..count {
            let pool = Pool { max_running_jobs: 1, ..Pool::named(format!("stuck {stuck}")) };
            let habit = Habit {
                conduct: Conduct::Deaf,
                jobs: 8,
                start: Time(0) + self.agenda.up_to(500),
                gap_millis: 600,
                timeout_millis: 300,
            };
            self.add_jobs(pool, &habit);
        }
    }

    fn add_jobs(&mut self, pool: Pool, habit: &Habit) {
        let (pool, mut at) = (Arc::new(pool), habit.start);
        for nth in 0..habit.jobs {
            self.requests.push(Request {
                at,
                pool: Arc::clone(&pool),
                conduct: habit.conduct,
                is_under_share: nth == 0,
                timeout: Some(Duration::from_millis(habit.timeout_millis)),
                last: self.graph.source(self.agenda.pick(&[1, 8, 20])),
            });
            at = at + self.agenda.up_to(habit.gap_millis);
            if at > Time(0) + Duration::from_millis(BUSY_MILLIS) {
                return;
            }
        }
    }
}

/// How a tenant's jobs come.
struct Habit {
    conduct: Conduct,
    jobs: usize,
    start: Time,
    /// At most.
    gap_millis: u64,
    timeout_millis: u64,
}
