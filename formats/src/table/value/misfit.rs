//! Why a record does not fit the user's type.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::trouble::{Fault, shorten};

thread_local! {
    /// serde drops the error of a flattened `Option`, and makes it `None`. The constructor of the
    /// error, which has no `self`, is the only place that hears of it.
    static LAST_CAUSE: Cell<Option<Cause>> = const { Cell::new(None) };
}

/// Why `attempt` failed, or else why a part of it did whose error serde has dropped.
pub(super) fn cause_of<T>(attempt: impl FnOnce() -> Result<T, Misfit>) -> Option<Cause> {
    LAST_CAUSE.take();
    attempt().map_or_else(|misfit| Some(misfit.0.cause), |_| LAST_CAUSE.take())
}

#[derive(Debug)]
pub struct Misfit(Box<Details>);

#[derive(Debug)]
struct Details {
    fault: Box<Fault>,
    /// The index of the cell at fault, among those that are read.
    cell: Option<usize>,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The type was given a list, and says what it expects instead.
    GivenList(String),
    GivenMap,
    GivenNull,
    Missing(&'static str),
    /// The column has a type that the field cannot take.
    Mismatch,
    /// A field has refused a null, and the record is worth trying without it.
    MayHaveDefault,
    /// The message shows the cell already.
    Explained,
    Other,
}

impl Misfit {
    #[cold]
    pub fn new(fault: Box<Fault>, cause: Cause) -> Self {
        Self(Box::new(Details { fault, cell: None, cause }))
    }

    /// One that every record of the file would have.
    #[cold]
    pub fn of_file(message: String) -> Self {
        Self::new(Fault::new(message).unskippable(), Cause::Explained)
    }

    pub fn cell(&self) -> Option<usize> {
        self.0.cell
    }

    pub fn into_fault(self) -> Box<Fault> {
        self.0.fault
    }

    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    pub(super) fn message_mut(&mut self) -> &mut String {
        &mut self.0.fault.message
    }

    /// Blames this cell, unless one inside it has been blamed.
    #[cold]
    pub(super) fn in_cell(mut self, index: usize) -> Self {
        if self.0.fault.is_skippable {
            self.0.cell.get_or_insert(index);
        }
        self
    }

    pub(super) fn at_cell(mut self, index: usize) -> Self {
        self.0.cell = Some(index);
        self
    }

    /// Whether the type refused to be a map or a list at all.
    pub(super) fn is_of_whole_record(&self) -> bool {
        self.0.cell.is_none() && matches!(self.0.cause, Cause::GivenList(_) | Cause::GivenMap)
    }

    pub(super) fn misses(&self, path: &[&'static str]) -> bool {
        matches!(self.0.cause, Cause::Missing(field) if path.contains(&field))
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.fault.message)
    }
}

impl std::error::Error for Misfit {}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(Fault::new(shorten(&message.to_string(), 300)), Cause::Other)
    }

    fn invalid_type(given: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let mut misfit = Self::custom(format_args!("invalid type: {given}, expected {expected}"));
        misfit.0.cause = match given {
            Unexpected::Seq => Cause::GivenList(expected.to_string()),
            Unexpected::Map => Cause::GivenMap,
            Unexpected::Unit => Cause::GivenNull,
            _ => Cause::Other,
        };
        LAST_CAUSE.set(Some(misfit.0.cause.clone()));
        misfit
    }

    fn missing_field(field: &'static str) -> Self {
        let message =
            format!("no column is named {field:?}; add it, or make the field an `Option`");
        Self::new(Fault::new(message).unskippable(), Cause::Missing(field))
    }
}
