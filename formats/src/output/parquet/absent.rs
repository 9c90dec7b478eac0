//! Stands in for Parquet's writer in a build without it.

use std::marker::PhantomData;

use super::{Attempts, Written};
use crate::caller::Caller;

pub struct ParquetWriter<T>(Never, PhantomData<fn(T)>);

enum Never {}

impl<T> ParquetWriter<T> {
    pub fn new() -> Result<Self, String> {
        Err("writing Parquet needs tindra's `parquet` feature".into())
    }

    pub fn write(&self, _: &Attempts, _: impl Iterator<Item = T>, _: &Caller) -> Written {
        match self.0 {}
    }

    pub fn write_by_key<K>(
        &self,
        _: &Attempts,
        _: &[String],
        _: impl Iterator<Item = (K, T)>,
        _: &Caller,
    ) -> Written {
        match self.0 {}
    }
}
