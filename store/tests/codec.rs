//! What is encoded comes back unchanged, or is refused by name.

use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use tindra_lineage::FailureKind;
use tindra_store::codec::{decode_all, encode, encode_all, round_trip};

#[track_caller]
fn comes_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(values: &[T]) {
    let together = encode_all(values, Vec::new()).unwrap();
    assert_eq!(decode_all::<T>(&together).unwrap(), values);
    for value in values {
        assert_eq!(&round_trip(value).unwrap(), value);
    }
}

#[track_caller]
fn refusal<T: Serialize + DeserializeOwned>(values: &[T]) -> String {
    let failure = encode_all(values, Vec::new()).unwrap_err();
    assert_eq!(failure.kind, FailureKind::Codec);
    failure.message
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(f64),
    Segment(i8, i8),
    Frame { width: u16, label: Option<Option<char>> },
}

fn shapes() -> [Shape; 5] {
    let frame = |label| Shape::Frame { width: 3, label };
    [Shape::Point, Shape::Circle(-0.5), Shape::Segment(-1, 1), frame(Some(None)), frame(None)]
}

/// Makes whatever it is put beside take the self-describing encoding.
fn beside_json<T>(value: T) -> (Value, T) {
    (json!(null), value)
}

#[test]
fn plain_structs_take_no_more_room_than_tuples() {
    #[derive(Serialize, Deserialize)]
    struct Order {
        customer: String,
        cents: u64,
    }
    let order = encode(&Order { customer: "mill".into(), cents: 300 }).unwrap();
    assert_eq!(order, encode(&("mill".to_owned(), 300_u64)).unwrap());
}

#[test]
fn what_json_would_lose_comes_back_in_either_encoding() {
    let awkward = (
        (Some(None::<u8>), Some(()), u128::MAX, i128::MIN, f32::INFINITY),
        BTreeMap::from([((1, 'x'), Err::<u8, String>("no".into()))]),
        (Duration::MAX, SystemTime::UNIX_EPOCH, IpAddr::from([127, 0, 0, 1]), 1..=2),
        (shapes(), bytes::Bytes::from_static(b"\xff\x00"), std::ffi::OsString::from("a")),
    );
    comes_back(std::slice::from_ref(&awkward));
    comes_back(&[beside_json(awkward)]);
    let (_, (nan, zero)) = round_trip(&beside_json((Some(f64::NAN), -0.0_f64))).unwrap();
    assert!(nan.unwrap().is_nan() && zero.is_sign_negative());
}

#[test]
fn flattened_tagged_and_untagged_types_come_back() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Opened,
        Paid { cents: u64, shape: Shape, from: IpAddr },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "t", content = "c")]
    enum Adjacent {
        Nothing,
        Pair(u8, String),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Id {
        Number(i64),
        Text(String),
        Missing,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Row {
        row_id: Id,
        #[serde(flatten)]
        event: Event,
        #[serde(flatten)]
        rest: Rest,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Rest {
        extra: Adjacent,
    }
    let paid = |shape| Event::Paid { cents: 5, shape, from: IpAddr::from([127, 0, 0, 1]) };
    comes_back(&shapes().map(paid));
    let row = |row_id, event, extra| Row { row_id, event, rest: Rest { extra } };
    comes_back(&[
        row(Id::Number(-4), Event::Opened, Adjacent::Nothing),
        row(Id::Text("4".into()), paid(Shape::Point), Adjacent::Pair(1, "a".into())),
        row(Id::Missing, Event::Opened, Adjacent::Nothing),
    ]);
}

#[test]
fn a_field_that_is_rarely_left_out_comes_back_wherever_it_falls() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        #[serde(skip_serializing_if = "Option::is_none")]
        referrer: Option<u8>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pages: Vec<u8>,
        seconds: u8,
    }
    for rare in [0, 500, 999] {
        let visit = |n: usize| Visit {
            referrer: (n != rare).then_some(1),
            pages: vec![0; n % 3],
            seconds: n as u8,
        };
        comes_back(&Vec::from_iter((0..1000).map(visit)));
    }
}

#[test]
fn a_lenient_field_that_is_left_out_does_not_swallow_the_next_record() {
    fn or_none<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
        Ok(Option::deserialize(deserializer).unwrap_or(None))
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Reading {
        station: u8,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "or_none")]
        wind: Option<u8>,
    }
    comes_back(&[Some(1), None, Some(1), None].map(|wind| Reading { station: 1, wind }));
}

