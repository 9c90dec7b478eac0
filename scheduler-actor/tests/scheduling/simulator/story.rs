//! Prints what happens in a seed's run.

use tindra_scheduler_actor::backend::{Command, Launch, RunNews, TaskOutcome, TaskReport};
use tindra_scheduler_actor::{Notice, Time};

use super::agenda::{Happening, Report};
use super::scenario::Scenario;
use crate::rig::Effect;

pub fn set_scene(seed: u64, scenario: &Scenario) {
    println!("seed {seed}\n{:?}\n{:?}", scenario.settings, scenario.weather);
    for node in &scenario.nodes {
        let (id, operator, partitions) = (node.id(), node.operator(), node.partitions());
        let cached = if node.is_cached() { " cached" } else { "" };
        println!("#{id} {operator}{cached} in {partitions} from {:?}", node.dependencies());
    }
    scenario.jobs.iter().enumerate().for_each(|(id, job)| println!("job {id}: {job:?}"));
}

fn tell(now: Time, line: &str) {
    println!("{:>10.3} ms  {line}", now.0 as f64 / 1e6);
}

pub fn tell_happening(now: Time, happening: &Happening) {
    match happening {
        Happening::Arrives(Report::Run(run, RunNews::Ended(reports))) => {
            tell(now, &format!("run {run} reports {}", outcomes(reports)));
        }
        other => tell(now, &format!("{other:?}")),
    }
}

pub fn tell_effect(now: Time, effect: &Effect) {
    let line = match effect {
        Effect::Backend(Command::Launch(launch)) => format!("launch {}", describe(launch)),
        Effect::Backend(command) => format!("{command:?}"),
        Effect::Notice(Notice::JobStarted(job, stages)) => {
            let stages = stages.iter().map(|stage| (stage.id.0, stage.shape.writes, stage.skipped));
            format!("job {job} starts; (stage, writes, skipped): {:?}", stages.collect::<Vec<_>>())
        }
        Effect::Notice(Notice::StageSubmitted(attempt, tasks)) => {
            format!("stage {}.{} is submitted with {tasks} tasks", attempt.stage, attempt.number)
        }
        Effect::Notice(Notice::StageEnded(attempt, failure)) => {
            let why = failure.as_ref().map_or("success", |failure| &failure.message);
            format!("stage {}.{} ends: {why}", attempt.stage, attempt.number)
        }
        Effect::Notice(Notice::RunEnded(run)) => {
            format!(
                "the DAG scheduler hears of {}: {}",
                describe(&run.launch),
                outcomes(&run.reports)
            )
        }
        Effect::Queued(attempt, tasks, preferences) => {
            format!("stage {}.{} queues {tasks:?} {preferences:?}", attempt.stage, attempt.number)
        }
        Effect::Ended(run) => format!("run {} is over", run.launch.run),
        Effect::Notice(Notice::RunStarted(_) | Notice::Released(_)) | Effect::Progress(..) => {
            return;
        }
        other => format!("{other:?}"),
    };
    tell(now, &format!("  {line}"));
}

fn describe(Launch { run, worker, attempt, tasks, .. }: &Launch) -> String {
    let tasks: Vec<_> =
        tasks.iter().map(|it| format!("task {} for index {}", it.task, it.index)).collect();
    let (stage, number) = (attempt.stage, attempt.number);
    format!("run {run} of stage {stage}.{number} on worker {worker} ({})", tasks.join(", "))
}

fn outcomes(reports: &[TaskReport]) -> String {
    let outcome = |report: &TaskReport| match &report.outcome {
        TaskOutcome::Failed(failure) => format!("Failed({})", failure.message),
        TaskOutcome::FetchFailed(fetch) => {
            format!("FetchFailed({}, {:?})", fetch.shuffle, fetch.lost)
        }
        other => format!("{other:?}"),
    };
    reports.iter().map(outcome).collect::<Vec<_>>().join(", ")
}
