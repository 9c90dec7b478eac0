//! Names that are no data, though they lie among it.

use std::ffi::OsStr;
use std::path::Path;

pub const SUCCESS: &str = "_SUCCESS";

/// The bookkeeping and unfinished work of Hadoop, Spark, Hive and Impala, and of desktops.
const NAMES: [&str; 11] = [
    SUCCESS,
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_spark_metadata",
    "_delta_log",
    "_impala_insert_staging",
    "__magic",
    "__MACOSX",
    "Thumbs.db",
    "desktop.ini",
];
/// Hadoop ends the name of an object so, to make it stand for a folder.
pub const FOLDER_STAND_IN: &str = "_$folder$";
/// The first is an unfinished `hdfs dfs -put`.
const ENDINGS: [&str; 2] = ["._COPYING_", FOLDER_STAND_IN];

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

pub fn is_leftover(name: &str) -> bool {
    NAMES.contains(&name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || is_unfinished(name)
        || is_commit_record(name)
}

/// Hive and S3A follow these with a task's or a job's id, so `_tmp.csv` is data.
fn is_unfinished(name: &str) -> bool {
    let id =
        ["_tmp.", "_task_tmp.", "__magic_job"].iter().find_map(|start| name.strip_prefix(start));
    id.is_some_and(|id| id.starts_with(|c: char| c.is_ascii_digit() || c == '-'))
}

/// Hadoop keeps a job's history beside its output.
pub fn is_job_history(path: &Path) -> bool {
    path.ends_with("_logs") && path.join("history").is_dir()
}

/// Such a record has an id and no extension, so `_started_jobs.csv` is data.
pub fn is_commit_record(name: &str) -> bool {
    (name.starts_with("_committed_") || name.starts_with("_started_")) && !name.contains('.')
}
