//! The routes, as a client that is not a browser sees them.

use actix_web::middleware::{Next, NormalizePath, from_fn};
use actix_web::{error, web};
use serde_json::json;
use tindra::ErrorKind;
use tindra_ui::Ui;

use crate::scenes::{self, MARKUP, last_job};
use crate::support::{Gate, Site, Tap, engine, post};

const CANCEL: (&str, &str) = ("x-tindra-cancel", "1");

#[test]
fn json_has_each_job_with_its_state_and_stages() {
    let (engine, gate) = (engine(), Gate::default());
    let site = Site::of(Ui::new(&engine));
    assert_eq!(site.get("/api/jobs").json(), json!([]));
    let (id, job) = scenes::held(&engine, &gate, "held");
    let jobs = site.get("/api/jobs").json();
    assert_eq!((&jobs[0]["id"], &jobs[0]["state"]), (&json!(id), &json!("running")));

    gate.open();
    job.wait().unwrap();
    let job = site.get(&format!("/api/jobs/{id}")).json();
    assert_eq!((&job["state"], &job["tasks"]["done"]), (&json!("succeeded"), &json!(6)));
    assert_eq!(job["stages"][1]["parents"], json!([job["stages"][0]["id"]]));
    assert_eq!(job["critical_path"], json!([job["stages"][0]["id"], job["stages"][1]["id"]]));
    assert!(
        job["stages"][0]["datasets"][0]["location"]["file"]
            .as_str()
            .unwrap()
            .ends_with("scenes.rs")
    );
    assert_eq!(site.get("/api/engine").json()["workers"][0]["ended_tasks"], 6);
}

#[test]
fn a_stage_shows_what_was_decided_for_it() {
    let engine = engine();
    let site = Site::of(Ui::new(&engine));
    let (users, events) = (engine.range(0..9, 2).key_by(|n| *n), engine.range(0..9000, 2));
    users.join(events.key_by(|_| 0)).count().wait().unwrap();
    let job = site.get(&format!("/api/jobs/{}", last_job(&engine))).json();
    let decisions = &job["stages"][2]["decisions"];
    assert_eq!(
        (&decisions[0]["kind"], &decisions[1]["kind"]),
        (&json!("join_tables"), &json!("shared_partition"))
    );
    let page = site.get(&format!("/jobs/{}", last_job(&engine))).body;
    assert!(page.contains(&format!("was shared among {} tasks", decisions[1]["tasks"])));
}

#[test]
fn an_unknown_job_is_not_found() {
    let site = Site::of(Ui::new(&engine()));
    for path in
        ["/jobs/7", "/jobs/x", "/api/jobs/7", "/api/jobs/-1", "/api/jobs/99999999999999999999"]
    {
        assert_eq!(site.get(path).status, 404, "{path}");
    }
}

#[test]
fn names_and_errors_stay_text_on_every_page() {
    let engine = engine();
    let site = Site::of(Ui::new(&engine));
    let _cached = scenes::marked_up(&engine);
    for path in ["/", "/engine", &format!("/jobs/{}", last_job(&engine)), "/?state=%3Cscript%3E"] {
        let page = site.get(path).body;
        assert!(page.contains("&lt;script&gt;window.ran"), "{path}");
        assert!(!page.contains("<script>") && !page.contains("<img src=x"), "{path}");
    }
    assert_eq!(site.get("/api/jobs").json()[1]["name"], MARKUP);
}

#[test]
fn it_mounts_at_any_prefix_with_links_that_work() {
    let engine = engine();
    scenes::sums(&engine).count().wait().unwrap();
    let (ui, job) = (Ui::new(&engine), format!("/jobs/{}", last_job(&engine)));
    let site = Site::serve(move |app| {
        app.service(web::scope("/org/{name}").service(ui.clone().at("/jobs/")))
            .service(web::scope("/trim").wrap(NormalizePath::trim()).service(ui.clone().at("/ui")))
            .service(ui.clone().at("/"));
    });
    for prefix in ["/org/acme/jobs", "/trim/ui", ""] {
        for page in
            ["", "/", "/jobs/", "/engine", "/engine/", "/actions/0", &job, &format!("{job}/")]
        {
            let page = site.get(&format!("{prefix}{page}")).body;
            let links = page.split(" href=\"").skip(1).chain(page.split(" src=\"").skip(1));
            let links: Vec<_> = links.map(|rest| rest.split('"').next().unwrap()).collect();
            assert!(links.contains(&format!("{prefix}/live.js").as_str()), "{links:?}");
            for link in links.into_iter().filter(|link| !link.starts_with('#')) {
                assert!(link.starts_with(&format!("{prefix}/")), "{link}");
                assert_eq!(site.get(&link.replace("&amp;", "&")).status, 200, "{link}");
            }
        }
    }
}

