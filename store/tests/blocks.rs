//! A bucket's records come back in the order written, however many there are and wherever they lie.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tindra_lineage::{ShuffleId, Stored};
use tindra_store::{Background, Block, BlockKey, BlockWriter, Reading, Shelf, Store, StoreConfig};

/// Its bucket, and a text that no other record of its block has.
type Numbered = (u32, String);

/// Blocks of one chunk, of several mixed ones, and of pages.
fn any_block(buckets: u32) -> impl Strategy<Value = Vec<Numbered>> {
    let lengths = prop_oneof![0..30_usize, 30..300_usize, 2000..3000_usize];
    let places = lengths.prop_flat_map(move |length| prop::collection::vec(0..buckets, length));
    let numbered = |(at, bucket): (usize, u32)| (bucket, format!("{at:>0$}", at % 90));
    places.prop_map(move |places| places.into_iter().enumerate().map(numbered).collect())
}

fn any_shuffle() -> impl Strategy<Value = (u32, Vec<Vec<Numbered>>)> {
    prop::sample::select(vec![1, 3, 64])
        .prop_flat_map(|buckets| (Just(buckets), prop::collection::vec(any_block(buckets), 1..4)))
}

fn write(store: &Store, shelf: &Shelf, buckets: u32, records: &[Numbered]) -> Arc<Block> {
    let account = store.engine_account();
    let mut writer =
        BlockWriter::new(Background, account, shelf.destination(account), buckets as usize);
    records.iter().for_each(|record| writer.push(record.0, record.clone()));
    writer.finish()
}

fn in_bucket(bucket: u32, records: &[Numbered]) -> Vec<Numbered> {
    records.iter().filter(|record| record.0 == bucket).cloned().collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_bucket_comes_back_in_order_from_its_block_and_through_an_index(
        (buckets, inputs) in any_shuffle(),
        memory_limit in prop::sample::select(vec![0, 256 << 10, 64 << 20]),
        may_lend: bool,
    ) {
        let folder = tempfile::tempdir()?;
        let scratch_root = folder.path().into();
        let store =
            Store::new(StoreConfig { slots: 2, memory_limit, scratch_root, encodes_everything: false });
        let (shelf, mut keys) = (store.shelf(Stored::Shuffle(ShuffleId(0))), Vec::new());
        for (partition, records) in (0..).zip(&inputs) {
            let block = write(&store, &shelf, buckets, records);
            let counts = block.bucket_records().unwrap();
            for bucket in 0..buckets {
                let expected = in_bucket(bucket, records);
                let counted = counts.iter().filter(|count| count.0 == bucket).map(|count| count.1);
                prop_assert_eq!(counted.sum::<u64>(), expected.len() as u64);
                let read: Vec<Numbered> = block.cursor(bucket..bucket + 1).flat_map(Result::unwrap).collect();
                prop_assert_eq!(read, expected);
            }
            let key = BlockKey { partition, version: 0 };
            shelf.put(key, block);
            keys.push(key);
        }

        let account = store.engine_account();
        let index = shelf.index(0, || Some(keys), buckets, account).unwrap();
        let mut reader = index.read(0..buckets, 0..usize::MAX);
        let mut read = Vec::<Numbered>::new();
        while let Reading { records: 1.., loan, .. } = reader.next_batch(&mut read, may_lend).unwrap() {
            if let Some(mut loan) = loan {
                read.extend(std::iter::from_fn(|| loan.next_record::<Numbered>().unwrap()));
            }
        }
        let mut expected = inputs.concat();
        expected.sort_by_key(|record| record.0);
        prop_assert_eq!(read, expected);
    }
}
