//! Keeps a long chain of boxed operators from overflowing the stack.
//!
//! Typed operators call and own their parents, so running and dropping them recurses. Each boxed
//! link checks the room that is left, and moves to a new stack segment if there is too little.

use std::ops::{Deref, DerefMut};

use tindra_executor::ThreadPool;

/// The user's closures are left at least this much, or an eighth of the stack.
const LEAST_ROOM: usize = 1 << 20;

/// Calls `run` with enough stack for the user's closures.
#[inline]
pub(crate) fn with_stack<R>(mut run: impl FnMut() -> R) -> R {
    let mut result = None;
    with_stack_to_run(&mut || result = Some(run()));
    result.expect("it has just run")
}

fn with_stack_to_run(run: &mut dyn FnMut()) {
    let stack_size = ThreadPool::stack_size_here();
    stacker::maybe_grow(LEAST_ROOM.max(stack_size / 8), stack_size, run);
}

fn with_stack_to_drop(run: &mut dyn FnMut()) {
    stacker::maybe_grow(128 << 10, ThreadPool::stack_size_here(), run);
}

/// A link in a chain, which is dropped with stack to spare.
pub(crate) struct Deep<T>(Option<T>);

impl<T> Deep<T> {
    pub(crate) fn new(link: T) -> Self {
        Self(Some(link))
    }
}

impl<T> Deref for Deep<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only taken on drop")
    }
}

impl<T> DerefMut for Deep<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("only taken on drop")
    }
}

impl<T> Drop for Deep<T> {
    fn drop(&mut self) {
        with_stack_to_drop(&mut || self.0 = None);
    }
}
