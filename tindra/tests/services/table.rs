//! A sink of both kinds, whose steps a test can fail or hold up.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tindra::BoxError;
use tindra::services::{AsyncSink, Attempt, Sink, Token};

use crate::service::Service;
use crate::support::Gate;

type Hook = dyn Fn(&str, Option<usize>) -> Result<(), BoxError> + Send + Sync;

/// A table with a staging area, as the manual says to write one.
#[derive(Clone)]
pub struct Table {
    pub contents: Arc<Mutex<Contents>>,
    /// Called at the start of each step, with its name and its partition.
    pub before: Arc<Hook>,
    /// What the async steps of tasks wait for.
    pub service: Service,
    pub aborted: Gate,
}

#[derive(Default)]
pub struct Contents {
    rows: Vec<u64>,
    staged: BTreeMap<String, Vec<u64>>,
    pub endings: Vec<(&'static str, Token)>,
}

impl Table {
    pub fn new() -> Self {
        Self::with(|_, _| Ok(()))
    }

    pub fn with(
        before: impl Fn(&str, Option<usize>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        let (contents, aborted) = Default::default();
        Self { contents, before: Arc::new(before), service: Service::open(), aborted }
    }

    /// Its rows, how many attempts have records staged, and how jobs have ended.
    pub fn state(&self) -> (Vec<u64>, usize, Vec<&'static str>) {
        let Contents { rows, staged, endings } = &*self.contents.lock().unwrap();
        (rows.clone(), staged.len(), endings.iter().map(|(ending, _)| *ending).collect())
    }

    fn end(&self, ending: &'static str, token: &Token, parts: &[String]) {
        let Contents { rows, staged, endings } = &mut *self.contents.lock().unwrap();
        rows.extend(parts.iter().flat_map(|part| &staged[part]));
        staged.retain(|attempt, _| !attempt.starts_with(token.as_str()));
        endings.push((ending, token.clone()));
    }
}

impl Sink<u64> for Table {
    type Writer = Attempt;
    type Prepared = String;

    fn begin(&self, _: &Token) -> Result<(), BoxError> {
        (self.before)("begin", None)
    }

    fn open(&self, attempt: &Attempt) -> Result<Attempt, BoxError> {
        (self.before)("open", Some(attempt.partition()))?;
        assert!(self.contents.lock().unwrap().staged.insert(attempt.name(), Vec::new()).is_none());
        Ok(attempt.clone())
    }

    fn write(&self, attempt: &mut Attempt, record: u64) -> Result<(), BoxError> {
        (self.before)("write", Some(attempt.partition()))?;
        self.contents.lock().unwrap().staged.entry(attempt.name()).or_default().push(record);
        Ok(())
    }

    fn prepare(&self, attempt: Attempt) -> Result<String, BoxError> {
        (self.before)("prepare", Some(attempt.partition())).map(|()| attempt.name())
    }

    fn commit(&self, token: &Token, parts: Vec<String>) -> Result<(), BoxError> {
        (self.before)("commit", None).map(|()| self.end("commit", token, &parts))
    }

    fn abort(&self, token: &Token) -> Result<(), BoxError> {
        self.end("abort", token, &[]);
        self.aborted.pass();
        Ok(())
    }
}

impl AsyncSink<u64> for Table {
    type Writer = Attempt;
    type Prepared = String;

    async fn begin(&self, token: &Token) -> Result<(), BoxError> {
        tokio::spawn(async {}).await?;
        Sink::begin(self, token)
    }

    async fn open(&self, attempt: &Attempt) -> Result<Attempt, BoxError> {
        Sink::open(self, self.service.clone().echo(attempt).await)
    }

    async fn write(&self, attempt: &mut Attempt, records: Vec<u64>) -> Result<(), BoxError> {
        tokio::spawn(async {}).await?;
        assert!((1..=1000).contains(&records.len()));
        records.into_iter().try_for_each(|record| Sink::write(self, attempt, record))
    }

    async fn prepare(&self, attempt: Attempt) -> Result<String, BoxError> {
        Sink::prepare(self, attempt)
    }

    async fn commit(&self, token: &Token, parts: Vec<String>) -> Result<(), BoxError> {
        tokio::spawn(async {}).await?;
        Sink::commit(self, token, parts)
    }

    async fn abort(&self, token: &Token) -> Result<(), BoxError> {
        tokio::spawn(async {}).await?;
        Sink::abort(self, token)
    }

    fn open_at_once(&self) -> usize {
        3
    }
}
