//! Makes a seed's lineage, jobs, settings and faults.

use std::sync::Arc;
use std::time::Duration;

use tindra_lineage::{
    CodeId, DatasetId, Dependency, Determinism, FailureKind, JobId, Mapping, Node,
};
use tindra_scheduler_actor::backend::{Stored, WorkerLoss};
use tindra_scheduler_actor::dag::{Goal, JobSpec};
use tindra_scheduler_actor::{JobOrder, Pool, Settings, Time};
use tindra_waiter::Calls;

use super::agenda::{Agenda, Happening};
use crate::graph::{self, Graph};

pub const HOSTS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Debug)]
pub struct Scenario {
    pub settings: Settings,
    pub nodes: Vec<Arc<Node>>,
    pub cached: Vec<Arc<Node>>,
    pub stored: Vec<Stored>,
    pub jobs: Vec<JobPlan>,
    pub weather: Weather,
}

#[derive(Debug)]
pub struct JobPlan {
    pub last: Arc<Node>,
    /// `None` for a job that only writes shuffles.
    pub partitions: Option<Vec<u32>>,
    pub pool: Arc<Pool>,
    pub calls: Calls,
    pub commits: bool,
    pub handler_fails: bool,
    pub max_attempts: u32,
    pub deadline: Option<Time>,
}

/// How the cluster behaves. Chances are in percent.
#[derive(Clone, Copy, Debug)]
pub struct Weather {
    pub hosts: usize,
    pub task_millis: u64,
    pub report_millis: u64,
    pub repeat_chance: u32,
    /// That time passes although a mailbox has mail.
    pub lag_chance: u32,
    pub failure_chance: u32,
    pub straggle_chance: u32,
    /// How many faults are aimed at a task that is about to read or to commit.
    pub ambushes: u32,
    pub maps_commit: bool,
    /// A partition that can never be computed.
    pub poison: Option<(DatasetId, usize, FailureKind)>,
}

impl JobPlan {
    pub fn spec(&self, id: JobId) -> JobSpec {
        let irrevocable = self.calls == Calls::Eagerly;
        let results = |partitions| Goal::Results {
            code: CodeId(0),
            partitions,
            irrevocable,
            allows_shares: true,
            record_limit: None,
        };
        JobSpec {
            pool: Arc::clone(&self.pool),
            goal: self.partitions.clone().map_or(Goal::Shuffles, results),
            max_attempts: self.max_attempts,
            deadline: self.deadline,
            ..graph::job(id.0, &self.last)
        }
    }
}

