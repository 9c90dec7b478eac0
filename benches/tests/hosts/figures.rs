//! Times every example under every fault, with its output checked. It asserts nothing of the times.

use std::thread;
use std::time::Duration;

use crate::examples::*;
use crate::nodes::{self, Link, Node};

const LINES: u64 = 6_000_000;

type Harm = fn(Node);

fn cut_for(node: Node, seconds: u64) {
    node.link(Link::Cut);
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(seconds));
        node.link(Link::Sound);
    });
}

#[test]
#[ignore = "needs ray/with-hosts.sh, and is meant for --release --nocapture"]
fn figures() {
    let faults: [(&str, Harm); 5] = [
        ("no fault", |_| ()),
        ("killed", Node::kill),
        ("cut for 3 s", |node| cut_for(node, 3)),
        ("cut for 9 s", |node| cut_for(node, 9)),
        ("slow", |node| node.link(Link::Slow)),
    ];
    for example in [WORD_COUNT, PAGE_RANK, REPORT, SESSIONS, SORT_LINES] {
        for (name, harm) in faults {
            nodes::restore_two();
            // A driver waits for a host that the last run killed, for as long as Ray lists it.
            run_beside_threads(PAGE_RANK, 10_000, None);
            let run = run_beside_threads(example, LINES, Some(Fault(harm, KILL_IN_MAP.1, 4)));
            let loss = if run.has_lost_a_worker { ", with a worker lost" } else { "" };
            println!("{}, {name}: {:.1?}{loss}", example.split(' ').next().unwrap(), run.time);
        }
    }
}
