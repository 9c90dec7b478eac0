//! `CsvStyle`: how CSV is written.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use tindra_formats as formats;

/// How CSV is written. By default: commas, LF, and a header of the field names, if there are any.
///
/// A record may be a struct, a tuple, a sequence, a map or a single value. Tuples and structs
/// inside it are spread over columns, so `(key, (count, sum))` makes three.
///
/// ```
/// use tindra::files::CsvStyle;
///
/// let mut text = Vec::new();
/// let style = CsvStyle::new().header(["item", "change"]).spreadsheet_safe();
/// style.write(&mut text, [("nuts, large", -2), ("=1+1", 3)])?;
/// assert_eq!(text, b"item,change\n\"nuts, large\",-2\n'=1+1,3\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct CsvStyle {
    pub(super) inner: formats::CsvStyle,
}

impl CsvStyle {
    /// Returns the default style.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// let mut text = Vec::new();
    /// CsvStyle::new().write(&mut text, [("quay", 2)])?;
    /// assert_eq!(text, b"quay,2\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the ASCII character between cells.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// let mut text = Vec::new();
    /// CsvStyle::new().separator('\t').write(&mut text, [("quay", 2)])?;
    /// assert_eq!(text, b"quay\t2\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn separator(mut self, separator: char) -> Self {
        self.inner.separator = Some(separator);
        self
    }

    /// Sets the header's names, one for each cell. With none, no header is written.
    ///
    /// If they are the record's own names, they also set the order of its cells. A map allows no others.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// let mut text = Vec::new();
    /// CsvStyle::new().header(["shop", "items"]).write(&mut text, [("quay", 2)])?;
    /// assert_eq!(text, b"shop,items\nquay,2\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn header(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inner.header = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Writes `None` as this word, such as `NULL` or `\N`, rather than as an empty cell.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// let mut text = Vec::new();
    /// CsvStyle::new().null_marker("NULL").write(&mut text, [("quay", None::<u64>)])?;
    /// assert_eq!(text, b"quay,NULL\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn null_marker(mut self, marker: impl Into<String>) -> Self {
        self.inner.null_marker = Some(marker.into());
        self
    }

    /// Puts an apostrophe before each cell that a spreadsheet would run as a formula: one that
    /// starts with `=`, `+`, `-`, `@`, a tab or a CR, and is not a plain number.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// let mut text = Vec::new();
    /// CsvStyle::new().spreadsheet_safe().write(&mut text, [("=1+1", -2)])?;
    /// assert_eq!(text, b"'=1+1,-2\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn spreadsheet_safe(mut self) -> Self {
        self.inner.is_spreadsheet_safe = true;
        self
    }

    /// Writes records that are already at hand, such as a job's result, to one stream. Blocks.
    ///
    /// A folder of CSV notes the options that are needed to read it back, such as
    /// [`no_header`](crate::Files::no_header) and [`empty_as_text`](crate::Files::empty_as_text). A stream cannot, so
    /// give them to its reader yourself.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// let mut body = Vec::new();
    /// CsvStyle::new().write(&mut body, [("quay", 2), ("mill, old", 7)])?;
    /// assert_eq!(body, b"quay,2\n\"mill, old\",7\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn write(
        &self,
        out: impl Write,
        records: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        self.inner.write(out, records)
    }
}
