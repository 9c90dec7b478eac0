//! Waiting for a future from code that is not async.

use std::pin::pin;
use std::task::{Context, Poll, ready};

/// Blocks this thread, also one of tokio's, whose budget for a task would otherwise never be renewed.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, mut output) = (pin!(future), None);
    block_until(&mut |context| {
        output = Some(ready!(future.as_mut().poll(context)));
        Poll::Ready(())
    });
    output.expect("the future has ended")
}

fn block_until(poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
    pollster::block_on(tokio::task::coop::unconstrained(std::future::poll_fn(poll)));
}
