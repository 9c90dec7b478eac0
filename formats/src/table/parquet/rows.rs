//! Steps through the rows of one piece of a file.

use std::any::type_name;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;

use super::Table;
use super::array::Array;
use super::decoder::Decoder;
use super::footer::{Chunk, RowGroup};
use super::pages::{Held, Meter};
use super::schema::Leaf;
use super::value::Slot;
use crate::caller::Caller;
use crate::ranges::Ranges;
use crate::source::Entry;
use crate::table::value::{Cause, Misfit};
use crate::trouble::{Fault, Trouble};

/// A row group's first batch is one row. They then grow while they stay in the processor's cache.
const GROWTH: usize = 16;
const LARGEST_BATCH: usize = 2048;
const BATCH_BYTES: usize = 256 << 10;
/// What a batch may come to, if its rows are far longer than those before.
const WORST_BATCH_BYTES: usize = 4 << 20;
/// What an element of a list takes, with its levels.
const ELEMENT_BYTES: u64 = 16;
/// Nothing tells how a column's elements are spread over its rows, so where there are many, few rows are taken at once.
const BATCH_OF_LONG_LISTS: usize = 32;

pub struct Rows {
    table: Arc<Table>,
    caller: Caller,
    ranges: Rc<Ranges>,
    meter: Rc<Meter>,
    piece: Range<u64>,
    next_group: usize,
    /// The rows of the open row group that are still to be decoded, counted in the file.
    undecoded: Range<u64>,
    batch_size: usize,
    most_rows: usize,
    /// How many rows of the file come before the batch.
    batch_start: u64,
    _batch_memory: Option<Held>,
    record: Array,
    tested: Vec<Array>,
    /// The rows of the batch that pass the filters, and how many of them have been taken.
    chosen: Vec<usize>,
    taken: usize,
    current: usize,
    /// The chosen rows that a filter could not test.
    faults: RefCell<Vec<(usize, Box<Fault>)>>,
}

impl Rows {
    pub fn open(
        table: Arc<Table>,
        entry: &Entry,
        piece: Range<u64>,
        caller: &Caller,
    ) -> Result<Self, Trouble> {
        let mut record = Array::new(&table.projection.record, &table.notation);
        record.children.iter_mut().for_each(|column| column.as_cells = table.projection.as_cells);
        Ok(Self {
            caller: caller.clone(),
            ranges: Ranges::open(entry, caller)?,
            meter: Meter::new(caller),
            piece,
            next_group: 0,
            undecoded: 0..0,
            batch_size: 1,
            most_rows: LARGEST_BATCH,
            batch_start: 0,
            _batch_memory: None,
            record,
            tested: table.tested.iter().map(|node| Array::new(node, &table.notation)).collect(),
            chosen: Vec::new(),
            taken: 0,
            current: 0,
            faults: RefCell::default(),
            table,
        })
    }

