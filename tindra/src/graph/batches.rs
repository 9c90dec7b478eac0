//! Records that cross a dynamic call a batch at a time.

use std::mem::needs_drop;
use std::vec;

use tindra_executor::{ShuffleBatches, Task};
use tindra_store::{Loan, Reading};

use crate::Data;
use crate::deep::{Deep, with_stack};

pub(crate) struct Batches<T> {
    source: Deep<Box<dyn Source<T>>>,
    has_ended: bool,
    /// About how many records there are in all, or 0 if that is not known.
    pub(crate) expected: usize,
}

enum Step {
    Appended,
    Lent(Loan),
    Ended,
}

trait Source<T> {
    fn step(&mut self, batch: &mut Vec<T>, may_lend: bool) -> Step;
}

struct Lists<I>(I);

impl<T, I: Iterator<Item = Vec<T>>> Source<T> for Lists<I> {
    fn step(&mut self, batch: &mut Vec<T>, _: bool) -> Step {
        let Some(mut next) = self.0.next() else { return Step::Ended };
        if batch.is_empty() {
            *batch = next
        } else {
            batch.append(&mut next)
        }
        Step::Appended
    }
}

impl<T: Data> Source<T> for ShuffleBatches {
    fn step(&mut self, batch: &mut Vec<T>, may_lend: bool) -> Step {
        match self.next_batch(batch, may_lend) {
            Some(Reading { loan: Some(loan), .. }) => Step::Lent(loan),
            Some(_) => Step::Appended,
            None => Step::Ended,
        }
    }
}

impl<T> Batches<T> {
    pub(crate) fn new(batches: impl Iterator<Item = Vec<T>> + 'static) -> Self {
        Self::of(Box::new(Lists(batches)), 0)
    }

    fn of(source: Box<dyn Source<T>>, expected: usize) -> Self {
        Self { source: Deep::new(source), has_ended: false, expected }
    }

    pub(crate) fn records(self, task: &Task) -> Unbatched<T> {
        Unbatched { task: task.clone(), batch: Vec::new().into_iter(), rest: self }
    }

    /// Appends the next batch to `records`. Returns false if there is none.
    pub(crate) fn append_to(&mut self, records: &mut Vec<T>) -> bool {
        matches!(self.step(records, false), Step::Appended)
    }

    fn step(&mut self, batch: &mut Vec<T>, may_lend: bool) -> Step {
        if self.has_ended {
            return Step::Ended;
        }
        let step = with_stack(|| self.source.step(batch, may_lend));
        self.has_ended = matches!(step, Step::Ended);
        step
    }
}

impl<T: Data> Batches<T> {
    pub(crate) fn shuffled(batches: ShuffleBatches, expected: usize) -> Self {
        Self::of(Box::new(batches), expected)
    }

    /// Hands `take` each record of the next batch, and copies no page to do so. Returns false if there
    /// is no batch, or the task must end.
    #[inline(always)]
    pub(crate) fn for_next_batch(&mut self, task: &Task, mut take: impl FnMut(T)) -> bool {
        let (mut batch, stop) = (Vec::new(), task.stop_flag());
        let mut loan = match self.step(&mut batch, true) {
            Step::Appended => None,
            Step::Lent(loan) => Some(loan),
            Step::Ended => return false,
        };
        if const { needs_drop::<T>() } {
            let mut batch = batch.into_iter();
            while !stop.should_stop() {
                let next =
                    if let Some(loan) = &mut loan { next_of(loan, task) } else { batch.next() };
                let Some(record) = next else { break };
                take(record);
            }
        } else {
            for record in records_of(&loan, &batch) {
                if stop.should_stop() {
                    break;
                }
                take(record.clone());
            }
        }
        !stop.should_stop()
    }
}

fn records_of<'a, T: Data>(loan: &'a Option<Loan>, batch: &'a [T]) -> &'a [T] {
    if let Some(loan) = loan { loan.as_slice().expect("it holds no heap") } else { batch }
}

#[inline]
fn next_of<T: Data>(loan: &mut Loan, task: &Task) -> Option<T> {
    match loan.next_record() {
        Ok(record) => record,
        Err(error) => {
            task.fail_on_block(error);
            None
        }
    }
}

impl<T> Iterator for Batches<T> {
    type Item = Vec<T>;

    fn next(&mut self) -> Option<Vec<T>> {
        let mut batch = Vec::new();
        if self.append_to(&mut batch) { Some(batch) } else { None }
    }
}

/// The records of some batches. They end early if the task is stopped.
pub(crate) struct Unbatched<T> {
    task: Task,
    batch: vec::IntoIter<T>,
    rest: Batches<T>,
}

impl<T> Iterator for Unbatched<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        while !self.task.should_stop() {
            if let Some(record) = self.batch.next() {
                return Some(record);
            }
            self.batch = self.rest.next()?.into_iter();
        }
        None
    }

    /// Keeps its place in registers, which `next` cannot.
    #[inline]
    fn fold<B, F: FnMut(B, T) -> B>(self, mut total: B, mut step: F) -> B {
        let Self { task, mut batch, mut rest } = self;
        let stop = task.stop_flag();
        loop {
            for record in batch {
                if stop.should_stop() {
                    return total;
                }
                total = step(total, record);
            }
            match rest.next() {
                Some(next) if !stop.should_stop() => batch = next.into_iter(),
                _ => return total,
            }
        }
    }
}
