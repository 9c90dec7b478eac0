//! Pages: how a block travels between processes.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::chunk::Outline;
use super::run::Piece;
use super::{ALL_BUCKETS, Block, Destination, OftenOne};
use crate::codec::Sealer;
use crate::{BlockError, Client, Record, RecordType, codec};

/// Some chunks of one block, in order of bucket, as frames.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    outlines: Vec<Outline>,
    frames: Vec<Bytes>,
}

/// One chunk, as bytes. Slices that are laid end to end, in order of bucket, make a page again.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The buckets that it may hold.
    pub buckets: RangeInclusive<u32>,
    /// The first of its bytes: the chunk's outline and length, and a checksum of those.
    pub head: Vec<u8>,
    /// The rest.
    pub body: Bytes,
}

impl Slice {
    /// Whether it can come after `other` in one page.
    pub fn follows(&self, other: &RangeInclusive<u32>) -> bool {
        self.buckets.start() >= other.end()
    }
}

impl Page {
    /// How many chunks it has. One with none marks the end of its block.
    pub fn chunks(&self) -> usize {
        self.frames.len()
    }

    /// The page whose slices these bytes are. It shares their memory.
    pub fn of_slices(mut bytes: Bytes) -> io::Result<Self> {
        let mut page = Self::default();
        while !bytes.is_empty() {
            let (outline, frame) = take_slice(&mut bytes).ok_or_else(codec::bad_checksum)?;
            page.outlines.push(outline);
            page.frames.push(frame);
        }
        Ok(page)
    }

    /// Decodes its records, a chunk at a time.
    pub fn into_records<T: Record>(self) -> impl Iterator<Item = Result<Vec<T>, BlockError>> {
        self.frames.into_iter().map(|frame| {
            let mut records = Vec::new();
            Piece::Frame(frame).read_into(&ALL_BUCKETS, &mut records).map(|()| records)
        })
    }
}

fn take_slice(bytes: &mut Bytes) -> Option<(Outline, Bytes)> {
    let ((outline, length), rest) = codec::split_message(bytes).ok()?;
    let head = bytes.split_to(bytes.len() - rest.len());
    let is_intact = bytes.try_get_u32_le().ok()? == crc32fast::hash(&head) && length <= bytes.len();
    is_intact.then(|| (outline, bytes.split_to(length)))
}

impl Block {
    /// The page that follows the first `skipped` chunks. It ends soon after it passes `bytes`.
    pub fn page(&self, mut skipped: usize, bytes: usize) -> Result<Page, BlockError> {
        let mut page = Page::default();
        for run in &self.runs {
            if let Some(rest) = skipped.checked_sub(run.outlines.len()) {
                skipped = rest;
                continue;
            }
            let (mut chunks, mut taken) = (skipped..run.outlines.len(), 0);
            while taken < bytes && !chunks.is_empty() {
                let outlines = &run.outlines[chunks.start..];
                for (outline, piece) in outlines.iter().zip(run.load(&mut chunks)?.iter().rev()) {
                    let frame = piece.to_frame(outline)?;
                    taken += frame.len();
                    page.outlines.push(*outline);
                    page.frames.push(frame);
                }
            }
            break;
        }
        Ok(page)
    }

    /// All of its pages.
    pub fn pages(&self, bytes: usize) -> impl Iterator<Item = Result<Page, BlockError>> {
        let mut skipped = Some(0);
        std::iter::from_fn(move || {
            let page = self.page(skipped?, bytes);
            skipped = page.as_ref().ok().zip(skipped).map(|(page, before)| before + page.chunks());
            Some(page).filter(|page| !page.as_ref().is_ok_and(|page| page.chunks() == 0))
        })
    }

    /// All of its chunks, to be stored so that another process of this executable can take only
    /// some. Nothing may be taken after an error.
    pub fn slices(&self) -> impl Iterator<Item = Result<Slice, BlockError>> {
        let mut sealer = Sealer::default();
        let chunks = self.runs.iter().flat_map(|run| {
            let (mut unloaded, mut loaded) = (0..run.outlines.len(), OftenOne::new());
            run.outlines.iter().map(move |outline| {
                if loaded.is_empty() {
                    loaded = run.load(&mut unloaded)?;
                }
                Ok((outline, loaded.pop().expect("a load gives at least one chunk")))
            })
        });
        chunks.map(move |chunk: Result<_, BlockError>| {
            let (outline, piece) = chunk?;
            let body = match piece {
                Piece::Chunk(chunk) => chunk.to_shuffle_frame(outline, &mut sealer)?,
                Piece::Frame(frame) => frame,
            };
            let mut head = codec::encode_message(&(outline, body.len()));
            head.extend(crc32fast::hash(&head).to_le_bytes());
            Ok(Slice { buckets: outline.first_bucket..=outline.last_bucket, head, body })
        })
    }

    /// Makes a block of pages that came from another process.
    pub fn import(
        pages: &mut dyn Iterator<Item = Page>,
        of: RecordType,
        destination: Destination,
        client: &dyn Client,
    ) -> Result<Arc<Self>, BlockError> {
        let mut runs = OftenOne::new();
        for Page { outlines, frames } in pages.filter(|page| page.chunks() > 0) {
            let pieces = frames.into_iter().map(Piece::Frame).collect();
            runs.extend(destination.place(outlines.into(), pieces, of, client)?);
        }
        Ok(Arc::new(Self { runs, group: destination.group }))
    }
}
