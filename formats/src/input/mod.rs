//! From listed files to records, one partition at a time.
//!
//! A piece of a file owns the records that follow the record ends inside it, and the first piece
//! also owns the first record. So each record is read once, wherever the cuts fall.

mod agreement;
mod blame;
mod identity;
pub mod layout;
pub mod parser;
pub mod reader;
pub mod shape;
pub mod survey;
mod unmatched;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use serde::de::{DeserializeOwned, IgnoredAny};
use tindra_lineage::Failure;

use self::agreement::FirstHeader;
use self::layout::{Division, Share, WHOLE};
use self::shape::{Content, Format, Shape};
use self::survey::Cut;
use self::unmatched::Sightings;
use crate::caller::{Caller, plain_thread};
use crate::condition::FolderTests;
use crate::folders::Folder;
use crate::options::Options;
use crate::source::Entry;
use crate::table::value::{Buffering, Cell, Column, Kinds, Layout};
use crate::table::wanted::{Wanted, folder_named};
use crate::text::Text;
use crate::trouble::{Fault, Trouble};

/// How many JSON objects are looked at to tell whether a file has a column.
const JSON_GLANCE: usize = 1000;

/// Files, divided among partitions.
pub struct Input {
    entries: Arc<[Entry]>,
    /// Where each is in the listing. Empty if that has no others.
    positions: Vec<usize>,
    options: Options,
    format: Format,
    wanted: Wanted,
    shares: Vec<Share>,
    /// Kept for the files that several partitions share.
    shapes: Vec<OnceLock<Arc<Shape>>>,
    first_header: OnceLock<FirstHeader>,
    unmatched: Sightings,
}

pub struct FileTrouble {
    file: usize,
    trouble: Trouble,
}

impl Input {
    pub fn new(
        entries: Arc<[Entry]>,
        options: Options,
        format: Format,
        wanted: Wanted,
        division: Division,
    ) -> Self {
        let (entries, positions) = without_ruled_out(entries, &options);
        Self {
            positions,
            shares: layout::divide(&entries, options.split_size, division),
            shapes: entries.iter().map(|_| OnceLock::new()).collect(),
            entries,
            options,
            format,
            wanted,
            first_header: OnceLock::new(),
            unmatched: Sightings::default(),
        }
    }

    /// Whether any file with records has all the columns that are named.
    pub fn any_has_columns(entries: Arc<[Entry]>, options: Options) -> Result<bool, Failure> {
        let wanted = Wanted::of::<IgnoredAny>(&options.columns);
        let input = Self::new(entries, options, Format::ByName, wanted, Division::ForCores(1));
        let Self { entries, options, format, wanted, .. } = &input;
        let caller = plain_thread();
        for (file, entry) in entries.iter().enumerate() {
            match Shape::find(entry, options, *format, wanted, JSON_GLANCE, &caller) {
                Ok(Shape { content: Content::Nothing, .. }) | Err(Trouble::NoColumn(_)) => {}
                Ok(_) => return Ok(true),
                Err(trouble) => return Err(input.blame(FileTrouble { file, trouble }, &caller)),
            }
        }
        Ok(false)
    }

    pub fn partitions(&self) -> usize {
        self.shares.len()
    }

    fn listed_at(&self, file: usize) -> usize {
        self.positions.get(file).copied().unwrap_or(file)
    }

    fn find_shape(&self, file: usize, caller: &Caller) -> Result<Shape, Trouble> {
        Shape::find(
            &self.entries[file],
            &self.options,
            self.format,
            &self.wanted,
            usize::MAX,
            caller,
        )
    }

    fn shape(&self, file: usize, is_shared: bool, caller: &Caller) -> Result<Arc<Shape>, Trouble> {
        // Not `get_or_init`: a task that has lent its slot must not hold up the others.
        if let Some(shape) = self.shapes[file].get() {
            return Ok(shape.clone());
        }
        let shape = Arc::new(self.find_shape(file, caller)?);
        self.check_agrees(file, &shape, caller)?;
        if is_shared {
            let _ = self.shapes[file].set(shape.clone());
        }
        Ok(shape)
    }

    fn text<'a>(&'a self, file: usize, shape: &Shape, caller: &'a Caller) -> Text<'a> {
        Text { entry: &self.entries[file], options: &self.options, form: shape.form, caller }
    }

    /// The range of whole records that `piece` owns, given the cuts at its two ends. In a compressed
    /// file, it owns those that start in the range.
    fn align(
        &self,
        text: Text<'_>,
        shape: &Shape,
        piece: Range<u64>,
        [at_start, at_end]: [Cut; 2],
    ) -> Result<Option<Range<u64>>, Trouble> {
        let first = text.form.start;
        if text.form.compression.is_some() && piece != WHOLE {
            let end = if piece.end == WHOLE.end { piece.end } else { at_end.text_offset };
            return Ok(Some(at_start.text_offset..end));
        }
        if !text.is_seekable() {
            return Ok((piece.start == 0).then_some(first..WHOLE.end));
        }
        let next_record = |range: Range<u64>, Cut { mut state, .. }| {
            let range = range.start.max(first)..range.end;
            let end = text.scan(range, |chunk| shape.framing.find_end(&mut state, chunk))?;
            end.map(|end| text.after_break(end)).transpose()
        };
        let start =
            if piece.start == 0 { Some(first) } else { next_record(piece.clone(), at_start)? };
        let Some(start) = start else { return Ok(None) };
        if piece.end == WHOLE.end {
            return Ok(Some(start..piece.end));
        }
        // A record that goes further is too long, and this much of it is enough to show that.
        let limit = self.options.record_limit() as u64;
        let furthest = piece.end.max(first).saturating_add(limit).saturating_add(3);
        Ok(Some(start..next_record(piece.end..furthest, at_end)?.unwrap_or(furthest)))
    }
}

/// Leaves out the files whose folders fail a condition. One that cannot be tested is left for its task to report.
fn without_ruled_out(entries: Arc<[Entry]>, options: &Options) -> (Arc<[Entry]>, Vec<usize>) {
    if options.conditions.is_empty() {
        return (entries, Vec::new());
    }
    let tests = FolderTests::new(options);
    let kept = entries.iter().positions(|it| tests.passes(&it.name).unwrap_or(true)).collect_vec();
    (kept.iter().map(|&position| entries[position].clone()).collect(), kept)
}

/// The value that the `key=value` folder above a file gives to `column`.
pub fn folder_value<T: DeserializeOwned>(
    entry: &Entry,
    column: &str,
    options: &Options,
) -> Result<T, Failure> {
    let refusal = |fault: Box<Fault>| Failure::bad_input(&entry.name, fault.on_line(None));
    let folders = Folder::above(&entry.name);
    let Some(folder) = folder_named(&folders, column) else {
        return Err(refusal(Fault::new(format!(
            "it is in no folder named `{column}=…`; check the name, or leave the file out of the listing"
        ))));
    };
    let layout = Layout::new(vec![Column::of_folder(column, folder)], false, Buffering::None);
    let built = layout.build(&mut Kinds::default(), |_| {
        Cell::of_folder(folder.value.as_deref(), &options.notation)
    });
    built.map_err(|misfit| refusal(misfit.into_fault().in_folder(column)))
}
