//! The records that a reader has skipped.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use tindra_formats::{MOST_LISTED, Skipped, SkippedRecord};

use crate::{Accumulator, TaskContext};

/// What [`Files::skip_and_list_bad_records`](crate::Files::skip_and_list_bad_records) has skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadRecords {
    count: u64,
    listed: Vec<BadRecord>,
}

/// One record that was skipped. Displays as its file, line and cause.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BadRecord {
    file: String,
    line: u64,
    cause: String,
}

impl BadRecords {
    /// How many were skipped, listed or not.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Up to 1,000 of them, in order of file name and line.
    pub fn listed(&self) -> &[BadRecord] {
        &self.listed
    }
}

impl AddAssign for BadRecords {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.listed.extend(other.listed);
        self.listed.sort();
        self.listed.truncate(MOST_LISTED);
    }
}

impl BadRecord {
    /// The file's name, as in [`Files::names`](crate::Files::names).
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line of the fault, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The column, the cell and what is wrong with it. The wording may change.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.cause)
    }
}

/// Where a reader's tasks report what they skip.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SkipCounters {
    pub count: Option<Accumulator<u64>>,
    pub list: Option<Accumulator<BadRecords>>,
}

impl SkipCounters {
    pub fn add(&self, task: &TaskContext, Skipped { count, listed }: Skipped) {
        if count == 0 {
            return;
        }
        if let Some(total) = &self.count {
            total.add(task, count);
        }
        if let Some(list) = &self.list {
            let record =
                |SkippedRecord { file, line, reason }| BadRecord { file, line, cause: reason };
            list.add(task, BadRecords { count, listed: listed.into_iter().map(record).collect() });
        }
    }
}
