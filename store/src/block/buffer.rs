//! Collects records by bucket. This is the part of writing that is compiled for each type.

use std::mem::{self, needs_drop};

use prefetch_index::prefetch_index;

use super::chunk::PAGE_BYTES;
use super::draft::{Chunks, Draft, Loose, PAGE_HEAP};
use crate::codec::packed::Packed;
use crate::{List, Record};

/// The first allocation, which is all that a task with few records needs.
const FIRST_BYTES: usize = 512;

pub(super) struct Buffer<T> {
    pub(super) draft: Draft,
    /// The first records, so that a task with few does not pay for each empty bucket.
    loose: Vec<Option<T>>,
    /// Each bucket's open page, once `loose` has outgrown its use. Only one of the two is in use.
    typed: Vec<Open<T>>,
    packed: Vec<Packed>,
}

struct Open<T> {
    page: Vec<T>,
    /// What its records hold.
    heap: usize,
}

impl<T: Record> Buffer<T> {
    const OWNS_HEAP: bool = needs_drop::<T>();
    const PAGE_RECORDS: usize =
        PAGE_BYTES.div_ceil(if size_of::<T>() == 0 { 1 } else { size_of::<T>() });
    const AHEAD: usize = Self::PAGE_RECORDS.div_ceil(PAGE_BYTES / 128);
    const FIRST_RECORDS: usize = Self::PAGE_RECORDS.div_ceil(PAGE_BYTES / FIRST_BYTES);

    pub(super) fn new(draft: Draft) -> Self {
        Self { draft, loose: Vec::new(), typed: Vec::new(), packed: Vec::new() }
    }

    /// Packs a record, if records are being packed and this one can be.
    #[inline(always)]
    pub(super) fn pack(&mut self, bucket: u32, record: &T) -> bool {
        let Some(page) = self.packed.get_mut(bucket as usize) else { return false };
        let allocated = page.allocated();
        let is_packed = page.push(record);
        self.draft.bytes += page.allocated() - allocated;
        if !is_packed {
            self.stop_packing();
        } else if page.bytes() >= PAGE_BYTES || page.records() >= 8 * Self::PAGE_RECORDS {
            self.draft.turn_packed_page(bucket, page);
        }
        is_packed
    }

    /// Adds a record that holds `heap` bytes, and says whether the buffer may have grown.
    #[inline(always)]
    pub(super) fn push(&mut self, bucket: u32, record: T, heap: usize) -> bool {
        match self.typed.get_mut(bucket as usize) {
            Some(open)
                if open.page.len() < open.page.capacity()
                    && !(Self::OWNS_HEAP && open.heap >= PAGE_HEAP) =>
            {
                // The CPU does not foresee the next line of so many pages, and would wait for each.
                prefetch_index(&open.page, open.page.len() + Self::AHEAD);
                open.page.push(record);
                if Self::OWNS_HEAP {
                    open.heap += heap;
                    self.draft.bytes += heap;
                }
                Self::OWNS_HEAP
            }
            _ => {
                self.push_growing(bucket, record, heap);
                true
            }
        }
    }

    #[inline(never)]
    fn push_growing(&mut self, bucket: u32, record: T, heap: usize) {
        if self.typed.is_empty() && self.packed.is_empty() {
            if self.loose.is_empty() {
                self.loose.reserve_exact(Self::FIRST_RECORDS);
            }
            self.loose.push(Some(record));
            if !self.draft.add_loose(Loose { bucket, heap }, size_of::<Option<T>>()) {
                self.spread();
            }
            return;
        }
        if Self::OWNS_HEAP && self.pack(bucket, &record) {
            return;
        }
        let open = &mut self.typed[bucket as usize];
        let length = open.page.len();
        let is_full = length >= Self::PAGE_RECORDS || open.heap >= PAGE_HEAP;
        if is_full {
            self.draft.turn_page(bucket, &mut open.page, open.heap);
            open.heap = 0;
        } else if length >= Self::PAGE_RECORDS / 8 && length == open.page.capacity() {
            // A bucket that has come this far will probably fill a page.
            self.draft.move_to_spare_page(&mut open.page);
        }
        if open.page.len() == open.page.capacity() {
            let allocated = open.page.allocated();
            let wanted = if is_full {
                length
            } else {
                (2 * length).max(Self::FIRST_RECORDS).min(Self::PAGE_RECORDS)
            };
            open.page.reserve_exact(wanted - open.page.len());
            self.draft.bytes += open.page.allocated() - allocated;
        }
        open.page.push(record);
        open.heap += heap;
        self.draft.bytes += heap;
    }

    /// Gives each bucket a page, and moves the loose records there.
    fn spread(&mut self) {
        let mut records = mem::take(&mut self.loose);
        if Self::OWNS_HEAP {
            self.packed = self.draft.packed_pages();
        }
        while self.packed.is_empty() && self.typed.len() < self.draft.buckets {
            self.typed.push(Open { page: Vec::new(), heap: 0 });
        }
        let places = self.draft.take_loose();
        self.draft.bytes += size_of_val(&*self.packed) + size_of_val(&*self.typed);
        for (at, Loose { bucket, heap }) in places.into_iter().enumerate() {
            self.push_growing(bucket, records[at].take().expect("each is taken once"), heap);
        }
    }

    #[cold]
    fn stop_packing(&mut self) {
        for packed in mem::take(&mut self.packed) {
            let mut page = Vec::new();
            let heap = self.draft.unpack(packed, &mut page);
            self.typed.push(Open { page, heap });
        }
    }

    /// Empties it into chunks, in order of bucket.
    pub(super) fn take(&mut self) -> Chunks {
        let Self { draft, loose, typed, packed } = self;
        while let Some(Open { mut page, heap }) = typed.pop() {
            if !page.is_empty() {
                draft.add_open_page(typed.len() as u32, &mut page, heap);
            }
        }
        draft.add_packed_pages(mem::take(packed));
        let chunks = draft.take(&mut |positions| {
            let mut records = Vec::with_capacity(positions.len());
            for at in positions {
                records.push(loose[*at as usize].take().expect("each is taken once"));
            }
            Box::new(records)
        });
        (*loose, *typed) = (Vec::new(), Vec::new());
        chunks
    }
}
