//! Records with columns: CSV and JSON Lines.

pub(super) mod cells;
mod csv;
mod de;
pub(super) mod header;
pub(super) mod json;
mod number;
pub(super) mod row;
pub(super) mod wanted;
