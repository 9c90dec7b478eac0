//! Adds up a value's allocations, from its serde walk and the names of its types.

use std::any::type_name;
use std::mem::needs_drop;
use std::ops::Range;
use std::ptr;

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

/// What has been found in a whole record.
#[derive(Default)]
pub(super) struct Count {
    pub(super) size: Size,
    /// Types whose size would have made the count more exact.
    pub(super) unknown: Vec<Name>,
}

/// Walks one value. Each of its parts gets a counter of its own.
struct Counter<'a> {
    count: &'a mut Count,
    /// The addresses that the value takes itself. Empty for a `str` or slice, which lies elsewhere.
    place: Range<usize>,
    level: Level,
}

/// What has been seen of that value.
#[derive(Default)]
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

impl Count {
    /// Counts what `value` owns, and returns what it takes itself.
    #[inline(always)]
    pub(super) fn visit<T: Serialize + ?Sized>(&mut self, value: &T) -> usize {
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
        let start = ptr::from_ref(value).addr();
        let place = if is_sized { start..start + own } else { 0..0 };
        let mut counter = Counter { count: self, place, level: Level::default() };
        // A value that cannot be serialized is refused, by name, when it has to be encoded.
        walk(&mut counter, value).ok();
        let parts = counter.level.inline;
        if !is_sized || !needs_drop::<T>() {
            // It may be a view, and then stands for what it refers to.
            return if is_sized { parts.max(own) } else { parts };
        }
        self.add_indirect::<T>(parts, Some(own));
        own
    }

    /// Counts what an element owns, and returns its size. serde shows it by reference.
    #[inline]
    fn element<T: Serialize>(&mut self, element: &T, layout: Option<Layout>) -> usize {
        self.size.steps += 1;
        if let Some(Layout { size, owns_heap: false }) = layout {
            return size;
        }
        let (parts, size) = (self.visit(element), layout.map(|layout| layout.size));
        self.add_indirect::<T>(parts, size);
        size.unwrap_or(parts)
    }

    /// Counts those `parts` of a `T` that lie behind a pointer. Its `own` size may not be known.
    #[inline(always)]
    fn add_indirect<T: ?Sized>(&mut self, parts: usize, own: Option<usize>) {
        self.size.heap += allocation(match pointee::<T>() {
            Some(name) => self.layout(name).map_or(parts, |layout| layout.size) + POINTEE_HEADER,
            // What does not fit is behind a pointer that a wrapper hides.
            None => own.map_or(0, |own| parts.saturating_sub(own)),
        });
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
}

impl Counter<'_> {
    #[inline]
    fn end_level(&mut self) {
        match self.level {
            Level { inline, storage: Some(storage), entries, .. } => {
                self.level = Level::default();
                self.add_collection(storage, entries, inline.div_ceil(entries.max(1)));
            }
            // They are in a map whose kind cannot be seen. It is most often a JSON object.
            Level { flattened_entries: Some(entries @ 1..), .. } => {
                self.count.size.heap += Storage::Tree.bytes(entries, JSON_ENTRY);
                self.count.size.blind_spots += 1;
            }
            _ => {}
        }
    }

    #[inline]
    fn add_collection(&mut self, storage: Storage, entries: usize, each: usize) {
        self.count.size.heap += storage.bytes(entries, each);
        self.count.size.blind_spots += usize::from(storage == Storage::Table);
        self.count.size.is_loose |= storage == Storage::Array;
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

impl Observer for Counter<'_> {
    #[inline(always)]
    fn token(&mut self, token: Token<'_>) {
        let mut own_bytes = |bytes: &[u8]| {
            // A short string may be kept in the value itself.
            if self.place.contains(&bytes.as_ptr().addr()) {
                return bytes.len();
            }
            self.count.size.heap += allocation(bytes.len());
            self.count.size.is_loose = true;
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

    #[inline(always)]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        if let (Role::Key, Some(entries)) = (role, &mut self.level.flattened_entries) {
            if type_name::<T>() == "str" {
                return Ok(());
            }
            *entries += 1;
        }
        if matches!(role, Role::Element | Role::Value) {
            self.level.entries += 1;
            self.count.size.steps += 1;
        }
        self.level.inline += self.count.visit(value);
        Ok(())
    }

    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        let elements = elements.into_iter();
        let length = exact_length(&elements);
        let layout =
            if length == Some(0) { None } else { self.count.layout(type_name::<I::Item>()) };
        let (entries, each) = match (length, layout) {
            (Some(length), Some(Layout { size, owns_heap: false })) => (length, size),
            _ => elements.fold((0, 0), |(entries, each), element| {
                (entries + 1, self.count.element(&element, layout).max(each))
            }),
        };
        // An element may show less than it takes, as a `None` does.
        self.count.size.blind_spots += usize::from(layout.is_none() && entries > 0);
        self.add_collection(Storage::of(type_name::<I>(), Storage::Array), entries, each);
        Ok(())
    }

    fn map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        &mut self,
        map: I,
    ) -> Walked {
        let map = map.into_iter();
        let length = exact_length(&map);
        let mut layout = |name| if length == Some(0) { None } else { self.count.layout(name) };
        let (keys, values) = (layout(type_name::<K>()), layout(type_name::<V>()));
        let flat = |layout: Option<Layout>| layout.filter(|it| !it.owns_heap).map(|it| it.size);
        let (entries, each) = match (length, flat(keys), flat(values)) {
            (Some(length), Some(key), Some(value)) => (length, key + value),
            _ => map.fold((0, 0), |(entries, each), (key, value)| {
                (
                    entries + 1,
                    (self.count.element(&key, keys) + self.count.element(&value, values)).max(each),
                )
            }),
        };
        let storage = Storage::of(type_name::<I>(), Storage::Table);
        self.add_collection(storage, entries, each.next_multiple_of(align_of::<usize>()));
        Ok(())
    }
}
