//! The untyped half of a writer's buffer: its full pages, and how all that it has is cut into chunks.

use std::mem;
use std::sync::Arc;

use super::OftenOne;
use super::chunk::{Body, Chunk, MIXED_BYTES, Mark, Outline};
use super::run::Piece;
use crate::codec::packed::Packed;
use crate::spares::{self, BUNDLE_PAGES, PageKind};
use crate::{Account, List, RecordType};

/// A page is also full when its records hold this much heap.
pub(super) const PAGE_HEAP: usize = 64 << 10;
/// With more records to a bucket than this, each bucket is worth an allocation.
const SPARSE_RECORDS: usize = 16;
/// Records that hold more than this on average are quicker to keep as they are.
const LARGEST_PACKED: usize = 1 << 10;

pub(super) struct Draft {
    pub(super) buckets: usize,
    /// All that the buffer has allocated, and its records' heap.
    pub(super) bytes: usize,
    record_type: RecordType,
    account: Arc<Account>,
    loose: Vec<Loose>,
    /// Each bucket's are in the order written.
    pages: Vec<DraftPage>,
    spares: Vec<Body>,
    /// How many pages to allocate before looking for spares again.
    fresh: usize,
}

/// A record that is in no page.
#[derive(Clone, Copy)]
pub(super) struct Loose {
    pub(super) bucket: u32,
    pub(super) heap: usize,
}

struct DraftPage {
    bucket: u32,
    body: Body,
    heap: usize,
}

/// Takes the loose records at some positions.
type Gather<'a> = &'a mut dyn FnMut(&[u32]) -> Box<dyn List>;

#[derive(Default)]
pub(super) struct Chunks {
    pub(super) outlines: OftenOne<Outline>,
    pub(super) pieces: OftenOne<Piece>,
}

impl Draft {
    pub(super) fn new(record_type: RecordType, buckets: usize, account: &Arc<Account>) -> Self {
        let (account, (loose, pages, spares)) = (Arc::clone(account), Default::default());
        Self { buckets, bytes: 0, record_type, account, loose, pages, spares, fresh: 0 }
    }

    /// Notes a loose record, and says whether there should be more.
    pub(super) fn add_loose(&mut self, record: Loose, size: usize) -> bool {
        self.loose.push(record);
        self.bytes += size + size_of::<Loose>() + record.heap;
        self.loose.len() <= self.buckets * SPARSE_RECORDS
    }

    pub(super) fn take_loose(&mut self) -> Vec<Loose> {
        self.bytes = 0;
        mem::take(&mut self.loose)
    }

    /// A page for each bucket, if records like the loose ones are to be packed. Otherwise none.
    pub(super) fn packed_pages(&self) -> Vec<Packed> {
        let pages = if self.is_worth_packing() { self.buckets } else { 0 };
        (0..pages).map(|_| Packed::default()).collect()
    }

    /// The records of one bucket stay in the order of their allocations, and so gain little.
    fn is_worth_packing(&self) -> bool {
        let heap: usize = self.loose.iter().map(|record| record.heap).sum();
        self.buckets > 1
            && (self.loose.len()..=self.loose.len() * LARGEST_PACKED).contains(&heap)
            && (self.record_type.is_packable)()
    }

    fn add_page(&mut self, bucket: u32, body: Body, heap: usize) {
        if body.records() > 0 {
            self.pages.push(DraftPage { bucket, body, heap });
        }
    }

    /// Takes the records of `open`, and leaves it with no room.
    pub(super) fn add_open_page(&mut self, bucket: u32, open: &mut dyn List, heap: usize) {
        let mut page = self.record_type.list_with_capacity(0);
        page.exchange(open);
        self.add_page(bucket, Body::Typed(page), heap);
    }

    /// The same, and leaves it the room of a spare page if there is one.
    pub(super) fn turn_page(&mut self, bucket: u32, open: &mut dyn List, heap: usize) {
        let Some(Body::Typed(mut page)) = self.spare_page(false) else {
            return self.add_open_page(bucket, open, heap);
        };
        page.exchange(open);
        self.add_page(bucket, Body::Typed(page), heap);
    }

