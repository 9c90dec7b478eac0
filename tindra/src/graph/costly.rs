//! Operators that the engine must not compute twice for its own ends, since they call a service.
//!
//! An operator that reads its input twice first has the driver keep the answers of those that it
//! would repeat. Only tasks that go through that operator read the kept copy.

use std::any::Any;
use std::sync::Arc;

use itertools::Itertools;
use tindra_executor::Task;
use tindra_lineage::DatasetId;

use super::Meta;

/// Makes a place for the answers, and has every action on the given dataset fill it first.
type Keep = dyn Fn(&mut Meta) -> Arc<dyn Any + Send + Sync> + Send + Sync;

/// The nearest costly operators that computing a dataset runs. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Costly(Option<Arc<[CostlyOperator]>>);

#[derive(Clone)]
struct CostlyOperator {
    dataset: DatasetId,
    keep: Arc<Keep>,
}

/// Their kept answers.
pub(crate) struct StandIns(Vec<(DatasetId, Arc<dyn Any + Send + Sync>)>);

impl Costly {
    pub(crate) fn new(
        dataset: DatasetId,
        keep: impl Fn(&mut Meta) -> Arc<dyn Any + Send + Sync> + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Arc::new([CostlyOperator { dataset, keep: Arc::new(keep) }])))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Those of all `inputs`.
    pub(super) fn of<'a>(inputs: impl Iterator<Item = &'a Self>) -> Self {
        match inputs.filter_map(|input| input.0.as_ref()).at_most_one() {
            Ok(only) => Self(only.cloned()),
            Err(several) => {
                let all = several.flat_map(|operators| operators.iter().cloned());
                Self(Some(all.unique_by(|operator| operator.dataset).collect()))
            }
        }
    }
}

impl Meta {
    /// Has the answers of its costly operators kept, so that it is costly no more.
    pub(crate) fn keep_answers(&mut self) -> StandIns {
        let operators = self.costly.0.take().unwrap_or_default();
        StandIns(operators.iter().map(|it| (it.dataset, (it.keep)(self))).collect())
    }
}

impl StandIns {
    pub(crate) fn none() -> Self {
        Self(Vec::new())
    }

    /// Has `task` read these in place of calling again.
    pub(crate) fn apply(&self, task: &Task) {
        self.0
            .iter()
            .for_each(|(dataset, kept)| task.set_stand_in(*dataset, Arc::clone(kept) as _));
    }
}
