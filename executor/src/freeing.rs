//! Frees a shuffle or a cache. A large one gets as many threads as filled it.

use std::sync::Arc;

use parking_lot::Mutex;
use tindra_store::Shelf;

use crate::Lane;

/// About a millisecond's work, if the records hold heap.
const RECORDS_PER_THREAD: usize = 1 << 15;

/// Drops the blocks of `shelf`, here and on more threads of `lane`, up to `slots` in all.
pub(crate) fn free(shelf: Arc<Shelf>, lane: &Lane, slots: usize) {
    // A task that still holds it must find it whole.
    let Some(blocks) = Arc::into_inner(shelf).map(Shelf::into_blocks) else { return };
    let records: usize = blocks.iter().map(|block| block.sizes().records).sum();
    let threads = (records / RECORDS_PER_THREAD).min(blocks.len()).min(slots);
    let blocks = Arc::new(Mutex::new(blocks));
    let drop_all = move || std::iter::from_fn(|| blocks.lock().pop()).for_each(drop);
    (1..threads).for_each(|_| lane.spawn(drop_all.clone()));
    drop_all();
}
