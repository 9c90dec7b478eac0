//! A task, as the readers and writers of files see it.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::{Context, Poll};

use tindra_executor::Task;
use tindra_formats::{Caller, Host, Recent};
use tindra_lineage::Failure;
use tindra_scheduler_actor::backend::Load;
use tindra_store::{Purpose, Reservation};

/// A stage gets more tasks while its others wait for a store: up to so many for each slot, and as
/// far as a quarter of the budget has this much for each.
const WAITING_PER_SLOT: usize = 8;
const WAITING_BYTES: usize = 16 << 20;

struct TaskHost(Task, Recent);

pub(super) fn caller_of(task: &Task) -> Caller {
    Rc::new(TaskHost(task.clone(), Recent::default()))
}

impl Host for TaskHost {
    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }

    fn wait(&self, poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) {
        let by_slots = Load::of(1, WAITING_PER_SLOT * self.0.executor().slots());
        self.0
            .poll_until_ready(by_slots.max(Load::of(WAITING_BYTES, self.memory_limit() / 4)), poll);
    }

    fn scratch_folder(&self) -> io::Result<PathBuf> {
        self.0.store().scratch_folder()
    }

    fn recent(&self) -> &Recent {
        &self.1
    }

    fn memory_limit(&self) -> usize {
        self.0.account().limit()
    }

    fn reserve(&self, purpose: Purpose) -> Option<Reservation> {
        Some(self.0.account().reserve(purpose))
    }

    fn require(
        &self,
        memory: &mut Reservation,
        bytes: usize,
        words: (&str, &str),
    ) -> Result<(), Box<Failure>> {
        self.0.store().require(memory, bytes, words, &self.0)
    }
}
