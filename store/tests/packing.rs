//! A shuffle packs the records that packing cannot change, and no others.

use std::fmt::Debug;
use std::sync::Arc;

use compact_str::CompactString;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_store::{Background, BlockWriter, Record, Store, StoreConfig};

const RECORDS: usize = 3000;
const BUCKETS: u32 = 2;

fn store(memory_limit: usize, folder: &tempfile::TempDir) -> Store {
    let scratch_root = folder.path().into();
    Store::new(StoreConfig { slots: 1, memory_limit, scratch_root, encodes_everything: false })
}

/// Checks that the records come back as they were, and returns how many allocations their block held.
#[track_caller]
fn allocations_within<T: Record + PartialEq + Debug>(
    limit: usize,
    make: &dyn Fn(usize) -> T,
) -> i64 {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut block) = (store(limit, &folder), None);
    let account = store.engine_account();
    let held = allocation_counter::measure(|| {
        let mut writer =
            BlockWriter::new(Background, account, store.unnamed(account), BUCKETS as usize);
        (0..RECORDS).for_each(|n| writer.push(n as u32 % BUCKETS, make(n)));
        block = Some(writer.finish());
    });
    for bucket in 0..BUCKETS {
        let read = block.as_ref().unwrap().cursor::<T>(bucket..bucket + 1).flat_map(Result::unwrap);
        let written = (bucket as usize..RECORDS).step_by(BUCKETS as usize).map(make);
        assert!(read.eq(written), "bucket {bucket} has changed");
    }
    held.count_current
}

#[track_caller]
fn is_packed<T: Record + PartialEq + Debug>(make: impl Fn(usize) -> T) -> bool {
    allocations_within(1 << 30, &make) < RECORDS as i64 / 10
}

fn text(n: usize) -> String {
    format!("Någon Text {n}")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order<Item> {
    id: Id,
    item: Item,
    note: Option<String>,
    sizes: (f32, char, [i16; 3], bool, u8),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Id(u64);

fn order(n: usize) -> Order<String> {
    let (note, sizes) =
        (n.is_multiple_of(3).then(|| text(n + 1)), (-0.5, 'é', [-1, 2, 3], true, 9));
    Order { id: Id(u64::MAX - n as u64), item: text(n), note, sizes }
}

#[test]
fn strings_and_plain_structs_of_them_are_packed_and_spill_as_they_are() {
    assert!(is_packed(text));
    assert!(is_packed(|n| (text(n), order(n))));
    assert!(is_packed(|n| (vec![text(n), String::new()], -(n as i128), ())));
    assert!(is_packed(|n| CompactString::from(text(n).repeat(3))));
    allocations_within(0, &|n| (text(n), order(n)));
}

#[test]
fn a_very_long_text_among_short_ones_keeps_its_place() {
    for limit in [0, 1 << 30] {
        allocations_within(limit, &|n| text(n).repeat(if n % 1001 == 1000 { 10_000 } else { 1 }));
    }
}

#[test]
fn a_skipped_field_is_kept_even_in_padding() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Marked {
        name: String,
        id: u32,
        #[serde(skip)]
        is_new: bool,
    }
    assert!(!is_packed(|n| Marked { name: text(n), id: 1, is_new: true }));
    assert!(!is_packed(|n| (
        text(n),
        (n > 100).then(|| Marked { name: text(n), id: 1, is_new: true })
    )));
}

#[test]
fn what_is_shared_stays_shared() {
    let shared: Arc<str> = "one text".into();
    assert!(!is_packed(|n| (text(n), Arc::clone(&shared))));
}

#[test]
fn a_type_that_tidies_what_it_reads_is_not_packed() {
    #[derive(Clone, Debug, PartialEq, Serialize)]
    struct ByHand(String);
    impl<'de> Deserialize<'de> for ByHand {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            lower_case(from).map(Self)
        }
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct ByField(#[serde(deserialize_with = "lower_case")] String);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(remote = "Self")]
    struct Afterwards(String);
    impl Serialize for Afterwards {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            Self::serialize(self, to)
        }
    }
    impl<'de> Deserialize<'de> for Afterwards {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            Self::deserialize(from).map(|it| Self(it.0.to_lowercase()))
        }
    }
    fn lower_case<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        String::deserialize(from).map(|text| text.to_lowercase())
    }
    assert!(!is_packed(|n| ByHand(text(n))));
    assert!(!is_packed(|n| ByField(text(n))));
    assert!(!is_packed(|n| Afterwards(text(n))));
}

#[test]
fn a_record_that_writes_something_else_now_and_then_is_kept_as_it_is() {
    #[derive(Clone, Debug, PartialEq, Deserialize)]
    struct Login {
        secret: String,
        level: u64,
    }
    impl Serialize for Login {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            let (mut fields, hidden) = (to.serialize_struct("Login", 2)?, String::from("***"));
            fields.serialize_field(
                "secret",
                if self.level == 2000 { &hidden } else { &self.secret },
            )?;
            fields.serialize_field("level", &self.level)?;
            fields.end()
        }
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    }
    assert!(!is_packed(|n| Login { secret: text(n), level: n as u64 }));
    assert!(!is_packed(|n| Sparse { name: text(n), note: (n != 2000).then(|| text(n)) }));
}
