//! Divides files among partitions: large files are cut, and small ones share. No I/O.

use std::ops::Range;

use tindra_store::Digest;

use crate::source::Entry;

const SMALLEST_DEFAULT: u64 = 256 << 10;
const LARGEST_DEFAULT: u64 = 32 << 20;
/// A split size is raised to make about this many partitions at most, up to `LARGEST_DEFAULT`.
const MOST_PARTITIONS: u64 = 16_384;
/// Opening a file costs about as much as reading this many bytes.
const OPENING: u64 = 16 << 10;
/// A guess at how much text a compressed byte holds.
const EXPANSION: u64 = 4;

/// By file, a large one is cut into about this many pieces, none smaller than the least.
const PIECES: u64 = 8;
const LEAST_PIECE: u64 = 8 << 20;
const MOST_PIECES: u64 = 1024;

/// What the partitions of some files are chosen for.
#[derive(Clone, Copy)]
pub enum Division {
    /// To keep so many cores busy to the end.
    ForCores(usize),
    /// So that adding, changing or removing a file leaves the partitions of the others as they are.
    ByFile,
}

/// The work of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub files: Range<usize>,
    /// Which bytes of each. The last piece of a file, or all of it, ends at `u64::MAX`.
    pub bytes: Range<u64>,
}

pub const WHOLE: Range<u64> = 0..u64::MAX;

pub fn divide(entries: &[Entry], split_size: Option<u64>, division: Division) -> Vec<Share> {
    match division {
        Division::ForCores(cores) => for_cores(entries, split_size, cores),
        Division::ByFile => by_file(entries, split_size),
    }
}

/// About what reading it costs, in bytes.
fn cost(entry: &Entry) -> u64 {
    (entry.len * entry.compression.map_or(1, |_| EXPANSION)).max(OPENING)
}

/// The pieces of `size` bytes of the file at this position, if it is to be cut.
fn cut(file: usize, entry: &Entry, size: u64) -> Option<impl Iterator<Item = Share> + use<>> {
    let pieces = entry.len.div_ceil(size);
    (pieces > 1 && entry.compression.is_none()).then(|| {
        (0..pieces).map(move |piece| {
            let end = if piece + 1 == pieces { WHOLE.end } else { (piece + 1) * size };
            Share { files: file..file + 1, bytes: piece * size..end }
        })
    })
}

fn by_file(entries: &[Entry], split_size: Option<u64>) -> Vec<Share> {
    let group = split_size.unwrap_or(u64::MAX).clamp(1, SMALLEST_DEFAULT);
    let (mut shares, mut is_open) = (Vec::<Share>::new(), false);
    for (file, entry) in entries.iter().enumerate() {
        let size = match split_size {
            Some(size) => size.max(entry.len.div_ceil(MOST_PIECES).clamp(1, LARGEST_DEFAULT)),
            None => {
                let usual = (entry.len / PIECES).clamp(LEAST_PIECE, LARGEST_DEFAULT);
                entry.len.div_ceil((entry.len / usual).max(1)).max(1)
            }
        };
        let is_small = cost(entry) < group;
        match (cut(file, entry, size), shares.last_mut()) {
            (Some(pieces), _) => shares.extend(pieces),
            (None, Some(last)) if is_open && is_small => last.files.end = file + 1,
            (None, _) => shares.push(Share { files: file..file + 1, bytes: WHOLE }),
        }
        // A small file ends its group by a lot drawn from its name, whatever its neighbours are.
        let lot = u128::from_le_bytes(Digest::of(&entry.name).0) % u128::from(group);
        is_open = is_small && lot >= u128::from(cost(entry));
    }
    shares
}

fn for_cores(entries: &[Entry], split_size: Option<u64>, parallelism: usize) -> Vec<Share> {
    let total: u64 = entries.iter().map(cost).sum();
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
        let cost = cost(entry);
        if let Some(pieces) = cut(file, entry, size) {
            shares.extend(pieces);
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
