//! Reads programs, and refuses a file with a malformed one before anything runs.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::operators::Operator;

pub struct Program {
    /// Its line in the file, from 1.
    pub line: usize,
    /// The line as it was given, to be printed again.
    pub json: Map<String, Value>,
    pub datasets: Vec<Definition>,
    /// Each with the position of its dataset.
    pub actions: Vec<(Verb, usize)>,
}

pub struct Definition {
    pub name: String,
    /// Positions of earlier datasets.
    pub inputs: Vec<usize>,
    pub operator: Operator,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Count,
    Collect,
    Cache,
    Unpersist,
    DropShuffles,
}

#[derive(Deserialize)]
struct WrittenDataset {
    name: String,
    #[serde(default)]
    inputs: Vec<String>,
    #[serde(flatten)]
    operator: Map<String, Value>,
}

#[derive(Deserialize)]
struct WrittenAction {
    action: Verb,
    dataset: String,
}

type Positions = HashMap<String, usize>;

pub fn place(path: &Path, line: usize) -> String {
    format!("{}:{line}", path.display())
}

pub fn read(path: &Path) -> Result<Vec<Program>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    (1..)
        .zip(text.split(|byte| *byte == b'\n'))
        .filter(|(_, text)| !text.trim_ascii().is_empty())
        .map(|(line, text)| parse(line, text).with_context(|| place(path, line)))
        .collect()
}

fn parse(line: usize, text: &[u8]) -> Result<Program> {
    let mut json: Map<String, Value> = serde_json::from_slice(text).map_err(|error| {
        // The parser saw only this line, so its line number would mislead.
        let reason = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!("{reason}; write each program as one JSON object on one line, in UTF-8")
    })?;
    json.remove("expected");
    let list = |field: &str| {
        let items = json.get(field).and_then(Value::as_array);
        items.map(|items| (1..).zip(items)).with_context(|| format!("add a list `{field}`"))
    };
    let mut positions = Positions::new();
    let datasets = list("datasets")?
        .map(|(number, json)| {
            define(json, &mut positions).with_context(|| format!("dataset {number}"))
        })
        .collect::<Result<_>>()?;
    let actions = list("actions")?
        .map(|(number, json)| action(json, &positions).with_context(|| format!("action {number}")))
        .collect::<Result<_>>()?;
    Ok(Program { line, json, datasets, actions })
}

fn define(json: &Value, positions: &mut Positions) -> Result<Definition> {
    let WrittenDataset { name, inputs, mut operator } = WrittenDataset::deserialize(json)?;
    operator.remove("about");
    let operator: Operator = serde_json::from_value(operator.into())?;
    let (counts, in_words) = operator.arity();
    ensure!(counts.contains(&inputs.len()), "{name:?} needs {in_words}, but has {}", inputs.len());
    let inputs = inputs.iter().map(|input| find(input, positions)).collect::<Result<_>>()?;
    if positions.insert(name.clone(), positions.len()).is_some() {
        bail!("the name {name:?} is taken; give each dataset its own");
    }
    Ok(Definition { name, inputs, operator })
}

fn action(json: &Value, positions: &Positions) -> Result<(Verb, usize)> {
    let WrittenAction { action, dataset } = WrittenAction::deserialize(json)?;
    Ok((action, find(&dataset, positions)?))
}

fn find(name: &str, positions: &Positions) -> Result<usize> {
    let position = positions.get(name).copied();
    position.with_context(|| format!("there is no dataset {name:?}; define it before it is used"))
}
