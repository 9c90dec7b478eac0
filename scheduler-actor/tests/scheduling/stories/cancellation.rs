//! Cancellation, deadlines and shutdown, and what is left afterwards.

use tindra_lineage::{Dependency, Failure, FailureKind, StageId};
use tindra_scheduler_actor::backend::{Command, Stored, TaskOutcome};
use tindra_scheduler_actor::dag::{Event, JobSpec};
use tindra_scheduler_actor::{Settings, Time};

use super::{Story, after_stages, basic, job, source};

fn cancel_stage(story: &mut Story, stage: u64) {
    story.tell_dag(Event::StageCancelled(
        StageId(stage),
        Failure::new(FailureKind::Cancelled, "too slow"),
    ));
}

fn shuffle_of(last: &tindra_lineage::Node) -> Stored {
    let Dependency::Shuffle(_, shuffle) = last.dependencies()[0] else {
        panic!("{last} reads no shuffle");
    };
    Stored::Shuffle(shuffle)
}

fn released(story: &Story) -> Vec<Stored> {
    let stored =
        |command: &Command| if let Command::Release(it) = command { Some(*it) } else { None };
    story.commands.iter().filter_map(stored).collect()
}

#[test]
fn a_cancelled_job_fails_at_once_and_its_queued_tasks_never_start() {
    let mut story = Story::on(&[("a", 2)]);
    story.submit(job(0, &source(4)));
    story.cancel(0);
    assert_eq!(story.failure(0).message, "no longer wanted");
    assert_eq!(story.killed(), "0.0/0@0 0.0/1@0");
    story.finish();
    assert_eq!(story.launched(), "0.0/0 0.0/1");
    story.rig.assert_nothing_is_left();
}

#[test]
fn cancelling_what_is_unknown_or_over_changes_nothing() {
    let mut story = after_stages(1, &source(1));
    story.submit(job(1, &source(1)));
    [0, 7].into_iter().for_each(|job| story.cancel(job));
    [0, 7].into_iter().for_each(|stage| cancel_stage(&mut story, stage));
    story.finish();
    assert!(story.has_succeeded(0) && story.has_succeeded(1));
}

#[test]
fn cancelling_a_job_spares_the_stage_that_another_needs() {
    let last = basic();
    let mut story = after_stages(0, &last);
    story.submit(job(1, &last));
    story.cancel(0);
    assert_eq!(story.killed(), "");
    story.finish();
    assert_eq!(story.launched(), "2.0/0 2.0/1");
    assert!(story.has_succeeded(1));
}

#[test]
fn cancelling_a_stage_fails_every_job_that_needs_it() {
    let last = basic();
    let mut story = after_stages(0, &last);
    story.submit(job(1, &last));
    cancel_stage(&mut story, 0);
    assert_eq!([0, 1].map(|id| &story.failure(id).message), ["too slow"; 2]);
}

#[test]
fn the_thread_of_a_cancelled_task_is_free_only_when_it_has_returned() {
    let mut story = Story::on(&[("a", 1)]);
    (0..2).for_each(|id| story.submit(job(id, &source(1))));
    story.cancel(0);
    story.wait_millis(100);
    assert_eq!(story.launched(), "0.0/0");
    story.end("0.0/0", TaskOutcome::Killed);
    assert_eq!(story.launched(), "1.0/0");
}

#[test]
fn a_job_times_out_at_its_deadline_whether_it_runs_or_is_queued() {
    let mut story =
        Story::with(Settings { max_running_jobs: 1, ..Settings::default() }, &[("a", 1)]);
    story.submit(JobSpec { deadline: Some(Time(20_000_000)), ..job(0, &source(1)) });
    story.submit(JobSpec { deadline: Some(Time(10_000_000)), ..job(1, &source(1)) });
    story.wait_millis(19);
    assert_eq!((story.outcomes.len(), story.failure(1).kind), (1, FailureKind::TimedOut));
    story.wait_millis(1);
    assert_eq!(story.failure(0).kind, FailureKind::TimedOut);
}

#[test]
fn stopping_fails_every_job_and_each_running_stage_once() {
    let mut story = after_stages(0, &basic());
    story.submit(job(1, &source(1)));
    story.tell_dag(Event::Stopping(Failure::shut_down()));
    story.finish();
    assert_eq!([0, 1].map(|id| story.failure(id).kind), [FailureKind::ShutDown; 2]);
    assert_eq!(story.stage_log(), "+2.0 !0.0 !2.0");
}

#[test]
fn output_outlives_its_job_and_goes_when_it_is_released() {
    let last = basic();
    let mut story = after_stages(2, &last);
    assert!(story.commands.is_empty());
    story.tell_dag(Event::Released(shuffle_of(&last)));
    assert_eq!(released(&story), [shuffle_of(&last)]);
    story.rig.assert_nothing_is_left();
}

#[test]
fn a_shuffle_released_under_a_queued_job_goes_when_that_job_ends() {
    let mut story =
        Story::with(Settings { max_running_jobs: 1, ..Settings::default() }, &[("a", 1)]);
    let last = basic();
    story.submit(job(0, &source(1)));
    story.submit(job(1, &last));
    story.tell_dag(Event::Released(shuffle_of(&last)));
    assert_eq!(released(&story), []);
    story.finish();
    assert_eq!(released(&story), [shuffle_of(&last)]);
    story.rig.assert_nothing_is_left();
}

#[test]
fn a_block_cached_after_its_dataset_was_released_is_released_too() {
    let cached = source(1);
    cached.set_cached(true);
    let mut story = after_stages(0, &cached);
    story.cancel(0);
    story.tell_dag(Event::Released(Stored::Cache(cached.id())));
    story.succeed_caching("0.0/0", &cached);
    assert_eq!(released(&story), [Stored::Cache(cached.id()); 2]);
    story.rig.assert_nothing_is_left();
}
