//! When a job's tasks ran, in bounded space however many there are.

use std::collections::BTreeMap;
use std::time::Duration;

use super::info::TaskOutcome;
use super::job_status::{Lane, Span};
use crate::WorkerId;

/// Past this many spans, and a few more for each lane, short neighbours are merged.
const MAX_SPANS: usize = 2048;
const SPANS_PER_LANE: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Timeline {
    workers: BTreeMap<WorkerId, Vec<Vec<Span>>>,
    lanes: usize,
    spans: usize,
    /// Neighbours that together last no longer than this have been merged.
    resolution: Duration,
}

impl Timeline {
    /// Adds a span to the worker's lane that fell free last before it began.
    pub(super) fn add(&mut self, worker: WorkerId, span: Span) {
        let lanes = self.workers.entry(worker).or_default();
        let end = |lane: &Vec<Span>| lane.last().map(|last| last.end);
        let free = lanes.iter_mut().filter(|lane| end(lane) <= Some(span.start));
        match free.max_by_key(|lane| end(lane)) {
            Some(lane) => lane.push(span),
            None => {
                lanes.push(vec![span]);
                self.lanes += 1;
            }
        }
        self.spans += 1;
        let limit = MAX_SPANS + SPANS_PER_LANE * self.lanes;
        if self.spans > limit {
            self.coarsen(limit * 3 / 4);
        }
    }

    pub(super) fn spans(&self) -> usize {
        self.spans
    }

    pub(super) fn into_lanes(self) -> Vec<Lane> {
        let of_worker = |(worker, lanes): (_, Vec<_>)| {
            lanes.into_iter().map(move |spans| Lane { worker, spans })
        };
        self.workers.into_iter().flat_map(of_worker).collect()
    }

    fn coarsen(&mut self, target: usize) {
        loop {
            self.spans = 0;
            for lane in self.workers.values_mut().flatten() {
                lane.dedup_by(|next, span| absorb(span, next, self.resolution));
                self.spans += lane.len();
            }
            if self.spans <= target {
                return;
            }
            self.resolution = (self.resolution * 3 / 2).max(Duration::from_micros(1));
        }
    }
}

/// Makes `span` stand for `next` too, if they fit in `resolution` together.
fn absorb(span: &mut Span, next: &Span, resolution: Duration) -> bool {
    if next.end - span.start > resolution {
        return false;
    }
    if next.end - next.start > span.end - span.start {
        span.stage = next.stage;
    }
    if span.outcome == Some(TaskOutcome::Succeeded) || next.outcome == Some(TaskOutcome::Failed) {
        span.outcome = next.outcome;
    }
    span.tasks += next.tasks;
    span.parked += next.parked;
    span.end = next.end;
    true
}
