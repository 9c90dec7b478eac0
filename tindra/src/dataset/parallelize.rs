//! Records from the driver's memory.
//!
//! A cluster's worker builds its own as it repeats the plan, but perhaps in another order, as from
//! a `HashMap`. So it reads the driver's.

use std::iter;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use itertools::Itertools;
use tindra_executor::Task;
use tindra_executor::remote::{Endpoint, EndpointId};
use tindra_lineage::{Failure, even_share};
use tindra_store::{Reservation, codec, heap_bytes};

use super::Dataset;
use super::paced::paced;
use crate::context::{Registration, scope, unique_digest};
use crate::graph::{NO_PARTITIONS, Operator, Pipe, pipe};
use crate::job::PAGE_BYTES;
use crate::reuse::{Content, value_digest};
use crate::{Data, Engine};

struct Spread<T> {
    /// Empty on a worker.
    records: Arc<Vec<T>>,
    count: usize,
    partitions: usize,
    id: EndpointId,
    _memory: Reservation,
    _registration: Option<Registration>,
}

impl Engine {
    /// Makes a dataset of values that are in memory, divided evenly and in order among so many `partitions`.
    ///
    /// `records` is collected now, and stays in memory. It counts against the engine's memory budget and pushes other
    /// data to disk, but is never refused.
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
        let (core, records) = (self.core(), Arc::new(Vec::from_iter(records)));
        let (operator, count) = (Operator::new(core, "parallelize", partitions), records.len());
        let operator = operator.content(content_of(&records, partitions));
        let meta = operator.require(partitions > 0 || count == 0, || NO_PARTITIONS.into()).build();
        scope::note(count);
        let id = EndpointId(meta.node.id().0);
        let is_served = core.backend.driver().is_some();
        let records = if core.executor.uplink().is_some() { Arc::default() } else { records };
        let bytes = size_of_val(records.as_slice()) + records.iter().map(heap_bytes).sum::<usize>();
        let spread = Arc::new_cyclic(|this: &Weak<Spread<T>>| Spread {
            records,
            count,
            partitions,
            id,
            _memory: core.executor.pin(bytes),
            _registration: is_served.then(|| core.register_endpoint(id, this.clone())),
        });
        Dataset::new(meta, reading(spread))
    }
}

/// Names each partition by its records, for as long as something can read them.
fn content_of<T: Data>(records: &Arc<Vec<T>>, partitions: usize) -> Content {
    let records = Arc::downgrade(records);
    Content::Named(Box::new(move |_| {
        let records = records.upgrade();
        let name = |partition| {
            let records = records.as_ref()?;
            let share = even_share(records.len() as u64, partitions, partition);
            Some(value_digest(&records[share.start as usize..share.end as usize]))
        };
        (0..partitions).map(|partition| name(partition).unwrap_or_else(unique_digest)).collect()
    }))
}

fn reading<T: Data>(spread: Arc<Spread<T>>) -> impl Pipe<Item = T> {
    pipe(move |task: &Task, partition| {
        let (spread, fetcher, mut left) =
            (Arc::clone(&spread), task.clone(), spread.share(partition));
        let pages = iter::from_fn(move || {
            if left.is_empty() || fetcher.should_stop() {
                return None;
            }
            let page = spread.page(&fetcher, partition, left.clone());
            let (records, span) = page.map_err(|failure| fetcher.fail(failure)).ok()?;
            left.start += span.len();
            Some((records, span))
        });
        let task = task.clone();
        pages.flat_map(move |(records, span)| {
            task.try_codec(&records[span.clone()]);
            paced(&task, span.start as u64..span.end as u64)
                .map(move |index| records[index as usize].clone())
        })
    })
}

/// Some records, and which of them are meant.
type Page<T> = (Arc<Vec<T>>, Range<usize>);

impl<T: Data> Spread<T> {
    fn share(&self, partition: usize) -> Range<usize> {
        let share = even_share(self.count as u64, self.partitions, partition);
        share.start as usize..share.end as usize
    }

    /// The first of the records that are `left` of a partition.
    fn page(
        &self,
        task: &Task,
        partition: usize,
        left: Range<usize>,
    ) -> Result<Page<T>, Box<Failure>> {
        let key = || (partition as u32, (left.start - self.share(partition).start) as u32);
        let bytes = match task.executor().uplink() {
            Some(uplink) => uplink.request(self.id, key())?,
            None if task.store().encodes_everything() => self.serve(key())?,
            None => return Ok((Arc::clone(&self.records), left)),
        };
        let records = codec::decode_all(&bytes)?;
        let all = 0..records.len();
        Ok((Arc::new(records), all))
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
        Ok(codec::encode_all(&rest[..page.count()], Vec::new())?.into())
    }
}
