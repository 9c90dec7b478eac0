//! Reads one partition's records.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::layout::WHOLE;
use super::parser::Parser;
use super::shape::{Content, Shape};
use super::survey::Cut;
use super::{FileTrouble, Input};
use crate::caller::Caller;
use crate::options::OnBadRecord;
use crate::table::parquet::Rows;
use crate::text::lines::LineFinder;
use crate::text::records::{Record, Records};
use crate::trouble::{Fault, Trouble};

/// How far a failing task reads back, to report a file's first bad record rather than its own.
const LOOK_BACK: u64 = 256 << 20;
/// How many bad records are listed. The rest are only counted.
pub const MOST_LISTED: usize = 1000;

/// The bad records that have been passed over.
#[derive(Default)]
pub struct Skipped {
    pub count: u64,
    pub listed: Vec<SkippedRecord>,
}

impl Skipped {
    /// Counts one more, and says whether it is to be listed too.
    fn count_one(&mut self, on_bad_record: OnBadRecord) -> bool {
        self.count += 1;
        on_bad_record == OnBadRecord::List && self.listed.len() < MOST_LISTED
    }
}

pub struct SkippedRecord {
    pub file: String,
    pub line: u64,
    pub reason: String,
}

pub struct Reader<P> {
    pub input: Arc<Input>,
    caller: Caller,
    partition: usize,
    /// The files that are still to be opened.
    files: Range<usize>,
    piece: Range<u64>,
    cuts: [Cut; 2],
    open: Option<Open>,
    /// In place of `open`, in a Parquet file.
    rows: Option<(usize, Box<Rows>)>,
    parser: P,
    pub skipped: Skipped,
    /// The stored size of the pieces of text that have been opened, and of the Parquet that is done with.
    bytes: u64,
}

struct Open {
    file: usize,
    shape: Arc<Shape>,
    records: Records,
    /// Where the records start that are the piece's.
    owned: Range<u64>,
    data_start: u64,
    /// Follows the reading, from the first record that is listed.
    lines: Option<LineFinder>,
}

impl<P: Parser> Reader<P> {
    /// `cuts` are those of all partitions, or none if no survey was needed.
    pub fn new(input: Arc<Input>, partition: usize, cuts: &[Cut], caller: Caller) -> Self {
        let share = input.shares[partition].clone();
        Self {
            parser: P::new(&input),
            input,
            caller,
            partition,
            files: share.files,
            piece: share.bytes,
            cuts: [partition, partition + 1].map(|at| cuts.get(at).copied().unwrap_or_default()),
            open: None,
            rows: None,
            skipped: Skipped::default(),
            bytes: 0,
        }
    }

