//! Times a workload on another Rust engine, as `solo` does on Tindra: `peers ENGINE WORKLOAD [FILE]`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::rc::Rc;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use foldhash::fast::FixedState;
use rayon::prelude::*;
use renoir::prelude::{BatchMode, RuntimeConfig, StreamContext};
use serde_json::{Value, json};
use timely::ExchangeData;
use timely::dataflow::InputHandle;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Operator;
use tindra_benches::text::words;
use tindra_benches::{mix, report_alone};

const THREADS: u64 = 2;
const PAIRS: u64 = 20_000_000;

type Table<K> = HashMap<K, u64, FixedState>;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let timed = |run: &dyn Fn() -> Result<Value>| report_alone(1, 5, run);
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["timely", "reduce_20m_5m_keys"] => {
            timed(&|| timely_sums(|worker| share(worker).map(pair)))
        }
        ["timely", "word_count", path] => timed(&|| timely_word_count(path.into())),
        ["renoir", "reduce_20m_5m_keys"] => timed(&renoir_reduce),
        ["renoir", "word_count", path] => timed(&|| renoir_word_count(path)),
        ["rayon", "word_count", path] => fold_and_merge(path),
        _ => bail!("there is no such workload; compare.py lists them"),
    }
}

fn pair(n: u64) -> (u64, u64) {
    ((mix(n) >> 1) % 5_000_000, n)
}

fn share(worker: u64) -> std::ops::Range<u64> {
    PAIRS * worker / THREADS..PAIRS * (worker + 1) / THREADS
}

fn add(a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
    (a.0 + b.0, a.1 + b.1)
}

fn result(digests: impl IntoIterator<Item = (u64, u64)>) -> Value {
    let (records, sum) = digests.into_iter().fold((0, 0), add);
    json!({ "records": records, "value_sum": sum })
}

/// Exchanges each worker's pairs by key, and sums them.
fn timely_sums<K, I>(pairs: impl Fn(u64) -> I + Send + Sync + 'static) -> Result<Value>
where
    K: ExchangeData + Clone + Hash + Eq,
    I: IntoIterator<Item = (K, u64)>,
{
    let workers = timely::execute(timely::Config::process(THREADS as usize), move |worker| {
        let (mut input, sums) = (InputHandle::new(), Rc::new(RefCell::new(Table::<K>::default())));
        let table = Rc::clone(&sums);
        // Middle bits, since the table uses the lowest and the highest.
        let by_key = Exchange::new(|pair: &(K, u64)| FixedState::default().hash_one(&pair.0) >> 32);
        worker.dataflow::<u64, _, _>(|scope| {
            input.to_stream(scope).container::<Vec<(K, u64)>>().sink(
                by_key,
                "sum",
                move |(input, _)| {
                    let mut table = table.borrow_mut();
                    input.for_each(|_, pairs| {
                        pairs.drain(..).for_each(|(key, n)| *table.entry(key).or_default() += n)
                    });
                },
            );
        });
        for (sent, pair) in pairs(worker.index() as u64).into_iter().enumerate() {
            input.send(pair);
            if sent % 65_536 == 0 {
                worker.step();
            }
        }
        drop(input);
        while worker.step() {}
        sums.take().values().map(|sum| (1, *sum)).fold((0, 0), add)
    });
    let digests =
        workers.map_err(anyhow::Error::msg)?.join().into_iter().collect::<Result<Vec<_>, _>>();
    Ok(result(digests.map_err(anyhow::Error::msg)?))
}

/// Each worker counts the lines that start in its share of the file, before the exchange.
fn timely_word_count(path: String) -> Result<Value> {
    let len = fs::metadata(&path)?.len();
    timely_sums(move |worker| {
        let (mut at, end) = (len * worker / THREADS, len * (worker + 1) / THREADS);
        let mut file = BufReader::with_capacity(64 << 10, File::open(&path).unwrap());
        if at > 0 {
            at = file.seek(SeekFrom::Start(at - 1)).unwrap()
                + file.skip_until(b'\n').unwrap() as u64;
        }
        let mut counts = Table::default();
        for line in file.lines().map(Result::unwrap) {
            if at >= end {
                break;
            }
            at += line.len() as u64 + 1;
            words(line).for_each(|word| *counts.entry(word).or_default() += 1);
        }
        counts
    })
}

fn renoir_reduce() -> Result<Value> {
    let context = StreamContext::new(RuntimeConfig::local(THREADS)?);
    let pairs = context
        .stream_par_iter(|worker, _| share(worker).map(pair))
        .batch_mode(BatchMode::fixed(4096));
    // With so many keys, this is faster than combining before the shuffle.
    let sums = pairs.group_by(|pair| pair.0).fold(0, |sum, pair| *sum += pair.1).drop_key();
    let digest = sums
        .fold_assoc((0, 0), |all, sum| *all = add(*all, (1, sum)), |a, b| *a = add(*a, b))
        .collect_vec();
    context.execute_blocking();
    Ok(result(digest.get().context("renoir gave no result")?))
}

fn renoir_word_count(path: &str) -> Result<Value> {
    let context = StreamContext::new(RuntimeConfig::local(THREADS)?);
    let all = context.stream_file(path).batch_mode(BatchMode::fixed(4096)).flat_map(words);
    let counts = all.group_by_count(Clone::clone).drop_key();
    let digest = counts
        .fold_assoc((0, 0), |all, n| *all = add(*all, (1, n as u64)), |a, b| *a = add(*a, b))
        .collect_vec();
    context.execute_blocking();
    Ok(result(digest.get().context("renoir gave no result")?))
}

/// The usual word count in rayon, as a whole program with the output of the `word_count` example.
fn fold_and_merge(path: &str) -> Result<()> {
    let count = |mut counts: Table<String>, line: &str| {
        let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words.for_each(|word| *counts.entry(word.to_lowercase()).or_default() += 1);
        counts
    };
    let merge = |mut a: Table<String>, b: Table<String>| {
        b.into_iter().for_each(|(word, count)| *a.entry(word).or_default() += count);
        a
    };
    let text = fs::read_to_string(path)?;
    let mut counts =
        Vec::from_iter(text.par_lines().fold(Table::default, count).reduce(Table::default, merge));
    counts.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
    counts.iter().take(20).for_each(|(word, count)| println!("{word}\t{count}"));
    Ok(())
}
