//! The seam to whatever runs tasks: commands go down and reports come up, all as ids.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
pub use tindra_lineage::Stored;
use tindra_lineage::{
    CodeId, DatasetId, Failure, JobId, Reuse, RunId, ShuffleId, StageId, TaskId, WorkerId,
};

use crate::Leftover;
pub use crate::gauge::{Counters, Gauge, GaugeReading, Phase, TaskMetrics, Work};

/// A run works for this long before it heeds [`Signal::Pause`], so that every start is a real one.
pub const FIRST_TURN: Duration = Duration::from_micros(250);

/// Runs tasks.
pub trait Backend: Send + Sync {
    /// Takes a command. Called on the scheduler's thread, so it must not block or run user code.
    fn send(&self, command: Command);
}

/// What the schedulers ask of a backend. One that names something gone is ignored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Run these tasks in turn, then report [`RunNews::Ended`].
    Launch(Arc<Launch>),
    /// Change what a run may do.
    Signal(WorkerId, RunId, Signal),
    /// Answer [`RunNews::CommitRequested`].
    AnswerCommit(WorkerId, RunId, bool),
    /// Delete what these attempts wrote.
    DiscardOutputs(ShuffleId, Vec<TaskId>),
    /// Delete stored data.
    Release(Stored),
}

/// What a run is told while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// Park at the next check, or hand back the tasks not yet begun.
    Pause,
    /// Go on.
    Resume,
    /// Stop as soon as possible.
    Kill,
    /// It has long ignored [`Kill`](Self::Kill), so let every other thread go first.
    Demote,
}

/// A run: a batch of tasks for one slot.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// Its id.
    pub run: RunId,
    /// Where it runs.
    pub worker: WorkerId,
    /// What its tasks share.
    pub attempt: Arc<StageAttempt>,
    /// The tasks, at least one. Their ids are consecutive.
    pub tasks: Vec<Assignment>,
    /// What it has done so far.
    #[serde(skip)]
    pub gauge: Gauge,
}

impl Launch {
    /// A run that has yet to begin.
    pub fn new(
        run: RunId,
        worker: WorkerId,
        attempt: Arc<StageAttempt>,
        tasks: Vec<Assignment>,
    ) -> Arc<Self> {
        Arc::new(Self { run, worker, attempt, tasks, gauge: Gauge::default() })
    }
}

/// One attempt at a stage.
#[derive(Debug, Serialize, Deserialize)]
pub struct StageAttempt {
    /// The stage.
    pub stage: StageId,
    /// Counts from 0.
    pub number: u32,
    /// The oldest job that has the stage, whose priority and memory the attempt uses.
    pub job: JobId,
    /// That job's pool.
    pub pool: Arc<str>,
    /// What the tasks run.
    pub code: CodeId,
    /// The shuffle that they write, if any.
    pub writes: Option<ShuffleId>,
    /// The shuffles that they may read.
    pub inputs: Inputs,
    /// How many records of each partition the job wants, if not all.
    pub record_limit: Option<u64>,
    /// The partitions that it shares among several tasks, by rising index of those tasks.
    pub shared: Vec<SharedPartition>,
}

/// A partition that is far larger than the rest, and so is computed by several tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedPartition {
    /// The index that its one task would have had.
    pub index: u32,
    /// The partition.
    pub partition: u32,
    /// The operator that divides it.
    pub divider: DatasetId,
    /// The indexes of its tasks. No other attempt at the stage uses them.
    pub tasks: Range<u32>,
    /// About how many records that operator reads for it.
    pub records: u64,
    /// The mean of that for the operator's other partitions.
    pub usual_records: u64,
}

/// The part of a [`SharedPartition`] that one task computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The operator that divides the partition. Those before it compute the whole.
    pub divider: DatasetId,
    /// Counts from 0.
    pub number: u32,
    /// How many there are.
    pub of: u32,
}

impl StageAttempt {
    /// The position in [`shared`](Self::shared) of the partition that the task at `index` has a share of.
    pub(crate) fn shared_position(&self, index: u32) -> Option<usize> {
        self.shared.partition_point(|shared| shared.tasks.start <= index).checked_sub(1)
    }

