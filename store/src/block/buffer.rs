//! Collects records by bucket, and cuts them into chunks.

use std::mem::{self, needs_drop};
use std::sync::Arc;

use super::OftenOne;
use super::chunk::{Chunk, MIXED_BYTES, Mark, Outline};
use super::run::Piece;

/// A page is full at this size, or when its records hold this much heap.
const PAGE_BYTES: usize = 16 << 10;
const PAGE_HEAP: usize = 64 << 10;
/// With more records to a bucket than this, each bucket is worth an allocation.
const SPARSE_RECORDS: usize = 16;
/// The first allocation, which is all that a task with few records needs.
const FIRST_BYTES: usize = 512;

pub(super) struct Buffer<T> {
    bucket_count: usize,
    /// The first records, so that a task with few does not pay for each empty bucket.
    sparse: Vec<Loose<T>>,
    /// Each bucket's open page. Empty until `sparse` has outgrown its use.
    open: Vec<Page<T>>,
    /// Starting a page afresh costs less than growing and copying.
    full: Vec<(u32, Page<T>)>,
    /// All that it has allocated, and the records' heap.
    pub(super) bytes: usize,
}

struct Loose<T> {
    bucket: u32,
    heap: u32,
    record: T,
}

struct Page<T> {
    records: Vec<T>,
    heap: usize,
}

impl<T> Page<T> {
    fn with_capacity(records: usize) -> Self {
        Self { records: Vec::with_capacity(records), heap: 0 }
    }

    fn bytes(&self) -> usize {
        size_of_val(self.records.as_slice()) + self.heap
    }

    fn allocated(&self) -> usize {
        self.records.capacity() * size_of::<T>()
    }
}

impl<T> Buffer<T> {
    pub(super) fn new(bucket_count: usize) -> Self {
        Self { bucket_count, sparse: Vec::new(), open: Vec::new(), full: Vec::new(), bytes: 0 }
    }

    pub(super) fn is_one_bucket(&self) -> bool {
        self.bucket_count == 1
    }

    /// Adds a record that holds `heap` bytes, and says whether the buffer may have grown.
    #[inline(always)]
    pub(super) fn push(&mut self, bucket: u32, record: T, heap: usize) -> bool {
        match self.open.get_mut(bucket as usize) {
            Some(page)
                if page.records.len() < page.records.capacity()
                    && !(needs_drop::<T>() && page.heap >= PAGE_HEAP) =>
            {
                page.records.push(record);
                if needs_drop::<T>() {
                    page.heap += heap;
                    self.bytes += heap;
                }
                needs_drop::<T>()
            }
            _ => {
                self.push_growing(bucket, record, heap);
                true
            }
        }
    }

    #[inline(never)]
    fn push_growing(&mut self, bucket: u32, record: T, heap: usize) {
        if self.open.is_empty() {
            if self.sparse.len() < self.bucket_count * SPARSE_RECORDS
                && let Ok(small_heap) = heap.try_into()
            {
                if self.sparse.is_empty() {
                    self.sparse.reserve_exact((FIRST_BYTES / size_of::<Loose<T>>()).max(1));
                }
                self.bytes += size_of::<Loose<T>>() + heap;
                return self.sparse.push(Loose { bucket, heap: small_heap, record });
            }
            self.spread();
        }
        let page = &mut self.open[bucket as usize];
        let mut allocated = page.allocated();
        if size_of_val(page.records.as_slice()) >= PAGE_BYTES || page.heap >= PAGE_HEAP {
            let next = Page::with_capacity(page.records.len());
            self.full.push((bucket, mem::replace(page, next)));
            allocated = 0;
        }
        // Doubling from four would leave a page of large records mostly empty.
        if size_of::<T>() >= PAGE_BYTES / 4 {
            page.records.reserve_exact(1);
        }
        page.records.push(record);
        page.heap += heap;
        self.bytes += page.allocated() - allocated + heap;
    }

    fn spread(&mut self) {
        self.open.resize_with(self.bucket_count, || Page::with_capacity(0));
        self.bytes = size_of_val(self.open.as_slice());
        for Loose { bucket, heap, record } in mem::take(&mut self.sparse) {
            self.push(bucket, record, heap as usize);
        }
    }

    /// Empties it into chunks, in order of bucket.
    pub(super) fn take(&mut self) -> Chunks<T> {
        let mut chunks = Chunks::new();
        let Self { mut sparse, open, mut full, bytes, .. } =
            mem::replace(self, Self::new(self.bucket_count));
        sort_by_bucket(&mut sparse, self.bucket_count);
        if (1..MIXED_BYTES).contains(&bytes) && open.is_empty() {
            chunks.add_as_one(sparse);
            return chunks;
        }
        let (mut sparse, mut page) = (sparse.into_iter().peekable(), Page::with_capacity(0));
        while let Some(Loose { bucket, heap, record }) = sparse.next() {
            page.records.push(record);
            page.heap += heap as usize;
            if page.bytes() >= PAGE_HEAP || sparse.peek().is_none_or(|next| next.bucket != bucket) {
                chunks.add(bucket, &mut page);
            }
        }
        full.sort_by_key(|(bucket, _)| *bucket);
        let mut full = full.into_iter().peekable();
        for (bucket, mut page) in (0..).zip(open) {
            while let Some((_, mut earlier)) = full.next_if(|(own, _)| *own == bucket) {
                chunks.add(bucket, &mut earlier);
            }
            chunks.add(bucket, &mut page);
        }
        chunks.end_mixed();
        chunks.outlines.shrink_to_fit();
        chunks.pieces.shrink_to_fit();
        chunks
    }
}

