//! The pages of one shuffle serve the next, in room that nothing else wants.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tindra_store::{Background, Block, BlockWriter, Record, Store, StoreConfig};

const LIMIT: usize = 64 << 20;
/// Of eight bytes each.
const RECORDS: u64 = 1 << 18;
const BYTES: usize = 2 << 20;

fn store() -> Store {
    let (scratch_root, memory_limit) = (std::env::temp_dir(), LIMIT);
    let store =
        Store::new(StoreConfig { slots: 1, memory_limit, scratch_root, encodes_everything: false });
    store.keep_spares(|_| ());
    store
}

fn write<T: Record>(store: &Store, make: fn(u64) -> T) -> Arc<Block> {
    let account = store.engine_account();
    let mut writer = BlockWriter::new(Background, account, store.unnamed(account), 4);
    (0..RECORDS).for_each(|n| writer.push(n as u32 % 4, make(n)));
    writer.finish()
}

#[test]
fn a_second_block_fills_the_pages_of_the_first_with_its_own_records() {
    let (store, mut second) = (store(), None);
    drop(write(&store, |n| n));
    let allocated = allocation_counter::measure(|| second = Some(write(&store, |n| n + 1)));
    assert!(allocated.bytes_total < BYTES as u64 / 10, "{allocated:?}");
    let read = second.unwrap().cursor::<u64>(0..1).flat_map(Result::unwrap);
    assert!(read.eq((1..=RECORDS).step_by(4)));
}

#[test]
fn spare_pages_last_a_few_seconds() {
    let (store, before) = (store(), Instant::now());
    drop(write(&store, |n| n));
    store.sweep_spares(before + Duration::from_secs(4));
    assert!(store.memory_use().spare >= BYTES);
    store.sweep_spares(Instant::now() + Duration::from_secs(5));
    assert_eq!(store.memory_use().spare, 0);
}

#[test]
fn spare_pages_make_way_for_other_types_and_for_anything_that_needs_their_room() {
    let store = store();
    drop(write(&store, |n| n));
    assert!(store.memory_use().spare >= BYTES);
    let other = write(&store, |n| n as i64);
    assert_eq!(store.memory_use().spare, 0);

    drop(other);
    let _pinned = store.pin(LIMIT / 2 - BYTES / 2);
    assert!((1..=BYTES / 2).contains(&store.memory_use().spare));
    store.close();
    assert_eq!(store.memory_use().spare, 0);
}
