//! What each reader makes of a record's text.

use std::marker::PhantomData;

use super::Input;
use super::shape::{Content, Shape};
use super::unmatched::{self, Watch};
use crate::table::lending::{Family, Scratch};
use crate::table::parquet::Rows;
use crate::table::value::Kinds;
use crate::text::records::Record;
use crate::trouble::Fault;

type Parsed<T> = Result<Option<T>, Box<Fault>>;

/// Makes a value of a record's text, or nothing of an empty row.
pub trait Parser: 'static {
    /// It may borrow from the text.
    type Item<'a>;

    /// If not, no code for Parquet is compiled for it.
    const READS_PARQUET: bool = false;

    fn new(input: &Input) -> Self;

    fn parse<'a>(&'a mut self, record: Record<'a>, content: &'a Content) -> Parsed<Self::Item<'a>>;

    /// Makes a value of the row of Parquet that `rows` is at.
    fn parse_row(_rows: &Rows) -> Parsed<Self::Item<'_>> {
        Ok(None)
    }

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
    type Item<'a> = &'a str;

    fn new(_: &Input) -> Self {
        Self
    }

    #[inline]
    fn parse<'a>(&mut self, line: Record<'a>, _: &Content) -> Parsed<&'a str> {
        Ok(Some(line.text))
    }
}

/// Pairs each line with the position of its file.
pub struct FileLineParser(usize);

impl Parser for FileLineParser {
    type Item<'a> = (usize, &'a str);

    fn new(_: &Input) -> Self {
        Self(0)
    }

    #[inline]
    fn parse<'a>(&mut self, line: Record<'a>, _: &Content) -> Parsed<Self::Item<'a>> {
        Ok(Some((self.0, line.text)))
    }

    fn begin_file(&mut self, input: &Input, file: usize, _: &Shape) {
        self.0 = input.listed_at(file);
    }
}

pub struct TableParser<F> {
    scratch: Scratch,
    watch: Watch,
    family: PhantomData<fn() -> F>,
}

impl<F: Family> Parser for TableParser<F> {
    type Item<'a> = F::Record<'a>;

    const READS_PARQUET: bool = cfg!(feature = "parquet");

    fn new(input: &Input) -> Self {
        let watch = Watch::new(input.wanted.fields());
        Self { scratch: Scratch::default(), watch, family: PhantomData }
    }

    #[inline]
    fn parse<'a>(&'a mut self, record: Record<'a>, content: &'a Content) -> Parsed<F::Record<'a>> {
        match content {
            Content::Csv(table) => table.parse(record, &mut self.scratch),
            Content::JsonLines(_) if record.text.trim_ascii_start().is_empty() => Ok(None),
            Content::JsonLines(lines) => {
                self.watch.see_json(record.text);
                if !lines.passes(record.text)? {
                    return Ok(None);
                }
                lines.parse::<F>(record.text, &mut self.scratch).map(Some)
            }
            Content::Lines | Content::Parquet(_) | Content::Nothing => Ok(None),
        }
    }

    #[inline(always)]
    fn parse_row(rows: &Rows) -> Parsed<F::Record<'_>> {
        rows.record().map(Some)
    }

    fn begin_file(&mut self, input: &Input, _: usize, shape: &Shape) {
        self.scratch.kinds = Kinds::default();
        self.watch.begin_file(shape, input.wanted.fields());
    }

    fn check_header(&self, shape: &Shape) -> Result<(), Box<Fault>> {
        shape.table().map_or(Ok(()), |table| table.check_is_no_record::<F::Record<'_>>())
    }

    fn finish(&self, input: &Input, partition: usize) {
        for field in input.unmatched.finish(&self.watch, partition, input.partitions()) {
            unmatched::warn(&input.wanted.fields()[field], &input.entries[0].name);
        }
    }
}
