//! Lets a cluster's worker compare its copies of input files with the driver's.

use std::io;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tindra_executor::remote::{Driver, Endpoint, EndpointId};
use tindra_formats::copies;
use tindra_lineage::Failure;

use super::Engine;

struct Originals;

impl Endpoint for Originals {
    fn answer(&self, question: &[u8]) -> Result<Bytes, Box<Failure>> {
        copies::answer(question)
    }
}

pub(super) fn offer_originals(driver: &Driver) {
    static ORIGINALS: LazyLock<Arc<dyn Endpoint>> = LazyLock::new(|| Arc::new(Originals));
    driver.add_endpoint(EndpointId::ORIGINALS, Arc::downgrade(&ORIGINALS));
}

impl Engine {
    /// For the replica in a process that is nothing but a worker.
    #[cfg_attr(not(feature = "ray"), expect(dead_code, reason = "only Ray starts such processes"))]
    pub(crate) fn accept_copies(&self) {
        let executor = Arc::clone(&self.core().executor);
        copies::accept(move |question| {
            let uplink = executor.uplink().expect("a replica is served over a link");
            let answer = uplink.call(EndpointId::ORIGINALS, question);
            answer.map_err(|failure| io::Error::other(failure.message))
        });
    }
}
