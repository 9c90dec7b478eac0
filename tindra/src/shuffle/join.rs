//! A hash join that streams its output and stays within the budget.
//!
//! The right side goes into a table, and the left streams past it; the caller mirrors them if the left
//! is the smaller. If the right does not fit, both are split by key and joined in parts. One hot key
//! cannot be split so: its right side is taken a tableful at a time, and its left read again for each.

use std::mem;
use std::sync::Arc;

use tindra_executor::{BlockWriter, Task};
use tindra_store::{Block, Purpose, Reservation};

use super::join_table::{END, Found, JoinTable, Row};
use super::{MAX_SPILL_LEVEL, SPILL_BUCKETS, hash, read_spill_bucket, spill_bucket};
use crate::graph::Batches;
use crate::{Data, Key};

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

type NextPiece<K, V, W> = Box<dyn FnMut() -> Option<Piece<K, V, W>>>;

/// The rows of a join. Each *pass* takes left rows past one table.
pub(crate) struct Join<K, V, W> {
    next_piece: NextPiece<K, V, W>,
    table: JoinTable<K, W>,
    /// Left rows that are still to be given. The next is last.
    found: Vec<Found<K, V>>,
    /// The rest of this pass's left rows.
    left: Option<Batches<(K, V)>>,
    /// The right rows of a hot part that have yet to be in a table.
    rest: Option<Batches<(K, W)>>,
    state: State,
}

/// What does not depend on the types of the rows.
struct State {
    task: Task,
    memory: Reservation,
    /// That of the current piece.
    keep: Keep,
    /// Parts still to join.
    split: Vec<Part>,
    hot: Option<Hot>,
    /// If right rows with no match are wanted: for each place in the table, whether its key has one.
    matched: Vec<bool>,
    /// Once the left has ended: the next such place to look at, and the next row to give.
    unmatched: usize,
    lone: u32,
}

struct Part {
    left: Arc<Block>,
    right: Arc<Block>,
    bucket: u32,
    /// How often it has been split.
    level: u32,
}

/// The left side of a part that is being joined a tableful at a time.
struct Hot {
    left: Arc<Block>,
    /// A bit for each row, for whether any pass has matched it.
    matched: Vec<u64>,
    position: usize,
    is_last_pass: bool,
}

impl State {
    fn new(task: &Task) -> Self {
        let (memory, split, hot) = (task.account().reserve(Purpose::Working), Vec::new(), None);
        let (task, keep, matched) = (task.clone(), Keep::NOTHING, Vec::new());
        Self { task, memory, keep, split, hot, matched, unmatched: 0, lone: END }
    }

    fn reset_matches(&mut self, places: usize) {
        self.matched = vec![false; if self.keep.lone_right { places } else { 0 }];
        (self.unmatched, self.lone) = (0, END);
    }

    fn add_parts(&mut self, left: Arc<Block>, right: Arc<Block>, level: u32) {
        let part = |bucket| Part { left: left.clone(), right: right.clone(), bucket, level };
        self.split.extend((0..SPILL_BUCKETS).map(part));
    }

    fn begin_hot(&mut self, left: Arc<Block>) {
        let matched = vec![0; left.sizes().records.div_ceil(64)];
        self.hot = Some(Hot { left, matched, position: 0, is_last_pass: false });
    }
}

impl Hot {
    /// Hears whether this pass has matched the next left row, and says whether it is now sure to have no match.
    fn is_lone(&mut self, matched: bool) -> bool {
        let (word, bit) = (&mut self.matched[self.position / 64], self.position % 64);
        self.position += 1;
        *word |= u64::from(matched) << bit;
        *word >> bit & 1 == 0 && self.is_last_pass
    }
}

impl<K: Key, V: Data, W: Data> Join<K, V, W> {
    pub(super) fn new(task: &Task, next_piece: NextPiece<K, V, W>) -> Self {
        let (table, state) = (JoinTable::new(), State::new(task));
        Self { next_piece, table, found: Vec::new(), left: None, rest: None, state }
    }

    /// Fills the table, and sets the left rows for it.
    fn begin_pass(&mut self) -> Option<()> {
        if let Some(mut rest) = self.rest.take() {
            let is_last = self.build(&mut rest);
            return self.begin_hot_pass(rest, is_last);
        }
        self.state.hot = None;
        let task = self.state.task.clone();
        while !task.should_stop() {
            let (left, mut right, level) = match self.state.split.pop() {
                Some(Part { left, right, bucket, level }) => {
                    let left = read_spill_bucket(&task, &left, bucket);
                    (left, read_spill_bucket(&task, &right, bucket), level)
                }
                None => {
                    let Piece { left, right, keep } = (self.next_piece)()?;
                    self.state.keep = keep;
                    (left, right, 0)
                }
            };
            if self.build(&mut right) {
                self.left = Some(left);
                return Some(());
            }
            let mut left_out = task.writer(SPILL_BUCKETS as usize);
            if level >= MAX_SPILL_LEVEL || (level > 0 && self.table.firsts.len() == 1) {
                split(&task, left, None, &mut left_out);
                self.state.begin_hot(left_out.finish());
                return self.begin_hot_pass(right, false);
            }
            let mut right_out = task.writer(SPILL_BUCKETS as usize);
            let JoinTable { firsts, further, .. } = mem::replace(&mut self.table, JoinTable::new());
            let (mut firsts, mut further) = (firsts.into_iter(), further.into_iter());
            while !task.should_stop()
                && let Some(row) = if firsts.len() > 0 { firsts.next() } else { further.next() }
            {
                right_out.push_rarely(spill_bucket(hash(&row.0), level), row);
            }
            self.state.memory.resize(0);
            split(&task, right, Some(level), &mut right_out);
            let right = right_out.finish();
            split(&task, left, Some(level), &mut left_out);
            self.state.add_parts(left_out.finish(), right, level + 1);
        }
        None
    }

