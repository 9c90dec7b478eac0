//! How much of the budget one task's buffer may take.

use tindra_store::{Purpose, Store, StoreConfig};

#[test]
fn a_buffer_shrinks_with_the_tasks_that_run_and_not_with_the_threads_that_could() {
    let (scratch_root, memory_limit) = (std::env::temp_dir(), 1 << 30);
    let store = Store::new(StoreConfig {
        slots: 64,
        memory_limit,
        scratch_root,
        encodes_everything: false,
    });
    let covers = |bytes| store.engine_account().reserve(Purpose::Working).covers(bytes);
    let _four = [(); 4].map(|()| store.busy());
    assert!(covers(85 << 20) && !covers(86 << 20));
    let _rest = [(); 60].map(|()| store.busy());
    assert!(covers(5 << 20) && !covers(6 << 20));
}
