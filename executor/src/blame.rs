//! Turns a panic into a failure that names the operator it came from, though operators are fused.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tindra_lineage::{Failure, FailureKind};

thread_local! {
    static CULPRIT: Cell<Option<String>> = const { Cell::new(None) };
}

/// Only dropped by unwinding, so it costs nothing otherwise.
struct Blame<'a, C: Display>(&'a C);

impl<C: Display> Drop for Blame<'_, C> {
    #[cold]
    fn drop(&mut self) {
        // The innermost operator unwinds first.
        CULPRIT.set(CULPRIT.take().or_else(|| Some(self.0.to_string())));
    }
}

/// Calls user code on behalf of an operator or action.
#[inline(always)]
pub fn with_blame<R>(culprit: &impl Display, call: impl FnOnce() -> R) -> R {
    let blame = Blame(culprit);
    let result = call();
    mem::forget(blame);
    result
}

/// Calls user code, and turns a panic into a failure of the given kind.
pub fn catch_panic<R>(kind: FailureKind, call: impl FnOnce() -> R) -> Result<R, Box<Failure>> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|payload| {
        let failure = Failure::new(kind, format!("panicked: {}", panic_text(&*payload)));
        // A payload's own destructor may panic.
        mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
        Box::new(Failure { operator: CULPRIT.take(), ..failure })
    })
}

fn panic_text(payload: &(dyn Any + Send)) -> &str {
    match payload.downcast_ref::<String>() {
        Some(text) => text,
        None => payload.downcast_ref::<&str>().copied().unwrap_or("(no message)"),
    }
}
