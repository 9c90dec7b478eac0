//! Stands in for Parquet's reader in a build without it.

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use tindra_lineage::{Failure, FailureKind};

use super::wanted::Wanted;
use crate::caller::Caller;
use crate::options::Options;
use crate::source::Entry;
use crate::trouble::{Fault, Trouble};

pub enum Table {}

impl Table {
    pub fn find(_: &Entry, _: &Options, _: &Wanted, _: &Caller) -> Result<Arc<Self>, Trouble> {
        let message = "reading Parquet needs tindra's `parquet` feature";
        Err(Trouble::Failed(Failure::new(FailureKind::InvalidJob, message).into()))
    }

    pub fn names(&self) -> Vec<String> {
        match *self {}
    }
}

pub enum Rows {}

impl Rows {
    pub fn open(table: Arc<Table>, _: &Entry, _: Range<u64>, _: &Caller) -> Result<Self, Trouble> {
        match *table {}
    }

    pub fn advance(&mut self) -> Result<bool, Trouble> {
        match *self {}
    }

    pub fn record<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Box<Fault>> {
        match *self {}
    }

    pub fn number(&self) -> u64 {
        match *self {}
    }

    pub fn take_bytes(&self) -> u64 {
        match *self {}
    }
}
