//! Tindra's file formats: from bytes to records, and back.
//!
//! Reading goes from a listing of [`Entry`]s, through an [`Input`] that divides them among
//! partitions, to a [`Reader`] for each. Writing goes through [`Staging`], which commits a folder
//! whole. Nothing here knows of tasks or threads: the [`Host`] says when to stop, and how to wait.
//!
//! This crate is internal; programs use `tindra`.

#![allow(missing_docs, reason = "options are documented once, on their setters in `tindra`")]
#![cfg_attr(
    not(all(feature = "parquet", feature = "s3")),
    allow(dead_code, unused_imports, reason = "those features use them")
)]

mod caller;
mod compression;
mod condition;
pub mod copies;
mod disk;
mod folders;
mod input;
mod listing;
mod names;
mod notes;
mod objects;
mod options;
mod output;
mod ranges;
mod source;
mod stamp;
mod table;
mod text;
mod trouble;
mod unchanged;

pub use caller::{Caller, Host, Recent, plain_thread};
pub use compression::Compression;
pub use condition::{Condition, Operand, Span};
pub use input::layout::Division;
pub use input::parser::{FileLineParser, LineParser, Parser, TableParser};
pub use input::reader::{MOST_LISTED, Reader, Skipped, SkippedRecord};
pub use input::shape::Format;
pub use input::survey::{Cut, Survey};
pub use input::{FileTrouble, Input, folder_value};
pub use listing::Listing;
pub use objects::{Settings, without_keys};
pub use options::{DecimalMark, Encoding, Escapes, OnBadRecord, Options};
pub use output::{
    Attempts, CsvEncoder, CsvStyle, Encoder, JsonEncoder, LineEncoder, Output, ParquetWriter, Part,
    Staging, Writing, Written, check_folder_columns,
};
pub use source::Entry;
pub use stamp::Stamp;
pub use table::lending::{Family, Owned};
pub use table::value::known::{DATE_NAME, FIXED_NAMES, iso_days};
pub use table::value::same_name;
pub use table::value::scaled::{Scaled, write_scaled};
pub use table::wanted::Wanted;
