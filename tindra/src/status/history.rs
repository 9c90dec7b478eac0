//! Which ended jobs, or actions, are remembered. Failures outlast the rest.

use std::collections::VecDeque;

use crate::JobId;

/// Entries are forgotten early once they take about this many bytes.
const MOST_BYTES: usize = 16 << 20;

pub(super) struct History {
    most: usize,
    failures: Shelf,
    others: Shelf,
    /// How many entries there have been.
    added: u64,
}

/// Oldest first.
#[derive(Default)]
struct Shelf {
    entries: VecDeque<Remembered>,
    bytes: usize,
}

struct Remembered {
    id: JobId,
    bytes: usize,
    number: u64,
}

impl History {
    pub(super) fn new(most: usize) -> Self {
        Self { most, failures: Shelf::default(), others: Shelf::default(), added: 0 }
    }

    pub(super) fn add(&mut self, id: JobId, bytes: usize, has_failed: bool) {
        let shelf = if has_failed { &mut self.failures } else { &mut self.others };
        self.added += 1;
        shelf.entries.push_back(Remembered { id, bytes, number: self.added });
        shelf.bytes += bytes;
    }

    /// Takes out the next entry to forget, if there are too many. The latest goes last.
    pub(super) fn pop_excess(&mut self) -> Option<JobId> {
        let Self { most, failures, others, added } = self;
        let len = failures.entries.len() + others.entries.len();
        if len <= *most && (len <= 1 || failures.bytes + others.bytes <= MOST_BYTES) {
            return None;
        }
        let oldest = |shelf: &Shelf| shelf.entries.front().map_or(u64::MAX, |it| it.number);
        let is_older = oldest(failures) < oldest(others);
        let is_over_half = failures.entries.len() > *most / 2 || failures.bytes > MOST_BYTES / 2;
        let shelf =
            if is_older && (is_over_half || oldest(others) >= *added) { failures } else { others };
        let entry = shelf.entries.pop_front()?;
        shelf.bytes -= entry.bytes;
        Some(entry.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which are left, of entries of this size that have failed where `story` has an `F`.
    fn left(most: usize, bytes: usize, story: &str) -> Vec<u64> {
        let (mut history, mut left) = (History::new(most), Vec::new());
        for (id, outcome) in (0..).zip(story.chars()) {
            history.add(JobId(id), bytes, outcome == 'F');
            left.push(id);
            while let Some(gone) = history.pop_excess() {
                left.retain(|id| *id != gone.0);
            }
        }
        left
    }

    #[test]
    fn successes_push_out_only_the_failures_past_half() {
        assert_eq!(left(4, 1, "F......."), [0, 5, 6, 7]);
        assert_eq!(left(4, 1, "FFFF...."), [2, 3, 6, 7]);
        assert_eq!(left(100, MOST_BYTES / 4, "FFFF...."), [2, 3, 6, 7]);
    }

    #[test]
    fn failures_push_out_all_that_is_older() {
        assert_eq!(left(4, 1, "....FFFFF"), [5, 6, 7, 8]);
    }

    #[test]
    fn the_latest_stays_unless_none_are_kept() {
        assert_eq!(left(1, 1, "F."), [1]);
        assert_eq!(left(9, 2 * MOST_BYTES, "F.F."), [3]);
        assert!(left(0, 1, "F.F").is_empty());
    }
}
