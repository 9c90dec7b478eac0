//! A record whose columns are not known until it is read.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tindra_formats::same_name;

/// A table's record as text cells with their column names, in the file's order.
///
/// For whole JSON objects use `serde_json::Value` instead. Structs and tuples are much faster than
/// either, since they allocate less.
///
/// ```
/// use tindra::files::Row;
/// use tindra::{Engine, Files};
///
/// let files = Files::from_bytes("towns.csv", "Town,People\nUmeå,130000\n");
/// let rows: Vec<Row> = Engine::new()?.read_csv(files).collect().wait()?;
/// assert_eq!(rows[0].get("town"), Some("Umeå"));
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row(Vec<(String, String)>);

impl Row {
    /// Returns the cell of the column with this name, or else with this name in another case.
    ///
    /// ```
    /// # use tindra::files::Row;
    /// let row = Row::from_iter([("Town", "Umeå"), ("People", "130000")]);
    /// assert_eq!(row.get("town"), Some("Umeå"));
    /// assert_eq!(row.get("county"), None);
    /// ```
    pub fn get(&self, column: &str) -> Option<&str> {
        let exact = self.iter().find(|(name, _)| *name == column);
        Some(exact.or_else(|| self.iter().find(|(name, _)| same_name(name, column)))?.1)
    }

    /// Returns each column's name and cell.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, cell)| (name.as_str(), cell.as_str()))
    }
}

impl<N: Into<String>, C: Into<String>> FromIterator<(N, C)> for Row {
    fn from_iter<I: IntoIterator<Item = (N, C)>>(cells: I) -> Self {
        Self(cells.into_iter().map(|(name, cell)| (name.into(), cell.into())).collect())
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("named cells of text")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Row, A::Error> {
        // The hint may come from bytes that are being decoded, so it is trusted only so far.
        let mut cells = Vec::with_capacity(map.size_hint().unwrap_or(0).min(1024));
        while let Some(cell) = map.next_entry()? {
            cells.push(cell);
        }
        Ok(Row(cells))
    }
}
