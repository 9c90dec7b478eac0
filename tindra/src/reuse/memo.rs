//! Where the tasks of one stage, cache or async operator ask about their output, from any process.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra_executor::Posted;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::{Failure, Miss, Node, ShuffleId, TaskId};
use tindra_store::vault::{Deposit, Depot, Parcel};
use tindra_store::{Digest, codec};

use super::call;
use super::script::{Script, Slot};
use crate::context::{Core, Registration};

pub(crate) struct Memo {
    id: EndpointId,
    /// What its tasks compute.
    pub(super) node: Arc<Node>,
    /// Only on the driver, and only once a job needs it.
    script: Mutex<Option<Arc<Script>>>,
    /// For a cache, what computing each partition has added to accumulators. A task that only reads
    /// the partition must store that too, since its output may be all that a later run loads.
    pub(super) postings: Mutex<HashMap<usize, Vec<Posted>>>,
    /// For a cache, on the driver, the partitions whose updates its accumulators have had. Reading a
    /// cache adds nothing, which shows after an accumulator's `take`.
    counted: Mutex<HashSet<usize>>,
    registration: Registration,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// Gives an `Option<Lookup>`.
    Look {
        partition: usize,
        record_limit: Option<u64>,
    },
    /// Gives an `Option<Parcel>`.
    Find(Digest),
    Deposit(Deposit),
    /// Tells that this partition of a cache has been computed.
    Filled(usize),
    Replay {
        partition: usize,
        task: TaskId,
        tallies: Vec<Tally>,
    },
}

/// What a task needs in order to load its output, or to store it.
#[derive(Serialize, Deserialize)]
pub(super) struct Lookup {
    pub(super) depot: Depot,
    pub(super) name: Digest,
    pub(super) name_by_position: Digest,
    /// With the name that it has.
    pub(super) found: Option<(Digest, Parcel)>,
    pub(super) placement: Digest,
    pub(super) basis: Vec<ShuffleId>,
    pub(super) miss: Miss,
    /// Each accumulator that it may add to, with each place that it may do so from.
    pub(super) slots: Vec<(EndpointId, (u64, usize))>,
}

/// A [`Posted`] without the ids, which hold only in one process.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) slot: usize,
    pub(super) is_whole: bool,
    pub(super) value: Bytes,
}

impl Tally {
    pub(super) fn posted(self, accumulator: EndpointId, place: (u64, usize)) -> Posted {
        Posted { accumulator, place, is_whole: self.is_whole, value: self.value }
    }
}

impl Memo {
    /// A memo for what is computed of `node`, if a durable plan is running on this thread.
    pub(crate) fn of(core: &Arc<Core>, node: &Arc<Node>) -> Option<Arc<Self>> {
        let id = call::is_durable().then(|| EndpointId(core.next_id()))?;
        Some(Arc::new_cyclic(|this: &Weak<Self>| Self {
            id,
            node: Arc::clone(node),
            script: Mutex::default(),
            postings: Mutex::default(),
            counted: Mutex::default(),
            registration: core.register_endpoint(id, this.clone()),
        }))
    }

    pub(super) fn script(&self) -> Option<Arc<Script>> {
        self.script.lock().clone()
    }

    pub(super) fn set_script(&self, script: Script) {
        *self.script.lock() = Some(Arc::new(script));
    }

    /// Has its tasks compute from now on, and store nothing.
    pub(crate) fn retire(&self) {
        self.node.make_durable().set(self.node.id().cache_code(), false);
        self.script.lock().take();
    }

    pub(super) fn ask<A: DeserializeOwned>(&self, question: &Question) -> Result<A, Box<Failure>> {
        let question = codec::encode_message(question);
        codec::decode_message(&match self.registration.core.executor.uplink() {
            Some(uplink) => uplink.call(self.id, question.into())?,
            None => self.answer(&question)?,
        })
    }
}

impl Endpoint for Memo {
    fn answer(&self, question: &[u8]) -> Result<Bytes, Box<Failure>> {
        let Some(script) = self.script() else {
            return Ok(codec::encode_message(&None::<()>).into());
        };
        let answer = match codec::decode_message(question)? {
            Question::Look { partition, record_limit } => {
                codec::encode_message(&Some(look(&script, partition, record_limit)))
            }
            Question::Find(name) => codec::encode_message(&script.vault().find(name)),
            Question::Deposit(deposit) => {
                script.deposit(deposit);
                Vec::new()
            }
            Question::Replay { partition, task, tallies } => {
                replay(&script.slots(partition), task, tallies)?;
                Vec::new()
            }
            Question::Filled(partition) => {
                self.counted.lock().insert(partition);
                Vec::new()
            }
        };
        Ok(answer.into())
    }
}

fn replay(slots: &[Slot], task: TaskId, tallies: Vec<Tally>) -> Result<(), Box<Failure>> {
    let mut caches = Vec::new();
    for (slot, tally) in tallies.into_iter().filter_map(|it| Some((slots.get(it.slot)?, it))) {
        if slot.cache.as_ref().is_none_or(|(memo, at)| !memo.counted.lock().contains(at)) {
            slot.accumulator.replay(task, tally.posted(slot.accumulator.id(), slot.place))?;
            caches.extend(&slot.cache);
        }
    }
    caches.into_iter().for_each(|(memo, at)| _ = memo.counted.lock().insert(*at));
    Ok(())
}

fn look(script: &Script, partition: usize, record_limit: Option<u64>) -> Lookup {
    let (vault, names) = (script.vault(), script.names_of(partition, record_limit));
    let slots = script.slots(partition).into_iter().map(|it| (it.accumulator.id(), it.place));
    Lookup {
        depot: vault.depot().clone(),
        name: names[0],
        name_by_position: names[1],
        found: names.into_iter().find_map(|name| Some((name, vault.find(name)?))),
        placement: script.placement,
        basis: script.basis.clone(),
        miss: script.miss,
        slots: slots.collect(),
    }
}
