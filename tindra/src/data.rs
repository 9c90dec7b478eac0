//! What the engine asks of the values that it holds.

use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that the engine can hold: in a shuffle, a cache, a result or a broadcast.
///
/// Derive `Clone`, `Serialize` and `Deserialize`; there is nothing to implement. Records that only pass between
/// operators such as `map` and `filter` need none of this.
///
/// serde is used to measure values, to move them to disk when memory is short, and to send them to other processes. A
/// value that would not come back as it is then fails its job with [`Codec`](crate::ErrorKind::Codec). But a field
/// marked `#[serde(skip)]` is not counted, and is reset with no error. To find both in tests, use
/// [`encode_everything`](crate::EngineBuilder::encode_everything).
#[diagnostic::on_unimplemented(
    note = "the engine holds this value, so it needs `#[derive(Clone, serde::Serialize, serde::Deserialize)]`"
)]
pub trait Data: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Data for T {}

/// [`Data`] that can be a key. Floats cannot, since NaN is not equal to itself: use an ordered
/// wrapper, such as `OrderedFloat` from the `ordered-float` crate.
///
/// ```compile_fail,E0277
/// # let engine = tindra::Engine::new().unwrap();
/// engine.parallelize([1.5_f64], 1).distinct();
/// ```
#[diagnostic::on_unimplemented(
    note = "a key needs `Hash`, `Eq`, `Clone` and serde's traits; wrap floats in an ordered type"
)]
pub trait Key: Data + Hash + Eq {}

impl<T: Data + Hash + Eq> Key for T {}

/// Holds a value as JSON text whenever the engine encodes it.
///
/// Ordinary serde types do not need this, nor does `serde_json::Value`. It is for a type whose
/// `Deserialize` works only with `serde_json`. What JSON would lose, such as a NaN, is kept in the
/// engine's own encoding. To formats such as JSON itself, the wrapper is invisible.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// use {serde_json::json, tindra::Json};
///
/// let documents = engine.range(0..2, 1).map(|n| Json(json!({ "n": n })));
/// assert_eq!(documents.collect().wait()?[1]["n"], 1);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.serialize_str(&serde_json::to_string(&self.0).map_err(S::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Json);
        }
        serde_json::from_str(&String::deserialize(deserializer)?)
            .map(Json)
            .map_err(D::Error::custom)
    }
}