    fn begin_hot_pass(&mut self, rest: Batches<(K, W)>, is_last: bool) -> Option<()> {
        let hot = self.state.hot.as_mut()?;
        (hot.position, hot.is_last_pass) = (0, is_last);
        self.left = Some(read_spill_bucket(&self.state.task, &hot.left, 0));
        self.rest = if is_last { None } else { Some(rest) };
        Some(())
    }

    /// Fills the table until the budget says no, and says whether `rows` ended first.
    fn build(&mut self, rows: &mut Batches<(K, W)>) -> bool {
        let State { task, memory, keep, .. } = &mut self.state;
        let (table, keeps_every_row) = (&mut self.table, keep.matches || keep.lone_right);
        table.clear();
        memory.resize(0);
        while rows.for_next_batch(task, |pair| table.add(pair, keeps_every_row, task)) {
            if !memory.covers(table.bytes()) || table.is_full() {
                return false;
            }
        }
        true
    }

    /// Takes a batch of left rows past the table, and hands `take` each that is to be given, with its
    /// first right row or `END`. Returns false if there is no batch.
    #[inline(always)]
    fn probe(&mut self, mut take: impl FnMut(&JoinTable<K, W>, K, V, u32)) -> bool {
        let Self { table, left: Some(left), state, .. } = self else { return false };
        let State { task, hot, keep, matched, .. } = state;
        let (table, keep) = (&*table, *keep);
        left.for_next_batch(
            task,
            #[inline(always)]
            |(key, value)| {
                let first = table.find(&key);
                let is_lone = match hot {
                    Some(hot) => hot.is_lone(first != END),
                    None => first == END,
                };
                if keep.lone_right && first != END {
                    matched[first as usize] = true;
                }
                if (keep.matches && first != END) || (keep.lone_left && is_lone) {
                    take(table, key, value, first);
                }
            },
        )
    }

    #[inline(never)]
    fn find_more(&mut self) -> bool {
        let mut found = mem::take(&mut self.found);
        let has_batch = self.probe(|_, key, value, first| found.push((key, value, first)));
        found.reverse();
        self.found = found;
        has_batch
    }

    #[inline]
    fn next_found(&mut self) -> Option<Row<K, V, W>> {
        let (key, value, right) = self.found.pop()?;
        let (row, rest) = self.table.join(key, value, right);
        if let Some(rest) = rest {
            self.found.push(rest);
        }
        Some(row)
    }

    /// Moves on once a pass's left rows have ended. Gives a right row with no match, if one is due.
    #[inline(never)]
    fn advance(&mut self) -> Option<Option<Row<K, V, W>>> {
        self.left = None;
        let (table, state) = (&mut self.table, &mut self.state);
        while state.lone == END && state.unmatched < state.matched.len() {
            if !state.matched[state.unmatched] && table.row(state.unmatched as u32).is_some() {
                state.lone = state.unmatched as u32;
            }
            state.unmatched += 1;
        }
        if let Some((key, value)) = table.row(state.lone) {
            state.lone = table.after(state.lone);
            return Some(Some((key.clone(), None, Some(value.clone()))));
        }
        self.state.reset_matches(0);
        self.begin_pass()?;
        self.table.link();
        self.state.reset_matches(self.table.firsts.num_buckets());
        Some(None)
    }
}

/// Writes `rows` by their keys' buckets at this level of splitting, or else all to the first.
fn split<K: Key, X: Data>(
    task: &Task,
    mut rows: Batches<(K, X)>,
    level: Option<u32>,
    out: &mut BlockWriter<(K, X)>,
) {
    while !task.should_stop()
        && let Some(batch) = rows.next()
    {
        for row in batch {
            let bucket =
                if let Some(level) = level { spill_bucket(hash(&row.0), level) } else { 0 };
            out.push_rarely(bucket, row);
        }
    }
}

impl<K: Key, V: Data, W: Data> Iterator for Join<K, V, W> {
    type Item = Row<K, V, W>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while !self.state.task.should_stop() {
            if let Some(row) = self.next_found() {
                return Some(row);
            }
            if !self.find_more()
                && let Some(row) = self.advance()?
            {
                return Some(row);
            }
        }
        None
    }

    /// Gives each row as it is found.
    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(mut self, start: B, mut step: F) -> B {
        const HELD: &str = "it is put back after each row";
        let (task, mut total) = (self.state.task.clone(), Some(start));
        while !task.should_stop() {
            let mut row = self.next_found();
            if row.is_none() {
                let give = |table: &JoinTable<K, W>, key, value, first| {
                    let mut next = Some((key, value, first));
                    while let Some((key, value, right)) = next {
                        let (row, rest) = table.join(key, value, right);
                        total = Some(step(total.take().expect(HELD), row));
                        next = if rest.is_some() && !task.should_stop() { rest } else { None };
                    }
                };
                if self.probe(give) {
                    continue;
                }
                let Some(lone) = self.advance() else { break };
                row = lone;
            }
            if let Some(row) = row {
                total = Some(step(total.take().expect(HELD), row));
            }
        }
        total.expect(HELD)
    }
}
