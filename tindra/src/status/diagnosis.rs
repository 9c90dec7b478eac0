//! Why a job was slow, or is at risk, in words. Each finding names a source line and a remedy.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use foldhash::HashMap;

use super::doubling::Doubling;
use super::info::{DatasetInfo, Input, StageInfo};
use super::record::records;
use super::snapshot::{JobStatus, StageState, StageStatus};
use crate::{JobId, StageId};

/// Lost time is reported only if it is at least this long, and a fifth of the job's time.
pub(super) const NOTICEABLE: Duration = Duration::from_millis(100);
const NOTICEABLE_SHARE: u32 = 5;
/// How many times the mean of the other tasks makes a task a straggler.
const SKEW: u32 = 4;

records! {
    /// One reason why a job was slower than it had to be, or is at risk. Displays as the finding and the remedy.
    pub struct Diagnosis {
        /// The kind of problem.
        kind: DiagnosisKind,
        /// The stage that had it worst.
        stage: Option<StageId>,
        /// The source line to look at.
        location: &'static Location<'static>,
        /// What was seen. The wording may change.
        finding: Arc<str> => &str,
        /// What to do about it. The wording may change.
        remedy: &'static str => &str,
    }
}

/// A kind of problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DiagnosisKind {
    /// A stage on the critical path had too few tasks to use half of the slots.
    FewPartitions,
    /// One task ran far longer than the others of its stage.
    Skew,
    /// Data did not fit in memory, and went to scratch files.
    Spill,
    /// The job waited while other jobs had the slots.
    Queued,
    /// A dataset that is not cached was computed again.
    Recomputed,
    /// A type of its records would not come back unchanged if they spilled.
    Encoding,
    /// A `union` in a loop multiplies the partitions with each round.
    GrowingPartitions,
}

impl DiagnosisKind {
    /// The kind's name in lower case, such as `few_partitions`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::FewPartitions => "few_partitions",
            Self::Skew => "skew",
            Self::Spill => "spill",
            Self::Queued => "queued",
            Self::Recomputed => "recomputed",
            Self::Encoding => "encoding",
            Self::GrowingPartitions => "growing_partitions",
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.finding, self.remedy)
    }
}

/// What else ran during a job's life.
#[derive(Clone)]
pub(super) struct Contention {
    /// The time for which runs were open: a meter's reading until [`Self::close`], then the difference.
    all_pools: Duration,
    own_pool: Duration,
    slots: u32,
    /// Another pool that was seen running.
    pub(super) rival: Option<Arc<str>>,
}

impl Contention {
    pub(super) fn open(all_pools: Duration, own_pool: Duration) -> Self {
        Self { all_pools, own_pool, slots: 1, rival: None }
    }

    pub(super) fn close(&mut self, all_pools: Duration, own_pool: Duration, slots: usize) {
        self.all_pools = all_pools.saturating_sub(self.all_pools);
        self.own_pool = own_pool.saturating_sub(self.own_pool);
        self.slots = slots.max(1) as u32;
    }
}

/// A dataset that a stage computed after another stage had.
#[derive(Clone)]
pub(super) struct Repeat {
    pub(super) dataset: DatasetInfo,
    pub(super) stage: StageId,
    pub(super) earlier_job: JobId,
    pub(super) earlier_stage: StageId,
    /// The task time of the cheaper stage, which is the most that a cache could save.
    pub(super) cost: Duration,
}

/// What a task found wrong with a type of its records.
#[derive(Clone)]
pub(super) struct Flaw {
    pub(super) stage: StageId,
    pub(super) finding: Arc<str>,
}

/// The stage that ended last, after the parent that it waited for longest, and so on back.
pub(super) fn critical_path(stages: &[StageStatus]) -> Vec<&StageStatus> {
    let ran = || stages.iter().filter(|stage| stage.start.is_some());
    let by_id: HashMap<_, _> = ran().map(|stage| (stage.info.id, stage)).collect();
    let end = |stage: &&StageStatus| stage.start.map(|start| start + stage.elapsed);
    let mut path: Vec<_> = std::iter::successors(ran().max_by_key(end), |stage| {
        stage.info.parents.iter().filter_map(|id| by_id.get(id).copied()).max_by_key(end)
    })
    .collect();
    path.reverse();
    path
}

pub(super) struct Evidence<'a> {
    pub(super) job: &'a JobStatus,
    pub(super) stages: &'a [StageStatus],
    pub(super) path: &'a [&'a StageStatus],
    pub(super) contention: &'a Contention,
    /// The time for which the job's own runs were open.
    pub(super) held: Duration,
    pub(super) repeat: Option<&'a Repeat>,
    pub(super) doubling: Option<&'a Doubling>,
    pub(super) flaw: Option<&'a Flaw>,
}

