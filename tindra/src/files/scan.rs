//! The readers that lend each record to a closure, and so allocate nothing for it.

use std::marker::PhantomData;
use std::{fmt, iter};

use tindra_executor::Task;
use tindra_formats::Format;

use super::source::{Reading, Source};
use super::{Borrowing, Files, Lent, Lines, Rows};
use crate::dataset::{UserFn, reduced_by_ref};
use crate::graph::{Meta, pipe};
use crate::{Data, Dataset, Engine, Key, Pipe, Tally};

/// Files whose lines or rows are lent to one closure, which makes a [`Dataset`] of them. Cheap to clone.
///
/// The files are read just as by [`Engine::read_lines`] and the other readers, with the same options
/// and errors.
#[must_use = "a scan does nothing until it is made a dataset, and an action runs"]
pub struct Scan<L> {
    meta: Meta,
    source: Source,
    lent: PhantomData<fn() -> L>,
}

impl Engine {
    /// As [`read_lines`](Self::read_lines), but each line is lent as a `&str`.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let poem = Files::from_bytes("poem.txt", "red\ngreen");
    /// assert_eq!(Engine::new()?.scan_lines(poem).map(|line| line.len()).sum().wait()?, 8);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn scan_lines(&self, files: Files) -> Scan<Lines> {
        Scan::new(self, Reading::lines("scan_lines"), files)
    }

    /// As [`read_csv`](Self::read_csv), but each row is lent as a type that [borrows](Borrowing).
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let sales = Files::from_bytes("sales.csv", "shop,cents\nquay,300\npier,50\n");
    /// let engine = Engine::new()?;
    /// let sales = engine.scan_csv::<(&str, u64)>(sales);
    /// let at_quay = sales.filter_map(|(shop, cents)| (shop == "quay").then_some(cents));
    /// assert_eq!(at_quay.sum().wait()?, 300);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn scan_csv<T: Borrowing>(&self, files: Files) -> Scan<Rows<T>> {
        Scan::new(self, Reading::records::<T::Row<'static>>("scan_csv", Format::Csv, &files), files)
    }

    /// As [`read_json_lines`](Self::read_json_lines), but each row is lent as a type that
    /// [borrows](Borrowing). A line is slower if a `&str` of it has escapes; a `Cow<str>` avoids that.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let log = Files::from_bytes("log.jsonl", r#"{"path": "/a", "ms": 5}"#).columns(["path"]);
    /// let engine = Engine::new()?;
    /// let lengths = engine.scan_json_lines::<&str>(log).map(|path| path.len());
    /// assert_eq!(lengths.collect().wait()?, [2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn scan_json_lines<T: Borrowing>(&self, files: Files) -> Scan<Rows<T>> {
        let reading =
            Reading::records::<T::Row<'static>>("scan_json_lines", Format::JsonLines, &files);
        Scan::new(self, reading, files)
    }

    /// As [`read_parquet`](Self::read_parquet), but each row is lent as a type that [borrows](Borrowing).
    ///
    /// ```no_run
    /// # use tindra::{Engine, Files};
    /// let notes = Files::find("sales/")?.columns(["note"]);
    /// let longest = Engine::new()?.scan_parquet::<&str>(notes).map(|note| note.len()).max().wait()?;
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn scan_parquet<T: Borrowing>(&self, files: Files) -> Scan<Rows<T>> {
        let reading = Reading::records::<T::Row<'static>>("scan_parquet", Format::Parquet, &files);
        Scan::new(self, reading, files)
    }

    /// As [`read_table`](Self::read_table), but each row is lent as a type that [borrows](Borrowing).
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let shops = Files::find("examples/data/shops.jsonl")?.columns(["shop"]);
    /// let engine = Engine::new()?;
    /// let longest = engine.scan_table::<&str>(shops).map(|shop| shop.len()).max();
    /// assert!(longest.wait()? > Some(0));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn scan_table<T: Borrowing>(&self, files: Files) -> Scan<Rows<T>> {
        let reading = Reading::records::<T::Row<'static>>("scan_table", Format::ByName, &files);
        Scan::new(self, reading, files)
    }
}

