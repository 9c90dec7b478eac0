//! How one record's call is timed out and tried again.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tindra_executor::{Caller, Permit};

use super::Limit;
use super::failure::{CallError, TimedOut};
use crate::BoxError;

/// How an operator such as [`map_async`](crate::Dataset::map_async) makes its calls: their order, timeout and retries.
/// A plain `&Limit` stands for the defaults: in order, once each, and with no timeout.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// use std::time::Duration;
///
/// let calls = engine.limit().calls().unordered().timeout(Duration::from_secs(5)).max_attempts(4);
/// assert_eq!(engine.range(0..4, 2).map_async(calls, |n| async move { n }).sum().wait()?, 6);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Calls {
    pub(super) limit: Limit,
    pub(super) is_ordered: bool,
    timeout: Option<Duration>,
    attempts: u32,
    first_pause: Duration,
    longest_pause: Duration,
}

impl Limit {
    /// Returns the default options for calls within this limit, to add a timeout or retries to.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let engine = tindra::Engine::new()?;
    /// let calls = engine.limit().calls().timeout(Duration::from_secs(5)).max_attempts(3);
    /// assert_eq!(engine.range(0..3, 1).map_async(calls, std::future::ready).collect().wait()?, [0, 1, 2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn calls(&self) -> Calls {
        Calls {
            limit: self.clone(),
            is_ordered: true,
            timeout: None,
            attempts: 1,
            first_pause: Duration::from_millis(100),
            longest_pause: Duration::from_secs(10),
        }
    }
}

impl From<&Limit> for Calls {
    fn from(limit: &Limit) -> Self {
        limit.calls()
    }
}

impl From<Limit> for Calls {
    fn from(limit: Limit) -> Self {
        limit.calls()
    }
}

impl From<&Calls> for Calls {
    fn from(calls: &Calls) -> Self {
        calls.clone()
    }
}

impl Calls {
    /// Passes each answer on as it comes, and not in the order of the records, so that none waits in memory behind a
    /// slow call.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// static GO_ON: tokio::sync::Notify = tokio::sync::Notify::const_new();
    /// let answers = engine.range(0..2, 1).map_async(engine.limit().calls().unordered(), |n| async move {
    ///     if n == 0 { GO_ON.notified().await } else { GO_ON.notify_one() } // the first call ends last
    ///     n
    /// });
    /// assert_eq!(answers.collect().wait()?, [1, 0]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn unordered(self) -> Self {
        Self { is_ordered: false, ..self }
    }

    /// Drops an attempt that takes this long, and counts it as failed. Time spent waiting for the [`Limit`] does not
    /// count.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let engine = tindra::Engine::new()?;
    /// let calls = engine.limit().calls().timeout(Duration::from_millis(1));
    /// let answers = engine.range(0..1, 1).map_async(calls, |_| std::future::pending::<u64>());
    /// assert!(answers.collect().wait().unwrap_err().message().contains("a call timed out"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets how often a record's call is tried, after errors and timeouts. At least 1, the default. Wrap an error in
    /// [`Retry::never`] if trying again cannot help.
    ///
    /// A task that fails has [attempts](crate::Action::max_attempts) of its own, 4 on a cluster, and each makes all its
    /// partition's calls anew.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let engine = tindra::Engine::new()?;
    /// let calls = engine.limit().calls().max_attempts(3);
    /// # let calls = calls.backoff(Duration::ZERO, Duration::ZERO);
    /// let answers = engine.range(0..1, 1).map_async_results(calls, |_| async { Err::<u64, _>("down") });
    /// assert_eq!(answers.collect().wait()?.remove(0).unwrap_err().attempts(), 3);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { attempts: attempts.max(1), ..self }
    }

    /// Sets the pause before a second attempt, which doubles for each further one, up to `longest`. The defaults are
    /// 100 ms and 10 s.
    ///
    /// Each pause is shortened at random by up to half. A call that is pausing does not count as in flight.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let engine = tindra::Engine::new()?;
    /// // Pauses of up to 1, 2 and 2 ms.
    /// let (first, longest) = (Duration::from_millis(1), Duration::from_millis(2));
    /// let calls = engine.limit().calls().max_attempts(4).backoff(first, longest);
    /// let answers = engine.range(0..1, 1).try_map_async(calls, |_| async { Err::<u64, _>("down") });
    /// assert!(answers.collect().wait().unwrap_err().message().contains("failed 4 times"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_pause: first, longest_pause: longest, ..self }
    }

    /// Makes attempts until one succeeds or none is left. `permit` is for the first.
    pub(super) async fn make<U, C: Future<Output = Result<U, BoxError>>>(
        &self,
        caller: &Caller,
        mut permit: Permit,
        call: impl Fn() -> C,
    ) -> Result<U, CallError> {
        let (mut attempts, mut pause) = (0, self.first_pause.min(self.longest_pause));
        loop {
            let outcome = match self.timeout {
                Some(limit) => tokio::time::timeout(limit, call())
                    .await
                    .unwrap_or_else(|_| Err(TimedOut(limit).into())),
                None => call().await,
            };
            drop(permit);
            attempts += 1;
            let Retry { error, wish } = match outcome {
                Ok(answer) => return Ok(answer),
                Err(error) => Retry::of(error),
            };
            let wait = match wish {
                Wish::Backoff if attempts < self.attempts => {
                    pause - (pause / 2).mul_f64(fastrand::f64())
                }
                Wish::After(wait) if attempts < self.attempts => wait,
                _ => return Err(CallError { error, attempts }),
            };
            tracing::debug!(%error, attempts, ?wait, "a call failed, and will be tried again");
            drop(error);
            tokio::time::sleep(wait).await;
            pause = pause.saturating_mul(2).min(self.longest_pause);
            permit = caller.admit().await;
        }
    }
}

