//! Writes one map output as a file, which `bridge/tindra_outputs.py` reads.
//!
//! The slices come first, end to end. Then come three columns of 64-bit numbers, with a row for each
//! *entry*, which is some neighbouring slices: its first key, its last key, and where it ends. Last
//! come the number of rows and the columns' checksum. A key is a bucket, with above it the number
//! of times that the buckets have begun anew, so both columns of keys are sorted.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use tindra_executor::transport::Slice;
use tindra_lineage::TaskId;

const WRITE_BYTES: usize = 256 << 10;
/// An entry takes further slices of its one bucket until it is this large.
const ENTRY_BYTES: u64 = 256 << 10;

struct IndexEntry {
    /// How many times the buckets had begun anew.
    round: u64,
    buckets: RangeInclusive<u32>,
    start: u64,
    end: u64,
}

pub fn write(
    folder: &Path,
    task: TaskId,
    slices: &mut dyn Iterator<Item = Slice>,
) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let file = File::create(folder.join(task.0.to_string()))?;
    let (mut out, mut entries) = (BufWriter::with_capacity(WRITE_BYTES, file), Vec::new());
    for slice in slices {
        out.write_all(&slice.head)?;
        out.write_all(&slice.body)?;
        note(&mut entries, slice);
    }
    let firsts = entries.iter().map(|it| it.round << 32 | u64::from(*it.buckets.start()));
    let lasts = entries.iter().map(|it| it.round << 32 | u64::from(*it.buckets.end()));
    let ends = entries.iter().map(|it| it.end);
    let columns: Vec<u8> = firsts.chain(lasts).chain(ends).flat_map(u64::to_ne_bytes).collect();
    out.write_all(&columns)?;
    out.write_all(&(entries.len() as u64).to_le_bytes())?;
    out.write_all(&crc32fast::hash(&columns).to_le_bytes())?;
    out.flush()
}

fn note(entries: &mut Vec<IndexEntry>, slice: Slice) {
    let length = (slice.head.len() + slice.body.len()) as u64;
    let (round, start) = match entries.last_mut() {
        None => (0, 0),
        Some(last) if !slice.follows(&last.buckets) => (last.round + 1, last.end),
        Some(last) if last.buckets == slice.buckets && last.end - last.start < ENTRY_BYTES => {
            last.end += length;
            return;
        }
        Some(last) => (last.round, last.end),
    };
    entries.push(IndexEntry { round, buckets: slice.buckets, start, end: start + length });
}
