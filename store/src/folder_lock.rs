//! Tells the temporary folders of living processes from those that killed ones have left.
//!
//! The owner locks a file in its folder, and writes in it the lock's *reach*: who can see it. On some
//! network file systems each machine has locks of its own, so a free lock proves a death only to a
//! process with the same reach. Any other waits until the folder has long been unused.

use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use crate::mounts::{self, Mount};

/// The name of the locked file.
pub const LOCK: &str = "lock";
/// After this, nobody is going to come back for a folder.
pub const ABANDONED: Duration = Duration::from_secs(30 * 24 * 3600);

/// The reach on a disk of one machine, where all see all locks. An empty file stands for it.
const ON_DISK: &str = "";

/// Marks a folder as in use, until it is dropped or its process dies.
pub struct FolderLock {
    _file: File,
    /// systemd-tmpfiles spares a folder only if that itself is locked.
    _folder: Option<File>,
}

impl FolderLock {
    /// Waits for the lock on `folder`. `None` if a sweep has removed the folder first; make it again.
    pub fn take(folder: &Path) -> io::Result<Option<Self>> {
        // NFS locks only files that are open for writing.
        let opened =
            File::options().write(true).create(true).truncate(false).open(folder.join(LOCK));
        let file = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        // Where files cannot be locked, no sweep with this reach can lock it either.
        let _ = file.lock();
        write_reach(&file)?;
        // A shared lock needs no right to write, which nobody can have on a folder.
        let own = File::open(folder).ok().filter(|own| own.lock_shared().is_ok());
        Ok(folder.join(LOCK).exists().then_some(Self { _file: file, _folder: own }))
    }
}

/// Writes the reach of a lock that another process on this machine holds, and has left empty.
pub fn declare_reach(folder: &Path) -> io::Result<()> {
    write_reach(&File::options().write(true).open(folder.join(LOCK))?)
}

fn write_reach(mut lock: &File) -> io::Result<()> {
    let reach = reach_of(lock);
    lock.write_all(reach.as_bytes())?;
    lock.set_len(reach.len() as u64)
}

/// Calls `remove` for each folder in `parent` that `is_candidate`, and whose owner is dead. Other
/// users' are closed to us, and stay.
pub fn sweep(parent: &Path, is_candidate: impl Fn(&DirEntry) -> bool, remove: impl Fn(&Path)) {
    for child in fs::read_dir(parent).into_iter().flatten().flatten() {
        if !is_candidate(&child) || !child.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        let (folder, lock) = (child.path(), child.path().join(LOCK));
        if !lock.is_file() {
            // Its owner was killed before it had locked it, or else will make it again.
            let _ = fs::remove_dir(folder);
        } else if let Ok(lock) = File::options().read(true).write(true).open(lock)
            && lock.try_lock().is_ok()
            && proves_death(&lock, &child)
        {
            remove(&folder);
        }
    }
}

fn proves_death(free_lock: &File, folder: &DirEntry) -> bool {
    let age = |of: io::Result<Metadata>| of.ok()?.modified().ok()?.elapsed().ok();
    io::read_to_string(free_lock).is_ok_and(|reach| reach == reach_of(free_lock))
        || age(free_lock.metadata()).min(age(folder.metadata())) > Some(ABANDONED)
}

/// Where the system does not tell, locks are taken to work.
fn reach_of(file: &File) -> String {
    let boot = || fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    mounts::of_file(file, |mount| reach_on(mount, boot)).unwrap_or_else(|| ON_DISK.into())
}

fn reach_on(mount: &Mount, boot: impl Fn() -> String) -> String {
    let has_own_locks =
        ["local_lock=all", "local_lock=flock"].iter().any(|it| mount.has_option(it));
    match mount.kind {
        "nfs" | "nfs4" if !has_own_locks => "the NFS server".into(),
        _ if mount.is_own_disk() => ON_DISK.into(),
        _ => format!("device {} of the kernel {}", mount.device, boot()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survives_a_sweep(folder: &Path) -> bool {
        sweep(folder.parent().unwrap(), |_| true, |dead| fs::remove_dir_all(dead).unwrap());
        folder.exists()
    }

    fn new_folder(root: &tempfile::TempDir) -> std::path::PathBuf {
        let folder = root.path().join("folder");
        fs::create_dir(&folder).unwrap();
        folder
    }

    #[test]
    fn a_folder_is_swept_only_once_its_lock_is_free() {
        let root = tempfile::tempdir().unwrap();
        let folder = new_folder(&root);
        let lock = FolderLock::take(&folder).unwrap().unwrap();
        assert!(survives_a_sweep(&folder));
        drop(lock);
        assert!(!survives_a_sweep(&folder));
        assert!(FolderLock::take(&folder).unwrap().is_none());
    }

    #[cfg(unix)]
    #[test]
    fn a_cleaner_of_temporary_files_finds_the_folder_itself_locked() {
        let root = tempfile::tempdir().unwrap();
        let _lock = FolderLock::take(root.path()).unwrap().unwrap();
        assert!(File::open(root.path()).unwrap().try_lock().is_err());
    }

    #[cfg(unix)]
    #[test]
    fn a_lock_that_only_another_machine_can_see_keeps_its_folder_until_a_month_after_its_last_use()
    {
        let root = tempfile::tempdir().unwrap();
        let folder = new_folder(&root);
        fs::write(folder.join(LOCK), "device 0:52 of the kernel of another machine").unwrap();
        assert!(survives_a_sweep(&folder));
        let long_ago = std::time::SystemTime::now() - 2 * ABANDONED;
        File::open(folder.join(LOCK)).unwrap().set_modified(long_ago).unwrap();
        assert!(survives_a_sweep(&folder));
        File::open(&folder).unwrap().set_modified(long_ago).unwrap();
        assert!(!survives_a_sweep(&folder));
    }

    #[test]
    fn two_machines_have_the_same_reach_only_if_they_share_their_locks() {
        let reach = |system: &str, boot: &str| {
            let line = format!("36 35 0:52 / /mnt rw master:1 - {system}");
            reach_on(&mounts::parse(&line).next().unwrap(), || boot.into())
        };
        let shared = "nfs4 files:/out rw,vers=4.2,local_lock=none";
        assert_eq!(reach(shared, "one"), reach(shared, "two"));
        assert_eq!(
            reach("ext4 /dev/vda rw", "before a reboot"),
            reach("ext4 /dev/vdb rw", "after")
        );
        assert_ne!(reach(shared, "one"), reach("ext4 /dev/vda rw", "the server"));
        for own in
            ["nfs a:/b rw,nolock,local_lock=all", "nfs4 a:/b local_lock=flock", "fuse.s3fs b rw"]
        {
            assert_eq!(reach(own, "one"), reach(own, "one"));
            assert_ne!(reach(own, "one"), reach(own, "two"));
            assert_ne!(reach(own, "one"), reach(shared, "one"));
        }
    }
}
