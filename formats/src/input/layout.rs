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

/// The shares of a compressed file's pieces. A later one has more to inflate before it can begin.
const COMPRESSED_WEIGHTS: [u64; 4] = [64, 48, 36, 27];
const LEAST_COMPRESSED_PIECE: u64 = 1 << 20;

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

/// The pieces of a compressed file that has the work of so many `cores`.
///
/// Each piece's task inflates all that comes before it, which costs less than parsing. One task that
/// inflated for the others would have to hold their pieces in memory.
fn cut_compressed(
    file: usize,
    entry: &Entry,
    cores: u64,
) -> Option<impl Iterator<Item = Share> + use<>> {
    let len = entry.len;
    let pieces = cores.min(COMPRESSED_WEIGHTS.len() as u64).min(len / LEAST_COMPRESSED_PIECE);
    let weight_before = |piece: u64| COMPRESSED_WEIGHTS[..piece as usize].iter().sum::<u64>();
    let edge = move |piece: u64| match piece == pieces {
        true => WHOLE.end,
        false => len / weight_before(pieces) * weight_before(piece),
    };
    let share = move |piece| Share { files: file..file + 1, bytes: edge(piece)..edge(piece + 1) };
    (pieces > 1 && entry.compression.is_some()).then(|| (0..pieces).map(share))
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
    // Only cores that would otherwise idle are worth the extra inflating.
    let cores_for = |cost: u64| match split_size {
        Some(_) => 1,
        None => (cost as f64 / total as f64 * parallelism as f64).round() as u64,
    };
    let mut shares: Vec<Share> = Vec::new();
    let mut room = 0;
    for (file, entry) in entries.iter().enumerate() {
        let files = file..file + 1;
        let cost = cost(entry);
        if let Some(pieces) = cut(file, entry, size) {
            shares.extend(pieces);
            room = 0;
        } else if let Some(pieces) = cut_compressed(file, entry, cores_for(cost)) {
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
