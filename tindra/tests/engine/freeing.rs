//! What becomes of a shuffle's memory once nothing can read it.

use std::cell::Cell;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::support::{Gate, engine, eventually};

#[test]
fn an_idle_engine_gives_back_the_pages_that_it_has_kept() {
    let engine = engine(2);
    let wide = engine.range(0..5000, 1).map(|n| [[n; 32]; 2]);
    assert_eq!(wide.repartition(2).count().wait().unwrap(), 5000);
    let memory = || engine.status().memory();
    eventually("the pages are spare", || memory().stored() == 0 && memory().spare() > 1 << 20);
    eventually("they are given back", || memory().spare() == 0);
}

#[test]
fn a_large_shuffle_is_freed_by_several_threads_at_once() {
    static FREEING: LazyLock<Gate> = LazyLock::new(Gate::default);
    thread_local!(static HAS_PASSED: Cell<bool> = const { Cell::new(false) });
    #[derive(Clone, Serialize, Deserialize)]
    struct Meeting(u64);
    impl Drop for Meeting {
        fn drop(&mut self) {
            if std::thread::current().name() == Some("tindra-helper") && !HAS_PASSED.replace(true) {
                FREEING.pass();
                FREEING.wait_for(2);
            }
        }
    }
    let engine = engine(2);
    assert_eq!(
        engine.range(0..70_000, 2).map(Meeting).repartition(2).count().wait().unwrap(),
        70_000
    );
    FREEING.wait_for(2);
}
