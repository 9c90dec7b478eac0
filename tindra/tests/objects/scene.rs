//! A prefix of its own for each test, behind a proxy on loopback that it can make misbehave.
//!
//! Behind the proxy is the server of `benches/with-s3.sh` or, without that, a mock. The keys are always static.

use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::{env, io, thread};

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tindra::files::Bucket;
use tokio::runtime::Runtime;

use crate::http::Message;
use crate::mock::Mock;

pub enum Fault {
    None,
    /// The server never hears of the request.
    Answer(Message),
    /// It does, but only half of its answer's body arrives, or no answer if that has none.
    Cut,
    /// The same, and the connection then stays open until the client gives up.
    Stall,
}

type Rule = dyn Fn(&Message) -> Fault + Send + Sync;

#[derive(Default)]
struct Watch {
    rule: Mutex<Option<Arc<Rule>>>,
    requests: Mutex<Vec<Message>>,
    /// By id, whether an upload has pieces and is neither completed nor aborted.
    open_uploads: Mutex<HashMap<String, bool>>,
}

struct Proxy {
    /// The second is for the tests' own requests, which are not watched.
    endpoints: [String; 2],
    watches: Mutex<Vec<(String, Arc<Watch>)>>,
    mock: Mutex<Mock>,
}

/// The key's id and its secret.
pub static KEYS: LazyLock<[String; 2]> = LazyLock::new(|| match env::var_os("TINDRA_S3") {
    Some(_) => ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| env::var(name).unwrap()),
    None => ["MOCKKEYID", "mock/secret+key"].map(String::from),
});

static PROXY: LazyLock<Proxy> = LazyLock::new(|| {
    let endpoints = [true, false].map(|is_watched| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|it| drop(thread::spawn(move || PROXY.serve(&it, is_watched))));
        });
        endpoint
    });
    Bucket::new("s3://tindra")
        .endpoint(&endpoints[0])
        .credentials(&KEYS[0], &KEYS[1])
        .variable("AWS_READ_TIMEOUT", "5s")
        .register()
        .unwrap();
    Proxy { endpoints, watches: Mutex::default(), mock: Mutex::default() }
});

static DIRECT: LazyLock<(Runtime, AmazonS3)> = LazyLock::new(|| {
    let builder =
        AmazonS3Builder::new().with_bucket_name("tindra").with_endpoint(&PROXY.endpoints[1]);
    let builder =
        builder.with_allow_http(true).with_access_key_id(&KEYS[0]).with_secret_access_key(&KEYS[1]);
    (Runtime::new().unwrap(), builder.build().unwrap())
});

impl Proxy {
    fn serve(&self, client: &TcpStream, is_watched: bool) -> io::Result<()> {
        let request = Message::read(client)?;
        let deleted = || request.query("delete").and_then(|_| request.elements("Key").pop());
        let subject = request.query("prefix").or_else(deleted).unwrap_or_else(|| request.key());
        let watches = self.watches.lock().unwrap().clone();
        let watch =
            watches.into_iter().find(|(prefix, _)| is_watched && subject.starts_with(prefix));
        let watch = watch.map(|(_, watch)| watch).unwrap_or_default();
        watch.requests.lock().unwrap().push(Message { body: Vec::new(), ..request.clone() });
        let rule = watch.rule.lock().unwrap().clone();
        let fault = rule.map_or(Fault::None, |rule| rule(&request));
        if let Fault::Answer(answer) = fault {
            return answer.with("connection", "close").write(client);
        }
        let mut response = self.forward(&request)?;
        let mut open = watch.open_uploads.lock().unwrap();
        match request.query("uploadId").filter(|_| response.target().starts_with('2')) {
            Some(id) if request.method() == "PUT" => _ = open.entry(id).or_insert(true),
            Some(id) => _ = open.insert(id, false),
            None => {}
        }
        drop(open);
        if !matches!(fault, Fault::None) {
            response.body.truncate(response.body.len() / 2);
        }
        if matches!(fault, Fault::None) || !response.body.is_empty() {
            response.write(client)?;
        }
        if matches!(fault, Fault::Stall) { client.peek(&mut [0]).map(drop) } else { Ok(()) }
    }

    fn forward(&self, request: &Message) -> io::Result<Message> {
        let Ok(address) = env::var("TINDRA_S3") else {
            return Ok(self.mock.lock().unwrap().answer(request).with("connection", "close"));
        };
        let server = TcpStream::connect(address)?;
        request.write(&server).and_then(|()| Message::read(&server))
    }
}

pub struct Scene {
    prefix: String,
    watch: Arc<Watch>,
}

impl Scene {
    pub fn new() -> Self {
        let scene = Self { prefix: format!("{:016x}/", fastrand::u64(..)), watch: Arc::default() };
        PROXY.watches.lock().unwrap().push((scene.prefix.clone(), Arc::clone(&scene.watch)));
        scene
    }

    pub fn endpoint(&self) -> &str {
        &PROXY.endpoints[0]
    }

    pub fn url(&self, path: &str) -> String {
        format!("s3://tindra/{}{path}", self.prefix)
    }

    fn path(&self, path: &str) -> Path {
        Path::parse(format!("{}{path}", self.prefix)).unwrap()
    }

    pub fn put(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        DIRECT.0.block_on(DIRECT.1.put(&self.path(path), bytes.into().into())).unwrap();
    }

    /// All that another program would list in a folder.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let folder = self.path(folder);
        let objects: Vec<_> =
            DIRECT.0.block_on(DIRECT.1.list(Some(&folder)).try_collect()).unwrap();
        let names = objects.iter().filter_map(|it| {
            it.location.as_ref().strip_prefix(&format!("{folder}/")).map(String::from)
        });
        crate::support::sorted(names)
    }

    pub fn on_request(&self, rule: impl Fn(&Message) -> Fault + Send + Sync + 'static) {
        *self.watch.rule.lock().unwrap() = Some(Arc::new(rule));
    }

    pub fn heal(&self) {
        self.on_request(|_| Fault::None);
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<Message> {
        std::mem::take(&mut self.watch.requests.lock().unwrap())
    }

    pub fn open_uploads(&self) -> usize {
        self.watch.open_uploads.lock().unwrap().values().filter(|is_open| **is_open).count()
    }
}
