//! Tests cells and folders' names. Text has no type, so it is read as the condition's values are.

use std::cell::OnceCell;

use serde::Deserialize;

use super::{Condition, OperandKind, Spans};
use crate::folders::Folder;
use crate::options::Options;
use crate::table::value::known::Known;
use crate::table::value::scaled::Scaled;
use crate::table::value::{Cell, Null};
use crate::table::wanted::folder_named;
use crate::trouble::{Fault, excerpt};

#[derive(Clone)]
pub struct CellTest {
    pub column: String,
    takes_null: bool,
    reading: Reading,
}

#[derive(Clone)]
enum Reading {
    Text(Spans<String>),
    Bool(Spans<bool>),
    /// At a scale that leaves no operand a rest.
    Number(u32, Spans<Scaled>),
    /// For operands that no scale suits.
    Float(Spans<f64>),
    Moment(Known, Spans<i128>),
}

impl CellTest {
    pub fn new(condition: &Condition) -> Result<Self, Box<Fault>> {
        Self::of_kind(
            condition,
            condition.operands().next().map_or(OperandKind::Text, |first| first.kind),
        )
    }

    pub fn of_kind(condition: &Condition, kind: OperandKind) -> Result<Self, Box<Fault>> {
        let places = |text: &str| text.split_once('.').map_or(0, |(_, places)| places.len() as u32);

        let reading = match kind {
            OperandKind::Text | OperandKind::Unfit => {
                Reading::Text(condition.keyed("text", |it| Some(it.text.clone()))?)
            }
            OperandKind::Bool => {
                Reading::Bool(condition.keyed("true or false", |it| it.text.parse().ok())?)
            }
            OperandKind::Number => {
                let scale = condition.operands().map(|it| places(&it.text)).max().unwrap_or(0);
                let exact = |text: &str| Scaled::parse(text, scale).filter(|it| !it.has_rest);
                match condition.keyed("numbers", |it| exact(&it.text)) {
                    Ok(spans) => Reading::Number(scale, spans),
                    Err(_) => {
                        Reading::Float(condition.keyed("numbers", |it| it.text.parse().ok())?)
                    }
                }
            }
            OperandKind::Moment(known) => {
                let spans = condition.keyed("times", |it| known.nanos(&Cell::plain(&it.text)))?;
                Reading::Moment(known, spans)
            }
        };
        Ok(Self { column: condition.column.clone(), takes_null: condition.takes_null, reading })
    }

    #[inline]
    pub fn passes(&self, cell: &Cell<'_>) -> Result<bool, Box<Fault>> {
        let is_text = matches!(self.reading, Reading::Text(_));
        if cell.null == Null::Yes || (cell.null == Null::UnlessText && !is_text) {
            return Ok(self.takes_null);
        }
        let float = || f64::deserialize(cell).ok();
        let (passes, noun) = match &self.reading {
            Reading::Text(spans) => (Some(spans.contains::<str>(&cell.text)), ""),
            Reading::Bool(spans) => {
                (bool::deserialize(cell).ok().map(|it| spans.contains(&it)), "true or false")
            }
            Reading::Number(scale, spans) => {
                let number = cell.scaled(*scale).map(|it| spans.contains(&it));
                let beyond = |float: f64| {
                    let end = Scaled { units: float as i128, has_rest: true };
                    !float.is_nan() && spans.contains(&end)
                };
                (number.or_else(|| float().map(beyond)), "a number")
            }
            Reading::Float(spans) => (float().map(|it| spans.contains(&it)), "a number"),
            Reading::Moment(known, spans) => {
                let noun = match known {
                    Known::Instant => "a date and time with an offset",
                    Known::Time => "a time of day",
                    _ => "a date or time without an offset",
                };
                (known.nanos(cell).map(|it| spans.contains(&it)), noun)
            }
        };
        passes.ok_or_else(|| self.refusal(cell, noun))
    }

    #[cold]
    fn refusal(&self, cell: &Cell<'_>, noun: &str) -> Box<Fault> {
        let message = format!(
            "{} is not {noun}, as the `Condition`'s value is; make the two alike, or set `Files::null_markers`, \
             `Files::decimal_mark` or `Files::date_format` if it is another notation",
            excerpt(&cell.text)
        );
        Fault::new(message).in_column(excerpt(&self.column))
    }
}

/// The conditions that rows must be tested for, since no folder is named for their column.
pub fn beside_folders<'a>(
    options: &'a Options,
    folders: &'a [Folder],
) -> impl Iterator<Item = &'a Condition> {
    options.conditions.iter().filter(|it| folder_named(folders, &it.column).is_none())
}

/// Judges files by the names of their folders.
pub struct FolderTests<'a> {
    options: &'a Options,
    /// A condition is made a test only once a folder needs it.
    tests: Vec<OnceCell<CellTest>>,
}

impl<'a> FolderTests<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, tests: vec![OnceCell::new(); options.conditions.len()] }
    }

    pub fn passes(&self, file: &str) -> Result<bool, Box<Fault>> {
        let folders = if self.tests.is_empty() { Vec::new() } else { Folder::above(file) };
        for (condition, test) in self.options.conditions.iter().zip(&self.tests) {
            let Some(folder) = folder_named(&folders, &condition.column) else { continue };
            let test = match test.get() {
                Some(test) => test,
                None => CellTest::new(condition).map(|new| test.get_or_init(|| new))?,
            };
            let cell = Cell::of_folder(folder.value.as_deref(), &self.options.notation);
            if !test.passes(&cell).map_err(|fault| fault.in_folder(&condition.column))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
