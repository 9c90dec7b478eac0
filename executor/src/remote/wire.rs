//! The messages between a driver and its workers, which are always the same binary.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tindra_lineage::{DatasetId, Failure, JobId, RunId, ShuffleId, StageId, TaskId};
use tindra_scheduler_actor::backend::{Assignment, Command, RunNews, StageAttempt};
use tindra_store::{Limits, codec};

use super::{EndpointId, LeaseRequest};

/// What a worker is told first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// How many tasks it runs at once.
    pub slots: usize,
    /// Its memory budget, unless it should work one out for its machine.
    pub memory_limit: Option<usize>,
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
    /// Where its shuffle output is, and how many records each bucket has.
    Output(Parts, BucketRecords),
}

/// For each stored part of a map output, the buckets that it has records of.
pub(super) type Parts = Arc<[RangeInclusive<u32>]>;

/// How many records each bucket has. The driver keeps this for every map task, so it stays encoded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BucketRecords(Bytes);

impl BucketRecords {
    pub(super) fn new(counts: &[(u32, u64)]) -> Self {
        Self(encode(&counts))
    }

    pub(super) fn counts(&self) -> Vec<(u32, u64)> {
        codec::decode_message(&self.0).unwrap_or_default()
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
        /// The map outputs among its inputs that this worker has not been told of.
        outputs: Vec<(ShuffleId, TaskId, Parts)>,
    },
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
}

pub(super) fn encode(message: &impl Serialize) -> Bytes {
    codec::encode_message(message).into()
}
