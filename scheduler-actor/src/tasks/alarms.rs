//! When each task set next needs attention.

use std::collections::BTreeSet;
use std::mem;

use super::SetId;
use super::set::TaskSet;
use crate::Time;

#[derive(Debug, Default)]
pub(super) struct Alarms(BTreeSet<(Time, SetId)>);

impl Alarms {
    /// Sets, moves or clears the alarm of a set that may have changed.
    pub(super) fn follow(&mut self, now: Time, id: SetId, set: &mut TaskSet) {
        let due = set.next_wake(now);
        let before = mem::replace(&mut set.alarm, due);
        if before != due {
            if let Some(before) = before {
                self.0.remove(&(before, id));
            }
            self.0.extend(due.map(|due| (due, id)));
        }
    }

    pub(super) fn next(&self) -> Option<(Time, SetId)> {
        self.0.first().copied()
    }
}
