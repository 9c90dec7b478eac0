//! The compact encoding, postcard, and the types that it is known to give back.

use std::any::type_name;

use postcard::ser_flavors::Flavor;
use serde::Serialize;

const PLAIN_TYPES: [&str; 26] = [
    "u64",
    "alloc::string::String",
    "u32",
    "i64",
    "f64",
    "usize",
    "u8",
    "u16",
    "u128",
    "i8",
    "i16",
    "i32",
    "i128",
    "isize",
    "f32",
    "bool",
    "char",
    "str",
    "core::option::Option",
    "alloc::boxed::Box",
    "alloc::vec::Vec",
    "alloc::collections::vec_deque::VecDeque",
    "alloc::collections::btree::map::BTreeMap",
    "alloc::collections::btree::set::BTreeSet",
    "std::collections::hash::map::HashMap",
    "std::collections::hash::set::HashSet",
];

/// Whether `T` is built only of std's types, whose values need no check. If a compiler names them
/// otherwise, they are checked like any other.
pub(crate) fn is_plain<T>() -> bool {
    last_checked_type(type_name::<T>()).is_none()
}

/// The last type in `name` that is not one of those, such as `Order` in `(u64, Vec<Order>)`.
pub(crate) fn last_checked_type(name: &str) -> Option<&str> {
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts = name.rsplit(['<', '>', '(', ')', '[', ']', ',', ';', ' ']);
    parts.find(|part| !is_number(part) && !PLAIN_TYPES.contains(part))
}

/// Appends `value` to `out`.
#[inline]
pub(super) fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> postcard::Result<()> {
    postcard::serialize_with_flavor(value, Appending(out))
}

struct Appending<'a>(&'a mut Vec<u8>);

impl Flavor for Appending<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
