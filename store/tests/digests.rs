//! Names for values and for types: different things never share one.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra_store::{Digest, Shape};

fn of(value: impl Serialize) -> Digest {
    Digest::of_value(&value).unwrap()
}

fn shape<T: DeserializeOwned>() -> Digest {
    Shape::<T>::find().unwrap().digest
}

fn assert_all_differ(digests: &[Digest]) {
    assert_eq!(HashSet::<_>::from_iter(digests).len(), digests.len(), "{digests:?}");
}

#[test]
fn values_that_differ_only_in_their_structure_have_different_digests() {
    assert_all_differ(&[
        of(("ab", "c")),
        of(("a", "bc")),
        of(vec![vec![1], vec![]]),
        of(vec![vec![], vec![1]]),
        of(None::<Option<u8>>),
        of(Some(None::<u8>)),
        of(0.0),
        of(-0.0),
        of(Ok::<u8, u8>(1)),
        of(Err::<u8, u8>(1)),
        of(HashMap::from([(1, 2), (3, 4)])),
        of(HashMap::from([(1, 4), (3, 2)])),
    ]);
}

#[test]
fn the_order_of_a_hash_table_does_not_count() {
    let table = || (0..99).map(|n| (n, HashSet::<_>::from_iter(0..n))).collect::<HashMap<_, _>>();
    assert_eq!(of(table()), of(table()));
}

#[test]
#[expect(dead_code, reason = "only their shapes are used")]
fn a_shape_changes_with_anything_in_it_however_deep() {
    #[derive(Deserialize)]
    enum Tree<T> {
        Empty,
        Branch(Vec<Tree<T>>),
        Leaf { value: Option<BTreeMap<String, T>> },
    }
    #[derive(Deserialize)]
    struct Net {
        net: u32,
    }
    #[derive(Deserialize)]
    struct Gross {
        gross: u32,
    }
    assert_eq!(shape::<Tree<Net>>(), shape::<Tree<Net>>());
    assert_all_differ(&[
        shape::<Tree<u32>>(),
        shape::<Tree<i32>>(),
        shape::<Tree<Net>>(),
        shape::<Tree<Gross>>(),
        shape::<(Tree<u32>, Tree<u32>)>(),
        shape::<(Tree<u32>, Tree<i32>)>(),
    ]);
}

#[test]
fn a_type_that_hides_its_parts_has_no_shape() {
    #[derive(Deserialize)]
    #[serde(untagged)]
    #[expect(dead_code, reason = "only its shape is used")]
    enum Either {
        Number(u8),
        Text(String),
    }
    assert!(Shape::<Vec<Either>>::find().is_none());
}
