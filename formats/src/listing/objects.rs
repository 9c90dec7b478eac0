//! Lists what a URL names, by the same rules as a path. No object is opened, but a writer's claim.

use std::collections::HashMap;
use std::io;

use itertools::Itertools;

use super::Mention;
use super::glob::KeyPattern;
use super::tables::{LOGS, TableFormat};
use crate::caller::{Caller, plain_thread};
use crate::folders::Folder;
use crate::names::{OWN_PREFIX, folder_and_name};
use crate::notes::Notes;
use crate::objects::claim::{self, Claim};
use crate::objects::{Expecting, Location, Object, Store, if_found, list_all, wait, wait_each};
use crate::source::Entry;

/// How often a listing is begun again because a job committed meanwhile.
const TRIES: usize = 5;

pub fn list(location: &Location) -> io::Result<(Vec<Entry>, Mention)> {
    let lister = Lister { store: &*location.store()?, location, caller: plain_thread() };
    let mut refusal = None;
    if !location.key.is_empty() && !location.key.ends_with('/') {
        match if_found(wait(&lister.caller, lister.store.head(&location.key))) {
            // A folder's placeholder may answer too.
            Ok(Some(object))
                if object.len > 0
                    || lister.find(&KeyPattern::folder(location.as_folder())).is_err() =>
            {
                return Ok((vec![lister.named(object)?], Mention::Named));
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => refusal = Some(error),
            outcome => drop(outcome?),
        }
    }
    let as_folder = lister.find(&KeyPattern::folder(location.as_folder()));
    let found = match (as_folder, KeyPattern::glob(&location.key)) {
        (Err(error), Some(glob))
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
            ) =>
        {
            lister.find(&glob?)
        }
        (found, _) => found,
    };
    Ok((found.map_err(|error| refusal.unwrap_or(error))?, Mention::Found))
}

struct Lister<'a> {
    store: &'a dyn Store,
    location: &'a Location,
    caller: Caller,
}

