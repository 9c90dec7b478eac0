//! Whatever has changed since the last run, the answer is that from an empty folder.

use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use serde::{Deserialize, Serialize};
use tindra::{Accumulator, Action, Dataset, Engine, Files, Plans};

use crate::scene::{Place, scene};
use crate::support::{seeded, sorted};

type Pair = (u64, u64);
type Pairs = Dataset<Pair>;
/// Takes the records so far, those of the files, and the argument's number.
type Operator = fn(Pairs, Pairs, u64) -> Pairs;
type Ending = fn(Pairs, u64) -> Action<Vec<Pair>>;

/// These see where a record is, so they come first, while that is well defined.
const BY_POSITION: [Operator; 11] = [
    |pairs, _, _| pairs,
    |pairs, _, seed| pairs.sample(0.5, seed).boxed(),
    |pairs, _, seed| pairs.shuffle_partitions(3).sort().sample(0.5, seed).boxed(),
    |pairs, _, seed| pairs.random_split([1.0, 1.0], seed).remove(1),
    |pairs, _, _| pairs.zip_with_index().map(|((key, _), index)| (key, index)).boxed(),
    |pairs, _, _| pairs.batches(3).map(|batch| (batch[0].0, batch.len() as u64)).boxed(),
    |pairs, _, _| pairs.coalesce(2).map_partitions(|_, all| [(0, all.count() as u64)]).boxed(),
    |pairs, _, _| pairs.repartition(3).map_partitions(|_, all| [(0, all.count() as u64)]).boxed(),
    |pairs, _, _| {
        let place =
            |task: tindra::TaskContext, _| [(task.partition() as u64, task.partitions() as u64)];
        pairs.map_partitions(place).boxed()
    },
    |pairs, _, _| {
        let partitions = pairs.partitions() as u64;
        pairs.map_values(move |value| value + partitions).boxed()
    },
    |pairs, read, _| {
        pairs.zip_partitions(read, |_, a, b| a.zip(b).map(|(a, b)| (a.1, b.0))).boxed()
    },
];

const OPERATORS: [Operator; 19] = [
    |pairs, _, n| pairs.map(move |(key, value)| (value % 7, key + n)).boxed(),
    |pairs, _, n| pairs.filter(move |(_, value)| value % 3 != n).boxed(),
    |pairs, _, _| pairs.cache(),
    |pairs, _, _| pairs.indeterminate(),
    |pairs, _, n| pairs.shuffle_partitions(n as usize + 1).reduce_by_key(|a, b| a + b).boxed(),
    |pairs, _, _| pairs.reduce_by_key(u64::max).boxed(),
    |pairs, _, _| pairs.group_by_key().map_values(|all| all.len() as u64).boxed(),
    |pairs, _, _| pairs.groups().sorted().map(|_, mut all| all.next().unwrap()).boxed(),
    |pairs, _, _| pairs.per_key().count_distinct().boxed(),
    |pairs, _, _| pairs.distinct().boxed(),
    |pairs, _, _| pairs.sort().boxed(),
    |pairs, _, _| pairs.sort().zip_with_index().map(|((key, _), index)| (key, index)).boxed(),
    |pairs, read, _| pairs.union(read),
    |pairs, read, _| pairs.join(read.per_key().sum()).map_values(|(a, b)| a + b).boxed(),
    |pairs, read, _| pairs.broadcast_join(read.per_key().max()).map_values(|(a, b)| a ^ b).boxed(),
    |pairs, read, n| pairs.subtract_by_key(read.filter(move |(_, value)| *value == n)).boxed(),
    |pairs, read, _| pairs.cogroups(read).map(|_, a, b| a.sum::<u64>() + b.count() as u64).boxed(),
    |pairs, read, _| {
        let total = read.map(|(_, value)| (0, value)).shuffle_partitions(1).per_key().sum();
        pairs.cartesian(total).map(|((key, a), (_, b))| (key, a + b)).boxed()
    },
    |pairs, read, _| pairs.full_outer_join(read.per_key().count()).keys().count_by_value().boxed(),
];

const ACTIONS: [Ending; 6] = [
    |pairs, _| pairs.collect().map(sorted),
    |pairs, _| pairs.count().map(|count| vec![(0, count)]),
    |pairs, n| pairs.top(n as usize + 2),
    |pairs, n| pairs.sort().take(n as usize + 2),
    |pairs, _| pairs.count_by_key().map(sorted),
    |pairs, _| pairs.values().count_distinct().map(|count| vec![(0, count)]),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Recipe {
    is_by_file: bool,
    first: usize,
    rest: Vec<usize>,
    /// Whether the lines are counted, and whether they go through calls or a checkpoint.
    accumulates: bool,
    calls: bool,
    has_checkpoint: bool,
    action: usize,
    number: u64,
}

#[derive(Clone, Debug)]
enum Change {
    Nothing,
    Write { file: u8, lines: Vec<Pair> },
    Remove(Index),
    Rename(Index, u8),
    Number(u64),
    Threads(usize),
    Budget(Option<usize>),
    SplitSize(u64),
}

struct Setting {
    recipe: Recipe,
    threads: usize,
    budget: Option<usize>,
    split_size: u64,
}

fn read(
    engine: &Engine,
    (files, recipe, seen): (Files, Recipe, Option<Accumulator<u64>>),
) -> Pairs {
    let parse =
        |line: String| line.split_once(' ').map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap()));
    let mut pairs: Pairs = match recipe.is_by_file {
        true => engine
            .read_lines_by_file(files)
            .map(|(file, it)| (file as u64, it.len() as u64))
            .boxed(),
        false => engine.read_lines(files).filter_map(parse).boxed(),
    };
    if let Some(seen) = seen {
        pairs = pairs.accumulate(&seen, |(_, value)| *value).boxed();
    }
    if recipe.calls {
        pairs = pairs.map_async(engine.limit(), async |(key, value)| (key, value + 1)).version(1);
    }
    pairs
}

