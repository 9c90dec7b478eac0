//! Drives Chromium through `chromedriver`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Process, Site, agent, eventually, get, post};

pub struct Browser {
    session: String,
    _driver: Process,
}

#[derive(Clone, Copy)]
pub struct Point {
    x: f64,
    y: f64,
}

impl Browser {
    pub fn start() -> Self {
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
            "--window-size=1280,900",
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

    pub fn call(&self, path: &str, body: Value) -> Value {
        post(&format!("{}{path}", self.session), &[], body.to_string()).json()["value"].take()
    }

    pub fn open(&self, site: &Site, path: &str) {
        self.go_to(&format!("{}{path}", site.url));
    }

    pub fn go_to(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script =
            format!("[...document.querySelectorAll({selector:?})].map((node) => node.textContent)");
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    pub fn await_texts(&self, selector: &str, texts: &[&str]) {
        eventually(&format!("{selector} to be {texts:?}"), || {
            (self.texts(selector) == texts).then_some(())
        });
    }

    /// Waits until the first element that matches has `part` in its text.
    pub fn await_part(&self, selector: &str, part: &str) {
        eventually(&format!("{part:?} in {selector}"), || {
            self.texts(selector).first()?.contains(part).then_some(())
        });
    }

    /// Waits until an update has changed the text of `selector`.
    pub fn await_change(&self, selector: &str) {
        let before = self.texts(selector);
        eventually("an update", || (self.texts(selector) != before).then_some(()));
    }

    pub fn await_true(&self, expression: &str) {
        eventually(expression, || (self.eval(expression) == true).then_some(()));
    }

    /// The part of its address that is the first element that matches.
    fn element(&self, selector: &str) -> String {
        let element = self.call("/element", json!({ "using": "css selector", "value": selector }));
        format!(
            "/element/{}",
            element.as_object().unwrap().values().next().unwrap().as_str().unwrap()
        )
    }

    pub fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.element(selector)), json!({}));
    }

    pub fn type_in(&self, selector: &str, text: &str) {
        self.call(&format!("{}/value", self.element(selector)), json!({ "text": text }));
    }

    /// What a screen reader calls it.
    pub fn accessible_name(&self, selector: &str) -> String {
        let name = get(&format!("{}{}/computedlabel", self.session, self.element(selector))).json();
        name["value"].as_str().unwrap().to_owned()
    }

    /// Where in the window a point of an element is, given as a part of its width, at half its height.
    pub fn point(&self, selector: &str, across: f64) -> Point {
        let area = self
            .eval(&format!("document.querySelector({selector:?}).getClientRects()[0].toJSON()"));
        let [x, y, width, height] =
            ["x", "y", "width", "height"].map(|it| area[it].as_f64().unwrap());
        Point { x: x + across * width, y: y + height / 2.0 }
    }

    /// `clicks` is 2 for the second click of a double click.
    pub fn mouse(&self, event: &str, Point { x, y }: Point, clicks: u32) {
        let event =
            json!({ "type": event, "x": x, "y": y, "button": "left", "clickCount": clicks });
        self.devtools("Input.dispatchMouseEvent", event);
    }

    pub fn click_at(&self, point: Point, clicks: u32) {
        self.mouse("mousePressed", point, clicks);
        self.mouse("mouseReleased", point, clicks);
    }

    /// Whether it is wholly in the window, with nothing over its middle.
    pub fn is_in_view(&self, selector: &str) -> bool {
        let script = format!(
            "((node) => {{
                const area = node.getBoundingClientRect(), line = node.getClientRects()[0];
                const top = document.elementFromPoint(line.x + line.width / 2, line.y + line.height / 2);
                return area.left >= 0 && area.top >= 0 && area.right <= innerWidth
                    && area.bottom <= innerHeight && node.contains(top);
            }})(document.querySelector({selector:?}))"
        );
        self.eval(&script) == true
    }

    pub fn resize(&self, width: u32, height: u64) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn set_scheme(&self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// Script errors, missing files, and whatever the content policy refused.
    pub fn assert_no_errors(&self) {
        assert_eq!(self.call("/se/log", json!({ "type": "browser" })), json!([]));
    }

    pub fn devtools(&self, command: &str, params: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": params }))
    }

    pub fn screenshot(&self, width: u32, most_height: u64) -> Vec<u8> {
        self.resize(width, 400);
        let height = self.eval("document.documentElement.scrollHeight").as_u64().unwrap();
        self.resize(width, height.min(most_height));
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
