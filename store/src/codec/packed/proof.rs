//! Finds the types that packing cannot change, by making a value of one and watching what it asks for.
//!
//! Those are numbers, strings, and options, tuples and lists of them, and structs whose `Deserialize`
//! is derived and whose fields add up to their size. In any padding there could be a skipped field.

use std::any::{TypeId, type_name};
use std::mem;
use std::sync::LazyLock;

use dashmap::DashMap;

use super::read::{Asker, Reader, Request, Source, Unfit};
use super::{OPTION, Packed, is_trusted};
use crate::Record;
use crate::codec::succeeds;
use crate::walk::Name;

pub(crate) fn is_packable<T: Record>() -> bool {
    once_for(TypeId::of::<T>(), prove::<T>)
}

fn once_for(id: TypeId, prove: fn() -> bool) -> bool {
    static KNOWN: LazyLock<DashMap<TypeId, bool>> = LazyLock::new(DashMap::new);
    let known = KNOWN.get(&id).map(|verdict| *verdict);
    known.unwrap_or_else(|| {
        let verdict = succeeds(&mut || prove());
        *KNOWN.entry(id).or_insert(verdict)
    })
}

fn prove<T: Record>() -> bool {
    let mut reader = Reader(Proof::default());
    reader.0.enter(type_name::<T>(), size_of::<T>());
    let Ok(value) = T::deserialize(&mut reader) else { return false };
    let mut packed = Packed::default();
    let is_packed = packed.push(&value);
    // Its destructor has no business with a made-up value.
    mem::forget(value);
    is_packed && reader.0.conclude(packed)
}

#[derive(Default)]
struct Proof {
    /// The values being read, outermost first.
    levels: Vec<Level>,
    /// All that has been made up, as packing the value must give it again.
    given: Packed,
    turn: u8,
}

struct Level {
    /// The type that is to ask next. `None` once it has.
    awaited: Option<Name>,
    is_list: bool,
    /// If it is a struct, its size.
    size: Option<usize>,
    parts: usize,
}

impl Proof {
    fn conclude(mut self, packed: Packed) -> bool {
        (self.given.records, self.given.allocations) = (1, packed.allocations);
        self.leave().is_ok() && self.given == packed
    }

    /// Neighbours differ, so that a `Serialize` that mixes them up is seen.
    fn next_byte(&mut self) -> u8 {
        self.turn = self.turn % 26 + 1;
        b'a' + self.turn - 1
    }
}

/// serde's derive names the visitor that it makes after the trait and the type.
fn is_derived(Asker { visitor, value, .. }: Asker) -> bool {
    let name = value.split('<').next().unwrap_or(value);
    visitor.contains("::deserialize::__Visitor")
        && visitor.split_once("::Deserialize").is_some_and(|(_, rest)| {
            rest.trim_start_matches("<'_>")
                .strip_prefix(" for ")
                .is_some_and(|it| it.starts_with(name))
        })
}

impl Source for Proof {
    fn number<const N: usize>(&mut self) -> Result<[u8; N], Unfit> {
        let mut bytes = [0; N];
        bytes[0] = self.next_byte();
        self.given.numbers.extend_from_slice(&bytes);
        Ok(bytes)
    }

    fn flag(&mut self) -> Result<bool, Unfit> {
        self.given.numbers.push(1);
        Ok(true)
    }

    fn letter(&mut self) -> Result<char, Unfit> {
        Ok(self.number::<4>()?[0].into())
    }

    fn length(&mut self) -> Result<usize, Unfit> {
        self.given.numbers.extend(1_u16.to_le_bytes());
        Ok(1)
    }

    fn text(&mut self) -> Result<&str, Unfit> {
        let (start, letter) = (self.given.text.len(), self.next_byte());
        self.length()?;
        self.given.text.push(letter.into());
        Ok(&self.given.text[start..])
    }

    fn enter(&mut self, name: Name, size: usize) {
        if let Some(outer) = self.levels.last_mut() {
            outer.parts += size;
        }
        self.levels.push(Level { awaited: Some(name), is_list: false, size: None, parts: 0 });
    }

    fn leave(&mut self) -> Result<(), Unfit> {
        let Level { awaited, size, parts, .. } = self.levels.pop().ok_or(Unfit)?;
        if awaited.is_none() && size.is_none_or(|size| size == parts) { Ok(()) } else { Err(Unfit) }
    }

    fn grant(&mut self, request: Request, asker: Asker) -> Result<(), Unfit> {
        // A list shows its elements through references, so the packer could not check a struct there.
        let is_in_list = self.levels.iter().any(|level| level.is_list);
        let is_sound = match request {
            Request::Struct => is_derived(asker) && !is_in_list,
            // A list of `None`s takes any amount more as values than packed.
            Request::Option => is_trusted(asker.value) && !is_in_list,
            Request::Value | Request::List => is_trusted(asker.value),
        };
        let level = self.levels.last_mut().ok_or(Unfit)?;
        // Another type asks in its place if it is converted, by code that may do anything.
        if level.awaited.take() != Some(asker.value) || !is_sound {
            return Err(Unfit);
        }
        match request {
            Request::Value => {}
            Request::List => level.is_list = true,
            Request::Struct => level.size = Some(asker.size),
            Request::Option => {
                let inner = asker.value.strip_prefix(OPTION).and_then(|it| it.strip_suffix('>'));
                level.awaited = Some(inner.ok_or(Unfit)?);
            }
        }
        Ok(())
    }
}
