//! Frames: encoded records, compressed and checksummed.

use std::borrow::Cow;
use std::io;

/// A checksum of the rest, then the length before compression.
const HEADER: usize = 8;
/// LZ4 cannot shrink anything by more than this.
const MAX_RATIO: usize = 256;
/// In the place of the length, says that the rest is not compressed.
const AS_IT_IS: u32 = u32::MAX;
/// After a frame that would not shrink, so many are not tried.
const UNTRIED_FRAMES: u32 = 31;

/// Seals a series of frames, and compresses them only while that saves a quarter.
#[derive(Default)]
pub(crate) struct Sealer {
    untried: u32,
}

impl Sealer {
    pub(crate) fn seal(&mut self, raw: &[u8]) -> io::Result<Vec<u8>> {
        if self.untried > 0 {
            self.untried -= 1;
            return Ok(with_header([&[0; HEADER], raw].concat(), AS_IT_IS));
        }
        let frame = seal_frame(raw)?;
        if frame.len() > raw.len() / 4 * 3 {
            self.untried = UNTRIED_FRAMES;
        }
        Ok(frame)
    }
}

/// Compresses `raw` into a frame.
pub fn seal_frame(raw: &[u8]) -> io::Result<Vec<u8>> {
    let raw_len = u32::try_from(raw.len()).ok().filter(|len| *len != AS_IT_IS);
    let raw_len = raw_len.ok_or_else(|| io::Error::other("a record is larger than 4 GiB"))?;
    let mut frame = vec![0; HEADER + lz4_flex::block::get_maximum_output_size(raw.len())];
    let compressed =
        lz4_flex::compress_into(raw, &mut frame[HEADER..]).map_err(io::Error::other)?;
    frame.truncate(HEADER + compressed);
    Ok(with_header(frame, raw_len))
}

fn with_header(mut frame: Vec<u8>, raw_len: u32) -> Vec<u8> {
    frame[4..HEADER].copy_from_slice(&raw_len.to_le_bytes());
    let checksum = crc32fast::hash(&frame[4..]);
    frame[..4].copy_from_slice(&checksum.to_le_bytes());
    frame
}

/// Returns what [`seal_frame`] was given, or an error if the frame is damaged.
pub fn open_frame(frame: &[u8]) -> io::Result<Cow<'_, [u8]>> {
    let (checksum, checked) = frame.split_first_chunk().ok_or_else(bad_checksum)?;
    let (raw_len, compressed) = checked.split_first_chunk().ok_or_else(bad_checksum)?;
    if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
        return Err(bad_checksum());
    }
    match u32::from_le_bytes(*raw_len) {
        AS_IT_IS => Ok(compressed.into()),
        raw_len if raw_len as usize > compressed.len() * MAX_RATIO => Err(bad_checksum()),
        raw_len => lz4_flex::decompress(compressed, raw_len as usize)
            .map(Cow::from)
            .map_err(|_| bad_checksum()),
    }
}

pub(crate) fn bad_checksum() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its checksum does not match")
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
    fn a_series_is_compressed_only_while_that_pays() {
        let (mut sealer, text) = (Sealer::default(), b"to be or not ".repeat(20));
        let noise: Vec<u8> = (0..=255).collect();
        let mut sealed_len = |raw: &[u8]| {
            let frame = sealer.seal(raw).unwrap();
            assert_eq!(open_frame(&frame).unwrap(), raw);
            assert!(open_frame(&frame[..frame.len() - 1]).is_err());
            frame.len()
        };
        assert!(sealed_len(&text) < 100 && sealed_len(&text) < 100 && sealed_len(&noise) > 256);
        assert!((0..UNTRIED_FRAMES).all(|_| sealed_len(&text) == HEADER + text.len()));
        assert!(sealed_len(&text) < 100);
    }

    #[test]
    fn the_most_compressible_frame_opens() {
        assert_eq!(open_frame(&seal_frame(&vec![0; 8 << 20]).unwrap()).unwrap().len(), 8 << 20);
    }
}
