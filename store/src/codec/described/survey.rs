//! What decoding a value shows of its types. Only a deserializer is told every one of them.

use std::any::type_name;
use std::mem::needs_drop;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Reader, write};
use crate::codec::unless_it_panics;
use crate::walk::Name;

/// How a type lies in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) size: usize,
    pub(crate) owns_heap: bool,
}

#[derive(Default)]
pub(crate) struct Survey {
    /// Each type met, by its `type_name`.
    pub(crate) layouts: HashMap<Name, Layout>,
    /// A struct that is larger than the fields that serde reads can account for.
    pub(crate) with_hidden_fields: Option<Name>,
}

impl Survey {
    /// Looks at `value`, and at up to `most_elements` of each collection in it.
    pub(crate) fn of<T: Serialize + DeserializeOwned>(value: &T, most_elements: usize) -> Self {
        let (mut survey, mut bytes) = (Self::default(), Vec::new());
        // What is seen before a failure is still true.
        unless_it_panics(|| {
            write(value, most_elements, &mut bytes).ok()?;
            T::deserialize(&mut Reader::new(&bytes, Some(&mut survey))).ok()
        });
        survey
    }

    pub(super) fn note<T>(&mut self) {
        self.add(type_name::<T>(), Layout { size: size_of::<T>(), owns_heap: needs_drop::<T>() });
    }

    fn add(&mut self, name: Name, layout: Layout) {
        self.layouts.insert(name, layout);
    }

    /// Notes a struct whose fields, as read, take `field_bytes`. The compiler pads only at the end.
    pub(super) fn note_struct<T>(&mut self, field_bytes: usize) {
        if size_of::<T>() > field_bytes.next_multiple_of(align_of::<T>()) {
            self.with_hidden_fields.get_or_insert(type_name::<T>());
        }
    }
}
