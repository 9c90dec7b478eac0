//! Packed records on their way to another process, without the bytes that are zero in all of them.
//!
//! That makes numbers about as short as the compact encoding does, in far less time.

use serde::{Deserialize, Serialize};

use super::Packed;
use crate::codec::compact;

/// Followed by a *plane* for each byte that is kept: its value in each row.
#[derive(Serialize, Deserialize)]
struct Head<'a> {
    records: usize,
    rows: usize,
    /// For each byte of a row, zero if it is left out.
    used: &'a [u8],
    text: &'a str,
}

impl Packed {
    /// Appends it to `out`.
    pub(crate) fn narrow(&self, out: &mut Vec<u8>) {
        // Records whose lengths differ may be cut anywhere: that loses nothing, and gains little.
        let is_even = self.records > 0 && self.numbers.len().is_multiple_of(self.records);
        let width = if is_even { (self.numbers.len() / self.records).max(1) } else { 1 };
        let used = used_bytes(&self.numbers, width);
        let rows = self.numbers.len() / width;
        let head = Head { records: self.records, rows, used: &used, text: &self.text };
        compact::write(&head, out).expect("it is plain data");
        for at in (0..width).filter(|at| used[*at] != 0) {
            // Twice as fast as `extend`.
            let start = out.len();
            out.resize(start + rows, 0);
            let pairs = out[start..].iter_mut().zip(self.numbers.chunks_exact(width));
            pairs.for_each(|(byte, row)| *byte = row[at]);
        }
    }

    /// Undoes [`narrow`](Self::narrow).
    pub(crate) fn widen(bytes: &[u8]) -> Option<Self> {
        let (Head { records, rows, used, text }, mut planes) =
            postcard::take_from_bytes(bytes).ok()?;
        let mut numbers = vec![0; rows.checked_mul(used.len())?];
        for at in (0..used.len()).filter(|at| used[*at] != 0) {
            let plane = planes.split_off(..rows)?;
            numbers.chunks_exact_mut(used.len()).zip(plane).for_each(|(row, byte)| row[at] = *byte);
        }
        Some(Self { records, numbers, text: text.to_owned(), allocations: 0 })
    }
}

/// The bits that any row has.
fn used_bytes(numbers: &[u8], width: usize) -> Vec<u8> {
    let merge = |bytes: &[u8], width: usize| {
        let mut all = vec![0; width];
        for row in bytes.chunks(width) {
            all.iter_mut().zip(row).for_each(|(all, byte)| *all |= byte);
        }
        all
    };
    // Many rows at a time first, which the CPU does in a few wide steps.
    merge(&merge(numbers, 32 * width), width)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Record;

    fn narrowed<T: Record + PartialEq>(records: &[T]) -> Vec<u8> {
        let (mut packed, mut bytes, mut back) = (Packed::default(), Vec::new(), Vec::<T>::new());
        assert!(records.iter().all(|record| packed.push(record)));
        packed.narrow(&mut bytes);
        Packed::widen(&bytes).unwrap().unpack(&mut back).unwrap();
        assert!(back == records);
        bytes
    }

    #[test]
    fn only_the_bytes_that_some_record_uses_take_room() {
        let pairs: Vec<(u64, u64)> = (0..1000).map(|n| (n, (n % 2) << 40)).collect();
        assert!(narrowed(&pairs).len() < 3 * 1000 + 30);
        narrowed(&[(u128::MAX, 0_u8, 1_u8); 3]);
        narrowed(&[(); 7]);
        narrowed(&[0_u32; 7]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(64)
        })]

        #[test]
        fn records_of_even_or_uneven_lengths_come_back(
            even in prop::collection::vec((-3..300_i64, any::<bool>(), ".{0,3}"), 0..80),
            uneven in prop::collection::vec((any::<Option<u16>>(), prop::collection::vec(0..2_u32, 0..3)), 0..9),
        ) {
            narrowed(&even);
            narrowed(&uneven);
        }
    }
}
