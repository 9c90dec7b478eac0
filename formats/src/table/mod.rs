//! Records with columns: CSV and JSON Lines.

pub mod csv;
mod enquiry;
pub mod json;
pub mod lending;
pub mod value;
pub mod wanted;
