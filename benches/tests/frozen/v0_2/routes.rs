//! The web UI's routes for actions, and the JSON fields and metrics that this release adds.

use actix_web::App;
use actix_web::rt::System;
use actix_web::test::{self as web_test, TestRequest};
use serde_json::{Value, json};
use tindra::durable::StateDir;
use tindra::{Action, Engine, ErrorKind, Plans, PoolOptions};
use tindra_ui::Ui;

use super::queue::endless;
use super::support::{
    Outcome, StuckTask, assert_fields, builder, engine, eventually, kind, numbers, pairs, unanswered,
};

const JOB: &str = "id engine action_id state name action location pool tags prepares error hold submitted
                   elapsed_seconds queued_seconds stage_counts tasks metrics reuse";

fn ask(engine: &Engine, request: TestRequest) -> (u16, String) {
    System::new().block_on(async {
        let app = web_test::init_service(App::new().service(Ui::new(engine).allow_cancel(true).at("/t"))).await;
        let answer = web_test::call_service(&app, request.to_request()).await;
        (answer.status().as_u16(), String::from_utf8(web_test::read_body(answer).await.into()).unwrap())
    })
}

fn get(engine: &Engine, path: &str) -> (u16, String) {
    ask(engine, TestRequest::get().uri(&format!("/t{path}")))
}

fn get_json(engine: &Engine, path: &str) -> Value {
    let (status, body) = get(engine, path);
    assert_eq!(status, 200, "{path}");
    serde_json::from_str(&body).unwrap()
}

#[track_caller]
fn assert_series(engine: &Engine, series: &str) {
    let (_, body) = get(engine, "/metrics");
    for name in series.split_whitespace() {
        assert!(body.contains(&format!("\ntindra_{name} ")), "no {name} in {body}");
    }
}

#[test]
fn an_action_has_a_page_and_json_with_its_jobs() -> Outcome {
    let engine = engine();
    let numbers = numbers(&engine, 0..4);
    let handle = engine.scope(async move { Ok(numbers.count().await? + numbers.sum().await?) }).submit()?;
    let id = handle.id();
    handle.wait()?;

    for path in ["/actions", "/jobs", "/actions/?state=failed", &format!("/actions/{id}")] {
        assert_eq!(get(&engine, path).0, 200, "{path}");
    }
    let (listed, action) = (&get_json(&engine, "/api/actions")[0], get_json(&engine, &format!("/api/actions/{id}")));
    for action in [listed, &action] {
        assert_fields(action, JOB);
        assert_eq!((&action["id"], &action["job_count"]), (&json!(id), &json!(2)));
        assert_eq!(action["engine"], engine.id().to_string());
    }
    let jobs = &action["jobs"];
    assert_fields(&jobs[1], JOB);
    assert_eq!((&action["job_ids"], &jobs[1]["action_id"]), (&json!([jobs[0]["id"], jobs[1]["id"]]), &json!(id)));
    assert_eq!(get(&engine, "/api/actions/999").0, 404);
    Ok(())
}

#[test]
fn lists_are_filtered() -> Outcome {
    let engine = engine();
    numbers(&engine, 0..4).count().name("Nightly report").pool("acme").tag("nightly").wait()?;
    numbers(&engine, 0..4).count().pool("other").wait()?;
    for list in ["/api/actions", "/api/jobs"] {
        let found = |query: &str| get_json(&engine, &format!("{list}?{query}")).as_array().unwrap().len();
        assert_eq!(["pool=acme", "tag=nightly", "name=REPORT", "name=count"].map(found), [1; 4]);
        assert_eq!(["state=succeeded", "pool=acme&pool=other"].map(found), [2; 2]);
        assert_eq!(["state=failed", "pool=acm", "pool=other&tag=nightly"].map(found), [0; 3]);
        assert_eq!(get(&engine, &format!("{list}?state=asleep")).0, 400);
    }
    Ok(())
}

#[test]
fn a_script_cancels_an_action_of_the_engine_that_it_means() -> Outcome {
    let (engine, other) = (engine(), engine().id());
    let handle = unanswered(&engine, &engine.limit()).submit()?;
    let id = handle.id();
    eventually(|| engine.job_details(id));
    let post = |id: u64, meant| TestRequest::post().uri(&format!("/t/api/actions/{id}/cancel?engine={meant}"));
    let cancel = |id, meant| ask(&engine, post(id, meant).insert_header(("X-Tindra-Cancel", "1"))).0;
    assert_eq!(ask(&engine, post(id.get(), engine.id())).0, 403);
    assert_eq!([cancel(999, engine.id()), cancel(id.get(), other)], [404, 410]);
    for route in ["/jobs", "/actions", "/api/jobs", "/api/actions"] {
        let status = |meant| get(&engine, &format!("{route}/{id}?engine={meant}")).0;
        assert_eq!([status(engine.id()), status(other)], [200, 410], "{route}");
    }
    assert_eq!(cancel(id.get(), engine.id()), 202);
    assert_eq!(kind(handle.wait()), ErrorKind::Cancelled);
    assert_eq!(cancel(id.get(), engine.id()), 409);
    Ok(())
}