    /// What the task at `index` computes, unless that is a whole partition.
    pub fn share(&self, index: u32) -> Option<Share> {
        let SharedPartition { divider, tasks, .. } = &self.shared[self.shared_position(index)?];
        Some(Share { divider: *divider, number: index - tasks.start, of: tasks.len() as u32 })
    }
}

/// The map outputs of each shuffle that a stage reads, by shuffle id, fixed when its attempt began.
pub type Inputs = Arc<[Arc<MapOutputs>]>;

/// One task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// Its id.
    pub task: TaskId,
    /// Its place in the stage: the partition's position in a job's request, or else the partition.
    /// The tasks of shared partitions come after all those.
    pub index: u32,
    /// The partition to compute.
    pub partition: u32,
    /// Counts from 0 within the stage attempt.
    pub attempt: u32,
}

/// Which attempt's output stands for each map partition of a shuffle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapOutputs {
    /// The shuffle.
    pub shuffle: ShuffleId,
    /// Rises with every change, so that readers can keep an index for each.
    pub version: u64,
    /// Rises when the shuffle is written again with perhaps other records. A block cached from one
    /// generation must not be served to a task that was given another.
    pub generation: u64,
    /// By map partition. There are gaps only where a cache should make reading needless.
    pub outputs: Vec<Option<MapOutput>>,
    /// Those of a shared map partition's further tasks, in order, each with that partition.
    pub further: Vec<(u32, MapOutput)>,
}

impl MapOutputs {
    /// Whether some map partition has no output.
    pub fn has_gaps(&self) -> bool {
        self.outputs.contains(&None)
    }

    /// The outputs that have records. The others are stored nowhere.
    pub fn stored(&self) -> impl Iterator<Item = (u32, MapOutput)> {
        self.all().filter(|(_, output)| output.records > 0)
    }

    /// Every output with its map partition, in order.
    pub fn all(&self) -> impl Iterator<Item = (u32, MapOutput)> {
        let firsts = (0..).zip(&self.outputs);
        let firsts = firsts.filter_map(|(partition, output)| Some((partition, (*output)?)));
        firsts.merge_by(self.further.iter().copied(), |first, further| first.0 <= further.0)
    }
}

/// One map task's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapOutput {
    /// The attempt that wrote it.
    pub task: TaskId,
    /// Where it is.
    pub worker: WorkerId,
    /// Its size.
    pub bytes: u64,
    /// How many records it has.
    pub records: u64,
    /// See [`TaskNotes::stamp`].
    pub stamp: u64,
}

/// A worker, as it introduces itself.
#[derive(Clone, Debug)]
pub struct WorkerSpec {
    /// Its id.
    pub id: WorkerId,
    /// Its machine.
    pub host: Arc<str>,
    /// How many runs it has going at once.
    pub slots: usize,
    /// How many more threads its pools share, beyond those that each is sure of.
    pub spare_threads: usize,
    /// How long a run should last for the round trip to the scheduler not to matter.
    pub batch_time: Duration,
}

/// Why a worker went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkerLoss {
    /// Its process died, perhaps because of a task. Its cache is gone; its shuffle output is not.
    Crashed,
    /// Its node left or fell silent, with all that it held. May follow `Crashed`.
    Removed,
}

/// What a backend tells the schedulers. Late and repeated reports are harmless, but one run's
/// [`RunNews::Blocked`], [`RunNews::Waiting`] and [`RunNews::Unblocked`] must keep their order.
#[derive(Clone, Debug)]
pub enum Report {
    /// A worker can take tasks.
    WorkerAdded(WorkerSpec),
    /// A worker is gone for good, and with it its runs. The text says why.
    WorkerLost(WorkerId, WorkerLoss, String),
    /// News of one run.
    Run(RunId, RunNews),
    /// A thread outside any run goes on after its job. It is known by this number.
    HelperLeftOver(u64, Arc<Leftover>),
    /// That thread has returned.
    HelperReturned(u64),
    /// The backend cannot go on. Every job fails, and the engine stops.
    Broken(Failure),
}

