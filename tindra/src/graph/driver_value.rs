//! A value that the driver sets once and tasks read, in any process.

use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use tindra_executor::Task;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::{Failure, FailureKind};
use tindra_store::{Digest, Reservation, codec, heap_bytes};

use crate::Data;
use crate::context::{Core, Registration, unique_digest};
use crate::reuse::{Fact, value_digest};

/// What such a value must be able to do. Any [`Data`] can.
pub(crate) trait Portable: Sized + Send + Sync + 'static {
    fn heap_bytes(&self) -> usize;
    fn digest(&self) -> Digest;
    fn encode(&self) -> Result<Vec<u8>, Box<Failure>>;
    fn decode(bytes: &[u8]) -> Result<Self, Box<Failure>>;
}

impl<T: Data> Portable for T {
    fn heap_bytes(&self) -> usize {
        heap_bytes(self)
    }

    fn digest(&self) -> Digest {
        value_digest(self)
    }

    fn encode(&self) -> Result<Vec<u8>, Box<Failure>> {
        codec::encode(self)
    }

    fn decode(bytes: &[u8]) -> Result<Self, Box<Failure>> {
        codec::decode(bytes)
    }
}

pub(crate) struct DriverValue<V> {
    pub(crate) id: EndpointId,
    value: OnceLock<Pinned<V>>,
    digest: OnceLock<Digest>,
    registration: Registration,
}

struct Pinned<V> {
    value: V,
    _memory: Reservation,
}

impl<V: Portable> DriverValue<V> {
    pub(crate) fn new(core: &Arc<Core>) -> Arc<Self> {
        Self::with_id(core, EndpointId(core.next_id()))
    }

    pub(crate) fn with_id(core: &Arc<Core>, id: EndpointId) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            id,
            value: OnceLock::new(),
            digest: OnceLock::new(),
            registration: core.register_endpoint(id, this.clone()),
        })
    }

    /// Keeps the value, and counts it against the budget. The first call stands.
    pub(crate) fn set(&self, value: V) -> &V {
        let pin = || Pinned { _memory: self.core().executor.pin(value.heap_bytes()), value };
        &self.value.get_or_init(pin).value
    }

    /// Names the value, which must be set by the time that this is asked.
    pub(crate) fn content(self: &Arc<Self>) -> Fact {
        let this = Arc::clone(self);
        Arc::new(move |_| match this.peek() {
            Some(it) if cfg!(feature = "durable") => *this.digest.get_or_init(|| it.digest()),
            _ => unique_digest(),
        })
    }

    /// Returns the value, or fails the task. A cluster's worker fetches it the first time.
    #[inline]
    pub(crate) fn get(&self, task: &Task) -> Option<&V> {
        self.peek().or_else(|| self.fetch().map_err(|failure| task.fail(failure)).ok())
    }

    #[cold]
    pub(crate) fn fetch(&self) -> Result<&V, Box<Failure>> {
        let uplink = self.registration.core.executor.uplink().ok_or_else(unset)?;
        let value = V::decode(&uplink.request(self.id, (0, 0))?)?;
        Ok(self.set(value))
    }
}

impl<V> DriverValue<V> {
    pub(crate) fn peek(&self) -> Option<&V> {
        self.value.get().map(|pinned| &pinned.value)
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.registration.core
    }
}

impl<V: Portable> Endpoint for DriverValue<V> {
    fn serve(&self, _: (u32, u32)) -> Result<Bytes, Box<Failure>> {
        Ok(self.peek().ok_or_else(unset)?.encode()?.into())
    }
}

fn unset() -> Box<Failure> {
    Box::new(Failure::new(
        FailureKind::Internal,
        "a task needs a value that its action has not prepared",
    ))
}
