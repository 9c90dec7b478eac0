//! Lending and admission.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tindra::{Engine, ErrorKind, PoolOptions};

use crate::support::{Gate, endless, engine, kind};

#[test]
fn a_small_job_runs_while_endless_ones_hold_every_slot() {
    for pool in ["default", "other"] {
        let (engine, started) = (engine(2), Gate::default());
        let _big: Vec<_> = (0..6)
            .map(|_| endless(&engine, 8, &started, &Gate::default()).count().submit().unwrap())
            .collect();
        started.wait_for(6);
        assert_eq!(
            engine
                .range(0..100, 4)
                .key_by(|n| n % 5)
                .group_by_key()
                .count()
                .pool(pool)
                .wait()
                .unwrap(),
            5
        );
    }
}

#[test]
fn threads_stay_bounded_however_many_jobs_and_tasks_there_are() {
    const RUNNING: usize = 40;
    let engine = Engine::builder().threads(2).max_running_jobs(RUNNING).build().unwrap();
    let started = Gate::default();
    let job = endless(&engine, 50, &started, &Gate::default());
    let _handles: Vec<_> =
        (0..200).map(|tenant| job.count().pool(tenant.to_string()).submit().unwrap()).collect();
    started.wait_for(RUNNING);
    let late = job.count().pool("late").timeout(Duration::from_millis(300));
    assert_eq!(kind(late.wait()), ErrorKind::TimedOut);
    assert!(started.count() <= (RUNNING + 4) * 2 + 10, "{} tasks began", started.count());
}

#[test]
fn a_full_pool_refuses_at_once_and_leaves_room_for_others() {
    let limits = |_: &str| PoolOptions::new().max_running_jobs(1).max_queued_jobs(1);
    let engine =
        Engine::builder().max_running_jobs(2).max_queued_jobs(1).pools(limits).build().unwrap();
    let started = Gate::default();
    let submit = |pool| endless(&engine, 1, &started, &Gate::default()).count().pool(pool).submit();
    let (running, _queued) = (submit("a").unwrap(), submit("a").unwrap());
    assert!(submit("a").is_err_and(
        |error| error.kind() == ErrorKind::Overloaded && error.message().contains("pool")
    ));
    let _other = submit("b").unwrap();
    assert!(submit("c").is_err_and(
        |error| error.kind() == ErrorKind::Overloaded && error.message().contains("engine")
    ));
    started.wait_for(2);
    running.cancel();
    assert_eq!(kind(running.wait()), ErrorKind::Cancelled);
    started.wait_for(3);
    assert!(submit("a").is_ok());
}

#[test]
fn fifo_runs_jobs_oldest_first_whatever_their_pools() {
    let (engine, order, submitted) = (
        Engine::builder().threads(1).fifo().build().unwrap(),
        Arc::new(Mutex::new(Vec::new())),
        Gate::default(),
    );
    let submit = |job: u64| {
        let (order, submitted) = (Arc::clone(&order), submitted.clone());
        let note = move |_| {
            submitted.wait_for(1);
            order.lock().unwrap().push(job);
        };
        engine.range(0..3, 3).for_each(note).pool(job.to_string()).submit().unwrap()
    };
    let handles = [0, 1].map(submit);
    submitted.pass();
    handles.into_iter().for_each(|handle| handle.wait().unwrap());
    assert_eq!(*order.lock().unwrap(), [0, 0, 0, 1, 1, 1]);
}
