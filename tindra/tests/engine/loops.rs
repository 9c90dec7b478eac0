//! Long loops. A job does not look behind a whole cache or a written shuffle, until it must.

use tindra::{Dataset, Engine, JobHandle, Plans};

use crate::support::{Gate, engine, sorted};

type Pairs = Dataset<(u64, u64)>;

const ROUNDS: u64 = 80;

fn start(engine: &Engine, (): ()) -> Pairs {
    engine.range(0..6, 2).map(|n| (n, 0)).cache()
}

fn step(_: &Engine, pairs: Pairs) -> Pairs {
    pairs.map(|(key, n)| (key + 1, n + 1)).reduce_by_key(u64::max).cache()
}

/// Every round's dataset. Only the last is still cached.
fn run_loop(engine: &Engine) -> Vec<Pairs> {
    let mut rounds = vec![engine.plan(start, ())];
    for round in 0..ROUNDS as usize {
        let next = engine.plan(step, rounds[round].clone());
        assert_eq!(next.count().wait().unwrap(), 6);
        rounds[round].unpersist();
        rounds.push(next);
    }
    rounds
}

#[track_caller]
fn is_right(pairs: &Pairs, rounds: u64) {
    let expected = Vec::from_iter((0..6).map(|key| (key + rounds, rounds)));
    assert_eq!(sorted(pairs.collect().wait().unwrap()), expected);
}

fn stages_of_last_job(engine: &Engine) -> usize {
    let job = engine.status().jobs().last().unwrap().info().id();
    engine.job_details(job).unwrap().stages().len()
}

#[test]
fn a_late_round_has_only_its_own_stages() {
    let engine = engine(2);
    let rounds = run_loop(&engine);
    assert_eq!(stages_of_last_job(&engine), 2);
    is_right(&rounds[ROUNDS as usize], ROUNDS);
}

#[test]
fn a_loop_is_computed_again_when_its_worker_is_lost() {
    let cluster = Engine::builder().in_process_cluster(2, Plans::new().with(start).with(step));
    for engine in [engine(2), cluster.build().unwrap()] {
        let last = run_loop(&engine).pop().unwrap();
        for _ in 0..2 {
            engine.faults().lose_worker();
            is_right(&last, ROUNDS);
        }
    }
}

#[test]
fn a_round_that_was_unpersisted_or_persisted_again_is_still_right() {
    let engine = engine(2);
    let rounds = run_loop(&engine);
    is_right(&rounds[70], 70);
    engine.faults().lose_worker();
    rounds.iter().step_by(7).for_each(Pairs::persist);
    is_right(&rounds[ROUNDS as usize], ROUNDS);
    is_right(&rounds[77], 77);
}

#[test]
fn a_cache_that_goes_while_its_job_runs_is_computed_again() {
    let harms: [fn(&Engine, &Pairs); 2] =
        [|_, last| last.unpersist(), |engine, _| engine.faults().lose_worker()];
    for harm in harms {
        let (engine, started, harmed) = (engine(1), Gate::default(), Gate::default());
        let last = run_loop(&engine).pop().unwrap();
        let (at_record, resume) = (started.clone(), harmed.clone());
        let held = last.clone().map(move |(_, n)| {
            at_record.pass();
            resume.wait_for(1);
            n
        });
        let sum = held.repartition(2).sum().submit().unwrap();
        started.wait_for(1);
        harm(&engine, &last);
        harmed.pass();
        assert_eq!(sum.wait().unwrap(), 6 * ROUNDS);
    }
}

#[test]
fn jobs_that_look_behind_the_same_caches_share_their_stages_and_one_cancel_spares_the_rest() {
    let engine = engine(2);
    let rounds = run_loop(&engine);
    for cancelled in 0..4 {
        rounds.iter().for_each(Pairs::persist);
        engine.faults().lose_worker();
        let sum = |round: usize| rounds[round].clone().values().sum().submit().unwrap();
        let mut handles = Vec::from([80, 60, 79, 70].map(|round| (6 * round as u64, sum(round))));
        handles.remove(cancelled).1.cancel();
        for (expected, handle) in handles {
            assert_eq!(JobHandle::wait(handle).unwrap(), expected);
        }
    }
}

