//! What each reader makes of a record's text.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::Input;
use super::shape::{Content, Shape};
use super::unmatched::{self, Watch};
use crate::table::csv::Span;
use crate::table::value::Kinds;
use crate::trouble::Fault;

type Parsed<T> = Result<Option<T>, Box<Fault>>;

/// Makes a value of a record's text, or nothing of an empty row.
pub trait Parser: 'static {
    type Item;

    fn new(input: &Input) -> Self;

    fn parse(&mut self, record: Cow<'_, str>, content: &Content) -> Parsed<Self::Item>;

    /// Hears which file the next records are from.
    fn begin_file(&mut self, _: &Input, _file: usize, _: &Shape) {}

    /// Hears that the header has been reached.
    fn check_header(&self, _: &Shape) -> Result<(), Box<Fault>> {
        Ok(())
    }

    /// Hears that its partition has been read to the end.
    fn finish(&self, _: &Input, _partition: usize) {}
}

pub struct LineParser;

impl Parser for LineParser {
    type Item = String;

    fn new(_: &Input) -> Self {
        Self
    }

    #[inline]
    fn parse(&mut self, line: Cow<'_, str>, _: &Content) -> Parsed<String> {
        Ok(Some(line.into_owned()))
    }
}

/// Pairs each line with the position of its file.
pub struct FileLineParser(usize);

impl Parser for FileLineParser {
    type Item = (usize, String);

    fn new(_: &Input) -> Self {
        Self(0)
    }

    #[inline]
    fn parse(&mut self, line: Cow<'_, str>, _: &Content) -> Parsed<Self::Item> {
        Ok(Some((self.0, line.into_owned())))
    }

    fn begin_file(&mut self, _: &Input, file: usize, _: &Shape) {
        self.0 = file;
    }
}

pub struct TableParser<T> {
    spans: Vec<Span>,
    kinds: Kinds,
    watch: Watch,
    record: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + 'static> Parser for TableParser<T> {
    type Item = T;

    fn new(input: &Input) -> Self {
        let watch = Watch::new(input.wanted.fields());
        Self { spans: Vec::new(), kinds: Kinds::default(), watch, record: PhantomData }
    }

    #[inline]
    fn parse(&mut self, record: Cow<'_, str>, content: &Content) -> Parsed<T> {
        match content {
            Content::Csv(table) => table.parse(&record, &mut self.spans, &mut self.kinds),
            Content::JsonLines(_) if record.trim_ascii_start().is_empty() => Ok(None),
            Content::JsonLines(lines) => {
                self.watch.see_json(&record);
                lines.parse(&record, &mut self.kinds).map(Some)
            }
            Content::Lines | Content::Nothing => Ok(None),
        }
    }

    fn begin_file(&mut self, input: &Input, _: usize, shape: &Shape) {
        self.kinds = Kinds::default();
        self.watch.begin_file(shape, input.wanted.fields());
    }

    fn check_header(&self, shape: &Shape) -> Result<(), Box<Fault>> {
        shape.table().map_or(Ok(()), |table| table.check_is_no_record::<T>())
    }

    fn finish(&self, input: &Input, partition: usize) {
        for field in input.unmatched.finish(&self.watch, partition, input.partitions()) {
            unmatched::warn(&input.wanted.fields()[field], &input.entries[0].name);
        }
    }
}