/// Wraps a call's error, to say whether and when it is to be tried again.
///
/// ```
/// # use {std::time::Duration, tindra::BoxError, tindra::services::Retry};
/// fn check(status: u16) -> Result<(), BoxError> {
///     match status {
///         200 => Ok(()),
///         429 => Err(Retry::after(Duration::from_secs(1), "too many requests")),
///         500.. => Err("the service is down".into()),
///         _ => Err(Retry::never(format!("the status is {status}"))),
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Retry {
    error: BoxError,
    wish: Wish,
}

#[derive(Debug)]
enum Wish {
    Backoff,
    After(Duration),
    Never,
}

impl Retry {
    /// Wraps `error` so that the call is not tried again, whatever [attempts](Calls::max_attempts) it has left.
    ///
    /// ```
    /// # use tindra::services::Retry;
    /// # let engine = tindra::Engine::new()?;
    /// let call = |_| async { Err::<u64, _>(Retry::never("no such order")) };
    /// let answers = engine.range(0..1, 1).map_async_results(engine.limit().calls().max_attempts(5), call);
    /// assert_eq!(answers.collect().wait()?.remove(0).unwrap_err().attempts(), 1);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn never(error: impl Into<BoxError>) -> BoxError {
        Box::new(Self { error: error.into(), wish: Wish::Never })
    }

    /// Wraps `error` so that the next attempt, if one is left, waits for `pause` in place of the
    /// [back-off](Calls::backoff). Use it for a `Retry-After` header.
    ///
    /// ```
    /// # use tindra::services::Retry;
    /// # use std::time::{Duration, Instant};
    /// # let engine = tindra::Engine::new()?;
    /// let (start, pause) = (Instant::now(), Duration::from_millis(10));
    /// let call = move |_| async move { Err::<u64, _>(Retry::after(pause, "too many requests")) };
    /// let answers = engine.range(0..1, 1).map_async_results(engine.limit().calls().max_attempts(2), call);
    /// assert_eq!(answers.collect().wait()?.remove(0).unwrap_err().attempts(), 2);
    /// assert!(start.elapsed() >= pause);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn after(pause: Duration, error: impl Into<BoxError>) -> BoxError {
        Box::new(Self { error: error.into(), wish: Wish::After(pause) })
    }

    fn of(error: BoxError) -> Self {
        error.downcast().map_or_else(|error| Self { error, wish: Wish::Backoff }, |retry| *retry)
    }
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Error for Retry {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}
