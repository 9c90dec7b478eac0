//! Spark's event log format: one JSON object a line, as its History Server reads them.

use std::io::{self, Write};
use std::panic::Location;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::event::{Event, EventKind};
use super::info::{DatasetInfo, Input, JobInfo, StageInfo, TaskInfo, TaskOutcome};
use super::metrics::Metrics;
use super::snapshot::WorkerStatus;
use crate::{Error, JobId, StageId, WorkerId};

/// The release whose format this is.
const SPARK_VERSION: &str = "4.3.0";

/// Spark repeats a stage's description in each of its events, so this remembers the live ones.
pub(super) struct SparkWriter<W> {
    out: W,
    hosts: HashMap<WorkerId, Arc<str>>,
    jobs: HashMap<JobId, LoggedJob>,
    /// Each stage, and how many live jobs list it.
    stages: HashMap<StageId, (StageInfo, usize)>,
    attempts: HashMap<(StageId, u32), Value>,
}

struct LoggedJob {
    info: JobInfo,
    submitted: SystemTime,
    stages: Option<Arc<[StageInfo]>>,
}

/// The server finds events by a prefix, so `Event` must come first.
#[derive(Serialize)]
struct Line {
    #[serde(rename = "Event")]
    event: String,
    #[serde(flatten)]
    fields: Value,
}

impl<W: Write> SparkWriter<W> {
    pub(super) fn new(out: W) -> Self {
        let (hosts, jobs, stages, attempts) = Default::default();
        Self { out, hosts, jobs, stages, attempts }
    }

