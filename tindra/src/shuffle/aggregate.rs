//! Combining by key: before a shuffle where that pays, and after it within the budget.

use std::iter;
use std::sync::Arc;

use tindra_executor::{BlockWriter, Task};
use tindra_store::{Block, Purpose, Reservation};

use super::table::Table;
use super::{MAX_SPILL_LEVEL, SPILL_BUCKETS, hash, spill_bucket};
use crate::graph::Batches;
use crate::{Data, Key};

/// A map-side table is first judged at this many keys, while it still fits in the CPU's cache.
const FIRST_TABLE_KEYS: usize = 7 << 12;
const MAX_TABLE_KEYS: usize = 7 << 17;
/// A table that will hold every key is worth filling, if its entries take no more than this.
const WHOLE_TABLE_BYTES: usize = 16 << 20;

/// How many records go together into a table that misses the cache.
const GROUP: usize = 64;

/// How values of type `V` fold into a combiner.
pub(crate) trait Combine<V>: Send + Sync + 'static {
    type Combiner: Data;

    fn create(&self, value: V) -> Self::Combiner;
    fn add(&self, combiner: Self::Combiner, value: V) -> Self::Combiner;
    fn merge(&self, first: Self::Combiner, second: Self::Combiner) -> Self::Combiner;
}

/// Hands `out` a map task's records, each with the hash of its key, combined for as long as keys
/// repeat enough for that to pay.
#[inline]
pub(crate) fn combine_before_shuffle<K: Key, V: Data, F: Combine<V>>(
    task: &Task,
    records: impl Iterator<Item = (K, V)>,
    combine: &F,
    mut out: impl FnMut(u64, (K, F::Combiner)),
) {
    let mut state = MapSide {
        table: Table::new(task),
        memory: task.account().reserve(Purpose::Working),
        limit: FIRST_TABLE_KEYS,
        misses_cache: false,
    };
    let (create, add) = (|v| combine.create(v), |c, v| combine.add(c, v));
    let mut group = Vec::new();
    // Records folded since the table was last empty, and records still to be passed straight through.
    let counts = records.fold((0, 0), |(seen, bypass), (key, value)| {
        let key_hash = hash(&key);
        if bypass > 0 {
            out(key_hash, (key, combine.create(value)));
            return (0, bypass - 1);
        }
        let grew = if state.misses_cache {
            group.push((key_hash, key, value));
            group.len() == GROUP && state.table.add_all(&mut group, create, add)
        } else {
            state.table.add(key_hash, key, value, create, add)
        };
        if grew && (state.table.len() >= state.limit || !state.memory.covers(state.table.bytes())) {
            return state.on_full(seen + 1, task, &mut out);
        }
        (seen + 1, 0)
    });
    if counts.0 > 0 {
        state.table.add_all(&mut group, create, add);
        state.flush(task, &mut out);
    }
}

struct MapSide<K, C> {
    table: Table<K, C>,
    memory: Reservation,
    limit: usize,
    /// Whether the table is large and no keys are much commoner than the rest.
    misses_cache: bool,
}

impl<K: Key, C: Data> MapSide<K, C> {
    #[cold]
    fn on_full(
        &mut self,
        seen: usize,
        task: &Task,
        out: &mut impl FnMut(u64, (K, C)),
    ) -> (usize, usize) {
        let (keys, hits) = (self.table.len(), seen - self.table.len());
        if let Some(limit) = self.larger_limit(keys, hits)
            && self.memory.covers(self.table.bytes())
        {
            (self.limit, self.misses_cache) = (limit, self.misses_cache || hits < keys);
            return (seen, 0);
        }
        let had_room = self.memory.covers(self.table.bytes());
        self.flush(task, out);
        if had_room && !self.misses_cache {
            self.table.reserve(keys);
        }
        self.misses_cache = false;
        // Tried again later, since the keys may change.
        (0, if 4 * hits < seen { 64 * keys } else { 0 })
    }

    fn larger_limit(&self, keys: usize, hits: usize) -> Option<usize> {
        // A larger table misses the cache more. That pays if keys repeat well, but not if so
        // well that few records get through as it is.
        if hits >= 2 * keys {
            return Some(self.limit * 2).filter(|_| hits < 6 * keys && self.limit < MAX_TABLE_KEYS);
        }
        // As with birthdays, the first repeats tell how many keys there are. A quarter is to spare.
        let all_keys = keys.saturating_mul(keys + hits).checked_div(2 * hits)? / 4 * 5;
        let fits = all_keys <= WHOLE_TABLE_BYTES / size_of::<(K, C)>().max(16);
        (self.limit == FIRST_TABLE_KEYS && all_keys > self.limit && fits).then_some(all_keys)
    }