    /// Moves to the next row that passes the filters, if there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool, Trouble> {
        loop {
            if let Some(&row) = self.chosen.get(self.taken) {
                (self.current, self.taken) = (row, self.taken + 1);
                return Ok(true);
            }
            if !self.next_batch()? {
                return Ok(false);
            }
        }
    }

    /// The row that it is at.
    #[inline(always)]
    pub fn record<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Box<Fault>> {
        if !self.faults.borrow().is_empty() {
            self.check_was_tested()?;
        }
        let array =
            if self.table.projection.is_single { &self.record.children[0] } else { &self.record };
        let slot = Slot { array, at: self.current };
        loop {
            match T::deserialize(slot) {
                Ok(record) => return Ok(record),
                Err(misfit) => unless_worth_retrying(slot, misfit, type_name::<T>())?,
            }
        }
    }

    /// The number of the row that it is at, from 1.
    pub fn number(&self) -> u64 {
        self.batch_start + self.current as u64 + 1
    }

    /// How much of the file has been read since the last call.
    pub fn take_bytes(&self) -> u64 {
        self.ranges.bytes.take()
    }

    #[cold]
    fn check_was_tested(&self) -> Result<(), Box<Fault>> {
        let mut faults = self.faults.borrow_mut();
        faults
            .iter()
            .position(|(row, _)| *row == self.current)
            .map_or(Ok(()), |at| Err(faults.remove(at).1))
    }

    fn arrays(&mut self) -> impl Iterator<Item = &mut Array> {
        [&mut self.record].into_iter().chain(&mut self.tested)
    }

    #[inline(never)]
    fn next_batch(&mut self) -> Result<bool, Trouble> {
        self.chosen.clear();
        self.taken = 0;
        if self.caller.should_stop() {
            return Err(Trouble::Stopped);
        }
        if self.undecoded.is_empty() && !self.open_next_group()? {
            return Ok(false);
        }
        let rows = (self.batch_size as u64).min(self.undecoded.end - self.undecoded.start) as usize;
        self.batch_start = self.undecoded.start;
        self.undecoded.start += rows as u64;
        let bytes = self.arrays().map(|array| array.fill(rows)).sum::<Result<usize, _>>()?;
        self._batch_memory = Some(self.meter.count(bytes));
        self.meter.make_room(0)?;
        let fitting = (BATCH_BYTES * rows / bytes.max(1))
            .min(WORST_BATCH_BYTES / self.meter.longest_words.get().max(1));
        self.batch_size = fitting.min(GROWTH * self.batch_size).clamp(1, self.most_rows);
        self.chosen.extend(0..rows);
        self.faults.get_mut().clear();
        for filter in &self.table.filters {
            let mut columns = self.record.children.iter().chain(&self.tested);
            let column = columns.nth(filter.position).expect("a filter's column is read");
            filter.sift(column, &mut self.chosen, self.faults.get_mut());
        }
        Ok(true)
    }

    fn open_next_group(&mut self) -> Result<bool, Trouble> {
        let (table, meter) = (Arc::clone(&self.table), self.meter.clone());
        let mut later = table.groups.iter().enumerate().skip(self.next_group);
        let Some((index, group)) = later.find(|(_, group)| self.piece.contains(&group.middle))
        else {
            return Ok(false);
        };
        (self.next_group, self.undecoded) =
            (index + 1, group.first_row..group.first_row + group.rows);
        let chunk_of = |leaf: &Leaf| {
            &group.chunks[group.chunks.partition_point(|it| it.position < leaf.position)]
        };
        let nodes = [&table.projection.record].into_iter().chain(&table.tested);
        let chunks = nodes.flat_map(|node| node.leaves()).map(chunk_of).collect_vec();
        (self.most_rows, self.batch_size) = (most_rows(group, &chunks), 1);
        meter.longest_words.set(0);
        let ranges = chunks.iter().map(|chunk| chunk.range.clone()).collect_vec();
        let mut windows = self.ranges.windows(&ranges)?.into_iter();
        let mut decoder = |leaf: &Leaf| {
            windows
                .next()
                .map(|window| Decoder::new(leaf, chunk_of(leaf), window, &meter))
                .transpose()
        };
        self.arrays().try_for_each(|array| array.set_decoders(&mut decoder))?;
        Ok(true)
    }
}

/// Long values may lie anywhere in a row group, so a batch is bounded by more than the one before it.
fn most_rows(group: &RowGroup, chunks: &[&Chunk]) -> usize {
    let total = |size: &dyn Fn(&Chunk) -> u64| {
        chunks.iter().fold(1_u64, |sum, it| sum.saturating_add(size(it)))
    };
    let in_lists =
        total(&|chunk| chunk.values.saturating_sub(group.rows).saturating_mul(ELEMENT_BYTES));
    let all = in_lists.saturating_add(total(&|chunk| chunk.uncompressed));
    let by_mean = (4 * BATCH_BYTES as u64).saturating_mul(group.rows) / all;
    let most =
        if in_lists > WORST_BATCH_BYTES as u64 { BATCH_OF_LONG_LISTS } else { LARGEST_BATCH };
    by_mean.clamp(1, most as u64) as usize
}

#[cold]
fn unless_worth_retrying(slot: Slot<'_>, misfit: Misfit, wanted: &str) -> Result<(), Box<Fault>> {
    match misfit.cause() {
        Cause::MayHaveDefault => Ok(()),
        _ => Err(slot.blame(misfit, wanted).into_fault()),
    }
}
