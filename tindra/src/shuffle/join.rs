//! A hash join that streams its output and stays within the budget.
//!
//! The right side goes into a table, and the left streams past it; the caller mirrors them if the left
//! is the smaller. If the right does not fit, both are split by key and joined in parts. One hot key
//! cannot be split so: its right side is taken a tableful at a time, and its left read again for each.

use std::cell::RefCell;
use std::iter::{self, Flatten};
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::{Entry, IntoIter};
use tindra_executor::Task;
use tindra_store::{Backstop, Block, Purpose, Reservation, Size, tighten};

use super::{MAX_SPILL_LEVEL, SPILL_BUCKETS, hash, read_spill_buckets, spill_bucket};
use crate::graph::Batches;
use crate::{Data, Key};

const END: u32 = u32::MAX;

/// Which rows a join gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Keep {
    pub(crate) matches: bool,
    pub(crate) lone_left: bool,
    pub(crate) lone_right: bool,
}

impl Keep {
    pub(crate) const NOTHING: Self = Self { matches: false, lone_left: false, lone_right: false };
}

/// Records that are joined with each other, and with no others.
pub(super) struct Piece<K, V, W> {
    pub(super) left: Batches<(K, V)>,
    pub(super) right: Batches<(K, W)>,
    pub(super) keep: Keep,
}

impl<K, V, W> Piece<K, V, W> {
    pub(super) fn mirrored(self) -> Piece<K, W, V> {
        let Self { left, right, keep } = self;
        let keep = Keep { lone_left: keep.lone_right, lone_right: keep.lone_left, ..keep };
        Piece { left: right, right: left, keep }
    }
}

pub(super) fn join<K: Key, V: Data, W: Data, I: Iterator<Item = Piece<K, V, W>>>(
    task: &Task,
    pieces: I,
) -> impl Iterator<Item = (K, Option<V>, Option<W>)> + use<K, V, W, I> {
    let memory = task.account().reserve(Purpose::Working);
    let mut joiner = Joiner {
        task: task.clone(),
        pieces,
        split: Vec::new(),
        hot: None,
        expected: (0, 0),
        backstop: Backstop::default(),
        memory,
        keep: Keep::NOTHING,
    };
    task.checked(iter::from_fn(move || joiner.next_pass()).flatten())
}

struct Joiner<K, V, W, I> {
    task: Task,
    pieces: I,
    /// Parts still to join, each with how often it has been split.
    split: Vec<(Piece<K, V, W>, u32)>,
    hot: Option<Hot<K, V, W>>,
    /// The keys and rows of the last table.
    expected: (usize, usize),
    memory: Reservation,
    backstop: Backstop,
    /// That of the current piece.
    keep: Keep,
}

/// A part that is being joined a tableful at a time.
struct Hot<K, V, W> {
    left: Arc<Block<(K, V)>>,
    right: Flatten<Batches<(K, W)>>,
    matched: Marks,
}

/// A bit for each left row, for whether any pass has matched it.
type Marks = Rc<RefCell<Vec<u64>>>;

impl<K: Key, V: Data, W: Data, I: Iterator<Item = Piece<K, V, W>>> Joiner<K, V, W, I> {
    fn next_pass(&mut self) -> Option<Pass<K, V, W>> {
        while !self.task.should_stop() {
            if let Some(mut hot) = self.hot.take() {
                let (table, is_last) = self.build(&mut hot.right);
                return Some(self.hot_pass(hot, table, is_last));
            }
            let (Piece { left, right, keep }, level) =
                self.split.pop().or_else(|| Some((self.pieces.next()?, 0)))?;
            self.keep = keep;
            let mut right = right.flatten();
            let (table, is_whole) = self.build(&mut right);
            if is_whole {
                self.expected = (table.keys.len().min(1 << 16), table.rows.len().min(1 << 16));
                return Some(self.pass(table, left, None, true));
            }
            self.expected = (0, 0);
            if level >= MAX_SPILL_LEVEL || (level > 0 && table.keys.len() == 1) {
                let left = self.write(left.flatten(), |_| 0);
                let matched = Rc::new(RefCell::new(vec![0; left.sizes().records.div_ceil(64)]));
                return Some(self.hot_pass(Hot { left, right, matched }, table, false));
            }
            let right =
                self.write(table.into_rows().chain(right), |key| spill_bucket(hash(key), level));
            let left = self.write(left.flatten(), |key| spill_bucket(hash(key), level));
            let parts =
                read_spill_buckets(&self.task, left).zip(read_spill_buckets(&self.task, right));
            self.split.extend(parts.map(|(left, right)| (Piece { left, right, keep }, level + 1)));
        }
        None
    }

    /// Fills a table until the budget says no, and says whether `rows` ended first.
    fn build(&mut self, rows: &mut impl Iterator<Item = (K, W)>) -> (Table<K, W>, bool) {
        self.memory.resize(0);
        let mut table = Table {
            keys: HashTable::with_capacity(self.expected.0),
            rows: Vec::with_capacity(self.expected.1),
            heap: 0,
        };
        let is_whole = rows.all(|(key, value)| {
            let surcharge = |size| self.backstop.charge(size, self.task.account());
            table.add(key, value, self.keep.matches || self.keep.lone_right, surcharge);
            self.memory.covers(table.bytes())
                && table.rows.len() < END as usize
                && !self.task.should_stop()
        });
        (table, is_whole)
    }

