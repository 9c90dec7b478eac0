//! How a dataset was made, as its operator tells it. Only the driver of an engine with a state folder
//! has these, and only for lineage with a durable call in it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tindra_lineage::Node;
use tindra_store::Digest;
use tindra_store::vault::Vault;

use super::identity::Identity;
use super::{Fact, Memo, ShapeOf, Site};
use crate::context::unique_digest;
use crate::deep::Deep;

pub(crate) struct Provenance {
    pub(super) node: Arc<Node>,
    pub(super) maker: Maker,
    /// In step with the node's dependencies, unless it only waits for something.
    pub(super) inputs: Deep<Vec<Option<Arc<Provenance>>>>,
    /// Locked while the identity is found, so that it is found once.
    pub(super) traits: Mutex<Traits>,
    pub(super) identity: OnceLock<Identity>,
}

pub(super) enum Maker {
    Call(Site),
    /// With the key of the call that it was taken of.
    Checkpoint(Digest),
    /// The same dataset as its one input, read through something that a prelude has kept.
    Waiting,
    /// Outside any durable call, so nothing is known of its closures.
    Outsider,
}

#[derive(Default)]
pub(super) struct Traits {
    pub(super) content: Content,
    pub(super) version: Option<Digest>,
    /// What all its partitions depend on.
    pub(super) facts: Vec<Fact>,
    pub(super) memos: Vec<(Role, Arc<Memo>)>,
}

impl Traits {
    pub(super) fn is_unknown(&self) -> bool {
        matches!(self.content, Content::Unknown) && self.version.is_none()
    }
}

type NameEach = dyn Fn(&dyn Vault) -> Vec<Digest> + Send + Sync;

/// What an operator's partitions depend on, beside its call.
#[derive(Default)]
pub(crate) enum Content {
    /// The partitions that they read.
    #[default]
    Inputs,
    /// Those, and where each is among the rest.
    InputsAndPosition,
    /// A source that can name each partition.
    Named(Box<NameEach>),
    /// Something that we cannot see.
    Unknown,
}

/// What a memo keeps.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// The map output for this input. If keys are placed by hash, `hashing` tells how they are hashed.
    Shuffle {
        input: usize,
        shape: ShapeOf,
        hashing: Option<ShapeOf>,
    },
    Cache(ShapeOf),
    Answers(ShapeOf),
}

impl Provenance {
    fn new(node: &Arc<Node>, maker: Maker, inputs: Vec<Option<Arc<Self>>>) -> Arc<Self> {
        let (node, inputs) = (Arc::clone(node), Deep::new(inputs));
        Arc::new(Self { node, maker, inputs, traits: Mutex::default(), identity: OnceLock::new() })
    }

    /// That of a new operator of this `kind`.
    pub(crate) fn of<'a>(
        node: &Arc<Node>,
        kind: &'static str,
        inputs: impl Iterator<Item = &'a Option<Arc<Self>>> + Clone,
        content: Content,
    ) -> Option<Arc<Self>> {
        let is_durable_behind = || inputs.clone().any(Option::is_some);
        let maker = Site::next(kind).inspect(|site| site.is_at(node.location())).map(Maker::Call);
        let maker = maker.or_else(|| is_durable_behind().then_some(Maker::Outsider))?;
        let this = Self::new(node, maker, inputs.cloned().collect());
        this.set_content(content);
        Some(this)
    }

    /// That of a checkpoint, which is known by the computations that its `partitions` came from.
    pub(crate) fn of_checkpoint(
        node: &Arc<Node>,
        key: Digest,
        partitions: Vec<Digest>,
    ) -> Arc<Self> {
        let this = Self::new(node, Maker::Checkpoint(key), Vec::new());
        this.set_content(Content::Named(Box::new(move |_| partitions.clone())));
        this
    }

    /// The same dataset, for a reader that has more to depend on.
    pub(crate) fn waiting_for(self: &Arc<Self>, fact: Fact) -> Arc<Self> {
        let this = Self::new(&self.node, Maker::Waiting, vec![Some(Arc::clone(self))]);
        this.depends_on(fact);
        this
    }

    fn set_content(&self, content: Content) {
        self.traits.lock().content = content;
    }

    /// `fact` is asked for once the dataset's preludes have run.
    pub(crate) fn depends_on(&self, fact: Fact) {
        self.traits.lock().facts.push(fact);
    }

    /// Says that what it computes depends on the closures and types of `other`.
    pub(crate) fn serves(&self, other: &Self) {
        if let Some(site) = other.site().cloned() {
            self.depends_on(Arc::new(move |_| site.digest()));
        }
    }

    pub(crate) fn set_version(&self, version: Digest) {
        self.traits.lock().version = Some(version);
    }

    pub(crate) fn add_memo(&self, role: Role, memo: &Arc<Memo>) {
        self.traits.lock().memos.push((role, Arc::clone(memo)));
    }

    /// Whether a durable call can take it.
    pub(crate) fn is_known(&self) -> bool {
        !matches!(self.maker, Maker::Outsider)
    }

    /// What makes it the same dataset after a deploy. It does not hold the lineage.
    pub(crate) fn key(&self) -> Fact {
        match (&self.maker, self.inputs.first()) {
            (Maker::Call(site), _) => {
                let call = Arc::clone(&site.call);
                Arc::new(move |_| call.key())
            }
            (&Maker::Checkpoint(key), _) => Arc::new(move |_| key),
            (Maker::Waiting, Some(Some(input))) => input.key(),
            _ => Arc::new(|_| unique_digest()),
        }
    }

    /// The memo of its cache, if it is one and that is in use.
    pub(super) fn cache(&self) -> Option<Arc<Memo>> {
        let traits = self.traits.lock();
        let (_, memo) = traits.memos.iter().find(|(role, _)| matches!(role, Role::Cache(_)))?;
        memo.script().map(|_| Arc::clone(memo))
    }

    pub(super) fn site(&self) -> Option<&Site> {
        if let Maker::Call(site) = &self.maker { Some(site) } else { None }
    }
}
