//! Divides files among partitions: large files are cut, and small ones share. No I/O.

use std::ops::Range;

use crate::source::Entry;

const SMALLEST_DEFAULT: u64 = 256 << 10;
const LARGEST_DEFAULT: u64 = 32 << 20;
/// A split size is raised to make about this many partitions at most, up to `LARGEST_DEFAULT`.
const MOST_PARTITIONS: u64 = 16_384;
/// Opening a file costs about as much as reading this many bytes.
const OPENING: u64 = 16 << 10;
/// A guess at how much text a compressed byte holds.
const EXPANSION: u64 = 4;

/// The work of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub files: Range<usize>,
    /// Which bytes of each. The last piece of a file, or all of it, ends at `u64::MAX`.
    pub bytes: Range<u64>,
}

pub const WHOLE: Range<u64> = 0..u64::MAX;

pub fn divide(entries: &[Entry], split_size: Option<u64>, parallelism: usize) -> Vec<Share> {
    let weight = |entry: &Entry| entry.len * entry.compression.map_or(1, |_| EXPANSION);
    let total: u64 = entries.iter().map(|entry| weight(entry).max(OPENING)).sum();
    let size = match split_size {
        Some(size) => {
            let bytes: u64 = entries.iter().map(|entry| entry.len).sum();
            size.max(bytes.div_ceil(MOST_PARTITIONS).clamp(1, LARGEST_DEFAULT))
        }
        None => {
            // Whole rounds keep all cores busy to the end; a second evens out a slow core.
            let cores = parallelism.max(1) as u64;
            let rounds = total.div_ceil(cores * LARGEST_DEFAULT).max(2);
            total.div_ceil(cores * rounds).max(SMALLEST_DEFAULT)
        }
    };
    let mut shares: Vec<Share> = Vec::new();
    let mut room = 0;
    for (file, entry) in entries.iter().enumerate() {
        let files = file..file + 1;
        let cost = weight(entry).max(OPENING);
        if entry.len > size && entry.compression.is_none() {
            let pieces = entry.len.div_ceil(size);
            shares.extend((0..pieces).map(|piece| {
                let end = if piece + 1 == pieces { WHOLE.end } else { (piece + 1) * size };
                Share { files: files.clone(), bytes: piece * size..end }
            }));
            room = 0;
        } else if let Some(last) = shares.last_mut().filter(|_| cost <= room) {
            last.files.end = files.end;
            room -= cost;
        } else {
            shares.push(Share { files, bytes: WHOLE });
            room = size.saturating_sub(cost);
        }
    }
    shares
}
