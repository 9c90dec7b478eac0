//! Sources and sinks of the user's, with and without their provided methods.
//!
//! Writers, iterators and futures hold an `Rc` here, since none of them need be `Send`.

use std::rc::Rc;
use std::sync::{Arc, Mutex};

use futures_util::stream::{self, Stream};
use tindra::services::{AsyncSink, AsyncSource, Attempt, Sink, Source, Token};
use tindra::{Action, BoxError, Dataset, ErrorKind};

use super::support::{Outcome, engine, eventually, in_order, kind, numbers};

/// A partition for each text.
struct Pages(Vec<&'static str>);

impl Source for Pages {
    type Item = u64;

    fn partitions(&self) -> usize {
        self.0.len()
    }

    fn open(&self, page: usize) -> Result<impl Iterator<Item = Result<u64, BoxError>>, BoxError> {
        let words = Rc::new(self.0[page].split(' ').collect::<Vec<_>>());
        Ok((0..words.len()).map(move |index| Ok(words[index].parse()?)))
    }
}

impl AsyncSource for Pages {
    type Item = u64;

    fn partitions(&self) -> usize {
        self.0.len()
    }

    async fn open(&self, page: usize) -> Result<impl Stream<Item = Result<u64, BoxError>>, BoxError> {
        let numbers = Source::open(self, page)?;
        tokio::task::yield_now().await;
        Ok(stream::iter(numbers))
    }
}

#[derive(Default)]
struct Journal {
    begun: Vec<Token>,
    attempts: Vec<Attempt>,
    committed: Vec<(Token, Vec<Vec<u64>>)>,
    aborted: Vec<Token>,
}

/// Has only the required methods. It cannot write 13, and cannot commit 14.
#[derive(Clone, Default)]
struct Table(Arc<Mutex<Journal>>);

type Staged = Rc<Vec<u64>>;

impl Sink<u64> for Table {
    type Writer = Staged;
    type Prepared = Vec<u64>;

    fn open(&self, attempt: &Attempt) -> Result<Staged, BoxError> {
        self.0.lock().unwrap().attempts.push(attempt.clone());
        Ok(Staged::default())
    }

    fn write(&self, staged: &mut Staged, record: u64) -> Outcome {
        Rc::make_mut(staged).push(record);
        if record == 13 { Err("unlucky".into()) } else { Ok(()) }
    }

    fn prepare(&self, staged: Staged) -> Result<Vec<u64>, BoxError> {
        Ok(staged.to_vec())
    }

    fn commit(&self, token: &Token, parts: Vec<Vec<u64>>) -> Outcome {
        if parts.concat().contains(&14) {
            return Err("refused".into());
        }
        self.0.lock().unwrap().committed.push((token.clone(), parts));
        Ok(())
    }

    fn abort(&self, token: &Token) -> Outcome {
        self.0.lock().unwrap().aborted.push(token.clone());
        Ok(())
    }
}

impl AsyncSink<u64> for Table {
    type Writer = Staged;
    type Prepared = Vec<u64>;

    async fn open(&self, attempt: &Attempt) -> Result<Staged, BoxError> {
        Sink::open(self, attempt)
    }

    async fn write(&self, staged: &mut Staged, records: Vec<u64>) -> Outcome {
        tokio::task::yield_now().await;
        records.into_iter().try_for_each(|record| Sink::write(self, staged, record))
    }

    async fn prepare(&self, staged: Staged) -> Result<Vec<u64>, BoxError> {
        Sink::prepare(self, staged)
    }

    async fn commit(&self, token: &Token, parts: Vec<Vec<u64>>) -> Outcome {
        Sink::commit(self, token, parts)
    }

    async fn abort(&self, token: &Token) -> Outcome {
        Sink::abort(self, token)
    }
}

/// Has the provided methods too.
struct Thorough<T>(T);

impl AsyncSource for Thorough<Pages> {
    type Item = u64;

    fn partitions(&self) -> usize {
        Source::partitions(&self.0)
    }

    fn open(&self, page: usize) -> impl Future<Output = Result<impl Stream<Item = Result<u64, BoxError>>, BoxError>> {
        AsyncSource::open(&self.0, page)
    }

    fn open_at_once(&self) -> usize {
        1
    }
}

impl Sink<u64> for Thorough<Table> {
    type Writer = Staged;
    type Prepared = Vec<u64>;

    fn begin(&self, token: &Token) -> Outcome {
        self.0.0.lock().unwrap().begun.push(token.clone());
        Ok(())
    }

    fn open(&self, attempt: &Attempt) -> Result<Staged, BoxError> {
        Sink::open(&self.0, attempt)
    }

    fn write(&self, staged: &mut Staged, record: u64) -> Outcome {
        Sink::write(&self.0, staged, record)
    }

    fn prepare(&self, staged: Staged) -> Result<Vec<u64>, BoxError> {
        Sink::prepare(&self.0, staged)
    }

    fn commit(&self, token: &Token, parts: Vec<Vec<u64>>) -> Outcome {
        Sink::commit(&self.0, token, parts)
    }

    fn abort(&self, token: &Token) -> Outcome {
        Sink::abort(&self.0, token)
    }
}

impl AsyncSink<u64> for Thorough<Table> {
    type Writer = Staged;
    type Prepared = Vec<u64>;

    async fn begin(&self, token: &Token) -> Outcome {
        Sink::begin(self, token)
    }

    fn open(&self, attempt: &Attempt) -> impl Future<Output = Result<Staged, BoxError>> {
        AsyncSink::open(&self.0, attempt)
    }

    fn write(&self, staged: &mut Staged, records: Vec<u64>) -> impl Future<Output = Outcome> {
        AsyncSink::write(&self.0, staged, records)
    }

    fn prepare(&self, staged: Staged) -> impl Future<Output = Result<Vec<u64>, BoxError>> {
        AsyncSink::prepare(&self.0, staged)
    }

    fn commit(&self, token: &Token, parts: Vec<Vec<u64>>) -> impl Future<Output = Outcome> {
        AsyncSink::commit(&self.0, token, parts)
    }

    fn abort(&self, token: &Token) -> impl Future<Output = Outcome> {
        AsyncSink::abort(&self.0, token)
    }

    fn open_at_once(&self) -> usize {
        1
    }
}

type Write = fn(Dataset<u64>, Table) -> Action<u64>;

const PLAIN: [Write; 2] = [|records, table| records.write_to(table), |records, table| records.write_to_async(table)];
const THOROUGH: [Write; 2] =
    [|records, table| records.write_to(Thorough(table)), |records, table| records.write_to_async(Thorough(table))];

#[test]
fn a_source_gives_its_partitions_in_order_or_fails_the_task() {
    let engine = engine();
    let read = |last: &'static str| -> [Dataset<u64>; 3] {
        let pages = || Pages(vec!["1 2", last]);
        [engine.read_from(pages()), engine.read_from_async(pages()), engine.read_from_async(Thorough(pages()))]
    };
    for (good, bad) in read("3").into_iter().zip(read("3 x")) {
        assert_eq!((good.partitions(), in_order(good)), (2, vec![1, 2, 3]));
        assert_eq!(kind(bad.collect().wait()), ErrorKind::TaskFailed);
    }
    assert_eq!([AsyncSource::open_at_once(&Pages(vec![])), AsyncSink::open_at_once(&Table::default())], [8, 8]);
}

