//! The object by which a job holds an output's prefix, and tells readers which files in it are data.
//!
//! It is there from a job's start until it has tidied up. Replacing it is the job's commit. Prefixes
//! outlive releases, so its name and fields never change.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Expecting, Store, if_found, wait};
use crate::caller::Caller;
use crate::names;

pub const NAME: &str = ".tindra-writing";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The id of the job that holds it.
    pub writer: String,
    /// The ids of the jobs whose files are data. The empty one is that of files without any.
    pub shown: Vec<String>,
    /// Whether the output that is shown had `_SUCCESS`, which a commit takes away first.
    pub was_marked: bool,
    /// How many the writer has committed, once it has.
    pub records: Option<u64>,
}

impl Claim {
    /// With what a write must expect, to replace it.
    pub fn read(
        store: &dyn Store,
        folder: &str,
        caller: &Caller,
    ) -> io::Result<(Option<Self>, Expecting)> {
        let Some((object, bytes)) = if_found(wait(caller, store.get(&format!("{folder}{NAME}"))))?
        else {
            return Ok((None, Expecting::Nothing));
        };
        let claim = serde_json::from_slice(&bytes).map_err(|_| {
            io::Error::other(format!(
                "{folder}{NAME} is damaged; remove the folder, and write it again"
            ))
        })?;
        Ok((Some(claim), Expecting::Version(object.version)))
    }

    /// Fails with `AlreadyExists` if another job has written it meanwhile.
    pub fn write(
        &self,
        store: &dyn Store,
        folder: &str,
        expecting: Expecting,
        caller: &Caller,
    ) -> io::Result<()> {
        let put =
            store.put(&format!("{folder}{NAME}"), serde_json::to_vec(self)?.into(), expecting);
        // Only its answer may have been lost.
        wait(caller, put).or_else(|error| match Self::read(store, folder, caller) {
            Ok((Some(found), _)) if found == *self => Ok(()),
            _ => Err(error),
        })
    }

    /// Whether the file with this name is unfinished or replaced.
    pub fn hides(&self, name: &str) -> bool {
        names::job_of(name).is_some_and(|job| !self.shown.iter().any(|shown| shown == job))
    }
}
