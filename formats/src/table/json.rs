//! Turns one line of JSON into the user's type: whole, or as cells if columns are named.

use std::borrow::Cow;
use std::fmt;

use itertools::Itertools;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::de::Cells;
use super::wanted::same_name;
use crate::options::Options;
use crate::text::records::Records;
use crate::trouble::{Fault, Trouble, excerpt, shorten};

/// Returns `None` for a blank line.
pub fn parse<T: DeserializeOwned>(line: &str, options: &Options) -> Result<Option<T>, Box<Fault>> {
    let columns = &options.columns;
    if line.trim_ascii_start().is_empty() {
        return Ok(None);
    }
    if columns.is_empty() {
        return serde_json::from_str(line).map(Some).map_err(|error| malformed(line, &error));
    }
    // Few jobs name more columns than fit on the stack.
    let (mut few, mut many) = ([const { None }; 8], Vec::new());
    let cells = few.get_mut(..columns.len()).unwrap_or_else(|| {
        many.resize(columns.len(), None);
        &mut many
    });
    pick(line, columns, cells)?;
    let text = |index: usize| match &cells[index] {
        Some(Field::Text(text)) => (Cow::Borrowed(&**text), options.decimal_mark),
        Some(Field::Literal(literal)) => (Cow::Borrowed(*literal), None),
        None => (Cow::Borrowed(""), None),
    };
    T::deserialize(Cells::new(columns, true, text)).map(Some).map_err(|misfit| match misfit.cell {
        Some(index) => misfit.fault.in_column(excerpt(&columns[index])),
        None => misfit.fault,
    })
}

/// Checks that each column is in one of the first `searched` objects. A field may be absent from
/// some, but one that is in none is a mistake, which would otherwise read as all empty.
pub fn check_columns(
    mut records: Records,
    columns: &[String],
    searched: usize,
) -> Result<(), Trouble> {
    let mut cells_seen = vec![false; columns.len()];
    let (mut example, mut objects) = (None, 0);
    while cells_seen.contains(&false) && objects < searched && records.advance()? {
        // Bad records are left to the reader, which knows whether to skip them.
        let Ok(line) = records.text() else { continue };
        let mut cells = vec![None; columns.len()];
        if pick(&line, columns, &mut cells).is_ok() {
            cells.iter().positions(Option::is_some).for_each(|index| cells_seen[index] = true);
            example.get_or_insert_with(|| shorten(&line, 200).replace(char::is_control, " "));
            objects += 1;
        }
    }
    match (cells_seen.iter().position(|seen| !seen), example) {
        (Some(index), Some(example)) => Err(Trouble::NoColumn(format!(
            "no record has a field named {}; check the name against the first: {example}",
            excerpt(&columns[index])
        ))),
        _ => Ok(()),
    }
}

/// Fills in the text of each column that the object has. Numbers keep their exact digits.
fn pick<'a>(
    line: &'a str,
    columns: &[String],
    cells: &mut [Option<Field<'a>>],
) -> Result<(), Box<Fault>> {
    let mut json = serde_json::Deserializer::from_str(line);
    let picked = json.deserialize_map(Picker { columns, cells }).and_then(|()| json.end());
    picked.map_err(|error| malformed(line, &error))
}

#[derive(Clone)]
enum Field<'a> {
    Text(Cow<'a, str>),
    /// Any other value, as it is written.
    Literal(&'a str),
}

struct Picker<'a, 'de> {
    columns: &'a [String],
    cells: &'a mut [Option<Field<'de>>],
}

#[derive(serde::Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Picker<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(JsonString(key)) = map.next_key()? {
            if !self.columns.iter().any(|column| same_name(column, &key)) {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let text = match map.next_value::<&RawValue>()?.get() {
                "null" => Field::Literal(""),
                string if string.starts_with('"') => Field::Text(
                    serde_json::from_str::<JsonString<'_>>(string)
                        .map_err(serde::de::Error::custom)?
                        .0,
                ),
                other => Field::Literal(other),
            };
            for (column, cell) in self.columns.iter().zip(&mut *self.cells) {
                // The exact name wins over one in another letter case.
                if *column == key || (cell.is_none() && same_name(column, &key)) {
                    *cell = Some(text.clone());
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn malformed(line: &str, error: &serde_json::Error) -> Box<Fault> {
    let message = error.to_string();
    let message =
        shorten(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause), 300);
    let advice = if line.trim_start().starts_with('[') {
        "; if the file is one JSON array, convert it to JSON Lines, with one value a line"
    } else if error.is_data() {
        ""
    } else {
        "; in JSON Lines each line must be one whole JSON value"
    };
    let column = line.char_indices().take_while(|(at, _)| *at < error.column()).count();
    Fault::new(format!("{message} in {}{advice}", excerpt(line))).in_column(column.max(1))
}
