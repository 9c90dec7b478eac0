//! Spreads a serializable record over cells of text, in buffers that are reused, and names them.

use std::fmt::{Display, Write};
use std::ops::Range;

use itertools::Itertools;
use serde::Serialize;
use tindra_store::walk::{Name, Observer, Role, Token, Walked, walk};

#[derive(Default)]
pub struct Flat {
    text: String,
    cells: Vec<Slot>,
    /// The path of each cell in turn.
    paths: Vec<Step>,
    /// The path to the value that is being walked.
    path: Vec<Step>,
    /// Whether the next part is that of a `Some` or a newtype, and so no step further in.
    is_wrapped: bool,
    is_in_some: bool,
    /// Whether some `Option` holds a struct or a tuple that is being walked.
    is_under_some: bool,
    /// Whether the record is a map, whose cells only their names tell apart.
    pub is_map: bool,
    refusal: Option<String>,
}

struct Slot {
    text: Range<usize>,
    path: Range<usize>,
    kind: Kind,
    is_under_some: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Text,
    /// Empty text that must not read back as a null.
    SomeEmpty,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Step {
    Field(Name),
    /// From 1.
    Position(usize),
    Key(Range<usize>),
}

#[derive(Clone, Copy)]
pub struct FlatCell<'a> {
    pub text: &'a str,
    pub kind: Kind,
}

impl Flat {
    pub fn fill(&mut self, record: &impl Serialize) -> Result<(), String> {
        self.text.clear();
        self.cells.clear();
        self.paths.clear();
        self.path.clear();
        self.is_under_some = false;
        (self.is_wrapped, self.is_in_some, self.is_map, self.refusal) = (false, false, false, None);
        walk(self, record).map_err(|refusal| refusal.to_string())?;
        self.refusal.take().map_or(Ok(()), Err)
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn cell(&self, index: usize) -> FlatCell<'_> {
        let slot = &self.cells[index];
        FlatCell { text: &self.text[slot.text.clone()], kind: slot.kind }
    }

    pub fn cells(&self) -> impl Iterator<Item = FlatCell<'_>> + Clone {
        (0..self.len()).map(|index| self.cell(index))
    }

    /// Records that are no maps have the same columns if these are equal.
    pub fn paths(&self) -> &[Step] {
        &self.paths
    }

    /// The keys, if the record is a map.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().filter_map(|step| self.name(step))
    }

    /// Whether any cell has a name of its own.
    pub fn is_named(&self) -> bool {
        self.keys().next().is_some()
    }

    /// Whether some cells are told apart by their order alone.
    pub fn has_unnamed_cells(&self) -> bool {
        self.cells.iter().any(|slot| {
            !matches!(self.paths[slot.path.clone()].last(), Some(Step::Field(_) | Step::Key(_)))
        })
    }

    /// A name for each cell: that of its field, or its whole path where the reader needs that.
    pub fn names(&self) -> Vec<String> {
        let paths = || self.cells.iter().map(|slot| &self.paths[slot.path.clone()]);
        let spell = |path: &[Step]| {
            let spell_step = |step: &Step| match step {
                Step::Position(position) => format!("_{position}"),
                named => self.name(named).unwrap_or_default().to_owned(),
            };
            path.iter().map(spell_step).join(".")
        };
        let places = paths().flat_map(|path| (1..=path.len()).map(move |len| &path[..len]));
        let uses = places
            .dedup()
            .unique_by(|place| spell(place))
            .filter_map(|place| self.name(place.last()?));
        let uses = uses.map(str::to_uppercase).counts();
        let name = |(path, slot): (&[Step], &Slot)| {
            // In a struct, a tuple is found by the start of its columns' names, and an `Option`
            // must not take a column that merely has the name of one of its fields.
            let needs_path = matches!(path.first(), Some(Step::Field(_)))
                && (slot.is_under_some
                    || path.iter().any(|step| matches!(step, Step::Position(_))));
            match path.last().and_then(|step| self.name(step)) {
                Some(own) if uses[&own.to_uppercase()] == 1 && !needs_path => own.to_owned(),
                _ => spell(path),
            }
        };
        paths().zip(&self.cells).map(name).collect()
    }

    fn name(&self, step: &Step) -> Option<&str> {
        match step {
            Step::Field(name) => Some(name),
            Step::Key(text) => Some(&self.text[text.clone()]),
            Step::Position(_) => None,
        }
    }

    #[inline]
    fn push(&mut self, value: impl Display) {
        let start = self.text.len();
        if write!(self.text, "{value}").is_err() {
            self.refuse("a value that cannot be printed");
        }
        let is_some_empty = self.is_in_some && self.text.len() == start;
        self.end_cell(start, if is_some_empty { Kind::SomeEmpty } else { Kind::Text });
    }

    fn push_null(&mut self) {
        if self.is_in_some {
            self.refuse("a `Some` that starts with no value");
        }
        self.end_cell(self.text.len(), Kind::Null);
    }

    #[inline]
    fn end_cell(&mut self, start: usize, kind: Kind) {
        let path = self.paths.len()..self.paths.len() + self.path.len();
        self.paths.extend_from_slice(&self.path);
        self.cells.push(Slot {
            text: start..self.text.len(),
            path,
            kind,
            is_under_some: self.is_under_some,
        });
        self.is_in_some = false;
    }

    fn go_to(&mut self, step: Step) {
        if let Some(last) = self.path.last_mut() {
            *last = step;
        }
    }

    #[cold]
    fn refuse(&mut self, what: &str) {
        let field = self.path.iter().rev().find_map(|step| self.name(step));
        let place = field.map(|field| format!(", in {field:?},")).unwrap_or_default();
        self.refusal.get_or_insert(format!(
            "{what}{place} does not fit in a cell; make it text, or write JSON Lines"
        ));
    }
}

