//! Finds the smaller side of a join. A side that was not shuffled has no known size, so it is read
//! ahead until it ends or turns out to be the larger.

use std::collections::VecDeque;
use std::{iter, mem};

use tindra_executor::Task;
use tindra_scheduler_actor::backend::JoinSide;
use tindra_store::{Purpose, Reservation, tighten};

use crate::Data;
use crate::graph::Batches;

/// A table of this size costs nothing, so the rows may as well come in the order of the left side.
const TINY_BYTES: usize = 1 << 10;

/// The records of one side.
pub(super) struct Measured<T> {
    rest: Batches<T>,
    ahead: Vec<Vec<T>>,
    gauge: Gauge,
}

/// What is known of their size.
pub(super) struct Gauge {
    /// Those so far, until it is known.
    pub(super) bytes: usize,
    is_known: bool,
    /// Those of each batch that has been read ahead.
    sizes: VecDeque<usize>,
    memory: Option<Reservation>,
}

pub(super) trait Side {
    fn gauge(&mut self) -> &mut Gauge;
    /// Reads a batch, and returns its size.
    fn read_ahead(&mut self) -> Option<usize>;
}

/// The right, unless the left is clearly smaller.
pub(super) fn smaller_side(left: &mut dyn Side, right: &mut dyn Side) -> JoinSide {
    loop {
        let is_left_smaller = (left.gauge().bytes / 4 * 5).max(TINY_BYTES) < right.gauge().bytes;
        let (smaller, name): (&mut dyn Side, _) = match is_left_smaller {
            true => (&mut *left, JoinSide::Left),
            false => (&mut *right, JoinSide::Right),
        };
        if smaller.gauge().is_known {
            return name;
        }
        let size = smaller.read_ahead();
        // Neither side fits in a table, so both will be split.
        if !smaller.gauge().add(size) {
            return JoinSide::Right;
        }
    }
}

impl Gauge {
    fn new(task: &Task, bytes: Option<usize>) -> Self {
        let memory = bytes.is_none().then(|| task.account().reserve(Purpose::Working));
        Self {
            bytes: bytes.unwrap_or(0),
            is_known: bytes.is_some(),
            sizes: VecDeque::new(),
            memory,
        }
    }

    /// Hears of a batch, or of the end. Says whether the budget allows more.
    fn add(&mut self, size: Option<usize>) -> bool {
        self.is_known = size.is_none();
        self.sizes.extend(size);
        self.bytes += size.unwrap_or(0);
        self.is_known || self.memory.as_mut().is_some_and(|memory| memory.covers(self.bytes))
    }

    /// Hears that the next batch has been handed on.
    fn release(&mut self) {
        self.bytes -= self.sizes.pop_front().unwrap_or(0);
        if let Some(memory) = self.memory.as_mut().filter(|it| self.bytes <= it.bytes() / 8 * 7) {
            memory.resize(self.bytes);
        }
    }
}

impl<T: Data> Measured<T> {
    pub(super) fn new(task: &Task, rest: Batches<T>, bytes: Option<usize>) -> Self {
        Self { rest, ahead: Vec::new(), gauge: Gauge::new(task, bytes) }
    }

    /// All the records, from the first.
    pub(super) fn into_batches(mut self) -> Batches<T> {
        if self.ahead.is_empty() {
            return self.rest;
        }
        let mut next = 0;
        Batches::new(iter::from_fn(move || {
            if next == self.ahead.len() {
                return self.rest.next();
            }
            self.gauge.release();
            next += 1;
            Some(mem::take(&mut self.ahead[next - 1]))
        }))
    }
}

impl<T: Data> Side for Measured<T> {
    fn gauge(&mut self) -> &mut Gauge {
        &mut self.gauge
    }

    fn read_ahead(&mut self) -> Option<usize> {
        let (mut batch, mut bytes) = (self.rest.next()?, 0);
        for record in &mut batch {
            bytes += size_of::<T>().max(1) + tighten(record).heap;
        }
        self.ahead.push(batch);
        Some(bytes)
    }
}