/// A stable sort: by counting, unless nearly all the buckets are empty.
fn sort_by_bucket<T>(records: &mut [Loose<T>], bucket_count: usize) {
    if records.len() < bucket_count / 4 {
        return records.sort_by_key(|loose| loose.bucket);
    }
    let mut next_place = vec![0_u32; bucket_count + 1];
    records.iter().for_each(|loose| next_place[loose.bucket as usize + 1] += 1);
    (1..bucket_count).for_each(|bucket| next_place[bucket] += next_place[bucket - 1]);
    let take_place = |loose: &Loose<T>| {
        next_place[loose.bucket as usize] += 1;
        next_place[loose.bucket as usize] - 1
    };
    let mut places: Vec<_> = records.iter().map(take_place).collect();
    for at in 0..places.len() {
        while places[at] as usize != at {
            let place = places[at] as usize;
            records.swap(at, place);
            places.swap(at, place);
        }
    }
}

pub(super) struct Chunks<T> {
    pub(super) outlines: OftenOne<Outline>,
    pub(super) pieces: OftenOne<Piece<T>>,
    mixed: Vec<T>,
    marks: Vec<Mark>,
    mixed_bytes: usize,
}

impl<T> Chunks<T> {
    fn new() -> Self {
        let (outlines, pieces, mixed, marks) = Default::default();
        Self { outlines, pieces, mixed, marks, mixed_bytes: 0 }
    }

    /// Takes the records of `page`, which is left empty.
    fn add(&mut self, bucket: u32, page: &mut Page<T>) {
        let (records, bytes) = (page.records.len(), page.bytes());
        page.heap = 0;
        if records == 0 {
            return;
        }
        let follows_own_page = self.outlines.last().is_some_and(|last| last.last_bucket == bucket);
        if bytes.max(records) >= MIXED_BYTES || follows_own_page {
            self.end_mixed();
            let outline = Outline { first_bucket: bucket, last_bucket: bucket, records, bytes };
            return self.push(outline, mem::take(&mut page.records), Box::default());
        }
        self.marks.push(Mark { bucket, records: records as u16, bytes: bytes as u16 });
        self.mixed.append(&mut page.records);
        self.mixed_bytes += bytes;
        if self.mixed_bytes.max(self.mixed.len()) >= MIXED_BYTES {
            self.end_mixed();
        }
    }

    /// Makes one chunk of a few sorted records, with no allocation but those that it keeps.
    fn add_as_one(&mut self, sorted: Vec<Loose<T>>) {
        let bytes = |all: &[Loose<T>]| all.iter().map(|it| size_of::<T>() + it.heap as usize).sum();
        let outline = Outline {
            first_bucket: sorted[0].bucket,
            last_bucket: sorted[sorted.len() - 1].bucket,
            records: sorted.len(),
            bytes: bytes(&sorted),
        };
        let mut marks = Vec::new();
        if outline.is_mixed() {
            let buckets = || sorted.chunk_by(|a, b| a.bucket == b.bucket);
            marks.reserve_exact(buckets().count());
            marks.extend(buckets().map(|own| Mark {
                bucket: own[0].bucket,
                records: own.len() as u16,
                bytes: bytes(own) as u16,
            }));
        }
        let mut records = Vec::with_capacity(sorted.len());
        records.extend(sorted.into_iter().map(|loose| loose.record));
        self.push(outline, records, marks.into());
    }

    fn end_mixed(&mut self) {
        let (Some(first), Some(last)) = (self.marks.first(), self.marks.last()) else {
            return;
        };
        let (records, bytes) = (self.mixed.len(), mem::take(&mut self.mixed_bytes));
        let outline =
            Outline { first_bucket: first.bucket, last_bucket: last.bucket, records, bytes };
        let marks = if outline.is_mixed() { self.marks.as_slice().into() } else { Box::default() };
        self.marks.clear();
        // Exactly sized from the start, or it would not fit the holes that evicted chunks leave.
        let mut records = Vec::with_capacity(records);
        records.append(&mut self.mixed);
        self.push(outline, records, marks);
    }

    fn push(&mut self, outline: Outline, mut records: Vec<T>, marks: Box<[Mark]>) {
        records.shrink_to_fit();
        self.outlines.push(outline);
        self.pieces.push(Piece::Typed(Arc::new(Chunk { records, marks })));
    }
}
