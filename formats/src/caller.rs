//! Who a file is being read or written for: when to stop, how to wait, and what memory it may hold.

use std::cell::RefCell;
use std::future::poll_fn;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::{env, io};

use bytes::Bytes;
use tindra_lineage::Failure;
use tindra_store::{Purpose, Reservation};

/// A task may hold this much for a file, whatever its budget. One page may be a megabyte.
const ALWAYS_GRANTED: usize = 8 << 20;

pub type Caller = Rc<dyn Host>;

/// Usually a task. The defaults are those of a thread that has no budget and is never stopped.
pub trait Host {
    /// It may wait first, for a slot.
    fn should_stop(&self) -> bool {
        false
    }

    /// Polls until it is ready, or should stop. It waits for the network, and so needs no slot.
    fn wait(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        pollster::block_on(poll_fn(poll));
    }

    /// A place for files that their maker removes.
    fn scratch_folder(&self) -> io::Result<PathBuf> {
        Ok(env::temp_dir())
    }

    fn recent(&self) -> &Recent;

    fn memory_limit(&self) -> usize {
        usize::MAX
    }

    /// Starts a reservation of nothing.
    fn reserve(&self, _: Purpose) -> Option<Reservation> {
        None
    }

    /// Grows a reservation that cannot spill. A refusal has the `words`: what does not fit, and the advice.
    fn require(
        &self,
        _: &mut Reservation,
        _bytes: usize,
        _words: (&str, &str),
    ) -> Result<(), Box<Failure>> {
        Ok(())
    }
}

/// The bytes with which a caller last began to read an object. The top of a file, and the place
/// where it is cut, are each read several times over.
#[derive(Default)]
pub struct Recent(pub(crate) RefCell<Option<Fetched>>);

pub(crate) struct Fetched {
    /// Its URL and its version.
    pub object: String,
    pub start: u64,
    pub bytes: Bytes,
}

struct PlainThread(Recent);

impl Host for PlainThread {
    fn recent(&self) -> &Recent {
        &self.0
    }
}

/// For work outside any task.
pub fn plain_thread() -> Caller {
    Rc::new(PlainThread(Recent::default()))
}

/// Counts memory that a reader or writer cannot do without.
pub(crate) struct Buffers {
    caller: Caller,
    granted: Option<Reservation>,
    required: Option<Reservation>,
}

impl Buffers {
    pub fn new(caller: &Caller) -> Self {
        let [granted, required] =
            [Purpose::Working, Purpose::Required].map(|it| caller.reserve(it));
        Self { caller: caller.clone(), granted, required }
    }

    pub fn resize(&mut self, bytes: usize, words: (&str, &str)) -> Result<(), Box<Failure>> {
        let (Some(granted), Some(required)) = (&mut self.granted, &mut self.required) else {
            return Ok(());
        };
        granted.resize(bytes.min(ALWAYS_GRANTED));
        let rest = bytes.saturating_sub(ALWAYS_GRANTED);
        required.resize(rest.min(required.bytes()));
        self.caller.require(required, rest, words)
    }
}
