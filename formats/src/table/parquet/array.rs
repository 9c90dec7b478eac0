//! One node of the schema for a batch of rows, arranged so that any slot can be looked at.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::Arc;

use tindra_store::walk::Name;

use super::damaged;
use super::decoder::{Decoder, Entries};
use super::schema::{Leaf, Levels, Meaning, Node};
use super::values::{Texts, Values};
use crate::options::Notation;
use crate::table::value::same_name;
use crate::trouble::Trouble;

pub struct Array {
    pub meaning: Meaning,
    pub len: usize,
    /// Empty if it has no nulls.
    pub present: Vec<bool>,
    pub values: Values,
    /// In a list or a map, where each slot's elements start, and then where the last one's end.
    edges: Vec<usize>,
    pub children: Vec<Array>,
    pub node: Arc<Node>,
    pub notation: Arc<Notation>,
    /// Whether it may be read as text whatever it holds, and its text as anything.
    pub as_cells: bool,
    /// Whether it is a struct that gives its fields in order, without their names.
    pub is_in_order: Cell<bool>,
    /// The type of its field, once that has refused a null. It is then left out for one, to get its default.
    pub refused_type: OnceCell<String>,
    /// The name that the user's struct has for it, if that is in another letter case.
    pub respelt: OnceCell<Option<Name>>,
    /// Its values as text, once a type has asked to borrow that.
    pub rendered: OnceCell<Texts>,
    decoder: Option<Decoder>,
    /// Takes over at its next batch. If all columns freed their pages at once, the allocator would
    /// give that memory back to the system, only to ask for it again.
    next_decoder: Option<Decoder>,
}

impl Array {
    pub fn new(node: &Arc<Node>, notation: &Arc<Notation>) -> Self {
        let mut children: Vec<_> = node.children.iter().map(|it| Self::new(it, notation)).collect();
        // Many maps can only have text for keys.
        if node.meaning == Meaning::Map {
            children[0].as_cells = true;
        }
        Self {
            meaning: node.meaning,
            len: 0,
            present: Vec::new(),
            values: Values::default(),
            edges: Vec::new(),
            children,
            node: Arc::clone(node),
            notation: Arc::clone(notation),
            as_cells: false,
            is_in_order: node.is_in_order.into(),
            refused_type: OnceCell::new(),
            respelt: OnceCell::new(),
            rendered: OnceCell::new(),
            decoder: None,
            next_decoder: None,
        }
    }

    #[inline(always)]
    pub fn is_null(&self, at: usize) -> bool {
        self.present.get(at) == Some(&false)
    }

    /// Its name, as its struct is given it.
    #[inline]
    pub fn key(&self) -> &str {
        self.respelt.get().copied().flatten().unwrap_or(&self.node.name)
    }

    /// Matches its children to the `fields` of a struct. Inside a list or a map, only this tells what those are.
    pub fn match_fields(&self, fields: &[Name]) {
        if self.children.first().is_some_and(|first| first.respelt.get().is_none()) {
            let is_free = |field: &&Name| self.children.iter().all(|child| child.key() != **field);
            for child in &self.children {
                let alike =
                    fields.iter().filter(is_free).find(|field| same_name(field, &child.node.name));
                child.respelt.get_or_init(|| {
                    alike.copied().filter(|_| !fields.contains(&&*child.node.name))
                });
            }
        }
    }

    pub fn elements(&self, at: usize) -> Range<usize> {
        self.edges[at]..self.edges[at + 1]
    }

    /// Gives each leaf another decoder, in the order of [`Node::leaves`].
    pub fn set_decoders(
        &mut self,
        next: &mut impl FnMut(&Leaf) -> Result<Option<Decoder>, Trouble>,
    ) -> Result<(), Trouble> {
        if let Some(leaf) = &self.node.leaf {
            self.next_decoder = next(leaf)?;
        }
        self.children.iter_mut().try_for_each(|child| child.set_decoders(next))
    }

    /// Decodes the next `rows`, and returns the memory that they take.
    pub fn fill(&mut self, rows: usize) -> Result<usize, Trouble> {
        self.values.clear();
        self.rendered.take();
        if self.next_decoder.is_some() {
            self.decoder = self.next_decoder.take();
        }
        let decoded = self.decoder.as_mut().map(|it| it.read(rows, self.meaning, &mut self.values));
        let decoded = decoded.transpose()?;
        let mut bytes = 0;
        for child in &mut self.children {
            bytes += child.fill(rows)?;
        }
        let (mut present, mut edges) =
            (std::mem::take(&mut self.present), std::mem::take(&mut self.edges));
        present.clear();
        edges.clear();
        let (levels, has_elements) =
            (self.node.levels, matches!(self.meaning, Meaning::List | Meaning::Map));
        let mut len = rows;
        if let Some(entries) = self.entries() {
            len = find_slots(levels, entries, &mut present).unwrap_or(rows);
            bytes += 4 * entries.definitions.len();
            if has_elements {
                find_edges(levels, entries, &mut edges);
            }
        }
        let in_children = edges.last().copied().unwrap_or(len);
        let nulls = present.iter().filter(|is_present| !**is_present).count();
        if self.children.iter().any(|child| child.len != in_children)
            || decoded.is_some_and(|values| values != len - nulls)
        {
            return Err(damaged("the levels of its columns disagree"));
        }
        if nulls > 0 {
            self.values.spread(&present);
        }
        if self.meaning == Meaning::Nothing
            || (self.meaning == Meaning::Folder && self.node.folder_value.is_none())
        {
            present = vec![false; len];
        }
        (self.len, self.present, self.edges) = (len, present, edges);
        Ok(bytes + self.values.bytes() + 8 * self.edges.len())
    }

    /// Those of any leaf below it tell its slots.
    fn entries(&self) -> Option<&Entries> {
        let own = self.decoder.as_ref().map(|decoder| &decoder.entries);
        own.or_else(|| self.children.iter().find_map(Self::entries))
    }
}

/// Notes which slots are present, unless all are. Returns their number, unless each row has one.
fn find_slots(levels: Levels, entries: &Entries, present: &mut Vec<bool>) -> Option<usize> {
    let Entries { definitions, repetitions, .. } = entries;
    if repetitions.is_empty() {
        if definitions.iter().copied().min().is_some_and(|least| least < levels.present) {
            present.extend(definitions.iter().map(|&defined| defined >= levels.present));
        }
        return None;
    }
    let slots = definitions
        .iter()
        .zip(repetitions)
        .filter(|(defined, repeats)| levels.has_slot(**defined, **repeats));
    present.extend(slots.map(|(&defined, _)| defined >= levels.present));
    Some(present.len())
}

fn find_edges(levels: Levels, entries: &Entries, edges: &mut Vec<usize>) {
    let (inner, mut elements) = (levels.repeated(), 0);
    for (&defined, &repeats) in entries.definitions.iter().zip(&entries.repetitions) {
        if levels.has_slot(defined, repeats) {
            edges.push(elements);
        }
        elements += usize::from(inner.has_slot(defined, repeats));
    }
    edges.push(elements);
}
