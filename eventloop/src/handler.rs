//! The hooks that a loop calls, and the guard that keeps their panics from actix.

use std::any::Any;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Poster;

/// What a loop does with its events. Hooks run on the loop's thread, one at a time.
pub trait Handler: Send + 'static {
    /// What is posted to the loop.
    type Event: Send + 'static;
    /// How [`on_receive`](Self::on_receive) can fail.
    type Error: Display;

    /// Runs before the first event, inside the loop's `System`, so it may start other actors.
    fn on_start(&mut self, _this: &Poster<Self::Event>) {}

    /// Handles one event. `this` can post to the loop or stop it.
    fn on_receive(
        &mut self,
        event: Self::Event,
        this: &Poster<Self::Event>,
    ) -> Result<(), Self::Error>;

    /// Hears of a failed `on_receive` or a panic in `on_start`. Logs it by default.
    /// A panic here is logged and ignored.
    fn on_error(&mut self, fault: Fault<Self::Error>, this: &Poster<Self::Event>) {
        tracing::error!(event_loop = this.name(), %fault, "event handler failed");
    }

    /// Runs exactly once, after the last event. If the loop was never started, it runs on the
    /// thread that stops it.
    fn on_stop(&mut self) {}
}

/// How a hook failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault<E> {
    /// It returned this error.
    #[error("{0}")]
    Error(E),
    /// It panicked with this message.
    #[error("panicked: {0}")]
    Panic(String),
}

/// A [`Handler`] without its error type, whose hooks never unwind.
///
/// A panic that reached actix would kill the actor, and a second one would abort the process.
pub(crate) trait Guarded<E: Send + 'static>: Send {
    fn start(&mut self, this: &Poster<E>);
    fn receive(&mut self, event: E, this: &Poster<E>);
    fn stop(self: Box<Self>, name: &str);
}

impl<H: Handler> Guarded<H::Event> for H {
    fn start(&mut self, this: &Poster<H::Event>) {
        if let Err(message) = guard(|| self.on_start(this)) {
            report(self, Fault::Panic(message), this);
        }
    }

    fn receive(&mut self, event: H::Event, this: &Poster<H::Event>) {
        match guard(|| self.on_receive(event, this)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => report(self, Fault::Error(error), this),
            Err(message) => report(self, Fault::Panic(message), this),
        }
    }

    fn stop(mut self: Box<Self>, name: &str) {
        if let Err(message) = guard(move || self.on_stop()) {
            tracing::error!(event_loop = name, message, "on_stop panicked");
        }
    }
}

fn report<H: Handler>(handler: &mut H, fault: Fault<H::Error>, this: &Poster<H::Event>) {
    if let Err(message) = guard(|| handler.on_error(fault, this)) {
        tracing::error!(event_loop = this.name(), message, "on_error panicked");
    }
}

pub(crate) fn guard<R>(hook: impl FnOnce() -> R) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(hook)).map_err(|payload| panic_text(&*payload))
}

fn panic_text(payload: &(dyn Any + Send)) -> String {
    let literal = payload.downcast_ref::<&str>().copied();
    literal
        .or(payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("(no message)")
        .to_owned()
}
