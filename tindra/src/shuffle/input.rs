//! One input of a wide operator: a shuffle, or a parent that is partitioned as needed already.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::{iter, vec};

use tindra_executor::{BlockWriter, ShuffleBatches, ShuffleReader, Task, TaskCode};
use tindra_lineage::{DatasetId, Dependency, ShuffleId};
use tindra_scheduler_actor::backend::{Share, Stored};
use tindra_scheduler_actor::dag;
use tindra_store::RecordType;

use super::output::{Fill, MapSide, filling};
use super::{ALL, Layout, Placing, buckets_in_share};
use crate::context::Registration;
use crate::deep::Deep;
use crate::graph::{Batches, Meta};
use crate::reuse::{Role, ShapeOf, shape_of};
use crate::{Boxed, Data, Pipe};

/// Buckets are taken together until they hold this many records, so that small ones cost little.
const PIECE_RECORDS: usize = 4096;

type Write = dyn Fn(&Task) + Send + Sync;

/// The code of a map stage. Its output is kept for as long as a dataset or a task holds this.
pub(crate) struct Shuffle {
    id: ShuffleId,
    /// The operator that reads it.
    reader: DatasetId,
    record_type: RecordType,
    write: Deep<Box<Write>>,
    registration: Registration,
}

impl TaskCode for Shuffle {
    fn run(&self, task: &Task) {
        (self.write)(task);
    }
}

impl Drop for Shuffle {
    // Only posts: this may run on a web worker, which must not wait for the disk.
    fn drop(&mut self) {
        self.registration.core.post(dag::Event::Released(Stored::Shuffle(self.id)));
    }
}

impl Shuffle {
    /// Input number `position` of the operator of `meta`, which has made it a shuffle.
    fn new(
        meta: &Meta,
        position: usize,
        placing: Placing,
        record_type: RecordType,
        shape: ShapeOf,
        fill: Box<Fill>,
    ) -> Arc<Self> {
        let &Dependency::Shuffle(ref parent, id) = &meta.node.dependencies()[position] else {
            panic!("the operator has made this input a shuffle")
        };
        let (Placing { place, hashing }, layout) = (placing, Layout::of(meta.node.partitions()));
        let memo = meta.memo(Role::Shuffle { input: position, shape, hashing }, parent);
        let map_side = MapSide { layout, record_type, fill, place, memo };
        let write = move |task: &Task| {
            task.write_shuffle(id, layout.partitions, layout.buckets(), &|destination| {
                map_side.output(task, destination)
            });
        };
        Arc::new_cyclic(|this: &Weak<Shuffle>| Shuffle {
            id,
            reader: meta.node.id(),
            record_type,
            write: Deep::new(Box::new(write)),
            registration: meta.core.register_code(id.code(), this.clone()),
        })
    }

    fn open(&self, task: &Task, layout: Layout, partition: usize) -> Extent {
        let (buckets, total) = (layout.buckets_of(partition), layout.buckets());
        Extent {
            reader: Some(ShuffleReader::new(task, self.id, buckets, total, self.record_type)),
            share: task.share().filter(|share| share.divider == self.reader),
        }
    }
}

pub(crate) enum ShuffleInput<T> {
    Narrow(Boxed<T>),
    Shuffled(Arc<Shuffle>),
}

impl<T: Data> ShuffleInput<T> {
    /// Input number `position` of the operator of `meta`. If that is a shuffle, `write` computes a
    /// partition of `parent` into buckets; if not, `parent` is read as it is.
    pub(crate) fn new<P: Pipe<Item = T>>(
        meta: &Meta,
        position: usize,
        parent: P,
        placing: Placing,
        write: impl Fn(&P, &Task, usize, &mut BlockWriter<T>) + Send + Sync + 'static,
    ) -> Self {
        if meta.is_narrow(position) {
            return Self::Narrow(parent.boxed());
        }
        Self::shuffled(meta, position, placing, move |task, at, out| write(&parent, task, at, out))
    }

    /// An input that is a shuffle, whose records may differ from those of its parent.
    pub(crate) fn shuffled(
        meta: &Meta,
        position: usize,
        placing: Placing,
        write: impl Fn(&Task, usize, &mut BlockWriter<T>) + Send + Sync + 'static,
    ) -> Self {
        let (record_type, fill) = (RecordType::of::<T>(), filling(write));
        Self::Shuffled(Shuffle::new(meta, position, placing, record_type, shape_of::<T>, fill))
    }

