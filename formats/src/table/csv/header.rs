//! Finds a CSV file's header and separator, and the column of each name that the job asks for.

use std::slice;

use itertools::Itertools;

use super::cells::Room;
use super::preamble;
use super::top::{Sought, Top, TopRow};
use super::{Header, Table};
use crate::folders::Folder;
use crate::table::enquiry::Name;
use crate::table::value::{Buffering, Column, Layout, Origin, same_name};
use crate::table::wanted::{Asked, Field, Parts, Wanted, folder_named};
use crate::text::Text;
use crate::text::syntax::Syntax;
use crate::trouble::{Fault, Trouble, excerpt};

/// How many records may come above the header.
const SEARCHED: usize = 100;

impl Table {
    /// Returns `None` if the file has no record at all.
    pub fn find(text: Text<'_>, wanted: &Wanted) -> Result<Option<Self>, Trouble> {
        let (options, folders) = (text.options, Folder::above(&text.entry.name));
        let mut names = sought(wanted, &folders, |_| false);
        let mut top = Top::read(text, if names.is_empty() { preamble::GLANCE } else { SEARCHED })?;
        // A program may have written its own header as the first record.
        let has_all_names = || {
            !names.is_empty()
                && top.best(&names, 1).is_some_and(|row| row.matches(&names) == names.len())
        };
        let is_noted =
            text.entry.notes.no_header && options.skip_rows.is_none() && !has_all_names();
        if is_noted && !options.no_header && matches!(wanted.asked, Asked::AllByName) {
            let message = "the file was written without a header, so its columns have no names; set \
                           `Files::no_header` to number them, or `Files::skip_rows` to 0 if its first record names them";
            return Err(Trouble::File(message.into()));
        }
        let has_header = !options.no_header && !is_noted;
        if !has_header {
            names.clear();
        } else if names.is_empty() && options.skip_rows.is_none() {
            if options.comment.is_none() {
                top = preamble::skip_comments(top)?;
            }
            preamble::check_is_no_title(&top, top.best(&names, 1))?;
        }
        let mut best = top.best(&names, SEARCHED);
        if let Some(row) = best.filter(|_| !names.is_empty()) {
            // The header may name the parts of a field, and a row of data happen to name the field.
            let rivals = top
                .rows_above(row)
                .filter(|above| above.len() == row.len())
                .chain([row])
                .collect_vec();
            let is_lacking =
                |own: &Sought| rivals.iter().any(|row| row.matches(slice::from_ref(own)) == 0);
            let with_parts = sought(wanted, &folders, is_lacking);
            if with_parts != names {
                best = top.best(&with_parts, SEARCHED);
            }
        }
        let found = best.map(|row| {
            if has_header {
                Self::with_header(top.text, row, wanted, &folders, !names.is_empty())
            } else {
                Self::without_header(top.text, Some(row), row.syntax, wanted, &folders)
            }
        });
        let is_doubtful = best.is_none_or(|row| row.len() <= 1 && row.matches(&names) == 0);
        let (text, offset, syntax) = (top.text, best.map(|row| row.offset), top.syntax);
        if let Some(fault) = top.into_fault(offset, !names.is_empty()).filter(|_| is_doubtful) {
            return Err(fault);
        }
        match found {
            None if !has_header && options.keep_blank_rows => {
                Self::without_header(text, None, syntax, wanted, &folders).map(Some)
            }
            found => found.transpose(),
        }
    }

    fn new(text: Text<'_>, syntax: Syntax, layout: Layout, least: usize, most: usize) -> Self {
        let options = text.options;
        Self {
            syntax,
            start: text.form.start,
            header: None,
            layout,
            least_cells: if options.short_rows { 0 } else { least },
            room: Room { kept: most, limit: options.column_limit() },
            trims: !options.keep_spaces,
            keeps_blank_rows: options.keep_blank_rows,
            notation: options.notation.clone(),
            has_plain_nulls: options.notation.has_plain_nulls() && !syntax.has_bare_escapes(),
        }
    }

    fn without_header(
        text: Text<'_>,
        first: Option<&TopRow>,
        syntax: Syntax,
        wanted: &Wanted,
        folders: &[Folder],
    ) -> Result<Self, Trouble> {
        let len = first.map_or(1, TopRow::len);
        let mut layout = Layout::new(Vec::new(), false, wanted.buffering);
        match &wanted.asked {
            Asked::Columns(names) if !text.options.no_header => {
                let column = |name: &String| {
                    folder_column(name, folder_named(folders, name)).ok_or_else(|| {
                        Trouble::NoColumn(format!(
                            "no column is named {}, since the file was written without a header; \
                             read it without `Files::columns`, or write it with `CsvStyle::header`",
                            excerpt(name)
                        ))
                    })
                };
                layout.columns = names.iter().map(column).try_collect()?;
                layout.has_header = true;
            }
            _ => layout.columns.extend((0..len).map(|at| row_column((at + 1).to_string(), at))),
        }
        Ok(Self::new(text, syntax, layout, len, len))
    }

