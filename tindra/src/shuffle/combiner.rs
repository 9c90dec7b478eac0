//! Combines records by key: before a shuffle for as long as that pays, and after it within the budget.

use std::borrow::Borrow;
use std::hash::Hash;
use std::mem::needs_drop;

use tindra_executor::{BlockWriter, Task};
use tindra_store::{Purpose, Reservation};

use super::pace::{FIRST_TABLE_KEYS, Mode, Pace};
use super::table::Table;
use super::{MAX_SPILL_LEVEL, SPILL_BUCKETS, Target, hash, spill_bucket};
use crate::graph::Batches;
use crate::{Data, Key};

/// How many records wait to be dealt with together.
const GROUP: usize = 64;
const SIEVE_BYTES: usize = 384 << 10;

/// How values of type `V` fold into a combiner.
pub(crate) trait Combine<V>: Send + Sync + 'static {
    type Combiner: Data;

    fn create(&self, value: V) -> Self::Combiner;
    fn add(&self, combiner: Self::Combiner, value: V) -> Self::Combiner;
    fn merge(&self, first: Self::Combiner, second: Self::Combiner) -> Self::Combiner;
}

/// Where entries go when the table is full.
pub(crate) enum Outlet<'a, K, C> {
    Shuffle(&'a mut BlockWriter<(K, C)>, &'a Target<K>),
    /// Into a shuffle of other records.
    Each(&'a mut dyn FnMut((K, C))),
    /// To be combined later, in parts.
    Spill(&'a mut Spill<K, C>),
}

pub(crate) struct Spill<K, C> {
    /// How often these records have been split.
    pub(super) level: u32,
    pub(super) writer: Option<BlockWriter<(K, C)>>,
    /// For the values of one key.
    pub(super) required: Reservation,
}

pub(crate) struct Combiner<'a, K, C> {
    table: Table<K, C>,
    pace: Pace,
    /// Each key has one slot, and pushes out whichever other is there.
    sieve: Vec<Option<(K, C)>>,
    sieve_memory: Option<Reservation>,
    outlet: Outlet<'a, K, C>,
}

impl<'a, K: Key, C: Data> Combiner<'a, K, C> {
    const SIEVE_SLOTS: usize = 1 << (SIEVE_BYTES / (size_of::<Option<(K, C)>>() + 1) + 1).ilog2();

    pub(crate) fn before_shuffle(task: &Task, outlet: Outlet<'a, K, C>) -> Self {
        Self::new(Table::new(task, FIRST_TABLE_KEYS), outlet)
    }

    pub(super) fn new(table: Table<K, C>, outlet: Outlet<'a, K, C>) -> Self {
        Self { table, pace: Pace::new(), sieve: Vec::new(), sieve_memory: None, outlet }
    }

    /// The loop that is fused with the operators before it.
    #[inline]
    pub(crate) fn add_all<V: Data, F: Combine<V, Combiner = C>>(
        &mut self,
        records: impl Iterator<Item = (K, V)>,
        combine: &F,
    ) {
        let mut group = Vec::new();
        // How many records are still to bypass the table. Each store slows those to the buckets.
        records.fold(0, |passing: usize, (key, value)| {
            if passing > 0
                && let Outlet::Shuffle(out, target) = &mut self.outlet
            {
                let bucket = target.bucket(&self.table.task, hash(&key), &key);
                out.push(bucket, (key, combine.create(value)));
                return passing - 1;
            }
            if self.pace.mode == Mode::Direct {
                self.add(hash(&key), key, value, combine);
                return 0;
            }
            group.push((key, value));
            if group.len() < GROUP { 0 } else { self.add_group(&mut group, combine) }
        });
        self.add_group(&mut group, combine);
    }

    /// For a table that cannot be put aside, and records that are stored.
    pub(crate) fn add_batches<V: Data, F: Combine<V, Combiner = C>>(
        &mut self,
        mut batches: Batches<(K, V)>,
        combine: &F,
    ) {
        let task = self.table.task.clone();
        let (create, add) = (|v| combine.create(v), |c, v| combine.add(c, v));
        while batches.for_next_batch(
            &task,
            #[inline(always)]
            |(key, value)| {
                if self.table.add(hash(&key), key, value, create, add) {
                    self.on_full();
                }
            },
        ) {}
    }

    #[inline(always)]
    fn add<V: Data, F: Combine<V, Combiner = C>>(
        &mut self,
        key_hash: u64,
        key: K,
        value: V,
        combine: &F,
    ) {
        self.pace.seen += 1;
        let (create, add) = (|v| combine.create(v), |c, v| combine.add(c, v));
        if self.table.add(key_hash, key, value, create, add) {
            self.on_full();
        }
    }

    /// Adds one value, and makes a key of `key` only if the table has none like it.
    #[inline(always)]
    pub(crate) fn add_borrowed<Q: Hash + Eq + ?Sized>(
        &mut self,
        key: &Q,
        value: C,
        merge: impl FnOnce(C, C) -> C,
    ) where
        K: Borrow<Q> + for<'q> From<&'q Q>,
    {
        if self.pace.mode == Mode::Bypass {
            self.pace.on_passed(1);
            return self.pass_on((key.into(), value));
        }
        self.pace.seen += 1;
        if self.table.add_borrowed(hash(&key), key, value, merge) {
            self.on_full();
        }
    }

