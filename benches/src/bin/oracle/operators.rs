//! A program's operators, and the plan that builds one dataset from its inputs.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::{AddAssign, RangeInclusive};

use serde::{Deserialize, Serialize};
use tindra::{Accumulator, Dataset, Engine, Partitioner, Pipe};

use crate::jobs::Label;

/// Values lie in `0..M`.
const M: i64 = 1_000_003;

pub type Row = (i64, i64);

// Every variant has braces, since serde lets a unit variant have unknown fields.
#[derive(Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Operator {
    Range { n: u64, keys: NonZeroU64, base: i64, seed: i64, partitions: usize },
    Map { a: i64, b: i64, keys: NonZeroU64 },
    MapValues { a: i64, b: i64 },
    Filter { m: NonZeroU64, r: i64 },
    FlatMap { m: NonZeroU64 },
    Coalesce { partitions: usize },
    Cartesian {},
    ZipPartitions {},
    Union {},
    PartitionBy { partitions: usize },
    ReduceByKey { r#fn: Reduction, partitions: Option<usize> },
    GroupByKey { r#fn: Summary, partitions: Option<usize> },
    Join { partitions: Option<usize> },
    LeftOuterJoin { partitions: Option<usize> },
    Cogroup { partitions: Option<usize> },
    SubtractByKey { partitions: Option<usize> },
    Repartition { partitions: usize },
    Distinct { partitions: Option<usize> },
    SortByKey { ascending: bool, partitions: Option<usize> },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    Sum,
    Min,
    Max,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summary {
    Sum,
    Size,
}

impl Operator {
    /// How many inputs it takes, and the same in words.
    pub fn arity(&self) -> (RangeInclusive<usize>, &'static str) {
        match self {
            Self::Range { .. } => (0..=0, "no inputs"),
            Self::Union {} => (2..=usize::MAX, "two or more inputs"),
            Self::Cartesian {}
            | Self::ZipPartitions {}
            | Self::Join { .. }
            | Self::LeftOuterJoin { .. }
            | Self::Cogroup { .. }
            | Self::SubtractByKey { .. } => (2..=2, "two inputs"),
            _ => (1..=1, "one input"),
        }
    }
}

/// How many partitions of each dataset were computed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Computed(BTreeMap<String, u64>);

impl AddAssign for Computed {
    fn add_assign(&mut self, other: Self) {
        for (name, partitions) in other.0 {
            *self.0.entry(name).or_default() += partitions;
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    /// An [`Operator`] as JSON, since the encoding of a plan's argument has no tagged enums.
    pub operator: String,
    pub inputs: Vec<Dataset<Row>>,
    pub cacheable: bool,
    pub computed: Accumulator<Computed>,
}

/// The plan. Its dataset is a node of its own, which notes each partition that is computed.
pub fn build(engine: &Engine, recipe: Recipe) -> Dataset<Row> {
    let Recipe { name, operator, inputs, cacheable, computed } = recipe;
    let operator = serde_json::from_str(&operator).expect("the driver wrote an operator");
    let rows = apply(engine, operator, &inputs, &Label::Operator(&name).text());
    let label = Label::Dataset(&name).text();
    let noted = rows.map_partitions_keeping_keys(move |task, rows| {
        computed.add(&task, Computed([(name.clone(), 1)].into()));
        rows
    });
    if cacheable { noted.cache() } else { noted.boxed() }.name(label)
}

/// Whatever may read a shuffle is given `label`.
fn apply(
    engine: &Engine,
    operator: Operator,
    inputs: &[Dataset<Row>],
    label: &str,
) -> Dataset<Row> {
    let (x, y) = (|| inputs[0].clone(), || inputs[1].clone());
    let x_into = |partitions: Option<usize>| match partitions {
        Some(partitions) => x().shuffle_partitions(partitions),
        None => x(),
    };
    match operator {
        Operator::Range { n, keys, base, seed, partitions } => narrowed(
            engine
                .range(0..n, partitions)
                .map(move |i| (wide(base) + wide(i % keys), value(7919 * wide(i) + wide(seed)))),
        ),
        Operator::Map { a, b, keys } => narrowed(x().map(move |(k, v)| {
            let key = wide(a) * wide(k) + wide(v) + wide(b);
            (key.rem_euclid(wide(keys.get())), value(wide(v) + wide(k)))
        })),
        Operator::MapValues { a, b } => {
            x().map_values(move |v| value(wide(a) * wide(v) + wide(b))).boxed()
        }
        Operator::Filter { m, r } => x()
            .filter(move |&(k, v)| (wide(k) + wide(v)).rem_euclid(wide(m.get())) != wide(r))
            .boxed(),
        Operator::FlatMap { m } => narrowed(x().flat_map(move |(k, v)| {
            (0..wide(v) % wide(m.get())).map(move |i| (wide(k) + i, value(wide(v) + i)))
        })),
        Operator::Coalesce { partitions } => x().coalesce(partitions).boxed(),
        Operator::Cartesian {} => {
            narrowed(x().cartesian(y()).map(|((k, v), (j, w))| (wide(k) + wide(j), paired(v, w))))
        }
        Operator::ZipPartitions {} => x().zip_partitions(y(), |_, xs, ys| xs.chain(ys)).boxed(),
        Operator::Union {} => engine.union(inputs.iter().cloned()),
        Operator::PartitionBy { partitions } => {
            x().partition_by(Partitioner::hash(partitions)).name(label).boxed()
        }
        Operator::ReduceByKey { r#fn, partitions } => {
            let reduce = move |v: i64, w| match r#fn {
                Reduction::Sum => (v + w) % M,
                Reduction::Min => v.min(w),
                Reduction::Max => v.max(w),
            };
            x_into(partitions).reduce_by_key(reduce).name(label).boxed()
        }
        Operator::GroupByKey { r#fn, partitions } => {
            let summarize = move |vs: Vec<i64>| match r#fn {
                Summary::Sum => sum(&vs),
                Summary::Size => size(&vs),
            };
            x_into(partitions).group_by_key().name(label).map_values(summarize).boxed()
        }
        Operator::Join { partitions } => {
            x_into(partitions).join(y()).name(label).map_values(|(v, w)| paired(v, w)).boxed()
        }
        Operator::LeftOuterJoin { partitions } => {
            let joined = x_into(partitions).left_outer_join(y()).name(label);
            joined.map_values(|(v, w)| paired(v, w.map_or(0, |w| w + 1))).boxed()
        }
        Operator::Cogroup { partitions } => {
            let summarize = |(vs, ws): (Vec<i64>, Vec<i64>)| {
                paired(sum(&vs), sum(&ws) + 1009 * size(&vs) + 9176 * size(&ws))
            };
            x_into(partitions).cogroup(y()).name(label).map_values(summarize).boxed()
        }
        Operator::SubtractByKey { partitions } => {
            x_into(partitions).subtract_by_key(y()).name(label).boxed()
        }
        Operator::Repartition { partitions } => x().repartition(partitions).name(label).boxed(),
        Operator::Distinct { partitions } => x_into(partitions).distinct().name(label).boxed(),
        Operator::SortByKey { ascending: true, partitions } => {
            x_into(partitions).sort_by_key().name(label).boxed()
        }
        Operator::SortByKey { ascending: false, partitions } => {
            x_into(partitions).sort_by_key_descending().name(label).boxed()
        }
    }
}

/// Arithmetic on a program's numbers is done in 128 bits, where none of it can overflow.
fn wide(number: impl Into<i128>) -> i128 {
    number.into()
}

fn narrowed(rows: Dataset<(i128, i64), impl Pipe<Item = (i128, i64)>>) -> Dataset<Row> {
    let narrow = |(key, value)| match i64::try_from(key) {
        Ok(key) => Ok((key, value)),
        Err(_) => Err(format!("the key {key} does not fit in 64 bits; use smaller keys")),
    };
    rows.try_map(narrow).boxed()
}

fn value(number: i128) -> i64 {
    number.rem_euclid(wide(M)) as i64
}

fn paired(v: i64, w: i64) -> i64 {
    (31 * v + w) % M
}

fn sum(values: &[i64]) -> i64 {
    values.iter().sum::<i64>() % M
}

fn size(values: &[i64]) -> i64 {
    values.len() as i64 % M
}