    fn hot_pass(&mut self, hot: Hot<K, V, W>, table: Table<K, W>, is_last: bool) -> Pass<K, V, W> {
        let pass = self.pass(
            table,
            Batches::new(self.task.read_back_batches(hot.left.read_all())),
            Some(Rc::clone(&hot.matched)),
            is_last,
        );
        self.hot = (!is_last).then_some(hot);
        pass
    }

    fn pass(
        &self,
        table: Table<K, W>,
        left: Batches<(K, V)>,
        marks: Option<Marks>,
        is_last: bool,
    ) -> Pass<K, V, W> {
        let keep = Keep { lone_left: self.keep.lone_left && is_last, ..self.keep };
        Pass {
            task: self.task.clone(),
            table,
            left: left.flatten(),
            position: 0,
            marks,
            current: None,
            unmatched: None,
            keep,
        }
    }

    fn write<X: Data>(
        &self,
        rows: impl Iterator<Item = (K, X)>,
        bucket: impl Fn(&K) -> u32,
    ) -> Arc<Block<(K, X)>> {
        let mut writer = self.task.writer(SPILL_BUCKETS as usize);
        self.task.checked(rows).for_each(|row| writer.push(bucket(&row.0), row));
        writer.finish()
    }
}

/// Right rows by key.
struct Table<K, W> {
    keys: HashTable<Group<K>>,
    /// Each with the position of its key's next row.
    rows: Vec<(W, u32)>,
    heap: usize,
}

struct Group<K> {
    key: K,
    first: u32,
    /// While the table is built, its last row. After that, `END` once a left row has matched it.
    last: u32,
}

impl<K: Key, W: Data> Table<K, W> {
    #[inline]
    fn add(
        &mut self,
        mut key: K,
        mut value: W,
        keeps_every_row: bool,
        surcharge: impl FnOnce(Size) -> usize,
    ) {
        let row = self.rows.len() as u32;
        match self.keys.entry(hash(&key), |group| group.key == key, |group| hash(&group.key)) {
            Entry::Occupied(_) if !keeps_every_row => return,
            Entry::Occupied(entry) => {
                self.rows[std::mem::replace(&mut entry.into_mut().last, row) as usize].1 = row
            }
            Entry::Vacant(entry) => {
                self.heap += tighten(&mut key).heap;
                entry.insert(Group { key, first: row, last: row });
            }
        }
        let size = tighten(&mut value);
        self.heap += size.heap + surcharge(size);
        self.rows.push((value, END));
    }

    #[inline]
    fn bytes(&self) -> usize {
        (self.keys.allocation_size() + size_of_val(self.rows.as_slice())) / 2 * 3 + self.heap
    }

    fn into_rows(self) -> impl Iterator<Item = (K, W)> {
        let mut keys = vec![None; self.rows.len()];
        for Group { key, first, .. } in self.keys {
            let rows = iter::successors(Some(first), |row| {
                Some(self.rows[*row as usize].1).filter(|next| *next != END)
            });
            rows.for_each(|row| keys[row as usize] = Some(key.clone()));
        }
        keys.into_iter().flatten().zip(self.rows.into_iter().map(|(value, _)| value))
    }
}

/// One stream of left rows past one table.
struct Pass<K, V, W> {
    task: Task,
    table: Table<K, W>,
    left: Flatten<Batches<(K, V)>>,
    position: usize,
    marks: Option<Marks>,
    /// A key, its left value if any, and the next right row to pair them with.
    current: Option<(K, Option<V>, u32)>,
    /// Once the left has ended, the keys still to look through.
    unmatched: Option<IntoIter<Group<K>>>,
    keep: Keep,
}

impl<K: Key, V: Data, W: Data> Pass<K, V, W> {
    /// Records whether this pass matched the current left row, and says whether any has.
    #[inline]
    fn mark(&mut self, matched: bool) -> bool {
        let Some(marks) = &self.marks else {
            return matched;
        };
        let (word, bit) = (&mut marks.borrow_mut()[self.position / 64], self.position % 64);
        self.position += 1;
        *word |= u64::from(matched) << bit;
        *word >> bit & 1 == 1
    }

    #[inline]
    fn pair(&mut self, key: K, value: Option<V>, row: u32) -> (K, Option<V>, Option<W>) {
        let (right, next) = &self.table.rows[row as usize];
        if *next != END {
            self.current = Some((key.clone(), value.clone(), *next));
        }
        (key, value, Some(right.clone()))
    }
}

impl<K: Key, V: Data, W: Data> Iterator for Pass<K, V, W> {
    type Item = (K, Option<V>, Option<W>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if let Some((key, value, row)) = self.current.take() {
            return Some(self.pair(key, value, row));
        }
        while let Some((key, value)) = self.left.next() {
            let first =
                self.table.keys.find_mut(hash(&key), |group| group.key == key).map(|group| {
                    group.last = END;
                    group.first
                });
            match (first, self.mark(first.is_some())) {
                (Some(row), _) if self.keep.matches => {
                    return Some(self.pair(key, Some(value), row));
                }
                (None, false) if self.keep.lone_left => return Some((key, Some(value), None)),
                _ if self.task.should_stop() => return None,
                _ => {}
            }
        }
        if !self.keep.lone_right {
            return None;
        }
        let groups =
            self.unmatched.get_or_insert_with(|| std::mem::take(&mut self.table.keys).into_iter());
        let Group { key, first, .. } = groups.find(|group| group.last != END)?;
        Some(self.pair(key, None, first))
    }
}
