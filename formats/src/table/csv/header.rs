//! Finds a CSV file's header and separator, and so how its rows are read.

use std::slice;

use itertools::Itertools;

use super::cells::Room;
use super::names::{Names, offer_folders, part_names};
use super::preamble;
use super::top::{Sought, Top, TopRow};
use super::{Header, Table};
use crate::folders::Folder;
use crate::table::value::{Buffering, Column, Layout, Origin};
use crate::table::wanted::{Asked, Field, Wanted, folder_column, folder_named};
use crate::text::Text;
use crate::text::syntax::Syntax;
use crate::trouble::{Trouble, excerpt};

/// How many records may come above the header.
const SEARCHED: usize = 100;

impl Table {
    /// Returns `None` if the file has no record at all.
    pub fn find(text: Text<'_>, wanted: &Wanted) -> Result<Option<Self>, Trouble> {
        let (options, folders) = (text.options, Folder::above(&text.entry.name));
        let mut names = sought(wanted, &folders, |_| false);
        let mut top = Top::read(text, if names.is_empty() { preamble::GLANCE } else { SEARCHED })?;
        let has_header = has_header(&top, wanted, &names)?;
        if !has_header {
            names.clear();
        } else if names.is_empty() && options.skip_rows.is_none() {
            if options.comment.is_none() {
                top = preamble::skip_comments(top)?;
            }
            preamble::check_is_no_title(&top)?;
        }
        let best = best_row(&top, wanted, &folders, &names);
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
            tests: Vec::new(),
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
                    folder_column(folders, name).ok_or_else(|| {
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
            _ => layout.columns.extend((0..len).map(|at| Column::in_row((at + 1).to_string(), at))),
        }
        let names = Names { cells: (1..=len).map(|at| at.to_string()).collect(), offset: 0 };
        let tests = names.tests(text.options, folders)?;
        Ok(Self { tests, ..Self::new(text, syntax, layout, len, len) })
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
        let tests = names.tests(text.options, folders)?;
        Ok(Self { header: Some(header), tests, ..Self::new(text, row.syntax, layout, width, most) })
    }
}

/// Goes by the options, and by the note of a folder that was written without a header.
fn has_header(top: &Top<'_>, wanted: &Wanted, names: &[Sought]) -> Result<bool, Trouble> {
    let Text { entry, options, .. } = top.text;
    if options.no_header || !entry.notes.no_header || options.skip_rows.is_some() {
        return Ok(!options.no_header);
    }
    // A program may have written its own header as the first record.
    if matches!(wanted.asked, Asked::AllByName) {
        let message = "the file was written without a header, so its columns have no names; \
                       set `Files::no_header` to number them, \
                       or `Files::skip_rows` to 0 if its first record names them";
        return Err(Trouble::File(message.into()));
    }
    Ok(!names.is_empty() && top.best(names, 1).is_some_and(|row| row.matches(names) == names.len()))
}

/// The likeliest header, given that it may name the parts of a field rather than the field.
fn best_row<'a>(
    top: &'a Top<'_>,
    wanted: &Wanted,
    folders: &[Folder],
    names: &[Sought],
) -> Option<&'a TopRow> {
    let best = top.best(names, SEARCHED)?;
    if names.is_empty() {
        return Some(best);
    }
    // A row of data may happen to name the field, and so outrank such a header.
    let rivals =
        top.rows_above(best).filter(|above| above.len() == best.len()).chain([best]).collect_vec();
    let is_lacking = |own: &Sought| rivals.iter().any(|row| row.matches(slice::from_ref(own)) == 0);
    let with_parts = sought(wanted, folders, is_lacking);
    if with_parts == names { Some(best) } else { top.best(&with_parts, SEARCHED) }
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
