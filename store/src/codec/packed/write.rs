//! Packs a record, and checks that each struct in it shows all its bytes, from where they lie.

use std::any::type_name;
use std::ops::Range;
use std::ptr;

use prefetch_index::prefetch_index;
use serde::Serialize;

use super::{Packed, is_trusted};
use crate::walk::{Observer, Role, Token, Walked, walk};

/// How far ahead the CPU is asked to fetch.
const AHEAD: usize = 128;

/// Walks one value. Each of its parts gets a packer of its own.
struct Packer<'a> {
    out: &'a mut Packed,
    /// For a type of the user's: its addresses, and how many of them have yet to be shown.
    place: Option<Range<usize>>,
    unseen: usize,
    is_refused: bool,
}

impl Packed {
    /// Adds a record of a [packable](super::is_packable) type. Returns false, and adds nothing, if it
    /// has a very long text or list, or its `Serialize` treats it in a way of its own.
    #[inline(always)]
    pub(crate) fn push<T: Serialize>(&mut self, record: &T) -> bool {
        let (numbers, text) = (self.numbers.len(), self.text.len());
        prefetch_index(&self.numbers, numbers + AHEAD);
        prefetch_index(self.text.as_bytes(), text + AHEAD);
        let is_packed = pack(self, record);
        if is_packed {
            self.records += 1;
        } else {
            self.truncate(numbers, text);
        }
        is_packed
    }

    #[cold]
    fn truncate(&mut self, numbers: usize, text: usize) {
        self.numbers.truncate(numbers);
        self.text.truncate(text);
    }
}

#[inline(always)]
fn pack<T: Serialize + ?Sized>(out: &mut Packed, value: &T) -> bool {
    let mut packer = Packer::new(out, type_name::<T>(), place_of(value));
    walk(&mut packer, value).is_ok() && !packer.is_refused && packer.unseen == 0
}

#[inline(always)]
fn place_of<T: ?Sized>(value: &T) -> Range<usize> {
    let start = ptr::from_ref(value).addr();
    start..start + size_of_val(value)
}

impl<'a> Packer<'a> {
    #[inline]
    fn new(out: &'a mut Packed, name: &'static str, place: Range<usize>) -> Self {
        match is_trusted(name) {
            true => Self { out, place: None, unseen: 0, is_refused: false },
            false => Self { out, unseen: place.len(), place: Some(place), is_refused: false },
        }
    }

    #[inline]
    fn see(&mut self, part: Range<usize>) {
        if let Some(place) = &self.place {
            self.is_refused |= part.start < place.start || part.end > place.end;
            self.unseen = self.unseen.wrapping_sub(part.len());
        }
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.out.numbers.extend_from_slice(bytes);
    }

    #[inline]
    fn put_length(&mut self, length: usize) {
        self.is_refused |= length > usize::from(u16::MAX);
        self.out.allocations += 1;
        self.put(&(length as u16).to_le_bytes());
    }

    #[inline]
    fn put_text(&mut self, text: &str) {
        self.put_length(text.len());
        if !self.is_refused {
            self.out.text.push_str(text);
        }
    }
}

impl Observer for Packer<'_> {
    // Unoptimized builds would copy it into every type's `Serialize`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn token(&mut self, token: Token<'_>) {
        match token {
            Token::Unsigned(number, width) => self.put(&number.to_le_bytes()[..width]),
            Token::Signed(number, width) => self.put(&number.to_le_bytes()[..width]),
            Token::F32(number) => self.put(&number.to_le_bytes()),
            Token::F64(number) => self.put(&number.to_le_bytes()),
            Token::Char(letter) => self.put(&u32::from(letter).to_le_bytes()),
            Token::Bool(true) | Token::Some => self.put(&[1]),
            Token::Bool(false) | Token::None => self.put(&[0]),
            Token::Text(text) => self.put_text(text),
            Token::Sequence(Some(length)) => self.put_length(length),
            Token::Unit(_)
            | Token::Newtype(_)
            | Token::Tuple(_)
            | Token::Struct(_)
            | Token::End => {}
            _ => self.is_refused = true,
        }
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, _: Role, value: &T) -> Walked {
        self.see(place_of(value));
        self.is_refused = self.is_refused || !pack(self.out, value);
        Ok(())
    }
}
