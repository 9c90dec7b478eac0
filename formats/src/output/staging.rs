//! One job's output from its start to its commit, on a disk or in an object store.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use tindra_lineage::{Failure, FailureKind};

use super::local::LocalStaging;
use super::prefix::{Ending, Prefix};
use super::upload::Destination;
use super::{Attempts, Output, Part, Settled, Writing, unique_id};
use crate::compression::Compression;
use crate::names;
use crate::objects::Location;

/// Dropping it removes what has not been committed, unless it is [kept](Self::keep).
pub struct Staging {
    output: Output,
    writing: Writing,
    place: Place,
    is_resumable: bool,
    is_kept: AtomicBool,
    is_committed: AtomicBool,
}

enum Place {
    Disk(LocalStaging),
    Store(Prefix),
}

/// `None` if the output is on a disk.
fn prefix_of(output: &Output, token: Option<&str>, ending: String) -> io::Result<Option<Prefix>> {
    let job =
        token.and_then(|token| token.get(..names::ID_LEN)).map_or_else(unique_id, String::from);
    let open = |location| Prefix::open(output, Destination { location, job, ending });
    Location::parse(output.path())?.map(open).transpose()
}

impl Staging {
    /// With a `token`, it goes on from what an earlier process staged under the same one.
    pub fn begin(output: &Output, writing: Writing, token: Option<&str>) -> Result<Self, Failure> {
        let is_built = output.compression.map_or(Ok(()), Compression::check_is_built);
        is_built.map_err(|message| Failure::new(FailureKind::InvalidJob, message))?;
        if let Writing::Csv(style) = &writing {
            style.check().map_err(|reason| output.refusal(&reason))?;
        }
        let ending = writing.ending(output.compression);
        let place =
            match prefix_of(output, token, ending.clone()).map_err(|it| output.io_failure(&it))? {
                Some(prefix) => prefix.begin().map(|()| Place::Store(prefix))?,
                None => Place::Disk(LocalStaging::begin(output, ending, token)?),
            };
        let (is_kept, is_committed) = Default::default();
        Ok(Self {
            output: output.clone(),
            writing,
            place,
            is_resumable: token.is_some(),
            is_kept,
            is_committed,
        })
    }

    /// Whether anything is at the output's path.
    pub fn exists(output: &Output) -> Result<bool, Failure> {
        let exists = prefix_of(output, None, String::new()).and_then(|prefix| match prefix {
            Some(prefix) => Ok(!prefix.list()?.is_empty()),
            None => Ok(output.path().exists()),
        });
        exists.map_err(|error| output.io_failure(&error))
    }

    /// How many records an earlier process has committed under `token`, if it did and died before
    /// it had tidied up.
    pub fn committed(output: &Output, token: &str) -> Result<Option<u64>, Failure> {
        let committed =
            prefix_of(output, Some(token), String::new()).and_then(|prefix| match prefix {
                Some(prefix) => prefix.committed(),
                None => Ok(LocalStaging::committed(output, token)),
            });
        committed.map_err(|error| output.io_failure(&error))
    }

    /// Removes what is left under `token`, which has been committed.
    pub fn tidy(output: &Output, token: &str) {
        match prefix_of(output, Some(token), String::new()) {
            Ok(Some(prefix)) => prefix.tidy(Ending::Committed),
            Ok(None) => LocalStaging::tidy(output, token),
            Err(_) => {}
        }
    }

    /// Leaves it for a later process, if it was begun with a token.
    pub fn keep(&self) {
        self.is_kept.store(self.is_resumable, Ordering::Relaxed);
    }

    pub fn attempts(&self) -> Attempts {
        match &self.place {
            Place::Disk(staging) => staging.attempts(),
            Place::Store(prefix) => Attempts::uploading(&self.output, prefix.destination.clone()),
        }
    }

    /// Publishes `parts`, which are in the order of partitions and of their shares.
    pub fn commit(&self, parts: Vec<Part>) -> Result<(), Failure> {
        let (header, notes) = match &self.writing {
            Writing::Csv(style) => {
                let facts = parts.iter().filter(|part| part.records > 0).map(|part| &part.facts);
                style.settle(facts).map_err(|reason| self.output.refusal(&reason))?
            }
            Writing::Lines | Writing::JsonLines | Writing::Parquet => Default::default(),
        };
        match &self.place {
            Place::Disk(staging) => staging.commit(parts, &Settled { header, notes }),
            Place::Store(prefix) => {
                prefix.commit(&parts, &Settled { header, notes }, &self.is_committed)
            }
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        match &self.place {
            _ if *self.is_kept.get_mut() => {}
            Place::Disk(staging) => staging.remove(),
            Place::Store(prefix) if *self.is_committed.get_mut() => prefix.tidy(Ending::Committed),
            Place::Store(prefix) => prefix.tidy(Ending::Failed),
        }
    }
}
