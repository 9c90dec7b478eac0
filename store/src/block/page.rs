//! Pages: how a block travels between processes.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::chunk::Outline;
use super::run::Piece;
use super::{ALL_BUCKETS, Block, Destination, OftenOne};
use crate::{BlockError, Client, Record, RecordType};

/// Some chunks of one block, in order of bucket, as frames.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    outlines: Vec<Outline>,
    frames: Vec<Bytes>,
}

impl Page {
    /// How many chunks it has. One with none marks the end of its block.
    pub fn chunks(&self) -> usize {
        self.frames.len()
    }

    /// The buckets that it may hold, unless it is empty.
    pub fn buckets(&self) -> Option<RangeInclusive<u32>> {
        Some(self.outlines.first()?.first_bucket..=self.outlines.last()?.last_bucket)
    }

    /// Decodes its records, a chunk at a time.
    pub fn into_records<T: Record>(self) -> impl Iterator<Item = Result<Vec<T>, BlockError>> {
        self.frames.into_iter().map(|frame| {
            let mut records = Vec::new();
            Piece::Frame(frame).read_into(&ALL_BUCKETS, &mut records).map(|()| records)
        })
    }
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
