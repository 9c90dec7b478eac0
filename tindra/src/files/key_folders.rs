//! The writers that make a `key=value` folder for each key.

use std::fmt::{self, Display};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra_formats::{
    CsvEncoder, Encoder, JsonEncoder, LineEncoder, ParquetWriter, Writing, check_folder_columns,
};

use super::write::{write_parquet, write_parts};
use super::{CsvStyle, Output};
use crate::error::invalid;
use crate::{Action, Dataset, Pipe};

/// Pairs that are about to be written, each value into the folder of its key. See [`Dataset::in_folders`].
#[must_use = "nothing is written until a writer's action runs"]
pub struct KeyFolders<K, V, P> {
    pairs: Dataset<(K, V), P>,
    columns: Vec<String>,
}

impl<K: Serialize + Send + 'static, V: Send + 'static, P: Pipe<Item = (K, V)>> Dataset<(K, V), P> {
    /// Prepares to write each value into a folder named for its key, such as `year=2025/`, as Spark's
    /// `partitionBy` does. A key of several parts takes a name for each, and makes nested folders.
    ///
    /// Each partition writes one file for each of its keys, of which it may have 10,000. For one
    /// file a folder, call [`partition_by`](Self::partition_by) first.
    ///
    /// ```
    /// # use tindra::{Engine, Files, files::CsvStyle};
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let folder = scratch.path().join("sales");
    /// let engine = Engine::new()?;
    /// let sales = engine.parallelize([(2024, 7), (2025, 9)], 1);
    /// sales.in_folders(["year"]).write_csv(&folder, CsvStyle::new().header(["items"])).wait()?;
    /// assert!(folder.join("year=2025/part-00000.csv").exists());
    ///
    /// let files = Files::find(&folder)?.columns(["year", "items"]);
    /// assert_eq!(engine.read_csv::<(u32, u32)>(files).collect().wait()?, [(2024, 7), (2025, 9)]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn in_folders(
        &self,
        columns: impl IntoIterator<Item: Into<String>>,
    ) -> KeyFolders<K, V, P> {
        let mut pairs = self.clone();
        let columns = Vec::from_iter(columns.into_iter().map(Into::into));
        if let Err(mistake) = check_folder_columns(&columns) {
            pairs.meta.refuse(invalid(format!("`in_folders`: {mistake}")));
        }
        KeyFolders { pairs, columns }
    }
}

impl<K: Serialize + Send + 'static, V: Send + 'static, P: Pipe<Item = (K, V)>> KeyFolders<K, V, P> {
    /// Writes each value on a line in its key's folder, as [`Dataset::write_lines`] does, and gives the number of
    /// values.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// let sales = engine.parallelize([(2024, 7), (2025, 9)], 1);
    /// sales.in_folders(["year"]).write_lines("sales").wait()?;
    /// assert_eq!(std::fs::read_to_string("sales/year=2025/part-00000.txt")?, "9\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn write_lines(&self, output: impl Into<Output>) -> Action<u64>
    where
        V: Display,
    {
        self.write(output.into(), Writing::Lines, || LineEncoder)
    }

    /// Writes each value as a row of CSV in its key's folder, as [`Dataset::write_csv`] does, and gives the number of
    /// values.
    ///
    /// ```
    /// # use tindra::files::CsvStyle;
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// let sales = engine.parallelize([(2024, 7), (2025, 9)], 1);
    /// sales.in_folders(["year"]).write_csv("sales", CsvStyle::new().header(["items"])).wait()?;
    /// assert_eq!(std::fs::read_to_string("sales/year=2025/part-00000.csv")?, "items\n9\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn write_csv(&self, output: impl Into<Output>, style: CsvStyle) -> Action<u64>
    where
        V: Serialize,
    {
        self.write(output.into(), Writing::Csv(style.inner.clone()), move || {
            CsvEncoder::new(style.inner.clone())
        })
    }

    /// Writes each value as a line of JSON in its key's folder, as [`Dataset::write_json_lines`] does, and gives the
    /// number of values.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # std::env::set_current_dir(&scratch).unwrap();
    /// # let engine = tindra::Engine::new()?;
    /// let sales = engine.parallelize([(2024, 7), (2025, 9)], 1);
    /// sales.in_folders(["year"]).write_json_lines("sales").wait()?;
    /// assert_eq!(std::fs::read_to_string("sales/year=2025/part-00000.jsonl")?, "9\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn write_json_lines(&self, output: impl Into<Output>) -> Action<u64>
    where
        V: Serialize,
    {
        self.write(output.into(), Writing::JsonLines, JsonEncoder::default)
    }

    /// Writes each value as a row of Parquet in its key's folder, as [`Dataset::write_parquet`] does, and gives the
    /// number of values. Needs the `parquet` feature.
    ///
    /// ```no_run
    /// # let engine = tindra::Engine::new()?;
    /// let sales = engine.parallelize([(2024, 7), (2025, 9)], 1);
    /// sales.in_folders(["year"]).write_parquet("sales").wait()?;
    /// assert!(std::path::Path::new("sales/year=2025/part-00000.parquet").exists());
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn write_parquet(&self, output: impl Into<Output>) -> Action<u64>
    where
        V: Serialize + DeserializeOwned,
    {
        let columns = self.columns.clone();
        write_parquet(
            &self.pairs,
            output.into(),
            move |writer: &ParquetWriter<V>, pairs, attempts, caller| {
                writer.write_by_key(attempts, &columns, pairs, caller)
            },
        )
    }

    #[track_caller]
    fn write<E: Encoder<V>>(
        &self,
        output: Output,
        writing: Writing,
        encoder: impl Fn() -> E + Send + Sync + 'static,
    ) -> Action<u64> {
        let columns = self.columns.clone();
        write_parts(&self.pairs, output, writing, move |pairs, attempts, caller| {
            attempts.write_by_key(&columns, pairs, encoder(), caller)
        })
    }
}

impl<K, V, P> fmt::Debug for KeyFolders<K, V, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyFolders").field("columns", &self.columns).finish_non_exhaustive()
    }
}
