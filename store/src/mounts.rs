//! Linux's table of mounts.

use std::fs::{self, File};
use std::path::PathBuf;

/// Where it is.
pub const TABLE: &str = "/proc/self/mountinfo";

const DISKS: [&str; 11] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "overlay", "tmpfs", "ramfs",
];

/// One line of it.
pub struct Mount<'a> {
    id: &'a str,
    /// The number that this kernel gives its file system.
    pub device: &'a str,
    /// The folder of the file system that it shows.
    pub root: PathBuf,
    /// Where it shows that.
    pub point: PathBuf,
    /// The type of the file system.
    pub kind: &'a str,
    options: &'a str,
}

impl Mount<'_> {
    /// Whether it is of a kind that only one machine has at a time.
    pub fn is_own_disk(&self) -> bool {
        DISKS.contains(&self.kind)
    }

    /// Whether its file system has this option.
    pub fn has_option(&self, option: &str) -> bool {
        self.options.split(',').any(|own| own == option)
    }
}

/// The mounts that `table` lists.
pub fn parse(table: &str) -> impl Iterator<Item = Mount<'_>> {
    let path = |text: &str| text.replace("\\040", " ").replace("\\134", "\\").into();
    table.lines().filter_map(move |line| {
        let (own, of_system) = line.split_once(" - ")?;
        let (mut own, mut of_system) = (own.split(' '), of_system.split(' '));
        Some(Mount {
            id: own.next()?,
            device: own.nth(1)?,
            root: path(own.next()?),
            point: path(own.next()?),
            kind: of_system.next()?,
            options: of_system.nth(1)?,
        })
    })
}

/// What `look` makes of the mount that an open file is on, if the system tells.
pub fn of_file<R>(file: &File, look: impl FnOnce(&Mount) -> R) -> Option<R> {
    let (id, table) = (mount_id(file)?, fs::read_to_string(TABLE).ok()?);
    parse(&table).find(|mount| mount.id == id).map(|mount| look(&mount))
}

#[cfg(target_os = "linux")]
fn mount_id(file: &File) -> Option<String> {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    facts.lines().find_map(|line| Some(line.strip_prefix("mnt_id:")?.trim().into()))
}

#[cfg(not(target_os = "linux"))]
fn mount_id(_: &File) -> Option<String> {
    None
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn an_open_file_leads_to_its_mount() {
    let kind = of_file(&File::open(TABLE).unwrap(), |mount| mount.kind.to_owned());
    assert_eq!(kind.unwrap(), "proc");
}
