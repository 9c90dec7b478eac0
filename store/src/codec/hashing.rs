//! Hashes the steps of a serde walk.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::Serialize;

use crate::walk::{Name, Observer, Refusal, Role, Token, Walked, walk};

#[inline]
pub(super) fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(state.rotate_left(23))
}

#[inline]
pub(super) fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    FixedState::default().hash_one(bytes.as_ref())
}

/// Adds `token` to a hash. `of_name` hashes the names of types and variants.
#[inline(always)]
pub(super) fn mix_token(state: u64, token: Token<'_>, of_name: impl Fn(Name) -> u64) -> u64 {
    let wide = |number: u128| number as u64 ^ mix(0, (number >> 64) as u64);
    let (kind, word) = match token {
        Token::Unsigned(number, width) => (32 + width as u64, wide(number)),
        Token::Signed(number, width) => (64 + width as u64, wide(number as u128)),
        Token::Bool(value) => (1, value.into()),
        Token::Char(value) => (2, value.into()),
        Token::F32(number) => (3, number.to_bits().into()),
        Token::F64(number) => (4, number.to_bits()),
        Token::Text(text) => (5, digest(text)),
        Token::Printed(value) => (5, digest(value.to_string())),
        Token::Bytes(bytes) => (6, digest(bytes)),
        Token::None => (7, 0),
        Token::Unit(name) => (8, of_name(name)),
        Token::UnitVariant(name) => (9, of_name(name)),
        Token::Omitted(name) => (10, of_name(name)),
        Token::Some => (11, 0),
        Token::Newtype(name) => (12, of_name(name)),
        Token::Variant(name) => (13, of_name(name)),
        Token::Tuple(name) => (14, of_name(name)),
        Token::Struct(name) => (15, of_name(name)),
        Token::Sequence(_) => (16, 0),
        Token::Map(_) => (17, 0),
        Token::End => (18, 0),
    };
    mix(state.wrapping_add(mix(0, kind)), word)
}

/// A quick hash of a whole walk. If two agree the walks are the same, but equal values can differ in
/// it: by the order of a hash table, or by where a name lies in the program.
pub(super) struct InOrder(u64);

impl InOrder {
    #[inline]
    pub(super) fn of<T: Serialize>(value: &T) -> Result<u64, Refusal> {
        let mut hash = Self(0);
        walk(&mut hash, value).map(|()| hash.0)
    }
}

#[inline]
fn place_of(name: Name) -> u64 {
    (name.as_ptr().addr() as u64) ^ (name.len() as u64).rotate_right(16)
}

impl Observer for InOrder {
    #[inline(always)]
    fn token(&mut self, token: Token<'_>) {
        self.0 = mix_token(self.0, token, place_of);
    }

    #[inline(always)]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        if let Role::Field(name) = role {
            self.0 = self.0.wrapping_add(place_of(name));
        }
        walk(self, value)
    }
}
