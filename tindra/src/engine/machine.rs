//! How much memory this process may have, and the default budget that follows from it.

use std::sync::LazyLock;

use tindra_executor::transport::MemoryShare;

/// What a machine that tells nothing is taken to have.
const ASSUMED: u64 = 1 << 30;
const LEAST_BUDGET: usize = 16 << 20;

/// Half of the share, since a process may grow to one and a half times its budget.
pub(super) fn default_budget(share: MemoryShare) -> usize {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| total_memory().unwrap_or(ASSUMED));
    usize::try_from(share.of(*TOTAL) / 2).unwrap_or(usize::MAX / 2).max(LEAST_BUDGET)
}

#[cfg(not(target_os = "linux"))]
fn total_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    Some(system.total_memory()).filter(|total| *total > 0)
}

#[cfg(target_os = "linux")]
fn total_memory() -> Option<u64> {
    Some(linux::total_memory(&|path| std::fs::read_to_string(path).ok()))
}

/// sysinfo sees only hard limits in folders that the process can read, and nothing without `/proc/meminfo`.
#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;

    use tindra_store::mounts::{self, Mount};

    /// Where cgroups are, if the list of mounts is hidden.
    const USUAL_MOUNTS: &str = "0 0 0:0 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n\
                                0 0 0:0 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";

    type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

    pub(super) fn total_memory(read: ReadFile) -> u64 {
        // A container may show less in this file than the system call gives.
        let listed = read("/proc/meminfo".as_ref()).and_then(|it| number_after(&it, "MemTotal:"));
        let machine = listed.filter(|kib| *kib > 0).map_or_else(physical_memory, |kib| kib << 10);
        let table = read(mounts::TABLE.as_ref()).unwrap_or_else(|| USUAL_MOUNTS.into());
        let groups = read("/proc/self/cgroup".as_ref()).unwrap_or_default();
        let limits = mounts::parse(&table).filter_map(|mount| least_limit(&mount, &groups, read));
        limits.fold(machine, u64::min)
    }

    fn physical_memory() -> u64 {
        let system = rustix::system::sysinfo();
        system.totalram as u64 * u64::from(system.mem_unit)
    }

    /// Of this process's cgroup under `mount`, and of those above it.
    fn least_limit(mount: &Mount, groups: &str, read: ReadFile) -> Option<u64> {
        let controller = match mount.kind {
            "cgroup2" => "",
            "cgroup" if mount.has_option("memory") => "memory",
            _ => return None,
        };
        let group = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|it| it == controller).then_some(path)
        });
        let within = match group {
            Some(group) => Path::new(group).strip_prefix(&mount.root).ok()?,
            None => Path::new(""),
        };
        let limits_in = |folder: &Path| {
            let read = |name| read(&mount.point.join(folder).join(name));
            // "max" is no limit. Past `memory.high` a process is not killed, but nearly stopped.
            let own = ["memory.max", "memory.high", "memory.limit_in_bytes"].map(read);
            // This one includes the cgroups above a container, which it cannot see.
            let inherited =
                read("memory.stat").and_then(|it| number_after(&it, "hierarchical_memory_limit"));
            own.into_iter().filter_map(|text| text?.trim().parse().ok()).chain(inherited).min()
        };
        within.ancestors().filter_map(limits_in).min()
    }

    fn number_after(table: &str, key: &str) -> Option<u64> {
        table.split_whitespace().skip_while(|word| *word != key).nth(1)?.parse().ok()
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        const MIB: u64 = 1 << 20;
        const MEMINFO: (&str, &str) = ("/proc/meminfo", "MemTotal:  1048576 kB\nMemFree: 5 kB\n");
        const V2: (&str, &str) =
            (mounts::TABLE, "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
        const SERVICE: (&str, &str) = ("/proc/self/cgroup", "0::/system.slice/jobs.service\n");
        const HIGH: (&str, &str) =
            ("/sys/fs/cgroup/system.slice/jobs.service/memory.high", "209715200\n");

        fn total_with(files: &[(&str, &str)]) -> u64 {
            total_memory(&|path| {
                files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, it)| (*it).into())
            })
        }

        #[test]
        fn the_least_hard_or_soft_limit_of_a_cgroup_and_its_parents_counts() {
            let none = ("/sys/fs/cgroup/system.slice/jobs.service/memory.max", "max\n");
            let parent = ("/sys/fs/cgroup/system.slice/memory.max", "104857600\n");
            let other = ("/sys/fs/cgroup/user.slice/memory.max", "1\n");
            assert_eq!(total_with(&[MEMINFO, V2, SERVICE, none, other]), 1024 * MIB);
            assert_eq!(total_with(&[MEMINFO, V2, SERVICE, none, HIGH]), 200 * MIB);
            assert_eq!(total_with(&[MEMINFO, V2, SERVICE, none, HIGH, parent]), 100 * MIB);
        }

        #[test]
        fn a_limit_above_a_container_counts_though_its_folder_is_hidden() {
            let files = [
                MEMINFO,
                ("/proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/ecs/a\\x2db/c\n"),
                (mounts::TABLE, "9 8 0:3 /ecs/a\\134x2db/c /cgroup/m ro - cgroup cgroup rw,memory"),
                ("/cgroup/m/memory.limit_in_bytes", "9223372036854771712\n"),
                ("/cgroup/m/memory.stat", "cache 7\nhierarchical_memory_limit 536870912\n"),
            ];
            assert_eq!(total_with(&files), 512 * MIB);
        }

        #[test]
        fn hidden_files_of_proc_hide_neither_the_machine_nor_a_limit() {
            let machine = super::super::total_memory().unwrap();
            assert!(total_with(&[]) >= machine && total_with(&[("/proc/meminfo", "")]) >= machine);
            assert_eq!(total_with(&[V2, SERVICE, HIGH]), 200 * MIB);
            assert_eq!(total_with(&[("/sys/fs/cgroup/memory.max", "314572800")]), 300 * MIB);
        }
    }
}
