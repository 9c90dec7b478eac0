//! Broadcast values.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_store::codec;

use crate::graph::{DriverValue, Need, handles};
use crate::reuse::call::{self, StandIn};
use crate::{Data, Engine};

/// A read-only value that tasks share, like an `Arc` that also works on a cluster. Clone it into closures; it
/// dereferences to the value.
///
/// As the argument of a [plan](crate::Plans), it is sent to each worker once, however many plans take it. It counts
/// against the memory budget and pushes other data to disk, but is never refused.
pub struct Broadcast<T>(Arc<DriverValue<T>>);

impl Engine {
    /// Shares a value with tasks.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let names = engine.broadcast(vec!["zero".to_owned(), "one".to_owned()]);
    /// let named = engine.range(0..2, 2).map(move |n| names[n as usize].clone());
    /// assert_eq!(named.collect().wait()?, ["zero", "one"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn broadcast<T: Data>(&self, mut value: T) -> Broadcast<T> {
        let shared = DriverValue::new(self.core());
        if self.core().executor.store().encodes_everything() {
            match codec::round_trip(&value) {
                Ok(copy) => value = copy,
                Err(failure) => tracing::warn!("{}", failure.message),
            }
        }
        shared.set(value);
        call::depends_on(|| shared.content());
        Broadcast(shared)
    }
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.peek().expect("a broadcast is made with its value")
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: fmt::Debug> fmt::Debug for Broadcast<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Broadcast").field(&**self).finish()
    }
}

/// Only as the argument of a plan.
impl<T: Data> Serialize for Broadcast<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if call::stands_in(|| StandIn::Broadcast(self.0.content())) {
            return serializer.serialize_unit();
        }
        handles::pass_handle::<S, _>(
            self.0.core(),
            self.0.id,
            self.clone(),
            Need::Endpoint(self.0.clone()),
        )?;
        self.0.id.serialize(serializer)
    }
}

/// Only as the argument of a plan.
impl<'de, T: Data> Deserialize<'de> for Broadcast<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = Deserialize::deserialize(deserializer)?;
        handles::take_handle::<D, _>(id, |core| {
            let shared = DriverValue::with_id(core, id);
            shared.fetch()?;
            Ok(Self(shared))
        })
    }
}
