//! Finds the smaller side of a join. A side that was not shuffled has no known size, so it is read
//! ahead until it ends or turns out to be the larger.

use std::collections::VecDeque;
use std::iter;

use tindra_executor::Task;
use tindra_scheduler_actor::backend::JoinSide;
use tindra_store::{Purpose, Reservation, tighten};

use crate::Data;
use crate::graph::Batches;

/// A table of this size costs nothing, so the rows may as well come in the order of the left side.
const TINY_BYTES: usize = 1 << 10;

/// The records of one side, and what is known of their size.
pub(super) struct Measured<T> {
    rest: Batches<T>,
    /// Those so far, until it is known.
    bytes: usize,
    is_known: bool,
    /// What has been read ahead, each with its size.
    ahead: VecDeque<(Vec<T>, usize)>,
    memory: Option<Reservation>,
}

/// The right, unless the left is clearly smaller.
pub(super) fn smaller_side<L: Data, R: Data>(
    left: &mut Measured<L>,
    right: &mut Measured<R>,
) -> JoinSide {
    loop {
        let is_left_smaller = (left.bytes / 4 * 5).max(TINY_BYTES) < right.bytes;
        let has_room = match is_left_smaller {
            true if left.is_known => return JoinSide::Left,
            false if right.is_known => return JoinSide::Right,
            true => left.read_ahead(),
            false => right.read_ahead(),
        };
        // Neither side fits in a table, so both will be split.
        if !has_room {
            return JoinSide::Right;
        }
    }
}

impl<T: Data> Measured<T> {
    pub(super) fn new(task: &Task, rest: Batches<T>, bytes: Option<usize>) -> Self {
        Self {
            rest,
            bytes: bytes.unwrap_or(0),
            is_known: bytes.is_some(),
            ahead: VecDeque::new(),
            memory: bytes.is_none().then(|| task.account().reserve(Purpose::Working)),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Reads a batch, and says whether the budget allows more.
    fn read_ahead(&mut self) -> bool {
        let Some(mut batch) = self.rest.next() else {
            (self.rest, self.is_known) = (Batches::new(iter::empty()), true);
            return true;
        };
        let sizes = batch.iter_mut().map(|record| size_of::<T>().max(1) + tighten(record).heap);
        let bytes = sizes.sum();
        self.ahead.push_back((batch, bytes));
        self.bytes += bytes;
        self.memory.as_mut().is_some_and(|memory| memory.covers(self.bytes))
    }

    /// All the records, from the first.
    pub(super) fn into_batches(self) -> Batches<T> {
        let Self { rest, mut bytes, ahead, memory, .. } = self;
        let Some(mut memory) = memory else { return rest };
        let ahead = ahead.into_iter().map(move |(batch, size)| {
            bytes -= size;
            if bytes <= memory.bytes() / 8 * 7 {
                memory.resize(bytes);
            }
            batch
        });
        Batches::new(ahead.chain(rest))
    }
}
