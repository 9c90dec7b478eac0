//! What the workloads shuffle, and the digests by which two sides' results are compared.

use std::hash::BuildHasher;
use std::ops::AddAssign;

use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use crate::mix;

/// A key and a value.
pub type Pair = (u64, u64);

/// How many pairs make so many megabytes.
pub fn pairs_in(megabytes: u64) -> u64 {
    megabytes * 1_000_000 / size_of::<Pair>() as u64
}

/// The `index`th pair of a workload whose keys are spread evenly over `0..keys`.
#[inline]
pub fn uniform_pair(index: u64, keys: u64) -> Pair {
    ((mix(index) >> 1) % keys, index)
}

/// The `index`th pair of a workload in which no key is repeated.
#[inline]
pub fn distinct_pair(index: u64) -> Pair {
    (mix(index), index)
}

/// A value that owns heap. A peer that has packed its text reads it back as `Purchase<&str>`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Purchase<Text = String> {
    /// When it was made. No two are at the same time, and none at 0.
    pub time: u64,
    /// What was paid.
    pub cents: u64,
    /// What was bought.
    pub item: Text,
}

/// The `index`th purchase, under a customer's name. The name has 17 bytes and the item 31.
#[inline]
pub fn purchase(customer: u64, index: u64) -> (String, Purchase) {
    let item = label("catalogue/section/item-", index);
    (label("customer-", customer), Purchase { time: index + 1, cents: index % 1000, item })
}

/// Far cheaper than `format!`, whose time would hide the difference between the sides.
fn label(prefix: &str, number: u64) -> String {
    const DIGITS: usize = 8;
    let digit = |place| char::from(b"0123456789abcdef"[(number >> (4 * place)) as usize % 16]);
    let mut label = String::with_capacity(prefix.len() + DIGITS);
    label.push_str(prefix);
    label.extend((0..DIGITS).rev().map(digit));
    label
}

/// Adds the amounts, and keeps the later item.
impl<Text> AddAssign for Purchase<Text> {
    fn add_assign(&mut self, other: Self) {
        self.cents += other.cents;
        if other.time > self.time {
            (self.time, self.item) = (other.time, other.item);
        }
    }
}

/// A key or a value that a [`Digest`] can take in.
pub trait Fingerprint {
    /// A number that depends on all of it, whether it is owned or borrowed.
    fn fingerprint(&self) -> u64;
}

impl Fingerprint for u64 {
    #[inline]
    fn fingerprint(&self) -> u64 {
        *self
    }
}

impl Fingerprint for &str {
    #[inline]
    fn fingerprint(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

impl Fingerprint for String {
    #[inline]
    fn fingerprint(&self) -> u64 {
        self.as_str().fingerprint()
    }
}

impl<Text: Fingerprint> Fingerprint for Purchase<Text> {
    fn fingerprint(&self) -> u64 {
        self.item.fingerprint() ^ self.time.rotate_left(32) ^ self.cents
    }
}

/// How many pairs there are, and a sum that depends on which key has which value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    records: u64,
    checksum: u64,
}

impl Digest {
    /// Takes in one more pair.
    #[inline]
    pub fn with(self, (key, value): (impl Fingerprint, impl Fingerprint)) -> Self {
        self.merge(Self { records: 1, checksum: key.fingerprint() ^ value.fingerprint() })
    }

    /// Takes in one more match of a join.
    #[inline]
    pub fn with_match(
        self,
        key: &impl Fingerprint,
        left: &impl Fingerprint,
        right: &impl Fingerprint,
    ) -> Self {
        self.with((key.fingerprint(), left.fingerprint().wrapping_add(right.fingerprint())))
    }

    /// The digest of the pairs of both.
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        let checksum = self.checksum.wrapping_add(other.checksum);
        Self { records: self.records + other.records, checksum }
    }
}

impl<K: Fingerprint, V: Fingerprint> FromIterator<(K, V)> for Digest {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::default(), Self::with)
    }
}

/// The digest of a sequence, which also tells whether its keys are in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SequenceDigest {
    pairs: Digest,
    first_key: u64,
    last_key: u64,
    out_of_order: bool,
}

impl SequenceDigest {
    /// Takes in the next pair.
    #[inline]
    pub fn with(self, pair: Pair) -> Self {
        let pairs = Digest::default().with(pair);
        self.then(Self { pairs, first_key: pair.0, last_key: pair.0, out_of_order: false })
    }

    /// The digest of this sequence followed by `next`.
    #[inline]
    pub fn then(self, next: Self) -> Self {
        match (self.pairs.records, next.pairs.records) {
            (0, _) => next,
            (_, 0) => self,
            _ => Self {
                pairs: self.pairs.merge(next.pairs),
                first_key: self.first_key,
                last_key: next.last_key,
                out_of_order: self.out_of_order
                    || next.out_of_order
                    || self.last_key > next.first_key,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_ignores_order_but_sees_values_under_the_wrong_keys() {
        let digest = |pairs: [Pair; 2]| Digest::from_iter(pairs);
        assert_eq!(digest([(1, 3), (2, 6)]), digest([(2, 6), (1, 3)]));
        assert_ne!(digest([(1, 3), (2, 6)]), digest([(1, 6), (2, 3)]));
    }

    #[test]
    fn a_sequence_digest_sees_disorder_within_and_between_parts() {
        let part = |keys: &[u64]| {
            keys.iter().map(|key| (*key, 0)).fold(SequenceDigest::default(), SequenceDigest::with)
        };
        let sorted = part(&[1, 2, 3, 4]);
        assert_eq!(part(&[1, 2]).then(part(&[])).then(part(&[3, 4])), sorted);
        assert_ne!(part(&[1, 3, 2, 4]), sorted);
        assert_ne!(part(&[1, 3]).then(part(&[2, 4])), sorted);
    }
}
