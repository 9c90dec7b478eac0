//! Reading and writing files: lines, CSV and JSON Lines.
//!
//! [`Files`] lists the inputs and holds the options for reading them. The readers are methods of
//! [`Engine`](crate::Engine), and the writers are methods of [`Dataset`](crate::Dataset).

mod input;
mod listing;
mod options;
mod output;
mod read;
mod set;
mod table;
mod trouble;

pub use self::options::{DecimalMark, Encoding};
pub use self::output::{CsvStyle, Output};
pub use self::set::Files;
pub use self::table::row::Row;
