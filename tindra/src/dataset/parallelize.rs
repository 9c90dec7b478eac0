//! Records from the driver's memory.
//!
//! A cluster's worker builds its own as it repeats the plan, but perhaps in another order, as from
//! a `HashMap`. So it reads the driver's.

use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use itertools::Itertools;
use tindra_executor::remote::{Endpoint, EndpointId, Uplink};
use tindra_executor::{Task, codec, heap_bytes};
use tindra_lineage::{Failure, even_share};

use super::Dataset;
use super::checkpoint::PAGE_BYTES;
use super::sources::paced;
use crate::context::{Registration, scope};
use crate::graph::{NO_PARTITIONS, Operator, Pipe, pipe};
use crate::{Data, Engine};

struct Spread<T> {
    /// Empty on a worker.
    records: Arc<Vec<T>>,
    count: usize,
    partitions: usize,
    id: EndpointId,
    _registration: Option<Registration>,
}

impl Engine {
    /// Spreads `records` over `partitions`, in order. They stay in memory, outside the budget.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// assert_eq!(engine.parallelize([3, 1, 2], 2).collect().wait()?, [3, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn parallelize<T, I>(
        &self,
        records: I,
        partitions: usize,
    ) -> Dataset<T, impl Pipe<Item = T> + use<T, I>>
    where
        T: Data,
        I: IntoIterator<Item = T>,
    {
        let (core, records) = (self.core(), Vec::from_iter(records));
        let (operator, count) = (Operator::new(core, "parallelize", partitions), records.len());
        let meta = operator.require(partitions > 0 || count == 0, || NO_PARTITIONS.into()).build();
        scope::note(count);
        let id = EndpointId(meta.node.id().0);
        let is_served = core.backend.driver().is_some();
        let spread = Arc::new_cyclic(|this: &Weak<Spread<T>>| Spread {
            records: Arc::new(if core.executor.uplink().is_some() { Vec::new() } else { records }),
            count,
            partitions,
            id,
            _registration: is_served.then(|| core.register_endpoint(id, this.clone())),
        });
        Dataset::new(meta, reading(spread))
    }
}

fn reading<T: Data>(spread: Arc<Spread<T>>) -> impl Pipe<Item = T> {
    pipe(move |task: &Task, partition| {
        let (records, share) = match task.executor().uplink() {
            None => (Arc::clone(&spread.records), spread.share(partition)),
            Some(uplink) => {
                let fetched = spread.fetch(uplink, task, partition);
                let fetched = fetched.map_err(|failure| task.fail(failure)).unwrap_or_default();
                let all = 0..fetched.len();
                (Arc::new(fetched), all)
            }
        };
        task.check_codec(&records[share.clone()]);
        paced(task, share.start as u64..share.end as u64)
            .map(move |index| records[index as usize].clone())
    })
}

impl<T: Data> Spread<T> {
    fn share(&self, partition: usize) -> Range<usize> {
        let share = even_share(self.count as u64, self.partitions, partition);
        share.start as usize..share.end as usize
    }

    fn fetch(
        &self,
        uplink: &Uplink,
        task: &Task,
        partition: usize,
    ) -> Result<Vec<T>, Box<Failure>> {
        let (wanted, mut records) = (self.share(partition).len(), Vec::new());
        while records.len() < wanted && !task.should_stop() {
            let page = uplink.request(self.id, (partition as u32, records.len() as u32))?;
            records.append(&mut codec::decode(&page)?);
        }
        Ok(records)
    }
}

impl<T: Data> Endpoint for Spread<T> {
    fn serve(&self, (partition, fetched): (u32, u32)) -> Result<Bytes, Box<Failure>> {
        let rest = &self.records[self.share(partition as usize)][fetched as usize..];
        let mut bytes = 0;
        let page = rest.iter().take_while_inclusive(|record| {
            bytes += size_of::<T>().max(1) + heap_bytes(*record);
            bytes < PAGE_BYTES
        });
        Ok(codec::encode(&rest[..page.count()])?.into())
    }
}