impl<L: Lent> Scan<L> {
    #[track_caller]
    fn new(engine: &Engine, reading: Reading, files: Files) -> Self {
        let (meta, source) = Source::new(engine, reading, files);
        Self { meta, source, lent: PhantomData }
    }

    /// Makes a lazy dataset of what `f` returns for each line or row, in order. That cannot borrow from the line or
    /// row.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let poem = engine.scan_lines(Files::from_bytes("poem.txt", "red\ngreen"));
    /// assert_eq!(poem.map(|line| line.len() as u64).collect().wait()?, [3, 5]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        f: impl Fn(L::Item<'_>) -> U + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        self.filter_map_as("map", move |item| Some(f(item)))
    }

    /// Like [`map`](Self::map), but drops the lines or rows for which `f` returns `None`.
    ///
    /// ```
    /// # use tindra::Files;
    /// # let engine = tindra::Engine::new()?;
    /// let log = engine.scan_lines(Files::from_bytes("app.log", "ok\nerror: no disk\nok"));
    /// let errors = log.filter_map(|line| line.strip_prefix("error: ").map(str::to_owned));
    /// assert_eq!(errors.collect().wait()?, ["no disk"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        self,
        f: impl Fn(L::Item<'_>) -> Option<U> + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        self.filter_map_as("filter_map", f)
    }

    /// As [`Dataset::reduce_by_ref`], so that keys can be borrowed from the file's text.
    ///
    /// ```
    /// # use tindra::{Engine, Files};
    /// let engine = Engine::new()?;
    /// let text = engine.scan_lines(Files::from_bytes("poem.txt", "to be or\nnot to be"));
    /// let counts = text.reduce_by_ref(
    ///     |line, counts| line.split(' ').for_each(|word| counts.add(word, 1)),
    ///     |a, b| a + b,
    /// );
    /// assert_eq!(counts.lookup(String::from("be")).wait()?, [2]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_by_ref<K: Key, V: Data>(
        self,
        emit: impl Fn(L::Item<'_>, &mut Tally<'_, '_, K, V>) + Send + Sync + 'static,
        merge: impl Fn(V, V) -> V + Send + Sync + 'static,
    ) -> Dataset<(K, V), impl Pipe<Item = (K, V)>> {
        let source = self.source;
        reduced_by_ref(&self.meta, merge, move |task, partition, tally| {
            let mut reader = source.open::<L::Parser>(task, partition);
            while reader
                .next(|parsed| tally.fill_by(|tally| emit(L::lend(parsed), tally)))
                .is_some()
            {}
        })
    }

    #[track_caller]
    fn filter_map_as<U: Send + 'static>(
        self,
        name: &'static str,
        f: impl Fn(L::Item<'_>) -> Option<U> + Send + Sync + 'static,
    ) -> Dataset<U, impl Pipe<Item = U>> {
        let meta = self.meta.then(name).by_record().build();
        let (source, f) = (self.source, UserFn::new(&meta, f));
        let open = move |task: &Task, partition| {
            let (mut reader, f) = (source.open::<L::Parser>(task, partition), f.clone());
            iter::from_fn(move || {
                loop {
                    if let Some(made) = reader.next(|parsed| f.call(|f| f(L::lend(parsed))))? {
                        return Some(made);
                    }
                }
            })
        };
        Dataset::new(meta, pipe(open))
    }
}

impl<L> Clone for Scan<L> {
    fn clone(&self) -> Self {
        Self { meta: self.meta.clone(), source: self.source.clone(), lent: PhantomData }
    }
}

impl<L> fmt::Debug for Scan<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scan").field(&self.meta.node).finish()
    }
}
