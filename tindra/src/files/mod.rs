//! Reading and writing files: lines, CSV, JSON Lines and Parquet.
//!
//! [`Files`] lists the inputs and holds the options for reading them. The readers are methods of
//! [`Engine`](crate::Engine), and the writers are methods of [`Dataset`](crate::Dataset).

mod bad_records;
mod borrowing;
mod bucket;
mod condition;
mod date;
mod dialect;
mod fixed;
mod host;
mod key_folders;
mod listed;
mod options;
mod output;
mod read;
mod row;
mod scan;
mod set;
mod source;
mod staged;
mod style;
mod write;

pub use self::bad_records::{BadRecord, BadRecords};
pub use self::borrowing::{Borrowing, Lent, Lines, Rows};
pub use self::bucket::Bucket;
pub use self::condition::Condition;
pub use self::date::Date;
pub use self::fixed::Fixed;
pub use self::key_folders::KeyFolders;
pub use self::options::{Compression, DecimalMark, Encoding, Escapes};
pub use self::output::Output;
pub use self::row::Row;
pub use self::scan::Scan;
pub use self::set::Files;
pub use self::style::CsvStyle;
