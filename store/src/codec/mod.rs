//! The private encoding of values. Whatever it writes has been read back and found unchanged.
//!
//! It uses a compact encoding where that gives the values back, and a self-describing one where it
//! does not. If neither does, it fails and says which field is at fault.

mod compact;
mod described;
mod fingerprint;
mod frame;
mod hashing;
pub mod packed;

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
pub(crate) use self::frame::{Sealer, bad_checksum};
pub use self::frame::{open_frame, seal_frame};
use self::packed::Packed;
use crate::walk;

/// Says how the values after it are written.
#[derive(Serialize, Deserialize)]
enum Header {
    Compact { values: usize },
    Described { values: usize },
    Packed,
    Narrowed,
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
    match decode_all(bytes)?.pop() {
        Some(value) => Ok(value),
        None => Err(Flaw::missing().of::<T>()),
    }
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
    if !succeeds(&mut || write_compact(values, &mut out).is_some()) {
        out.truncate(start);
        write_described(values, &mut out).map_err(Flaw::of::<T>)?;
    }
    Ok(out)
}

/// Decodes what [`encode_all`] appended.
pub fn decode_all<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, Box<Failure>> {
    let mut all = Vec::new();
    decode_into(bytes, &mut all)?;
    Ok(all)
}

/// The same, at the end of `out`.
pub(crate) fn decode_into<T: DeserializeOwned>(
    bytes: &[u8],
    out: &mut Vec<T>,
) -> Result<(), Box<Failure>> {
    match read_into(bytes, out) {
        Ok(()) => Ok(()),
        Err(flaw) => Err(flaw.of::<T>()),
    }
}

fn read_into<T: DeserializeOwned>(bytes: &[u8], out: &mut Vec<T>) -> Result<(), Flaw> {
    match read_header(bytes)? {
        (Header::Compact { values }, rest) => {
            let mut reader = postcard::Deserializer::from_bytes(rest);
            out.reserve_exact(values);
            for _ in 0..values {
                out.push(T::deserialize(&mut reader)?);
            }
        }
        (Header::Described { values }, rest) => {
            let mut reader = Reader::new(rest, None);
            out.reserve_exact(values);
            for _ in 0..values {
                out.push(T::deserialize(&mut reader)?);
            }
        }
        (Header::Packed | Header::Narrowed, _) => return Err(Flaw::missing()),
    }
    Ok(())
}

fn read_header(bytes: &[u8]) -> Result<(Header, &[u8]), Flaw> {
    Ok(postcard::take_from_bytes(bytes)?)
}

fn write_header(header: Header, out: &mut Vec<u8>) {
    compact::write(&header, out).expect("a header is plain data");
}

/// Appends records that have been packed, and so need no check.
pub(crate) fn encode_packed(packed: &Packed, mut out: Vec<u8>) -> Vec<u8> {
    compact::write(&(Header::Packed, packed), &mut out).expect("packed records are plain data");
    out
}

/// The same, in fewer bytes. Only this same executable is sure to be able to read them.
pub(crate) fn encode_narrowed(packed: &Packed, mut out: Vec<u8>) -> Vec<u8> {
    write_header(Header::Narrowed, &mut out);
    packed.narrow(&mut out);
    out
}

/// `None` unless `bytes` are from [`encode_packed`] or [`encode_narrowed`].
pub(crate) fn decode_packed(bytes: &[u8]) -> Option<Packed> {
    match read_header(bytes).ok()? {
        (Header::Packed, rest) => postcard::from_bytes(rest).ok(),
        (Header::Narrowed, rest) => Packed::widen(rest),
        (Header::Compact { .. } | Header::Described { .. }, _) => None,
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
    Ok(split_message(bytes)?.0)
}

/// The same, and returns the bytes that follow it.
pub fn split_message<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), Box<Failure>> {
    postcard::take_from_bytes(bytes).map_err(|error| {
        Box::new(Failure::new(FailureKind::Cluster, format!("a message cannot be read: {error}")))
    })
}

/// Calls serde code of the user's whose failure does not matter.
pub fn unless_it_panics<R>(call: impl FnOnce() -> Option<R>) -> Option<R> {
    catch_unwind(AssertUnwindSafe(call)).ok().flatten()
}

/// The same, compiled once.
fn succeeds(call: &mut dyn FnMut() -> bool) -> bool {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or(false)
}

fn write_compact<T: Serialize + DeserializeOwned>(values: &[T], out: &mut Vec<u8>) -> Option<()> {
    write_header(Header::Compact { values: values.len() }, out);
    let is_plain = is_plain::<T>();
    if !is_plain && !values.is_empty() && fingerprint::omits_fields(&values[0]) {
        return None;
    }
    let start = out.len();
    for value in values {
        compact::write(value, out).ok()?;
    }
    if is_plain {
        return Some(());
    }
    // Read as one stream, as they will be: a value that leaves out a field may take in the next.
    let (mut reader, mut comparer) =
        (postcard::Deserializer::from_bytes(&out[start..]), Comparer::default());
    for value in values {
        let Ok(copy) = T::deserialize(&mut reader) else { return None };
        let Ok(true) = comparer.alike(value, &copy) else { return None };
    }
    Some(())
}

fn write_described<T: Serialize + DeserializeOwned>(
    values: &[T],
    out: &mut Vec<u8>,
) -> Result<(), Flaw> {
    write_header(Header::Described { values: values.len() }, out);
    let mut comparer = Comparer::default();
    for value in values {
        let start = out.len();
        described::write(value, usize::MAX, out)?;
        let mut reader = Reader::new(&out[start..], None);
        let copy = T::deserialize(&mut reader)?;
        if !reader.rest().is_empty() {
            return Err(Flaw::unreadable("it reads less than it writes"));
        }
        if !comparer.alike(value, &copy)? {
            return Err(Flaw::Changed { field: fingerprint::changed_field(value, &copy) });
        }
    }
    Ok(())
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

    fn missing() -> Self {
        Self::unreadable("it is missing")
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

impl From<postcard::Error> for Flaw {
    fn from(error: postcard::Error) -> Self {
        Self::unreadable(error)
    }
}
