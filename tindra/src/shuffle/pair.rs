//! One partition of an operator with two inputs, cut into the pieces that a task works through.

use std::ops::Range;
use std::{iter, vec};

use itertools::Itertools;
use tindra_executor::Task;
use tindra_lineage::DatasetId;
use tindra_scheduler_actor::backend::{JoinSide, Share};

use super::input::Extent;
use super::join::{Join, Keep, Piece};
use super::share::{Overlap, scaled};
use super::sides::{Measured, Side, smaller_side};
use super::{ALL, Layout, ShuffleInput, buckets_in_share, pieces, positions_in_share};
use crate::graph::Batches;
use crate::{Data, Key};

pub(crate) type Sides<K, V, W> = (Batches<(K, V)>, Batches<(K, W)>);

/// Two inputs with one partitioning.
pub(crate) struct PairInputs<K, V, W> {
    pub(crate) operator: DatasetId,
    pub(crate) left: ShuffleInput<(K, V)>,
    pub(crate) right: ShuffleInput<(K, W)>,
    pub(crate) layout: Layout,
}

/// What is known of the sizes of one partition's sides.
struct Partition<'a> {
    left: &'a Extent,
    right: &'a Extent,
    buckets: Range<u32>,
}

/// Which records to join, and which rows to give for them.
struct Step {
    buckets: Range<u32>,
    left: Range<usize>,
    right: Range<usize>,
    keep: Keep,
}

impl<K: Key, V: Data, W: Data> PairInputs<K, V, W> {
    /// Both sides of each piece, no two of which share a key.
    pub(crate) fn pieces(
        &self,
        task: &Task,
        partition: usize,
    ) -> impl Iterator<Item = Sides<K, V, W>> + use<K, V, W> {
        let left = self.left.open(task, self.layout, partition);
        let right = self.right.open(task, self.layout, partition);
        let buckets = self.layout.buckets_of(partition);
        let mut pieces = Partition::new(&left.extent, &right.extent, buckets).pieces();
        iter::from_fn(move || {
            let buckets = pieces.next()?;
            Some((left.batches(buckets.clone(), ALL), right.batches(buckets, ALL)))
        })
    }

    /// The rows of a join, which puts the smaller side in its tables.
    pub(crate) fn join(&self, task: &Task, partition: usize, keep: Keep) -> Joined<K, V, W> {
        let left = self.left.open(task, self.layout, partition);
        let right = self.right.open(task, self.layout, partition);
        let partition =
            Partition::new(&left.extent, &right.extent, self.layout.buckets_of(partition));
        let steps = partition.steps(keep);
        let ([left_bytes, right_bytes], mut steps) = (partition.bytes(&steps), steps.into_iter());
        let mut read = move || {
            let Step { buckets, left: in_left, right: in_right, keep } = steps.next()?;
            let left = left.batches(buckets.clone(), in_left);
            Some(Piece { left, right: right.batches(buckets, in_right), keep })
        };
        let (mut side, mut first) = (JoinSide::Right, None);
        if let Some(Piece { left, right, keep }) = read() {
            let mut left = Measured::new(task, left, left_bytes);
            let mut right = Measured::new(task, right, right_bytes);
            side = choose_side(task, self.operator, &mut left, &mut right);
            first = Some(Piece { left: left.into_batches(), right: right.into_batches(), keep });
        }
        let mut next = move || if first.is_some() { first.take() } else { read() };
        match side {
            JoinSide::Right => Joined::AsGiven(Join::new(task, Box::new(next))),
            JoinSide::Left => {
                Joined::Mirrored(Join::new(task, Box::new(move || Some(next()?.mirrored()))))
            }
        }
    }
}

/// Each key with its left and right values.
pub(crate) enum Joined<K, V, W> {
    AsGiven(Join<K, V, W>),
    Mirrored(Join<K, W, V>),
}

