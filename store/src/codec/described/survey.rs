//! What decoding a value shows of its types. Only a deserializer is told every one of them.

use std::any::type_name;
use std::mem::needs_drop;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Reader, write};
use crate::codec::unless_it_panics;
use crate::walk::{Name, Walked};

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
        Self::by(&|bytes| write(value, most_elements, bytes), |reader| drop(T::deserialize(reader)))
    }

    fn by(write: &dyn Fn(&mut Vec<u8>) -> Walked, read: fn(&mut Reader<'_, '_>)) -> Self {
        let (mut survey, mut bytes) = (Self::default(), Vec::new());
        // What is seen before a failure is still true.
        unless_it_panics(|| {
            write(&mut bytes).ok().map(|()| read(&mut Reader::new(&bytes, Some(&mut survey))))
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
    pub(super) fn note_struct(&mut self, Struct { name, size, align }: Struct, field_bytes: usize) {
        if size > field_bytes.next_multiple_of(align) {
            self.with_hidden_fields.get_or_insert(name);
        }
    }
}

pub(super) struct Struct {
    name: Name,
    size: usize,
    align: usize,
}

impl Struct {
    pub(super) fn of<T>() -> Self {
        Self { name: type_name::<T>(), size: size_of::<T>(), align: align_of::<T>() }
    }
}