    /// Gives the records of `open` the room of a spare page, if there is one.
    pub(super) fn move_to_spare_page(&mut self, open: &mut dyn List) {
        self.look_for_spares(false);
        if let Some(Body::Typed(mut page)) = self.spares.pop() {
            self.bytes -= open.allocated();
            page.append(open);
            page.exchange(open);
        }
    }

    #[cold]
    pub(super) fn turn_packed_page(&mut self, bucket: u32, page: &mut Packed) {
        let next = match self.spare_page(true) {
            Some(Body::Packed(spare)) => spare,
            _ => {
                let fresh = Packed::sized_like(page);
                self.bytes += fresh.allocated();
                fresh
            }
        };
        self.add_packed(bucket, mem::replace(page, next));
    }

    /// Takes a page for each bucket.
    pub(super) fn add_packed_pages(&mut self, pages: Vec<Packed>) {
        (0..).zip(pages).for_each(|(bucket, page)| self.add_packed(bucket, page));
    }

    fn add_packed(&mut self, bucket: u32, page: Packed) {
        let heap = page.heap(self.record_type.size);
        self.add_page(bucket, Body::Packed(page), heap);
    }

    /// Makes typed records of an open page, and returns what they hold.
    pub(super) fn unpack(&mut self, page: Packed, records: &mut dyn List) -> usize {
        let heap = page.heap(self.record_type.size);
        records.unpack(&page).expect("what has been packed can be unpacked");
        self.bytes = (self.bytes + records.allocated() + heap).saturating_sub(page.allocated());
        self.return_spares();
        heap
    }

    fn spare_page(&mut self, is_packed: bool) -> Option<Body> {
        self.look_for_spares(is_packed);
        self.fresh = self.fresh.saturating_sub(1);
        self.spares.pop()
    }

    fn look_for_spares(&mut self, is_packed: bool) {
        // A block of one bucket may be a small result, which should not leave with a large page.
        if self.spares.is_empty() && self.fresh == 0 && self.buckets > 1 {
            let kind = PageKind { records: self.record_type.id, is_packed };
            self.spares = self.account.spares().take(kind);
            self.bytes += self.spares.iter().map(Body::allocated).sum::<usize>();
            self.fresh = if self.spares.is_empty() { BUNDLE_PAGES } else { 0 };
        }
    }

    fn return_spares(&mut self) {
        self.bytes -= self.spares.iter().map(Body::allocated).sum::<usize>().min(self.bytes);
        spares::recycle(&self.account, self.record_type, mem::take(&mut self.spares));
    }

    /// Cuts all the records into chunks, in order of bucket. They are either all loose or all in pages.
    pub(super) fn take(&mut self, gather: Gather<'_>) -> Chunks {
        self.return_spares();
        let mut cutter = Cutter::default();
        match self.take_loose() {
            loose if loose.is_empty() => self.cut_pages(&mut cutter),
            loose => self.cut_loose(&loose, gather, &mut cutter),
        }
        cutter.chunks.outlines.shrink_to_fit();
        cutter.chunks.pieces.shrink_to_fit();
        cutter.chunks
    }

    fn cut_loose(&self, loose: &[Loose], gather: Gather<'_>, cutter: &mut Cutter) {
        let order = order_by_bucket(loose, self.buckets);
        let mut rest = order.as_slice();
        let mut take =
            |count| Body::Typed(gather(rest.split_off(..count).expect("it was counted")));
        let (mut records, mut bytes) = (0, 0);
        for (turn, at) in order.iter().enumerate() {
            let Loose { bucket, heap } = loose[*at as usize];
            (records, bytes) = (records + 1, bytes + self.record_type.size + heap);
            let next = order.get(turn + 1).map(|next| loose[*next as usize].bucket);
            if bytes < PAGE_HEAP && next == Some(bucket) {
                continue;
            }
            let page = Outline { first_bucket: bucket, last_bucket: bucket, records, bytes };
            if !cutter.is_small(page) {
                cutter.end_mixed(&mut take);
                cutter.push(page, take(records), Box::default());
            } else if cutter.mix(page) {
                cutter.end_mixed(&mut take);
            }
            (records, bytes) = (0, 0);
        }
        cutter.end_mixed(&mut take);
    }

