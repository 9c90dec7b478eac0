//! What is printed as `expected`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tindra_benches::mix;

use crate::operators::{Computed, Row};

#[derive(Serialize)]
pub struct Expected {
    /// Always empty: here, no stage depends on what a sort's sample held.
    pub unportable: [&'static str; 0],
    pub datasets: BTreeMap<String, Shape>,
    /// `None` for an action that runs no job.
    pub actions: Vec<Option<Answer>>,
}

#[derive(Serialize)]
pub struct Shape {
    pub partitions: usize,
    pub partitioner: Option<String>,
}

#[derive(Serialize)]
pub struct Answer {
    pub count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sorted: Option<bool>,
    pub computed: Computed,
    pub jobs: Vec<Job>,
}

#[derive(Serialize)]
pub struct Job {
    pub role: &'static str,
    pub dataset: String,
    pub stages: Vec<Stage>,
}

#[derive(Serialize)]
pub struct Stage {
    pub name: String,
    pub kind: &'static str,
    pub tasks: usize,
    pub ran: bool,
    pub datasets: BTreeSet<String>,
    pub parents: BTreeSet<String>,
}

/// Does not depend on the order of the rows.
pub fn checksum(rows: &[Row]) -> String {
    let hashes = rows.iter().map(|&(k, v)| mix(mix(k as u64).wrapping_add(v as u64)));
    format!("{:016x}", hashes.fold(0, u64::wrapping_add))
}
