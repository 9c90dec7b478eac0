//! Tells whether two values have the same serde walk, the order of maps and hash sets aside.

use std::any::type_name;
use std::collections::HashSet;
use std::fmt::Write;
use std::hash::BuildHasher;
use std::mem;

use foldhash::fast::FixedState;
use serde::Serialize;

use crate::walk::{Name, Observer, Refusal, Role, Token, Walked, walk, walk_elements};

/// Compares records with their decoded copies.
#[derive(Default)]
pub(super) struct Comparer(Hasher);

impl Comparer {
    pub(super) fn alike<T: Serialize>(&mut self, first: &T, second: &T) -> Result<bool, Refusal> {
        // Telling sets from lists takes time, so it begins only when a difference calls for it.
        Ok(self.0.of(first)? == self.0.of(second)?
            || (!mem::replace(&mut self.0.knows_sets, true) && self.alike(first, second)?))
    }
}

/// Whether `value` leaves out a field, which only a self-describing encoding can read back.
pub(super) fn omits_fields<T: Serialize>(value: &T) -> bool {
    let mut hasher = Hasher::default();
    hasher.of(value).is_ok() && hasher.saw_omission
}

/// The path of the innermost field that differs, such as `order.seconds`, if it is in a field.
pub(super) fn changed_field<T: Serialize>(original: &T, copy: &T) -> Option<String> {
    let fields = |value| {
        let mut hasher =
            Hasher { knows_sets: true, trail: Some(Box::default()), ..Hasher::default() };
        hasher.of(value).ok();
        hasher.trail.map(|trail| trail.fields).unwrap_or_default()
    };
    let first_not_in = |some: &[(String, u64)], others: &[(String, u64)]| {
        let others: HashSet<_> = others.iter().collect();
        some.iter().find(|field| !others.contains(field)).map(|(path, _)| path.clone())
    };
    let (before, after) = (fields(original), fields(copy));
    first_not_in(&before, &after).or_else(|| first_not_in(&after, &before))
}

#[derive(Default)]
struct Hasher {
    ordered: u64,
    /// The sum of the entries so far of the innermost map or set.
    unordered: u64,
    key: u64,
    knows_sets: bool,
    /// Whether the elements that come next are those of a set.
    in_set: bool,
    saw_omission: bool,
    text: String,
    trail: Option<Box<Trail>>,
}

/// The fingerprint of each field, innermost first.
#[derive(Default)]
struct Trail {
    path: Vec<String>,
    /// The text of the last key, which names a field if the map is a flattened struct.
    last_text: Option<String>,
    fields: Vec<(String, u64)>,
}

#[inline]
fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(state.rotate_left(23))
}

#[inline]
fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    FixedState::default().hash_one(bytes.as_ref())
}

/// Whether a collection of this type has an order of its own making. serde does not say.
fn is_set(collection: Name) -> bool {
    let name = collection.trim_start_matches('&');
    let (head, arguments) = name.split_once('<').unwrap_or((name, ""));
    if head == "alloc::vec::Vec" {
        // A list of references is a view of something else.
        return arguments.trim_start_matches('(').starts_with('&');
    }
    let telling = if head.starts_with("core::iter") { name } else { head };
    ["hash", "Hash", "Heap", "Dash"].iter().any(|word| telling.contains(word))
}

impl Hasher {
    #[inline]
    fn of<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<u64, Refusal> {
        let outer = (mem::take(&mut self.ordered), mem::take(&mut self.unordered), self.key);
        let in_set = self.in_set;
        self.in_set = self.knows_sets && is_set(type_name::<T>());
        let walked = walk(self, value);
        let fingerprint = self.ordered.wrapping_add(self.unordered);
        (self.ordered, self.unordered, self.key) = outer;
        self.in_set = in_set;
        walked.map(|()| fingerprint)
    }

    /// Adds the name of a field to the path, if fields are being listed and this is one.
    #[cold]
    fn enter(trail: &mut Trail, role: Role) -> bool {
        let name = match (role, trail.last_text.take()) {
            (Role::Field(name), _) => name.to_owned(),
            (Role::Value, Some(key)) => key,
            _ => return false,
        };
        trail.path.push(name);
        true
    }

    #[cold]
    fn leave(trail: &mut Trail, fingerprint: u64) {
        trail.fields.push((trail.path.join("."), fingerprint));
        trail.path.pop();
    }
}

impl Observer for Hasher {
    #[inline(always)]
    fn token(&mut self, token: Token<'_>) {
        let wide = |number: u128| number as u64 ^ mix(0, (number >> 64) as u64);
        let (kind, word) = match token {
            Token::Unsigned(number, width) => (32 + width as u64, wide(number)),
            Token::Signed(number, width) => (64 + width as u64, wide(number as u128)),
            Token::Bool(value) => (1, value.into()),
            Token::Char(value) => (2, value.into()),
            Token::F32(number) => (3, number.to_bits().into()),
            Token::F64(number) => (4, number.to_bits()),
            Token::Text(text) => {
                if let Some(trail) = &mut self.trail {
                    trail.last_text = Some(text.to_owned());
                }
                (5, digest(text))
            }
            Token::Printed(value) => {
                self.text.clear();
                write!(self.text, "{value}").ok();
                (5, digest(&self.text))
            }
            Token::Bytes(bytes) => (6, digest(bytes)),
            Token::None => (7, 0),
            Token::Unit(name) => (8, digest(name)),
            Token::UnitVariant(name) => (9, digest(name)),
            Token::Omitted(name) => {
                self.saw_omission = true;
                (10, digest(name))
            }
            Token::Some => (11, 0),
            Token::Newtype(name) => (12, digest(name)),
            Token::Variant(name) => (13, digest(name)),
            Token::Tuple(name) => (14, digest(name)),
            Token::Struct(name) => (15, digest(name)),
            Token::Sequence(_) => (16, 0),
            Token::Map(_) => (17, 0),
            // Each part is hashed by itself, so its end needs no mark.
            Token::End => return,
        };
        self.ordered = mix(self.ordered.wrapping_add(mix(0, kind)), word);
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        let is_listed = self.trail.as_mut().is_some_and(|trail| Self::enter(trail, role));
        let part = self.of(value)?;
        if is_listed && let Some(trail) = &mut self.trail {
            Self::leave(trail, part);
        }
        match role {
            Role::Field(name) => self.ordered = mix(self.ordered.wrapping_add(digest(name)), part),
            Role::Key => self.key = part,
            Role::Value => {
                self.unordered = self.unordered.wrapping_add(mix(mix(1, self.key), part))
            }
            Role::Element if self.in_set => {
                self.unordered = self.unordered.wrapping_add(mix(1, part))
            }
            Role::Element | Role::Inner => self.ordered = mix(self.ordered, part),
        }
        Ok(())
    }

    #[inline]
    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        self.in_set |= self.knows_sets && is_set(type_name::<I>());
        walk_elements(self, elements.into_iter())
    }
}
