//! How hard a service may be called.

use serde::{Deserialize, Serialize, Serializer};
use tindra_executor::Quota;

use crate::Engine;
use crate::context::scope;
use crate::reuse::call::{self, StandIn};

const DEFAULT_CONCURRENCY: usize = 64;
const MAX_CONCURRENCY: usize = 1_000_000;

/// A limit on calls in flight and on calls a second, for all the tasks and jobs of an engine that use
/// it or a clone. Cheap to clone, and a plan can take one as its argument.
///
/// Pools that want more than there is share it by weight, and the jobs of one pool take turns. On a
/// cluster it is divided among the workers that are using it. If two that are the same limit have
/// different numbers, those of the task that began last hold.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let geocoder = engine.limit().concurrency(8).per_second(500);
/// let doubled = engine.range(0..3, 2).map_async(&geocoder, |n| async move { 2 * n });
/// assert_eq!(doubled.collect().wait()?, [0, 2, 4]);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Limit {
    #[serde(serialize_with = "unless_surveyed")]
    pub(super) quota: Quota,
}

/// A limit makes no difference to answers, and an unnamed one is another in each process.
fn unless_surveyed<S: Serializer>(quota: &Quota, serializer: S) -> Result<S::Ok, S::Error> {
    match call::stands_in(|| StandIn::Setting) {
        true => serializer.serialize_unit(),
        false => quota.serialize(serializer),
    }
}

impl Engine {
    /// Makes a limit of 64 calls in flight and any number a second. Only its clones share it, so make one for each
    /// service and keep it.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let geocoder = engine.limit();
    /// // These two have at most 64 calls in flight between them.
    /// let low = engine.range(0..3, 1).map_async(&geocoder, std::future::ready).sum().submit()?;
    /// let high = engine.range(3..6, 1).map_async(&geocoder, std::future::ready).sum().submit()?;
    /// assert_eq!((low.wait()?, high.wait()?), (3, 12));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn limit(&self) -> Limit {
        Limit::named(format!("unnamed {:016x}", scope::agreed(|| fastrand::u64(..))))
    }

    /// Returns the limit with this name, with the defaults of [`limit`](Self::limit). It is one limit wherever it is
    /// named, also in plans and on a cluster's workers, so you need not pass it around.
    ///
    /// ```
    /// # use tindra::Engine;
    /// # let engine = tindra::Engine::new()?;
    /// // All the jobs that call this have at most 8 calls in flight between them.
    /// fn total(engine: &Engine) -> tindra::Action<u64> {
    ///     let geocoder = engine.limit_named("geocoder").concurrency(8);
    ///     engine.range(0..3, 1).map_async(geocoder, std::future::ready).sum()
    /// }
    /// assert_eq!(total(&engine).wait()?, 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn limit_named(&self, name: impl AsRef<str>) -> Limit {
        Limit::named(format!("{}{}", Quota::NAMED, name.as_ref()))
    }
}

impl Limit {
    fn named(name: String) -> Self {
        Self {
            quota: Quota { name: name.into(), concurrency: DEFAULT_CONCURRENCY, per_second: None },
        }
    }

    /// Sets how many calls may be in flight at once. If that is not from 1 to a million, actions that use the limit
    /// fail with [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use tindra::BoxError;
    /// # let engine = tindra::Engine::new()?;
    /// static LINE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    /// let answers = engine.range(0..4, 2).try_map_async(engine.limit().concurrency(1), |n| async move {
    ///     let _only_caller = LINE.try_lock()?; // fails if two calls overlap
    ///     tokio::task::yield_now().await;
    ///     Ok::<_, BoxError>(n)
    /// });
    /// assert_eq!(answers.collect().wait()?, [0, 1, 2, 3]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.quota.concurrency = calls;
        self
    }

    /// Sets how many calls may begin in any second, retries included. They are evenly spaced, so `0.5` is one every two
    /// seconds. On a cluster, a second may have one more for each worker.
    ///
    /// If it is not a finite number above 0, actions that use the limit fail with
    /// [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use std::time::{Duration, Instant};
    /// # let engine = tindra::Engine::new()?;
    /// let (start, limit) = (Instant::now(), engine.limit().per_second(100));
    /// engine.range(0..3, 1).map_async(limit, std::future::ready).collect().wait()?;
    /// assert!(start.elapsed() >= Duration::from_millis(20)); // two gaps of 10 ms
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn per_second(mut self, calls: impl Into<f64>) -> Self {
        self.quota.per_second = Some(calls.into());
        self
    }

    /// What makes no sense about it, if anything.
    pub(super) fn mistake(&self) -> Option<String> {
        let Quota { concurrency, per_second, .. } = self.quota;
        if !(1..=MAX_CONCURRENCY).contains(&concurrency) {
            return Some(format!(
                "a limit's concurrency must be from 1 to a million, not {concurrency}"
            ));
        }
        let stray = per_second.filter(|rate| !(rate.is_finite() && *rate > 0.0))?;
        Some(format!("a limit's calls a second must be a number above 0, not {stray}"))
    }
}
