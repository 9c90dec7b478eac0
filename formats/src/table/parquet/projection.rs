//! Chooses the columns, and the fields inside structs, that the record type names.

use std::sync::Arc;

use itertools::Itertools;
use tindra_store::walk::Name;

use super::schema::{Meaning, Node};
use crate::folders::Folder;
use crate::table::enquiry::Expected;
use crate::table::value::{Buffering, same_name};
use crate::table::wanted::{Asked, Field, Parts, Wanted, folder_named};
use crate::trouble::{Trouble, excerpt, excerpts};

pub struct Projection {
    /// A struct of the columns.
    pub record: Arc<Node>,
    /// Whether the record type takes the only column, and not a struct of it.
    pub is_single: bool,
    /// Whether any column may be read as text, and text as anything, as with the cells of CSV.
    pub as_cells: bool,
}

impl Projection {
    /// `is_marked` says that the file was written from records that are single values.
    pub fn new(
        columns: &[Arc<Node>],
        wanted: &Wanted,
        folders: &[Folder],
        is_marked: bool,
    ) -> Result<Self, Trouble> {
        let children = match &wanted.asked {
            Asked::Columns(names) => {
                names.iter().map(|name| asked_column(columns, folders, name)).try_collect()?
            }
            Asked::Fields(fields) => field_columns(columns, fields, folders)?,
            Asked::AllByName | Asked::AllByPosition | Asked::Anything => {
                if let Some(twice) = columns.iter().duplicates_by(|column| &column.name).next()
                    && !matches!(wanted.asked, Asked::AllByPosition)
                {
                    named(columns, &twice.name)?;
                }
                let beside =
                    |folder| Some(of_folder(&wanted.field_beside_flattened(folder)?, folder));
                let is_new = |own: &Arc<Node>| columns.iter().all(|column| column.name != own.name);
                let own = folders
                    .iter()
                    .filter_map(beside)
                    .filter(is_new)
                    .unique_by(|own| own.name.clone());
                columns.iter().cloned().chain(own).collect()
            }
        };
        let is_named = matches!(wanted.asked, Asked::Columns(_));
        let is_single =
            matches!(&children[..], [only] if takes_whole(wanted, only, is_marked && !is_named));
        let is_in_order = wanted.takes_list && children.len() == wanted.fields().len();
        let record = Arc::new(Node { is_in_order, ..Node::new("", "", Meaning::Struct, children) });
        let as_cells = is_named || (wanted.expected == Expected::Map && !is_single);
        Ok(Self { record, is_single, as_cells })
    }
}

fn takes_whole(wanted: &Wanted, only: &Node, is_marked: bool) -> bool {
    match wanted.expected {
        Expected::Struct(_) | Expected::Flattened | Expected::Tuple => false,
        Expected::Map => is_marked && only.meaning == Meaning::Map,
        Expected::List => matches!(only.meaning, Meaning::List | Meaning::Binary),
        Expected::Anything => is_marked || wanted.buffering == Buffering::Enum,
        Expected::Other => true,
    }
}

fn asked_column(
    columns: &[Arc<Node>],
    folders: &[Folder],
    name: &str,
) -> Result<Arc<Node>, Trouble> {
    match (find(columns, name, &[])?, folder_named(folders, name)) {
        (Some(column), _) => Ok(Arc::new(Node { name: name.to_owned(), ..Node::clone(column) })),
        (None, Some(folder)) => Ok(of_folder(name, folder)),
        (None, None) => Err(lacks(columns, name)),
    }
}

fn field_columns(
    columns: &[Arc<Node>],
    fields: &[Field],
    folders: &[Folder],
) -> Result<Vec<Arc<Node>>, Trouble> {
    let all_names = fields.iter().flat_map(|field| field.names.iter().copied()).collect_vec();
    let mut chosen = Vec::new();
    for field in fields {
        let mut found =
            field.names.iter().filter_map(|name| find(columns, name, &all_names).transpose());
        let name = field.names[0];
        chosen.extend(match found.next().transpose()? {
            Some(column) if column.meaning == Meaning::Struct => {
                Some(narrowed(column, name, field.parts())?)
            }
            Some(column) => Some(narrowed(column, name, &Parts::None)?),
            None => field.folder(folders).map(|folder| of_folder(name, folder)),
        });
    }
    Ok(chosen)
}

/// `column` as the field `name`, with only the fields of it that `parts` has.
fn narrowed(column: &Node, name: Name, parts: &Parts) -> Result<Arc<Node>, Trouble> {
    let mut node = Node { name: name.to_owned(), ..column.clone() };
    if let (Meaning::Struct, Parts::Struct { fields, .. }) = (column.meaning, parts) {
        let (all_names, mut kept) =
            (fields.iter().map(|(name, _)| *name).collect_vec(), Vec::new());
        for (name, parts) in fields {
            if let Some(child) = find(&column.children, name, &all_names)? {
                kept.push(narrowed(child, name, parts)?);
            }
        }
        // Only its fields tell whether a struct is a null, so one must stay.
        if !kept.is_empty() {
            node.children = kept;
        }
    }
    Ok(Arc::new(node))
}

fn of_folder(name: &str, folder: &Folder) -> Arc<Node> {
    let folder_value = folder.value.clone();
    Arc::new(Node { folder_value, ..Node::new(name, name, Meaning::Folder, Vec::new()) })
}

/// The column with just this name, or else with it in another case, unless that is among `taken`.
fn find<'a>(
    columns: &'a [Arc<Node>],
    name: &str,
    taken: &[Name],
) -> Result<Option<&'a Arc<Node>>, Trouble> {
    let mut found = columns.iter().filter(|column| column.name == name).collect_vec();
    if found.is_empty() {
        let is_alike = |other: &str| same_name(other, name) && !taken.contains(&other);
        found.extend(columns.iter().filter(|column| is_alike(&column.name)));
    }
    found
        .into_iter()
        .at_most_one()
        .map_err(|_| Trouble::File(format!("two columns are named {}; rename one", excerpt(name))))
}

pub fn named<'a>(columns: &'a [Arc<Node>], name: &str) -> Result<&'a Arc<Node>, Trouble> {
    find(columns, name, &[])?.ok_or_else(|| lacks(columns, name))
}

fn lacks(columns: &[Arc<Node>], name: &str) -> Trouble {
    let names = excerpts(columns.iter().map(|column| &column.name));
    Trouble::NoColumn(format!(
        "no column is named {}; the file has {names}. Check the name",
        excerpt(name)
    ))
}
