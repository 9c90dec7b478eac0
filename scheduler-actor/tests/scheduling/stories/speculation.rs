//! Second copies of slow tasks.

use tindra_scheduler_actor::backend::{TaskOutcome, WorkerLoss};
use tindra_scheduler_actor::dag::JobSpec;
use tindra_scheduler_actor::{Notice, Settings};

use super::{Graph, Story, job, source};

fn speculating(workers: &[(&str, usize)]) -> Story {
    Story::with(Settings { speculation: true, ..Settings::default() }, workers)
}

/// Of `tasks` map tasks, all but the first `slow` have ended after `millis`. Task 0 is on worker 0.
fn with_stragglers(workers: &[(&str, usize)], tasks: usize, slow: usize, millis: u64) -> Story {
    let (graph, mut story) = (Graph::default(), speculating(workers));
    story.submit(JobSpec { max_attempts: 1, ..job(0, &graph.shuffle(&graph.source(tasks), 1)) });
    story.wait_millis(millis);
    (slow..tasks).for_each(|index| story.succeed(&format!("0.0/{index}")));
    story.placed();
    story
}

const TWO_HOSTS: &[(&str, usize)] = &[("a", 20), ("b", 20)];

#[test]
fn one_copy_starts_on_another_host_after_three_times_the_median() {
    let mut story = with_stragglers(&[("a", 5), ("a", 5), ("b", 5)], 10, 1, 1000);
    story.wait_millis(2000);
    assert_eq!(story.placed(), "");
    story.wait_millis(100);
    assert_eq!(story.run("0.0/0@2").launch.tasks[0].attempt, 1);
    story.wait_millis(60_000);
    assert_eq!(story.placed(), "0.0/0@2");
}

#[test]
fn on_a_cluster_of_one_host_the_copy_goes_to_another_worker() {
    let mut story = with_stragglers(&[("a", 9), ("a", 9)], 10, 1, 1000);
    story.wait_millis(2100);
    assert_eq!(story.placed(), "0.0/0@1");
}

#[test]
fn nothing_is_copied_until_nine_tenths_have_ended() {
    let mut story = with_stragglers(TWO_HOSTS, 10, 2, 1000);
    story.wait_millis(60_000);
    assert_eq!(story.placed(), "");
}

#[test]
fn a_task_is_never_copied_in_its_first_tenth_of_a_second() {
    let mut story = with_stragglers(TWO_HOSTS, 10, 1, 0);
    story.wait_millis(100);
    assert_eq!(story.placed(), "");
    story.wait_millis(100);
    assert_eq!(story.placed(), "0.0/0@1");
}

#[test]
fn a_pending_task_goes_before_a_copy() {
    let mut story = speculating(&[("a", 1), ("b", 1)]);
    story.submit(job(0, &source(30)));
    (1..28).for_each(|index| story.succeed(&format!("0.0/{index}")));
    story.wait_millis(200);
    story.placed();
    story.succeed("0.0/28 0.0/29");
    assert_eq!(story.placed(), "0.0/29@1 0.0/0@1");
}

#[test]
fn a_lone_task_is_not_copied() {
    let mut story = with_stragglers(TWO_HOSTS, 1, 1, 60_000);
    assert_eq!((story.placed(), story.rig.next_wake()), (String::new(), None));
}

/// Tasks 0 and 2 have been copied, and the copy of task 0, on worker 1, has won.
fn after_a_copy_has_won() -> Story {
    let mut story = with_stragglers(&[("a", 2), ("b", 1), ("c", 30)], 20, 20, 0);
    (1..20).filter(|index| *index != 2).for_each(|index| story.succeed(&format!("0.0/{index}")));
    story.wait_millis(200);
    story.succeed("0.0/0@1");
    story.placed();
    story
}

#[test]
fn the_loser_is_stopped_and_counts_as_killed_even_if_it_succeeds() {
    let mut story = after_a_copy_has_won();
    assert_eq!(story.killed(), "0.0/0@0");
    story.succeed("0.0/0@0");
    let Some(Notice::RunEnded(run)) = story.notices.last() else {
        panic!("the loser's end is announced");
    };
    assert!(matches!(run.reports[0].outcome, TaskOutcome::Killed));
    story.finish();
    assert!(story.has_succeeded(0));
}

#[test]
fn a_copied_partition_runs_again_only_if_the_winners_worker_is_lost() {
    for (worker, runs_again) in [(0, false), (1, true)] {
        let mut story = after_a_copy_has_won();
        story.end("0.0/0@0", TaskOutcome::Killed);
        story.lose_worker(worker, WorkerLoss::Removed);
        assert_eq!(story.launched().split(' ').any(|task| task == "0.0/0"), runs_again);
    }
}