    pub(super) fn begin(
        &mut self,
        id: &str,
        name: &str,
        now: SystemTime,
        workers: &[WorkerStatus],
    ) -> io::Result<()> {
        self.line("LogStart", json!({ "Spark Version": SPARK_VERSION }))?;
        let environment = json!({
            "JVM Information": {},
            "Spark Properties": { "spark.app.name": name, "spark.scheduler.mode": "FAIR" },
            "System Properties": { "tindra.version": env!("CARGO_PKG_VERSION") },
            "Classpath Entries": {},
        });
        self.line("EnvironmentUpdate", environment)?;
        let start =
            json!({ "App Name": name, "App ID": id, "Timestamp": millis(now), "User": "tindra" });
        self.line("ApplicationStart", start)?;
        let mut live = workers.iter().filter(|worker| worker.lost.is_none());
        live.try_for_each(|worker| self.on_worker_added(now, worker.id, &worker.host, worker.slots))
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub(super) fn end(mut self, now: SystemTime) -> io::Result<()> {
        self.line("ApplicationEnd", json!({ "Timestamp": millis(now) }))?;
        self.flush()
    }

    pub(super) fn write(&mut self, Event { time, kind }: &Event) -> io::Result<()> {
        match kind {
            EventKind::JobSubmitted { job } => {
                self.jobs.insert(
                    job.id,
                    LoggedJob { info: job.clone(), submitted: *time, stages: None },
                );
                Ok(())
            }
            EventKind::JobStarted { job, stages } => self.on_job_started(*job, stages),
            EventKind::JobEnded { job, error } => self.on_job_ended(*time, *job, error.as_ref()),
            EventKind::StageSubmitted { stage, attempt, job, tasks } => {
                let Some((info, _)) = self.stages.get(stage) else {
                    return Ok(());
                };
                let mut info = self.stage_json(info, *attempt, *tasks);
                info["Submission Time"] = millis(*time).into();
                self.attempts.insert((*stage, *attempt), info.clone());
                let properties = self.jobs.get(job).map_or(json!({}), |job| properties(&job.info));
                self.line("StageSubmitted", json!({ "Stage Info": info, "Properties": properties }))
            }
            EventKind::StageEnded { stage, attempt, error } => {
                let Some(mut info) = self.attempts.remove(&(*stage, *attempt)) else {
                    return Ok(());
                };
                info["Completion Time"] = millis(*time).into();
                if let Some(error) = error {
                    info["Failure Reason"] = error.to_string().into();
                }
                self.line("StageCompleted", json!({ "Stage Info": info }))
            }
            EventKind::TaskStarted { task } => self.line("TaskStart", self.task_json(task)),
            EventKind::TaskEnded { task, outcome, error, metrics } => {
                let mut fields = self.task_json(task);
                let info = &mut fields["Task Info"];
                info["Finish Time"] = millis(*time).into();
                info["Failed"] = (*outcome == TaskOutcome::Failed).into();
                info["Killed"] = (*outcome == TaskOutcome::Killed).into();
                fields["Task Type"] = task.writes.map_or("ResultTask", |_| "ShuffleMapTask").into();
                fields["Task End Reason"] = end_reason(*outcome, error.as_ref());
                fields["Task Metrics"] = metrics_json(metrics);
                self.line("TaskEnd", fields)
            }
            EventKind::WorkerAdded { worker, host, slots } => {
                self.on_worker_added(*time, *worker, host, *slots)
            }
            EventKind::WorkerLost { worker, reason } => {
                self.hosts.remove(worker);
                let fields = json!({
                    "Timestamp": millis(*time),
                    "Executor ID": worker.to_string(),
                    "Removed Reason": reason,
                });
                self.line("ExecutorRemoved", fields)
            }
            EventKind::CacheReleased { dataset } => {
                self.line("UnpersistRDD", json!({ "RDD ID": dataset.get() }))
            }
            EventKind::ShuffleReleased { .. } => Ok(()),
        }
    }

    fn stage_json(&self, stage: &StageInfo, attempt: u32, tasks: usize) -> Value {
        let writers =
            || stage.parents.iter().filter_map(|id| self.stages.get(id)).map(|(info, _)| info);
        let parent = |input: &Input| match input {
            Input::Dataset(id) => Some(id.get()),
            Input::Shuffle(id) => {
                writers().find(|it| it.writes == Some(*id)).map(|it| it.end().id.get())
            }
        };
        let datasets = stage
            .datasets
            .iter()
            .rev()
            .map(|set| dataset_json(set, set.inputs.iter().filter_map(parent)));
        json!({
            "Stage ID": stage.id.get(),
            "Stage Attempt ID": attempt,
            "Stage Name": stage.end().to_string(),
            "Number of Tasks": tasks,
            "RDD Info": Value::from_iter(datasets),
            "Parent IDs": Value::from_iter(stage.parents.iter().map(|id| id.get())),
            "Details": "",
        })
    }

    fn on_job_started(&mut self, id: JobId, stages: &Arc<[StageInfo]>) -> io::Result<()> {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.stages.is_none()) else {
            return Ok(());
        };
        job.stages = Some(Arc::clone(stages));
        let (submitted, properties) = (millis(job.submitted), properties(&job.info));
        for stage in stages.iter() {
            self.stages.entry(stage.id).or_insert_with(|| (stage.clone(), 0)).1 += 1;
        }
        let fields = json!({
            "Job ID": id.get(),
            "Submission Time": submitted,
            "Stage Infos": Value::from_iter(stages.iter().map(|stage| self.stage_json(stage, 0, stage.tasks))),
            "Stage IDs": Value::from_iter(stages.iter().map(|stage| stage.id.get())),
            "Properties": properties,
        });
        self.line("JobStart", fields)
    }

    fn on_job_ended(
        &mut self,
        now: SystemTime,
        id: JobId,
        error: Option<&Error>,
    ) -> io::Result<()> {
        // Spark has no queue of jobs, so one that ends in ours starts here, with no stages.
        self.on_job_started(id, &Arc::default())?;
        let Some(job) = self.jobs.remove(&id) else {
            return Ok(());
        };
        for stage in job.stages.unwrap_or_default().iter() {
            let (_, jobs) = self.stages.get_mut(&stage.id).expect("a live job lists its stages");
            *jobs -= 1;
            if *jobs == 0 {
                self.stages.remove(&stage.id);
            }
        }
        let result = error.map_or(json!({ "Result": "JobSucceeded" }), |error| {
            let exception = json!({ "Message": error.to_string(), "Stack Trace": [] });
            json!({ "Result": "JobFailed", "Exception": exception })
        });
        let fields =
            json!({ "Job ID": id.get(), "Completion Time": millis(now), "Job Result": result });
        self.line("JobEnd", fields)
    }

    fn on_worker_added(
        &mut self,
        now: SystemTime,
        id: WorkerId,
        host: &Arc<str>,
        slots: usize,
    ) -> io::Result<()> {
        // A worker that joins as the log begins is heard of twice.
        if self.hosts.insert(id, Arc::clone(host)).is_some() {
            return Ok(());
        }
        let fields = json!({
            "Timestamp": millis(now),
            "Executor ID": id.to_string(),
            "Executor Info": { "Host": host, "Total Cores": slots, "Log Urls": {} },
        });
        self.line("ExecutorAdded", fields)
    }

