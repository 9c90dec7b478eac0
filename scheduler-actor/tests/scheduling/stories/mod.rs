//! One behaviour a test, told step by step.
//!
//! A task is written `2.1/0@3`: stage 2, its attempt 1, index 0, on worker 3. The worker is left
//! out where it does not matter.

mod cancellation;
mod commits;
mod exclusion;
mod failures;
mod fairness;
mod locality;
mod losses;
mod rollback;
mod shares;
mod speculation;
mod stages;
mod story;
mod waiting;

use std::sync::Arc;

use tindra_lineage::Node;

use self::story::Story;
use crate::graph::{Graph, job};

/// A map stage feeding a result stage, with two partitions each.
fn basic() -> Arc<Node> {
    let graph = Graph::default();
    graph.shuffle(&graph.source(2), 2)
}

/// Two map stages in a row, then a result stage, with two partitions each.
fn long() -> Arc<Node> {
    let graph = Graph::default();
    graph.shuffle(&graph.shuffle(&graph.source(2), 2), 2)
}

fn source(partitions: usize) -> Arc<Node> {
    Graph::default().source(partitions)
}

/// Job 0 on two one-slot workers, when its first `stages` have run with index `n` on worker `n`.
fn after_stages(stages: usize, last: &Arc<Node>) -> Story {
    let mut story = Story::on(&[("a", 1), ("b", 1)]);
    story.submit(job(0, last));
    story.finish_stages(stages);
    story
}
