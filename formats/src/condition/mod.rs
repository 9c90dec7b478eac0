//! A condition on a column, as data, and the test that it becomes for a column of some type.

mod cells;
mod spans;

use std::any::type_name;
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use tindra_store::walk::{Observer, Role, Token, Walked, walk};

pub(crate) use self::cells::{CellTest, FolderTests, beside_folders};
pub(crate) use self::spans::Spans;
use crate::table::value::known::Known;
use crate::trouble::{Fault, excerpt};

/// Met by a value in any of the spans. Queued jobs hold this by the names of its fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    pub column: String,
    /// They do not overlap, unless they are the same.
    pub spans: Vec<Span<Operand>>,
    pub takes_null: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span<K> {
    pub low: Bound<K>,
    pub high: Bound<K>,
}

/// A value to compare with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operand {
    pub(crate) kind: OperandKind,
    pub(crate) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum OperandKind {
    Bool,
    Number,
    Text,
    Moment(Known),
    /// No single value. Its text is the name of its type.
    Unfit,
}

impl Operand {
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        let mut finder = Finder::default();
        let found = finder.part(Role::Inner, value).ok().and(finder.found);
        let unfit = || Self { kind: OperandKind::Unfit, text: type_name::<T>().into() };
        found.filter(|_| !finder.is_unfit).unwrap_or_else(unfit)
    }
}

#[derive(Default)]
struct Finder {
    known: Option<Known>,
    found: Option<Operand>,
    is_unfit: bool,
}

impl Observer for Finder {
    fn token(&mut self, token: Token<'_>) {
        let of_text = match self.known {
            None => OperandKind::Text,
            Some(Known::Decimal) => OperandKind::Number,
            Some(known) => OperandKind::Moment(known),
        };
        let (kind, text) = match token {
            Token::Bool(value) => (OperandKind::Bool, value.to_string()),
            Token::Unsigned(number, _) => (OperandKind::Number, number.to_string()),
            Token::Signed(number, _) => (OperandKind::Number, number.to_string()),
            Token::F32(number) if !number.is_nan() => (OperandKind::Number, number.to_string()),
            Token::F64(number) if !number.is_nan() => (OperandKind::Number, number.to_string()),
            Token::Char(letter) => (OperandKind::Text, letter.into()),
            Token::Text(text) | Token::UnitVariant(text) => (of_text, text.into()),
            Token::Printed(text) => (of_text, text.to_string()),
            Token::Newtype(_) | Token::Some => return,
            _ => return self.is_unfit = true,
        };
        self.found = Some(Operand { kind, text });
    }

    fn part<T: Serialize + ?Sized>(&mut self, _: Role, value: &T) -> Walked {
        self.known = self.known.or_else(Known::of::<T>);
        walk(self, value)
    }
}

impl Condition {
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Operand> {
        let bounds = self.spans.iter().flat_map(|span| [&span.low, &span.high]);
        bounds.filter_map(|bound| match bound {
            Bound::Included(operand) | Bound::Excluded(operand) => Some(operand),
            Bound::Unbounded => None,
        })
    }

    /// Says what is wrong with it, whatever the files hold.
    pub fn check(&self) -> Result<(), String> {
        match self.operands().find(|operand| operand.kind == OperandKind::Unfit) {
            None => Ok(()),
            Some(Operand { text, .. }) => Err(format!(
                "the condition on {} has a {text} that nothing can be compared with; give a number, \
                 a text, a `bool`, a date or a time, or use `Condition::is_null`",
                excerpt(&self.column)
            )),
        }
    }

    /// Its spans, with each operand as `key` makes it. A refusal says that the column `holds` something else.
    pub(crate) fn keyed<K: PartialOrd>(
        &self,
        holds: &str,
        key: impl Fn(&Operand) -> Option<K>,
    ) -> Result<Spans<K>, Box<Fault>> {
        let key = |operand: &Operand| {
            key(operand).ok_or_else(|| {
                let message = format!(
                    "it holds {holds}, which cannot be compared with {}; \
                     give the `Condition` a value of that type",
                    excerpt(&operand.text)
                );
                Fault::new(message).in_column(excerpt(&self.column)).unskippable()
            })
        };
        let bound = |bound: &Bound<Operand>| match bound {
            Bound::Included(operand) => key(operand).map(Bound::Included),
            Bound::Excluded(operand) => key(operand).map(Bound::Excluded),
            Bound::Unbounded => Ok(Bound::Unbounded),
        };
        let span = |Span { low, high }: &_| Ok(Span { low: bound(low)?, high: bound(high)? });
        self.spans.iter().map(span).collect::<Result<_, _>>().map(Spans::new)
    }
}