    /// Returns how many of the records that follow are to go straight into the shuffle.
    #[inline(never)]
    fn add_group<V: Data, F: Combine<V, Combiner = C>>(
        &mut self,
        group: &mut Vec<(K, V)>,
        combine: &F,
    ) -> usize {
        let records = group.len();
        match (self.pace.mode, &mut self.outlet) {
            (Mode::Sifting, Outlet::Shuffle(out, target)) if const { !needs_drop::<(K, C)>() } => {
                let (task, sieve) = (&self.table.task, &mut self.sieve[..Self::SIEVE_SLOTS]);
                for (key, value) in group.drain(..) {
                    let slot = &mut sieve[hash(&key) as usize % Self::SIEVE_SLOTS];
                    if let Some(entry) = sift(slot, key, value, combine) {
                        out.push(target.bucket(task, hash(&entry.0), &entry.0), entry);
                    }
                }
                self.pace.on_passed(records);
            }
            (Mode::Bypass, _) => {
                for (key, value) in group.drain(..) {
                    self.pass_on((key, combine.create(value)));
                }
                if matches!(self.outlet, Outlet::Shuffle(..)) {
                    return self.pace.take_rest();
                }
                self.pace.on_passed(records);
            }
            _ => {
                let mut hashes = [0; GROUP];
                for at in 0..records {
                    hashes[at] = hash(&group[at].0);
                }
                self.table.prefetch(&hashes[..records]);
                let mut hashes = &hashes[..];
                for (key, value) in group.drain(..) {
                    self.add(hashes[0], key, value, combine);
                    hashes = &hashes[1..];
                }
            }
        }
        0
    }

    #[cold]
    fn on_full(&mut self) {
        let (keys, has_room) = (self.table.entries.len(), self.table.fits());
        if let Outlet::Spill(spill) = &mut self.outlet {
            // Splitting by key cannot make one key smaller.
            if keys <= 1 || spill.level >= MAX_SPILL_LEVEL {
                return require(&self.table.task, &mut spill.required, self.table.known_bytes());
            }
            spill.required.resize(0);
            self.table.memory.resize(0);
            return self.flush();
        }
        let was_grouped = self.pace.mode == Mode::Grouped;
        if has_room
            && let Some(limit) = self.pace.raise(self.table.limit, keys, size_of::<(K, C)>())
        {
            self.table.limit = limit;
            return;
        }
        self.flush();
        self.table.memory.resize(0);
        let can_sift =
            const { !needs_drop::<(K, C)>() } && matches!(self.outlet, Outlet::Shuffle(..));
        self.pace.on_flush(keys, can_sift && has_room);
        if self.pace.mode == Mode::Sifting && self.sieve.is_empty() {
            // It is smaller than the table that has just had room.
            self.sieve_memory = Some(self.table.task.account().hold(Purpose::Working, SIEVE_BYTES));
            while self.sieve.len() < Self::SIEVE_SLOTS {
                self.sieve.push(None);
            }
        } else if self.pace.mode == Mode::Direct && has_room && !was_grouped {
            self.table.expect_keys(keys);
        }
    }

    /// Empties the table into the outlet.
    pub(super) fn flush(&mut self) {
        for entry in self.table.take() {
            if self.table.task.should_stop() {
                break;
            }
            self.pass_on(entry);
        }
        if let Outlet::Spill(Spill { writer: Some(writer), .. }) = &mut self.outlet {
            writer.flush();
        }
    }

    #[inline(never)]
    fn pass_on(&mut self, entry: (K, C)) {
        let (task, key_hash) = (&self.table.task, hash(&entry.0));
        let (out, bucket) = match &mut self.outlet {
            Outlet::Each(each) => return each(entry),
            Outlet::Shuffle(out, target) => (&mut **out, target.bucket(task, key_hash, &entry.0)),
            Outlet::Spill(Spill { level, writer, .. }) => {
                let writer = writer.get_or_insert_with(|| task.writer(SPILL_BUCKETS as usize));
                (writer, spill_bucket(key_hash, *level))
            }
        };
        out.push_rarely(bucket, entry);
    }

    /// Passes on all that it holds.
    pub(crate) fn finish(mut self) {
        self.flush();
        while let Some(slot) = self.sieve.pop() {
            if let Some(entry) = slot {
                self.pass_on(entry);
            }
        }
    }

    /// Returns the table, which is empty if anything has spilled.
    pub(super) fn into_table(mut self) -> Table<K, C> {
        if matches!(self.outlet, Outlet::Spill(Spill { writer: Some(_), .. })) {
            self.flush();
        }
        self.table
    }
}

/// Folds a value into its slot, and returns the entry that it pushes out, if any.
#[inline(always)]
fn sift<K: Key, V, F: Combine<V>>(
    slot: &mut Option<(K, F::Combiner)>,
    key: K,
    value: V,
    combine: &F,
) -> Option<(K, F::Combiner)> {
    match slot {
        Some((own, combiner)) if *own == key => {
            *combiner = combine.add(combiner.clone(), value);
            None
        }
        _ => slot.replace((key, combine.create(value))),
    }
}

fn require(task: &Task, memory: &mut Reservation, bytes: usize) {
    let advice = "stream them to a closure with `groups` or `cogroups`, which spill, or keep less \
                  for each key with `per_key` or `reduce_by_key`";
    task.require(memory, bytes, ("the values of one key", advice));
}
