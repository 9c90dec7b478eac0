//! Who a file is being read or written for: when to stop, how to wait, and what memory it may hold.

use std::rc::Rc;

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

struct PlainThread;

impl Host for PlainThread {}

/// For work outside any task.
pub fn plain_thread() -> Caller {
    Rc::new(PlainThread)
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
