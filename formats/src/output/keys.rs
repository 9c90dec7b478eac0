//! The `column=value` folders in which the records of one key are written.

use itertools::Itertools;

use super::flatten::{Flat, Kind};
use crate::folders;
use crate::trouble::excerpt;

const LONGEST_NAME: usize = 255;

pub fn check_folder_columns(columns: &[String]) -> Result<(), &'static str> {
    let is_fit = !columns.is_empty()
        && columns.iter().all_unique()
        && columns.iter().all(|name| !name.is_empty());
    is_fit
        .then_some(())
        .ok_or("give one name for each part of the key, with none empty or repeated")
}

/// Replaces `folder` with the path for `key`, which ends in a slash.
pub(super) fn name_folder(
    columns: &[String],
    key: &Flat,
    folder: &mut String,
) -> Result<(), String> {
    if key.len() != columns.len() || key.is_map {
        return Err(format!(
            "the key must be a value, a tuple or a struct with one part for each of {columns:?}, and has {}",
            key.len()
        ));
    }
    folder.clear();
    for (column, cell) in columns.iter().zip(key.cells()) {
        let start = folder.len();
        folders::push_name(folder, column, (cell.kind != Kind::Null).then_some(cell.text));
        if folder.len() - start > LONGEST_NAME {
            return Err(format!(
                "the key {} is too long for a folder's name; shorten it",
                excerpt(cell.text)
            ));
        }
        folder.push('/');
    }
    Ok(())
}