    fn task_json(&self, task: &TaskInfo) -> Value {
        json!({
            "Stage ID": task.stage.get(),
            "Stage Attempt ID": task.stage_attempt,
            "Task Info": {
                "Task ID": task.id.get(),
                "Index": task.index,
                "Attempt": task.attempt,
                "Partition ID": task.partition,
                "Launch Time": millis(task.started),
                "Executor ID": task.worker.to_string(),
                "Host": self.hosts.get(&task.worker).map_or("unknown", |host| host),
                "Locality": "ANY",
                "Speculative": false,
                "Getting Result Time": 0,
                "Finish Time": 0,
                "Failed": false,
                "Killed": false,
            },
        })
    }

    fn line(&mut self, event: &str, fields: Value) -> io::Result<()> {
        serde_json::to_writer(
            &mut self.out,
            &Line { event: format!("SparkListener{event}"), fields },
        )?;
        self.out.write_all(b"\n")
    }
}

pub(super) fn millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

fn call_site(what: &str, location: &Location<'_>) -> String {
    format!("{what} at {}:{}", location.file(), location.line())
}

fn properties(job: &JobInfo) -> Value {
    let description = job.name().map_or_else(|| call_site(job.action, job.location), str::to_owned);
    json!({ "spark.job.description": description, "spark.scheduler.pool": job.pool })
}

fn dataset_json(dataset: &DatasetInfo, parents: impl Iterator<Item = u64>) -> Value {
    json!({
        "RDD ID": dataset.id.get(),
        "Name": dataset.name().unwrap_or(dataset.operator),
        "Scope": json!({ "id": dataset.id.to_string(), "name": dataset.operator }).to_string(),
        "Callsite": call_site(dataset.operator, dataset.location),
        "Parent IDs": Value::from_iter(parents),
        "Storage Level": {
            "Use Disk": dataset.cached,
            "Use Memory": dataset.cached,
            "Use Off Heap": false,
            "Deserialized": dataset.cached,
            "Replication": 1,
        },
        "Number of Partitions": dataset.partitions,
        "Number of Cached Partitions": 0,
        "Memory Size": 0,
        "Disk Size": 0,
    })
}

fn end_reason(outcome: TaskOutcome, error: Option<&Error>) -> Value {
    match (outcome, error) {
        (TaskOutcome::Succeeded, _) => json!({ "Reason": "Success" }),
        (_, Some(error)) => json!({
            "Reason": "ExceptionFailure",
            "Class Name": format!("{:?}", error.kind()),
            "Description": error.to_string(),
            "Stack Trace": [],
        }),
        (_, None) => json!({ "Reason": "TaskKilled", "Kill Reason": "no longer needed" }),
    }
}

fn metrics_json(metrics: &Metrics) -> Value {
    // Spark counts records by their source, and we do not.
    let (from_shuffle, from_input) = match metrics.shuffle_bytes_read {
        0 => (0, metrics.records_read),
        _ => (metrics.records_read, 0),
    };
    // Spark stops reading at a line that lacks any of these, so what we do not measure is 0.
    json!({
        "Executor Deserialize Time": 0,
        "Result Size": 0,
        "JVM GC Time": 0,
        "Result Serialization Time": 0,
        "Memory Bytes Spilled": 0,
        "Executor Run Time": metrics.running.as_millis() as u64,
        "Disk Bytes Spilled": metrics.spilled_bytes,
        "Shuffle Read Metrics": {
            "Remote Blocks Fetched": 0,
            "Local Blocks Fetched": 0,
            "Fetch Wait Time": 0,
            "Remote Bytes Read": 0,
            "Local Bytes Read": metrics.shuffle_bytes_read,
            "Total Records Read": from_shuffle,
        },
        "Shuffle Write Metrics": {
            "Shuffle Bytes Written": metrics.shuffle_bytes_written,
            "Shuffle Write Time": 0,
            "Shuffle Records Written": metrics.shuffle_records_written,
        },
        "Input Metrics": { "Bytes Read": metrics.input_bytes, "Records Read": from_input },
    })
}