impl Observer for Flat {
    #[inline]
    fn token(&mut self, token: Token<'_>) {
        match token {
            Token::Bool(value) => self.push(value),
            Token::Char(value) => self.push(value),
            Token::Unsigned(value, ..=8) => self.push(value as u64),
            Token::Signed(value, ..=8) => self.push(value as i64),
            Token::Unsigned(value, _) => self.push(value),
            Token::Signed(value, _) => self.push(value),
            Token::F32(value) => self.push(value),
            Token::F64(value) => self.push(value),
            Token::Text(text) => self.push(text),
            Token::UnitVariant(name) => self.push(name),
            Token::Printed(value) => self.push(value),
            Token::None | Token::Unit(_) => self.push_null(),
            // A field that serde leaves out still has its column.
            Token::Omitted(name) => {
                self.go_to(Step::Field(name));
                self.push_null();
            }
            Token::Some => (self.is_wrapped, self.is_in_some) = (true, true),
            Token::Newtype(_) => self.is_wrapped = true,
            Token::Bytes(_) => self.refuse("a string of bytes"),
            Token::Variant(_) => self.refuse("an enum variant with data"),
            Token::Tuple(_) | Token::Struct(_) => {
                self.is_under_some |= self.is_in_some && !self.path.is_empty();
                if self.is_map {
                    self.refuse("a tuple or a struct, in a map or beside a flattened field");
                }
                self.path.push(Step::Position(0));
            }
            // Either may be the whole record. Inside one, it would shift the other columns.
            Token::Sequence(_) | Token::Map(_) => {
                if !self.path.is_empty() || self.is_in_some {
                    self.refuse("a list or a map");
                }
                self.is_map = matches!(token, Token::Map(_));
                self.path.push(Step::Position(0));
            }
            Token::End => {
                if self.path.pop() == Some(Step::Position(0)) {
                    self.refuse("a list, map or struct with nothing in it");
                }
            }
        }
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, role: Role, value: &T) -> Walked {
        if self.refusal.is_some() {
            return Ok(());
        }
        let is_wrapped = std::mem::take(&mut self.is_wrapped);
        match (role, self.path.last_mut()) {
            (Role::Field(name), _) => self.go_to(Step::Field(name)),
            (Role::Inner | Role::Element, Some(Step::Position(position))) if !is_wrapped => {
                *position += 1
            }
            _ => {}
        }
        let was_under_some = self.is_under_some;
        walk(self, value)?;
        self.is_under_some = was_under_some;
        if role == Role::Key
            && let Some(key) = self.cells.pop()
        {
            self.paths.truncate(key.path.start);
            self.go_to(Step::Key(key.text));
        }
        Ok(())
    }
}