#[test]
fn the_applications_middleware_guards_every_route() {
    let ui = Ui::new(&engine());
    let site = Site::serve(move |app| {
        app.service(ui.clone().at("/ui").wrap(from_fn(
            async |request: actix_web::dev::ServiceRequest, next: Next<_>| {
                match request.query_string() {
                    "admitted" => next.call(request).await,
                    _ => Err(error::ErrorUnauthorized("who are you?")),
                }
            },
        )));
    });
    for path in ["/ui/", "/ui/api/jobs", "/ui/metrics", "/ui/style.css"] {
        assert_eq!(site.get(path).status, 401);
        assert_eq!(site.get(&format!("{path}?admitted")).status, 200);
    }
}

#[test]
fn it_is_read_only_by_default() {
    let (engine, gate) = (engine(), Gate::default());
    let site = Site::of(Ui::new(&engine));
    let (id, job) = scenes::held(&engine, &gate, "held");
    assert!(!site.get("/").body.contains("data-cancel"));
    assert_eq!(post(&format!("{}/api/jobs/{id}/cancel", site.url), &[CANCEL], "").status, 403);
    gate.open();
    job.wait().unwrap();
}

#[test]
fn only_its_own_pages_and_plain_clients_can_cancel() {
    let (engine, gate) = (engine(), Gate::default());
    let site = Site::of(Ui::new(&engine).allow_cancel(true));
    let url = |id| format!("{}/api/jobs/{id}/cancel", site.url);
    let (id, spared) = scenes::held(&engine, &gate, "spared");
    for headers in [
        &[][..],
        &[("sec-fetch-site", "same-origin")],
        &[CANCEL, ("sec-fetch-site", "cross-site")],
        &[CANCEL, ("sec-fetch-site", "same-site")],
        &[CANCEL, ("origin", "https://elsewhere.example")],
        &[CANCEL, ("origin", "null")],
    ] {
        assert_eq!(post(&url(id), headers, "").status, 403, "{headers:?}");
    }
    assert_eq!(site.get(&format!("/api/jobs/{id}/cancel")).status, 405);
    gate.open();
    spared.wait().unwrap();
    assert_eq!(post(&url(id), &[CANCEL], "").status, 409);

    let origin = ("origin", site.url.strip_suffix("/ui").unwrap());
    for headers in [&[CANCEL][..], &[CANCEL, origin], &[CANCEL, ("sec-fetch-site", "same-origin")]]
    {
        let gate = Gate::default();
        let (id, job) = scenes::held(&engine, &gate, &format!("{headers:?}"));
        assert_eq!(post(&url(id), headers, "").status, 202);
        assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
        gate.open();
    }
}

