//! From listed files to records, one partition at a time.
//!
//! A piece of a file owns the records that follow the record ends inside it, and the first piece
//! also owns the first record. So each record is read once, wherever the cuts fall.

mod blame;
mod layout;
pub mod reader;
pub mod shape;

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use tindra_lineage::Failure;

use self::layout::{Share, WHOLE};
use self::shape::{Content, Format, Shape};
use crate::options::Options;
use crate::source::Entry;
use crate::source::Stop;
use crate::table::wanted::Wanted;
use crate::text::Text;
use crate::text::framing::{Framing, QuoteState, Transition};
use crate::trouble::Trouble;

/// How many JSON objects are looked at to tell whether a file has a column.
const JSON_GLANCE: usize = 1000;

/// Files, divided among partitions.
pub struct Input {
    entries: Arc<[Entry]>,
    options: Options,
    format: Format,
    wanted: Wanted,
    shares: Vec<Share>,
    /// Kept for the files that several partitions share.
    shapes: Vec<OnceLock<Arc<Shape>>>,
}

/// Trouble, and the index of the file that it is in.
pub type FileTrouble = (usize, Trouble);

impl Input {
    pub fn new(
        entries: Arc<[Entry]>,
        options: Options,
        format: Format,
        wanted: Wanted,
        parallelism: usize,
    ) -> Self {
        let shares = layout::divide(&entries, options.split_size, parallelism);
        let shapes = entries.iter().map(|_| OnceLock::new()).collect();
        Self { entries, options, format, wanted, shares, shapes }
    }

    /// Whether any file with records has all the columns that are named.
    pub fn any_has_columns(entries: Arc<[Entry]>, options: Options) -> Result<bool, Failure> {
        let wanted = Wanted::Columns(options.columns.clone());
        let input = Self::new(entries, options, Format::ByName, wanted, 1);
        let Self { entries, options, format, wanted, .. } = &input;
        let stop: Stop = Rc::new(|| false);
        for (file, entry) in entries.iter().enumerate() {
            match Shape::find(entry, options, *format, wanted, JSON_GLANCE, &stop) {
                Ok(Shape { content: Content::Nothing, .. }) | Err(Trouble::NoColumn(_)) => {}
                Ok(_) => return Ok(true),
                Err(trouble) => return Err(input.blame((file, trouble), &stop)),
            }
        }
        Ok(false)
    }

    pub fn partitions(&self) -> usize {
        self.shares.len()
    }

    /// Whether a partition may start inside quotes, so that all must be surveyed before any is read.
    pub fn needs_survey(&self) -> bool {
        let is_csv =
            |share: &Share| self.format.of(&self.entries[share.files.start]) == Format::Csv;
        !self.options.no_quotes
            && self.shares.iter().any(|share| share.bytes != WHOLE && is_csv(share))
    }

    /// Finds how a partition's bytes change the quote state.
    pub fn survey(&self, partition: usize, stop: &Stop) -> Result<Transition, FileTrouble> {
        let Share { files, bytes } = &self.shares[partition];
        if bytes.end == WHOLE.end {
            return Ok(Transition::RESET);
        }
        let survey = || {
            let shape = self.shape(files.start, true, stop)?;
            let text = self.text(files.start, &shape, stop);
            let mut transition = Transition::IDENTITY;
            if let Framing::Quoted { separator } = shape.framing
                && text.is_seekable()
            {
                text.scan(bytes.start.max(shape.form.start)..bytes.end, |chunk| {
                    transition.extend(separator, chunk);
                    None
                })?;
            }
            Ok(transition)
        };
        survey().map_err(|trouble| (files.start, trouble))
    }

    fn shape(&self, file: usize, is_shared: bool, stop: &Stop) -> Result<Arc<Shape>, Trouble> {
        // Not `get_or_init`: a task that has lent its slot must not hold up the others.
        if let Some(shape) = self.shapes[file].get() {
            return Ok(shape.clone());
        }
        let (entry, options) = (&self.entries[file], &self.options);
        let shape =
            Arc::new(Shape::find(entry, options, self.format, &self.wanted, usize::MAX, stop)?);
        if is_shared {
            let _ = self.shapes[file].set(shape.clone());
        }
        Ok(shape)
    }

    fn text<'a>(&'a self, file: usize, shape: &Shape, stop: &'a Stop) -> Text<'a> {
        Text { entry: &self.entries[file], form: shape.form, stop }
    }

    /// The range of whole records that `piece` owns, given the quote states at its two ends.
    fn align(
        &self,
        text: Text<'_>,
        shape: &Shape,
        piece: Range<u64>,
        [at_start, at_end]: [QuoteState; 2],
    ) -> Result<Option<Range<u64>>, Trouble> {
        let first = text.form.start;
        if !text.is_seekable() || !shape.can_be_cut() {
            return Ok((piece.start == 0).then_some(first..WHOLE.end));
        }
        let next_record = |range: Range<u64>, mut state| {
            let range = range.start.max(first)..range.end;
            let end = text.scan(range, |chunk| shape.framing.find_end(&mut state, chunk))?;
            Ok::<_, Trouble>(end.map(|end| end + 1))
        };
        let start =
            if piece.start == 0 { Some(first) } else { next_record(piece.clone(), at_start)? };
        let Some(start) = start else { return Ok(None) };
        if piece.end == WHOLE.end {
            return Ok(Some(start..piece.end));
        }
        // A record that goes further is too long, and this much of it is enough to show that.
        let limit = self.options.record_limit() as u64;
        let furthest = piece.end.max(first).saturating_add(limit).saturating_add(2);
        Ok(Some(start..next_record(piece.end..furthest, at_end)?.unwrap_or(furthest)))
    }
}

/// The quote state at the start of each partition, and at the end of the last.
pub fn chain(transitions: impl IntoIterator<Item = Transition>) -> Vec<QuoteState> {
    let mut state = QuoteState::default();
    let ends = transitions.into_iter().map(|transition| {
        state = transition.apply(state);
        state
    });
    [QuoteState::default()].into_iter().chain(ends).collect()
}
