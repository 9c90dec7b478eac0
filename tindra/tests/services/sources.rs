//! Sources of the user's own.

use std::error::Error as _;
use std::io;

use futures_util::stream::{self, Stream, StreamExt};
use tindra::services::{AsyncSource, Source};
use tindra::{BoxError, Dataset, Engine, ErrorKind};

use crate::service::Service;
use crate::support::{Gate, engine, kind};

/// Each partition has the numbers up to 1,000, but for the one that it fails at.
#[derive(Default)]
struct Numbers {
    fails_at: Option<u64>,
    opened: Gate,
}

impl Source for Numbers {
    type Item = u64;

    fn partitions(&self) -> usize {
        3
    }

    fn open(&self, _: usize) -> Result<impl Iterator<Item = Result<u64, BoxError>>, BoxError> {
        self.opened.pass();
        let read = |n| {
            if Some(n) == self.fails_at { Err(io::Error::other("cut off").into()) } else { Ok(n) }
        };
        Ok((0..1000).map(read))
    }
}

impl AsyncSource for Numbers {
    type Item = u64;

    fn partitions(&self) -> usize {
        3
    }

    async fn open(
        &self,
        partition: usize,
    ) -> Result<impl Stream<Item = Result<u64, BoxError>>, BoxError> {
        Ok(stream::iter(Source::open(self, partition)?).then(async |record| {
            if record.as_ref().is_ok_and(|n| n % 100 == 0) {
                tokio::spawn(async {}).await?;
            }
            record
        }))
    }
}

const READERS: [fn(&Engine, Numbers) -> Dataset<u64>; 2] =
    [Engine::read_from, Engine::read_from_async];

#[test]
fn a_source_gives_its_records_in_order_and_is_opened_once_for_a_sort() {
    for read in READERS {
        let (engine, opened) = (engine(2), Gate::default());
        let numbers = read(&engine, Numbers { fails_at: None, opened: opened.clone() });
        assert_eq!(numbers.collect().wait().unwrap(), Vec::from_iter(0..1000).repeat(3));
        assert_eq!(numbers.sort().take(4).wait().unwrap(), [0, 0, 0, 1]);
        assert_eq!(opened.count(), 6);
    }
}

#[test]
fn an_error_in_the_middle_fails_the_job_and_does_not_cut_it_short() {
    for read in READERS {
        let engine = engine(2);
        let error =
            read(&engine, Numbers { fails_at: Some(700), ..Numbers::default() }).count().wait();
        let error = error.unwrap_err();
        assert!(error.source().unwrap().is::<io::Error>());
        assert!(error.operator().unwrap().starts_with("read_from"), "{error}");
    }
}

/// Each partition has five records, and then waits for the service.
struct Stalling(Service);

impl AsyncSource for Stalling {
    type Item = u64;

    fn partitions(&self) -> usize {
        20
    }

    async fn open(&self, _: usize) -> Result<impl Stream<Item = Result<u64, BoxError>>, BoxError> {
        Ok(stream::iter(0..5).chain(stream::once(self.0.clone().echo(5))).map(Ok))
    }

    fn open_at_once(&self) -> usize {
        6
    }
}

#[test]
fn an_async_source_waits_without_a_slot_in_as_many_partitions_as_it_says() {
    let (engine, service) =
        (Engine::builder().threads(1).lending(false).build().unwrap(), Service::closed());
    let job = engine.read_from_async(Stalling(service.clone())).count().submit().unwrap();
    service.begun.wait_for(6);
    assert_eq!(engine.range(0..10, 10).count().wait().unwrap(), 10);
    service.answer_all();
    assert_eq!((job.wait().unwrap(), service.peak()), (120, 6));
}

#[test]
fn a_stream_that_stalls_has_given_what_it_had_and_is_dropped_on_cancelling() {
    let (engine, service) = (engine(1), Service::closed());
    let records = engine.read_from_async(Stalling(Service::closed()));
    assert_eq!(records.take(5).wait().unwrap(), [0, 1, 2, 3, 4]);

    let job = engine.read_from_async(Stalling(service.clone())).count().submit().unwrap();
    service.begun.wait_for(6);
    job.cancel();
    assert_eq!(kind(job.wait()), ErrorKind::Cancelled);
    service.ended.wait_for(6);
}
