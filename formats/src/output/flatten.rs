//! Spreads a serializable record over named cells of text, in buffers that are reused.

use std::fmt::{Display, Write};
use std::ops::Range;

use serde::de::value::Error;
use serde::ser::{self, Error as _, Impossible, Serialize, Serializer};

#[derive(Default)]
pub struct Flat {
    text: String,
    /// The name and the text of each cell.
    cells: Vec<(Range<usize>, Range<usize>)>,
    /// The name that the next cell takes.
    name: Range<usize>,
    is_inside: bool,
    /// Whether the record is a map, whose cells only their names tell apart.
    pub is_map: bool,
}

impl Flat {
    pub fn fill(&mut self, record: &impl Serialize) -> Result<(), String> {
        self.text.clear();
        self.cells.clear();
        (self.name, self.is_inside, self.is_map) = (0..0, false, false);
        record.serialize(self).map_err(|error| error.to_string())
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|(name, _)| &self.text[name.clone()])
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|(_, cell)| &self.text[cell.clone()])
    }

    fn push(&mut self, value: impl Display) -> Result<(), Error> {
        let start = self.text.len();
        write!(self.text, "{value}").map_err(Error::custom)?;
        self.cells.push((std::mem::take(&mut self.name), start..self.text.len()));
        Ok(())
    }

    fn enter(&mut self) -> Result<&mut Self, Error> {
        self.is_inside = true;
        Ok(self)
    }

    /// A list or a map may be the whole record. Inside one, it would shift the other columns.
    fn enter_collection(&mut self) -> Result<&mut Self, Error> {
        if self.is_inside { unfit("a list or a map") } else { self.enter() }
    }
}

fn unfit<T>(what: &str) -> Result<T, Error> {
    Err(Error::custom(format!("{what} does not fit in a cell; make it text, or write JSON Lines")))
}

macro_rules! serialize_as_text {
    ($($method:ident $type:ty)*) => {$(
        fn $method(self, value: $type) -> Result<(), Error> {
            self.push(value)
        }
    )*};
}

impl Serializer for &mut Flat {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeStructVariant = Impossible<(), Error>;

    serialize_as_text! {
        serialize_i8 i8 serialize_i16 i16 serialize_i32 i32 serialize_i64 i64 serialize_i128 i128
        serialize_u8 u8 serialize_u16 u16 serialize_u32 u32 serialize_u64 u64 serialize_u128 u128
        serialize_f32 f32 serialize_f64 f64 serialize_bool bool serialize_char char
    }

    fn serialize_str(self, text: &str) -> Result<(), Error> {
        self.push(text)
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.push(value)
    }

    fn serialize_bytes(self, _: &[u8]) -> Result<(), Error> {
        unfit("a string of bytes")
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.push("")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.push("")
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.push("")
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), Error> {
        self.push(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: &T,
    ) -> Result<(), Error> {
        unfit("an enum variant with data")
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Impossible<(), Error>, Error> {
        unfit("an enum variant with data")
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: usize,
    ) -> Result<Impossible<(), Error>, Error> {
        unfit("an enum variant with data")
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.enter_collection()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        self.is_map = true;
        self.enter_collection()
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.enter()
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        self.enter()
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        self.enter()
    }
}

macro_rules! serialize_in_order {
    ($($compound:ident $method:ident)*) => {$(
        impl ser::$compound for &mut Flat {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                value.serialize(&mut **self)
            }

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

serialize_in_order! {
    SerializeSeq serialize_element SerializeTuple serialize_element SerializeTupleStruct serialize_field
}

impl ser::SerializeMap for &mut Flat {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        let before = self.cells.len();
        key.serialize(&mut **self)?;
        match self.cells.pop() {
            Some((_, name)) if self.cells.len() == before => self.name = name,
            _ => return unfit("a key of several values"),
        }
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(&mut **self)
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}

impl ser::SerializeStruct for &mut Flat {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.name = self.text.len()..self.text.len() + name.len();
        self.text.push_str(name);
        value.serialize(&mut **self)
    }

    /// A field that serde leaves out still has its column.
    fn skip_field(&mut self, name: &'static str) -> Result<(), Error> {
        self.serialize_field(name, &())
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}
