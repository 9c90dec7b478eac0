//! Adds up a value's allocations, from its serde walk and the names of its types.

use std::any::type_name;
use std::mem::{self, needs_drop};

use castaway::cast;
use serde::Serialize;

use super::{Size, layouts};
use crate::codec::Layout;
use crate::walk::{Name, Observer, Role, Token, Walked, exact_length, walk};

/// The pointer, length and capacity of a string or collection.
const HEADER: usize = 24;
const POINTERS: [&str; 3] = ["alloc::boxed::Box<", "alloc::sync::Arc<", "alloc::rc::Rc<"];
/// The counts of an `Arc`.
const POINTEE_HEADER: usize = 16;
const TREE_NODE_ENTRIES: usize = 11;
/// A `String` and a `serde_json::Value`.
const JSON_ENTRY: usize = 56;

#[derive(Default)]
pub(super) struct Counter {
    pub(super) size: Size,
    /// Types whose size would have made the count more exact.
    pub(super) unknown: Vec<Name>,
    level: Level,
}

/// What has been seen of the innermost value.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The bytes of its parts.
    inline: usize,
    /// Set if it is a collection that shows its parts one by one, and not its type.
    storage: Option<Storage>,
    entries: usize,
    /// Set if it is a struct with a flattened field: how many of its keys are no field's name.
    flattened_entries: Option<usize>,
}

/// How a collection keeps its entries.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Storage {
    Array,
    Tree,
    Table,
    Links,
}

/// What the allocator takes for so many bytes.
#[inline]
fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}

impl Storage {
    #[inline]
    fn of(collection: Name, otherwise: Self) -> Self {
        let is = |prefix| collection.starts_with(prefix);
        if is("&alloc::collections::btree") {
            Self::Tree
        } else if is("&std::collections::hash") || is("&hashbrown") {
            Self::Table
        } else if is("&alloc::collections::linked_list") {
            Self::Links
        } else {
            otherwise
        }
    }

    #[inline]
    fn bytes(self, entries: usize, each: usize) -> usize {
        match (self, entries) {
            (_, 0) => 0,
            (Self::Array, _) => allocation(entries * each),
            (Self::Links, _) => entries * allocation(each + 16),
            (Self::Tree, ..=TREE_NODE_ENTRIES) => allocation(TREE_NODE_ENTRIES * each + 16),
            // A full node is split in two.
            (Self::Tree, _) => (entries / 5 + 2) * allocation(TREE_NODE_ENTRIES * each + 32),
            (Self::Table, _) => {
                let slots = (entries * 8).div_ceil(7).next_power_of_two().max(4);
                allocation(slots * (each + 1) + 16)
            }
        }
    }
}

impl Counter {
    #[inline]
    pub(super) fn over<T: Serialize>(value: &T) -> Self {
        let mut counter = Self::default();
        counter.visit(value);
        counter
    }

    /// Counts what `value` owns, and returns what it takes itself.
    #[inline]
    fn visit<T: Serialize + ?Sized>(&mut self, value: &T) -> usize {
        let own = size_of_val(value);
        let is_sized = size_of::<&T>() == size_of::<usize>();
        // Such as a date or an id, which may print itself but has no room for a pointer.
        if is_sized && !needs_drop::<T>() && align_of_val(value) < align_of::<usize>() {
            return own;
        }
        if let Ok(text) = cast!(value, &String) {
            self.size.heap += allocation(text.capacity());
            self.size.is_loose |= text.capacity() > 2 * text.len() + 64;
            return own;
        }
        let outer = mem::take(&mut self.level);
        // A value that cannot be serialized is refused, by name, when it has to be encoded.
        walk(self, value).ok();
        let parts = mem::replace(&mut self.level, outer).inline;
        if !is_sized || !needs_drop::<T>() {
            // It may be a view, and then stands for what it refers to.
            return if is_sized { parts.max(own) } else { parts };
        }
        match pointee::<T>() {
            Some(name) => {
                let size = self.layout(name).map_or(parts, |layout| layout.size);
                self.size.heap += allocation(size + POINTEE_HEADER);
            }
            // What does not fit is behind a pointer that a wrapper hides.
            None if parts > own => self.size.heap += allocation(parts - own),
            None => {}
        }
        own
    }

    fn layout(&mut self, name: Name) -> Option<Layout> {
        let name = name.trim_start_matches('&');
        layouts::find(name).unwrap_or_else(|_| {
            if !self.unknown.contains(&name) {
                self.unknown.push(name);
            }
            None
        })
    }

    /// Counts what an element owns, and returns its size. serde shows it by reference.
    #[inline]
    fn element<T: Serialize>(&mut self, element: &T, layout: Option<Layout>) -> usize {
        self.size.steps += 1;
        if let Some(Layout { size, owns_heap: false }) = layout {
            return size;
        }
        let (parts, size) = (self.visit(element), layout.map(|layout| layout.size));
        if let Some(name) = pointee::<T>() {
            let size = self.layout(name).map_or(parts, |layout| layout.size);
            self.size.heap += allocation(size + POINTEE_HEADER);
        } else if let Some(excess) = size.and_then(|size| parts.checked_sub(size)) {
            self.size.heap += allocation(excess);
        }
        size.unwrap_or(parts)
    }

