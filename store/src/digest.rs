//! Names for content, which are the same in every process and every release.

use std::any::type_name;
use std::cell::Cell;
use std::{fmt, io, mem};

use serde::{Deserialize, Serialize};

use crate::walk::{Observer, Refusal, Role, Token, Walked, walk, walk_elements, walk_entries};

/// Collections whose order means nothing, and differs from one process to the next.
const UNORDERED: [&str; 4] = [
    "std::collections::hash::map::HashMap<",
    "std::collections::hash::set::HashSet<",
    "hashbrown::map::HashMap<",
    "hashbrown::set::HashSet<",
];

thread_local! {
    static TABLES: Cell<Tables> = const { Cell::new(Tables { open: 0, with_several_entries: 0 }) };
}

/// The hash tables that [`Digest::of_value`] meets on this thread.
#[derive(Clone, Copy)]
pub struct Tables {
    /// How many it is within just now.
    pub open: u32,
    /// How many it has met, ever, that have an order.
    pub with_several_entries: u64,
}

impl Tables {
    /// As they stand.
    pub fn now() -> Self {
        TABLES.get()
    }

    fn change(change: impl FnOnce(&mut Self)) {
        let mut tables = Self::now();
        change(&mut tables);
        TABLES.set(tables);
    }
}

/// 128 bits of BLAKE3, so that no tenant can make up an input that has another's name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// The digest of plain data of the engine's own, in its compact encoding.
    pub fn of(data: &impl Serialize) -> Self {
        Self::of_bytes(&crate::codec::encode_message(data))
    }

    /// The digest of some bytes.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::cut(&blake3::hash(bytes))
    }

    /// The digest of all that can be read.
    pub fn of_stream(stream: impl io::Read) -> io::Result<Self> {
        Ok(Self::cut(&blake3::Hasher::new().update_reader(stream)?.finalize()))
    }

    /// The digest of any value: its contents and the names of its fields and variants, but not those
    /// of its types or the order of its hash tables. A queued job is stored with one, so it is fixed.
    pub fn of_value(value: &(impl Serialize + ?Sized)) -> Result<Self, Refusal> {
        let mut digester = Digester::default();
        walk(&mut digester, value).map(|()| digester.finish())
    }

    fn cut(hash: &blake3::Hash) -> Self {
        Self(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

/// 32 hexadecimal digits.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Most values are small, and are hashed in one go.
#[derive(Default)]
struct Digester {
    pending: Vec<u8>,
    hasher: Option<Box<blake3::Hasher>>,
}

impl Digester {
    const PENDING_BYTES: usize = 16 << 10;

    fn put(&mut self, tag: u8, bytes: &[u8]) {
        self.pending.push(tag);
        self.pending.extend((bytes.len() as u64).to_le_bytes());
        if self.pending.len() + bytes.len() < Self::PENDING_BYTES {
            return self.pending.extend_from_slice(bytes);
        }
        self.hasher.get_or_insert_default().update(&mem::take(&mut self.pending)).update(bytes);
    }

    fn put_unordered(&mut self, parts: impl Iterator<Item: Serialize>) -> Walked {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                Tables::change(|tables| tables.open -= 1);
            }
        }
        Tables::change(|tables| tables.open += 1);
        let _leave = Leave;
        let mut digests = parts
            .map(|part| Ok(Digest::of_value(&part)?.0))
            .collect::<Result<Vec<_>, Refusal>>()?;
        Tables::change(|tables| tables.with_several_entries += u64::from(digests.len() > 1));
        digests.sort_unstable();
        self.put(b'u', digests.as_flattened());
        Ok(())
    }

    fn finish(self) -> Digest {
        match self.hasher {
            Some(mut hasher) => Digest::cut(&hasher.update(&self.pending).finalize()),
            None => Digest::of_bytes(&self.pending),
        }
    }
}

fn is_unordered<C>() -> bool {
    let name = type_name::<C>().trim_start_matches('&');
    UNORDERED.iter().any(|collection| name.starts_with(collection))
}

impl Observer for Digester {
    fn token(&mut self, token: Token<'_>) {
        match token {
            Token::Bool(value) => self.put(b'b', &[value.into()]),
            Token::Char(value) => self.put(b'c', &u32::from(value).to_le_bytes()),
            Token::Unsigned(number, _) => self.put(b'+', &number.to_le_bytes()),
            Token::Signed(number, _) => self.put(b'-', &number.to_le_bytes()),
            Token::F32(number) => self.put(b'f', &number.to_le_bytes()),
            Token::F64(number) => self.put(b'f', &number.to_le_bytes()),
            Token::Text(text) => self.put(b't', text.as_bytes()),
            Token::Printed(value) => self.put(b't', value.to_string().as_bytes()),
            Token::Bytes(bytes) => self.put(b'y', bytes),
            Token::None => self.put(b'n', &[]),
            Token::Some => self.put(b's', &[]),
            Token::Unit(_) => self.put(b'0', &[]),
            Token::UnitVariant(name) => self.put(b'V', name.as_bytes()),
            Token::Variant(name) => self.put(b'v', name.as_bytes()),
            Token::Tuple(_) | Token::Sequence(_) => self.put(b'[', &[]),
            Token::Struct(_) | Token::Map(_) => self.put(b'{', &[]),
            Token::End => self.put(b'.', &[]),
            Token::Newtype(_) | Token::Omitted(_) => {}
        }
    }

    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        if let Role::Field(name) = role {
            self.put(b':', name.as_bytes());
        }
        walk(self, value)
    }

    fn sequence<I: IntoIterator<Item: Serialize>>(&mut self, elements: I) -> Walked {
        match is_unordered::<I>() {
            true => self.put_unordered(elements.into_iter()),
            false => walk_elements(self, elements.into_iter()),
        }
    }

    fn map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        &mut self,
        map: I,
    ) -> Walked {
        match is_unordered::<I>() {
            true => self.put_unordered(map.into_iter()),
            false => walk_entries(self, map.into_iter()),
        }
    }
}
