//! Spreads a record over the columns of its layout, or says why it would not read back.

use std::any::type_name;

use serde::Serialize;
use serde::ser::Error as _;
use tindra_store::walk::{Observer, Refusal, Role, Token, Walked, walk};

use super::column::{Column, Omission, Unfit};
use super::layout::{Form, Node};
use super::outline::{JSON_VALUE, Kind};
use crate::trouble::excerpt;

/// `repeats` is the repetition level of the value's first entries.
pub fn shred<T: Serialize + ?Sized>(
    value: &T,
    node: &Node,
    repeats: i16,
    columns: &mut [Column],
) -> Walked {
    let mut shredder =
        Shredder { node, repeats, columns, state: State::Before, parts: 0, unfit: None };
    shredder.whole(value)?;
    shredder.unfit.map_or(Ok(()), |unfit| Err(refusal(shredder.node, unfit)))
}

#[cold]
fn refusal(node: &Node, unfit: Unfit) -> Refusal {
    let place = if node.path.is_empty() {
        "the record".into()
    } else {
        format!("the column {}", excerpt(&node.path))
    };
    Refusal::custom(match unfit {
        Unfit::Shape => {
            format!("{place} has values of different shapes; make them alike, or write JSON Lines")
        }
        Unfit::Value(reason) => format!("in {place}, {reason}"),
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Before,
    InSome,
    /// Its parts are coming.
    Open,
}

struct Shredder<'a> {
    node: &'a Node,
    repeats: i16,
    columns: &'a mut [Column],
    state: State,
    parts: usize,
    unfit: Option<Unfit>,
}

impl<'a> Shredder<'a> {
    fn whole<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        if type_name::<T>().trim_start_matches('&') == JSON_VALUE {
            self.token(Token::Text(&serde_json::to_string(value).map_err(Refusal::custom)?));
            return Ok(());
        }
        walk(self, value)
    }

    /// Gives every leaf below `node` an entry with no value.
    fn end_at(&mut self, node: &Node, defined: i16) {
        self.columns[node.columns.clone()]
            .iter_mut()
            .for_each(|it| it.push_levels(defined, self.repeats));
    }

    fn null(&mut self) -> Result<(), Unfit> {
        if self.state == State::InSome {
            return Err(Unfit::Value(
                "a `Some` of no value would become a null; make it `None`, or use an enum".into(),
            ));
        } else if !self.node.is_optional {
            return Err(Unfit::Value(
                "a map's key is a null, which Parquet forbids; use a list of pairs".into(),
            ));
        }
        self.end_at(self.node, self.node.present - 1);
        Ok(())
    }

    fn value(&mut self, node: &Node, token: Token<'_>) -> Result<(), Unfit> {
        let Form::Leaf(kind) = node.form else { return Err(Unfit::Shape) };
        let column = &mut self.columns[node.columns.start];
        column.push_levels(node.present, self.repeats);
        column.push_value(kind, token)
    }

    /// Writes the variant's name, and nulls for the others. Returns the node for its own contents.
    fn choose(
        &mut self,
        variants: &'a [(String, Node)],
        name: &str,
    ) -> Result<Option<&'a Node>, Unfit> {
        self.value(&variants[0].1, Token::Text(name))?;
        for (_, node) in variants[1..].iter().filter(|(other, _)| other != name) {
            self.end_at(node, node.present - 1);
        }
        Ok(variants[1..].iter().find(|(own, _)| own == name).map(|(_, node)| node))
    }

    /// Fields come in the order of the layout.
    fn next_field(&mut self, name: Option<&str>) -> Option<&'a Node> {
        let Form::Fields(fields) = &self.node.form else { return None };
        let (own, node) = fields.get(self.parts)?;
        self.parts += 1;
        name.is_none_or(|name| name == own).then_some(node)
    }

    fn take(&mut self, token: Token<'_>) -> Result<(), Unfit> {
        let node = self.node;
        match (token, &node.form) {
            (Token::Newtype(_), _) => {}
            (Token::Some, _) => self.state = State::InSome,
            (Token::None, _) | (Token::Unit(_), Form::Leaf(Kind::Unit)) => self.null()?,
            (Token::Tuple(_) | Token::Struct(_), Form::Fields(_))
            | (Token::Sequence(_), Form::List(..))
            | (Token::Map(_), Form::Map(..)) => self.state = State::Open,
            (Token::Omitted(name), _) => {
                let field = self.next_field(Some(name)).ok_or(Unfit::Shape)?;
                self.end_at(field, field.present - 1);
                let omission = &mut self.columns[field.columns.start].omission;
                *omission = Omission::Untried.max(*omission);
            }
            (Token::End, Form::Fields(fields)) if self.parts == fields.len() => {}
            (Token::End, Form::List(..) | Form::Map(..)) if self.parts == 0 => {
                self.end_at(node, node.present)
            }
            (Token::End, Form::List(..) | Form::Map(..)) => {}
            (Token::UnitVariant(name), Form::Variants(variants)) => {
                self.choose(variants, name)?.map_or(Ok(()), |_| Err(Unfit::Shape))?;
            }
            (Token::Variant(name), Form::Variants(variants)) => {
                (self.node, self.state) =
                    (self.choose(variants, name)?.ok_or(Unfit::Shape)?, State::Before);
            }
            _ => self.value(node, token)?,
        }
        Ok(())
    }

    /// Where the next part goes, and its repetition level.
    fn next_part(&mut self, role: Role) -> Option<(&'a Node, i16)> {
        let repeats = |level: i16| if self.parts == 0 { self.repeats } else { level };
        let (part, is_last_of_element) = match (&self.node.form, role) {
            (Form::List(level, element), _) => ((&**element, repeats(*level)), true),
            (Form::Map(level, halves), Role::Key) => ((&halves[0], repeats(*level)), false),
            (Form::Map(level, halves), _) => ((&halves[1], repeats(*level)), true),
            (_, Role::Field(name)) => ((self.next_field(Some(name))?, self.repeats), false),
            _ => ((self.next_field(None)?, self.repeats), false),
        };
        self.parts += usize::from(is_last_of_element);
        Some(part)
    }
}

impl Observer for Shredder<'_> {
    fn token(&mut self, token: Token<'_>) {
        if self.unfit.is_none() {
            self.unfit = self.take(token).err();
        }
    }

    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        match self.state {
            _ if self.unfit.is_some() => Ok(()),
            State::Before | State::InSome => self.whole(value),
            State::Open => match self.next_part(role) {
                Some((node, repeats)) => shred(value, node, repeats, self.columns),
                None => Err(refusal(self.node, Unfit::Shape)),
            },
        }
    }
}