impl Scenario {
    /// Also puts the user's actions and the faults on the agenda.
    pub fn generate(agenda: &mut Agenda) -> Self {
        let settings = Settings {
            has_pools: true,
            worker_wait: Settings::default().worker_wait,
            max_running_jobs: agenda.pick(&[1, 2, 256, 256, 256]),
            max_stage_attempts: agenda.pick(&[2, 4, 100, 100]),
            lending: agenda.chance(70),
            slot_keeping: Duration::from_millis(agenda.pick(&[0, 2])),
            locality_wait: Duration::from_millis(agenda.pick(&[0, 5, 40])),
            speculation: agenda.chance(40),
            exclusion: agenda.chance(40),
        };
        // Races with a rollback need so much to go wrong at once that some seeds are kept for them.
        let is_stormy = agenda.chance(25);
        let random_chance = if is_stormy { 70 } else { agenda.pick(&[0, 10, 40]) };
        let nodes = lineage(agenda, random_chance);
        let cache_chance = agenda.pick(&[0, 15, 40]);
        let cached: Vec<_> =
            nodes.iter().filter(|_| agenda.chance(cache_chance)).cloned().collect();
        cached.iter().for_each(|node| node.set_cached(true));
        let edges = nodes.iter().flat_map(|node| node.dependencies());
        let shuffles = edges.filter_map(|edge| match edge {
            Dependency::Shuffle(_, shuffle) => Some(Stored::Shuffle(*shuffle)),
            Dependency::Narrow(..) => None,
        });
        let stored = shuffles.chain(cached.iter().map(|node| Stored::Cache(node.id()))).collect();
        let mut weather = weather(agenda, &nodes);
        if is_stormy {
            weather =
                Weather { ambushes: 6, lag_chance: 60, failure_chance: 0, poison: None, ..weather };
        }
        let span = weather.task_millis * agenda.pick(&[2, 8, 20]) + 1;
        let jobs = jobs(agenda, &nodes, span);
        for _ in 0..agenda.pick(&[1, 1, 2, 3, 4]) {
            let millis = agenda.pick(&[0, 0, 0, span]);
            agenda.within(millis, Happening::WorkerJoins);
        }
        for _ in 0..agenda.pick(&[0, 0, 1, 2, 4, 8]) {
            let fault = match agenda.rng.u32(..14) {
                0..=2 => Happening::SomeWorkerGoes(WorkerLoss::Removed),
                3..=4 => Happening::SomeWorkerGoes(WorkerLoss::Crashed),
                5..=9 => Happening::SomeOutputVanishes,
                10 => Happening::SomeShuffleVanishes,
                11 => Happening::SomeBlockIsEvicted,
                12 => Happening::ToggleSomeCache,
                _ => Happening::WorkerJoins,
            };
            agenda.within(2 * span, fault);
        }
        for (ending, chance) in [(Happening::CancelSomeStage, 15), (Happening::Stop, 5)] {
            if agenda.chance(chance) {
                agenda.within(2 * span, ending);
            }
        }
        Self { settings, nodes, cached, stored, jobs, weather }
    }
}

fn weather(agenda: &mut Agenda, nodes: &[Arc<Node>]) -> Weather {
    let victim = &nodes[agenda.rng.usize(..nodes.len())];
    let kind = agenda.pick(&[FailureKind::TaskFailed, FailureKind::BadInput]);
    let poison = (victim.id(), agenda.rng.usize(..=victim.partitions()), kind);
    Weather {
        hosts: agenda.pick(&[1, 2, 4, 4]),
        task_millis: agenda.pick(&[1, 4, 15]),
        report_millis: agenda.pick(&[0, 1, 10]),
        repeat_chance: agenda.pick(&[0, 20]),
        lag_chance: agenda.pick(&[0, 10, 50]),
        failure_chance: agenda.pick(&[0, 0, 5, 25]),
        straggle_chance: agenda.pick(&[0, 0, 5]),
        ambushes: agenda.pick(&[0, 0, 1, 3, 6]),
        maps_commit: agenda.chance(15),
        poison: agenda.chance(15).then_some(poison),
    }
}

/// Favours recent nodes, so that lineages are deep as well as wide.
fn recent(agenda: &mut Agenda, nodes: &[Arc<Node>]) -> Arc<Node> {
    let back = agenda.rng.usize(..nodes.len()).min(agenda.rng.usize(..nodes.len()));
    Arc::clone(&nodes[nodes.len() - 1 - back])
}