    pub(crate) fn open(&self, task: &Task, layout: Layout, partition: usize) -> Opened<T> {
        let (narrow, extent) = match self {
            Self::Narrow(parent) => (Some(parent.clone()), Extent { reader: None, share: None }),
            Self::Shuffled(shuffle) => (None, shuffle.open(task, layout, partition)),
        };
        Opened { task: task.clone(), narrow, partition, extent }
    }

    /// The task's part of a partition, in pieces that share no key.
    pub(crate) fn pieces(&self, task: &Task, layout: Layout, partition: usize) -> Pieces<T> {
        let opened = self.open(task, layout, partition);
        Pieces { ranges: opened.extent.pieces(layout.buckets_of(partition)), opened }
    }
}

/// One partition of an input.
pub(crate) struct Opened<T> {
    task: Task,
    narrow: Option<Boxed<T>>,
    partition: usize,
    pub(crate) extent: Extent,
}

impl<T: Data> Opened<T> {
    /// The records at these positions in these buckets. For a narrow input, that must be all.
    pub(crate) fn batches(&self, buckets: Range<u32>, positions: Range<usize>) -> Batches<T> {
        if let Some(parent) = &self.narrow {
            return parent.batches(&self.task, self.partition);
        }
        let expected = self.extent.records(buckets.clone()).unwrap_or(0).min(positions.len());
        Batches::shuffled(self.extent.batches(buckets, positions), expected)
    }
}

pub(crate) struct Pieces<T> {
    opened: Opened<T>,
    ranges: vec::IntoIter<Range<u32>>,
}

impl<T: Data> Iterator for Pieces<T> {
    type Item = Batches<T>;

    fn next(&mut self) -> Option<Batches<T>> {
        Some(self.opened.batches(self.ranges.next()?, ALL))
    }
}

/// What is known of the size of a partition. Of a narrow input, nothing is.
pub(crate) struct Extent {
    reader: Option<ShuffleReader>,
    /// The task's share of the partition, if it is for this input's operator to divide it.
    pub(crate) share: Option<Share>,
}

impl Extent {
    /// Whether it is sure to have no records.
    pub(crate) fn is_empty(&self) -> bool {
        self.reader.as_ref().is_some_and(ShuffleReader::is_empty)
    }

    /// About how many records these buckets hold.
    pub(crate) fn records(&self, buckets: Range<u32>) -> Option<usize> {
        Some(self.reader.as_ref()?.records(buckets))
    }

    /// About how much memory the records at these positions in these buckets would take.
    pub(crate) fn bytes(&self, buckets: Range<u32>, positions: Range<usize>) -> Option<usize> {
        let reader = self.reader.as_ref()?;
        let records = reader.records(buckets).min(positions.end).saturating_sub(positions.start);
        Some(records * reader.record_bytes().max(1))
    }

    fn pieces(&self, buckets: Range<u32>) -> vec::IntoIter<Range<u32>> {
        let records = |buckets| self.records(buckets);
        let buckets = if self.is_empty() { 0..0 } else { buckets };
        pieces(buckets_in_share(self.share, buckets, records), records)
    }

    fn batches(&self, buckets: Range<u32>, positions: Range<usize>) -> ShuffleBatches {
        self.reader.as_ref().expect("it is not narrow").batches(buckets, positions)
    }
}

/// Cuts a partition's buckets into the ranges that are worked on one at a time.
pub(crate) fn pieces(
    mut buckets: Range<u32>,
    records: impl Fn(Range<u32>) -> Option<usize>,
) -> vec::IntoIter<Range<u32>> {
    let next_piece = || {
        let ends = buckets.clone().next().map(|start| start + 1..buckets.end)?;
        let is_enough =
            |end| records(buckets.start..end).is_some_and(|records| records >= PIECE_RECORDS);
        let end = is_enough(buckets.end)
            .then(|| ends.into_iter().find(|end| is_enough(*end)))
            .flatten()
            .unwrap_or(buckets.end);
        Some(std::mem::replace(&mut buckets.start, end)..end)
    };
    iter::from_fn(next_piece).collect::<Vec<_>>().into_iter()
}
