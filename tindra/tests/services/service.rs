//! A service that counts its calls, and answers only when a test lets it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Semaphore;

use crate::support::Gate;

#[derive(Clone)]
pub struct Service {
    pub begun: Gate,
    /// Answered or dropped.
    pub ended: Gate,
    in_flight: Arc<AtomicUsize>,
    peak: Arc<AtomicUsize>,
    answers: Arc<Semaphore>,
}

struct InFlight<'a>(&'a Service);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, SeqCst);
        self.0.ended.pass();
    }
}

impl Service {
    pub fn closed() -> Self {
        let (begun, ended, in_flight, peak) = Default::default();
        Self { begun, ended, in_flight, peak, answers: Arc::new(Semaphore::new(0)) }
    }

    pub fn open() -> Self {
        let service = Self::closed();
        service.answer_all();
        service
    }

    /// Answers the oldest calls.
    pub fn answer(&self, calls: usize) {
        self.answers.add_permits(calls);
    }

    pub fn answer_all(&self) {
        self.answer(1 << 40);
    }

    pub fn close(&self) {
        self.answers.forget_permits(usize::MAX);
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }

    pub async fn echo<T>(self, record: T) -> T {
        self.peak.fetch_max(self.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        let _in_flight = InFlight(&self);
        self.begun.pass();
        self.answers.acquire().await.unwrap().forget();
        tokio::task::yield_now().await;
        record
    }

    /// A function for `map_async`.
    pub fn call<T: Send + 'static>(
        &self,
    ) -> impl FnOnce(T) -> futures_util::future::BoxFuture<'static, T> + Clone + Send + Sync + use<T>
    {
        let service = self.clone();
        move |record| Box::pin(service.echo(record))
    }
}