impl Evidence<'_> {
    /// At most one finding of each kind.
    pub(super) fn diagnose(&self) -> Vec<Diagnosis> {
        let found = [
            self.encoding(),
            self.growing_partitions(),
            self.queued(),
            self.skew(),
            self.few_partitions(),
            self.spill(),
            self.repeated(),
        ];
        found.into_iter().flatten().collect()
    }

    fn matters(&self, lost: Duration) -> bool {
        lost >= NOTICEABLE.max(self.job.elapsed / NOTICEABLE_SHARE)
    }

    /// The stage that lost most, if the stages together lost enough to matter.
    fn worst<'s>(
        &self,
        losses: impl Iterator<Item = (&'s StageStatus, Duration)>,
    ) -> Option<&'s StageStatus> {
        let losses: Vec<_> = losses.collect();
        let (stage, _) = losses.iter().max_by_key(|(_, lost)| *lost)?;
        self.matters(losses.iter().map(|(_, lost)| *lost).sum()).then_some(stage)
    }

    fn finished_path(&self) -> impl Iterator<Item = &StageStatus> {
        self.path.iter().copied().filter(|stage| stage.state == StageState::Succeeded)
    }

    fn queued(&self) -> Option<Diagnosis> {
        let Contention { all_pools, own_pool, slots, rival } = self.contention;
        // What a stage took beyond the least that its tasks needed, as far as others' runs explain it.
        let delay = |stage: &&StageStatus| match stage.slowest {
            Some(slowest) if stage.state == StageState::Succeeded => {
                let least = slowest.metrics.running.max(stage.metrics.running / *slots);
                stage.elapsed.saturating_sub(least)
            }
            _ => stage.waiting + stage.metrics.parked / *slots,
        };
        let others = all_pools.saturating_sub(self.held);
        let delayed = self.path.iter().map(delay).sum::<Duration>().min(others / *slots);
        let lost = (self.job.queued + delayed).min(self.job.elapsed);
        if !self.matters(lost) {
            return None;
        }
        let pool = &self.job.info.pool;
        let (cause, remedy) = if self.job.queued >= delayed {
            (
                "to be admitted, as the limit on running jobs was reached".to_owned(),
                "Raise that limit, or submit fewer jobs at once.",
            )
        } else if all_pools.saturating_sub(*own_pool) >= others / 2 {
            let example = rival.as_ref().map(|name| format!(", such as {name:?}"));
            (
                format!("for slots behind other pools{}", example.unwrap_or_default()),
                "Give its pool a higher weight or a minimum share, or add threads.",
            )
        } else {
            (
                format!("for slots behind other jobs of its pool, {pool:?}"),
                "Give it a pool of its own, or add threads.",
            )
        };
        let (lost, elapsed, location) =
            (spell(lost), spell(self.job.elapsed), self.job.info.location);
        let finding = format!("The job spent {lost} of its {elapsed} waiting {cause}.").into();
        Some(Diagnosis { kind: DiagnosisKind::Queued, stage: None, location, finding, remedy })
    }

    fn skew(&self) -> Option<Diagnosis> {
        let measure = |stage: &StageStatus| {
            let others = u32::try_from(stage.tasks.total.checked_sub(1)?).ok()?;
            let slowest = stage.slowest?;
            let usual = (stage.metrics.running - slowest.metrics.running).checked_div(others)?;
            (slowest.metrics.running >= usual * SKEW).then_some((slowest, usual, others))
        };
        let stage = self.worst(self.finished_path().filter_map(|stage| {
            let (slowest, ..) = measure(stage)?;
            let if_even =
                stage.metrics.running / self.contention.slots.min(stage.info.tasks as u32);
            // With one slot nothing is lost, and so with enough other tasks to run meanwhile.
            Some((stage, slowest.metrics.running.saturating_sub(if_even)))
        }))?;
        let (slowest, usual, others) = measure(stage)?;
        let (records, source) = (slowest.metrics.records_read, source(&stage.info));
        let usual_records = (stage.metrics.records_read - records) / u64::from(others);
        let finding = format!(
            "Partition {} of {source} ran for {} and read {records} records; the mean of the \
             other {others} was {} and {usual_records} records.",
            slowest.partition,
            spell(slowest.metrics.running),
            spell(usual),
        );
        let remedy = if records < 2 * usual_records.max(1) {
            "It had no more records than most, so look for costly records or a slow machine."
        } else if stage.info.parents.is_empty() {
            "Split the input more evenly, or repartition it."
        } else {
            "A few keys hold most of the records. Combine their records before the shuffle, broadcast \
             the small side of a join, or `repartition` before whatever needs a whole partition."
        };
        Some(at(DiagnosisKind::Skew, stage.info.id, source, finding, remedy))
    }

    fn few_partitions(&self) -> Option<Diagnosis> {
        let slots = self.contention.slots;
        let narrow = self.finished_path().filter(|stage| stage.tasks.total * 2 <= u64::from(slots));
        let stage = self.worst(narrow.filter_map(|stage| {
            let beside =
                |other: &StageStatus| other.start == stage.start && other.info.id != stage.info.id;
            let lost = stage.slowest?.metrics.running.saturating_sub(stage.metrics.running / slots);
            // Stages that start together fill the slots between them.
            (lost >= NOTICEABLE / 10 && !self.stages.iter().any(beside)).then_some((stage, lost))
        }))?;
        let source = source(&stage.info);
        let finding = format!(
            "Stage {} is on the critical path for {}, but {source} gives it tasks for only {} of \
             {slots} slots.",
            stage.info.id,
            spell(stage.elapsed),
            stage.tasks.total,
        );
        let remedy = "Ask for more partitions there, or repartition before the costly operators.";
        Some(at(DiagnosisKind::FewPartitions, stage.info.id, source, finding, remedy))
    }

    fn spill(&self) -> Option<Diagnosis> {
        let spilled = |stage: &&StageStatus| stage.metrics.spilled_bytes;
        let stage = self.stages.iter().max_by_key(spilled).filter(|stage| spilled(stage) > 0)?;
        // What fills memory is the operator that reads the stage's shuffle, a cache, or its own reader.
        let writes = stage.info.writes.map(Input::Shuffle);
        let mut datasets = self.stages.iter().flat_map(|stage| stage.info.datasets.iter());
        let reader =
            writes.and_then(|input| datasets.find(|dataset| dataset.inputs.contains(&input)));
        let cache = || stage.info.datasets.iter().find(|dataset| dataset.cached);
        let culprit = reader.or_else(cache).unwrap_or(source(&stage.info));
        let finding = format!(
            "The job wrote {} to scratch files for lack of memory, {} of it in stage {} for {culprit}.",
            ByteSize(self.job.metrics.spilled_bytes),
            ByteSize(spilled(&stage)),
            stage.info.id,
        );
        let remedy =
            "Raise the memory limit, or drop unneeded records and fields before this point.";
        Some(at(DiagnosisKind::Spill, stage.info.id, culprit, finding, remedy))
    }

    fn encoding(&self) -> Option<Diagnosis> {
        let Flaw { stage, finding } = self.flaw?;
        let stage = &self.stages.iter().find(|listed| listed.info.id == *stage)?.info;
        let remedy = "Change the type, or `map` to a plain one before the engine holds it. Test it \
                      with `EngineBuilder::encode_everything`.";
        Some(at(DiagnosisKind::Encoding, stage.id, stage.end(), finding.to_string(), remedy))
    }

    fn growing_partitions(&self) -> Option<Diagnosis> {
        let Doubling { union, stage, first_partitions, rounds } = self.doubling?;
        let finding = format!(
            "The {union} has gone from {first_partitions} to {} partitions in {rounds} rounds. A union \
             has those of both its inputs, and the next shuffle keeps that many.",
            union.partitions
        );
        let remedy =
            "Call `shuffle_partitions(n)` after the union, with the same n in every round.";
        Some(at(DiagnosisKind::GrowingPartitions, *stage, union, finding, remedy))
    }

    fn repeated(&self) -> Option<Diagnosis> {
        let Repeat { dataset, stage, earlier_job, earlier_stage, cost } = self.repeat?;
        if *cost < self.job.metrics.running / NOTICEABLE_SHARE {
            return None;
        }
        let finding = format!(
            "Stage {stage} computed {dataset} again, after stage {earlier_stage} of job {earlier_job} \
             had. That took up to {} of task time.",
            spell(*cost)
        );
        let remedy = "Call `cache()` on it, and use the dataset that it returns in both places.";
        Some(at(DiagnosisKind::Recomputed, *stage, dataset, finding, remedy))
    }
}

/// The dataset that decides how a stage's records are partitioned.
fn source(stage: &StageInfo) -> &DatasetInfo {
    let partitions = stage.end().partitions;
    let alike = || stage.datasets.iter().filter(|dataset| dataset.partitions == partitions);
    let reader = alike().rfind(|dataset| dataset.parents().count() < dataset.inputs.len());
    reader.or(alike().next()).unwrap_or(stage.end())
}

fn spell(time: Duration) -> String {
    match time.as_millis() {
        0 => "under 1 ms".to_owned(),
        millis @ 1..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", time.as_secs_f64()),
    }
}

fn at(
    kind: DiagnosisKind,
    stage: StageId,
    dataset: &DatasetInfo,
    finding: String,
    remedy: &'static str,
) -> Diagnosis {
    Diagnosis {
        kind,
        stage: Some(stage),
        location: dataset.location,
        finding: finding.into(),
        remedy,
    }
}
