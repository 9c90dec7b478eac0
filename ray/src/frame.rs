//! The frames that cross pipes and sockets. `bridge/tindra_frames.py` is the other side.

use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};
use tindra_executor::transport::BlockId;

pub const MESSAGE: u8 = b'm';
pub const BEAT: u8 = b'b';
pub const FAILED: u8 = b'f';

// From the driver to the bridge.
pub const SHARE: u8 = b's';
pub const RELEASE: u8 = b'r';

// From the bridge to the driver.
pub const READY: u8 = b'y';
pub const JOINED: u8 = b'j';
pub const CRASHED: u8 = b'c';
pub const REMOVED: u8 = b'x';
pub const WARNING: u8 = b'w';

// Between a worker and its node.
pub const HELLO: u8 = b'h';
pub const PUT: u8 = b'p';
pub const GET: u8 = b'g';
pub const DONE: u8 = b'd';
pub const MISSING: u8 = b'n';

pub struct Frame {
    pub kind: u8,
    /// The worker that it concerns, or zero.
    pub worker: u64,
    pub payload: Bytes,
}

impl Frame {
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; 17];
        from.read_exact(&mut header)?;
        let mut header = &header[..];
        let (kind, worker, length) = (header.get_u8(), header.get_u64_le(), header.get_u64_le());
        let mut payload = Vec::new();
        payload.try_reserve_exact(length.try_into().map_err(io::Error::other)?)?;
        if from.take(length).read_to_end(&mut payload)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { kind, worker, payload: payload.into() })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.payload).into_owned()
    }
}

/// Writes a frame whose payload is `parts` joined, and leaves the flush to the caller.
pub fn write(to: &mut impl Write, kind: u8, worker: u64, parts: &[&[u8]]) -> io::Result<()> {
    let length: u64 = parts.iter().map(|part| part.len() as u64).sum();
    to.write_all(&[kind])?;
    to.write_all(&worker.to_le_bytes())?;
    to.write_all(&length.to_le_bytes())?;
    parts.iter().try_for_each(|part| to.write_all(part))
}

pub fn block_ids(blocks: &[BlockId]) -> Bytes {
    blocks.iter().flat_map(|id| id.0.to_le_bytes().into_iter().chain(id.1.to_le_bytes())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_read_whole_or_not_at_all() {
        let mut bytes = Vec::new();
        write(&mut bytes, MESSAGE, 7, &[b"two ", b"parts"]).unwrap();
        let frame = Frame::read(&mut &bytes[..]).unwrap();
        assert_eq!((frame.kind, frame.worker, &*frame.text()), (MESSAGE, 7, "two parts"));
        for cut in 0..bytes.len() {
            assert!(Frame::read(&mut &bytes[..cut]).is_err());
        }
    }

    #[test]
    fn an_absurd_length_is_an_error() {
        assert!(Frame::read(&mut &[0xff; 40][..]).is_err());
    }
}
