//! Checks the files of a listing against each other, when their columns are taken by position.

use itertools::Itertools;

use super::Input;
use super::shape::{Content, Shape};
use crate::caller::Caller;
use crate::table::value::same_name;
use crate::table::wanted::Asked;
use crate::trouble::{Fault, Trouble, excerpt};

/// The first row of the first file that has one for a header.
pub(super) struct FirstHeader {
    file: usize,
    line: String,
    pub(super) names: Vec<String>,
}

impl FirstHeader {
    fn of(file: usize, shape: &Shape) -> Option<Self> {
        if let Content::Parquet(table) = &shape.content {
            return Some(Self { file, line: table.names().join(","), names: table.names() });
        }
        let table = shape.table()?;
        let names = table.layout.columns.iter().map(|column| column.name.clone()).collect();
        Some(Self { file, line: table.header.as_ref()?.line.clone(), names })
    }
}

impl Input {
    pub(super) fn check_agrees(
        &self,
        file: usize,
        shape: &Shape,
        caller: &Caller,
    ) -> Result<(), Trouble> {
        if file == 0 || !matches!(self.wanted.asked, Asked::AllByPosition) {
            return Ok(());
        }
        let Some(own) = FirstHeader::of(file, shape) else { return Ok(()) };
        let Some(first) = self.first_header(caller)? else { return Ok(()) };
        let are_same = |own: &[String], first: &[String]| {
            own.len() == first.len() && own.iter().zip(first).all(|(a, b)| same_name(a, b))
        };
        if are_same(&own.names, &first.names) {
            return Ok(());
        }
        let (ours, theirs) = (excerpt(&own.line), excerpt(&first.line));
        let disagreement = |message: String| {
            let mut fault = Fault::new(message);
            fault.other_file = Some(first.file);
            fault
        };
        if matches!(shape.content, Content::Parquet(_)) {
            return Err(Trouble::Table(disagreement(format!(
                "its columns are {ours}, but another file's are {theirs}; \
                 read them into a struct, or name them with `Files::columns`"
            ))));
        }
        let sorted =
            |names: &[String]| names.iter().map(|name| name.to_uppercase()).sorted().collect_vec();
        let advice = if are_same(&sorted(&own.names), &sorted(&first.names)) {
            "the columns are in another order, so name them with `Files::columns`, \
             or set `Files::no_header` if both rows are data"
        } else {
            "set `Files::no_header` if both are data; if both are headers, name the columns with \
             `Files::columns`, or pass over the headers with `Files::skip_rows` and `Files::no_header`"
        };
        let message = format!("the first row is {ours}, but another file's is {theirs}; {advice}");
        Err(Trouble::Record(shape.data_start() - 1, disagreement(message).unskippable()))
    }

    pub(super) fn first_header(&self, caller: &Caller) -> Result<Option<&FirstHeader>, Trouble> {
        // Not `get_or_init`: a task that has lent its slot must not hold up the others.
        for file in 0..self.entries.len() {
            if self.first_header.get().is_some() {
                break;
            }
            match self.find_shape(file, caller) {
                Ok(shape) => {
                    if let Some(header) = FirstHeader::of(file, &shape) {
                        let _ = self.first_header.set(header);
                    }
                }
                Err(trouble @ (Trouble::Stopped | Trouble::Io(_))) => return Err(trouble),
                // That file's own task reports it.
                Err(_) => {}
            }
        }
        Ok(self.first_header.get())
    }
}
