//! What a record type holds, found from made-up values of it. So every part of an output has the same
//! columns, whichever of them its own records fill.

use std::any::type_name;
use std::collections::HashMap;
use std::mem::take;

use serde::Serialize;
use tindra_store::walk::{Name, Observer, Role, Token, Walked, walk};

use crate::table::value::known::{Known, fixed_scale};

pub const JSON_VALUE: &str = "serde_json::value::Value";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    /// With its width in bytes.
    Signed(usize),
    Unsigned(usize),
    F32,
    F64,
    Text,
    Bytes,
    Json,
    Known(Known),
    /// With its scale.
    Fixed(u32),
    Unit,
}

#[derive(Clone, Default)]
pub enum Outline {
    /// No value has shown it.
    #[default]
    Unseen,
    Leaf(Kind),
    Optional(Box<Outline>),
    Struct(Vec<(String, Outline)>),
    Tuple(Vec<Outline>),
    List(Box<Outline>),
    /// Of its keys and of its values.
    Map(Box<[Outline; 2]>),
    /// With the name of its type.
    Enum(Name),
}

/// By type, the variants that hold something. One field's values may not have shown them all.
pub type Enums = HashMap<Name, Vec<(String, Outline)>>;

impl Outline {
    /// Adds what `value` shows.
    pub fn add<T: Serialize + ?Sized>(&mut self, value: &T, enums: &mut Enums) -> Walked {
        self.add_as(value, None, enums)
    }

    fn add_as<T: Serialize + ?Sized>(
        &mut self,
        value: &T,
        text: Option<Kind>,
        enums: &mut Enums,
    ) -> Walked {
        let name = type_name::<T>().trim_start_matches('&');
        if name == JSON_VALUE {
            *self = Self::Leaf(Kind::Json);
            return Ok(());
        }
        let text = text.or(Known::of::<T>().map(Kind::Known));
        let mut surveyor = Surveyor {
            outline: take(self),
            enums,
            name,
            text,
            variant: None,
            is_open: false,
            parts: 0,
        };
        walk(&mut surveyor, value)?;
        *self = surveyor.finish();
        Ok(())
    }
}

/// Looks at one value.
struct Surveyor<'a> {
    /// Inside a variant, that of its contents.
    outline: Outline,
    enums: &'a mut Enums,
    name: Name,
    /// What text stands for here, if not itself.
    text: Option<Kind>,
    variant: Option<Name>,
    /// Whether what follows are its parts.
    is_open: bool,
    parts: usize,
}

fn named<'a>(fields: &'a mut Vec<(String, Outline)>, name: &str) -> &'a mut Outline {
    let position = fields.iter().position(|(own, _)| own == name).unwrap_or_else(|| {
        fields.push((name.to_owned(), Outline::Unseen));
        fields.len() - 1
    });
    &mut fields[position].1
}

impl Surveyor<'_> {
    fn finish(self) -> Outline {
        let Some(variant) = self.variant else { return self.outline };
        *named(self.enums.entry(self.name).or_default(), variant) = self.outline;
        Outline::Enum(self.name)
    }
}

impl Observer for Surveyor<'_> {
    fn token(&mut self, token: Token<'_>) {
        let shown = match token {
            Token::Bool(_) => Outline::Leaf(Kind::Bool),
            Token::Signed(_, width) => Outline::Leaf(Kind::Signed(width)),
            Token::Unsigned(_, width) => Outline::Leaf(Kind::Unsigned(width)),
            Token::F32(_) => Outline::Leaf(Kind::F32),
            Token::F64(_) => Outline::Leaf(Kind::F64),
            Token::Char(_) | Token::Text(_) | Token::Printed(_) => {
                Outline::Leaf(self.text.unwrap_or(Kind::Text))
            }
            Token::Bytes(_) => Outline::Leaf(Kind::Bytes),
            Token::Unit(_) => Outline::Leaf(Kind::Unit),
            Token::None | Token::Some => Outline::Optional(Box::default()),
            Token::UnitVariant(_) => Outline::Enum(self.name),
            Token::Variant(variant) => {
                self.outline = take(named(self.enums.entry(self.name).or_default(), variant));
                return self.variant = Some(variant);
            }
            Token::Newtype(name) => {
                return self.text = fixed_scale(name).map(Kind::Fixed).or(self.text);
            }
            Token::Tuple(_) => Outline::Tuple(Vec::new()),
            Token::Struct(_) => Outline::Struct(Vec::new()),
            Token::Sequence(_) => Outline::List(Box::default()),
            Token::Map(_) => Outline::Map(Box::default()),
            Token::Omitted(field) => {
                if let Outline::Struct(fields) = &mut self.outline {
                    named(fields, field);
                }
                return;
            }
            Token::End => return,
        };
        if matches!(self.outline, Outline::Unseen) {
            self.outline = shown;
        }
        self.is_open = matches!(
            token,
            Token::Some | Token::Tuple(_) | Token::Struct(_) | Token::Sequence(_) | Token::Map(_)
        );
    }

    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        let part = match (&mut self.outline, role) {
            // What a newtype or a variant wraps takes its place.
            (outline, _) if !self.is_open => return outline.add_as(value, self.text, self.enums),
            (Outline::Optional(inner) | Outline::List(inner), _) => inner,
            (Outline::Map(halves), _) => &mut halves[usize::from(role == Role::Value)],
            (Outline::Struct(fields), Role::Field(name)) => named(fields, name),
            (Outline::Tuple(parts), _) => {
                self.parts += 1;
                parts.resize(parts.len().max(self.parts), Outline::Unseen);
                &mut parts[self.parts - 1]
            }
            // Its records will be refused, since they differ in shape.
            _ => return Ok(()),
        };
        part.add(value, self.enums)
    }
}