/// The last of a loop's rounds, none of which is cached.
fn run_uncached_loop(engine: &Engine) -> Pairs {
    (0..ROUNDS).fold(engine.range(0..6, 2).map(|n| (n, 0)).boxed(), |pairs, _| {
        let next = pairs.map(|(key, n)| (key + 1, n + 1)).reduce_by_key(u64::max).boxed();
        assert_eq!(next.count().wait().unwrap(), 6);
        next
    })
}

#[test]
fn a_late_round_does_not_look_behind_a_written_shuffle_until_that_is_lost() {
    let engine = engine(2);
    let last = run_uncached_loop(&engine);
    assert_eq!(stages_of_last_job(&engine), 3);
    let (faults, shuffle) = (engine.faults(), engine.faults().shuffles_read_by(&last)[0]);
    faults.lose_output(shuffle, 1);
    is_right(&last, ROUNDS);
    faults.drop_shuffle(shuffle);
    is_right(&last, ROUNDS);
    faults.lose_worker();
    let sums = [(); 3].map(|()| last.clone().values().sum().submit().unwrap());
    assert_eq!(sums.map(|sum| sum.wait().unwrap()), [6 * ROUNDS; 3]);
}

#[test]
fn a_chain_of_self_joins_computes_each_record_a_bounded_number_of_times() {
    let other_sides: [fn(Pairs) -> Pairs; 2] =
        [|same| same, |moved| moved.map(|pair| pair).boxed()];
    for other_side in other_sides {
        let (engine, computed, joins) = (engine(2), Gate::default(), 400);
        let last = (0..joins).fold(engine.range(0..1, 1).map(|n| (n, 0)).boxed(), |pairs, _| {
            let computed = computed.clone();
            let add = move |(a, b): (u64, u64)| {
                assert!(computed.pass() < 70 * joins as usize);
                a.max(b) + 1
            };
            pairs.clone().join(other_side(pairs)).map_values(add).boxed()
        });
        assert_eq!(last.collect().wait().unwrap(), [(0, joins)]);
    }
}

#[test]
fn a_stream_goes_on_when_its_own_reading_completes_a_cache() {
    let engine = engine(2);
    let last = step(&engine, run_uncached_loop(&engine));
    let all = last.union(engine.range(0..10, 10).map(|n| (n, n)));
    assert_eq!(all.stream().wait().unwrap().blocking().map(Result::unwrap).count(), 16);
}

#[test]
fn a_job_can_outlive_one_whose_stages_look_further_back_than_its_own() {
    let (engine, started, release) = (engine(2), Gate::default(), Gate::default());
    let shift = |pairs: Pairs| pairs.map(|(key, n)| (key + 1, n)).boxed();
    let held = |pairs: Pairs, turn| {
        let (started, release) = (started.clone(), release.clone());
        let wait = move |_: &_| {
            started.pass();
            release.wait_for(turn);
            true
        };
        pairs.coalesce(1).filter(wait).count().submit().unwrap()
    };
    let older = run_uncached_loop(&engine);
    let newer = shift(older.clone()).reduce_by_key(u64::max).boxed();
    let first = held(newer.clone(), 1);
    started.wait_for(1);
    newer.count().wait().unwrap();
    let joined = shift(newer).join(shift(shift(older))).map_values(|(n, _)| n);
    let second = held(joined.boxed(), 2);
    started.wait_for(2);
    release.pass();
    assert_eq!(first.wait().unwrap(), 6);
    release.pass();
    assert_eq!(second.wait().unwrap(), 6);
    assert_eq!(engine.range(0..3, 1).count().wait().unwrap(), 3);
}
