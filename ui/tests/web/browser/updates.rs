//! Pages keep up with the engine, disturb nothing that the visitor is doing, and say when they are stale.

use tindra::{Dataset, Engine, ErrorKind, Plans};
use tindra_ui::Ui;

use super::driver::Browser;
use crate::scenes::{self, endless};
use crate::support::{Gate, Site, engine};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_job_is_followed_and_cancelled_without_a_reload() {
    let (engine, gate, browser) = (engine(), Gate::default(), Browser::start());
    let site = Site::of(Ui::new(&engine).allow_cancel(true));
    browser.open(&site, "/");
    let (_, job) = scenes::held(&engine, &gate, "followed");
    browser.await_texts("tbody .badge", &["running"]);

    browser.click("a.name");
    browser.await_texts("#graph .state", &["succeeded", "running"]);
    assert_eq!(browser.texts("#graph .operator"), ["range", "map", "reduce_by_key", "map"]);
    assert!(browser.texts("#graph .source").iter().all(|source| source.starts_with("scenes.rs:")));
    assert_eq!(browser.texts("#graph .edge").len(), 1);
    browser.eval("window.sameDocument = true");
    gate.open();
    job.wait().unwrap();
    browser.await_texts("#state", &["succeeded"]);
    assert_eq!(browser.texts("#graph .state"), ["succeeded", "succeeded"]);
    assert_eq!(browser.eval("window.sameDocument"), true);

    let gate = Gate::default();
    let (id, job) = scenes::held(&engine, &gate, "cancelled");
    browser.open(&site, &format!("/jobs/{id}"));
    browser.click("main button");
    browser.click("#proceed");
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    browser.await_texts("#state", &["cancelled"]);
    gate.open();
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_selection_in_a_live_diagnosis_lasts_and_its_text_catches_up_afterwards() {
    let (engine, gate, browser) = (engine(), Gate::default(), Browser::start());
    let (site, job) = (Site::of(Ui::new(&engine)), scenes::skewed(&engine, &gate));
    browser.open(&site, "/jobs/0");
    browser.await_part("#skew-0 p", "Partition 3 of");
    let [start, end] = [0.02, 0.9].map(|across| browser.point("#skew-0 p", across));
    browser.mouse("mousePressed", start, 1);
    browser.await_change("#figures");
    browser.mouse("mouseMoved", end, 1);
    browser.mouse("mouseReleased", end, 1);
    let selected = browser.eval("String(getSelection())");
    assert!(selected.as_str().unwrap().len() > 30, "{selected}");
    browser.await_change("#figures");
    assert_eq!(browser.eval("String(getSelection())"), selected);

    gate.open();
    job.wait().unwrap();
    browser.await_texts("#state", &["succeeded"]);
    assert_eq!(browser.eval("String(getSelection())"), selected);
    assert_eq!(browser.texts("#pulse"), ["live, but for the selection"]);
    browser.eval("getSelection().removeAllRanges()");
    browser.await_texts("#pulse", &[""]);
    assert!(!browser.texts("#skew-0 p")[0].contains("so far"));
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn focus_a_selection_and_a_half_typed_filter_stay_as_rows_move() {
    let (engine, browser) = (engine(), Browser::start());
    let site = Site::of(Ui::new(&engine).allow_cancel(true));
    let start = |name| endless(&engine).name(name).pool(name).submit().unwrap();
    let [first, second, _third] = ["first", "second", "third"].map(start);
    browser.open(&site, "/");
    browser.type_in("[name=pool]", "thi");
    browser.eval("document.querySelector('#cancel-2').focus()");
    drop(first);
    browser.await_texts("a.name", &["second", "third", "first"]);
    assert!(browser.accessible_name(":focus").contains("“third”"));

    browser.eval("getSelection().selectAllChildren(document.querySelector('#job-1 .name'))");
    drop(second);
    browser.await_texts("a.name", &["third", "second", "first"]);
    assert_eq!(browser.eval("String(getSelection())"), "second");

    browser.type_in("[name=pool]", "rd\n");
    browser.await_texts("a.name", &["third"]);
    browser.click("#filter a");
    browser.await_texts("a.name", &["third", "second", "first"]);
    browser.click("#job-0 a.pool");
    browser.await_texts("a.name", &["first"]);
    browser.assert_no_errors();
}

#[cfg(unix)]
#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_stopped_process_shows_as_stale_wherever_the_page_is_scrolled() {
    use std::process::Command;

    use crate::support::{Process, eventually};

    let mut server = crate::server::command();
    let (server, address) = Process::start_until(server.args(["--port", "0"]), "listening on ");
    let signal = |name| {
        let kill =
            Command::new("sh").args(["-c", &format!("kill -{name} {}", server.0.id())]).status();
        assert!(kill.unwrap().success());
    };
    let browser = Browser::start();
    browser.resize(390, 400);
    browser.go_to(&format!("{address}/tindra/engine"));
    assert_eq!(browser.texts("#pulse"), ["live"]);
    browser.eval("scrollTo(0, 9999)");
    signal("STOP");
    let age =
        || browser.texts("#pulse")[0].strip_prefix("stale, ")?.split(' ').next()?.parse().ok();
    // Before any request has been given up.
    assert!((3..20).contains(&eventually::<u32>("an age", age)));
    browser.await_change("#pulse");
    assert!(browser.is_in_view("#pulse") && browser.is_in_view("#notice"));
    assert_eq!(browser.eval("scrollY > 0 && pulse.scrollWidth <= pulse.clientWidth"), true);
    signal("CONT");
    browser.await_texts("#pulse, #notice", &["live", ""]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_cluster_shows_its_workers_and_a_stage_that_ran_again() {
    fn sums(engine: &Engine, (): ()) -> Dataset<(u64, u64)> {
        engine.range(0..600, 6).map(|n| (n, n)).reduce_by_key(|a, b| a + b).boxed()
    }
    let engine = Engine::builder().in_process_cluster(3, Plans::new().with(sums)).build().unwrap();
    let (site, browser, sums) =
        (Site::of(Ui::new(&engine)), Browser::start(), engine.plan(sums, ()));
    sums.count().wait().unwrap();
    engine.faults().lose_output(engine.faults().shuffles_read_by(&sums)[0], 1);
    assert_eq!(sums.count().wait().unwrap(), 600);
    browser.open(&site, "/jobs/1");
    assert_eq!(browser.texts("#stages .badge"), ["succeeded", "succeeded"]);
    assert!(browser.texts("#stages tr:last-child")[1].contains("attempt 2"));
    assert!(!browser.texts(".timeline rect.failed").is_empty());
    assert!(browser.texts(".timeline text.end").len() > 1);

    browser.open(&site, "/engine");
    engine.faults().lose_worker();
    browser.await_texts("#workers .badge.lost", &["lost"]);
    browser.await_texts("#workers .badge.live", &["live"; 3]);
    browser.assert_no_errors();
}
