//! Record types that borrow from the text, and the room for what that text does not hold as it is meant.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::csv::Span;
use super::value::Kinds;

/// A record type, for every lifetime of the text that it is made of.
pub trait Family: 'static {
    type Record<'a>: Deserialize<'a>;

    /// The same record, if it has borrowed nothing.
    fn detach<'a>(_: Self::Record<'_>) -> Option<Self::Record<'a>> {
        None
    }
}

/// The family of a type that borrows nothing.
pub struct Owned<T>(PhantomData<fn() -> T>);

impl<T: DeserializeOwned + 'static> Family for Owned<T> {
    type Record<'a> = T;

    fn detach<'a>(record: Self::Record<'_>) -> Option<Self::Record<'a>> {
        Some(record)
    }
}

/// What a reader keeps from one record to the next.
#[derive(Default)]
pub struct Scratch {
    pub kinds: Kinds,
    pub(super) spans: Vec<Span>,
    /// By column, the text of each cell that was written with escapes.
    pub(super) texts: Vec<String>,
    /// A line of JSON that had to be respelt, or one whose strings had to be unescaped.
    pub(super) line: String,
    pub(super) value: serde_json::Value,
}