#[test]
fn decimals_dates_and_ids_come_back() {
    let time = chrono::DateTime::parse_from_rfc3339("2024-02-29T23:59:59.123456789+05:30").unwrap();
    let id = uuid::Uuid::from_u128(0x0123_4567_89ab_cdef << 60);
    let price: rust_decimal::Decimal = "0.10".parse().unwrap();
    let dated = (time, time.to_utc(), time.date_naive(), time.naive_local(), id);
    comes_back(&[dated]);
    comes_back(&[(price, dated), (rust_decimal::Decimal::MAX, dated)]);
    assert_eq!(round_trip(&price).unwrap().to_string(), "0.10");
}

#[test]
fn raw_json_comes_back_as_it_was_written() {
    let raw = serde_json::value::RawValue::from_string(r#"{"b": 1.50, "a":[]}"#.into()).unwrap();
    assert_eq!(round_trip(&raw).unwrap().get(), raw.get());
}

#[test]
fn the_order_of_hash_tables_and_heaps_is_no_change() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Seen(HashSet<String>, HashMap<u32, HashSet<u32>>);
    let seen = || {
        let neighbours = (0..40).map(|n| (n, (0..n).collect()));
        Seen((0..99).map(|n| n.to_string()).collect(), neighbours.collect())
    };
    comes_back(&[seen(), seen()]);
    comes_back(&[beside_json(seen())]);
    let heap = BinaryHeap::from_iter((0..200_u32).map(|n| n * 7919 % 101));
    let (_, copy) = round_trip(&beside_json(heap.clone())).unwrap();
    assert_eq!(copy.into_sorted_vec(), heap.into_sorted_vec());
}

#[test]
fn a_list_that_comes_back_in_another_order_is_refused() {
    fn sorted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let mut list = Vec::deserialize(deserializer)?;
        list.sort_unstable();
        Ok(list)
    }
    #[derive(Serialize, Deserialize)]
    struct Route {
        seen: HashSet<u8>,
        #[serde(deserialize_with = "sorted")]
        stops: Vec<u8>,
    }
    let route = Route { seen: (0..50).collect(), stops: vec![2, 1] };
    assert!(refusal(&[route]).contains("`stops`"));
}

#[test]
fn one_changed_record_among_many_is_refused_by_type_and_field() {
    fn capped<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::deserialize(deserializer).map(|seconds| seconds.min(3600))
    }
    #[derive(Serialize, Deserialize)]
    struct Stay {
        #[serde(deserialize_with = "capped")]
        seconds: u64,
    }
    #[derive(Serialize, Deserialize)]
    struct Visit {
        page: u8,
        stay: Stay,
    }
    let visit = |n| Visit { page: 1, stay: Stay { seconds: if n == 7777 { 3601 } else { 5 } } };
    let message = refusal(&Vec::from_iter((0..10_000).map(visit)));
    assert!(message.contains("Visit`") && message.contains("`stay.seconds`"), "{message}");
}

#[test]
fn untagged_variants_that_look_alike_are_refused() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Amount {
        Small(u8),
        Large(u64),
    }
    assert!(encode(&Amount::Large(300)).is_ok());
    assert!(refusal(&[Amount::Large(3)]).contains("untagged"));
}

#[test]
fn a_refusal_gives_the_error_of_the_side_that_failed() {
    fn from_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
    fn never<S: Serializer>(_: &u8, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("secrets stay here"))
    }
    #[derive(Serialize, Deserialize)]
    struct Price {
        #[serde(deserialize_with = "from_text")]
        cents: u64,
    }
    #[derive(Serialize, Deserialize)]
    struct Login {
        #[serde(serialize_with = "never")]
        secret: u8,
    }
    #[derive(Serialize, Deserialize)]
    struct Unwritten {
        #[serde(skip_serializing)]
        #[expect(dead_code, reason = "only serde needs it")]
        token: u8,
    }
    let message = refusal(&[Price { cents: 0 }]);
    assert!(message.contains("`cents`") && message.contains("expected a string"), "{message}");
    assert!(refusal(&[Login { secret: 1 }]).contains("secrets stay here"));
    assert!(refusal(&[Unwritten { token: 1 }]).contains("missing field `token`"));
}

#[test]
fn a_field_that_is_written_and_never_read_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Line {
        #[serde(skip_deserializing)]
        number: u32,
        text: String,
    }
    assert!(refusal(&[Line { number: 4, text: "a".into() }]).contains("`number`"));
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((".{0,3}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_json_value_comes_back(values in prop::collection::vec(any_json(), 0..4)) {
        comes_back(&values);
    }
}
