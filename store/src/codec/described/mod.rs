//! An encoding that describes itself, for types that ask the format what comes next.
//!
//! It reads as JSON does, since that is what serde's buffering for `flatten`, `tag` and `untagged`
//! assumes. Unlike JSON it keeps NaN, `Some(None)`, bytes and keys of any type.

mod read;
mod survey;
mod write;

pub(super) use self::read::{Reader, Unreadable};
pub(crate) use self::survey::{Layout, Survey};
pub(super) use self::write::write;

/// The byte before each value.
mod tag {
    pub(super) const FALSE: u8 = 0;
    pub(super) const TRUE: u8 = 1;
    pub(super) const CHAR: u8 = 2;
    pub(super) const UNSIGNED: u8 = 3;
    pub(super) const SIGNED: u8 = 4;
    pub(super) const F32: u8 = 5;
    pub(super) const F64: u8 = 6;
    pub(super) const TEXT: u8 = 7;
    pub(super) const BYTES: u8 = 8;
    pub(super) const NONE: u8 = 9;
    pub(super) const SOME: u8 = 10;
    pub(super) const UNIT: u8 = 11;
    pub(super) const NEWTYPE: u8 = 12;
    /// Then its name as a value, and its contents. A variant with none is just its name.
    pub(super) const VARIANT: u8 = 13;
    /// Then the length, or 0 if that is unknown, and values up to `END`.
    pub(super) const SEQUENCE: u8 = 14;
    /// The same, with keys and values in turn.
    pub(super) const MAP: u8 = 15;
    pub(super) const END: u8 = 16;
}
