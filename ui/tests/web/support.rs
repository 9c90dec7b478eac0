//! A UI on a free port, an HTTP client, and child processes that end with their test.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use actix_web::dev::ServerHandle;
use actix_web::{App, HttpServer, rt, web};
use serde_json::Value;
use tindra::{Dataset, Engine, Pipe};
use ureq::Agent;

pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn engine() -> Engine {
    Engine::builder().threads(2).build().unwrap()
}

/// Polls another process, or a page, until `probe` finds what it looks for.
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Holds tasks until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn pass(&self) {
        let (open, opened) = &*self.0;
        drop(opened.wait_timeout_while(open.lock().unwrap(), PATIENCE, |open| !*open));
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }
}

pub struct Answer {
    pub status: u16,
    pub body: String,
}

impl Answer {
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

pub fn agent() -> Agent {
    let config = Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(PATIENCE)).build().into()
}

fn read(mut response: ureq::http::Response<ureq::Body>) -> Answer {
    Answer {
        status: response.status().as_u16(),
        body: response.body_mut().read_to_string().unwrap(),
    }
}

pub fn try_get(url: &str) -> Option<Answer> {
    agent().get(url).call().ok().map(read)
}

pub fn get(url: &str) -> Answer {
    read(agent().get(url).call().unwrap())
}

pub fn post(url: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Answer {
    let request = headers
        .iter()
        .fold(agent().post(url), |request, (name, value)| request.header(*name, *value));
    read(request.send(body.as_ref()).unwrap())
}

/// An application in this process.
pub struct Site {
    pub url: String,
    socket: TcpListener,
    server: ServerHandle,
}

impl Site {
    pub fn serve(routes: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static) -> Self {
        Self::serve_on(TcpListener::bind("127.0.0.1:0").unwrap(), routes)
    }

    fn serve_on(
        listener: TcpListener,
        routes: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static,
    ) -> Self {
        let socket = listener.try_clone().unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, handle) = mpsc::channel();
        thread::spawn(move || {
            rt::System::new().block_on(async {
                let server = HttpServer::new(move || App::new().configure(routes.clone()));
                let server = server.workers(1).disable_signals().listen(listener).unwrap().run();
                sender.send(server.handle()).unwrap();
                server.await
            })
        });
        Self { url, socket, server: handle.recv().unwrap() }
    }

    /// Serves `ui` at `/ui`, which `url` then includes.
    pub fn of(ui: tindra_ui::Ui) -> Self {
        Self::ui_on(TcpListener::bind("127.0.0.1:0").unwrap(), ui)
    }

    /// Stops, and serves `ui` at the same address.
    pub fn restart(self, ui: tindra_ui::Ui) -> Self {
        rt::System::new().block_on(self.server.stop(false));
        Self::ui_on(self.socket.try_clone().unwrap(), ui)
    }

    fn ui_on(listener: TcpListener, ui: tindra_ui::Ui) -> Self {
        let mut site = Self::serve_on(listener, move |app| {
            app.service(ui.clone().at("/ui"));
        });
        site.url += "/ui";
        site
    }

    pub fn get(&self, path: &str) -> Answer {
        get(&format!("{}{path}", self.url))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        drop(self.server.stop(false));
    }
}

pub struct Process(pub Child);

impl Process {
    /// Starts a program, and returns with what it prints after `marker` on a line.
    pub fn start_until(command: &mut Command, marker: &str) -> (Self, String) {
        let child = command.stdout(Stdio::piped()).spawn();
        let mut process =
            Self(child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")));
        let mut lines =
            BufReader::new(process.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(marker)?.1.to_owned()));
        thread::spawn(move || lines.count());
        (process, rest.expect("the program ended before it was ready"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A `map` that only looks at each record.
pub trait Tap<T> {
    fn tap(self, look: impl Fn(&T) + Send + Sync + 'static) -> Dataset<T>;
}

impl<T: Send + 'static, P: Pipe<Item = T>> Tap<T> for Dataset<T, P> {
    #[track_caller]
    fn tap(self, look: impl Fn(&T) + Send + Sync + 'static) -> Dataset<T> {
        self.map(move |record| (look(&record), record).1).boxed()
    }
}
