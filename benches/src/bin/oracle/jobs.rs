//! Turns the engine's events into jobs and stages, named after the program's datasets.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter;

use anyhow::{Context, Result, ensure};
use tindra::status::{DatasetInfo, EventKind, Events, Input, StageInfo};
use tindra::{Engine, ShuffleId, StageId};

use crate::answer::{Job, Stage};

/// What a node of the lineage is to the program. It travels through events as the node's name.
pub enum Label<'a> {
    Dataset(&'a str),
    /// The operator within a dataset that may read shuffles.
    Operator(&'a str),
}

impl<'a> Label<'a> {
    pub fn text(&self) -> String {
        match self {
            Self::Dataset(name) => format!("dataset {name}"),
            Self::Operator(name) => format!("operator {name}"),
        }
    }

    fn of(node: &'a DatasetInfo) -> Option<Self> {
        match node.name()?.split_once(' ')? {
            ("dataset", name) => Some(Self::Dataset(name)),
            ("operator", name) => Some(Self::Operator(name)),
            _ => None,
        }
    }
}

/// Watches the jobs of one program.
pub struct Watcher {
    events: Events,
    /// The dataset that reads each shuffle seen so far, and as which of its inputs.
    readers: BTreeMap<ShuffleId, (String, usize)>,
}

impl Watcher {
    pub fn new(engine: &Engine) -> Self {
        Self { events: engine.events_with_capacity(usize::MAX), readers: BTreeMap::new() }
    }

    /// The shuffles that feed `dataset` directly, if a job has had them.
    pub fn shuffles_into(&self, dataset: &str) -> impl Iterator<Item = ShuffleId> {
        self.readers.iter().filter(move |(_, (name, _))| name == dataset).map(|(id, _)| *id)
    }

    /// The jobs since the last call, which an action on `target` has run.
    pub fn take_jobs(&mut self, target: &str) -> Result<Vec<Job>> {
        let (mut submitted, mut started, mut ran) = (Vec::new(), HashMap::new(), HashSet::new());
        for event in iter::from_fn(|| self.events.try_next()) {
            match event.kind() {
                EventKind::JobSubmitted { job, .. } => submitted.push(job.clone()),
                EventKind::JobStarted { job, stages, .. } => {
                    started.insert(*job, stages.clone());
                }
                EventKind::TaskStarted { task, .. } => {
                    ran.insert(task.stage());
                }
                _ => {}
            }
        }
        ensure!(self.events.dropped() == 0, "the engine dropped events");
        let mut jobs = Vec::new();
        for job in &submitted {
            let (role, dataset) = match job.prepares().and_then(Label::of) {
                Some(Label::Operator(name)) => (job.action(), name),
                _ => ("action", target),
            };
            let stages = started.get(&job.id()).context("a job ended that never started")?;
            jobs.push(Job { role, dataset: dataset.into(), stages: self.describe(stages, &ran)? });
        }
        Ok(jobs)
    }

    fn describe(&mut self, stages: &[StageInfo], ran: &HashSet<StageId>) -> Result<Vec<Stage>> {
        stages.iter().flat_map(StageInfo::datasets).for_each(|node| self.note_reader(node));
        let names = stages
            .iter()
            .map(|stage| Ok((stage.id(), self.name_of(stage)?)))
            .collect::<Result<HashMap<_, _>>>()?;
        let dataset_name = |node| match Label::of(node)? {
            Label::Dataset(name) => Some(name.to_owned()),
            Label::Operator(_) => None,
        };
        let mut described: Vec<_> = stages
            .iter()
            .map(|stage| Stage {
                name: names[&stage.id()].clone(),
                kind: if stage.writes().is_some() { "shuffle_map" } else { "result" },
                tasks: stage.tasks(),
                ran: ran.contains(&stage.id()),
                datasets: stage.datasets().iter().filter_map(dataset_name).collect(),
                parents: stage.parents().iter().map(|parent| names[parent].clone()).collect(),
            })
            .collect();
        described.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(described)
    }

    fn note_reader(&mut self, node: &DatasetInfo) {
        let Some(Label::Operator(name)) = Label::of(node) else {
            return;
        };
        for (position, input) in node.inputs().iter().enumerate() {
            if let Input::Shuffle(shuffle) = input {
                self.readers.insert(*shuffle, (name.into(), position));
            }
        }
    }

    fn name_of(&self, stage: &StageInfo) -> Result<String> {
        let Some(shuffle) = stage.writes() else {
            return Ok("result".into());
        };
        let (reader, position) =
            self.readers.get(&shuffle).context("a stage writes a shuffle that no dataset reads")?;
        Ok(format!("{reader}#{position}"))
    }
}
