//! The private encoding of values. Whatever it writes has been read back and found unchanged.
//!
//! It uses a compact encoding where that gives the values back, and a self-describing one where it
//! does not. If neither does, it fails and says which field is at fault.

mod compact;
mod described;
mod fingerprint;
mod frame;
mod hashing;

use std::any::type_name;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra_lineage::{Failure, FailureKind};

pub(crate) use self::compact::{is_plain, last_checked_type};
pub(crate) use self::described::{Layout, Survey};
use self::described::{Reader, Unreadable};
use self::fingerprint::Comparer;
pub use self::frame::{open_frame, seal_frame};
use crate::walk;

/// Says how the values after it are written.
#[derive(Serialize, Deserialize)]
enum Header {
    Compact { values: usize },
    Described { values: usize },
}

/// Encodes a value, or fails if it would not come back as it is.
pub fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Vec<u8>, Box<Failure>> {
    encode_all(slice::from_ref(value), Vec::new())
}

/// As [`encode`], always with the names of fields and variants, so that a later version of the type can
/// read it. Queued jobs are stored this way, so this encoding is fixed.
pub fn encode_described<T: Serialize + DeserializeOwned>(
    value: &T,
) -> Result<Vec<u8>, Box<Failure>> {
    let mut out = Vec::new();
    write_described(slice::from_ref(value), &mut out).map_err(Flaw::of::<T>)?;
    Ok(out)
}

/// Decodes what [`encode_described`] gave, perhaps for another type. The error says what does not fit.
pub fn decode_described<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let Ok((Header::Described { values: 1 }, rest)) = postcard::take_from_bytes(bytes) else {
        return Err("it is damaged".into());
    };
    T::deserialize(&mut Reader::new(rest, None)).map_err(|error| match error.field() {
        Some(field) => format!("in `{field}`: {error}"),
        None => error.to_string(),
    })
}

/// Decodes what [`encode`] gave.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Box<Failure>> {
    decode_all(bytes)?.pop().ok_or_else(|| Flaw::unreadable("it is missing").of::<T>())
}

/// A copy of `value` as another process would get it.
pub fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> Result<T, Box<Failure>> {
    decode(&encode(value)?)
}

/// Appends `values` to `out`, or fails if any would not come back as it is.
pub fn encode_all<T: Serialize + DeserializeOwned>(
    values: &[T],
    mut out: Vec<u8>,
) -> Result<Vec<u8>, Box<Failure>> {
    let start = out.len();
    // Bytes that are read as the wrong field can make a `Deserialize` panic.
    if unless_it_panics(|| write_compact(values, &mut out)).is_none() {
        out.truncate(start);
        write_described(values, &mut out).map_err(Flaw::of::<T>)?;
    }
    Ok(out)
}

/// Decodes what [`encode_all`] appended.
pub fn decode_all<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, Box<Failure>> {
    let failure = |error: postcard::Error| Flaw::unreadable(error).of::<T>();
    match postcard::take_from_bytes(bytes).map_err(failure)? {
        (Header::Compact { values }, rest) => {
            let mut reader = postcard::Deserializer::from_bytes(rest);
            repeat(values, || T::deserialize(&mut reader)).map_err(failure)
        }
        (Header::Described { values }, rest) => {
            let mut reader = Reader::new(rest, None);
            repeat(values, || T::deserialize(&mut reader))
                .map_err(|error| Flaw::from(error).of::<T>())
        }
    }
}

/// Encodes a message of the engine's own, which holds nothing of the user's but bytes.
pub fn encode_message(message: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    compact::write(message, &mut out).expect("messages are plain data");
    out
}

/// Decodes what [`encode_message`] gave.
pub fn decode_message<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Box<Failure>> {
    postcard::from_bytes(bytes).map_err(|error| {
        Box::new(Failure::new(FailureKind::Cluster, format!("a message cannot be read: {error}")))
    })
}

/// Calls serde code of the user's whose failure does not matter.
pub fn unless_it_panics<R>(call: impl FnOnce() -> Option<R>) -> Option<R> {
    catch_unwind(AssertUnwindSafe(call)).ok().flatten()
}

fn repeat<T, E>(times: usize, mut next: impl FnMut() -> Result<T, E>) -> Result<Vec<T>, E> {
    let mut all = Vec::with_capacity(times);
    for _ in 0..times {
        all.push(next()?);
    }
    Ok(all)
}

fn write_compact<T: Serialize + DeserializeOwned>(values: &[T], out: &mut Vec<u8>) -> Option<()> {
    compact::write(&Header::Compact { values: values.len() }, out).ok()?;
    let is_plain = is_plain::<T>();
    if !is_plain && values.first().is_some_and(fingerprint::omits_fields) {
        return None;
    }
    let start = out.len();
    values.iter().try_for_each(|value| compact::write(value, out)).ok()?;
    if is_plain {
        return Some(());
    }
    // Read as one stream, as they will be: a value that leaves out a field may take in the next.
    let (mut reader, mut comparer) =
        (postcard::Deserializer::from_bytes(&out[start..]), Comparer::default());
    let comes_back = |value| {
        T::deserialize(&mut reader).is_ok_and(|copy| comparer.alike(value, &copy).unwrap_or(false))
    };
    values.iter().all(comes_back).then_some(())
}

fn write_described<T: Serialize + DeserializeOwned>(
    values: &[T],
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    out.extend(encode_message(&Header::Described { values: values.len() }));
    let mut comparer = Comparer::default();
    values.iter().try_for_each(|value| {
        let start = out.len();
        described::write(value, usize::MAX, out)?;
        let mut reader = Reader::new(&out[start..], None);
        let copy = T::deserialize(&mut reader)?;
        if !reader.rest().is_empty() {
            return Err(Flaw::unreadable("it reads less than it writes"));
        }
        match comparer.alike(value, &copy)? {
            true => Ok(()),
            false => Err(Flaw::Changed { field: fingerprint::changed_field(value, &copy) }),
        }
    })
}

/// Why a value does not come back.
enum Flaw {
    Unwritable { reason: String },
    Unreadable { field: Option<String>, reason: String },
    Changed { field: Option<String> },
}

impl Flaw {
    fn unreadable(reason: impl ToString) -> Self {
        Self::Unreadable { field: None, reason: reason.to_string() }
    }

    fn of<T>(self) -> Box<Failure> {
        self.describe(type_name::<T>())
    }

    fn describe(self, type_name: &str) -> Box<Failure> {
        let subject = |field: Option<String>| {
            field.map_or("a value".to_owned(), |field| format!("its field `{field}`"))
        };
        let cause = match self {
            Self::Unwritable { reason } => format!("its `Serialize` fails: {reason}"),
            Self::Unreadable { field, reason } => format!(
                "{} cannot be read back ({reason}), so `Deserialize` does not accept what \
                 `Serialize` writes",
                subject(field)
            ),
            Self::Changed { field } => format!(
                "{} is read back as another value, so `Deserialize` does not undo `Serialize`, as \
                 with a one-sided `deserialize_with` or `untagged` variants that look alike",
                subject(field)
            ),
        };
        let message = format!(
            "`{type_name}` cannot be spilled or sent to another process: {cause}; make the two \
             agree, or `map` to a plain type first"
        );
        Box::new(Failure::new(FailureKind::Codec, message))
    }
}

impl From<walk::Refusal> for Flaw {
    fn from(refusal: walk::Refusal) -> Self {
        Self::Unwritable { reason: refusal.to_string() }
    }
}

impl From<Unreadable> for Flaw {
    fn from(error: Unreadable) -> Self {
        Self::Unreadable { field: error.field(), reason: error.reason }
    }
}
