//! The actor whose mailbox is the event queue.

use actix::dev::channel::AddressReceiver;
use actix::{Actor, ActorContext, Context, Message, System};

use crate::Poster;
use crate::handler::{Guarded, guard};

pub(crate) struct LoopActor<E: Send + 'static> {
    /// `None` once `on_stop` has run.
    handler: Option<Box<dyn Guarded<E>>>,
    this: Poster<E>,
}

pub(crate) enum Letter<E> {
    Event(E),
    /// Makes an idle actor look at the stop flag.
    Wake,
}

impl<E> Message for Letter<E> {
    type Result = ();
}

impl<E: Send + 'static> LoopActor<E> {
    pub(crate) fn new(handler: Box<dyn Guarded<E>>, this: Poster<E>) -> Self {
        Self { handler: Some(handler), this }
    }

    /// Runs the loop on this thread until it is stopped.
    pub(crate) fn run(self, mailbox: AddressReceiver<Self>) {
        // Without an I/O driver the loop holds no file descriptor and wakes sooner.
        let system = System::with_tokio_rt(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            runtime.expect("a runtime without I/O needs nothing from the OS")
        });
        system.block_on(async { Context::with_receiver(mailbox).run(self) });
        if let Err(error) = system.run() {
            tracing::error!(%error, "the event loop's system failed");
        }
    }

    fn finish(&mut self) {
        if let Some(handler) = self.handler.take() {
            self.this.close();
            handler.stop(self.this.name());
        }
    }
}

impl<E: Send + 'static> Actor for LoopActor<E> {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        if let Some(handler) = &mut self.handler {
            handler.start(&self.this);
        }
    }
}

impl<E: Send + 'static> actix::Handler<Letter<E>> for LoopActor<E> {
    type Result = ();

    fn handle(&mut self, letter: Letter<E>, context: &mut Context<Self>) {
        // A stop message would wait behind the queue, so a flag is checked round every event.
        match (letter, &mut self.handler) {
            (Letter::Event(event), Some(handler)) if !self.this.is_closed() => {
                handler.receive(event, &self.this)
            }
            (unhandled, _) => drop(guard(|| drop(unhandled))),
        }
        if self.this.is_closed() {
            self.finish();
            context.stop();
            System::current().stop();
        }
    }
}

// actix does not promise to call `stopped`, for example when a hook stops the `System`.
impl<E: Send + 'static> Drop for LoopActor<E> {
    fn drop(&mut self) {
        self.finish();
    }
}
