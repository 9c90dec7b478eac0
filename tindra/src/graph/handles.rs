//! A plan's argument is encoded by serde, and the handles in it travel as ids.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserializer, Serialize, Serializer};
use tindra_executor::remote::EndpointId;
use tindra_lineage::Failure;
use tindra_store::codec;

use super::Need;
use crate::context::Core;
use crate::error::invalid;

const OUTSIDE_PLAN: &str =
    "a dataset, broadcast or accumulator can be encoded only as the argument of a plan";

/// Handles by id: on the driver those of one call, on a worker all that it has.
pub(crate) type Handles = Mutex<HashMap<EndpointId, Box<dyn Any + Send>>>;

struct Passage {
    core: Arc<Core>,
    handles: Arc<Handles>,
    needs: Vec<Need>,
    /// serde's errors are only text, and the codec drops even that.
    failure: Option<Box<Failure>>,
}

thread_local! {
    static PASSAGE: RefCell<Option<Passage>> = const { RefCell::new(None) };
}

/// Runs `code`, which may [`encode`] and [`decode`] an argument, and returns what its handles need.
pub(crate) fn with_handles<R>(
    core: &Arc<Core>,
    handles: Arc<Handles>,
    code: impl FnOnce() -> R,
) -> (R, Vec<Need>) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            PASSAGE.take();
        }
    }
    PASSAGE.set(Some(Passage {
        core: Arc::clone(core),
        handles,
        needs: Vec::new(),
        failure: None,
    }));
    let _leave = Leave;
    let result = code();
    (result, PASSAGE.take().map(|passage| passage.needs).unwrap_or_default())
}

pub(crate) fn encode<A: Serialize + DeserializeOwned>(
    argument: &A,
) -> Result<Vec<u8>, Box<Failure>> {
    codec::encode(argument).map_err(true_cause)
}

pub(crate) fn decode<A: DeserializeOwned>(bytes: &[u8]) -> Result<A, Box<Failure>> {
    codec::decode(bytes).map_err(true_cause)
}

fn true_cause(reported: Box<Failure>) -> Box<Failure> {
    PASSAGE.with_borrow_mut(|passage| passage.as_mut()?.failure.take()).unwrap_or(reported)
}

fn remember(failure: Box<Failure>) -> String {
    let message = failure.message.clone();
    PASSAGE
        .with_borrow_mut(|passage| passage.as_mut().map(|passage| passage.failure = Some(failure)));
    message
}

/// Notes that the argument being encoded holds `handle`.
pub(crate) fn pass_handle<S: Serializer, H: Any + Send>(
    core: &Arc<Core>,
    id: EndpointId,
    handle: H,
    need: Need,
) -> Result<(), S::Error> {
    let passed = PASSAGE.with_borrow_mut(|passage| match (passage, need) {
        (None, _) => Err(invalid(OUTSIDE_PLAN).into()),
        (Some(passage), _) if !Arc::ptr_eq(&passage.core, core) => {
            Err(invalid("a plan's argument belongs to another engine").into())
        }
        (Some(_), Need::Impossible(failure)) => Err(Failure::clone(&failure).into()),
        (Some(passage), need) => {
            passage.handles.lock().insert(id, Box::new(handle));
            passage.needs.push(need);
            Ok(())
        }
    });
    passed.map_err(|failure| S::Error::custom(remember(failure)))
}

/// A handle that the argument being encoded has been found to hold.
pub(crate) fn passed_handle<H: Any + Clone>(is_it: impl Fn(&H) -> bool) -> Option<H> {
    let handles = PASSAGE.with_borrow(|passage| Some(Arc::clone(&passage.as_ref()?.handles)))?;
    handles.lock().values().filter_map(|handle| handle.downcast_ref()).find(|it| is_it(it)).cloned()
}

/// Returns the handle with this id. If a worker does not have it yet, `rebuild` makes it.
pub(crate) fn take_handle<'de, D: Deserializer<'de>, H: Any + Clone + Send>(
    id: EndpointId,
    rebuild: impl FnOnce(&Arc<Core>) -> Result<H, Box<Failure>>,
) -> Result<H, D::Error> {
    let passage = PASSAGE.with_borrow(|passage| {
        passage.as_ref().map(|passage| (Arc::clone(&passage.core), Arc::clone(&passage.handles)))
    });
    let (core, handles) = passage.ok_or_else(|| D::Error::custom(OUTSIDE_PLAN))?;
    if let Some(handle) = handles.lock().get(&id).and_then(|handle| handle.downcast_ref::<H>()) {
        return Ok(handle.clone());
    }
    let handle = rebuild(&core).map_err(|failure| D::Error::custom(remember(failure)))?;
    handles.lock().insert(id, Box::new(handle.clone()));
    Ok(handle)
}
