//! Buckets of purchases that hold their text end to end.
//!
//! Moving the records themselves into buckets is several times slower: their strings are then read
//! and freed in random order, half of them by another thread than the one that made them.

use prefetch_index::prefetch_index;

use super::buckets::{AHEAD_BYTES, Bucket, bucket_of, push, scatter};
use crate::records::Purchase;

/// A guess at a record's text, which only saves growing.
const TEXT_BYTES: usize = 48;

pub(super) struct Packed {
    text: String,
    records: Vec<Lengths>,
}

/// A record, with the lengths of its strings in their place.
struct Lengths {
    key: usize,
    purchase: Purchase<usize>,
}

impl Packed {
    fn with_capacity(records: usize) -> Self {
        let text = String::with_capacity(records * TEXT_BYTES);
        Self { text, records: Vec::with_capacity(records) }
    }

    fn push(&mut self, key: &str, Purchase { time, cents, item }: Purchase) {
        prefetch_index(self.text.as_bytes(), self.text.len() + AHEAD_BYTES);
        self.text.push_str(key);
        self.text.push_str(&item);
        let purchase = Purchase { time, cents, item: item.len() };
        push(&mut self.records, Lengths { key: key.len(), purchase });
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Purchase<&str>)> {
        let mut rest = self.text.as_str();
        let mut take = move |len| {
            let (taken, after) = rest.split_at(len);
            rest = after;
            taken
        };
        self.records.iter().map(move |Lengths { key, purchase }| {
            let Purchase { time, cents, item } = *purchase;
            (take(*key), Purchase { time, cents, item: take(item) })
        })
    }
}

/// Scatters `count` records by the hash of their keys, and frees each one's strings at once.
pub(super) fn scatter_purchases(
    count: u64,
    record: impl Fn(u64) -> (String, Purchase) + Sync,
) -> Vec<Bucket<Packed>> {
    scatter(count, Packed::with_capacity, |share, parts| {
        share.map(&record).for_each(|(key, purchase)| parts[bucket_of(&key)].push(&key, purchase));
    })
}
