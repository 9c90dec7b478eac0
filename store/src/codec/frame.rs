//! Frames: encoded records, compressed and checksummed.

use std::io;

/// A checksum of the rest, then the length before compression.
const HEADER: usize = 8;
/// LZ4 cannot shrink anything by more than this.
const MAX_RATIO: usize = 256;

/// Compresses `raw` into a frame.
pub fn seal_frame(raw: &[u8]) -> io::Result<Vec<u8>> {
    let raw_len =
        u32::try_from(raw.len()).map_err(|_| io::Error::other("a record is larger than 4 GiB"))?;
    let mut frame = vec![0; HEADER + lz4_flex::block::get_maximum_output_size(raw.len())];
    let compressed =
        lz4_flex::compress_into(raw, &mut frame[HEADER..]).map_err(io::Error::other)?;
    frame.truncate(HEADER + compressed);
    frame[4..HEADER].copy_from_slice(&raw_len.to_le_bytes());
    let checksum = crc32fast::hash(&frame[4..]);
    frame[..4].copy_from_slice(&checksum.to_le_bytes());
    Ok(frame)
}

/// Returns what [`seal_frame`] was given, or an error if the frame is damaged.
pub fn open_frame(frame: &[u8]) -> io::Result<Vec<u8>> {
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "its checksum does not match");
    let (checksum, checked) = frame.split_first_chunk().ok_or_else(damaged)?;
    let (raw_len, compressed) = checked.split_first_chunk().ok_or_else(damaged)?;
    let raw_len = u32::from_le_bytes(*raw_len) as usize;
    if crc32fast::hash(checked) != u32::from_le_bytes(*checksum)
        || raw_len > compressed.len() * MAX_RATIO
    {
        return Err(damaged());
    }
    lz4_flex::decompress(compressed, raw_len).map_err(|_| damaged())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_or_missing_byte_of_a_frame_is_noticed() {
        let raw = b"to be or not to be, to be or not to be".repeat(3);
        let frame = seal_frame(&raw).unwrap();
        assert_eq!(open_frame(&frame).unwrap(), raw);
        for at in 0..frame.len() {
            let mut flipped = frame.clone();
            flipped[at] ^= 0x10;
            assert!(open_frame(&flipped).is_err() && open_frame(&frame[..at]).is_err());
        }
    }

    #[test]
    fn the_most_compressible_frame_opens() {
        assert_eq!(open_frame(&seal_frame(&vec![0; 8 << 20]).unwrap()).unwrap().len(), 8 << 20);
    }
}
