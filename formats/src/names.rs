//! How writers name their files. In an object store, each name has the id of its job.
//!
//! | On a disk | In an object store |
//! | --- | --- |
//! | `part-00012.csv.gz` | `part-00012-<id>.csv.gz` |
//! | `.tindra-csv-no-header` | `.tindra-<id>-csv-no-header` |

use crate::listing::leftovers;

pub const OWN_PREFIX: &str = ".tindra-";
pub const ID_LEN: usize = 16;

/// `ending` starts with a dot. `job` is empty on a disk.
pub fn part(partition: usize, partitions: usize, job: &str, ending: &str) -> String {
    // Padded alike, so that name order is partition order.
    let digits = partitions.to_string().len().max(5);
    format!("part-{partition:0digits$}{}{job}{ending}", if job.is_empty() { "" } else { "-" })
}

/// A file of a job's that is no data.
pub fn hidden(job: &str, what: &str) -> String {
    format!("{OWN_PREFIX}{job}{}{what}", if job.is_empty() { "" } else { "-" })
}

fn is_id(text: &str) -> bool {
    text.len() == ID_LEN && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub struct PartName<'a> {
    pub job: &'a str,
    /// `csv` for `part-00012.csv.gz`.
    pub format: &'a str,
}

/// `None` if no writer of ours gives a part this name.
pub fn parse_part(name: &str) -> Option<PartName<'_>> {
    let (stem, extension) = name.strip_prefix("part-")?.split_once('.')?;
    let (number, job) = stem.split_once('-').filter(|(_, job)| is_id(job)).unwrap_or((stem, ""));
    let format = extension.trim_end_matches(".gz").trim_end_matches(".zst");
    let is_ours =
        number.parse::<u64>().is_ok() && ["txt", "csv", "jsonl", "parquet"].contains(&format);
    is_ours.then_some(PartName { job, format })
}

/// The job of one of our parts or hidden files.
pub fn own_job_of(name: &str) -> Option<&str> {
    let Some(rest) = name.strip_prefix(OWN_PREFIX) else { return Some(parse_part(name)?.job) };
    let (first, _) = rest.split_once('-')?;
    if first == "csv" { Some("") } else { Some(first).filter(|job| is_id(job)) }
}

/// Whether it is one of any job's [`hidden`] files whose `what` starts with `kind`.
pub fn is_of_kind(name: &str, kind: &str) -> bool {
    own_job_of(name).is_some_and(|job| name.starts_with(&hidden(job, kind)))
}

/// The same as [`own_job_of`], where Spark's files count as those of a job without an id.
pub fn job_of(name: &str) -> Option<&str> {
    own_job_of(name).or_else(|| is_of_spark(name).then_some(""))
}

/// Whether `overwrite` may remove it. In a folder that is marked complete, Spark's files pass too.
pub fn is_replaceable(name: &str, is_marked: bool) -> bool {
    own_job_of(name).is_some() || name == leftovers::SUCCESS || (is_marked && is_of_spark(name))
}

fn is_of_spark(name: &str) -> bool {
    let number = ["part-r-", "part-m-", "part-"].iter().find_map(|start| name.strip_prefix(start));
    number.is_some_and(|number| number.bytes().take_while(u8::is_ascii_digit).count() >= 5)
        || (name.starts_with('.') && name.ends_with(".crc"))
        || leftovers::is_commit_record(name)
}

/// Splits a key after its last slash.
pub fn folder_and_name(key: &str) -> (&str, &str) {
    key.split_at(key.rfind('/').map_or(0, |slash| slash + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_file_is_told_by_its_kind_with_or_without_a_job() {
        let job = "0123456789abcdef";
        assert!(is_of_kind(&hidden("", "csv-no-header"), "csv-"));
        assert!(is_of_kind(&hidden(job, "csv-no-header"), "csv-"));
        assert!(!is_of_kind(&hidden(job, "upload-1"), "csv-"));
        assert!(!is_of_kind(&part(0, 1, job, ".csv"), "csv-"));
    }
}
