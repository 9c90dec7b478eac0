//! The messages between a driver and its workers, which are always the same binary.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tindra_lineage::{DatasetId, Failure, JobId, RunId, StageId, TaskId, WorkerId};
use tindra_scheduler_actor::backend::{Assignment, Command, GaugeReading, RunNews, StageAttempt};
use tindra_store::{Limits, codec};

use super::{EndpointId, LeaseRequest};
use crate::Vitals;
use crate::transport::{Address, MemoryShare};

/// What a worker is told first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// How many tasks it runs at once.
    pub slots: usize,
    /// Its memory budget, unless it should work one out from its share.
    pub memory_limit: Option<usize>,
    /// Its part of its node's memory.
    pub memory_share: MemoryShare,
    /// The size of its threads' stacks.
    pub stack_size: usize,
    /// Where it spills, unless in its temporary folder.
    pub scratch_root: Option<PathBuf>,
    /// Whether it encodes records even while they fit in memory.
    pub encodes_everything: bool,
    /// The driver's parallelism, which plans may depend on.
    pub parallelism: usize,
}

/// Something that a task sends with its report.
#[derive(Debug, Serialize, Deserialize)]
pub enum Attachment {
    /// Its result, for its job.
    Result(Bytes),
    /// For an endpoint, such as an accumulator.
    Update(EndpointId, Bytes),
    /// It has stored shuffle output, with so many records in each bucket.
    Output(BucketRecords),
}

/// How many records each bucket has. The driver keeps this for every map task, so it stays encoded,
/// with each bucket as its distance from the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BucketRecords(Bytes);

impl BucketRecords {
    pub(super) fn new(mut counts: Vec<(u32, u64)>) -> Self {
        counts.sort_unstable();
        let mut last = 0;
        let steps = counts.chunk_by(|a, b| a.0 == b.0).map(|same| {
            let step = same[0].0 - std::mem::replace(&mut last, same[0].0);
            (step, same.iter().map(|(_, records)| records).sum::<u64>())
        });
        Self(encode(&steps.collect::<Vec<_>>()))
    }

    pub(super) fn counts(&self) -> Vec<(u32, u64)> {
        let mut counts: Vec<(u32, u64)> = codec::decode_message(&self.0).unwrap_or_default();
        (1..counts.len()).for_each(|at| counts[at].0 += counts[at - 1].0);
        counts
    }
}

pub(super) type AttemptId = (StageId, u32);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToWorker {
    Welcome(Welcome),
    /// Precedes the worker's first run of an attempt, since its inputs can be large.
    Attempt {
        attempt: Arc<StageAttempt>,
        /// The plan call that builds its code.
        plan: Option<EndpointId>,
        limits: Limits,
        /// The stores that hold its inputs, by the workers that wrote to them.
        stores: Vec<(WorkerId, Address)>,
    },
    /// What this worker has stored is lost, so nobody should wait for it.
    Removed(WorkerId),
    Launch(RunId, AttemptId, Vec<Assignment>),
    /// The attempts will launch no more runs, and the jobs have ended.
    Retire(Vec<AttemptId>, Vec<JobId>),
    Command(Command),
    Reply(u64, Result<Bytes, Box<Failure>>),
    /// The driver has dropped this endpoint.
    Forget(EndpointId),
    /// The user has switched a cache on or off.
    Switch(DatasetId, bool),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToDriver {
    News(RunId, RunNews, Vec<(TaskId, Attachment)>),
    Request(u64, EndpointId, (u32, u32)),
    Call(u64, EndpointId, Bytes),
    Lease(u64, LeaseRequest),
    Pulse(Vitals, Vec<(RunId, GaugeReading)>),
}

pub(super) fn encode(message: &impl Serialize) -> Bytes {
    codec::encode_message(message).into()
}
