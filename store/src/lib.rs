//! Tindra's store: every block of records, the codec, the memory budget and eviction.
//!
//! A [`BlockWriter`] makes a [`Block`], whose records lie in numbered buckets. The [`Store`] keeps
//! blocks under names, and moves them between memory and scratch files as they are used. It knows
//! no task or thread: work is done by whichever [`Client`] needs it done.
//!
//! This crate is internal; programs use `tindra`.

mod arenas;
mod block;
mod budget;
mod client;
pub mod codec;
mod digest;
mod flaws;
pub mod folder_lock;
mod index;
mod list;
pub mod mounts;
mod scratch;
mod shape;
mod share;
mod shelf;
mod size;
mod space;
mod spares;
mod store;
mod usage;
pub mod vault;
pub mod walk;

pub use arenas::Busy;
pub use block::{Block, BlockWriter, Cursor, Destination, Loan, Page, Sizes, Slice};
pub use budget::{Account, Limits, MemoryUse, Purpose, Reservation};
pub use client::{Background, BlockError, Client};
pub use digest::{Digest, Tables};
pub use index::{Index, IndexReader, Reading, Unreadable};
pub use list::{List, RecordType, typed_mut};
pub use scratch::sweep_scratch;
pub use shape::Shape;
pub use shelf::{BlockKey, Excerpt, Shelf};
pub use size::{Backstop, Growth, Size, heap_bytes, measure, tighten};
pub use store::{Store, StoreConfig};

/// What the engine can hold: it can be copied, shared between threads, measured and encoded.
pub trait Record:
    Clone + Send + Sync + serde::Serialize + serde::de::DeserializeOwned + 'static
{
}

impl<T: Clone + Send + Sync + serde::Serialize + serde::de::DeserializeOwned + 'static> Record
    for T
{
}
