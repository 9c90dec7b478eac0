//! Only the job that the visitor has confirmed is cancelled.

use tindra::{Engine, ErrorKind, JobHandle};
use tindra_ui::Ui;

use super::driver::Browser;
use crate::scenes::endless;
use crate::support::{Site, engine, post};

fn start(engine: &Engine, name: &str) -> JobHandle<u64> {
    endless(engine).name(name).pool(format!("pool of {name}")).submit().unwrap()
}

fn is_asking(browser: &Browser) -> bool {
    browser.eval("document.querySelector('#confirm').open") == true
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_double_click_asks_once_and_cancels_only_the_job_that_it_names() {
    let (engine, browser) = (engine(), Browser::start());
    let site = Site::of(Ui::new(&engine).allow_cancel(true));
    let [first, second, _third] = ["first", "second", "third"].map(|name| start(&engine, name));
    browser.open(&site, "/");
    browser.await_texts("tbody .badge", &["running"; 3]);
    let button = browser.point("tbody button", 0.5);
    browser.click_at(button, 1);
    // At worst, the second click lands on the button that confirms.
    browser.click_at(browser.point("#proceed", 0.5), 2);
    assert!(is_asking(&browser));
    assert_eq!(browser.texts("#question"), ["Cancel job 0, “first”, of pool “pool of first”?"]);

    let _fourth = start(&engine, "fourth");
    browser.await_texts("a.name", &["first", "second", "third", "fourth"]);
    browser.click("#proceed");
    assert_eq!(first.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    browser.await_texts("a.name", &["second", "third", "fourth", "first"]);
    browser.click_at(button, 2);
    assert!(!is_asking(&browser));

    // The row under the pointer changes while the question is open.
    browser.click_at(button, 1);
    second.cancel();
    browser.await_texts("a.name", &["third", "fourth", "second", "first"]);
    browser.click("#proceed");
    browser.await_part("#notice", "already ended");

    browser.click_at(button, 1);
    browser.type_in(":focus", "\n");
    assert!(!is_asking(&browser));
    browser.await_change("tbody");
    assert_eq!(engine.status().totals().jobs_cancelled(), 2);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_button_of_a_job_in_a_scope_names_the_scope() {
    let (engine, browser) = (engine(), Browser::start());
    let (site, inner) = (Site::of(Ui::new(&engine).allow_cancel(true)), engine.clone());
    let scope = engine.scope(async move {
        inner.range(0..1, 1).count().await?;
        Ok(endless(&inner).await?)
    });
    let scope = scope.name("month end").pool("acme").submit().unwrap();
    browser.open(&site, "/");
    browser.await_texts("tbody .remark", &["2 jobs"]);
    browser.click("a.name");
    browser.await_texts("#jobs .badge", &["running", "succeeded"]);
    browser.click("#jobs tr:last-child a.name");
    browser.await_part("#action", "2 jobs");
    browser.click("main button");
    assert_eq!(browser.texts("#question"), ["Cancel scope 0, “month end”, of pool “acme”?"]);
    browser.click("#proceed");
    assert_eq!(scope.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    browser.await_part("#action", "was cancelled");
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn after_a_restart_a_jobs_page_stays_with_its_own_job_and_cancels_nothing() {
    let (old, new, browser) = (engine(), engine(), Browser::start());
    let _jobs = [start(&old, "old job"), start(&new, "new job")];
    let site = Site::of(Ui::new(&old).allow_cancel(true));
    browser.open(&site, "/jobs/0");
    browser.click("main button");
    let site = site.restart(Ui::new(&new).allow_cancel(true));
    browser.await_part("#notice", "restarted");
    assert!(
        browser.texts("h1")[0].contains("old job") && browser.texts("#pulse")[0].contains("stale")
    );
    assert!(!is_asking(&browser) && browser.texts("main button").is_empty());

    // As if it had been confirmed before the page had noticed.
    let address =
        browser.eval("location.origin + document.querySelector('#confirm').dataset.address");
    assert_eq!(post(address.as_str().unwrap(), &[("x-tindra-cancel", "1")], "").status, 410);
    browser.call("/refresh", serde_json::json!({}));
    assert_eq!(browser.texts("h1"), ["A job of another run"]);

    browser.open(&site, "/");
    let _site = site.restart(Ui::new(&old).allow_cancel(true));
    browser.await_texts("a.name", &["old job"]);
    assert!(browser.texts("#notice")[0].contains("restarted"));
    assert_eq!(new.status().totals().jobs_cancelled(), 0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_read_only_ui_is_live_and_offers_no_cancelling() {
    let (engine, browser) = (engine(), Browser::start());
    let (site, _job) = (Site::of(Ui::new(&engine)), start(&engine, "watched"));
    for path in ["/", "/jobs/0", "/actions/0"] {
        browser.open(&site, path);
        browser.await_change("main");
        assert!(browser.texts("[data-cancel], dialog").is_empty(), "{path}");
        assert_eq!(browser.texts("#pulse"), ["live"]);
    }
    browser.assert_no_errors();
}
