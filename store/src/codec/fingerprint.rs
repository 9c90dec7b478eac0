//! Tells whether two values have the same serde walk, the order of maps and hash sets aside.

use std::any::type_name;
use std::collections::HashSet;
use std::mem;

use serde::Serialize;

use super::hashing::{InOrder, digest, mix, mix_token};
use crate::walk::{Name, Observer, Refusal, Role, Token, Walked, walk, walk_elements};

/// Compares records with their decoded copies.
#[derive(Default)]
pub(super) struct Comparer {
    /// Used once the quicker test has seen a difference, which may only be one of order.
    thorough: Option<Hasher>,
}

impl Comparer {
    #[inline]
    pub(super) fn alike<T: Serialize>(&mut self, first: &T, second: &T) -> Result<bool, Refusal> {
        if self.thorough.is_none() && InOrder::of(first)? == InOrder::of(second)? {
            return Ok(true);
        }
        self.alike_in_any_order(&|hasher| hasher.of(first), &|hasher| hasher.of(second))
    }

    fn alike_in_any_order(
        &mut self,
        first: Hashing<'_>,
        second: Hashing<'_>,
    ) -> Result<bool, Refusal> {
        let hasher = self.thorough.get_or_insert_default();
        // Telling sets from lists takes time, so it too begins only when a difference calls for it.
        Ok(first(hasher)? == second(hasher)?
            || (!mem::replace(&mut hasher.knows_sets, true) && first(hasher)? == second(hasher)?))
    }
}

/// Whether `value` leaves out a field, which only a self-describing encoding can read back.
pub(super) fn omits_fields<T: Serialize>(value: &T) -> bool {
    let mut hasher = Hasher::default();
    hasher.of(value).is_ok() && hasher.saw_omission
}

/// The path of the innermost field that differs, such as `order.seconds`, if it is in a field.
pub(super) fn changed_field<T: Serialize>(original: &T, copy: &T) -> Option<String> {
    first_change(&|hasher| hasher.of(original), &|hasher| hasher.of(copy))
}

/// Has a hasher walk one value.
type Hashing<'a> = &'a dyn Fn(&mut Hasher) -> Result<u64, Refusal>;

fn first_change(original: Hashing<'_>, copy: Hashing<'_>) -> Option<String> {
    let fields = |hash: Hashing<'_>| {
        let mut hasher =
            Hasher { knows_sets: true, trail: Some(Box::default()), ..Hasher::default() };
        hash(&mut hasher).ok();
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
        self.of_walk(type_name::<T>(), &|hasher| walk(hasher, value))
    }

    /// `walk` shows it a value of the type with this `name`.
    fn of_walk(&mut self, name: Name, walk: &dyn Fn(&mut Self) -> Walked) -> Result<u64, Refusal> {
        let outer = (mem::take(&mut self.ordered), mem::take(&mut self.unordered), self.key);
        let in_set = self.in_set;
        self.in_set = self.knows_sets && is_set(name);
        let walked = walk(self);
        let fingerprint = self.ordered.wrapping_add(self.unordered);
        (self.ordered, self.unordered, self.key) = outer;
        self.in_set = in_set;
        walked.map(|()| fingerprint)
    }

    fn add_part(&mut self, role: Role, name: Name, walk: &dyn Fn(&mut Self) -> Walked) -> Walked {
        let is_listed = self.trail.as_mut().is_some_and(|trail| Self::enter(trail, role));
        let part = self.of_walk(name, walk)?;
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
    fn token(&mut self, token: Token<'_>) {
        match (token, &mut self.trail) {
            (Token::Text(text), Some(trail)) => trail.last_text = Some(text.to_owned()),
            (Token::Omitted(_), _) => self.saw_omission = true,
            // Each part is hashed by itself, so its end needs no mark.
            (Token::End, _) => return,
            _ => {}
        }
        self.ordered = mix_token(self.ordered, token, digest);
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        self.add_part(role, type_name::<T>(), &|hasher| walk(hasher, value))
    }

    #[inline]
    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        self.in_set |= self.knows_sets && is_set(type_name::<I>());
        walk_elements(self, elements.into_iter())
    }
}
