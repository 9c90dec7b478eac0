//! Makes output appear in an object store, which cannot rename.
//!
//! The job first claims the prefix. Its tasks begin uploads, and the commit completes the winners'.
//! Our readers pass over those files until the claim says otherwise, which takes one write.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use itertools::Itertools;
use tindra_lineage::{Failure, FailureKind};

use super::upload::{Destination, RECEIPT, Receipt};
use super::{Output, Part, Settled, target};
use crate::caller::plain_thread;
use crate::compression::Compressor;
use crate::folders::Folder;
use crate::listing::leftovers::{self, SUCCESS};
use crate::names::{self, folder_and_name};
use crate::objects::claim::{self, Claim};
use crate::objects::{self, Expecting, Object, Pending, Store, if_found};

/// Stands for an output that has no files, since a prefix cannot be empty.
const NO_PARTS: &str = "no-parts";

pub struct Prefix {
    pub destination: Destination,
    output: Output,
    store: Arc<dyn Store>,
    folder: String,
}

/// How a job has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Committed,
    Failed,
}

fn wait<T>(request: Pending<T>) -> io::Result<T> {
    objects::wait(&plain_thread(), request)
}

fn wait_all<T>(requests: impl Iterator<Item = Pending<T>>) -> Vec<io::Result<T>> {
    objects::wait_each(&plain_thread(), requests).collect()
}

impl Prefix {
    pub fn open(output: &Output, destination: Destination) -> io::Result<Self> {
        let (store, folder) = (destination.location.store()?, destination.location.as_folder());
        Ok(Self { destination, output: output.clone(), store, folder })
    }

    fn job(&self) -> &str {
        &self.destination.job
    }

