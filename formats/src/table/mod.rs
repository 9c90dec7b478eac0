//! Records with columns: CSV, JSON Lines and Parquet.

pub mod csv;
mod enquiry;
pub mod json;
pub mod lending;
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
pub mod parquet;
pub mod value;
pub mod wanted;
