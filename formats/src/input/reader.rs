//! Reads one partition's records.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::layout::WHOLE;
use super::shape::{Content, Shape};
use super::{FileTrouble, Input};
use crate::options::Options;
use crate::source::Stop;
use crate::table::cells::Span;
use crate::table::json;
use crate::text::framing::QuoteState;
use crate::text::records::Records;
use crate::trouble::{Fault, Trouble};

/// How far a failing task reads back, to report a file's first bad record rather than its own.
const LOOK_BACK: u64 = 256 << 20;

/// Makes a value of a record's text, or nothing of an empty row.
pub trait Parser: Default + 'static {
    type Item;

    fn parse(
        &mut self,
        record: Cow<'_, str>,
        content: &Content,
        options: &Options,
    ) -> Result<Option<Self::Item>, Box<Fault>>;

    /// Hears which file the next records are from.
    fn begin_file(&mut self, _file: usize) {}

    /// Hears that the header has been reached.
    fn check_header(&self, _: &Content, _: &Options) -> Result<(), Box<Fault>> {
        Ok(())
    }
}

#[derive(Default)]
pub struct LineParser;

impl Parser for LineParser {
    type Item = String;

    #[inline]
    fn parse(
        &mut self,
        line: Cow<'_, str>,
        _: &Content,
        _: &Options,
    ) -> Result<Option<String>, Box<Fault>> {
        Ok(Some(line.into_owned()))
    }
}

/// Pairs each line with the position of its file.
#[derive(Default)]
pub struct FileLineParser(usize);

impl Parser for FileLineParser {
    type Item = (usize, String);

    #[inline]
    fn parse(
        &mut self,
        line: Cow<'_, str>,
        _: &Content,
        _: &Options,
    ) -> Result<Option<Self::Item>, Box<Fault>> {
        Ok(Some((self.0, line.into_owned())))
    }

    fn begin_file(&mut self, file: usize) {
        self.0 = file;
    }
}

pub struct TableParser<T>(Vec<Span>, PhantomData<fn() -> T>);

impl<T> Default for TableParser<T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<T: DeserializeOwned + 'static> Parser for TableParser<T> {
    type Item = T;

    #[inline]
    fn parse(
        &mut self,
        record: Cow<'_, str>,
        content: &Content,
        options: &Options,
    ) -> Result<Option<T>, Box<Fault>> {
        match content {
            Content::Csv(header) => header.parse(&record, options.decimal_mark, &mut self.0),
            Content::JsonLines => json::parse(&record, options),
            Content::Lines | Content::Nothing => Ok(None),
        }
    }

    fn check_header(&self, content: &Content, options: &Options) -> Result<(), Box<Fault>> {
        let Content::Csv(header) = content else { return Ok(()) };
        header.check_is_no_record::<T>(options.decimal_mark)
    }
}

pub struct Reader<P> {
    pub input: Arc<Input>,
    stop: Stop,
    /// The files that are still to be opened.
    files: Range<usize>,
    piece: Range<u64>,
    states: [QuoteState; 2],
    open: Option<Open>,
    parser: P,
    /// The number of bad records that were passed over, if they are to be.
    pub skipped: Option<u64>,
    /// The stored size of the pieces that have been opened.
    pub bytes: u64,
}

struct Open {
    shape: Arc<Shape>,
    records: Records,
    start: u64,
}

impl<P: Parser> Reader<P> {
    /// `states` are those of all partitions, or none if no survey was needed.
    pub fn new(input: Arc<Input>, partition: usize, states: &[QuoteState], stop: Stop) -> Self {
        let share = input.shares[partition].clone();
        Self {
            skipped: input.options.skips_bad_records.then_some(0),
            input,
            stop,
            files: share.files,
            piece: share.bytes,
            states: [partition, partition + 1]
                .map(|at| states.get(at).copied().unwrap_or_default()),
            open: None,
            parser: P::default(),
            bytes: 0,
        }
    }

    #[inline]
    pub fn read(&mut self) -> Result<Option<P::Item>, FileTrouble> {
        loop {
            if let Some(open) = &mut self.open {
                match open.read(&mut self.parser, &self.input.options, &mut self.skipped) {
                    Ok(None) => self.open = None,
                    Ok(item) => return Ok(item),
                    Err(trouble) => return Err(self.earliest(trouble)),
                }
            }
            let Some(file) = self.files.next() else { return Ok(None) };
            self.parser.begin_file(file);
            self.open = self.open_piece(file).map_err(|trouble| (file, trouble))?;
        }
    }

    fn open_piece(&mut self, file: usize) -> Result<Option<Open>, Trouble> {
        let shape = self.input.shape(file, self.piece != WHOLE, &self.stop)?;
        let text = self.input.text(file, &shape, &self.stop);
        self.bytes += self.piece.end.min(text.entry.len) - self.piece.start;
        let range = self.input.align(text, &shape, self.piece.clone(), self.states)?;
        range.map(|range| self.open_range(file, shape, range)).transpose()
    }

    fn open_range(
        &self,
        file: usize,
        shape: Arc<Shape>,
        range: Range<u64>,
    ) -> Result<Open, Trouble> {
        let (text, start) = (self.input.text(file, &shape, &self.stop), range.start);
        let records = Records::open(text, range, shape.framing, self.input.options.record_limit())?;
        Ok(Open { shape, records, start })
    }

    /// Returns the first trouble in the file, so that the error does not depend on which task
    /// meets its own first.
    #[cold]
    fn earliest(&mut self, trouble: Trouble) -> FileTrouble {
        let file = self.files.start - 1;
        let Some(Open { shape, start, .. }) = self.open.take() else { return (file, trouble) };
        if !matches!(trouble, Trouble::Record(..)) || start > LOOK_BACK {
            return (file, trouble);
        }
        let before = shape.form.start..start;
        let look_back = self.open_range(file, shape, before).and_then(|mut open| {
            while open.read(&mut self.parser, &self.input.options, &mut self.skipped)?.is_some() {}
            Ok(())
        });
        (file, look_back.err().unwrap_or(trouble))
    }
}

impl Open {
    #[inline]
    fn read<P: Parser>(
        &mut self,
        parser: &mut P,
        options: &Options,
        skipped: &mut Option<u64>,
    ) -> Result<Option<P::Item>, Trouble> {
        while self.records.advance()? {
            let offset = self.records.offset();
            if offset < self.shape.data_start() {
                if offset + 1 == self.shape.data_start() {
                    let checked = parser.check_header(&self.shape.content, options);
                    checked.map_err(|fault| Trouble::Record(offset, fault))?;
                }
                continue;
            }
            let parsed = self
                .records
                .text()
                .and_then(|text| parser.parse(text, &self.shape.content, options));
            match (parsed, &mut *skipped) {
                (Ok(None), _) => {}
                (Ok(item), _) => return Ok(item),
                (Err(fault), Some(skipped)) if fault.is_skippable => *skipped += 1,
                (Err(fault), _) => return Err(Trouble::Record(offset, fault)),
            }
        }
        Ok(None)
    }
}