fn lineage(agenda: &mut Agenda, random_chance: u32) -> Vec<Arc<Node>> {
    let graph = Graph::default();
    let (mut nodes, mut shuffles) = (Vec::<Arc<Node>>::new(), Vec::<(Dependency, usize)>::new());
    for _ in 0..agenda.rng.usize(2..9) {
        let size = match agenda.rng.u32(..30) {
            0 => 0,
            1..=2 => agenda.rng.usize(10..24),
            _ => agenda.rng.usize(1..5),
        };
        let (partitions, edges) = match nodes.is_empty() || agenda.chance(8) {
            true => (size, Vec::new()),
            false => {
                let (left, right) = (recent(agenda, &nodes), recent(agenda, &nodes));
                let (rows, columns) = (left.partitions(), right.partitions());
                let narrow = |node: &Arc<Node>, mapping| Dependency::Narrow(node.clone(), mapping);
                match agenda.rng.u32(..14) {
                    0..=1 => (rows, vec![narrow(&left, Mapping::OneToOne)]),
                    2 => (size.min(rows), vec![narrow(&left, Mapping::Coalesce)]),
                    3 if rows + columns < 30 => {
                        let sides = [(&left, 0), (&right, rows)];
                        (rows + columns, sides.map(|(n, at)| narrow(n, Mapping::Offset(at))).into())
                    }
                    4 if rows * columns < 13 => (
                        rows * columns,
                        vec![narrow(&left, Mapping::Row(columns)), narrow(&right, Mapping::Column)],
                    ),
                    5..=6 => (rows, vec![narrow(&left, Mapping::OneToOne), graph.edge(&right)]),
                    7 => (size, vec![graph.edge(&left), graph.edge(&right)]),
                    8..=9 if !shuffles.is_empty() => {
                        let (again, partitions) =
                            shuffles[agenda.rng.usize(..shuffles.len())].clone();
                        (partitions, vec![again, graph.edge(&left)])
                    }
                    _ => (size, vec![graph.edge(&left)]),
                }
            }
        };
        let new_shuffles = edges.iter().filter(|edge| matches!(edge, Dependency::Shuffle(..)));
        shuffles.extend(new_shuffles.map(|edge| (edge.clone(), partitions)));
        let determinism = match agenda.chance(random_chance) {
            true => Determinism::Indeterminate,
            false => Determinism::Determinate,
        };
        let node = graph.node_of(determinism, partitions, edges);
        if agenda.chance(15) {
            let mut hosts =
                |_| HOSTS.into_iter().filter(|_| agenda.chance(30)).map(Arc::from).collect();
            node.set_preferred_hosts((0..partitions).map(&mut hosts).collect());
        }
        nodes.push(node);
    }
    nodes
}

fn jobs(agenda: &mut Agenda, nodes: &[Arc<Node>], span: u64) -> Vec<JobPlan> {
    let pools = ["x", "y", "z"].map(|name| {
        Arc::new(Pool {
            weight: agenda.pick(&[1, 1, 3]),
            min_share: agenda.pick(&[0, 0, 0, 2]),
            order: agenda.pick(&[JobOrder::Fair, JobOrder::Fair, JobOrder::Fifo]),
            max_running_jobs: agenda.pick(&[1, usize::MAX, usize::MAX]),
            ..Pool::named(name)
        })
    });
    let (mut plans, mut last_submission) = (Vec::new(), Time(0));
    for id in (0..agenda.rng.u64(1..6)).map(JobId) {
        let millis = agenda.pick(&[0, span, 3 * span]);
        let submitted = agenda.within(millis, Happening::Submit(id));
        last_submission = last_submission.max(submitted);
        if agenda.chance(15) {
            let time = submitted + agenda.up_to(span);
            agenda.at(time, Happening::Cancel(id));
        }
        let last = recent(agenda, nodes);
        let mut partitions: Vec<_> = (0..last.partitions() as u32).collect();
        if agenda.chance(20) {
            agenda.rng.shuffle(&mut partitions);
            partitions.truncate(agenda.rng.usize(..=partitions.len()));
        }
        let partitions = agenda.chance(93).then_some(partitions);
        let calls = agenda.pick(&[Calls::Never, Calls::AtEnd, Calls::Eagerly]);
        plans.push(JobPlan {
            last,
            partitions,
            pool: Arc::clone(&pools[agenda.pick(&[0, 0, 1, 2])]),
            calls,
            commits: agenda.chance(25),
            handler_fails: agenda.chance(4),
            max_attempts: agenda.pick(&[1, 2, 4, 4, 50]),
            deadline: agenda.chance(8).then(|| submitted + agenda.up_to(2 * span)),
        });
    }
    let millis = agenda.pick(&[0, span, 20 * span]);
    let dropped = last_submission + agenda.up_to(millis);
    agenda.at(dropped, Happening::DropDatasets);
    plans
}
