//! A job's lineage may stop at a cache or a shuffle with a long history, so that each round of a loop
//! costs the same. If that turns out not to be whole, the stages behind it are added here.

use std::sync::Arc;

use tindra_lineage::{JobId, Node, StageId, StageShape, cut_again};

use super::DagScheduler;

impl DagScheduler {
    /// Extends a stage that has to run past whatever at its horizon is not a whole cache.
    pub(super) fn look_behind_horizon(&mut self, id: StageId) {
        let stage = &self.stages[&id];
        let is_whole = |node: &Node| stage.trusts_caches() && self.caches.covers(node);
        if stage.shape.horizon.iter().all(|node| is_whole(node)) {
            return;
        }
        // It only grows, so that it keeps the parents that it has.
        let old = &stage.shape;
        let stays_hidden =
            |node: &Node| node.can_hide_lineage() && is_whole(node) && !old.looks_behind(node);
        let mut shapes = cut_again(old, stays_hidden);
        let jobs: Vec<_> = stage.jobs.iter().copied().collect();
        self.hold_lineage(jobs[0], &shapes);
        let shape = shapes.pop().expect("every lineage has a last stage");
        let ancestors: Vec<_> = shapes.into_iter().map(|shape| self.map_stage(shape)).collect();
        self.link_to_parents(id, &shape);
        self.stage_mut(id).shape = shape;
        jobs.into_iter().for_each(|job| self.add_to_job(job, ancestors.clone()));
    }

    /// Keeps the shuffles of these stages for a job, and expects their caches.
    pub(super) fn hold_lineage(&mut self, job: JobId, shapes: &[Arc<StageShape>]) {
        for shape in shapes {
            self.hold_output(job, shape);
            let cached = shape.members.iter().filter(|node| node.is_cached());
            cached.for_each(|node| self.caches.declare(node.id()));
        }
    }
}