    /// Lends the next record to `take`, and returns what that makes of it.
    #[inline]
    pub fn read<U>(
        &mut self,
        mut take: impl FnMut(P::Item<'_>) -> U,
    ) -> Result<Option<U>, FileTrouble> {
        loop {
            if P::READS_PARQUET
                && let Some((file, rows)) = &mut self.rows
            {
                let file = *file;
                if rows.advance().map_err(|trouble| FileTrouble { file, trouble })? {
                    let (fault, row) = match P::parse_row(rows) {
                        Ok(item) => return Ok(item.map(&mut take)),
                        Err(fault) => (fault, rows.number()),
                    };
                    self.skip_row_or_fail(file, row, fault)?;
                    continue;
                }
            }
            let read = match &mut self.open {
                Some(open) => open.read(&mut self.parser, &mut take),
                None => Ok(None),
            };
            match read {
                Ok(Some(item)) => return Ok(Some(item)),
                Ok(None) if self.open_next()? => {}
                Ok(None) => return Ok(None),
                Err(trouble) => self.skip_or_fail(trouble)?,
            }
        }
    }

    /// How much has been read since the last call.
    pub fn take_bytes(&mut self) -> u64 {
        mem::take(&mut self.bytes) + self.rows.as_ref().map_or(0, |(_, rows)| rows.take_bytes())
    }

    /// Returns false if there is no other file.
    #[cold]
    fn open_next(&mut self) -> Result<bool, FileTrouble> {
        self.bytes = self.take_bytes();
        (self.open, self.rows) = (None, None);
        let Some(file) = self.files.next() else {
            self.parser.finish(&self.input, self.partition);
            return Ok(false);
        };
        self.open = self.open_piece(file).map_err(|trouble| FileTrouble { file, trouble })?;
        Ok(true)
    }

    fn open_piece(&mut self, file: usize) -> Result<Option<Open>, Trouble> {
        let shape = self.input.shape(file, self.piece != WHOLE, &self.caller)?;
        self.parser.begin_file(&self.input, file, &shape);
        if let Content::Parquet(table) = &shape.content {
            let rows = Rows::open(
                table.clone(),
                &self.input.entries[file],
                self.piece.clone(),
                &self.caller,
            )?;
            self.rows = Some((file, Box::new(rows)));
            return Ok(None);
        }
        let text = self.input.text(file, &shape, &self.caller);
        self.bytes += self.piece.end.min(text.entry.len) - self.piece.start;
        let range = self.input.align(text, &shape, self.piece.clone(), self.cuts)?;
        range.map(|range| self.open_range(file, shape, range)).transpose()
    }

    fn open_range(
        &self,
        file: usize,
        shape: Arc<Shape>,
        range: Range<u64>,
    ) -> Result<Open, Trouble> {
        let text = self.input.text(file, &shape, &self.caller);
        let (range, owned) = match text.is_seekable() {
            true => (range.clone(), range.start..WHOLE.end),
            false => (text.form.start..WHOLE.end, range),
        };
        let mut records = Records::open(text, range, shape.framing)?;
        // To skip a row, its end must be found.
        if text.options.bad_records == OnBadRecord::Fail {
            records = records.refusing_wide_rows(Vec::new());
        }
        Ok(Open { file, data_start: shape.data_start(), shape, records, owned, lines: None })
    }

    fn is_skipped(&self, trouble: &Trouble) -> bool {
        self.input.options.bad_records != OnBadRecord::Fail
            && matches!(trouble, Trouble::Record(_, fault) if fault.is_skippable)
    }

    #[cold]
    fn skip_or_fail(&mut self, trouble: Trouble) -> Result<(), FileTrouble> {
        let mut open = self.open.take().expect("only an open file has trouble");
        let file = open.file;
        let outcome = match &trouble {
            Trouble::Record(offset, fault) if self.is_skipped(&trouble) => {
                self.skip(&mut open, *offset, fault)
            }
            _ => return Err(FileTrouble { file, trouble: self.earliest(open, trouble) }),
        };
        self.open = Some(open);
        outcome.map_err(|trouble| FileTrouble { file, trouble })
    }

    #[cold]
    fn skip_row_or_fail(
        &mut self,
        file: usize,
        row: u64,
        mut fault: Box<Fault>,
    ) -> Result<(), FileTrouble> {
        let on_bad_record = self.input.options.bad_records;
        if on_bad_record == OnBadRecord::Fail || !fault.is_skippable {
            if fault.is_skippable {
                fault.message.insert_str(0, &format!("in row {row}, "));
            }
            return Err(FileTrouble { file, trouble: Trouble::Table(fault) });
        }
        if self.skipped.count_one(on_bad_record) {
            let file = self.input.entries[file].name.clone();
            self.skipped.listed.push(SkippedRecord { file, line: row, reason: fault.to_string() });
        }
        Ok(())
    }

    fn skip(&mut self, open: &mut Open, offset: u64, fault: &Fault) -> Result<(), Trouble> {
        if self.skipped.count_one(self.input.options.bad_records) {
            let text = self.input.text(open.file, &open.shape, &self.caller);
            let first_counted = if text.is_seekable() { self.piece.start } else { 0 };
            let lines = match &mut open.lines {
                Some(lines) => lines,
                none => none.insert(LineFinder::open(text, first_counted)?),
            };
            let line = self.cuts[0].breaks + lines.breaks_before(offset)? + fault.lines_in + 1;
            let file = text.entry.name.clone();
            self.skipped.listed.push(SkippedRecord { file, line, reason: fault.to_string() });
        }
        Ok(())
    }

    /// Returns the first trouble in the file, so that the error does not depend on which task
    /// meets its own first.
    fn earliest(
        &mut self,
        Open { file, shape, owned: Range { start, .. }, records, .. }: Open,
        trouble: Trouble,
    ) -> Trouble {
        drop(records);
        if !matches!(trouble, Trouble::Record(..)) || start > LOOK_BACK {
            return trouble;
        }
        let before = shape.form.start..start;
        let look_back = self.open_range(file, shape, before).and_then(|mut open| {
            loop {
                match open.read(&mut self.parser, &mut |_| ()) {
                    Ok(None) => return Ok(()),
                    Err(earlier) if !self.is_skipped(&earlier) => return Err(earlier),
                    Ok(Some(_)) | Err(_) => {}
                }
            }
        });
        look_back.err().unwrap_or(trouble)
    }
}

impl Open {
    #[inline]
    fn read<P: Parser, U>(
        &mut self,
        parser: &mut P,
        take: &mut impl FnMut(P::Item<'_>) -> U,
    ) -> Result<Option<U>, Trouble> {
        while self.records.advance()? {
            let offset = self.records.offset();
            let refusal = |fault| Trouble::Record(offset, fault);
            if offset >= self.owned.end {
                break;
            } else if offset >= self.owned.start.max(self.data_start) {
                let text = self.records.text().map_err(refusal)?;
                let record = Record { text: &text, may_have_quotes: self.records.has_quotes };
                if let Some(item) = parser.parse(record, &self.shape.content).map_err(refusal)? {
                    return Ok(Some(take(item)));
                }
            } else if offset >= self.owned.start && offset + 1 == self.data_start {
                parser.check_header(&self.shape).map_err(refusal)?;
            }
        }
        Ok(None)
    }
}
