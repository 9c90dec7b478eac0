//! A deterministic simulator: the real state machines, a modelled cluster and a virtual clock.
//!
//! A seed decides the lineage, the jobs, the faults and the order in which messages arrive.
//! `TINDRA_SEEDS` is a count or a range such as `41..42`; a single seed prints its story.

mod agenda;
mod cluster;
mod data;
mod jobs;
mod outputs;
mod placement;
mod scenario;
mod stages;
mod story;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::world::World;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TINDRA_SEEDS") else {
        return 0..3000;
    };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number =
        |text: &str| text.parse().expect("TINDRA_SEEDS is a count, or a range such as 41..42");
    number(first)..number(end)
}

#[test]
fn every_job_gives_the_right_answer_or_a_deserved_error() {
    let seeds = seeds();
    let is_replay = seeds.end == seeds.start + 1;
    for seed in seeds {
        if catch_unwind(|| World::new(seed, is_replay).run()).is_err() {
            if !is_replay {
                let again = catch_unwind(|| World::new(seed, true).run());
                assert!(again.is_err(), "seed {seed} failed, but not when it was replayed");
            }
            panic!(
                "seed {seed} failed; replay it with\n  TINDRA_SEEDS={seed}..{} \
                 cargo test -p tindra-scheduler-actor --test scheduling simulator",
                seed + 1
            );
        }
    }
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for seed in 0..50 {
        assert_eq!(World::new(seed, false).run(), World::new(seed, false).run(), "seed {seed}");
    }
}
