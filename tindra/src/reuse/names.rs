//! The names of a dataset's partitions, in a form that an operator can extend at no cost for each.

use std::sync::Arc;

use serde::Serialize;
use tindra_store::Digest;

#[derive(Clone)]
pub(super) struct Names {
    /// Changes if any partition does, or their number.
    pub(super) whole: Digest,
    /// `None` if each partition may depend on all the input.
    apart: Option<Apart>,
}

#[derive(Clone)]
struct Apart {
    /// What each partition was made from, and what has been done to them all since.
    sources: Arc<[Digest]>,
    since: Digest,
}

impl Names {
    /// Partitions that are known only by their positions in `whole`.
    pub(super) fn together(whole: &impl Serialize) -> Self {
        Self { whole: Digest::of(whole), apart: None }
    }

    /// Partitions that keep their names wherever they are.
    pub(super) fn apart(sources: Vec<Digest>) -> Self {
        let whole = Digest::of(&sources);
        Self { whole, apart: Some(Apart { sources: sources.into(), since: Digest::default() }) }
    }

    /// Those of what `step` makes of each partition by itself.
    pub(super) fn then(&self, step: &impl Serialize) -> Self {
        let step = Digest::of(step);
        let apart = self.apart.as_ref().map(|Apart { sources, since }| Apart {
            sources: Arc::clone(sources),
            since: Digest::of(&(since, step)),
        });
        Self { whole: Digest::of(&(self.whole, step)), apart }
    }

    pub(super) fn are_apart(&self) -> bool {
        self.apart.is_some()
    }

    pub(super) fn of(&self, partition: usize) -> Digest {
        match &self.apart {
            Some(Apart { sources, since }) => Digest::of(&(since, sources[partition])),
            None => self.by_position(partition),
        }
    }

    /// The name for output that has turned out to depend on where its partition is.
    pub(super) fn by_position(&self, partition: usize) -> Digest {
        Digest::of(&(self.whole, "at", partition))
    }
}
