//! Why a job was slow, or is at risk, in words. Each finding names a source line and a remedy.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use foldhash::HashMap;

use super::contention::{Contention, Wait};
use super::doubling::Doubling;
use super::info::{DatasetInfo, Input, StageInfo, TaskOutcome};
use super::job_status::{JobStatus, StageState, StageStatus};
use super::record::records;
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
        remedy: Arc<str> => &str,
    }
}

/// A kind of problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DiagnosisKind {
    /// A stage that the job had to wait for had too few tasks to use more than half of the slots.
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

/// The memory limits that apply to a job.
#[derive(Clone, Copy)]
pub(super) struct Budgets {
    pub(super) job: Option<usize>,
    pub(super) pool: Option<usize>,
    pub(super) engine: usize,
}

impl Budgets {
    /// Names the least of them, and its value.
    fn tightest(self) -> String {
        let limits = [
            (Some(self.engine), "the engine's memory limit, `EngineBuilder::memory_limit`"),
            (self.pool, "its pool's memory limit, `PoolOptions::memory_limit`"),
            (self.job, "its own memory limit, `Action::memory_limit`"),
        ];
        let set = limits.into_iter().filter_map(|(bytes, name)| Some((bytes?, name)));
        let (bytes, name) = set.min_by_key(|(bytes, _)| *bytes).expect("the engine has a limit");
        format!("{name}, which is {}", ByteSize(bytes as u64))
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
    pub(super) budgets: Budgets,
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

    /// The critical path, and any other stage that had yet to finish, since it might have been on it.
    fn decisive_stages(&self) -> impl Iterator<Item = &StageStatus> {
        let has_finished = |stage: &&StageStatus| stage.state == StageState::Succeeded;
        let unfinished = self.stages.iter().filter(move |stage| !has_finished(stage));
        self.path.iter().copied().filter(has_finished).chain(unfinished)
    }

    fn queued(&self) -> Option<Diagnosis> {
        let Wait { lost, cause, remedy } = self.contention.wait(self.job, self.path, self.held);
        let (elapsed, location) = (spell(self.job.elapsed), self.job.info.location);
        let spent = if self.job.state.has_ended() { "spent" } else { "has spent" };
        self.matters(lost).then(|| Diagnosis {
            kind: DiagnosisKind::Queued,
            stage: None,
            location,
            finding: format!("The job {spent} {} of its {elapsed} waiting {cause}.", spell(lost))
                .into(),
            remedy: remedy.into(),
        })
    }

    fn skew(&self) -> Option<Diagnosis> {
        // A task that loads its output says nothing of how long computing it takes.
        let computed = self.decisive_stages().filter(|stage| stage.reuse.reused() == 0);
        let stage = self.worst(computed.filter_map(|stage| {
            let (slowest, usual) = (stage.slowest?.metrics.running, stage.usual?.running);
            let to_come = (stage.tasks.total - stage.tasks.done).saturating_sub(1);
            let work = stage.metrics.running + usual.mul_f64(to_come as f64);
            let if_even = work / self.contention.slots.min(stage.info.tasks.max(1) as u32);
            // With one slot nothing is lost, and so with enough other tasks to run meanwhile.
            (slowest >= usual * SKEW).then(|| (stage, slowest.saturating_sub(if_even)))
        }))?;
        let (slowest, usual, source) = (stage.slowest?, stage.usual?, source(&stage.info));
        let records = slowest.metrics.records_read;
        let (ran, end) = match slowest.outcome {
            None => ("has run", " so far"),
            Some(TaskOutcome::Succeeded) => ("ran", ""),
            Some(TaskOutcome::Failed) => ("ran", " before it failed"),
            Some(TaskOutcome::Killed) => ("ran", " before it was stopped"),
        };
        let finding = format!(
            "Partition {} of {source} {ran} for {} and read {records} records{end}; the mean of \
             the others that finished was {} and {} records.",
            slowest.partition,
            spell(slowest.metrics.running),
            spell(usual.running),
            usual.records_read,
        );
        let remedy = if records < 2 * usual.records_read.max(1) {
            "It read no more records than most, so look for costly records or a slow machine."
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
        let narrow =
            self.decisive_stages().filter(|stage| stage.tasks.total * 2 <= u64::from(slots));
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
        let remedy = format!(
            "Raise {}, or drop unneeded records and fields before this point.",
            self.budgets.tightest()
        );
        Some(at(DiagnosisKind::Spill, stage.info.id, culprit, finding, &remedy))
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
    remedy: &str,
) -> Diagnosis {
    Diagnosis {
        kind,
        stage: Some(stage),
        location: dataset.location,
        finding: finding.into(),
        remedy: remedy.into(),
    }
}