#[test]
fn a_job_has_its_reuse_and_its_decisions() -> Outcome {
    fn matches(engine: &Engine, (): ()) -> Action<u64> {
        let side = pairs(engine, &[(1, 1), (2, 2)]);
        side.clone().join(side).boxed().count()
    }

    let folder = tempfile::tempdir()?;
    let engine = builder().state_dir(folder.path(), Plans::new().named("matches", matches)).build()?;
    let run = |action: Action<u64>| {
        let handle = action.submit().unwrap();
        let id = handle.id();
        handle.wait().unwrap();
        get_json(&engine, &format!("/api/jobs/{id}"))
    };
    let reuse = &run(engine.durable(matches, ()))["reuse"];
    assert_fields(reuse, "reused computed reasons");
    assert_fields(&reuse["reasons"], "first_run");

    let job = run(matches(&engine, ()));
    assert_fields(&job["metrics"], "calling_seconds");
    assert_fields(&job["timeline"][0]["spans"][0], "parked_seconds");
    let stage = job["stages"].as_array().unwrap().last().unwrap();
    assert_fields(stage, "reuse usual_task decisions");
    assert_eq!(stage["slowest_task"]["state"], "succeeded");
    let decision = stage["decisions"].as_array().unwrap().iter().find(|it| it["kind"] == "join_tables").unwrap();
    assert_fields(decision, "dataset text left right");
    Ok(())
}

#[test]
fn a_busy_engine_shows_its_limits_its_queue_and_its_stuck_threads() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = builder()
        .pools(|_| PoolOptions::new().max_queued_jobs(9).memory_limit(32 << 20))
        .state_dir(StateDir::new(&folder).max_running_jobs(1), Plans::new().queued("endless", endless))
        .build()?;
    let cached = numbers(&engine, 0..4).cache().name("numbers");
    cached.count().wait()?;
    let calling =
        unanswered(&engine, &engine.limit_named("shop").concurrency(1).per_second(1000)).pool("acme").submit()?;
    let hold = eventually(|| {
        let hold = get_json(&engine, &format!("/api/actions/{}", calling.id()))["hold"].take();
        (hold["kind"] == "calls_in_flight").then_some(hold)
    });
    assert_fields(&hold, "text");
    assert_eq!(hold["limit"], 1);
    engine.enqueue("first", endless, ()).wait()?;
    engine.enqueue("second", endless, ()).wait()?;
    eventually(|| engine.status().durable().filter(|it| (it.running_jobs(), it.queued_jobs()) == (1, 1)).cloned());
    let _stuck = StuckTask::start(&engine);

    let status = get_json(&engine, "/api/engine");
    assert_eq!(status["id"], engine.id().to_string());
    assert_fields(&status, "started max_running_jobs max_queued_jobs");
    assert_fields(&status["memory"], "queued_bytes");
    assert_fields(&status["limits"][0], "name concurrency per_second in_flight waiting");
    assert_fields(&status["stuck_threads"][0], "pool job action name location place stage worker elapsed_seconds");
    assert_fields(&status["pools"][0], "fifo max_running_jobs max_queued_jobs max_waiting_tasks memory_limit_bytes");
    assert_fields(&status["workers"][0], "memory");
    assert_fields(&status["totals"], "actions_succeeded actions_failed actions_cancelled evicted_bytes");
    let queue = &status["durable"];
    assert_fields(queue, "size_limit_bytes block_bytes job_bytes evicted_bytes");
    assert_fields(queue, "max_running_jobs queued_jobs running_jobs blocked_jobs");
    assert_fields(&queue["jobs"][0], "key plan pool state action_id hold reason deaths");
    assert_eq!(
        (&queue["jobs"][1]["state"], &queue["jobs"][1]["hold"]["kind"]),
        (&json!("queued"), &json!("durable_jobs"))
    );

    let series = r#"
        pool_weight{pool="acme"} pool_min_share{pool="acme"} pool_max_running_jobs{pool="acme"}
        pool_max_queued_jobs{pool="acme"} pool_max_waiting_tasks{pool="acme"} pool_memory_limit_bytes{pool="acme"}
        pool_stuck_threads{pool="stuck"}
        calls_in_flight{limit="shop"} calls_waiting{limit="shop"} calls_max_in_flight{limit="shop"}
        calls_max_rate{limit="shop"}
        cache_partitions{cache="numbers"} cache_memory_bytes{cache="numbers"} cache_disk_bytes{cache="numbers"}
        durable_jobs{state="queued"} durable_jobs{state="running"} durable_jobs{state="blocked"}
        durable_max_running_jobs state_limit_bytes state_bytes{use="blocks"} state_bytes{use="jobs"}
        state_evicted_bytes_total"#;
    assert_series(&engine, series);
    Ok(())
}

#[test]
fn an_idle_cluster_has_its_metrics() -> Outcome {
    let engine = builder().in_process_cluster(1, Plans::new()).build()?;
    let host =
        eventually(|| Some(engine.status().workers().iter().find(|it| it.memory().is_some())?.host().to_owned()));
    let (_, body) = get(&engine, "/metrics");
    for name in ["host_memory_bytes", "host_memory_limit_bytes"] {
        assert!(body.contains(&format!("\ntindra_{name}{{host=\"{host}\"}} ")), "no {name} in {body}");
    }
    let series = r#"
        max_running_jobs max_queued_jobs longest_queued_seconds start_time_seconds queued_bytes evicted_bytes_total
        caches actions_ended_total{state="succeeded"} actions_ended_total{state="failed"}
        actions_ended_total{state="cancelled"}"#;
    assert_series(&engine, series);
    for name in ["job_duration_seconds", "job_wait_seconds", "action_duration_seconds"] {
        assert_series(&engine, &format!("{name}_bucket{{le=\"+Inf\"}} {name}_sum {name}_count"));
    }
    Ok(())
}
