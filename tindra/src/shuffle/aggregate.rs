//! The combined records of a partition, a tableful at a time.

use std::mem;
use std::sync::Arc;

use hashbrown::hash_table::IntoIter;
use tindra_executor::Task;
use tindra_store::{Block, Purpose};

use super::combiner::{Combine, Combiner, Outlet, Spill};
use super::table::Table;
use super::{SPILL_BUCKETS, read_spill_bucket};
use crate::graph::Batches;
use crate::{Data, Key};

/// Pieces are much alike, so each table starts at the size of the last, up to this.
const MOST_EXPECTED_KEYS: usize = 1 << 16;

/// Gives a combiner the next piece, which shares no key with any other. Returns false if there is none.
pub(crate) type NextPiece<K, C> = Box<dyn FnMut(&mut Combiner<'_, K, C>) -> bool>;
/// Gives it records that have been combined in part.
pub(crate) type Merge<K, C> = Arc<dyn Fn(&mut Combiner<'_, K, C>, Batches<(K, C)>) + Send + Sync>;

pub(crate) struct Aggregate<K, C> {
    /// Empty between pieces, but its reservation stands for `ready`. `None` after the end.
    table: Option<Table<K, C>>,
    ready: IntoIter<(K, C)>,
    task: Task,
    next_piece: NextPiece<K, C>,
    merge: Merge<K, C>,
    spill: Spill<K, C>,
    spilled: Spilled,
    expected_keys: usize,
}

/// The parts that have not fitted, and are still to be combined.
#[derive(Default)]
struct Spilled(Vec<Part>);

struct Part {
    block: Arc<Block>,
    bucket: u32,
    /// How often it has been split.
    level: u32,
}

impl Spilled {
    fn add(&mut self, block: Arc<Block>, level: u32) {
        let part = |bucket| Part { block: Arc::clone(&block), bucket, level };
        self.0.extend((0..SPILL_BUCKETS).map(part));
    }

    fn next(&mut self) -> Option<Part> {
        self.0.pop()
    }
}

/// Combines each of `pieces`, no two of which share a key.
pub(crate) fn aggregate<K: Key, V: Data, F: Combine<V>>(
    task: &Task,
    mut pieces: impl Iterator<Item = Batches<(K, V)>> + 'static,
    combine: Arc<F>,
) -> Aggregate<K, F::Combiner> {
    let merge = Aggregate::merging(Arc::clone(&combine));
    let next_piece = move |combiner: &mut Combiner<'_, _, _>| {
        pieces.next().map(|piece| combiner.add_batches(piece, &*combine)).is_some()
    };
    Aggregate::new(task, Box::new(next_piece), merge)
}

/// Takes the combiners of `F` as its values.
struct Merging<F, V>(Arc<F>, std::marker::PhantomData<fn(V)>);

impl<V: Data, F: Combine<V>> Combine<F::Combiner> for Merging<F, V> {
    type Combiner = F::Combiner;

    #[inline]
    fn create(&self, value: F::Combiner) -> F::Combiner {
        value
    }

    #[inline]
    fn add(&self, combiner: F::Combiner, value: F::Combiner) -> F::Combiner {
        self.0.merge(combiner, value)
    }

    fn merge(&self, first: F::Combiner, second: F::Combiner) -> F::Combiner {
        self.0.merge(first, second)
    }
}

impl<K: Key, C: Data> Aggregate<K, C> {
    pub(crate) fn merging<V: Data, F: Combine<V, Combiner = C>>(combine: Arc<F>) -> Merge<K, C> {
        let merging = Merging(combine, std::marker::PhantomData);
        Arc::new(move |combiner, batches| combiner.add_batches(batches, &merging))
    }

    pub(crate) fn new(task: &Task, next_piece: NextPiece<K, C>, merge: Merge<K, C>) -> Self {
        let required = task.account().reserve(Purpose::Required);
        Self {
            table: Some(Table::new(task, usize::MAX)),
            ready: IntoIter::default(),
            task: task.clone(),
            next_piece,
            merge,
            spill: Spill { level: 0, writer: None, required },
            spilled: Spilled::default(),
            expected_keys: 0,
        }
    }

    /// Combines the next piece. If that does not fit, it gives nothing and leaves the piece in parts.
    fn fill(&mut self) -> Option<IntoIter<(K, C)>> {
        let (mut table, part) = (self.table.take()?, self.spilled.next());
        if self.task.is_stopped() {
            return None;
        }
        table.expect_keys(self.expected_keys);
        self.spill.required.resize(0);
        self.spill.level = if let Some(part) = &part { part.level } else { 0 };
        let mut combiner = Combiner::new(table, Outlet::Spill(&mut self.spill));
        if let Some(Part { block, bucket, .. }) = part {
            (self.merge)(&mut combiner, read_spill_bucket(&self.task, &block, bucket));
        } else if !(self.next_piece)(&mut combiner) {
            return None;
        }
        let table = self.table.insert(combiner.into_table());
        self.expected_keys = table.entries.len().min(MOST_EXPECTED_KEYS);
        if let Some(writer) = self.spill.writer.take() {
            self.spilled.add(writer.finish(), self.spill.level + 1);
        }
        Some(table.take())
    }
}

impl<K: Key, C: Data> Iterator for Aggregate<K, C> {
    type Item = (K, C);

    #[inline]
    fn next(&mut self) -> Option<(K, C)> {
        while !self.task.should_stop() {
            if let Some(entry) = self.ready.next() {
                return Some(entry);
            }
            self.ready = IntoIter::default();
            self.ready = self.fill()?;
        }
        None
    }

    #[inline]
    fn fold<B, F: FnMut(B, (K, C)) -> B>(mut self, mut total: B, mut step: F) -> B {
        let task = self.task.clone();
        let (stop, mut ready) = (task.stop_flag(), Some(mem::take(&mut self.ready)));
        while let Some(entries) = ready {
            for entry in entries {
                if stop.should_stop() {
                    return total;
                }
                total = step(total, entry);
            }
            ready = self.fill();
        }
        total
    }
}
