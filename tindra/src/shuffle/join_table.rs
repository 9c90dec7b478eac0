//! The rows of one side of a join, by key. Only a key that is repeated costs more than its table entry.

use std::mem::needs_drop;

use hashbrown::HashTable;
use tindra_executor::Task;
use tindra_store::{Backstop, tighten};

use super::{hash, hash_of_pair};
use crate::{Data, Key};

/// Stands for no row.
pub(super) const END: u32 = u32::MAX;

/// A key with its left and right values.
pub(super) type Row<K, V, W> = (K, Option<V>, Option<W>);
/// A left row, and the next right row to pair it with.
pub(super) type Found<K, V> = (K, V, u32);

/// Once it is [linked](Self::link), its rows are numbered: the first of each key by its place in the
/// table, and the others from there on.
pub(super) struct JoinTable<K, W> {
    pub(super) firsts: HashTable<(K, W)>,
    pub(super) further: Vec<(K, W)>,
    /// For each row, the next with its key. Empty if no key is repeated.
    links: Vec<u32>,
    heap: usize,
    backstop: Backstop,
}

impl<K: Key, W: Data> JoinTable<K, W> {
    pub(super) fn new() -> Self {
        let (firsts, further, links) = (HashTable::new(), Vec::new(), Vec::new());
        Self { firsts, further, links, heap: 0, backstop: Backstop::default() }
    }

    /// Pieces are much alike, so it keeps its room for the next unless that is large.
    pub(super) fn clear(&mut self) {
        if self.firsts.capacity() > 1 << 17 {
            self.firsts = HashTable::new();
        }
        self.firsts.clear();
        (self.further, self.links, self.heap) = (Vec::new(), Vec::new(), 0);
    }

    /// The first row of `key`, or `END`.
    #[inline(always)]
    pub(super) fn find(&self, key: &K) -> u32 {
        self.find_by(hash(key), key)
    }

    #[inline(always)]
    fn find_by(&self, key_hash: u64, key: &K) -> u32 {
        match self.firsts.find_bucket_index(key_hash, |(own, _)| own == key) {
            Some(place) => place as u32,
            None => END,
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, mut pair: (K, W), keeps_every_row: bool, task: &Task) {
        let key_hash = hash(&pair.0);
        let is_new = self.find_by(key_hash, &pair.0) == END;
        if const { needs_drop::<(K, W)>() } && (is_new || keeps_every_row) {
            let size = tighten(&mut pair);
            self.heap += size.heap + self.backstop.charge(size, task.account());
        }
        if is_new {
            self.firsts.insert_unique(key_hash, pair, hash_of_pair);
        } else if keeps_every_row {
            self.further.push(pair);
        }
    }

    /// Call it after the last `add`.
    pub(super) fn link(&mut self) {
        let Self { firsts, further, .. } = &*self;
        self.links = links(firsts.num_buckets(), further.len(), &|at| self.find(&further[at].0));
    }

    #[inline(always)]
    pub(super) fn row(&self, row: u32) -> Option<&(K, W)> {
        match (row as usize).checked_sub(self.firsts.num_buckets()) {
            None => self.firsts.get_bucket(row as usize),
            Some(at) => self.further.get(at),
        }
    }

    /// The next row with the same key, or `END`.
    #[inline(always)]
    pub(super) fn after(&self, row: u32) -> u32 {
        if self.links.is_empty() { END } else { self.links[row as usize] }
    }

    /// Pairs a left row with the right one at `right`, if any. Returns it again if there is another.
    #[inline(always)]
    pub(super) fn join<V: Clone>(
        &self,
        key: K,
        value: V,
        right: u32,
    ) -> (Row<K, V, W>, Option<Found<K, V>>) {
        let Some((_, other)) = self.row(right) else { return ((key, Some(value), None), None) };
        let next = self.after(right);
        let rest = if next == END { None } else { Some((key.clone(), value.clone(), next)) };
        ((key, Some(value), Some(other.clone())), rest)
    }

    /// Whether more rows could not be numbered.
    pub(super) fn is_full(&self) -> bool {
        self.firsts.num_buckets() + self.further.len() >= END as usize / 4
    }

    pub(super) fn bytes(&self) -> usize {
        let further = self.further.len() * (size_of::<(K, W)>() + size_of::<u32>());
        (self.firsts.allocation_size() + further) / 2 * 3 + self.heap
    }
}

/// For a table of so many `places`, and `further` rows whose keys' first rows are at `first_of` them.
fn links(places: usize, further: usize, first_of: &dyn Fn(usize) -> u32) -> Vec<u32> {
    let mut links = vec![END; if further > 0 { places + further } else { 0 }];
    // Backwards, since each goes straight after its key's first row.
    for at in (0..further).rev() {
        let first = first_of(at) as usize;
        links[places + at] = links[first];
        links[first] = (places + at) as u32;
    }
    links
}