fn transform(_: &Engine, (read, recipe): (Pairs, Recipe)) -> Action<Vec<Pair>> {
    let apply = |pairs, operator: Operator| operator(pairs, read.clone(), recipe.number);
    let first = apply(read.clone(), BY_POSITION[recipe.first]);
    let pairs = recipe.rest.iter().map(|at| OPERATORS[*at]).fold(first, apply);
    ACTIONS[recipe.action](pairs, recipe.number)
}

impl Setting {
    fn answer(&self, place: &Place, state: &str) -> (Vec<Pair>, u64) {
        let plans = Plans::new().named("read", read).named("transform", transform);
        let builder = Engine::builder().threads(self.threads).state_dir(place.path(state), plans);
        let tight =
            |it: tindra::EngineBuilder, bytes| it.memory_limit(bytes).encode_everything(true);
        let engine = self.budget.into_iter().fold(builder, tight).build().unwrap();
        let (recipe, seen) = (self.recipe.clone(), engine.accumulator());
        let files = place.files().split_size(self.split_size);
        let counter = recipe.accumulates.then(|| seen.clone());
        let mut pairs = engine.durable(read, (files, recipe.clone(), counter));
        if recipe.has_checkpoint {
            pairs = pairs.checkpoint().wait().unwrap();
        }
        (engine.durable(transform, (pairs, recipe)).wait().unwrap(), seen.value())
    }

    fn change(&mut self, place: &Place, change: Change) {
        let files = crate::scene::files_below(&place.path("in"));
        match change {
            Change::Write { file, lines } => {
                let text: String =
                    lines.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
                place.write(&format!("in/{file}"), text);
            }
            Change::Remove(at) if files.len() > 1 => fs::remove_file(at.get(&files)).unwrap(),
            Change::Rename(at, to) => {
                fs::rename(at.get(&files), place.path(&format!("in/{to}"))).unwrap()
            }
            Change::Number(number) => self.recipe.number = number,
            Change::Threads(threads) => self.threads = threads,
            Change::Budget(budget) => self.budget = budget,
            Change::SplitSize(bytes) => self.split_size = bytes,
            Change::Nothing | Change::Remove(_) => {}
        }
    }
}

fn write() -> impl Strategy<Value = Change> {
    let lines = prop::collection::vec((0..9_u64, 0..9_u64), 0..30);
    (0..6_u8, lines).prop_map(|(file, lines)| Change::Write { file, lines })
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        1 => Just(Change::Nothing),
        5 => write(),
        2 => any::<Index>().prop_map(Change::Remove),
        1 => (any::<Index>(), 0..6_u8).prop_map(|(at, to)| Change::Rename(at, to)),
        1 => (0..3_u64).prop_map(Change::Number),
        2 => (1..5_usize).prop_map(Change::Threads),
        1 => prop::option::of(Just(1 << 20)).prop_map(Change::Budget),
        1 => prop::sample::select(&[48, 128, 1 << 20][..]).prop_map(Change::SplitSize),
    ]
}

fn recipe() -> impl Strategy<Value = Recipe> {
    let rest = prop::collection::vec(0..OPERATORS.len(), 0..4);
    let first = prop_oneof![Just(0), 0..BY_POSITION.len()];
    let flags = [0.1, 0.3, 0.2, 0.2].map(prop::bool::weighted);
    (first, rest, flags, 0..ACTIONS.len()).prop_map(|(first, rest, flags, action)| {
        let [is_by_file, accumulates, calls, has_checkpoint] = flags;
        Recipe { is_by_file, first, rest, accumulates, calls, has_checkpoint, action, number: 0 }
    })
}

fn compare(recipe: Recipe, files: Vec<Change>, changes: Vec<Change>) -> Result<(), TestCaseError> {
    let (_folder, place) = scene();
    let mut setting = Setting { recipe, threads: 2, budget: None, split_size: 48 };
    files.into_iter().for_each(|file| setting.change(&place, file));
    setting.answer(&place, "state");
    for (step, change) in changes.into_iter().enumerate() {
        setting.change(&place, change);
        let expected = setting.answer(&place, &format!("empty {step}"));
        prop_assert_eq!(setting.answer(&place, "state"), expected, "at step {}", step);
    }
    Ok(())
}

fn check(cases: u32) {
    let (files, changes) =
        (prop::collection::vec(write(), 1..5), prop::collection::vec(change(), 1..5));
    proptest!(seeded(cases), |(recipe in recipe(), files in files, changes in changes)| {
        compare(recipe, files, changes)?;
    });
}

#[test]
fn the_answer_is_that_from_an_empty_folder() {
    check(100);
}

#[test]
#[ignore = "takes minutes"]
fn thorough_the_answer_is_that_from_an_empty_folder() {
    check(2000);
}
