//! Each peer against plain iterators, on input that the benchmark's own does not have.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::ops::AddAssign;

use rayon::ThreadPoolBuilder;

use crate::records::{Digest, Fingerprint, Purchase, SequenceDigest, uniform_pair};
use crate::{expert, mix};

const COUNTS: [u64; 4] = [0, 1, 2, 1001];

#[track_caller]
fn assert_gives<R: Debug + PartialEq + Send>(expected: R, peer: impl Fn() -> R + Sync) {
    for threads in [1, 2, 3, 7] {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(&peer), expected, "on {threads} threads");
    }
}

/// Its strings are of many lengths, empty too, and not ASCII.
fn uneven_purchase(index: u64) -> (String, Purchase) {
    let item = "€".repeat(index as usize % 40);
    ("é".repeat(mix(index) as usize % 30), Purchase { time: index + 1, cents: index, item })
}

fn plain_reduce<K, V>(records: impl Iterator<Item = (K, V)>) -> Digest
where
    K: Ord + Fingerprint,
    V: Default + AddAssign + Fingerprint,
{
    let mut sums = BTreeMap::<K, V>::new();
    records.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    sums.into_iter().collect()
}

fn plain_join<K: Eq + Fingerprint, V: Fingerprint>(
    count: u64,
    left: impl Fn(u64) -> (K, V),
    right: impl Fn(u64) -> (K, V),
) -> Digest {
    let right: Vec<_> = (0..count).map(right).collect();
    (0..count).map(left).fold(Digest::default(), |digest, (key, value)| {
        let matches = right.iter().filter(|(other, _)| *other == key);
        matches.fold(digest, |digest, (_, matched)| digest.with_match(&key, &value, matched))
    })
}

#[test]
fn reduces_sum_each_key_once() {
    // The last has more keys than the table of hot keys has slots.
    for (count, keys) in [(0, 1), (1, 1), (1001, 1), (1001, 300), (100_001, 50_000)] {
        let pair = |index| uniform_pair(index, keys);
        let expected = plain_reduce((0..count).map(pair));
        assert_gives(expected, || expert::reduce(count, pair));
        assert_gives(expected, || expert::reduce_hot_keys_first(count, pair));
    }
    for count in COUNTS {
        let expected = plain_reduce((0..count).map(uneven_purchase));
        assert_gives(expected, || expert::reduce_purchases(count, uneven_purchase));
    }
}

#[test]
fn joins_pair_up_keys_that_repeat_on_both_sides() {
    for count in COUNTS {
        let (left, right) = (|i| uniform_pair(i, 600), |i| uniform_pair(i + 5000, 300));
        assert_gives(plain_join(count, left, right), || expert::join(count, left, right));
        let (left, right) = (uneven_purchase, |i| uneven_purchase(i + 5000));
        assert_gives(plain_join(count, left, right), || expert::join_purchases(count, left, right));
    }
}

#[test]
fn the_sort_orders_equal_and_distinct_keys() {
    for (count, keys) in COUNTS.into_iter().flat_map(|n| [(n, 1), (n, 5), (n, u64::MAX)]) {
        let pair = |index| uniform_pair(index, keys);
        let mut pairs: Vec<_> = (0..count).map(pair).collect();
        pairs.sort();
        let expected = pairs.into_iter().fold(SequenceDigest::default(), SequenceDigest::with);
        assert_gives(expected, || expert::sort(count, pair));
    }
}

#[test]
fn word_count_takes_any_letters_and_breaks_ties_by_word() {
    let long = "Sixteenlettersxx seventeenlettersx SEVENTEENLETTERSX\né seventeenlettersx sixteenlettersxx";
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in ["", "\n\n", "a", "b a\r\nc A1b_c\n", "Ärger ärger ΟΔΟΣ İ the\nThe [x]@`{", long]
    {
        let mut counts = BTreeMap::<String, u64>::new();
        let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words.for_each(|word| *counts.entry(word.to_lowercase()).or_default() += 1);
        let mut counts: Vec<_> = counts.into_iter().map(|(word, n)| (word.into(), n)).collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        fs::write(&file, text).unwrap();
        for top in [0, 1, 2, 20] {
            let expected = counts.iter().take(top).cloned().collect();
            assert_gives(expected, || expert::top_words(file.path(), top).unwrap());
        }
    }
}
