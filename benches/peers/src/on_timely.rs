//! The workloads on timely.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Error, Result};
use compact_str::CompactString;
use timely::ExchangeData;
use timely::dataflow::InputHandle;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Operator;
use timely::worker::Worker;
use tindra_benches::Table;
use tindra_benches::expert::{BUCKETS, bucket_of, sum_by_key};
use tindra_benches::records::{Digest, Pair};
use tindra_benches::text::words;

use crate::workers::{WORKERS, pairs_of, share};

/// Each worker puts what it receives into buckets that fit the cache, and then sums each.
pub fn reduce() -> Result<Digest> {
    on_workers(|worker| {
        let keep =
            |buckets: &mut Vec<Vec<Pair>>, pair: Pair| buckets[bucket_of(&pair.0)].push(pair);
        let pairs = pairs_of(worker.index() as u64);
        let buckets = exchange(worker, pairs, vec![Vec::new(); BUCKETS], keep);
        let mut table = Table::default();
        let digests = buckets.into_iter().map(|bucket| sum_by_key(&mut table, [bucket]));
        Ok(digests.fold(Digest::default(), Digest::merge))
    })
}

/// Each worker counts its share of the file before the exchange.
pub fn word_count(path: String) -> Result<Digest> {
    let len = fs::metadata(&path)?.len();
    on_workers(move |worker| {
        let counts = count_lines_starting_in(&path, share(len, worker.index() as u64))?;
        let add = |all: &mut Table<_, u64>, (word, count)| *all.entry(word).or_default() += count;
        let all = exchange(worker, counts, Table::default(), add);
        Ok(all.into_iter().map(|(word, count)| (word.len() as u64, count)).collect())
    })
}

fn count_lines_starting_in(path: &str, bytes: Range<u64>) -> io::Result<Table<CompactString, u64>> {
    let (mut file, mut at) = (BufReader::with_capacity(64 << 10, File::open(path)?), bytes.start);
    if at > 0 {
        at = file.seek(SeekFrom::Start(at - 1))? + file.skip_until(b'\n')? as u64;
    }
    let (mut lines, mut counts) = (file.lines(), Table::default());
    while at < bytes.end
        && let Some(line) = lines.next().transpose()?
    {
        at += line.len() as u64 + 1;
        words(line).for_each(|word| *counts.entry(word).or_default() += 1);
    }
    Ok(counts)
}

fn on_workers(
    work: impl Fn(&mut Worker) -> Result<Digest> + Send + Sync + 'static,
) -> Result<Digest> {
    let workers = timely::execute(timely::Config::process(WORKERS as usize), work);
    let mut outcomes = workers.map_err(Error::msg)?.join().into_iter();
    outcomes
        .try_fold(Digest::default(), |all, outcome| Ok(all.merge(outcome.map_err(Error::msg)??)))
}

/// Sends each pair to the worker that owns its key, which adds it to its `state`.
fn exchange<K: ExchangeData + Clone + std::hash::Hash, S: Default + 'static>(
    worker: &mut Worker,
    pairs: impl IntoIterator<Item = (K, u64)>,
    state: S,
    receive: impl Fn(&mut S, (K, u64)) + 'static,
) -> S {
    let (mut input, state) = (InputHandle::new(), Rc::new(RefCell::new(state)));
    let shared = Rc::clone(&state);
    let by_key = Exchange::new(|pair: &(K, u64)| bucket_of(&pair.0) as u64);
    worker.dataflow::<u64, _, _>(|scope| {
        let stream = input.to_stream(scope).container::<Vec<(K, u64)>>();
        stream.sink(by_key, "receive", move |(input, _)| {
            let mut state = shared.borrow_mut();
            input.for_each(|_, pairs| pairs.drain(..).for_each(|pair| receive(&mut state, pair)));
        });
    });
    for (sent, pair) in pairs.into_iter().enumerate() {
        input.send(pair);
        if sent % 65_536 == 0 {
            worker.step();
        }
    }
    drop(input);
    while worker.step() {}
    state.take()
}
