use actix_web::test::{self as web_test, TestRequest};
use actix_web::{App, Scope};
use serde_json::Value;
use tindra::{Engine, ErrorKind};
use tindra_ui::Ui;

const JOB: &str = "id state name action location pool tags prepares error submitted elapsed_seconds queued_seconds stage_counts tasks metrics";
const METRICS: &str = "records_read input_bytes shuffle_bytes_read shuffle_records_written shuffle_bytes_written spilled_bytes running_seconds parked_seconds";
const DATASET: &str = "id operator name location partitions cached";

#[track_caller]
fn assert_fields(object: &Value, fields: &str) {
    fields.split(' ').for_each(|field| assert!(object.get(field).is_some(), "no {field} in {object}"));
}

fn endless(engine: &Engine) -> tindra::JobHandle<u64> {
    engine.range(0..u64::MAX, 1).filter(|n| std::hint::black_box(*n) == 7).count().submit().unwrap()
}

#[actix_web::test]
async fn the_json_keeps_its_fields() {
    let engine = Engine::builder().threads(2).memory_limit(1 << 20).build().unwrap();
    let cached = engine.range(0..200_000, 2).repartition(2).cache();
    let spilling = cached.count().submit().unwrap();
    let id = spilling.id();
    spilling.await.unwrap();
    engine.range(300..301, 1).try_map(u8::try_from).count().await.unwrap_err();
    let app = web_test::init_service(App::new().service(Ui::new(&engine).at("/t"))).await;
    let get = async |path: &str| -> Value { web_test::call_and_read_body_json(&app, TestRequest::get().uri(path).to_request()).await };

    let jobs = get("/t/api/jobs").await;
    let failed = jobs.as_array().unwrap().iter().find(|job| job["state"] == "failed").unwrap();
    assert_fields(failed, JOB);
    assert_fields(&failed["error"], "kind message");
    assert_eq!(failed["error"]["kind"], "TaskFailed");

    let job = get(&format!("/t/api/jobs/{id}")).await;
    assert_fields(&job, JOB);
    assert_fields(&job, "stages critical_path diagnoses timeline");
    assert_fields(&job["location"], "file line");
    assert_fields(&job["stage_counts"], "total done skipped");
    assert_fields(&job["tasks"], "total done running failed killed");
    assert_fields(&job["metrics"], METRICS);
    let stage = &job["stages"][0];
    assert_fields(stage, "id state parents writes_shuffle datasets attempts error start_seconds elapsed_seconds waiting_seconds tasks metrics slowest_task");
    assert_fields(&stage["datasets"][0], DATASET);
    assert_fields(&stage["slowest_task"], "partition metrics");
    assert_fields(&job["diagnoses"][0], "kind stage location finding remedy");
    assert_fields(&job["timeline"][0], "worker spans");
    assert_fields(&job["timeline"][0]["spans"][0], "stage partition tasks start_seconds end_seconds state");

    let _running = endless(&engine);
    engine.range(0..1, 1).count().await.unwrap();
    let status = get("/t/api/engine").await;
    assert_fields(&status["memory"], "limit_bytes stored_bytes working_bytes disk_bytes");
    assert_fields(&status["pools"][0], "name weight min_share queued_jobs running_jobs running_tasks");
    assert_fields(&status["workers"][0], "id host slots lost running_tasks ended_tasks failed_tasks metrics");
    assert_fields(&status["caches"][0], "dataset partitions memory_bytes disk_bytes");
    assert_fields(&status["totals"], "jobs_succeeded jobs_failed jobs_cancelled job_seconds tasks_succeeded tasks_failed tasks_killed events_dropped metrics");
}

#[actix_web::test]
async fn the_metrics_keep_their_names_and_labels() {
    let engine = Engine::builder().threads(2).build().unwrap();
    let _running = endless(&engine);
    engine.range(0..1, 1).count().await.unwrap();
    let app = web_test::init_service(App::new().service(Ui::new(&engine).at("/t"))).await;
    let body = web_test::call_and_read_body(&app, TestRequest::get().uri("/t/metrics").to_request()).await;
    let body = std::str::from_utf8(&body).unwrap();
    let series = r#"
        jobs{state="queued"} jobs{state="running"} job_seconds_total tasks_running
        jobs_ended_total{state="succeeded"} jobs_ended_total{state="failed"} jobs_ended_total{state="cancelled"}
        tasks_ended_total{outcome="succeeded"} tasks_ended_total{outcome="failed"} tasks_ended_total{outcome="killed"}
        task_seconds_total{state="running"} task_seconds_total{state="parked"} records_read_total input_bytes_total
        shuffle_bytes_total{direction="read"} shuffle_bytes_total{direction="written"} spilled_bytes_total
        pool_queued_jobs{pool="default"} pool_running_jobs{pool="default"} pool_running_tasks{pool="default"}
        memory_limit_bytes memory_bytes{use="stored"} memory_bytes{use="working"} disk_bytes workers slots events_dropped_total"#;
    series.split_whitespace().for_each(|name| assert!(body.contains(&format!("\ntindra_{name} ")), "no {name} in {body}"));
}

#[actix_web::test]
async fn a_script_cancels_a_job() {
    let engine = Engine::builder().threads(2).build().unwrap();
    let job = endless(&engine);
    engine.range(0..1, 1).count().await.unwrap();
    let (open, read_only): (Scope, Scope) = (Ui::new(&engine).allow_cancel(true).at("/open"), Ui::new(&engine).at("/read-only"));
    let app = web_test::init_service(App::new().service(open).service(read_only)).await;
    let status = async |request: TestRequest| web_test::call_service(&app, request.to_request()).await.status().as_u16();
    let cancel = |root: &str, id: u64| TestRequest::post().uri(&format!("{root}/api/jobs/{id}/cancel"));
    let (id, header) = (job.id().get(), ("X-Tindra-Cancel", "1"));
    assert_eq!(status(cancel("/read-only", id).insert_header(header)).await, 403);
    assert_eq!(status(cancel("/open", id)).await, 403);
    assert_eq!(status(cancel("/open", 999).insert_header(header)).await, 404);
    assert_eq!(status(cancel("/open", id).insert_header(header)).await, 202);
    assert_eq!(job.await.unwrap_err().kind(), ErrorKind::Cancelled);
    for path in ["/open", "/open/?state=failed&page=0", "/open/jobs/0?page=0"] {
        assert_eq!(status(TestRequest::get().uri(path)).await, 200, "{path}");
    }
    assert_eq!(status(TestRequest::get().uri("/open/api/jobs/999")).await, 404);
}
