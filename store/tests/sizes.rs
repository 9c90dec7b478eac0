//! Estimated sizes, against what the allocator is really asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, LinkedList, VecDeque};
use std::path::PathBuf;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tindra_store::{Record, tighten};

#[derive(Clone, Serialize, Deserialize)]
struct Big([u64; 32]);

#[derive(Clone, Serialize, Deserialize)]
enum Lopsided {
    Small,
    Large(Box<Big>, [u64; 20]),
}

#[derive(Clone, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Fork(Box<Tree>, Box<Tree>),
}

fn tree(depth: u32) -> Tree {
    match depth {
        0 => Tree::Leaf,
        _ => Tree::Fork(Box::new(tree(depth - 1)), Box::new(tree(depth - 1))),
    }
}

/// The estimate is no less than what the value holds once it is kept, and not wildly more.
#[track_caller]
fn is_covered<T: Record>(make: impl Fn() -> T) {
    // The first look at a type allocates what is learnt about it.
    tighten(&mut make());
    let (mut kept, mut estimate) = (None, 0);
    let allocated = allocation_counter::measure(|| {
        estimate = tighten(kept.insert(make())).heap;
    });
    // Each allocation has a header, and a least size.
    let asked = allocated.bytes_current as usize;
    let most = 3 * (asked + 32 * allocated.count_current as usize);
    assert!((asked..=most).contains(&estimate), "{estimate} bytes estimated for {asked}");
}

#[test]
fn spare_capacity_is_shed_or_counted() {
    let cut = |length| {
        let mut text = "x".repeat(4096);
        text.truncate(length);
        text
    };
    for length in [0, 16, 2100, 4096] {
        is_covered(|| cut(length));
        is_covered(|| (1, Some(cut(length))));
        is_covered(|| vec![cut(length), cut(length)]);
        is_covered(|| BTreeMap::from([(cut(length), cut(length))]));
        is_covered(|| HashMap::from([(1, cut(length))]));
        is_covered(|| cut(length).into_bytes());
        is_covered(|| PathBuf::from(cut(length)));
        is_covered(|| VecDeque::from(cut(length).into_bytes()));
        is_covered(|| json!({ "text": cut(length) }));
    }
}

#[test]
fn text_counts_as_heap_only_if_it_lies_outside_its_record() {
    #[derive(Clone, Deserialize)]
    struct ShownAsStr(String);
    impl Serialize for ShownAsStr {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_newtype_struct("ShownAsStr", self.0.as_str())
        }
    }
    for length in [1, 5, 24, 25, 300] {
        let text = "x".repeat(length);
        is_covered(|| (CompactString::new(&text), 1_u64));
        is_covered(|| Box::<str>::from(text.as_str()));
        is_covered(|| ShownAsStr(text.clone()));
    }
}

#[test]
fn elements_count_at_their_full_size_however_little_they_hold() {
    is_covered(|| vec![None::<Big>; 12]);
    is_covered(|| vec![Lopsided::Small; 12]);
    is_covered(|| vec![vec![None::<Big>; 3]; 3]);
    is_covered(|| vec![None::<Big>; 12].into_boxed_slice());
    is_covered(|| Box::new(None::<Big>));
    is_covered(|| Some(Box::new([None::<Big>, None])));
    is_covered(|| vec![Lopsided::Large(Box::new(Big([0; 32])), [0; 20])]);
    is_covered(|| HashMap::from([(1_u8, None::<Big>)]));
    is_covered(|| BTreeMap::from([(1_u8, None::<Big>)]));
}

#[test]
fn each_collection_counts_its_nodes_and_slots() {
    for entries in [1_u64, 11, 12, 100, 5000] {
        is_covered(|| BTreeMap::from_iter((0..entries).map(|n| (n, n))));
        is_covered(|| {
            let mut set = BTreeSet::new();
            set.extend(0..entries);
            set
        });
        is_covered(|| HashMap::<_, _>::from_iter((0..entries).map(|n| (n, n.to_string()))));
        is_covered(|| HashSet::<_>::from_iter(0..entries));
        is_covered(|| LinkedList::from_iter(0..entries));
    }
    is_covered(|| tree(8));
}

#[test]
fn json_values_count_their_objects_and_arrays() {
    is_covered(|| json!([null, null, null, null, 1, true]));
    is_covered(|| json!({ "a": null }));
    is_covered(|| json!({ "id": 1, "tags": ["a", null], "owner": { "name": "mill" } }));
    is_covered(|| serde_json::Value::from_iter((0..500).map(|n| (n.to_string(), json!([n])))));
}

#[test]
fn a_flattened_map_counts_its_nodes() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Row<Rest> {
        id: u64,
        #[serde(flatten)]
        rest: Rest,
    }
    for entries in [0, 1, 30] {
        let rest = || (0..entries).map(|n| (n.to_string(), json!(n)));
        is_covered(|| Row { id: 1, rest: serde_json::Map::from_iter(rest()) });
        is_covered(|| Row { id: 1, rest: BTreeMap::from_iter(rest()) });
    }
}
