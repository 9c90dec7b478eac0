//! Hints to the OS about one of the engine's threads. They are taken on Linux, and never needed.

use std::sync::Arc;

#[cfg(target_os = "linux")]
pub(crate) use self::linux::{OsThread, cores, current_core};
#[cfg(not(target_os = "linux"))]
pub(crate) use self::other::{OsThread, cores, current_core};

/// A CPU, as the OS numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Core(usize);

thread_local! {
    static CURRENT: Arc<OsThread> = Arc::new(OsThread::of_caller());
}

pub(crate) fn current() -> Arc<OsThread> {
    CURRENT.with(Arc::clone)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::env;
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicBool, Ordering};

    use parking_lot::Mutex;
    use rustix::process::setpriority_process;
    use rustix::thread::{
        self, CpuSet, Pid, SecureComputingMode, sched_getaffinity, sched_setaffinity,
    };

    use super::Core;

    /// A systemd service with a `SystemCallFilter` may be killed for these calls, and not just refused.
    static IS_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        env::var_os("INVOCATION_ID").is_none()
            || matches!(thread::secure_computing_mode(), Ok(SecureComputingMode::Disabled))
    });

    const NICEST: i32 = 19;

    #[derive(Debug)]
    pub(crate) struct OsThread {
        id: Pid,
        /// While it is pinned, the cores that it had before.
        unpinned: Mutex<Option<CpuSet>>,
        is_demoted: AtomicBool,
    }

    /// The cores that this thread may use.
    pub(crate) fn cores() -> Vec<Core> {
        let Some(allowed) = sched_getaffinity(None).ok().filter(|_| *IS_ALLOWED) else {
            return Vec::new();
        };
        (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).map(Core).collect()
    }

    pub(crate) fn current_core() -> Option<Core> {
        Some(Core(thread::sched_getcpu()))
    }

    impl OsThread {
        pub(super) fn of_caller() -> Self {
            Self { id: thread::gettid(), unpinned: Mutex::default(), is_demoted: false.into() }
        }

        /// Gives it the lowest priority, for good. The threads that it starts inherit that.
        pub(crate) fn demote(&self) {
            if *IS_ALLOWED && setpriority_process(Some(self.id), NICEST).is_ok() {
                self.is_demoted.store(true, Ordering::Relaxed);
            }
        }

        pub(crate) fn is_demoted(&self) -> bool {
            self.is_demoted.load(Ordering::Relaxed)
        }

        /// Keeps it on `core` until it [unpins](Self::unpin) itself.
        pub(crate) fn pin(&self, Core(core): Core) {
            let mut unpinned = self.unpinned.lock();
            *unpinned = unpinned.or_else(|| sched_getaffinity(Some(self.id)).ok());
            if unpinned.is_some_and(|allowed| allowed.is_set(core)) {
                let mut only = CpuSet::new();
                only.set(core);
                let _ = sched_setaffinity(Some(self.id), &only);
            }
        }

        pub(crate) fn unpin(&self) {
            if let Some(allowed) = self.unpinned.lock().take() {
                let _ = sched_setaffinity(Some(self.id), &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use super::Core;

    #[derive(Debug)]
    pub(crate) struct OsThread;

    pub(crate) fn cores() -> Vec<Core> {
        Vec::new()
    }

    pub(crate) fn current_core() -> Option<Core> {
        None
    }

    impl OsThread {
        pub(super) fn of_caller() -> Self {
            Self
        }

        pub(crate) fn demote(&self) {}

        pub(crate) fn is_demoted(&self) -> bool {
            false
        }

        pub(crate) fn pin(&self, Core(_core): Core) {}

        pub(crate) fn unpin(&self) {}
    }
}
