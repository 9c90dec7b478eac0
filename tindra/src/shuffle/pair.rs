//! One partition of an operator with two inputs, cut into the pieces that a task works through.

use std::ops::Range;

use itertools::{Either, Itertools};
use tindra_executor::Task;
use tindra_lineage::DatasetId;
use tindra_scheduler_actor::backend::{JoinSide, Share};

use super::join::{Keep, Piece, join};
use super::share::{Overlap, scaled};
use super::sides::{Measured, smaller_side};
use super::{ALL, Input, Layout, Opened, buckets_in_share, pieces, positions_in_share};
use crate::graph::Batches;
use crate::{Data, Key};

pub(crate) type Sides<K, V, W> = (Batches<(K, V)>, Batches<(K, W)>);

/// Two inputs with one partitioning.
pub(crate) struct Inputs<K, V, W> {
    pub(crate) operator: DatasetId,
    pub(crate) left: Input<(K, V)>,
    pub(crate) right: Input<(K, W)>,
    pub(crate) layout: Layout,
}

struct Partition<K, V, W> {
    task: Task,
    left: Opened<(K, V)>,
    right: Opened<(K, W)>,
    buckets: Range<u32>,
}

/// Which records to join, and which rows to give for them.
struct Step {
    buckets: Range<u32>,
    left: Range<usize>,
    right: Range<usize>,
    keep: Keep,
}

impl<K: Key, V: Data, W: Data> Inputs<K, V, W> {
    /// Both sides of each piece, no two of which share a key.
    pub(crate) fn pieces(
        &self,
        task: &Task,
        partition: usize,
    ) -> impl Iterator<Item = Sides<K, V, W>> + use<K, V, W> {
        let partition = self.open(task, partition);
        let records = |buckets| partition.records(buckets);
        let buckets = buckets_in_share(partition.share(), partition.buckets.clone(), records);
        pieces(buckets, records).map(move |buckets| {
            let Partition { task, left, right, .. } = &partition;
            (left.batches(task, buckets.clone(), ALL), right.batches(task, buckets, ALL))
        })
    }

    /// The rows of a join, which puts the smaller side in its tables.
    pub(crate) fn join(
        &self,
        task: &Task,
        partition: usize,
        keep: Keep,
    ) -> impl Iterator<Item = (K, Option<V>, Option<W>)> + use<K, V, W> {
        let partition = self.open(task, partition);
        let steps = partition.steps(keep);
        let (left, right) = (&partition.left, &partition.right);
        let left_bytes = steps.iter().map(|it| left.bytes(it.buckets.clone(), it.left.clone()));
        let right_bytes = steps.iter().map(|it| right.bytes(it.buckets.clone(), it.right.clone()));
        let (left_bytes, right_bytes) = (left_bytes.sum(), right_bytes.sum());
        let mut pieces = steps.into_iter().map(move |step| partition.read(step));
        let mut side = JoinSide::Right;
        let first = pieces.next().map(|Piece { left, right, keep }| {
            let mut left = Measured::new(task, left, left_bytes);
            let mut right = Measured::new(task, right, right_bytes);
            side = smaller_side(&mut left, &mut right);
            if left.bytes() + right.bytes() > 0 {
                task.note(|notes| notes.table_sides.push((self.operator, side)));
            }
            Piece { left: left.into_batches(), right: right.into_batches(), keep }
        });
        let pieces = first.into_iter().chain(pieces);
        match side {
            JoinSide::Right => Either::Right(join(task, pieces)),
            JoinSide::Left => Either::Left(
                join(task, pieces.map(Piece::mirrored))
                    .map(|(key, right, left)| (key, left, right)),
            ),
        }
    }

    fn open(&self, task: &Task, partition: usize) -> Partition<K, V, W> {
        let left = self.left.open(task, self.layout, partition);
        let right = self.right.open(task, self.layout, partition);
        let is_empty = left.is_empty() && right.is_empty();
        let buckets = if is_empty { 0..0 } else { self.layout.buckets_of(partition) };
        Partition { task: task.clone(), left, right, buckets }
    }
}

impl<K: Key, V: Data, W: Data> Partition<K, V, W> {
    fn share(&self) -> Option<Share> {
        self.left.share().or(self.right.share())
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

    fn read(&self, Step { buckets, left, right, keep }: Step) -> Piece<K, V, W> {
        Piece {
            left: self.left.batches(&self.task, buckets.clone(), left),
            right: self.right.batches(&self.task, buckets, right),
            keep,
        }
    }
}
