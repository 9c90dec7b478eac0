//! Warns of a field that no file has. serde gives it a default, so a misspelt name is no error.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;
use memchr::memmem::Finder;

use super::shape::{Content, Shape};
use crate::table::wanted::Field;

/// How many lines of JSON are searched at the start of each piece.
const JSON_LINES_SEARCHED: usize = 1000;

/// What the partitions of one input have seen between them.
#[derive(Default)]
pub struct Sightings(Mutex<SoFar>);

#[derive(Default)]
struct SoFar {
    finished: HashSet<usize>,
    /// `None` until a table has been read.
    unseen: Option<Vec<usize>>,
}

/// What one partition has seen.
pub struct Watch {
    unseen: Vec<Unseen>,
    has_read_a_table: bool,
    json_lines_left: usize,
}

struct Unseen {
    field: usize,
    keys: Vec<Finder<'static>>,
}

impl Watch {
    pub fn new(fields: &[Field]) -> Self {
        let unseen = (0..fields.len()).map(|field| Unseen { field, keys: Vec::new() }).collect();
        Self { unseen, has_read_a_table: false, json_lines_left: 0 }
    }

    pub fn begin_file(&mut self, shape: &Shape, fields: &[Field]) {
        self.json_lines_left = 0;
        match &shape.content {
            Content::Csv(table) if table.layout.has_header => {
                let has = |name| {
                    table.layout.columns.iter().any(|column| column.path.first() == Some(name))
                };
                self.unseen.retain(|unseen| !fields[unseen.field].names.iter().any(has));
                self.has_read_a_table = true;
            }
            Content::Parquet(table) => {
                let names = table.names();
                self.unseen
                    .retain(|unseen| !names.iter().any(|it| it == fields[unseen.field].names[0]));
                self.has_read_a_table = true;
            }
            Content::Csv(_) => self.unseen.clear(),
            Content::JsonLines(lines) => {
                self.unseen.retain(|unseen| !lines.has_folder_for(fields[unseen.field].names[0]));
                for unseen in self.unseen.iter_mut().filter(|unseen| unseen.keys.is_empty()) {
                    let key = |name| Finder::new(&format!("\"{name}\"")).into_owned();
                    unseen.keys.extend(fields[unseen.field].names.iter().map(key));
                }
                self.json_lines_left = JSON_LINES_SEARCHED;
            }
            Content::Lines | Content::Nothing => {}
        }
    }

    #[inline]
    pub fn see_json(&mut self, line: &str) {
        if self.json_lines_left > 0 && !self.unseen.is_empty() {
            self.json_lines_left -= 1;
            self.has_read_a_table = true;
            // An array has all fields, by position.
            let is_object = line.trim_ascii_start().starts_with('{');
            let is_in_line = |key: &Finder<'_>| key.find(line.as_bytes()).is_some();
            self.unseen.retain(|unseen| is_object && !unseen.keys.iter().any(is_in_line));
        }
    }
}

impl Sightings {
    /// Returns the fields that none has seen, the first time that all `partitions` have finished.
    pub fn finish(&self, watch: &Watch, partition: usize, partitions: usize) -> Vec<usize> {
        let mut so_far = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let own = watch.unseen.iter().map(|unseen| unseen.field).collect_vec();
        if watch.has_read_a_table || own.is_empty() {
            so_far.unseen.get_or_insert_with(|| own.clone()).retain(|field| own.contains(field));
        }
        let is_last = so_far.finished.insert(partition) && so_far.finished.len() == partitions;
        so_far.unseen.clone().filter(|_| is_last).unwrap_or_default()
    }
}

pub fn warn(field: &Field, first_file: &str) {
    let names = field.names.iter().map(|name| format!("{name:?}")).join(" or ");
    tracing::warn!(
        "no column named {names} was found in {first_file} or any file listed with it, so that \
         field is `None` or its default; check its spelling"
    );
}
