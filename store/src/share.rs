//! Each pool's share of the room for blocks.
//!
//! A pool may use all the room that is free. When there is none, the pool that holds most for its
//! weight gives way, so no pool is pushed under its share by another's blocks.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

/// The pools that have a job or a block.
#[derive(Debug, Default)]
pub(crate) struct Shares {
    by_name: DashMap<Arc<str>, Weak<Share>, RandomState>,
    /// Those that have stored something, which may be far fewer.
    holders: Mutex<Holders>,
}

#[derive(Debug, Default)]
struct Holders {
    list: Vec<Weak<Share>>,
    /// The length at which those that have gone are next taken out.
    prune_at: usize,
}

/// What one pool has in memory.
#[derive(Debug)]
pub(crate) struct Share {
    pub(crate) pool: Arc<str>,
    all: Arc<Shares>,
    weight: AtomicU32,
    bytes: AtomicUsize,
    is_holder: AtomicBool,
}

impl Shares {
    /// The share of a pool. Without a `weight` it keeps the one that it has, or else 1.
    pub(crate) fn of(self: &Arc<Self>, pool: &Arc<str>, weight: Option<u32>) -> Arc<Share> {
        let mut known = self.by_name.entry(Arc::clone(pool)).or_default();
        let share = known.upgrade().unwrap_or_else(|| {
            let (pool, all, (bytes, is_holder)) =
                (Arc::clone(pool), Arc::clone(self), Default::default());
            Arc::new(Share { pool, all, weight: 1.into(), bytes, is_holder })
        });
        *known = Arc::downgrade(&share);
        if let Some(weight) = weight {
            share.weight.store(weight.max(1), Relaxed);
        }
        share
    }

    /// The pools but `own` that hold more than `load` for their weight, the fullest first.
    pub(crate) fn others_fuller_than(
        &self,
        own: Option<&Arc<Share>>,
        load: usize,
    ) -> Vec<Arc<Share>> {
        let mut shares: Vec<_> =
            self.holders.lock().list.iter().filter_map(Weak::upgrade).collect();
        // Another of its tasks may have added to `own` since the caller measured it.
        shares.retain(|share| Some(Arc::as_ptr(share)) != own.map(Arc::as_ptr));
        shares.retain(|share| share.load(0) > load);
        shares.sort_by_cached_key(|share| std::cmp::Reverse(share.load(0)));
        shares
    }
}

impl Share {
    /// What it would hold for its weight, with so many `more` bytes.
    pub(crate) fn load(&self, more: usize) -> usize {
        (self.bytes.load(Relaxed) + more) / self.weight.load(Relaxed) as usize
    }

    pub(crate) fn resize(self: &Arc<Self>, before: usize, after: usize) {
        self.bytes.fetch_add(after.wrapping_sub(before), Relaxed);
        if self.is_holder.load(Relaxed) || self.is_holder.swap(true, Relaxed) {
            return;
        }
        let mut holders = self.all.holders.lock();
        if holders.list.len() >= holders.prune_at {
            holders.list.retain(|share| share.strong_count() > 0);
            holders.prune_at = 2 * holders.list.len() + 8;
        }
        holders.list.push(Arc::downgrade(self));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.all.by_name.remove_if(&self.pool, |_, share| share.strong_count() == 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_that_grows_meanwhile_is_not_fuller_than_itself() {
        let shares = Arc::<Shares>::default();
        let [own, other] = ["own", "other"].map(|pool| shares.of(&pool.into(), None));
        let load = own.load(10);
        own.resize(0, 100);
        other.resize(0, 50);
        let fuller = shares.others_fuller_than(Some(&own), load);
        assert_eq!(Vec::from_iter(fuller.iter().map(|share| &*share.pool)), ["other"]);
    }
}
