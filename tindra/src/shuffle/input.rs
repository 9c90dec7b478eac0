//! One input of a wide operator: a shuffle, or a parent that is partitioned as needed already.

use std::iter;
use std::ops::Range;
use std::sync::{Arc, Weak};

use tindra_executor::{BlockWriter, ShuffleReader, Task, TaskCode};
use tindra_lineage::{DatasetId, Dependency, ShuffleId};
use tindra_scheduler_actor::backend::{Share, Stored};
use tindra_scheduler_actor::dag;

use super::output::{Fill, MapSide};
use super::{Layout, Placing};
use crate::context::Registration;
use crate::deep::Deep;
use crate::graph::{Batches, Meta};
use crate::reuse::{Role, shape_of};
use crate::{Boxed, Data, Pipe};

/// Buckets are taken together until they hold this many records, so that small ones cost little.
const PIECE_RECORDS: usize = 4096;

type Write = dyn Fn(&Task) + Send + Sync;

/// The code of a map stage. Its output is kept for as long as a dataset or a task holds this.
pub(crate) struct Shuffle {
    id: ShuffleId,
    /// The operator that reads it.
    reader: DatasetId,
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

pub(crate) enum Input<T> {
    Narrow(Boxed<T>),
    Shuffled(Arc<Shuffle>),
}

impl<T: Data> Input<T> {
    /// Input number `position` of the operator of `meta`. If that is a shuffle, `write` computes a
    /// partition of `parent` into buckets; if not, `parent` is read as it is.
    pub(crate) fn new<P: Pipe<Item = T>>(
        meta: &Meta,
        position: usize,
        parent: P,
        placing: Placing<T>,
        write: impl Fn(&P, &Task, usize, &mut BlockWriter<T>) + Send + Sync + 'static,
    ) -> Self {
        match meta.node.dependencies()[position] {
            Dependency::Narrow(..) => Self::Narrow(parent.boxed()),
            Dependency::Shuffle(..) => {
                let fill =
                    move |task: &Task, partition, out: &mut _| write(&parent, task, partition, out);
                Self::shuffled(meta, position, placing, Box::new(fill))
            }
        }
    }

    /// An input that is a shuffle, whose records may differ from those of its parent.
    pub(crate) fn shuffled(
        meta: &Meta,
        position: usize,
        Placing { place, hashing }: Placing<T>,
        fill: Box<Fill<T>>,
    ) -> Self {
        let &Dependency::Shuffle(ref parent, id) = &meta.node.dependencies()[position] else {
            panic!("the operator has made this input a shuffle")
        };
        let layout = Layout::of(meta.node.partitions());
        let memo =
            meta.memo(Role::Shuffle { input: position, shape: shape_of::<T>, hashing }, parent);
        let map_side = MapSide { layout, fill, place, memo };
        let write = move |task: &Task| {
            task.write_shuffle(id, layout.partitions, layout.buckets(), |destination| {
                map_side.output(task, destination)
            });
        };
        Self::Shuffled(Arc::new_cyclic(|this: &Weak<Shuffle>| Shuffle {
            id,
            reader: meta.node.id(),
            write: Deep::new(Box::new(write)),
            registration: meta.core.register_code(id.code(), this.clone()),
        }))
    }

    pub(crate) fn open(&self, task: &Task, layout: Layout, partition: usize) -> Opened<T> {
        match self {
            Self::Narrow(parent) => Opened::Narrow(parent.clone(), partition),
            Self::Shuffled(shuffle) => Opened::Shuffled(
                ShuffleReader::new(
                    task,
                    shuffle.id,
                    layout.buckets_of(partition),
                    layout.buckets(),
                ),
                task.share().filter(|share| share.divider == shuffle.reader),
            ),
        }
    }
}

/// One partition of an input.
pub(crate) enum Opened<T> {
    Narrow(Boxed<T>, usize),
    Shuffled(ShuffleReader<T>, Option<Share>),
}

impl<T: Data> Opened<T> {
    /// The task's share of the partition, if it is for this input's operator to divide it.
    pub(crate) fn share(&self) -> Option<Share> {
        match self {
            Self::Narrow(..) => None,
            Self::Shuffled(_, share) => *share,
        }
    }

    /// Whether it is sure to have no records.
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Shuffled(reader, _) if reader.is_empty())
    }

    /// About how many records these buckets hold. `None` for a narrow input, which has no buckets.
    pub(crate) fn records(&self, buckets: Range<u32>) -> Option<usize> {
        match self {
            Self::Narrow(..) => None,
            Self::Shuffled(reader, _) => Some(reader.records(buckets)),
        }
    }

    /// About how much memory the records that [`batches`](Self::batches) gives would take.
    pub(crate) fn bytes(&self, buckets: Range<u32>, positions: Range<usize>) -> Option<usize> {
        let Self::Shuffled(reader, _) = self else { return None };
        let records = reader.records(buckets).min(positions.end).saturating_sub(positions.start);
        Some(records * reader.record_bytes().max(1))
    }

    /// The records at these positions in these buckets. For a narrow input, that must be all.
    pub(crate) fn batches(
        &self,
        task: &Task,
        buckets: Range<u32>,
        positions: Range<usize>,
    ) -> Batches<T> {
        match self {
            Self::Narrow(parent, partition) => parent.batches(task, *partition),
            Self::Shuffled(reader, _) => Batches::new(reader.batches(buckets, positions)),
        }
    }
}

/// Cuts a partition's buckets into the ranges that are worked on one at a time.
pub(crate) fn pieces(
    mut buckets: Range<u32>,
    records: impl Fn(Range<u32>) -> Option<usize>,
) -> std::vec::IntoIter<Range<u32>> {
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
