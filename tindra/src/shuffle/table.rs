//! A hash table of combiners that knows roughly how much memory it holds.

use std::hint::black_box;
use std::mem::{self, needs_drop};

use hashbrown::HashTable;
use tindra_executor::heap_bytes;

use super::hash;
use crate::{Data, Key};

pub(super) struct Table<K, C> {
    entries: HashTable<(K, C)>,
    /// What the entries held on the heap when each was last measured.
    measured: usize,
    /// The size of the values folded in since. Combiners can have grown by about this at most.
    folded: usize,
}

impl<K: Key, C: Data> Table<K, C> {
    pub(super) fn with_capacity(keys: usize) -> Self {
        Self { entries: HashTable::with_capacity(keys), measured: 0, folded: 0 }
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
        value: V,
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
                self.folded += size_of::<V>() + heap_bytes(&value);
                let ((key, combiner), vacant) = entry.remove();
                vacant.insert((key, add(combiner, value)));
                // Measuring again only after as much growth keeps its cost constant for each record.
                if self.folded > (self.measured + self.entries.allocation_size()) / 2 + 4096 {
                    self.measure();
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

    #[inline]
    fn insert(&mut self, key_hash: u64, entry: (K, C)) {
        self.measured += heap_bytes(&entry);
        self.entries.insert_unique(key_hash, entry, |(key, _)| hash(key));
    }

    #[cold]
    fn measure(&mut self) {
        (self.measured, self.folded) = (self.entries.iter().map(heap_bytes).sum(), 0);
    }

    /// Allows for the spare capacity of growing combiners, and for the table's next doubling.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        let doubling = if self.entries.len() == self.entries.capacity() { 3 } else { 1 };
        self.entries.allocation_size() * doubling + (self.measured + self.folded) / 2 * 3
    }

    pub(super) fn take(&mut self) -> hashbrown::hash_table::IntoIter<(K, C)> {
        mem::replace(self, Self::with_capacity(0)).entries.into_iter()
    }
}
