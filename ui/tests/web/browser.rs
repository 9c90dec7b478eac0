//! The pages in headless Chromium, driven through `chromedriver`.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tindra::{Engine, ErrorKind};
use tindra_ui::Ui;

use crate::scenes::{self, MARKUP, last_job};
use crate::support::{Gate, Process, Site, Tap, agent, engine, eventually, post};

struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    fn start() -> Self {
        let mut driver = Command::new("chromedriver");
        let (driver, port) =
            Process::start_until(driver.arg("--port=0"), "started successfully on port ");
        let url = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        // Containers have no user namespaces for the sandbox, and only our own pages are opened.
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--hide-scrollbars",
        ];
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let session =
            post(&url, &[], json!({ "capabilities": { "alwaysMatch": wanted } }).to_string())
                .json();
        Self {
            session: format!("{url}/{}", session["value"]["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    fn call(&self, path: &str, body: Value) -> Value {
        post(&format!("{}{path}", self.session), &[], body.to_string()).json()["value"].take()
    }

    fn open(&self, site: &Site, path: &str) {
        self.call("/url", json!({ "url": format!("{}{path}", site.url) }));
    }

    fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    fn texts(&self, selector: &str) -> Vec<String> {
        let script =
            format!("[...document.querySelectorAll({selector:?})].map((node) => node.textContent)");
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    fn await_texts(&self, selector: &str, texts: &[&str]) {
        eventually(&format!("{selector} to be {texts:?}"), || {
            (self.texts(selector) == texts).then_some(())
        });
    }

    fn click(&self, selector: &str) {
        let element = self.call("/element", json!({ "using": "css selector", "value": selector }));
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{id}/click"), json!({}));
    }

    /// Script errors, missing files, and whatever the content policy refused.
    fn assert_no_errors(&self) {
        assert_eq!(self.call("/se/log", json!({ "type": "browser" })), json!([]));
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": params }))
    }

    fn screenshot(&self, width: u32, most_height: u64) -> Vec<u8> {
        let resize = |height: u64| {
            let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
            self.devtools("Emulation.setDeviceMetricsOverride", size);
        };
        resize(400);
        resize(
            self.eval("document.documentElement.scrollHeight").as_u64().unwrap().min(most_height),
        );
        let image = self.devtools("Page.captureScreenshot", json!({}));
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, image["data"].as_str().unwrap())
            .unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
    }
}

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
    browser.click("button");
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    browser.await_texts("#state", &["cancelled"]);
    gate.open();
    browser.assert_no_errors();
}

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

    for (name, path) in pages {
        browser.open(&site, &path);
        for (look, scheme, width) in
            [("", "light", 1280), ("-dark", "dark", 1280), ("-narrow", "light", 420)]
        {
            let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
            browser.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
            let image = browser.screenshot(width, 1700);
            assert_eq!(browser.eval("document.documentElement.scrollWidth"), width, "{name}{look}");
            if let Ok(folder) = env::var("TINDRA_SCREENSHOTS") {
                fs::write(format!("{folder}/{name}{look}.png"), image).unwrap();
            }
        }
    }
    gate.open();
    running.wait().unwrap();
    browser.assert_no_errors();
}
