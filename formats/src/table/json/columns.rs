//! The named fields of a JSON object, as cells.

use std::borrow::Cow;
use std::{fmt, mem};

use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::repair;
use crate::condition::CellTest;
use crate::folders::Folder;
use crate::options::Notation;
use crate::table::lending::Scratch;
use crate::table::value::{Buffering, Cell, Column, Layout, Null, Origin, same_name};
use crate::table::wanted::folder_column;
use crate::text::Text;
use crate::text::records::{Framing, Records};
use crate::trouble::{Fault, Trouble, excerpt, shorten};

pub struct Columns(Layout);

impl Columns {
    pub fn new(names: &[String], folders: &[Folder], buffering: Buffering) -> Self {
        let column = |(index, name): (usize, &String)| {
            folder_column(folders, name).unwrap_or_else(|| Column::in_row(name.clone(), index))
        };
        Self(Layout::new(names.iter().enumerate().map(column).collect(), true, buffering))
    }

    #[inline]
    pub fn parse<'a, T: Deserialize<'a>>(
        &'a self,
        line: &'a str,
        notation: &'a Notation,
        Scratch { kinds, texts, line: respelt, .. }: &'a mut Scratch,
    ) -> Result<T, Box<Fault>> {
        let columns = &self.0.columns;
        // Few jobs name more columns than fit on the stack.
        let (mut few, mut many) = ([const { None }; 8], Vec::new());
        let fields = few.get_mut(..columns.len()).unwrap_or_else(|| {
            many.resize(columns.len(), None);
            &mut many
        });
        if let Err(error) = self.pick(line, fields) {
            let mut attempt = |line: &str| {
                self.pick(line, &mut vec![None; columns.len()]).map(|()| line.to_owned())
            };
            *respelt = repair::repair(line, error, notation, &mut attempt)?;
            fields.fill(None);
            self.pick(respelt, fields).map_err(|error| Fault::new(error.to_string()))?;
        }
        for (index, field) in fields.iter_mut().enumerate() {
            if let Some(Field::Text(Cow::Owned(unescaped))) = field {
                texts.resize(columns.len(), String::new());
                mem::swap(&mut texts[index], unescaped);
            }
        }
        let texts = &texts[..];
        let cell = |index: usize| match (&fields[index], &columns[index].origin) {
            (Some(Field::Text(Cow::Borrowed(text))), _) => string_cell(text, notation),
            (Some(Field::Text(Cow::Owned(_))), _) => string_cell(&texts[index], notation),
            (Some(Field::Literal(literal)), _) => Cell::plain(literal),
            (None, Origin::Folder(value)) => Cell::of_folder(value.as_deref(), notation),
            (Some(Field::Null), _) | (None, Origin::Row(_)) => Cell::missing(),
        };
        self.0.build(kinds, cell).map_err(|misfit| match misfit.cell() {
            Some(index) => misfit.into_fault().in_column(excerpt(&columns[index].name)),
            None => misfit.into_fault(),
        })
    }

    /// Whether each column passes the test at its position.
    pub fn pass(
        &self,
        tests: &[CellTest],
        line: &str,
        notation: &Notation,
    ) -> Result<bool, Box<Fault>> {
        let judge = |line: &str| {
            let mut fields = vec![None; tests.len()];
            self.pick(line, &mut fields)?;
            let mut verdicts = fields.iter().zip(tests).map(|(field, test)| match field {
                // JSON has a null of its own, so an empty string is text to a condition.
                Some(Field::Text(text)) if text.is_empty() => {
                    test.passes(&Cell::new("".into(), Null::UnlessText, notation))
                }
                Some(Field::Text(text)) => test.passes(&string_cell(text, notation)),
                Some(Field::Literal(literal)) => test.passes(&Cell::plain(literal)),
                Some(Field::Null) | None => test.passes(&Cell::missing()),
            });
            Ok(verdicts.find(|verdict| !matches!(verdict, Ok(true))).unwrap_or(Ok(true)))
        };
        repair::parse(line, notation, judge)?
    }

    /// Checks that each column is in one of the first `searched` objects. A field may be absent from
    /// some, but one that is in none is a mistake, which would otherwise read as all empty.
    pub fn check(&self, text: Text<'_>, searched: usize) -> Result<(), Trouble> {
        let columns = &self.0.columns;
        let mut records =
            Records::open(text, text.form.start..u64::MAX, Framing::lines(text.form))?;
        let mut seen =
            columns.iter().map(|it| matches!(it.origin, Origin::Folder(_))).collect_vec();
        let (mut example, mut objects) = (None, 0);
        while seen.contains(&false) && objects < searched && records.advance()? {
            // Bad records are left to the reader, which knows whether to skip them.
            let Ok(line) = records.text() else { continue };
            let present = repair::parse(&line, &text.options.notation, |line| {
                let mut fields = vec![None; columns.len()];
                self.pick(line, &mut fields)
                    .map(|()| fields.iter().positions(Option::is_some).collect_vec())
            });
            if let Ok(present) = present {
                present.into_iter().for_each(|index| seen[index] = true);
                example.get_or_insert_with(|| shorten(&line, 200).replace(char::is_control, " "));
                objects += 1;
            }
        }
        match (seen.iter().position(|seen| !seen), example) {
            (Some(index), Some(example)) => Err(Trouble::NoColumn(format!(
                "no record has a field named {}; check the name against the first: {example}",
                excerpt(&columns[index].name)
            ))),
            _ => Ok(()),
        }
    }

    /// Fills in each column that the object has. Numbers keep their exact digits.
    fn pick<'a>(&self, line: &'a str, cells: &mut [Option<Field<'a>>]) -> serde_json::Result<()> {
        let mut json = serde_json::Deserializer::from_str(line);
        json.deserialize_map(Picker { columns: &self.0.columns, cells }).and_then(|()| json.end())
    }
}

#[inline]
fn string_cell<'a>(text: &'a str, notation: &'a Notation) -> Cell<'a> {
    let null = match text {
        "" if notation.empty_as_text => Null::UnlessText,
        text if text.is_empty() || notation.is_null_marker(text) => Null::Yes,
        _ => Null::No,
    };
    Cell::new(Cow::Borrowed(text), null, notation)
}

#[derive(Clone)]
enum Field<'a> {
    Null,
    Text(Cow<'a, str>),
    /// Any other value, as it is written.
    Literal(&'a str),
}

struct Picker<'a, 'de> {
    columns: &'a [Column],
    cells: &'a mut [Option<Field<'de>>],
}

#[derive(serde::Deserialize)]
pub struct JsonString<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'de> Visitor<'de> for Picker<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(JsonString(key)) = map.next_key()? {
            if !self.columns.iter().any(|column| same_name(&column.name, &key)) {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let text = match map.next_value::<&RawValue>()?.get() {
                "null" => Field::Null,
                string if string.starts_with('"') => Field::Text(
                    serde_json::from_str::<JsonString<'_>>(string)
                        .map_err(serde::de::Error::custom)?
                        .0,
                ),
                other => Field::Literal(other),
            };
            for (column, cell) in self.columns.iter().zip(&mut *self.cells) {
                // The exact name wins over one in another letter case.
                if column.name == key || (cell.is_none() && same_name(&column.name, &key)) {
                    *cell = Some(text.clone());
                }
            }
        }
        Ok(())
    }
}