    #[inline]
    fn end_level(&mut self) {
        match self.level {
            Level { inline, storage: Some(storage), entries, .. } => {
                self.level = Level::default();
                self.add_collection(storage, entries, inline.div_ceil(entries.max(1)));
            }
            // They are in a map whose kind cannot be seen. It is most often a JSON object.
            Level { flattened_entries: Some(entries @ 1..), .. } => {
                self.size.heap += Storage::Tree.bytes(entries, JSON_ENTRY);
                self.size.blind_spots += 1;
            }
            _ => {}
        }
    }

    #[inline]
    fn add_collection(&mut self, storage: Storage, entries: usize, each: usize) {
        self.size.heap += storage.bytes(entries, each);
        self.size.blind_spots += usize::from(storage == Storage::Table);
        self.size.is_loose |= storage == Storage::Array;
        self.level.inline += HEADER;
    }
}

/// The name of what `T` points to, if it is a box or the like, or a reference to one.
#[inline]
fn pointee<T: ?Sized>() -> Option<Name> {
    if size_of::<&T>() != size_of::<usize>() {
        return None;
    }
    let name = type_name::<T>();
    let name = name.strip_prefix('&').unwrap_or(name);
    let [boxed, shared, counted] = POINTERS;
    let rest =
        name.strip_prefix(boxed).or(name.strip_prefix(shared)).or(name.strip_prefix(counted));
    // The contents of a `Box<str>` or `Box<[T]>` are counted as a string's or a list's are.
    rest?
        .strip_suffix('>')
        .filter(|name| *name != "str" && (!name.starts_with('[') || name.contains(';')))
}

impl Observer for Counter {
    #[inline(always)]
    fn token(&mut self, token: Token<'_>) {
        let mut own_bytes = |bytes: &[u8]| {
            self.size.heap += allocation(bytes.len());
            self.size.is_loose = true;
            HEADER
        };
        self.level.inline += match token {
            Token::Bool(_) | Token::UnitVariant(_) => 1,
            Token::Char(_) | Token::F32(_) => 4,
            Token::F64(_) | Token::Printed(_) | Token::None => 8,
            Token::Unsigned(_, width) | Token::Signed(_, width) => width,
            Token::Text(text) => own_bytes(text.as_bytes()),
            Token::Bytes(bytes) => own_bytes(bytes),
            Token::Sequence(_) => return self.level.storage = Some(Storage::Array),
            // Such as a JSON object.
            Token::Map(Some(_)) => return self.level.storage = Some(Storage::Tree),
            Token::Map(None) => return self.level.flattened_entries = Some(0),
            Token::End => return self.end_level(),
            _ => 0,
        };
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        if let (Role::Key, Some(entries)) = (role, &mut self.level.flattened_entries) {
            if type_name::<T>() == "str" {
                return Ok(());
            }
            *entries += 1;
        }
        if matches!(role, Role::Element | Role::Value) {
            self.level.entries += 1;
            self.size.steps += 1;
        }
        self.level.inline += self.visit(value);
        Ok(())
    }

    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        let elements = elements.into_iter();
        let length = exact_length(&elements);
        let layout = if length == Some(0) { None } else { self.layout(type_name::<I::Item>()) };
        let (entries, each) = match (length, layout) {
            (Some(length), Some(Layout { size, owns_heap: false })) => (length, size),
            _ => elements.fold((0, 0), |(entries, each), element| {
                (entries + 1, self.element(&element, layout).max(each))
            }),
        };
        // An element may show less than it takes, as a `None` does.
        self.size.blind_spots += usize::from(layout.is_none() && entries > 0);
        self.add_collection(Storage::of(type_name::<I>(), Storage::Array), entries, each);
        Ok(())
    }

    fn map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        &mut self,
        map: I,
    ) -> Walked {
        let map = map.into_iter();
        let length = exact_length(&map);
        let mut layout = |name| if length == Some(0) { None } else { self.layout(name) };
        let (keys, values) = (layout(type_name::<K>()), layout(type_name::<V>()));
        let flat = |layout: Option<Layout>| layout.filter(|it| !it.owns_heap).map(|it| it.size);
        let (entries, each) = match (length, flat(keys), flat(values)) {
            (Some(length), Some(key), Some(value)) => (length, key + value),
            _ => map.fold((0, 0), |(entries, each), (key, value)| {
                (entries + 1, (self.element(&key, keys) + self.element(&value, values)).max(each))
            }),
        };
        let storage = Storage::of(type_name::<I>(), Storage::Table);
        self.add_collection(storage, entries, each.next_multiple_of(align_of::<usize>()));
        Ok(())
    }
}
