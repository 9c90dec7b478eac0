//! How the pages look, in wide and narrow windows, and to a screen reader.

use std::time::Duration;
use std::{env, fs, thread};

use serde_json::Value;
use tindra::Engine;
use tindra_ui::Ui;

use super::driver::Browser;
use crate::scenes::{self, MARKUP, last_job};
use crate::support::{Gate, Site, Tap, engine};

/// The lowest contrast of any badge's text with its background, by the WCAG's formula.
const LEAST_CONTRAST: &str = "(() => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d');
    const luminance = (colour) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map((part) => part / 255).map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    return Math.min(...[...document.querySelectorAll('.badge')].map((badge) => {
        const style = getComputedStyle(badge), ratio = luminance(style.color) / luminance(style.backgroundColor);
        return Math.max(ratio, 1 / ratio);
    }));
})()";

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn markup_in_names_and_errors_shows_as_text() {
    let (engine, browser) = (engine(), Browser::start());
    let site = Site::of(Ui::new(&engine));
    browser.open(&site, "/");
    let _cached = scenes::marked_up(&engine);
    browser.await_texts("a.name", &[MARKUP, "count"]);
    for path in ["/", "/engine", &format!("/jobs/{}", last_job(&engine))] {
        browser.open(&site, path);
        assert!(browser.texts("main")[0].contains(MARKUP), "{path}");
        assert!(browser.texts("main script, main img").is_empty(), "{path}");
        assert_eq!(browser.eval("window.ran"), Value::Null);
    }
    browser.assert_no_errors();
}

/// Also saves a picture of each page in the folder that `TINDRA_SCREENSHOTS` names, if it is set.
#[test]
#[ignore = "needs Chromium and chromedriver"]
fn every_page_fits_wide_and_narrow_windows() {
    let engine = Engine::builder().threads(4).memory_limit(512 << 20).build().unwrap();
    let (site, gate, browser) =
        (Site::of(Ui::new(&engine).allow_cancel(true)), Gate::default(), Browser::start());
    let mut pages = vec![("jobs", "/".to_owned()), ("engine", "/engine".to_owned())];
    let mut keep = |name| pages.push((name, format!("/jobs/{}", last_job(&engine))));
    let work = |micros| thread::sleep(Duration::from_micros(micros));

    let customers = engine.range(0..400, 4).map(|id| (id, id % 7)).reduce_by_key(u64::max);
    let customers = customers.cache().name("customers");
    customers.count().name("load customers").pool("nightly").wait().unwrap();
    let orders = engine
        .range(0..1600, 16)
        .tap(move |order| work(300 + order / 100 % 5 * 150))
        .map(|order| (if order % 2 == 0 { 7 } else { order % 400 }, order));
    let revenue = orders
        .join(customers.clone())
        .tap(move |_| work(500))
        .map(|(_, (amount, region))| (region, amount))
        .reduce_by_key(|a, b| a + b)
        .tap(move |_| work(20_000));
    revenue.collect().name("revenue by region").pool("reports").wait().unwrap();
    keep("small");
    scenes::chain(&engine, 200).count().name("200 stages").pool("nightly").wait().unwrap();
    keep("deep");
    let mut ranks = customers.clone().boxed();
    for _ in 0..8 {
        let shares = ranks.join(customers.clone()).map(|(id, (rank, _))| (id / 2, rank));
        ranks = shares.reduce_by_key(|a, b| a + b).boxed();
    }
    ranks.count().name("eight rounds").pool("nightly").wait().unwrap();
    keep("loop");
    engine.range(0..100_000, 100_000).count().name("100,000 tasks").wait().unwrap();
    keep("wide");
    let broken =
        scenes::sums(&engine).tap(|(key, _)| assert!(*key != 3, "no rate for region {key}"));
    broken.collect().name("convert currencies").pool("reports").wait().unwrap_err();
    keep("failed");
    let (_, running) = scenes::held(&engine, &gate, "monthly totals");
    keep("running");

    let sorted = engine.range(0..400, 4).tap(move |_| work(500)).sort_by(|n| 400 - n).collect();
    let sorted = sorted.name("sorted").tag("weekly").submit().unwrap();
    pages.push(("action", format!("/actions/{}", sorted.id())));
    sorted.wait().unwrap();
    let long = "a_name_with_no_spaces_".repeat(12);
    let _long = scenes::endless(&engine).name(&long).pool(&long).tag(&long).submit().unwrap();
    pages.push(("long", format!("/jobs/{}", last_job(&engine))));

    let state = tempfile::tempdir().unwrap();
    let (busy, _work) = scenes::busy(state.path());
    let busy = Site::of(Ui::new(&busy).allow_cancel(true));
    let pages = pages.iter().map(|(name, path)| (*name, &site, path.as_str()));
    for (name, site, path) in pages.chain([("busy", &busy, "/"), ("busy-engine", &busy, "/engine")])
    {
        browser.open(site, path);
        for (scheme, width) in [("light", 1280), ("dark", 1024), ("light", 980), ("light", 390)] {
            browser.set_scheme(scheme);
            browser.resize(width, 800);
            let overflow = "[document.documentElement, ...document.querySelectorAll('.card:not(.scroll)')]
                .filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.parentNode.id ?? 'page')";
            assert_eq!(browser.eval(overflow), serde_json::json!([]), "{name} at {width}");
            assert!(browser.eval(LEAST_CONTRAST).as_f64().unwrap() >= 4.5, "{name}, {scheme}");
            if let Ok(folder) = env::var("TINDRA_SCREENSHOTS") {
                fs::write(format!("{folder}/{name}-{width}.png"), browser.screenshot(width, 1900))
                    .unwrap();
            }
        }
    }
    gate.open();
    running.wait().unwrap();
    browser.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn on_a_phone_a_jobs_name_and_its_button_are_in_view_together() {
    let (engine, browser) = (engine(), Browser::start());
    let site = Site::of(Ui::new(&engine).allow_cancel(true));
    let name = "monthly totals by region and by customer ".repeat(3);
    let _job = scenes::endless(&engine).name(&name).pool("acme").submit().unwrap();
    browser.resize(390, 700);
    for (path, title) in [("/", "a.name"), ("/jobs/0", "h1")] {
        browser.open(&site, path);
        assert!(browser.is_in_view(title) && browser.is_in_view("[data-cancel]"), "{path}");
        let label = browser.accessible_name("[data-cancel]");
        assert!(
            label.starts_with("Cancel job 0, “monthly") && label.ends_with("“acme”"),
            "{label}"
        );
    }
    browser.click("[data-cancel]");
    assert!(browser.is_in_view("#question") && browser.is_in_view("#proceed"));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_critical_path_leads_to_its_stage_on_another_page_under_headings_that_stay() {
    let (engine, browser) = (engine(), Browser::start());
    let site = Site::of(Ui::new(&engine));
    let slow = scenes::chain(&engine, 100).tap(|_| thread::sleep(Duration::from_millis(10)));
    scenes::lengthen(slow, 200).count().wait().unwrap();
    browser.resize(1024, 700);
    browser.open(&site, "/jobs/0");
    assert_eq!(browser.texts("#critical-path a"), ["stage 99"]);
    assert!(browser.texts("#stage-99").is_empty());
    browser.click("#critical-path a");
    browser.await_true("document.querySelector(':target')?.id === 'stage-99'");
    assert!(browser.is_in_view("#stage-99 .operators") && browser.is_in_view("#stages th.wide"));
    browser.assert_no_errors();
}
