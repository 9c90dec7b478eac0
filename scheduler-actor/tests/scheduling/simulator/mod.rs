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
mod tenancy;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::tenancy::{Server, Sight};
use self::world::World;

fn seeds(usual_count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("TINDRA_SEEDS") else {
        return 0..usual_count;
    };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number =
        |text: &str| text.parse().expect("TINDRA_SEEDS is a count, or a range such as 41..42");
    number(first)..number(end)
}

/// `run` is given a seed, and told whether to print its story.
fn try_seeds<R>(usual_count: u64, run: fn(u64, bool) -> R) -> Vec<R> {
    let seeds = seeds(usual_count);
    let is_replay = seeds.end == seeds.start + 1;
    let try_seed = |seed| {
        catch_unwind(|| run(seed, is_replay)).unwrap_or_else(|_| {
            if !is_replay {
                let again = catch_unwind(|| run(seed, true));
                assert!(again.is_err(), "seed {seed} failed, but not when it was replayed");
            }
            panic!(
                "seed {seed} failed; replay it with\n  TINDRA_SEEDS={seed}..{} \
                 cargo test -p tindra-scheduler-actor --test scheduling simulator",
                seed + 1
            );
        })
    };
    seeds.map(try_seed).collect()
}

#[test]
fn every_job_gives_the_right_answer_or_a_deserved_error() {
    try_seeds(3000, |seed, tells_story| World::new(seed, tells_story).run());
}

#[test]
fn no_tenant_stalls_another() {
    const USUAL_COUNT: u64 = 100;
    let seen = try_seeds(USUAL_COUNT, |seed, tells_story| Server::new(seed, tells_story).run());
    if seen.len() as u64 >= USUAL_COUNT {
        let missed: Vec<_> =
            Sight::ALL.iter().filter(|sight| !seen.iter().any(|it| it.contains(sight))).collect();
        assert!(missed.is_empty(), "no seed came to {missed:?}");
    }
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for seed in 0..50 {
        assert_eq!(World::new(seed, false).run(), World::new(seed, false).run(), "seed {seed}");
    }
}
