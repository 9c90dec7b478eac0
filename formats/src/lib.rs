//! Tindra's file formats: from bytes to records, and back.
//!
//! Reading goes from a listing of [`Entry`]s, through an [`Input`] that divides them among
//! partitions, to a [`Reader`] for each. Writing goes through [`Staging`], which commits a folder
//! whole. Nothing here knows of tasks or threads: the caller says when to [`Stop`].
//!
//! This crate is internal; programs use `tindra`.

#![allow(missing_docs, reason = "options are documented once, on their setters in `tindra`")]

mod input;
mod listing;
mod options;
mod output;
mod source;
mod table;
mod text;
mod trouble;

pub use input::reader::{FileLineParser, LineParser, Parser, Reader, TableParser};
pub use input::shape::Format;
pub use input::{FileTrouble, Input, chain};
pub use listing::list;
pub use options::{DecimalMark, Encoding, Options};
pub use output::{Attempts, CsvEncoder, CsvStyle, Output, Part, Staging};
pub use source::{Entry, Stop};
pub use table::wanted::{Wanted, same_name};
pub use text::framing::Transition;
