//! The values of one leaf for a batch of rows, with one for each slot, null or not.

/// Only the list that suits the column's meaning is filled.
#[derive(Default)]
pub struct Values {
    pub narrow: Vec<i64>,
    pub wide: Vec<i128>,
    pub floats: Vec<f64>,
    pub texts: Texts,
    pub blobs: Blobs,
}

#[derive(Default)]
pub struct Texts {
    pub all: String,
    /// Where each starts, and then where the last ends.
    pub edges: Vec<usize>,
}

#[derive(Default)]
pub struct Blobs {
    pub all: Vec<u8>,
    pub edges: Vec<usize>,
}

impl Texts {
    #[inline]
    pub fn get(&self, at: usize) -> Option<&str> {
        let &[start, end] = self.edges.get(at..at + 2)? else { return None };
        self.all.get(start..end)
    }

    pub fn push(&mut self, write: impl FnOnce(&mut String)) {
        self.edges.resize(self.edges.len().max(1), 0);
        write(&mut self.all);
        self.edges.push(self.all.len());
    }
}

impl Blobs {
    pub fn get(&self, at: usize) -> &[u8] {
        &self.all[self.edges[at]..self.edges[at + 1]]
    }
}

impl Values {
    #[inline]
    pub fn integer(&self, at: usize) -> i128 {
        self.narrow.get(at).map_or_else(|| self.wide[at], |&number| number.into())
    }

    pub fn clear(&mut self) {
        self.narrow.clear();
        self.wide.clear();
        self.floats.clear();
        self.texts.all.clear();
        self.texts.edges.clear();
        self.blobs.all.clear();
        self.blobs.edges.clear();
    }

    pub fn bytes(&self) -> usize {
        let edges = self.texts.edges.len() + self.blobs.edges.len();
        let words = self.narrow.len() + 2 * self.wide.len() + self.floats.len() + edges;
        8 * words + self.texts.all.len() + self.blobs.all.len()
    }

    /// Moves the values to the slots that are `present`, and fills the others.
    pub fn spread(&mut self, present: &[bool]) {
        spread(&mut self.narrow, present);
        spread(&mut self.wide, present);
        spread(&mut self.floats, present);
        for edges in [&mut self.texts.edges, &mut self.blobs.edges] {
            spread_edges(edges, present);
        }
    }
}

// Each list is left empty if the batch has only nulls. Nothing then looks into it.
fn spread<T: Copy + Default>(values: &mut Vec<T>, present: &[bool]) {
    let mut left = values.len();
    if left > 0 {
        values.resize(present.len(), T::default());
        for (slot, _) in present.iter().enumerate().rev().filter(|(_, is_present)| **is_present) {
            left -= 1;
            values[slot] = values[left];
        }
    }
}

fn spread_edges(edges: &mut Vec<usize>, present: &[bool]) {
    if let Some(mut left) = edges.len().checked_sub(1) {
        edges.resize(present.len() + 1, 0);
        for (slot, &is_present) in present.iter().enumerate().rev() {
            edges[slot + 1] = edges[left];
            left -= usize::from(is_present);
        }
    }
}
