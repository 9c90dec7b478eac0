//! One task's use of a memo: it loads its output, or else computes and stores it.
//!
//! A parcel holds a [`Header`], the output, and what the task added to accumulators.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tindra_executor::{Posted, Task};
use tindra_lineage::{Failure, Miss, Reuse};
use tindra_store::vault::{Deposit, ParcelReader, ParcelWriter};
use tindra_store::{Block, BlockError, Destination, Digest, RecordType};

use super::memo::{Lookup, Memo, Question, Tally};
use crate::Data;
use crate::context::unique_digest;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Header {
    /// Tells this computation from any other of the same partition.
    stamp: u64,
    /// The stamps of the map outputs that it read, where another computation of those might differ.
    basis: Digest,
    placement: Digest,
}

pub(crate) struct Visit {
    memo: Arc<Memo>,
    task: Task,
    partition: usize,
    lookup: Lookup,
    header: Header,
    began: Instant,
}

/// Reads a parcel's output, and is told whether its buckets still hold. `None` if it is of no use.
type Read<'a, V> = &'a mut dyn FnMut(&mut ParcelReader, bool) -> Result<Option<V>, BlockError>;

impl Memo {
    /// For the output of the task's stage. `None` if that is not to be stored.
    pub(crate) fn visit(self: &Arc<Self>, task: &Task) -> Option<Visit> {
        let partition = task.share().is_none().then(|| task.assignment().partition as usize)?;
        self.visit_partition(task, partition, task.stage().record_limit)
    }

    fn visit_partition(
        self: &Arc<Self>,
        task: &Task,
        partition: usize,
        record_limit: Option<u64>,
    ) -> Option<Visit> {
        let lookup = self.ask::<Option<Lookup>>(&Question::Look { partition, record_limit });
        let lookup = lookup.map_err(|failure| task.fail(failure)).ok()??;
        let inputs = lookup.basis.iter().filter_map(|shuffle| task.input(*shuffle));
        let stamps = inputs.flat_map(|input| &input.outputs).map(|output| Some((*output)?.stamp));
        let basis = Digest::of(&stamps.collect::<Option<Vec<_>>>()?);
        if !lookup.slots.is_empty() {
            task.postings().borrow_mut().get_or_insert_default();
        }
        let stamp = u128::from_le_bytes(unique_digest().0) as u64 | 1;
        let header = Header { stamp, basis, placement: lookup.placement };
        let (memo, task) = (Arc::clone(self), task.clone());
        Some(Visit { memo, task, partition, lookup, header, began: Instant::now() })
    }

    /// Gives the block for a partition of a cache: the stored one, or else that which `fill` makes.
    pub(crate) fn fill_cache<T: Data>(
        self: &Arc<Self>,
        task: &Task,
        partition: usize,
        destination: Destination,
        fill: &dyn Fn(Destination) -> Arc<Block>,
    ) -> Arc<Block> {
        let Some(mut visit) = self.visit_partition(task, partition, None) else {
            return fill(destination);
        };
        // It will be read again and again, so it is decoded now.
        let mut read = |parcel: &mut ParcelReader, _| {
            decode_block(task, parcel, (destination.clone(), 1), |_: &T| 0).map(Some)
        };
        let loaded = visit.load(&mut read).ok();
        let was_loaded = loaded.is_some();
        let block = loaded.unwrap_or_else(|| fill(destination));
        visit.keep_postings();
        if !was_loaded {
            let stop = || task.should_stop();
            visit.store(&mut |parcel| parcel.block(&block, &stop), Visit::on_filled);
        }
        block
    }

    /// Notes that the task reads a partition of this cache, whoever has computed it.
    pub(crate) fn on_cache_read(&self, task: &Task, partition: usize) {
        if let Some(postings) = &mut *task.postings().borrow_mut() {
            postings.extend(self.postings.lock().get(&partition).into_iter().flatten().cloned());
        }
    }
}

/// Makes a block of a stored one's records, each in the bucket that `place` gives.
pub(crate) fn decode_block<T: Data>(
    task: &Task,
    parcel: &mut ParcelReader,
    (destination, buckets): (Destination, usize),
    place: impl Fn(&T) -> u32,
) -> Result<Arc<Block>, BlockError> {
    let mut writer = task.writer_to(destination, buckets);
    for page in task.checked(parcel.pages()) {
        for records in page?.into_records() {
            records?.into_iter().for_each(|record| writer.push_rarely(place(&record), record));
        }
    }
    Ok(writer.finish())
}

/// Makes a block of a stored one as it is, without decoding it.
pub(crate) fn import_block(
    task: &Task,
    parcel: &mut ParcelReader,
    of: RecordType,
    destination: Destination,
) -> Result<Arc<Block>, BlockError> {
    let pages = task.checked(parcel.pages());
    pages.process_results(|mut pages| Block::import(&mut pages, of, destination, task))?
}