impl Lister<'_> {
    fn named(&self, object: Object) -> io::Result<Entry> {
        let (folder, name) = folder_and_name(&object.key);
        let own_files = Notes::are_about(name).then(|| format!("{folder}{OWN_PREFIX}"));
        let beside = self.glance(own_files)?;
        let notes = Notes::among(name, beside.iter().map(|other| folder_and_name(&other.key).1));
        Ok(Entry::of_object(self.location, object, notes))
    }

    /// The first objects under each prefix. Where the keys may not list, there are none.
    fn glance(&self, prefixes: impl IntoIterator<Item = String>) -> io::Result<Vec<Object>> {
        let mut objects = Vec::new();
        for page in
            wait_each(&self.caller, prefixes.into_iter().map(|it| self.store.list(&it, None)))
        {
            match page {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                page => objects.extend(page?.objects),
            }
        }
        Ok(objects)
    }

    fn find(&self, pattern: &KeyPattern) -> io::Result<Vec<Entry>> {
        let folders = with_table_above(&pattern.folder);
        let own_files =
            || self.glance(folders.iter().map(|folder| format!("{folder}{OWN_PREFIX}")));
        for _ in 0..TRIES {
            // A listing counts only if no claim has changed while it was made.
            let before = own_files()?;
            let objects = list_all(self.store, &pattern.prefix(), &self.caller)?;
            let beside = own_files()?;
            if claims_among(&before) != claims_among(&beside) {
                continue;
            }
            if let Some(claims) = self.read_claims(objects.iter().chain(&beside))? {
                return self.entries(pattern, &folders, objects, &beside, &claims);
            }
        }
        Err(io::Error::other("jobs keep committing to it; list it again when they have ended"))
    }

    /// By folder. `None` if one has changed since it was listed.
    fn read_claims<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Object>,
    ) -> io::Result<Option<HashMap<String, Claim>>> {
        let mut claims = HashMap::new();
        for (folder, listed) in claims_among(objects) {
            match Claim::read(self.store, folder, &self.caller)? {
                (Some(claim), Expecting::Version(now))
                    if now.trim_matches('"') == listed.trim_matches('"') =>
                {
                    claims.insert(folder.to_owned(), claim)
                }
                _ => return Ok(None),
            };
        }
        Ok(Some(claims))
    }

    fn entries(
        &self,
        pattern: &KeyPattern,
        folders: &[String],
        mut objects: Vec<Object>,
        beside: &[Object],
        claims: &HashMap<String, Claim>,
    ) -> io::Result<Vec<Entry>> {
        objects.retain(|Object { key, .. }| {
            let outputs = ancestors(key).rev().take_while_inclusive(|folder| is_of_a_key(folder));
            let mut above = outputs.filter_map(|folder| claims.get(folder));
            !above.any(|claim| claim.hides(folder_and_name(key).1))
        });
        // A folder with no data is an empty output, unless a job has yet to commit it.
        let is_unfinished = folders
            .iter()
            .filter_map(|folder| claims.get(folder))
            .any(|claim| claim.records.is_none() && claim.shown.is_empty());
        let may_be_empty = pattern.is_folder() && !is_unfinished && !objects.is_empty();
        let is_data = |object: &Object| pattern.matches(&object.key);
        if !may_be_empty && !objects.iter().any(is_data) {
            let message = match claims.is_empty() {
                true => "no object matches",
                false => "a job is writing it, or was killed before it had finished",
            };
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        let logs = self.glance(
            folders.iter().cartesian_product(LOGS).map(|(it, (log, _))| format!("{it}{log}/")),
        )?;
        let tables: HashMap<_, _> =
            objects.iter().chain(&logs).filter_map(|it| table_shown_by(&it.key)).collect();
        // Only notes are kept: each part searches them, and a folder may hold a receipt for every part.
        let all_names = objects.iter().chain(beside).map(|object| folder_and_name(&object.key));
        let note_names = all_names.filter(|(_, name)| Notes::is_one(name)).into_group_map();
        let entry = |object: &Object| {
            let (key, (folder, name)) = (&object.key, folder_and_name(&object.key));
            let mut notes =
                Notes::among(name, note_names.get(folder).into_iter().flatten().copied());
            notes.table = ancestors(key).find_map(|above| {
                let inside = key[above.len()..].split('/').next()?;
                tables.get(above).copied().filter(|format| format.owns(inside))
            });
            Entry::of_object(self.location, object.clone(), notes)
        };
        Ok(objects.iter().filter(|object| is_data(object)).map(entry).collect())
    }
}

/// The folder and version of each.
fn claims_among<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Vec<(&'a str, &'a str)> {
    let claim = |object: &'a Object| {
        let (folder, name) = folder_and_name(&object.key);
        (name == claim::NAME).then_some((folder, &*object.version))
    };
    objects.into_iter().filter_map(claim).unique().collect()
}

/// The folders that a key is in, each with its slash, from the bucket's own.
fn ancestors(key: &str) -> impl DoubleEndedIterator<Item = &str> {
    [""].into_iter().chain(key.match_indices('/').map(|(slash, _)| &key[..=slash]))
}

fn last_name(folder: &str) -> &str {
    folder_and_name(folder.trim_end_matches('/')).1
}

fn is_of_a_key(folder: &str) -> bool {
    Folder::parse(last_name(folder)).is_some()
}

/// A folder, and those above it that may be the top of the same table or output.
fn with_table_above(folder: &str) -> Vec<String> {
    let is_inner = |folder: &&str| last_name(folder) == "data" || is_of_a_key(folder);
    ancestors(folder).rev().take_while_inclusive(is_inner).map(String::from).collect()
}

/// The table whose log has this key, with its folder.
fn table_shown_by(key: &str) -> Option<(&str, TableFormat)> {
    ancestors(key).cartesian_product(LOGS).find_map(|(folder, (log, format))| {
        let name = key[folder.len()..].strip_prefix(log)?.strip_prefix('/')?;
        format.is_shown_by(name).then_some((folder, format))
    })
}
