//! The frames that cross pipes and sockets. `bridge/tindra_frames.py` is the other side.
//!
//! No frame is larger than [`MOST_BYTES`]. A longer payload goes as several, so no process on its
//! way has to hold it in one piece, and a length that is garbage is refused at once.

use std::io::{self, Read, Write};
use std::mem;

use bytes::{Buf, Bytes};

pub const MOST_BYTES: usize = 4 << 20;
/// The kind, the subject and the length of the payload.
const HEADER_BYTES: usize = 1 + 8 + 8;

pub const MESSAGE: u8 = b'm';
/// A piece of a payload, whose last piece tells its kind.
pub const MORE: u8 = b'+';
pub const BEAT: u8 = b'b';
pub const FAILED: u8 = b'f';

// From the driver to the bridge.
pub const RELEASE: u8 = b'r';
/// Answers a beat. Its subject is 1 if there is a job.
pub const ACTIVITY: u8 = b'u';

// From the bridge to the driver.
pub const READY: u8 = b'y';
pub const JOINED: u8 = b'j';
pub const CRASHED: u8 = b'c';
pub const REMOVED: u8 = b'x';
pub const WARNING: u8 = b'w';

// Between a worker and a node.
pub const HELLO: u8 = b'h';
pub const GET: u8 = b'g';
pub const PAGE: u8 = b'p';
pub const MISSING: u8 = b'n';
pub const DONE: u8 = b'd';

pub struct Frame {
    pub kind: u8,
    /// The worker, shuffle or position in a request that it concerns, or zero.
    pub subject: u64,
    pub payload: Bytes,
}

impl Frame {
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES];
        from.read_exact(&mut header)?;
        let mut header = &header[..];
        let (kind, subject, length) = (header.get_u8(), header.get_u64_le(), header.get_u64_le());
        if length > MOST_BYTES as u64 {
            let message = format!("a frame claims {length} bytes, and the limit is {MOST_BYTES}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        let mut payload = Vec::with_capacity(length as usize);
        if from.take(length).read_to_end(&mut payload)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { kind, subject, payload: payload.into() })
    }

    /// Reads all the pieces of the next payload, where only one sender writes.
    pub fn read_whole(from: &mut impl Read) -> io::Result<Self> {
        let mut pieces = Pieces::default();
        loop {
            if let Some(whole) = pieces.add(Self::read(from)?) {
                return Ok(whole);
            }
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.payload).into_owned()
    }
}

/// What has come so far of one sender's payload.
#[derive(Default)]
pub struct Pieces(Vec<u8>);

impl Pieces {
    /// Returns the whole, if this is its last piece.
    pub fn add(&mut self, frame: Frame) -> Option<Frame> {
        if frame.kind != MORE && self.0.is_empty() {
            return Some(frame);
        }
        self.0.extend_from_slice(&frame.payload);
        (frame.kind != MORE).then(|| Frame { payload: mem::take(&mut self.0).into(), ..frame })
    }
}

/// Writes a payload in as many frames as it needs, and leaves the flush to the caller.
pub fn write(to: &mut impl Write, kind: u8, subject: u64, mut payload: &[u8]) -> io::Result<()> {
    loop {
        let (piece, rest) = payload.split_at(payload.len().min(MOST_BYTES));
        to.write_all(&[if rest.is_empty() { kind } else { MORE }])?;
        to.write_all(&subject.to_le_bytes())?;
        to.write_all(&(piece.len() as u64).to_le_bytes())?;
        to.write_all(piece)?;
        if rest.is_empty() {
            return Ok(());
        }
        payload = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_read_whole_or_not_at_all() {
        let mut bytes = Vec::new();
        write(&mut bytes, MESSAGE, 7, b"some text").unwrap();
        let frame = Frame::read(&mut &bytes[..]).unwrap();
        assert_eq!((frame.kind, frame.subject, &*frame.text()), (MESSAGE, 7, "some text"));
        for cut in 0..bytes.len() {
            assert!(Frame::read(&mut &bytes[..cut]).is_err());
        }
    }

    #[test]
    fn a_length_past_the_limit_is_refused_before_anything_more_is_read() {
        let header = [&[MESSAGE][..], &[0; 8], &(MOST_BYTES as u64 + 1).to_le_bytes()].concat();
        let error = Frame::read(&mut Read::chain(&header[..], io::repeat(0))).err().unwrap();
        assert!(error.to_string().contains("the limit is"), "{error}");
    }

    #[test]
    fn a_payload_of_any_length_comes_back_from_frames_within_the_limit() {
        for length in [0, MOST_BYTES, MOST_BYTES + 1, 2 * MOST_BYTES] {
            let (payload, mut bytes) = (b"abc".repeat(length)[..length].to_vec(), Vec::new());
            write(&mut bytes, MESSAGE, 7, &payload).unwrap();
            let mut rest = &bytes[..];
            let frame = Frame::read_whole(&mut rest).unwrap();
            assert!(frame.kind == MESSAGE && frame.payload == payload && rest.is_empty());
        }
    }
}
