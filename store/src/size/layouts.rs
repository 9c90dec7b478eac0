//! The sizes of the types that this thread has met inside collections and boxes.
//!
//! A serializer sees an element only through a reference, and an empty `Option` not at all.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::Record;
use crate::codec::{Layout, Survey};
use crate::walk::Name;

/// Of a value with more parts than this, only the start of each collection is decoded.
const SMALL_VALUE_STEPS: usize = 10_000;
const SAMPLED_ELEMENTS: usize = 16;

thread_local! {
    /// `None` for a type that decoding does not show, such as one inside an untagged enum.
    static LAYOUTS: RefCell<HashMap<Name, Option<Layout>>> = RefCell::default();
}

/// The type has not been looked for yet.
pub(super) struct NotLearnt;

pub(super) fn find(name: Name) -> Result<Option<Layout>, NotLearnt> {
    LAYOUTS.with_borrow(|layouts| layouts.get(name).copied()).ok_or(NotLearnt)
}

/// Looks for the `wanted` types in `value`, which has about `steps` parts.
pub(super) fn learn<T: Record>(value: &T, steps: usize, wanted: &[Name]) {
    let most_elements = if steps < SMALL_VALUE_STEPS { usize::MAX } else { SAMPLED_ELEMENTS };
    note(Survey::of(value, most_elements), wanted);
}

fn note(Survey { layouts: found, .. }: Survey, wanted: &[Name]) {
    LAYOUTS.with_borrow_mut(|layouts| {
        layouts.extend(wanted.iter().map(|name| (*name, None)));
        layouts.extend(found.into_iter().map(|(name, layout)| (name, Some(layout))));
    });
}