    fn failed(&self, error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::AlreadyExists => self.taken_over(),
            _ => self.output.io_failure(&error),
        }
    }

    fn taken_over(&self) -> Failure {
        let path = self.output.path().display();
        let message =
            format!("another job has begun to write {path}; give each job a folder of its own");
        Failure::new(FailureKind::OutputExists, message)
    }

    pub fn list(&self) -> io::Result<Vec<Object>> {
        objects::list_all(&*self.store, &self.folder, &plain_thread())
    }

    fn claim(&self) -> io::Result<(Option<Claim>, Expecting)> {
        Claim::read(&*self.store, &self.folder, &plain_thread())
    }

    fn own_claim(&self) -> Result<(Claim, Expecting), Failure> {
        match self.claim().map_err(|error| self.failed(error))? {
            (Some(claim), version) if claim.writer == self.job() => Ok((claim, version)),
            _ => Err(self.taken_over()),
        }
    }

    /// Takes the prefix from any job that has it, since one that was killed cannot be told from one that lives.
    pub fn begin(&self) -> Result<(), Failure> {
        let failed = |error| self.failed(error);
        let (earlier, version) = self.claim().map_err(failed)?;
        let objects = self.list().map_err(failed)?;
        // A folder's placeholder is empty.
        let namesake = Some(self.folder.trim_end_matches('/')).filter(|key| !key.is_empty());
        if namesake.is_some_and(|key| wait(self.store.head(key)).is_ok_and(|object| object.len > 0))
        {
            return Err(target::foreign(&self.output, "is not a folder"));
        }
        let was_marked = earlier.as_ref().is_some_and(|claim| claim.was_marked)
            || objects.iter().any(|object| object.key == self.destination.key(SUCCESS));
        self.check_is_replaceable(&objects, was_marked)?;
        let names = objects.iter().map(|object| folder_and_name(&object.key).1);
        let is_shown =
            |name: &&str| !earlier.as_ref().is_some_and(|it| it.hides(name)) && !is_receipt(name);
        let shown = names
            .filter(is_shown)
            .filter_map(names::job_of)
            .unique()
            .map(String::from)
            .collect_vec();
        if (was_marked || !shown.is_empty()) && !self.output.overwrites {
            return Err(target::exists(&self.output));
        }
        let shown = shown.into_iter().filter(|job| job != self.job()).collect();
        let claim = Claim { writer: self.job().into(), shown, was_marked, records: None };
        claim.write(&*self.store, &self.folder, version, &plain_thread()).map_err(failed)?;
        let is_stale = |name: &str| claim.hides(name) && names::job_of(name) != Some(self.job());
        self.remove(&objects, &is_stale, &HashSet::new()).map_err(failed)
    }

    fn check_is_replaceable(&self, objects: &[Object], is_marked: bool) -> Result<(), Failure> {
        let is_ours = |path: &&str| {
            let (folders, name) = folder_and_name(path);
            let is_bookkeeping = *path == claim::NAME || name.ends_with(leftovers::FOLDER_STAND_IN);
            folders.split_terminator('/').all(|folder| Folder::parse(folder).is_some())
                && (is_bookkeeping || names::is_replaceable(name, is_marked))
        };
        let mut paths = objects.iter().map(|object| &object.key[self.folder.len()..]);
        paths
            .find(|path| !is_ours(path))
            .map_or(Ok(()), |path| Err(target::holds_foreign(&self.output, path)))
    }

    /// Sets `is_committed` at the write that decides it, though it may fail afterwards.
    pub fn commit(
        &self,
        parts: &[Part],
        settled: &Settled,
        is_committed: &AtomicBool,
    ) -> Result<(), Failure> {
        let failed = |error| self.failed(error);
        let (claim, version) = self.own_claim()?;
        if claim.was_marked {
            wait(self.store.delete(vec![self.destination.key(SUCCESS)])).map_err(failed)?;
        }
        let written = self.write_files(parts, settled).map_err(failed)?;
        let objects = self.list().map_err(failed)?;
        self.check_is_replaceable(&objects, claim.was_marked)?;
        let is_whole = |object: &&Object| written.get(&object.key) == Some(&object.len);
        if objects.iter().filter(is_whole).count() != written.len() {
            self.own_claim()?;
            return Err(failed(io::Error::other(
                "the store has lost an upload; run the job again",
            )));
        }
        // An earlier process of a durable job may have completed others.
        let is_stray = |object: &&Object| {
            let name = folder_and_name(&object.key).1;
            names::job_of(name) == Some(self.job())
                && !is_receipt(name)
                && !written.contains_key(&object.key)
        };
        let strays = objects.iter().filter(is_stray).map(|object| object.key.clone());
        wait(self.store.delete(strays.collect())).map_err(failed)?;
        let claim = Claim {
            shown: vec![self.job().into()],
            was_marked: self.output.marks_success,
            records: Some(parts.iter().map(|part| part.records).sum()),
            ..claim
        };
        // A server that does not heed the condition is at least asked once more.
        self.own_claim()?;
        claim.write(&*self.store, &self.folder, version, &plain_thread()).map_err(failed)?;
        is_committed.store(true, Ordering::Relaxed);
        let uploads =
            parts.iter().flat_map(|part| &part.files).filter_map(|file| file.upload.as_ref());
        self.settle(&claim, &objects, &uploads.map(|it| &*it.receipt_key).collect()).map_err(
            |error| {
                let advice =
                    "the new files are in place, but old ones may be beside them; write it again";
                failed(io::Error::other(format!("{error}; {advice}")))
            },
        )
    }

    /// Returns the length of each key.
    fn write_files(&self, parts: &[Part], settled: &Settled) -> io::Result<HashMap<String, u64>> {
        let files = || parts.iter().flat_map(|part| &part.files);
        let uploads = || files().filter_map(|file| Some((file.upload.as_ref()?, file.bytes)));
        let complete = uploads().map(|(it, _)| {
            self.store.complete_upload(&it.receipt.key, &it.receipt.upload, &it.pieces)
        });
        // One that is not found may have been completed already.
        wait_all(complete).into_iter().try_for_each(|outcome| if_found(outcome).map(drop))?;
        let mut header = Compressor::new(self.output.compression, Vec::new())?;
        header.write_all(&settled.header)?;
        let header = Bytes::from(header.finish()?);
        let empty_parts = files()
            .filter(|file| file.upload.is_none())
            .map(|file| (file.name.clone(), header.clone()));
        let notes = files()
            .map(|file| &file.folder)
            .unique()
            .cartesian_product(settled.notes.names(self.job()));
        let stand_in = files().next().is_none().then(|| names::hidden(self.job(), NO_PARTS));
        let marks = notes.map(|(folder, note)| format!("{folder}{note}")).chain(stand_in);
        let small = empty_parts.chain(marks.map(|path| (path, Bytes::new())));
        let small = small.map(|(path, bytes)| (self.destination.key(&path), bytes)).collect_vec();
        let puts = small
            .iter()
            .map(|(key, bytes)| self.store.put(key, bytes.clone(), Expecting::Anything));
        wait_all(puts).into_iter().try_for_each(|outcome| outcome)?;
        let small = small.into_iter().map(|(key, bytes)| (key, bytes.len() as u64));
        Ok(uploads().map(|(upload, len)| (upload.receipt.key.clone(), len)).chain(small).collect())
    }

    /// Leaves just what `claim` shows, so that it is needed no more. `completed` are receipts.
    fn settle(
        &self,
        claim: &Claim,
        objects: &[Object],
        completed: &HashSet<&str>,
    ) -> io::Result<()> {
        self.remove(objects, &|name| claim.hides(name) || is_receipt(name), completed)?;
        let success = self.destination.key(SUCCESS);
        if claim.was_marked && !objects.iter().any(|object| object.key == success) {
            wait(self.store.put(&success, Bytes::new(), Expecting::Anything))?;
        }
        Ok(())
    }

    /// Deletes the objects whose names are `doomed`, and first aborts the uploads of such receipts.
    fn remove(
        &self,
        objects: &[Object],
        doomed: &dyn Fn(&str) -> bool,
        completed: &HashSet<&str>,
    ) -> io::Result<()> {
        let keys = objects
            .iter()
            .map(|it| &*it.key)
            .filter(|key| doomed(folder_and_name(key).1))
            .collect_vec();
        let open = keys
            .iter()
            .filter(|key| is_receipt(folder_and_name(key).1) && !completed.contains(*key));
        let mut receipts = Vec::new();
        for fetched in wait_all(open.map(|key| self.store.get(key))) {
            receipts.extend(
                if_found(fetched)?
                    .and_then(|(_, bytes)| serde_json::from_slice::<Receipt>(&bytes).ok()),
            );
        }
        // What cannot be aborted, as without that permission, is left to the bucket's own rules.
        let aborts =
            wait_all(receipts.iter().map(|it| self.store.abort_upload(&it.key, &it.upload, None)));
        if let Some(error) = aborts.into_iter().find_map(Result::err) {
            tracing::warn!(%error, output = %self.output.path().display(), "could not abort an upload");
        }
        wait(self.store.delete(keys.into_iter().map(String::from).collect()))
    }

    /// How many records its job has committed, if it did and has not tidied up.
    pub fn committed(&self) -> io::Result<Option<u64>> {
        let (claim, _) = self.claim()?;
        Ok(claim.filter(|claim| claim.writer == self.job()).and_then(|claim| claim.records))
    }

    /// Removes what its job has not committed, and its claim.
    pub fn tidy(&self, ending: Ending) {
        let tidy = || {
            let (claim, objects) = (self.claim()?.0, self.list()?);
            let is_own = |name: &str| names::job_of(name) == Some(self.job());
            match claim {
                Some(claim) if claim.writer == self.job() => {
                    self.settle(&claim, &objects, &HashSet::new())?;
                    // Another job may have taken over meanwhile.
                    let own = self.own_claim().ok().map(|_| self.destination.key(claim::NAME));
                    wait(self.store.delete(Vec::from_iter(own)))
                }
                Some(claim) => self.remove(
                    &objects,
                    &|name| is_own(name) && claim.hides(name),
                    &HashSet::new(),
                ),
                None => self.remove(
                    &objects,
                    &|name| is_own(name) && (is_receipt(name) || ending == Ending::Failed),
                    &HashSet::new(),
                ),
            }
        };
        if let Err(error) = tidy() {
            tracing::warn!(%error, output = %self.output.path().display(), "could not tidy up an output");
        }
    }
}

fn is_receipt(name: &str) -> bool {
    names::is_of_kind(name, RECEIPT)
}
