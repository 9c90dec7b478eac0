//! Estimates what a value holds on the heap, and errs on the high side.
//!
//! serde hides three things. Spare capacity is shed by a clone. The size of a collection's elements
//! and of a box's contents is learnt by decoding one value. What is left, such as the empty part of a
//! hash table, is for the [`Backstop`].

pub(crate) mod backstop;
mod counter;
mod growth;
mod layouts;

use std::mem::{self, needs_drop};

pub use self::backstop::Backstop;
use self::counter::Count;
pub use self::growth::Growth;
use crate::Record;

/// A value larger than this is not copied to shed spare capacity.
const LARGEST_COPY: usize = 8 << 20;

/// What a value holds beyond its `size_of`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// The bytes.
    pub heap: usize,
    /// How many parts had to be looked at, which is what measuring it again would cost.
    pub steps: usize,
    /// How many of its collections may hold more than can be seen.
    pub(crate) blind_spots: usize,
    /// Whether it has much spare capacity, or may have some that is not counted.
    is_loose: bool,
}

/// Measures a value as it is.
#[inline(always)]
pub fn measure<T: Record>(value: &T) -> Size {
    if const { needs_drop::<T>() } { walk_and_count(value) } else { Size::default() }
}

#[inline(always)]
fn walk_and_count<T: Record>(value: &T) -> Size {
    let mut count = Count::default();
    count.visit(value);
    if !count.unknown.is_empty() {
        learn_and_recount(value, &mut count);
    }
    count.size
}

#[cold]
fn learn_and_recount<T: Record>(value: &T, count: &mut Count) {
    let first_try = mem::take(count);
    layouts::learn(value, first_try.size.steps, &first_try.unknown);
    count.visit(value);
}

/// The bytes that `value` holds beyond its `size_of`.
#[inline]
pub fn heap_bytes<T: Record>(value: &T) -> usize {
    measure(value).heap
}

/// Sheds the spare capacity of a value that is about to be kept, and measures it.
#[inline(always)]
pub fn tighten<T: Record>(value: &mut T) -> Size {
    let size = measure(value);
    if const { needs_drop::<T>() } && size.is_loose { shed(value, size) } else { size }
}

fn shed<T: Record>(value: &mut T, size: Size) -> Size {
    if size.heap > LARGEST_COPY {
        return size;
    }
    *value = value.clone();
    measure(value)
}
