//! A hash table of combiners that knows roughly how much memory it holds.

use std::borrow::Borrow;
use std::mem::{self, needs_drop};
use std::ops::Range;
use std::slice;

use hashbrown::HashTable;
use hashbrown::hash_table::{IntoIter, OccupiedEntry};
use prefetch_index::prefetch_index;
use tindra_executor::Task;
use tindra_store::{Backstop, Growth, Purpose, Reservation, tighten};

use super::hash_of_pair;
use crate::{Data, Key};

/// A full table of this size grows eightfold.
const LEAPING_BYTES: Range<usize> = 4 << 10..40 << 10;

pub(super) struct Table<K, C> {
    pub(super) entries: HashTable<(K, C)>,
    /// It is full at so many keys, if the budget lets it get that far.
    pub(super) limit: usize,
    pub(super) memory: Reservation,
    pub(super) task: Task,
    growth: Growth,
    backstop: Backstop,
    /// What the backstop takes the entries to hold besides.
    guessed: usize,
}

impl<K: Key, C: Data> Table<K, C> {
    pub(super) fn new(task: &Task, limit: usize) -> Self {
        Self {
            entries: HashTable::new(),
            limit,
            memory: task.account().reserve(Purpose::Working),
            task: task.clone(),
            growth: Growth::default(),
            backstop: Backstop::default(),
            guessed: 0,
        }
    }

    /// Makes room in an empty table, if the budget allows.
    pub(super) fn expect_keys(&mut self, keys: usize) {
        self.reserve(keys);
        if !self.fits() {
            self.entries = HashTable::new();
        }
    }

    fn reserve(&mut self, keys: usize) {
        self.entries.reserve(keys, hash_of_pair);
    }

    /// Folds a value into its key's combiner, and says whether the table is now full.
    #[inline(always)]
    pub(super) fn add<V: Data>(
        &mut self,
        key_hash: u64,
        key: K,
        value: V,
        create: impl FnOnce(V) -> C,
        add: impl FnOnce(C, V) -> C,
    ) -> bool {
        match self.entries.find_entry(key_hash, |(own, _)| *own == key) {
            Ok(entry) => fold_in(entry, value, add, &mut self.growth) && self.on_growth(),
            Err(_) => self.insert(key_hash, (key, create(value))),
        }
    }

    /// The same, and makes a key of its own only if it has none like this.
    #[inline(always)]
    pub(super) fn add_borrowed<Q: Eq + ?Sized>(
        &mut self,
        key_hash: u64,
        key: &Q,
        value: C,
        merge: impl FnOnce(C, C) -> C,
    ) -> bool
    where
        K: Borrow<Q> + for<'a> From<&'a Q>,
    {
        match self.entries.find_entry(key_hash, |(own, _)| own.borrow() == key) {
            Ok(entry) => fold_in(entry, value, merge, &mut self.growth) && self.on_growth(),
            Err(_) => self.insert(key_hash, (key.into(), value)),
        }
    }

    /// Has the CPU fetch the likely entries for these hashes, so that the cache misses overlap.
    pub(super) fn prefetch(&self, hashes: &[u64]) {
        for key_hash in hashes {
            if let Some(entry) = self.entries.iter_hash(*key_hash).next() {
                // Its start and its end, which may be in another line of the cache.
                prefetch_index(slice::from_ref(entry), 0);
                prefetch_index(slice::from_ref(entry), 1);
            }
        }
    }

    #[inline(always)]
    fn insert(&mut self, key_hash: u64, mut entry: (K, C)) -> bool {
        if const { needs_drop::<(K, C)>() } {
            let size = tighten(&mut entry);
            self.growth.add(size);
            self.guessed += self.backstop.charge(size, self.task.account());
        }
        let was_crammed = self.is_crammed();
        if was_crammed {
            self.grow();
        }
        self.entries.insert_unique(key_hash, entry, hash_of_pair);
        let has_grown = needs_drop::<(K, C)>() || was_crammed || self.is_crammed();
        self.entries.len() >= self.limit || (has_grown && !self.fits())
    }

    #[inline]
    fn is_crammed(&self) -> bool {
        self.entries.len() == self.entries.capacity()
    }

    #[cold]
    fn grow(&mut self) {
        self.reserve(more_keys(self.entries.len(), self.entries.allocation_size()));
    }

    #[inline]
    fn on_growth(&mut self) -> bool {
        if self.growth.is_stale(self.entries.allocation_size()) {
            self.growth.remeasure(self.entries.iter_mut());
        }
        !self.fits()
    }

    /// Whether the budget allows for it, the spare capacity of growing combiners, and its next doubling.
    #[inline]
    pub(super) fn fits(&mut self) -> bool {
        self.memory.covers(self.known_bytes() + self.guessed)
    }

    /// Its size with nothing added on a guess, for when the job would fail.
    #[inline]
    pub(super) fn known_bytes(&self) -> usize {
        let doubling = if self.is_crammed() { 3 } else { 1 };
        self.entries.allocation_size() * doubling + self.growth.heap() / 2 * 3
    }

    pub(super) fn take(&mut self) -> IntoIter<(K, C)> {
        (self.growth, self.guessed) = (Growth::default(), 0);
        mem::take(&mut self.entries).into_iter()
    }
}

/// For a full table. A task of a wide shuffle has few keys, and would spend much of its time on doubling.
fn more_keys(keys: usize, bytes: usize) -> usize {
    if LEAPING_BYTES.contains(&bytes) { 7 * keys } else { 1 }
}

/// Says whether the combiner may have grown.
#[inline(always)]
fn fold_in<K, C: Data, V: Data>(
    entry: OccupiedEntry<'_, (K, C)>,
    mut value: V,
    add: impl FnOnce(C, V) -> C,
    growth: &mut Growth,
) -> bool {
    if const { needs_drop::<C>() } {
        let given = tighten(&mut value).heap;
        let ((key, combiner), vacant) = entry.remove();
        vacant.insert((key, growth.fold(combiner, given, |combiner| add(combiner, value))));
    } else {
        // Copying is the cheapest safe way to move a combiner out and back, where it is only bits.
        let combiner = &mut entry.into_mut().1;
        *combiner = add(combiner.clone(), value);
    }
    const { needs_drop::<C>() }
}
