//! What is noted about a plan while it runs on this thread.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};

use tindra_executor::remote::EndpointId;
use tindra_lineage::Node;

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

struct Scope {
    call: EndpointId,
    /// On the driver, those drawn so far. On a worker, all that the driver drew.
    ids: Vec<u64>,
    replaying: bool,
    drawn: usize,
    fingerprint: DefaultHasher,
}

/// What a plan did, as far as it can be seen.
#[derive(Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Trace {
    pub(crate) ids: Vec<u64>,
    fingerprint: u64,
}

/// Runs a plan, giving it `ids` again if it is being repeated.
pub(crate) fn traced<R>(
    call: EndpointId,
    ids: Option<Vec<u64>>,
    plan: impl FnOnce() -> R,
) -> (R, Trace) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            SCOPE.take();
        }
    }
    SCOPE.set(Some(Scope {
        call,
        replaying: ids.is_some(),
        ids: ids.unwrap_or_default(),
        drawn: 0,
        fingerprint: DefaultHasher::new(),
    }));
    let _leave = Leave;
    let output = plan();
    let Scope { ids, drawn, mut fingerprint, .. } = SCOPE.take().expect("plans do not nest scopes");
    drawn.hash(&mut fingerprint);
    (output, Trace { ids, fingerprint: fingerprint.finish() })
}

pub(crate) fn is_active() -> bool {
    current_call().is_some()
}

pub(crate) fn current_call() -> Option<EndpointId> {
    SCOPE.with_borrow(|scope| scope.as_ref().map(|scope| scope.call))
}

/// A number, such as an id, that is the same in every process: a `fresh` one, unless a plan is being repeated.
pub(crate) fn agreed(fresh: impl FnOnce() -> u64) -> u64 {
    SCOPE.with_borrow_mut(|scope| {
        let Some(scope) = scope else {
            return fresh();
        };
        if scope.drawn >= scope.ids.len() {
            // A worker that draws too many will fail the fingerprint. Until then they must not collide.
            scope.ids.push(if scope.replaying { u64::MAX - fresh() } else { fresh() });
        }
        scope.drawn += 1;
        scope.ids[scope.drawn - 1]
    })
}

/// Adds a new node to the fingerprint.
pub(crate) fn note_node(node: &Node) {
    note((node.operator(), node.location().line(), node.location().column(), node.partitions()));
    node.dependencies().iter().for_each(|dependency| note(dependency.parent().id()));
}

pub(crate) fn note(fact: impl Hash) {
    SCOPE.with_borrow_mut(|scope| {
        scope.iter_mut().for_each(|scope| fact.hash(&mut scope.fingerprint))
    });
}
