//! The types that encoding would harm, found by trying a few records while they are in memory.

use std::any::TypeId;
use std::sync::Arc;

use dashmap::DashMap;
use tindra_lineage::Failure;

use crate::codec::{self, Survey};
use crate::walk::Name;
use crate::{Client, Record, RecordType, heap_bytes};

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

/// What is wrong with some records.
pub enum Finding {
    Unencodable(Box<Failure>),
    /// In this struct.
    HiddenField(Name),
}

/// Tries a few of `records`.
pub(crate) fn find<T: Record>(records: &[T]) -> Option<Finding> {
    let heap = |at: usize| heap_bytes(&records[at]);
    let encode = |at: usize| codec::encode(&records[at]).err();
    find_by(records.len(), &heap, &encode, &|| Survey::of(&records[0], TRIED))
}

fn find_by(
    records: usize,
    heap: &dyn Fn(usize) -> usize,
    encode: &dyn Fn(usize) -> Option<Box<Failure>>,
    survey: &dyn Fn() -> Survey,
) -> Option<Finding> {
    if records == 0 || heap(0) >= LARGEST_TRIED {
        return None;
    }
    let spread = (0..records).step_by(records.div_ceil(TRIED)).skip(1);
    let mut tried = spread.filter(|at| heap(*at) < SMALL_RECORD).chain([0]);
    match codec::unless_it_panics(|| tried.find_map(encode)) {
        Some(failure) => Some(Finding::Unencodable(failure)),
        None => survey().with_hidden_fields.map(Finding::HiddenField),
    }
}

impl Flaws {
    /// Whether a type is known to have a flaw, after a `trial` of some of its records.
    pub(crate) fn check(
        &self,
        of: RecordType,
        trial: &dyn Fn() -> Option<Finding>,
        client: &dyn Client,
    ) -> bool {
        if codec::last_checked_type(of.name).is_none() {
            return false;
        }
        let known = self.by_type.get(&of.id).map(|finding| Arc::clone(&finding));
        let finding = known.or_else(|| Some(self.note_finding(of, trial()?)));
        finding.inspect(|finding| client.on_flaw(finding)).is_some()
    }

    /// Notes that a value failed to encode, for the reason given.
    pub(crate) fn note_failure(&self, of: RecordType, reason: &str) -> Arc<str> {
        self.note(of, of.name, format!("{reason}. It works only while it fits in memory."))
    }

    fn note_finding(&self, of: RecordType, finding: Finding) -> Arc<str> {
        match finding {
            Finding::Unencodable(failure) => self.note_failure(of, &failure.message),
            Finding::HiddenField(name) => {
                let finding = format!(
                    "`{name}` seems to have a field that serde does not see, such as one marked \
                     `#[serde(skip)]`. It is reset whenever a record spills or goes to another process."
                );
                self.note(of, name, finding)
            }
        }
    }

    fn note(&self, of: RecordType, culprit: &'static str, finding: String) -> Arc<str> {
        let culprit = codec::last_checked_type(culprit).unwrap_or(culprit);
        if self.warned.insert(culprit, ()).is_none() {
            tracing::warn!("{finding}");
        }
        Arc::clone(&self.by_type.entry(of.id).or_insert_with(|| finding.into()))
    }
}
