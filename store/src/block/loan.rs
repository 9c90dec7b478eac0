//! A page that is read where it lies, without a copy of it being made first.

use std::any::Any;
use std::sync::Arc;

use super::chunk::{Body, Chunk};
use crate::codec::packed::Bookmark;
use crate::{BlockError, List, Record};

/// All the records of one page.
pub struct Loan {
    chunk: Arc<Chunk>,
    next: Bookmark,
}

impl Chunk {
    /// Values that have just been decoded are moved to `batch`, since a loan would clone them.
    pub(crate) fn lend_or_move(mut self: Arc<Self>, batch: &mut dyn List) -> Option<Loan> {
        if let Some(Self { body: Body::Typed(own), .. }) = Arc::get_mut(&mut self) {
            batch.append(&mut **own);
            return None;
        }
        Some(Loan { chunk: self, next: Bookmark::default() })
    }
}

impl Loan {
    /// Its records, unless they are packed. Only those that hold heap ever are.
    pub fn as_slice<T: 'static>(&self) -> Option<&[T]> {
        let Body::Typed(list) = &self.chunk.body else { return None };
        Some((&**list as &dyn Any).downcast_ref::<Vec<T>>()?)
    }

    /// Its next record. Made one at a time, a record that is soon dropped leaves its allocations to the next.
    pub fn next_record<T: Record>(&mut self) -> Result<Option<T>, BlockError> {
        if self.next.records == self.chunk.body.records() {
            return Ok(None);
        }
        if let Body::Packed(packed) = &self.chunk.body {
            return Ok(Some(packed.unpack_one(&mut self.next)?));
        }
        self.next.records += 1;
        Ok(self.as_slice::<T>().map(|records| records[self.next.records - 1].clone()))
    }
}