#[test]
fn an_id_from_another_engine_finds_nothing_and_cancels_nothing() {
    let (engine, other) = (engine(), engine().id());
    let site = Site::of(Ui::new(&engine).allow_cancel(true));
    let job = scenes::endless(&engine).submit().unwrap();
    let cancel =
        |kind, id| post(&format!("{}/api/{kind}/0/cancel?engine={id}", site.url), &[CANCEL], "");
    for kind in ["jobs", "actions"] {
        assert_eq!(site.get(&format!("/{kind}/0?engine={other}")).status, 410);
        assert_eq!(site.get(&format!("/api/{kind}/0?engine={other}")).status, 410);
        assert_eq!(cancel(kind, other).status, 410);
        assert_eq!(site.get(&format!("/api/{kind}")).json()[0]["engine"], engine.id().to_string());
    }
    assert!(!job.is_finished());
    assert_eq!(cancel("actions", engine.id()).status, 202);
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn an_action_is_one_row_and_each_of_its_jobs_leads_to_it() {
    let engine = engine();
    let site = Site::of(Ui::new(&engine));
    engine.range(0..1000, 4).sort_by(|n| 1000 - n).collect().wait().unwrap();
    let link = format!("/ui/actions/0?engine={}", engine.id());
    let list = site.get("/").body;
    assert!(list.matches("class=\"name\"").count() == 1 && list.contains(&link), "{list}");
    assert!(["/jobs/0", "/jobs/1"].iter().all(|job| site.get(job).body.contains(&link)));
    assert_eq!(site.get("/actions/0").body.matches("class=\"name\"").count(), 2);
    let action = site.get("/api/actions/0").json();
    assert_eq!((&action["job_ids"], &action["jobs"][1]["action_id"]), (&json!([0, 1]), &json!(0)));
    assert!(action["elapsed_seconds"].as_f64() > action["jobs"][0]["elapsed_seconds"].as_f64());
}

#[test]
fn the_engines_page_and_json_show_limits_calls_reuse_and_the_durable_queue() {
    let state = tempfile::tempdir().unwrap();
    let (engine, _work) = scenes::busy(state.path());
    let site = Site::of(Ui::new(&engine));
    let (list, page) = (site.get("/").body, site.get("/engine").body);
    for words in [
        "PoolOptions::max_running_jobs</code>, is 2",
        "1 of 1 tasks were reused",
        "had not run before",
        "1 more job",
    ] {
        assert!(list.contains(words), "no {words} in {list}");
    }
    for words in
        ["of 7", "32.0 MiB", "geocoder", "of 10.0 GiB", "StateDir::max_running_jobs</code>, is 1"]
    {
        assert!(page.contains(words) && !page.contains("<script>"), "no {words} in {page}");
    }
    let hold = &site.get("/api/jobs?name=third").json()[0]["hold"];
    assert_eq!((&hold["kind"], &hold["limit"]), (&json!("pool_jobs"), &json!(2)));
    let status = site.get("/api/engine").json();
    assert_eq!(
        (&status["pools"][0]["max_queued_jobs"], &status["limits"][0]["in_flight"]),
        (&json!(7), &json!(3))
    );
    assert_eq!(status["durable"]["jobs"][1]["key"], MARKUP);
}

#[test]
fn a_stuck_thread_is_shown_with_its_pool_and_place() {
    let (engine, gate) = (engine(), Gate::default());
    let site = Site::of(Ui::new(&engine));
    let (held, (enter, entered)) = (gate.clone(), std::sync::mpsc::channel());
    let blocking = engine.range(0..1, 1).tap(move |_| {
        enter.send(()).unwrap();
        held.pass();
    });
    let job = blocking.count().name(MARKUP).pool("acme").submit().unwrap();
    entered.recv().unwrap();
    let id = job.id().get();
    drop(job);
    let thread = crate::support::eventually("the thread is stuck", || {
        site.get("/api/engine").json()["stuck_threads"].get(0).cloned()
    });
    assert_eq!((&thread["pool"], &thread["job"]), (&json!("acme"), &json!(id)));
    assert!(site.get("/metrics").body.contains("\ntindra_pool_stuck_threads{pool=\"acme\"} 1\n"));
    let page = site.get("/engine").body;
    assert!(site.get("/").body.contains("1 stuck thread"));
    assert!(page.contains("partition 0 of ") && !page.contains("<script>"), "{page}");
    gate.open();
}

#[test]
fn pages_of_huge_jobs_stay_small() {
    let engine = engine();
    let site = Site::of(Ui::new(&engine));
    engine.range(0..100_000, 100_000).count().wait().unwrap();
    let page = site.get(&format!("/jobs/{}", last_job(&engine))).body;
    assert!(page.contains("100,000 / 100,000") && page.len() < 1 << 20, "{}", page.len());

    scenes::chain(&engine, 1010).count().wait().unwrap();
    for (query, stages) in [("", 10), ("?page=0", 250), ("?page=99999", 10)] {
        let page = site.get(&format!("/jobs/{}{query}", last_job(&engine))).body;
        assert_eq!(page.matches("data-stage=").count(), stages);
        assert!(page.len() < 1 << 20, "{}", page.len());
    }
}