    fn with_header(
        text: Text<'_>,
        row: &TopRow,
        wanted: &Wanted,
        folders: &[Folder],
        needs_a_match: bool,
    ) -> Result<Self, Trouble> {
        let names = Names { cells: row.cells().map(String::from).collect(), offset: row.offset };
        let (width, mut most) = (row.width(), row.len());
        let columns = match &wanted.asked {
            Asked::Columns(asked) => {
                asked.iter().map(|name| names.column(name, folders)).try_collect()?
            }
            Asked::Fields(fields) => {
                let columns = names.field_columns(fields, folders)?;
                if needs_a_match && !columns.iter().any(|it| matches!(it.origin, Origin::Row(_))) {
                    let lacking = fields.iter().find(|field| field.folder(folders).is_none());
                    let advice = "; if the file has no header, set `Files::no_header`";
                    return Err(names.lacks(lacking.map_or("", |field| field.names[0]), advice));
                }
                columns
            }
            Asked::AllByName | Asked::AllByPosition | Asked::Anything => {
                most = width;
                names.all_columns(width, wanted)?
            }
        };
        let is_assumed = matches!(wanted.asked, Asked::AllByPosition | Asked::Anything);
        let mut layout = Layout::new(columns, true, wanted.buffering);
        layout.is_in_order = wanted.takes_in_order(&layout.columns);
        if matches!(wanted.asked, Asked::AllByName) && wanted.buffering == Buffering::Flattened {
            offer_folders(&mut layout, wanted, folders);
        }
        let header = Header { offset: row.offset, line: row.line.clone(), width, is_assumed };
        Ok(Self { header: Some(header), ..Self::new(text, row.syntax, layout, width, most) })
    }
}

/// What to look for in the header. A field that `is_lacking` is also sought by its parts.
fn sought(
    wanted: &Wanted,
    folders: &[Folder],
    is_lacking: impl Fn(&Sought) -> bool,
) -> Vec<Sought> {
    if let Asked::Columns(names) = &wanted.asked {
        let own = names.iter().filter(|name| folder_named(folders, name).is_none());
        return own.map(|name| vec![name.clone()]).collect();
    }
    let names = |field: &Field| {
        let mut names = field.names.iter().map(|name| name.to_string()).collect_vec();
        if is_lacking(&names) {
            names.extend(field.names.iter().flat_map(|&name| part_names(&[name], field.parts())));
        }
        names
    };
    wanted.fields().iter().filter(|field| field.folder(folders).is_none()).map(names).collect()
}

fn row_column(name: String, position: usize) -> Column {
    Column { name, path: Vec::new(), origin: Origin::Row(position) }
}

fn folder_column(name: &str, folder: Option<&Folder>) -> Option<Column> {
    let origin = Origin::Folder(folder?.value.clone());
    Some(Column { name: name.to_owned(), path: Vec::new(), origin })
}

/// A struct does not tell the names in a flattened field, so folders that may be for one are offered.
fn offer_folders(layout: &mut Layout, wanted: &Wanted, folders: &[Folder]) {
    for folder in folders {
        let field = wanted.field_beside_flattened(folder);
        let Some(column) = folder_column(field.as_ref().unwrap_or(&folder.column), Some(folder))
        else {
            continue;
        };
        if !layout.columns.iter().any(|own| same_name(&own.name, &column.name)) {
            layout.columns.insert(layout.columns.len() - layout.offered, column);
            layout.offered += usize::from(field.is_none());
        }
    }
}

/// The names that the columns of a field of several parts may have.
fn part_names(path: &[Name], parts: &Parts) -> Vec<String> {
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

/// The cells of the header.
struct Names {
    cells: Vec<String>,
    offset: u64,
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

    fn column(&self, name: &str, folders: &[Folder]) -> Result<Column, Trouble> {
        let own = self.position(name)?.map(|position| row_column(name.to_owned(), position));
        own.or_else(|| folder_column(name, folder_named(folders, name)))
            .ok_or_else(|| self.lacks(name, ""))
    }

    fn all_columns(&self, width: usize, wanted: &Wanted) -> Result<Vec<Column>, Trouble> {
        let names = &self.cells[..width];
        if matches!(wanted.asked, Asked::AllByName)
            && let Some(name) = names.iter().duplicates().next()
        {
            self.position(name)?;
        }
        Ok(names.iter().cloned().zip(0..).map(|(name, at)| row_column(name, at)).collect_vec())
    }

    fn field_columns(&self, fields: &[Field], folders: &[Folder]) -> Result<Vec<Column>, Trouble> {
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
                let own = position.map(|position| row_column(name.to_owned(), position));
                columns.extend(own.map(|column| Column { path: vec![name], ..column }));
            }
            if columns.len() == before {
                match folder_column(field.names[0], field.folder(folders)) {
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
            ..row_column(self.cells[position].clone(), position)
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

    fn lacks(&self, name: &str, advice: &str) -> Trouble {
        let more = if self.cells.len() > 30 { ", …" } else { "" };
        Trouble::NoColumn(format!(
            "no column is named {}; the header seems to be {}{more}. \
             Check the name, or set `Files::separator` if those are not the columns{advice}",
            excerpt(name),
            self.cells.iter().take(30).map(|cell| excerpt(cell)).join(", "),
        ))
    }
}
