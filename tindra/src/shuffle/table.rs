//! A hash table of combiners that knows roughly how much memory it holds.

use std::hint::black_box;
use std::mem::{self, needs_drop};
use std::ops::Range;

use hashbrown::HashTable;
use tindra_executor::Task;
use tindra_store::{Backstop, Growth, tighten};

use super::hash;
use crate::{Data, Key};

/// A full table of this size grows eightfold.
const LEAPING_BYTES: Range<usize> = 4 << 10..40 << 10;

pub(super) struct Table<K, C> {
    task: Task,
    entries: HashTable<(K, C)>,
    growth: Growth,
    backstop: Backstop,
    /// What the backstop takes the entries to hold besides.
    guessed: usize,
}

impl<K: Key, C: Data> Table<K, C> {
    pub(super) fn new(task: &Task) -> Self {
        let (entries, growth, backstop, guessed) = Default::default();
        Self { task: task.clone(), entries, growth, backstop, guessed }
    }

    pub(super) fn reserve(&mut self, keys: usize) {
        self.entries.reserve(keys, |(key, _)| hash(key));
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Folds a value into its key's combiner, and says whether the table may have grown.
    #[inline(always)]
    pub(super) fn add<V: Data>(
        &mut self,
        key_hash: u64,
        key: K,
        mut value: V,
        create: impl FnOnce(V) -> C,
        add: impl FnOnce(C, V) -> C,
    ) -> bool {
        match self.entries.find_entry(key_hash, |(own, _)| *own == key) {
            // Copying is the cheapest safe way to move a combiner out and back, where it is only bits.
            Ok(entry) if !needs_drop::<C>() => {
                let combiner = &mut entry.into_mut().1;
                *combiner = add(combiner.clone(), value);
                return false;
            }
            Ok(entry) => {
                let given = tighten(&mut value).heap;
                let ((key, combiner), vacant) = entry.remove();
                vacant.insert((
                    key,
                    self.growth.fold(combiner, given, |combiner| add(combiner, value)),
                ));
                if self.growth.is_stale(self.entries.allocation_size()) {
                    self.growth.remeasure(self.entries.iter_mut());
                }
            }
            Err(_) => self.insert(key_hash, (key, create(value))),
        }
        true
    }

    /// As `add`, for each of `group`. Looking for them all first lets the cache misses overlap.
    #[inline(never)]
    pub(super) fn add_all<V: Data>(
        &mut self,
        group: &mut Vec<(u64, K, V)>,
        create: impl Fn(V) -> C,
        add: impl Fn(C, V) -> C,
    ) -> bool {
        for (key_hash, key, _) in &*group {
            black_box(self.entries.find(*key_hash, |(own, _)| own == key));
        }
        group.drain(..).fold(false, |grew, (key_hash, key, value)| {
            grew | self.add(key_hash, key, value, &create, &add)
        })
    }

    #[inline(always)]
    fn insert(&mut self, key_hash: u64, mut entry: (K, C)) {
        if needs_drop::<(K, C)>() {
            let size = tighten(&mut entry);
            self.growth.add(size);
            self.guessed += self.backstop.charge(size, self.task.account());
        }
        if self.entries.len() == self.entries.capacity() {
            self.leap_if_small();
        }
        self.entries.insert_unique(key_hash, entry, |(key, _)| hash(key));
    }

    /// A task of a wide shuffle has few keys, and would spend much of its time on doubling.
    #[cold]
    fn leap_if_small(&mut self) {
        if LEAPING_BYTES.contains(&self.entries.allocation_size()) {
            self.reserve(7 * self.entries.len());
        }
    }

    /// Allows for the spare capacity of growing combiners, and for the table's next doubling.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.known_bytes() + self.guessed
    }

    /// The same with nothing added on a guess, for when the job would fail.
    #[inline]
    pub(super) fn known_bytes(&self) -> usize {
        let doubling = if self.entries.len() == self.entries.capacity() { 3 } else { 1 };
        self.entries.allocation_size() * doubling + self.growth.heap() / 2 * 3
    }

    pub(super) fn take(&mut self) -> hashbrown::hash_table::IntoIter<(K, C)> {
        (self.growth, self.guessed) = Default::default();
        mem::take(&mut self.entries).into_iter()
    }
}
