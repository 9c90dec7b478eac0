//! A dataset's stages, as text or as a graph.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::Arc;

use itertools::Itertools;
use tindra_lineage::{Node, Partitioning, StageShape, cut_stages};

use super::Meta;

/// The stages of a job, numbered from 0, each after those that it reads. Print it, or draw it.
///
/// A stage is the operators that run together between shuffles. One that is marked `shuffle map` writes a shuffle, and
/// the last, marked `result`, gives the action its records.
///
/// ```
/// # let engine = tindra::Engine::new()?;
/// let plan = engine.range(0..9, 4).map(|n| (n % 2, n)).reduce_by_key(|a, b| a + b).explain();
/// assert!(plan.to_string().contains("stage 1: 4 tasks, result, reads stage 0"));
/// assert!(plan.to_mermaid().contains("s0 --> s1") && plan.to_dot().contains("s0 -> s1"));
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Explanation {
    preludes: Vec<String>,
    stages: Vec<Stage>,
}

#[derive(Clone, Debug)]
struct Stage {
    title: String,
    operators: Vec<String>,
    parents: Vec<usize>,
}

impl Explanation {
    pub(crate) fn of(meta: &Meta) -> Self {
        let shapes = cut_stages(&meta.node);
        let numbers: HashMap<_, _> = shapes
            .iter()
            .enumerate()
            .filter_map(|(number, shape)| Some((shape.writes?, number)))
            .collect();
        let stage = |(number, shape): (usize, &Arc<StageShape>)| {
            let tasks = shape.end.partitions();
            let plural = if tasks == 1 { "" } else { "s" };
            let kind = if shape.writes.is_some() { "shuffle map" } else { "result" };
            Stage {
                title: format!("stage {number}: {tasks} task{plural}, {kind}"),
                operators: shape.members.iter().map(|node| describe(node)).collect(),
                parents: shape.reads.iter().map(|shuffle| numbers[shuffle]).collect(),
            }
        };
        let preludes = meta
            .preludes
            .describe()
            .into_iter()
            .map(|(step, node)| format!("first a job of its own: {step}, for {node}"));
        Self {
            preludes: preludes.collect(),
            stages: shapes.iter().enumerate().map(stage).collect(),
        }
    }

    /// The graph of stages, in Mermaid's flowchart syntax.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let graph = engine.range(0..8, 4).repartition(2).explain().to_mermaid();
    /// assert!(graph.starts_with("flowchart TD") && graph.contains("s0 --> s1"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn to_mermaid(&self) -> String {
        let escape = |text: &str| -> String {
            let plain = |c: char| c.is_alphanumeric() || " _-.,:/()".contains(c);
            text.chars()
                .map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
                .collect()
        };
        self.draw(
            "flowchart TD\n",
            |lines| format!("[\"{}\"]", lines.iter().map(|line| escape(line)).join("<br/>")),
            "-->",
        )
    }

    /// The graph of stages, in Graphviz's DOT.
    ///
    /// ```
    /// # let engine = tindra::Engine::new()?;
    /// let graph = engine.range(0..8, 4).repartition(2).explain().to_dot();
    /// assert!(graph.starts_with("digraph stages {") && graph.contains("s0 -> s1"));
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn to_dot(&self) -> String {
        let escape =
            |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let label = |lines: &[&str]| {
            format!(" [label=\"{}\\l\"]", lines.iter().map(|line| escape(line)).join("\\l"))
        };
        self.draw("digraph stages {\n  node [shape=box]\n", label, "->") + "}\n"
    }

    fn draw(&self, header: &str, label: impl Fn(&[&str]) -> String, arrow: &str) -> String {
        let mut graph = header.to_owned();
        for (number, stage) in self.stages.iter().enumerate() {
            let lines: Vec<_> =
                [&stage.title].into_iter().chain(&stage.operators).map(String::as_str).collect();
            let _ = writeln!(graph, "  s{number}{}", label(&lines));
            for parent in &stage.parents {
                let _ = writeln!(graph, "  s{parent} {arrow} s{number}");
            }
        }
        graph
    }
}

fn describe(node: &Node) -> String {
    let partitioner = match node.partitioning() {
        None => "",
        Some(Partitioning::Hash { .. }) => ", by hash",
        Some(Partitioning::Range { .. }) => ", by range",
        Some(Partitioning::Custom { .. }) => ", by a function",
    };
    format!("{node}{partitioner}{}", if node.is_cached() { ", cached" } else { "" })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.preludes.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        for Stage { title, operators, parents } in &self.stages {
            match parents.len() {
                0 => writeln!(f, "{title}")?,
                1 => writeln!(f, "{title}, reads stage {}", parents[0])?,
                _ => writeln!(f, "{title}, reads stages {}", parents.iter().join(", "))?,
            }
            operators.iter().try_for_each(|operator| writeln!(f, "  {operator}"))?;
        }
        Ok(())
    }
}
