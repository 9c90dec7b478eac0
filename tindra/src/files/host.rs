//! A task, as the readers and writers of files see it.

use std::rc::Rc;

use tindra_executor::Task;
use tindra_formats::{Caller, Host};
use tindra_lineage::Failure;
use tindra_store::{Purpose, Reservation};

struct TaskHost(Task);

pub(super) fn caller_of(task: &Task) -> Caller {
    Rc::new(TaskHost(task.clone()))
}

impl Host for TaskHost {
    fn should_stop(&self) -> bool {
        self.0.should_stop()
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