/// What a run reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RunNews {
    /// It has ended, with a report for each of its first tasks, at least one. The rest were not begun.
    Ended(Vec<TaskReport>),
    /// It has ended without beginning, because the OS refused a thread.
    NoThread,
    /// It waits for a block that another run is computing, so it can spare its slot.
    Blocked,
    /// It waits for a service, so it can spare its slot. It says so again when its load has changed.
    Waiting(Load),
    /// It has what it waited for.
    Unblocked,
    /// Its task asks for the right to commit, once, and waits for [`Command::AnswerCommit`].
    CommitRequested(TaskId),
}

/// How much a waiting run asks of a service. While a stage's runs on one worker add up to less than
/// [`FULL`](Self::FULL), another of its tasks would speed it up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Load(pub(crate) u64);

impl Load {
    /// All that is of use.
    pub const FULL: Self = Self(1 << 20);

    /// `part` out of `whole`, rounded up, and at most all of it.
    pub fn of(part: usize, whole: usize) -> Self {
        let share = (part as u128 * u128::from(Self::FULL.0)).div_ceil(whole.max(1) as u128);
        Self(share.min(Self::FULL.0.into()) as u64)
    }
}

/// How one task went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskReport {
    /// How it ended.
    pub outcome: TaskOutcome,
    /// Nanoseconds from the end of the run's previous task, or the run's start, to its end.
    pub nanos: u64,
    /// What it moved.
    pub metrics: TaskMetrics,
    /// What few tasks have to say. Boxed, since a job may have millions of reports.
    pub notes: Option<Box<TaskNotes>>,
}

/// The rarer parts of a [`TaskReport`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskNotes {
    /// The partitions that it put in its worker's cache.
    pub cached: Vec<CachedBlock>,
    /// What it found wrong with a type of its records, which did no harm while they were in memory.
    pub flaw: Option<Arc<str>>,
    /// The few reduce partitions that it wrote most to.
    pub largest: Vec<PartitionRecords>,
    /// The side that each of its joins put in tables.
    pub table_sides: Vec<(DatasetId, JoinSide)>,
    /// In a durable job, whether its output was in the state folder.
    pub reuse: Option<Reuse>,
    /// In a durable job, tells this computation of its output from any other, in any process.
    pub stamp: u64,
}

/// How many records a map task wrote for one reduce partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionRecords {
    /// The reduce partition.
    pub partition: u32,
    /// How many.
    pub records: u64,
}

/// One of a join's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinSide {
    /// The first.
    Left,
    /// The second.
    Right,
}

impl TaskReport {
    /// Its notes, to add to.
    pub fn notes_mut(&mut self) -> &mut TaskNotes {
        self.notes.get_or_insert_default()
    }

    /// The partitions that it put in its worker's cache.
    pub fn cached(&self) -> &[CachedBlock] {
        self.notes.as_ref().map_or(&[], |notes| &notes.cached)
    }

    /// The few reduce partitions that it wrote most to.
    pub fn largest(&self) -> &[PartitionRecords] {
        self.notes.as_ref().map_or(&[], |notes| &notes.largest)
    }

    /// The part of its time for which it was not parked.
    pub fn running_nanos(&self) -> u64 {
        self.nanos.saturating_sub(self.metrics.parked_nanos)
    }
}

/// How a task ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum TaskOutcome {
    /// Its result or shuffle output is in place.
    #[default]
    Succeeded,
    /// Counts against its attempts.
    Failed(Box<Failure>),
    /// It could not read a shuffle.
    FetchFailed(Box<FetchFailure>),
    /// It was stopped, or its worker went for a reason outside the job. Does not count.
    Killed,
    /// It was refused the right to commit. Does not count.
    CommitDenied,
}

/// A shuffle that could not be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchFailure {
    /// The shuffle.
    pub shuffle: ShuffleId,
    /// Every output found missing or damaged, by map partition. Empty if the inputs had gaps.
    pub lost: Vec<(u32, TaskId)>,
    /// What was wrong.
    pub reason: String,
}

/// A cached partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CachedBlock {
    /// The dataset.
    pub dataset: DatasetId,
    /// The partition.
    pub partition: u32,
    /// Its size.
    pub bytes: u64,
    /// Whether it is in a scratch file.
    pub on_disk: bool,
}
