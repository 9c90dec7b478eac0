//! Runs that wait for services.

use std::sync::Arc;
use std::time::Duration;

use tindra_scheduler_actor::backend::{Load, RunNews, Signal};
use tindra_scheduler_actor::dag::JobSpec;
use tindra_scheduler_actor::{Pool, Settings, tasks};

use super::{Story, source};
use crate::graph::job;

fn tell(story: &mut Story, task: &str, news: RunNews) {
    story.tell_tasks(tasks::Event::Run(story.run(task).launch.run, news));
}

/// Has every run that holds a slot wait, until no more are launched. Returns how many there are.
fn all_wait(story: &mut Story, load: Load) -> usize {
    while let Some((run, _)) = story.runs.iter().find(|(_, run)| run.signal == Signal::Resume) {
        story.tell_tasks(tasks::Event::Run(*run, RunNews::Waiting(load)));
    }
    story.runs.len()
}

fn in_pool(name: &str, max_waiting_runs: usize, id: u64) -> JobSpec {
    let pool = Arc::new(Pool { max_waiting_runs, ..Pool::named(name) });
    JobSpec { pool, ..job(id, &source(5000)) }
}

#[test]
fn a_stage_gets_more_waiting_runs_until_they_keep_the_service_busy() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &source(9)));
    assert_eq!(all_wait(&mut story, Load::of(1, 3)), 3);
    story.launched();
    tell(&mut story, "0.0/1", RunNews::Waiting(Load::of(1, 100)));
    assert_eq!(story.launched(), "0.0/3");
}

#[test]
fn a_busy_service_still_leaves_a_stage_one_run_for_each_slot() {
    let mut story = Story::on(&[("a", 3)]);
    story.submit(job(0, &source(9)));
    let most = all_wait(&mut story, Load::FULL);
    story.succeed("0.0/0 0.0/1 0.0/2");
    assert_eq!((most, story.runs.len()), (3, 3));
}

#[test]
fn a_worker_that_joins_gets_waiting_runs_of_its_own() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(job(0, &source(9)));
    all_wait(&mut story, Load::FULL);
    story.add_worker("b", 1);
    all_wait(&mut story, Load::FULL);
    assert_eq!(story.running(), "0.0/0@0 0.0/1@1");
}

#[test]
fn a_pool_at_its_limit_of_waiting_runs_takes_no_thread_from_another() {
    let mut story = Story::on(&[]);
    story.add_worker_with("a", 1, 2, Duration::ZERO);
    story.submit(in_pool("waits", 20, 0));
    assert_eq!(all_wait(&mut story, Load::of(1, 1000)), 20);
    story.launched();
    story.submit(job(1, &source(9)));
    for task in ["1.0/0", "1.0/1", "1.0/2"] {
        tell(&mut story, task, RunNews::Blocked);
    }
    assert_eq!(story.launched(), "1.0/0 1.0/1 1.0/2");
}

#[test]
fn in_a_crowd_of_waiting_runs_a_new_pool_is_still_sure_of_a_few() {
    let mut story = Story::on(&[("a", 1)]);
    story.submit(in_pool("first", usize::MAX, 0));
    assert_eq!(all_wait(&mut story, Load::default()), 2048);
    story.submit(in_pool("second", usize::MAX, 1));
    assert_eq!(all_wait(&mut story, Load::default()), 2048 + 16);
}

#[test]
fn tasks_that_wait_are_not_batched() {
    let mut story = Story::on(&[]);
    story.add_worker_with("a", 1, 0, Duration::from_millis(4));
    story.submit(job(0, &source(1000)));
    tell(&mut story, "0.0/0", RunNews::Waiting(Load::FULL));
    tell(&mut story, "0.0/0", RunNews::Unblocked);
    story.succeed("0.0/0");
    assert_eq!(story.run("0.0/1").launch.tasks.len(), 1);
}

#[test]
fn a_straggler_that_makes_calls_is_not_copied() {
    for (news, launched) in [(RunNews::Blocked, "0.0/0"), (RunNews::Waiting(Load::FULL), "")] {
        let settings = Settings { speculation: true, ..Settings::default() };
        let mut story = Story::with(settings, &[("a", 1), ("b", 1)]);
        story.submit(job(0, &source(2)));
        story.succeed("0.0/1");
        tell(&mut story, "0.0/0", news);
        tell(&mut story, "0.0/0", RunNews::Unblocked);
        story.launched();
        story.wait_millis(1000);
        assert_eq!(story.launched(), launched);
    }
}
