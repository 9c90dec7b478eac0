//! Writes the self-describing encoding. What follows a tag is in the compact one.

use serde::Serialize;

use super::tag;
use crate::codec::compact;
use crate::walk::{Observer, Role, Token, Walked, walk, walk_elements, walk_entries};

/// Appends `value` to `out`, with no more than `most_elements` of each collection.
pub(crate) fn write<T: Serialize>(value: &T, most_elements: usize, out: &mut Vec<u8>) -> Walked {
    walk(&mut Writer { out, most_elements }, value)
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    most_elements: usize,
}

impl Writer<'_> {
    fn put(&mut self, tag: u8, contents: impl Serialize) {
        self.out.push(tag);
        compact::write(&contents, self.out).expect("numbers and text can be written");
    }
}

impl Observer for Writer<'_> {
    fn token(&mut self, token: Token<'_>) {
        match token {
            Token::Bool(value) => self.put(if value { tag::TRUE } else { tag::FALSE }, ()),
            Token::Char(value) => self.put(tag::CHAR, value),
            Token::Unsigned(number, _) => self.put(tag::UNSIGNED, number),
            Token::Signed(number, _) => self.put(tag::SIGNED, number),
            Token::F32(number) => self.put(tag::F32, number),
            Token::F64(number) => self.put(tag::F64, number),
            Token::Text(text) | Token::UnitVariant(text) => self.put(tag::TEXT, text),
            Token::Printed(value) => self.put(tag::TEXT, value.to_string()),
            Token::Bytes(bytes) => {
                self.put(tag::BYTES, bytes.len());
                self.out.extend_from_slice(bytes);
            }
            Token::None => self.put(tag::NONE, ()),
            Token::Unit(_) => self.put(tag::UNIT, ()),
            Token::Omitted(_) => {}
            Token::Some => self.put(tag::SOME, ()),
            Token::Newtype(_) => self.put(tag::NEWTYPE, ()),
            Token::Variant(name) => self.put(tag::VARIANT, (tag::TEXT, name)),
            Token::Tuple(_) => self.put(tag::SEQUENCE, 0_usize),
            Token::Struct(_) => self.put(tag::MAP, 0_usize),
            Token::Sequence(length) => self.put(tag::SEQUENCE, length.unwrap_or(0)),
            Token::Map(length) => self.put(tag::MAP, length.unwrap_or(0)),
            Token::End => self.put(tag::END, ()),
        }
    }

    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        if let Role::Field(name) = role {
            self.token(Token::Text(name));
        }
        walk(self, value)
    }

    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        walk_elements(self, elements.into_iter().take(self.most_elements))
    }

    fn map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        &mut self,
        map: I,
    ) -> Walked {
        walk_entries(self, map.into_iter().take(self.most_elements))
    }
}