impl<K: Key, V: Data, W: Data> Iterator for Joined<K, V, W> {
    type Item = (K, Option<V>, Option<W>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::AsGiven(join) => join.next(),
            Self::Mirrored(join) => {
                let (key, right, left) = join.next()?;
                Some((key, left, right))
            }
        }
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, start: B, mut step: F) -> B {
        match self {
            Self::AsGiven(join) => join.fold(start, step),
            Self::Mirrored(join) => {
                join.fold(start, |total, (key, right, left)| step(total, (key, left, right)))
            }
        }
    }
}

fn choose_side(
    task: &Task,
    operator: DatasetId,
    left: &mut dyn Side,
    right: &mut dyn Side,
) -> JoinSide {
    let side = smaller_side(left, right);
    if left.gauge().bytes + right.gauge().bytes > 0 {
        task.note(|notes| notes.table_sides.push((operator, side)));
    }
    side
}

impl<'a> Partition<'a> {
    fn new(left: &'a Extent, right: &'a Extent, buckets: Range<u32>) -> Self {
        Self {
            left,
            right,
            buckets: if left.is_empty() && right.is_empty() { 0..0 } else { buckets },
        }
    }

    fn share(&self) -> Option<Share> {
        self.left.share.or(self.right.share)
    }

    fn pieces(&self) -> vec::IntoIter<Range<u32>> {
        let records = |buckets| self.records(buckets);
        pieces(buckets_in_share(self.share(), self.buckets.clone(), records), records)
    }

    /// What each side of `steps` would take in memory, where that is known.
    fn bytes(&self, steps: &[Step]) -> [Option<usize>; 2] {
        let left = steps.iter().map(|it| self.left.bytes(it.buckets.clone(), it.left.clone()));
        let right = steps.iter().map(|it| self.right.bytes(it.buckets.clone(), it.right.clone()));
        [left.sum(), right.sum()]
    }

    /// `None` if either input is narrow.
    fn records(&self, buckets: Range<u32>) -> Option<usize> {
        Some(self.left.records(buckets.clone())? + self.right.records(buckets)?)
    }

    fn shuffled_records(&self, buckets: Range<u32>) -> usize {
        self.left.records(buckets.clone()).unwrap_or(0) + self.right.records(buckets).unwrap_or(0)
    }

    /// The steps of this task's share. Unlike other operators, a join can divide even one key.
    fn steps(&self, keep: Keep) -> Vec<Step> {
        let records_before = |bucket| self.shuffled_records(self.buckets.start..bucket);
        let share = positions_in_share(self.share(), Some(records_before(self.buckets.end)));
        let mut steps = Vec::new();
        for buckets in pieces(self.buckets.clone(), |buckets| self.records(buckets)) {
            let stretch = records_before(buckets.start)..records_before(buckets.end);
            let whole = Step { buckets, left: ALL, right: ALL, keep };
            match Overlap::of(stretch, &share) {
                Overlap::Nothing => {}
                Overlap::Whole => steps.push(whole),
                Overlap::Part(part) => steps.extend(self.cut(whole, part)),
            }
        }
        steps
    }

    /// Joins a part of the larger side with all of the other. No part can tell which rows of the other
    /// have no match at all, so the task with the first part finds those in a step of their own.
    fn cut(&self, whole: Step, part: Range<usize>) -> Vec<Step> {
        let (buckets, keep, is_first) = (whole.buckets.clone(), whole.keep, part.start == 0);
        let (left, right) =
            (self.left.records(buckets.clone()), self.right.records(buckets.clone()));
        let records = left.max(right).unwrap_or(0);
        let positions = scaled(part, self.shuffled_records(buckets.clone()), records);
        let (cut, lone) = if left >= right {
            let keep_cut = Keep { lone_right: false, ..keep };
            let lone = Keep { lone_right: keep.lone_right && is_first, ..Keep::NOTHING };
            (Step { buckets, left: positions, right: ALL, keep: keep_cut }, lone)
        } else {
            let keep_cut = Keep { lone_left: false, ..keep };
            let lone = Keep { lone_left: keep.lone_left && is_first, ..Keep::NOTHING };
            (Step { buckets, left: ALL, right: positions, keep: keep_cut }, lone)
        };
        let steps = [cut, Step { keep: lone, ..whole }].into_iter();
        steps.filter(|step| step.keep != Keep::NOTHING).collect_vec()
    }
}
