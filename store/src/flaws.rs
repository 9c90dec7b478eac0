//! The types that encoding would harm, found by trying a few records while they are in memory.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use dashmap::DashMap;

use crate::codec::{self, Survey};
use crate::{Client, Record, heap_bytes};

/// How many records of a batch are tried, and how large those after the first may be.
const TRIED: usize = 8;
const SMALL_RECORD: usize = 4 << 10;
const LARGEST_TRIED: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Flaws {
    by_type: DashMap<TypeId, Arc<str>>,
    /// The types that have had their warning, which stands for pairs and lists of them too.
    warned: DashMap<&'static str, ()>,
}

impl Flaws {
    /// Whether `T` is known to have a flaw, after trying some of `records` if `has_time`.
    pub(crate) fn check<T: Record>(
        &self,
        records: &[T],
        has_time: impl FnOnce() -> bool,
        client: &dyn Client,
    ) -> bool {
        if records.is_empty() || codec::is_plain::<T>() {
            return false;
        }
        let known = self.by_type.get(&TypeId::of::<T>()).map(|finding| Arc::clone(&finding));
        let finding = known.or_else(|| has_time().then(|| self.try_some(records))?);
        finding.inspect(|finding| client.on_flaw(finding)).is_some()
    }

    /// Notes that a value of `T` failed to encode, for the reason given.
    pub(crate) fn note_failure<T: Record>(&self, reason: &str) -> Arc<str> {
        self.note::<T>(
            type_name::<T>(),
            format!("{reason}. It works only while it fits in memory."),
        )
    }

    fn try_some<T: Record>(&self, records: &[T]) -> Option<Arc<str>> {
        let first = records.first().filter(|first| heap_bytes(*first) < LARGEST_TRIED)?;
        let spread = records.iter().step_by(records.len().div_ceil(TRIED)).skip(1);
        let mut tried = spread.filter(|record| heap_bytes(*record) < SMALL_RECORD).chain([first]);
        let failure =
            codec::unless_it_panics(|| tried.find_map(|record| codec::encode(record).err()));
        if let Some(failure) = failure {
            return Some(self.note_failure::<T>(&failure.message));
        }
        let name = Survey::of(first, TRIED).with_hidden_fields?;
        let finding = format!(
            "`{name}` seems to have a field that serde does not see, such as one marked \
             `#[serde(skip)]`. It is reset whenever a record spills or goes to another process."
        );
        Some(self.note::<T>(name, finding))
    }

    fn note<T: Record>(&self, culprit: &'static str, finding: String) -> Arc<str> {
        let culprit = codec::last_checked_type(culprit).unwrap_or(culprit);
        if self.warned.insert(culprit, ()).is_none() {
            tracing::warn!("{finding}");
        }
        Arc::clone(&self.by_type.entry(TypeId::of::<T>()).or_insert_with(|| finding.into()))
    }
}