    fn cut_pages(&mut self, cutter: &mut Cutter) {
        let (mut pages, record_type) = (mem::take(&mut self.pages), self.record_type);
        pages.sort_by_key(|page| page.bucket);
        let mut small = Vec::new();
        let join = |small: &mut Vec<Body>| {
            // Exactly sized from the start, or it would not fit the holes that evicted chunks leave.
            let mut all = record_type.list_with_capacity(small.iter().map(Body::records).sum());
            for mut body in small.drain(..) {
                body.move_into(&mut *all).expect("what has been packed can be unpacked");
            }
            Body::Typed(all)
        };
        for DraftPage { bucket, mut body, heap } in pages {
            let records = body.records();
            let bytes = records * self.record_type.size + heap;
            let page = Outline { first_bucket: bucket, last_bucket: bucket, records, bytes };
            if !cutter.is_small(page) {
                cutter.end_mixed(&mut |_| join(&mut small));
                body.trim(self.record_type);
                cutter.push(page, body, Box::default());
                continue;
            }
            small.push(body);
            if cutter.mix(page) {
                cutter.end_mixed(&mut |_| join(&mut small));
            }
        }
        cutter.end_mixed(&mut |_| join(&mut small));
    }
}

/// The positions of `loose`, stably sorted: by counting, unless nearly all the buckets are empty.
fn order_by_bucket(loose: &[Loose], buckets: usize) -> Vec<u32> {
    let mut order: Vec<_> = (0..loose.len() as u32).collect();
    if loose.len() < buckets / 4 {
        order.sort_by_key(|at| loose[*at as usize].bucket);
    } else if buckets > 1 {
        let mut next_place = vec![0_u32; buckets + 1];
        loose.iter().for_each(|record| next_place[record.bucket as usize + 1] += 1);
        (1..buckets).for_each(|bucket| next_place[bucket] += next_place[bucket - 1]);
        for (at, record) in (0..).zip(loose) {
            let place = &mut next_place[record.bucket as usize];
            order[*place as usize] = at;
            *place += 1;
        }
    }
    order
}

/// Makes chunks of pages, which it is told of in order of bucket.
#[derive(Default)]
struct Cutter {
    chunks: Chunks,
    /// The small pages that will make the next mixed chunk.
    marks: Vec<Mark>,
    records: usize,
    bytes: usize,
}

impl Cutter {
    fn is_small(&self, page: Outline) -> bool {
        let last = self.chunks.outlines.last();
        page.bytes.max(page.records) < MIXED_BYTES
            && last.is_none_or(|last| last.last_bucket != page.first_bucket)
    }

    /// Notes a small page, and says whether there are enough for a chunk.
    fn mix(&mut self, Outline { first_bucket: bucket, records, bytes, .. }: Outline) -> bool {
        self.marks.push(Mark { bucket, records: records as u16, bytes: bytes as u16 });
        (self.records, self.bytes) = (self.records + records, self.bytes + bytes);
        self.bytes.max(self.records) >= MIXED_BYTES
    }

    /// `take` gives the records of the small pages, and is told how many they are.
    fn end_mixed(&mut self, take: &mut dyn FnMut(usize) -> Body) {
        let (Some(first), Some(last)) = (self.marks.first(), self.marks.last()) else {
            return;
        };
        let (records, bytes) = (mem::take(&mut self.records), mem::take(&mut self.bytes));
        let outline =
            Outline { first_bucket: first.bucket, last_bucket: last.bucket, records, bytes };
        let marks = if outline.is_mixed() { self.marks.as_slice().into() } else { Box::default() };
        self.marks.clear();
        self.push(outline, take(records), marks);
    }

    fn push(&mut self, outline: Outline, body: Body, marks: Box<[Mark]>) {
        self.chunks.outlines.push(outline);
        self.chunks.pieces.push(Piece::Chunk(Arc::new(Chunk { body, marks })));
    }
}