impl Visit {
    /// Returns the stage's output for this task: the stored one, or else what `compute` gives, which
    /// `write` then stores. Also returns its stamp.
    pub(crate) fn recall_or<V>(
        mut self,
        read: Read<'_, V>,
        compute: impl FnOnce() -> V,
        write: impl Fn(&V, &mut ParcelWriter) -> Result<(), BlockError>,
    ) -> (V, u64) {
        let (loaded, stamp) = (self.load(read), self.header.stamp);
        let reuse = loaded.as_ref().err().map_or(Reuse::Hit, |miss| Reuse::Miss(*miss));
        self.task.note(|notes| (notes.reuse, notes.stamp) = (Some(reuse), stamp));
        let output = loaded.unwrap_or_else(|_| {
            let output = compute();
            self.store(&mut |parcel| write(&output, parcel), |_| ());
            output
        });
        (output, stamp)
    }

    fn load<V>(&mut self, read: Read<'_, V>) -> Result<V, Miss> {
        let (name, parcel) = self.lookup.found.take().ok_or(self.lookup.miss)?;
        let damaged = |_: BlockError| Miss::Damaged;
        let mut parcel = ParcelReader::open(&self.lookup.depot, name, parcel).map_err(damaged)?;
        let header: Header = parcel.message().map_err(damaged)?;
        if header.basis != self.header.basis {
            return Err(Miss::InputChanged);
        }
        let output = read(&mut parcel, header.placement == self.header.placement);
        let output = output.map_err(damaged)?.ok_or(self.lookup.miss)?;
        self.replay(parcel.message().map_err(damaged)?);
        if name != self.lookup.name {
            self.memo.node.set_position_read();
        }
        self.header.stamp = header.stamp;
        Ok(output)
    }

    fn replay(&self, tallies: Vec<Tally>) {
        if tallies.is_empty() || self.task.is_stopped() {
            return;
        }
        let posted = tallies.iter().filter_map(|tally| {
            let (accumulator, place) = *self.lookup.slots.get(tally.slot)?;
            Some(tally.clone().posted(accumulator, place))
        });
        self.task.postings().borrow_mut().get_or_insert_default().extend(posted);
        let question =
            Question::Replay { partition: self.partition, task: self.task.id(), tallies };
        self.memo.ask(&question).unwrap_or_else(|failure| self.task.fail(failure));
    }

    /// Writes the output now, and has it entered if the task succeeds, after `before_entry`.
    fn store(
        self,
        write: &mut dyn FnMut(&mut ParcelWriter) -> Result<(), BlockError>,
        before_entry: fn(&Self),
    ) {
        if self.task.is_stopped() {
            return;
        }
        let by_position = self.memo.node.stage_members().iter().any(|it| it.has_read_position());
        let name = if by_position { self.lookup.name_by_position } else { self.lookup.name };
        let mut parcel = ParcelWriter::new(&self.lookup.depot, name);
        let header = parcel.message(&self.header).map_err(BlockError::from);
        if let Err(error) = header.and_then(|()| write(&mut parcel)) {
            return self.task.fail_on_block(error);
        }
        // An operator that was not read to its end posts only then.
        self.task.clone().on_success(move |task| {
            before_entry(&self);
            self.enter(name, parcel).unwrap_or_else(|failure| task.fail(failure));
        });
    }

    fn enter(&self, name: Digest, mut parcel: ParcelWriter) -> Result<(), Box<Failure>> {
        let tally =
            |(slot, it): (usize, Posted)| Tally { slot, is_whole: it.is_whole, value: it.value };
        parcel.message(&self.postings().into_iter().map(tally).collect_vec())?;
        let deposit = Deposit { name, parcel: parcel.finish()?, cost: self.began.elapsed() };
        self.memo.ask(&Question::Deposit(deposit))
    }

    /// By slot, what the task has posted for this output.
    fn postings(&self) -> BTreeMap<usize, Posted> {
        let mut by_slot = BTreeMap::<_, Posted>::new();
        for posted in self.task.postings().borrow().iter().flatten() {
            let slot =
                self.lookup.slots.iter().position(|it| *it == (posted.accumulator, posted.place));
            let is_better =
                |slot: &_| by_slot.get(slot).is_none_or(|it| it.is_whole <= posted.is_whole);
            by_slot.extend(slot.filter(is_better).map(|slot| (slot, posted.clone())));
        }
        by_slot
    }

    fn on_filled(&self) {
        self.keep_postings();
        if !self.lookup.slots.is_empty() {
            let told = self.memo.ask(&Question::Filled(self.partition));
            told.unwrap_or_else(|failure| self.task.fail(failure));
        }
    }

    fn keep_postings(&self) {
        let postings = self.postings().into_values().collect_vec();
        if !postings.is_empty() && !self.task.is_stopped() {
            self.memo.postings.lock().insert(self.partition, postings);
        }
    }
}