#[test]
fn a_sink_commits_once_with_its_parts_in_order() -> Outcome {
    let engine = engine();
    for write in PLAIN.into_iter().chain(THOROUGH) {
        let table = Table::default();
        assert_eq!(write(numbers(&engine, 0..4), table.clone()).wait()?, 4);
        let journal = table.0.lock().unwrap();
        let token: &Token = journal.attempts[0].token();
        assert_eq!(journal.committed, [(token.clone(), vec![vec![0, 1], vec![2, 3]])]);
        assert!(journal.aborted.is_empty());

        let text: &str = token.as_str();
        assert!(text.len() == 32 && text.chars().all(|c| c.is_ascii_digit() || c.is_ascii_lowercase()));
        assert_eq!((token.to_string().as_str(), serde_json::to_value(token)?), (text, text.into()));
        let [(first, one), (second, other)]: [(usize, String); 2] =
            [0, 1].map(|index| (journal.attempts[index].partition(), journal.attempts[index].name()));
        assert!(first + second == 1 && one != other && one.starts_with(&format!("{token}_")));
    }
    Ok(())
}

#[test]
fn a_sink_that_has_begun_and_cannot_write_or_commit_is_aborted() {
    let engine = engine();
    for write in THOROUGH {
        for (records, expected) in [(10..14, ErrorKind::TaskFailed), (14..16, ErrorKind::HandlerFailed)] {
            let table = Table::default();
            assert_eq!(kind(write(numbers(&engine, records), table.clone()).wait()), expected);
            let token = eventually(|| table.0.lock().unwrap().aborted.pop());
            let journal = table.0.lock().unwrap();
            assert!(journal.begun == [token] && journal.committed.is_empty());
        }
    }
}
