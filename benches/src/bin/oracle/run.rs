//! Runs one program's actions in order, building each dataset when an action first needs it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, anyhow};
use tindra::status::PartitionerInfo;
use tindra::{Accumulator, Dataset, Engine};

use crate::answer::{Answer, Expected, Shape, checksum};
use crate::chaos::Chaos;
use crate::jobs::Watcher;
use crate::operators::{self, Computed, Operator, Recipe, Row};
use crate::program::{Program, Verb};

/// Datasets go by their positions in the program.
struct Run<'a> {
    engine: &'a Engine,
    program: &'a Program,
    chaos: Option<&'a Chaos>,
    watcher: Watcher,
    computed: Accumulator<Computed>,
    built: BTreeMap<usize, Dataset<Row>>,
    /// Those that any action caches. `cache` makes a new dataset, so it cannot be applied later.
    cacheable: HashSet<usize>,
    /// Those that are to be cached now, built or not.
    cached: HashSet<usize>,
}

pub fn run(engine: &Engine, program: &Program, chaos: Option<&Chaos>) -> Result<Expected> {
    let caching = program.actions.iter().filter(|(verb, _)| *verb == Verb::Cache);
    let mut run = Run {
        engine,
        program,
        chaos,
        watcher: Watcher::new(engine),
        computed: engine.accumulator(),
        built: BTreeMap::new(),
        cacheable: caching.map(|(_, dataset)| *dataset).collect(),
        cached: HashSet::new(),
    };
    let actions = (1..)
        .zip(&program.actions)
        .map(|(number, &(verb, target))| {
            // The engine's errors already say their causes, so the chain would repeat them.
            run.act(verb, target).map_err(|error| anyhow!("action {number}: {error}"))
        })
        .collect::<Result<_>>()?;
    Ok(Expected { unportable: [], datasets: run.shapes(), actions })
}

impl Run<'_> {
    fn act(&mut self, verb: Verb, target: usize) -> Result<Option<Answer>> {
        match verb {
            Verb::Count | Verb::Collect => return self.evaluate(verb, target).map(Some),
            Verb::Cache => {
                self.cached.insert(target);
                self.built.get(&target).inspect(|dataset| dataset.persist());
            }
            Verb::Unpersist => {
                self.cached.remove(&target);
                self.built.get(&target).inspect(|dataset| dataset.unpersist());
            }
            Verb::DropShuffles => {
                for shuffle in self.watcher.shuffles_into(&self.program.datasets[target].name) {
                    self.engine.faults().drop_shuffle(shuffle);
                    self.chaos.inspect(|chaos| chaos.forget(shuffle));
                }
            }
        }
        Ok(None)
    }

    fn evaluate(&mut self, verb: Verb, target: usize) -> Result<Answer> {
        self.build(target)?;
        self.chaos.inspect(|chaos| chaos.before_action());
        let (dataset, definition) = (self.built[&target].clone(), &self.program.datasets[target]);
        let (count, checksum, sorted) = if verb == Verb::Collect {
            let rows = dataset.collect().wait()?;
            let sorted = match definition.operator {
                Operator::SortByKey { ascending, .. } => {
                    Some(rows.is_sorted_by(|a, b| if ascending { a.0 <= b.0 } else { a.0 >= b.0 }))
                }
                _ => None,
            };
            (rows.len() as u64, Some(checksum(&rows)), sorted)
        } else {
            (dataset.count().wait()?, None, None)
        };
        let jobs = self.watcher.take_jobs(&definition.name)?;
        Ok(Answer { count, checksum, sorted, computed: self.computed.take(), jobs })
    }

    /// Builds what is missing of `target` and its ancestors, in the program's order.
    fn build(&mut self, target: usize) -> Result<()> {
        let (mut missing, mut todo) = (BTreeSet::new(), vec![target]);
        while let Some(position) = todo.pop() {
            if !self.built.contains_key(&position) && missing.insert(position) {
                todo.extend(&self.program.datasets[position].inputs);
            }
        }
        for position in missing {
            let definition = &self.program.datasets[position];
            let recipe = Recipe {
                name: definition.name.clone(),
                operator: serde_json::to_string(&definition.operator)?,
                inputs: definition.inputs.iter().map(|input| self.built[input].clone()).collect(),
                cacheable: self.cacheable.contains(&position),
                computed: self.computed.clone(),
            };
            let dataset = self.engine.plan(operators::build, recipe);
            if !self.cached.contains(&position) {
                dataset.unpersist();
            }
            self.built.insert(position, dataset);
        }
        Ok(())
    }

    /// Asks the datasets themselves, since one with no partitions may be in no job's stages.
    fn shapes(&self) -> BTreeMap<String, Shape> {
        // The first dataset to have a range partitioner is the sort that made it.
        let mut makers = HashMap::new();
        let shapes = self.built.iter().map(|(position, dataset)| {
            let name = &self.program.datasets[*position].name;
            let partitioner = dataset.info().partitioner().map(|rule| match rule {
                PartitionerInfo::Hash => "hash".into(),
                PartitionerInfo::Range { id, .. } => {
                    format!("range:{}", makers.entry(id).or_insert(name))
                }
                other => format!("{other:?}"),
            });
            (name.clone(), Shape { partitions: dataset.partitions(), partitioner })
        });
        shapes.collect()
    }
}
