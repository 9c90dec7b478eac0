//! Records with columns: CSV and JSON Lines.

pub mod cells;
mod csv;
mod de;
pub mod header;
pub mod json;
mod number;
pub mod wanted;
