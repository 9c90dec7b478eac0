//! Finding a job: filters, the order of the list, and what has left the history.

use tindra::Engine;
use tindra_ui::Ui;

use crate::scenes::{self, endless, failing};
use crate::support::{Site, engine, eventually};

/// The names in a page's rows.
fn listed(site: &Site, query: &str) -> Vec<String> {
    let page = site.get(&format!("/{query}")).body;
    let name = |rest: &str| rest.split(['>', '<']).nth(1).unwrap().to_owned();
    page.split("<a class=\"name\"").skip(1).map(name).collect()
}

fn names(site: &Site, path: &str) -> Vec<String> {
    let jobs = site.get(path).json();
    jobs.as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_page_and_the_json_filter_alike() {
    let engine = engine();
    let site = Site::of(Ui::new(&engine));
    let count = |name| engine.range(0..1, 1).count().name(name);
    count("Daily Report").pool("r&d = 100%").tag("eu").wait().unwrap();
    failing(&engine).name("daily import").pool("acme").tag("eu").tag("urgent").wait().unwrap_err();
    count("Übersicht").pool("acme 2").wait().unwrap();
    for (query, wanted) in [
        ("state=failed", &["daily import"][..]),
        ("state=running", &[]),
        ("state=failed&state=succeeded&name=DAILY", &["Daily Report", "daily import"]),
        ("pool=acme", &["daily import"]),
        ("pool=r%26d+%3D+100%25", &["Daily Report"]),
        ("tag=eu&state=succeeded", &["Daily Report"]),
        ("name=%C3%BCber&pool=&tag=&state=all", &["Übersicht"]),
        ("tag=e", &[]),
        ("name=%FF", &[]),
    ] {
        assert_eq!(names(&site, &format!("/api/jobs?{query}")), wanted, "{query}");
        assert_eq!(names(&site, &format!("/api/actions?{query}")), wanted, "{query}");
        let newest_first = listed(&site, &format!("?{query}"));
        assert!(newest_first.iter().rev().eq(wanted), "{query}: {newest_first:?}");
    }
    assert!(site.get("/engine").body.contains("/ui/?pool=r%26d+%3D+100%25\""));
    let refusal = site.get("/api/jobs?state=broken");
    assert!(
        refusal.status == 400 && refusal.body.contains("failed, cancelled"),
        "{}",
        refusal.body
    );
}

#[test]
fn a_scope_is_found_by_the_tag_of_an_action_within_it() {
    let engine = engine();
    let (site, inner) = (Site::of(Ui::new(&engine)), engine.range(0..1, 1).count().tag("inner"));
    engine.scope(async { Ok(inner.await?) }).name("outer").wait().unwrap();
    assert_eq!(listed(&site, "?tag=inner"), ["outer"]);
}

#[test]
fn a_failure_that_a_scope_has_outlived_is_among_the_failed() {
    let engine = engine();
    let (site, inner) = (Site::of(Ui::new(&engine)), failing(&engine));
    engine.scope(async { Ok(inner.await.is_ok()) }).name("outer").wait().unwrap();
    assert_eq!(listed(&site, "?state=failed"), ["outer"]);
    assert!(site.get("/").body.contains("1 job, 1 failed"));
}

#[test]
fn a_running_job_comes_before_any_number_of_queued_ones_and_pages_keep_the_filter() {
    let engine = Engine::builder().max_running_jobs(1).build().unwrap();
    let site = Site::of(Ui::new(&engine));
    failing(&engine).name("failed").pool("acme").wait().unwrap_err();
    let start =
        |number: u32| endless(&engine).name(number.to_string()).pool("acme").submit().unwrap();
    let _jobs = Vec::from_iter((0..150).map(start));
    eventually("one runs", || (listed(&site, "?state=running") == ["0"]).then_some(()));
    assert_eq!(listed(&site, "")[..3], ["0", "1", "2"]);
    assert!(site.get("/?pool=acme").body.contains("/ui/?pool=acme&amp;page=1\""));
    assert_eq!(listed(&site, "?pool=acme&page=1")[49..], ["149", "failed"]);
}

#[test]
fn a_failure_that_has_left_the_history_is_said_to_have() {
    let engine = Engine::builder().history(1).build().unwrap();
    let site = Site::of(Ui::new(&engine));
    failing(&engine).wait().unwrap_err();
    scenes::sums(&engine).count().wait().unwrap();
    let page = site.get("/?state=failed").body;
    assert!(
        page.contains("1 failed job has left the history") && page.contains("<b>0 of 1</b>"),
        "{page}"
    );
    assert!(!page.contains("No jobs here yet"), "{page}");
}

#[test]
fn a_bad_page_number_or_a_slash_at_the_end_gets_the_page() {
    let engine = engine();
    let site = Site::of(Ui::new(&engine));
    scenes::sums(&engine).count().name("sums").wait().unwrap();
    for path in ["/", "/jobs", "/jobs/", "/jobs/0", "/jobs/0/", "/actions/0/"] {
        for query in
            ["", "?page=x", "?page=-1", "?page=", "?page=1&page=2", "?page=99999999999999999999"]
        {
            let page = site.get(&format!("{path}{query}"));
            assert!(page.status == 200 && page.body.contains("sums"), "{path}{query}");
        }
    }
    assert_eq!(site.get("/api/jobs/").json()[0]["name"], "sums");
}
