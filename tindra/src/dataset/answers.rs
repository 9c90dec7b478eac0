//! Keeps the answers of a service for an operator that reads its input more than once.

use std::any::Any;
use std::sync::Arc;

use futures_util::FutureExt;
use tindra_executor::Task;
use tindra_executor::remote::EndpointId;

use super::Dataset;
use super::held::Held;
use crate::Data;
use crate::graph::{Batches, Boxed, Costly, Meta, Pipe, Preparation, StandIns, pipe};
use crate::job::Runner;

impl<T: Data> Dataset<T> {
    /// The dataset of an operator that calls a service whenever `open` is called.
    pub(crate) fn costly(
        mut meta: Meta,
        open: impl Fn(&Task, usize) -> Batches<T> + Send + Sync + 'static,
    ) -> Self {
        let id = meta.node.id();
        let pipe = Boxed::new(move |task, partition| match task.stand_in(id) {
            Some(kept) => {
                let kept =
                    kept.downcast_ref::<Held<T>>().expect("answers are kept as their own type");
                kept.batches(task, partition)
            }
            None => open(task, partition),
        });
        meta.costly = Costly::default();
        let calling = Self::new(meta.clone(), pipe.clone());
        meta.costly = Costly::new(id, move |reader| calling.keep_for(reader));
        Self::new(meta, pipe)
    }

    /// The same dataset, to be kept as answers are by an operator that reads it more than once.
    pub(super) fn into_costly(self) -> Self {
        Self::costly(self.meta, move |task, partition| self.pipe.batches(task, partition))
    }

    fn keep_for(&self, reader: &mut Meta) -> Arc<dyn Any + Send + Sync> {
        let id = EndpointId(self.meta.core.next_id());
        let (held, job) = (Held::new(&self.meta.core, id), self.store_job());
        let filled = Arc::clone(&held);
        let fill = move |runner: Runner| {
            let (held, job) = (Arc::clone(&filled), job.clone());
            async move { runner.run(&job).await.map(|blocks| held.fill(blocks)) }.boxed()
        };
        Preparation::new("keep answers", id, &self.meta, Box::new(fill)).needed_by(reader);
        reader.provenance = reader.provenance.take().map(|it| it.waiting_for(held.content()));
        held
    }
}

impl<T: Send + 'static, P: Pipe<Item = T>> Dataset<T, P> {
    /// The same dataset, for an operator that computes each of its partitions so many `times`.
    pub(super) fn for_reading(mut self, times: usize) -> Dataset<T, impl Pipe<Item = T>> {
        let stand_ins = if times > 1 { self.meta.keep_answers() } else { StandIns::none() };
        let parent = self.pipe;
        let open = move |task: &Task, partition| {
            stand_ins.apply(task);
            parent.open(task, partition)
        };
        Dataset::new(self.meta, pipe(open))
    }
}
