//! The files of a state folder. Every write that is to last goes through here, so a test can stop at each.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tindra_lineage::Failure;
use tindra_store::vault::{Depot, write_failure};

use crate::private::{sync_file, sync_folder};

pub(crate) const BLOCKS: &str = "blocks";
pub(crate) const JOBS: &str = "jobs";
/// How the name of every file of a parcel or a payload begins.
const FILE_MARK: &str = "p-";

/// Called before each sync, commit or removal, with the files that a power cut would then lose. Its
/// error fails that write.
pub type WriteHook = Arc<dyn Fn(&[PathBuf]) -> io::Result<()> + Send + Sync>;

pub(crate) struct Disk {
    pub(crate) root: PathBuf,
    pub(crate) blocks: Depot,
    pub(crate) jobs: Depot,
    /// With the files that have been synced.
    hook: Option<(WriteHook, Mutex<HashSet<PathBuf>>)>,
    is_swept: AtomicBool,
}

impl Disk {
    pub(crate) fn new(root: &Path, hook: Option<WriteHook>) -> Self {
        let prefix = format!("{FILE_MARK}{:016x}-", RandomState::new().hash_one(()));
        let depot = |name| Depot { folder: root.join(name).into(), prefix: prefix.clone() };
        Self {
            root: root.to_owned(),
            blocks: depot(BLOCKS),
            jobs: depot(JOBS),
            hook: hook.map(|hook| (hook, Mutex::default())),
            is_swept: AtomicBool::new(false),
        }
    }

    pub(crate) fn failure(&self, error: &io::Error) -> Box<Failure> {
        write_failure(&self.root, error)
    }

    pub(crate) fn before_write(&self) -> io::Result<()> {
        let Some((hook, synced)) = &self.hook else { return Ok(()) };
        let own = [&self.blocks, &self.jobs].into_iter().flat_map(|depot| {
            files_in(depot).filter(|it| it.starts_with(&depot.prefix)).map(|it| depot.path_of(&it))
        });
        let unsynced: Vec<_> = own.filter(|path| !synced.lock().contains(path)).collect();
        hook(&unsynced)
    }

    /// Makes these files, and their names, outlast a power cut.
    pub(crate) fn sync(&self, depot: &Depot, names: &[&str]) -> io::Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        for name in names {
            self.before_write()?;
            sync_file(&depot.path_of(name))?;
        }
        self.before_write()?;
        sync_folder(depot.folder.as_ref())?;
        if let Some((_, synced)) = &self.hook {
            synced.lock().extend(names.iter().map(|name| depot.path_of(name)));
        }
        Ok(())
    }

    /// Removes a file that no entry names. One that stays is only wasted room.
    pub(crate) fn remove(&self, depot: &Depot, name: &str) {
        // The name may come from a damaged entry.
        if name.starts_with(FILE_MARK) && !name.contains('/') {
            let _ = self.before_write();
            let _ = fs::remove_file(depot.path_of(name));
        }
    }

    /// Removes the files of earlier openings that are not `entered`, for as long as it `goes_on`.
    pub(crate) fn sweep(
        &self,
        depot: &Depot,
        is_entered: impl Fn(&str) -> bool,
        goes_on: impl Fn() -> bool,
    ) {
        let earlier = files_in(depot).filter(|name| !name.starts_with(&depot.prefix));
        let orphans = earlier.take_while(|_| goes_on()).filter(|name| !is_entered(name));
        orphans.for_each(|name| self.remove(depot, &name));
    }

    pub(crate) fn set_swept(&self) {
        self.is_swept.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_swept(&self) -> bool {
        self.is_swept.load(Ordering::Relaxed)
    }
}

fn files_in(depot: &Depot) -> impl Iterator<Item = String> + use<> {
    let children = fs::read_dir(&depot.folder).into_iter().flatten().flatten();
    let names = children.filter_map(|child| child.file_name().into_string().ok());
    names.filter(|name| name.starts_with(FILE_MARK))
}
