//! What Linux tells of this process. Elsewhere there are no readings.

use std::time::Duration;
use std::{fs, thread};

/// The most resident memory so far, in bytes.
pub fn peak_memory() -> Option<u64> {
    status("VmHWM:").map(|kibibytes| kibibytes << 10)
}

/// Makes [`peak_memory`] start again from what is resident now.
pub fn reset_peak_memory() {
    let _ = fs::write("/proc/self/clear_refs", "5");
}

/// Resident memory, in bytes.
pub fn memory() -> Option<u64> {
    status("VmRSS:").map(|kibibytes| kibibytes << 10)
}

/// The most resident memory that the manual allows a process with this budget, in bytes.
pub fn memory_bound(budget: u64) -> u64 {
    budget / 2 * 3 + (32 << 20)
}

/// The part of resident memory which is mapped from files: nearly all of it code.
pub fn code_memory() -> Option<u64> {
    status("RssFile:").map(|kibibytes| kibibytes << 10)
}

/// The number of threads.
pub fn threads() -> Option<u64> {
    status("Threads:")
}

/// The number of open files.
pub fn open_files() -> Option<u64> {
    Some(fs::read_dir("/proc/self/fd").ok()?.count() as u64)
}

/// The CPU time of the living threads other than the main one.
pub fn background_cpu() -> Duration {
    let nanos = |stat: String| stat.split(' ').next()?.parse::<u64>().ok();
    Duration::from_nanos(of_each_thread("schedstat").skip(1).filter_map(nanos).sum())
}

/// Waits until no other thread is running, so that nothing of one run is charged to the next.
pub fn settle() {
    loop {
        thread::sleep(Duration::from_millis(3));
        if of_each_thread("status").filter(|status| status.contains("State:\tR")).count() <= 1 {
            return;
        }
    }
}

fn of_each_thread(file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
}

fn status(field: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