    fn flush(&mut self, task: &Task, out: &mut impl FnMut(u64, (K, C))) {
        task.checked(self.table.take()).for_each(|entry| out(hash(&entry.0), entry));
        self.memory.resize(0);
    }
}

/// Combines each of `pieces`, no two of which share a key.
pub(crate) fn aggregate<K: Key, V: Data, F: Combine<V>, I: Iterator<Item = Batches<(K, V)>>>(
    task: &Task,
    mut pieces: I,
    combine: Arc<F>,
) -> impl Iterator<Item = (K, F::Combiner)> + use<K, V, F, I> {
    let (working, required) =
        (task.account().reserve(Purpose::Working), task.account().reserve(Purpose::Required));
    let mut reducer =
        Reducer { task: task.clone(), spilled: Vec::new(), expected_keys: 0, working, required };
    let tables = iter::from_fn(move || {
        let task = reducer.task.clone();
        Some(match reducer.spilled.pop() {
            Some((block, bucket, level)) => {
                let records = task.read_back(block.cursor(bucket..bucket + 1));
                reducer.fill(records, level, |c| c, |a, b| combine.merge(a, b))
            }
            None => {
                let records = pieces.next().filter(|_| !task.is_stopped())?.records(&task);
                reducer.fill(records, 0, |v| combine.create(v), |c, v| combine.add(c, v))
            }
        })
    });
    task.checked(tables.flatten())
}

/// A block of partial combiners, one of its buckets, and how often that has been split.
type Spilled<K, C> = (Arc<Block<(K, C)>>, u32, u32);

struct Reducer<K, C> {
    task: Task,
    spilled: Vec<Spilled<K, C>>,
    /// Pieces are much alike, so each table starts at the size of the last.
    expected_keys: usize,
    working: Reservation,
    required: Reservation,
}

impl<K: Key, C: Data> Reducer<K, C> {
    /// Returns the combined records; or, if they do not fit, nothing, and leaves them in `spilled`.
    fn fill<V: Data>(
        &mut self,
        records: impl Iterator<Item = (K, V)>,
        level: u32,
        create: impl Fn(V) -> C,
        add: impl Fn(C, V) -> C,
    ) -> hashbrown::hash_table::IntoIter<(K, C)> {
        self.required.resize(0);
        let (mut table, mut overflow) = (Table::new(&self.task), None);
        table.reserve(self.expected_keys);
        records.for_each(|(key, value)| {
            if table.add(hash(&key), key, value, &create, &add)
                && !self.working.covers(table.bytes())
            {
                self.on_full(&mut table, &mut overflow, level);
            }
        });
        self.expected_keys = table.len().min(1 << 16);
        if let Some(mut overflow) = overflow {
            spill(&mut table, &mut overflow, level);
            let block = overflow.finish();
            self.spilled
                .extend((0..SPILL_BUCKETS).map(|bucket| (Arc::clone(&block), bucket, level + 1)));
            self.expected_keys = 0;
        }
        table.take()
    }

    #[cold]
    fn on_full(
        &mut self,
        table: &mut Table<K, C>,
        overflow: &mut Option<BlockWriter<(K, C)>>,
        level: u32,
    ) {
        // Splitting by key cannot make one key smaller.
        if table.len() > 1 && level < MAX_SPILL_LEVEL {
            self.required.resize(0);
            self.working.resize(0);
            return spill(
                table,
                overflow.get_or_insert_with(|| self.task.writer(SPILL_BUCKETS as usize)),
                level,
            );
        }
        let advice = "stream them to a closure with `groups` or `cogroups`, which spill, or keep less \
                      for each key with `per_key` or `reduce_by_key`";
        self.task.require(
            &mut self.required,
            table.known_bytes(),
            ("the values of one key", advice),
        );
    }
}

fn spill<K: Key, C: Data>(table: &mut Table<K, C>, overflow: &mut BlockWriter<(K, C)>, level: u32) {
    table.take().for_each(|entry| overflow.push(spill_bucket(hash(&entry.0), level), entry));
    overflow.flush();
}
