//! Finds the column of each name or field that a job asks for: in the header, or in a folder's name.

use itertools::Itertools;
use tindra_store::walk::Name;

use crate::condition::{CellTest, Condition, beside_folders};
use crate::folders::Folder;
use crate::options::Options;
use crate::table::value::{Column, Layout, Origin, same_name};
use crate::table::wanted::{Asked, Field, Parts, Wanted, folder_column};
use crate::trouble::{Fault, Trouble, excerpt, excerpts};

/// The cells of the header.
pub struct Names {
    pub cells: Vec<String>,
    pub offset: u64,
}

impl Names {
    fn position(&self, name: &str) -> Result<Option<usize>, Trouble> {
        let mut found = self.cells.iter().positions(|cell| cell == name).collect_vec();
        if found.is_empty() {
            found.extend(self.cells.iter().positions(|cell| same_name(cell, name)));
        }
        let [first, second, ..] = found[..] else { return Ok(found.first().copied()) };
        let (name, first, second) = (excerpt(name), first + 1, second + 1);
        let message = format!("columns {first} and {second} are both named {name}; rename one");
        Err(Trouble::Record(self.offset, Fault::new(message).unskippable()))
    }

    /// A field of several parts has a column of its own only if that is named exactly so.
    fn position_of_part(&self, name: &str, parts: &Parts) -> Result<Option<usize>, Trouble> {
        match parts {
            Parts::None => self.position(name),
            _ => Ok(self.cells.iter().position(|cell| cell == name)),
        }
    }

    pub fn column(&self, name: &str, folders: &[Folder]) -> Result<Column, Trouble> {
        let own = self.position(name)?.map(|position| Column::in_row(name.to_owned(), position));
        own.or_else(|| folder_column(folders, name)).ok_or_else(|| self.lacks(name, ""))
    }

    /// The conditions that folders do not answer, each with the position of its column.
    pub fn tests(
        &self,
        options: &Options,
        folders: &[Folder],
    ) -> Result<Vec<(usize, CellTest)>, Trouble> {
        let test = |condition: &Condition| {
            let position = self.position(&condition.column)?;
            let position = position.ok_or_else(|| self.lacks(&condition.column, ""))?;
            Ok((position, CellTest::new(condition).map_err(Trouble::Table)?))
        };
        beside_folders(options, folders).map(test).collect()
    }

    pub fn all_columns(&self, width: usize, wanted: &Wanted) -> Result<Vec<Column>, Trouble> {
        let names = &self.cells[..width];
        if matches!(wanted.asked, Asked::AllByName)
            && let Some(name) = names.iter().duplicates().next()
        {
            self.position(name)?;
        }
        Ok(names.iter().cloned().zip(0..).map(|(name, at)| Column::in_row(name, at)).collect_vec())
    }

    pub fn field_columns(
        &self,
        fields: &[Field],
        folders: &[Folder],
    ) -> Result<Vec<Column>, Trouble> {
        let (mut columns, mut lacking) = (Vec::new(), Vec::new());
        for field in fields {
            let before = columns.len();
            for &name in &field.names {
                let is_another_fields = |cell: &String| {
                    cell != name && fields.iter().any(|it| it.names.contains(&&**cell))
                };
                let is_contested =
                    self.cells.iter().any(|cell| same_name(cell, name) && is_another_fields(cell));
                let position = self.position_of_part(
                    name,
                    if is_contested { field.parts() } else { &Parts::None },
                )?;
                let own = position.map(|position| Column::in_row(name.to_owned(), position));
                columns.extend(own.map(|column| Column { path: vec![name], ..column }));
            }
            if columns.len() == before {
                match field.folder(folders).map(|folder| Column::of_folder(field.names[0], folder))
                {
                    Some(column) => columns.push(Column { path: vec![field.names[0]], ..column }),
                    None => lacking.push(field),
                }
            }
        }
        for field in lacking {
            for &name in &field.names {
                self.add_parts(&[name], field.parts(), &mut columns)?;
            }
        }
        Ok(columns)
    }

    /// Finds the parts of a field by their paths, or else by their own names if those are free.
    fn add_parts(
        &self,
        path: &[Name],
        parts: &Parts,
        columns: &mut Vec<Column>,
    ) -> Result<(), Trouble> {
        let column = |position: usize, path| Column {
            path,
            ..Column::in_row(self.cells[position].clone(), position)
        };
        match parts {
            Parts::None => {}
            Parts::Tuple => {
                let prefix = format!("{}._", path.join("."));
                let positions = self.cells.iter().positions(|cell| cell.starts_with(&prefix));
                columns.extend(positions.map(|position| column(position, [path, &[""]].concat())));
            }
            Parts::Struct { fields, is_optional } => {
                for (name, parts) in fields {
                    let path = [path, &[name]].concat();
                    let is_free = |position: &usize| {
                        !columns
                            .iter()
                            .any(|it| matches!(it.origin, Origin::Row(taken) if taken == *position))
                    };
                    let by_path = self.position_of_part(&path.join("."), parts)?;
                    let by_name = self
                        .position_of_part(name, parts)?
                        .filter(|at| !is_optional && is_free(at));
                    match by_path.or(by_name) {
                        Some(position) => columns.push(column(position, path)),
                        None => self.add_parts(&path, parts, columns)?,
                    }
                }
            }
        }
        Ok(())
    }

    pub fn lacks(&self, name: &str, advice: &str) -> Trouble {
        Trouble::NoColumn(format!(
            "no column is named {}; the header seems to be {}. \
             Check the name, or set `Files::separator` if those are not the columns{advice}",
            excerpt(name),
            excerpts(self.cells.iter()),
        ))
    }
}

/// A struct does not tell the names in a flattened field, so folders that may be for one are offered.
pub fn offer_folders(layout: &mut Layout, wanted: &Wanted, folders: &[Folder]) {
    for folder in folders {
        let field = wanted.field_beside_flattened(folder);
        let column = Column::of_folder(field.as_ref().unwrap_or(&folder.column), folder);
        if !layout.columns.iter().any(|own| same_name(&own.name, &column.name)) {
            layout.columns.insert(layout.columns.len() - layout.offered, column);
            layout.offered += usize::from(field.is_none());
        }
    }
}

/// The names that the columns of a field of several parts may have.
pub fn part_names(path: &[Name], parts: &Parts) -> Vec<String> {
    match parts {
        Parts::None => Vec::new(),
        Parts::Tuple => vec![format!("{}._", path.join("."))],
        Parts::Struct { fields, .. } => {
            let names = |(name, parts): &(Name, Parts)| {
                let path = [path, &[name]].concat();
                part_names(&path, parts).into_iter().chain([path.join("."), name.to_string()])
            };
            fields.iter().flat_map(names).collect()
        }
    }
}
