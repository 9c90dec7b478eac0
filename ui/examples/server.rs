//! A word-count service: each request is a job, each tenant has a fair share, and a client that
//! goes away takes its job with it.
//!
//!     cargo run --release --example server
//!     curl --data-binary @README.md -H 'X-Tenant: docs' 'http://127.0.0.1:8080/word-count?top=5'
//!
//! Watch it at <http://127.0.0.1:8080/tindra/>. With `--state DIR`, a job can outlive its request, and
//! the process too:
//!
//!     curl -T README.md 'http://127.0.0.1:8080/word-counts/readme?top=5'
//!     curl http://127.0.0.1:8080/word-counts/readme

use std::cmp::Reverse;
use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use actix_web::error::{
    ErrorBadRequest, ErrorNotFound, ErrorPayloadTooLarge, ErrorRequestTimeout, ErrorTooManyRequests,
};
use actix_web::http::header::ContentLength;
use actix_web::rt::time::timeout;
use actix_web::{App, HttpMessage, HttpRequest, HttpResponse, HttpServer, guard, web};
use anyhow::Context;
use bytesize::ByteSize;
use clap::Parser;
use compact_str::CompactString;
use futures_util::TryStreamExt;
use serde::Deserialize;
use tindra::durable::{StateDir, TicketState};
use tindra::{Action, Engine, ErrorKind, Files, Plans};
use tindra_ui::Ui;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A client that sends nothing for this long loses the memory that its upload holds.
const UPLOAD_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_TENANT: usize = 128;
const LONGEST_KEY: usize = 1024;

/// Counts the words of the text sent to `POST /word-count?top=N`.
#[derive(Parser)]
struct Args {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// Threads for jobs [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Memory for jobs, past which they spill to disk
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// The largest request; a larger one gets 413
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    max_body: ByteSize,
    /// Memory for all uploads together; past it, requests get 429
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    upload_memory: ByteSize,
    /// Jobs that run at once
    #[arg(long, value_name = "N", default_value = "32")]
    max_running: NonZeroUsize,
    /// Jobs that wait; past it, requests get 429
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_queued: usize,
    /// How long a job may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,
    /// How long requests get to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    drain: u32,
    /// Keep the jobs of `/word-counts/{key}` and their results in this folder
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How much that folder may hold; once jobs and results fill it, requests get 429
    #[arg(long, value_name = "SIZE", default_value = "10GiB", requires = "state")]
    state_limit: ByteSize,
    /// How long to wait if another process is using that folder, as in a rolling deploy
    #[arg(long, value_name = "SECONDS", default_value_t = 0, requires = "state")]
    state_wait: u64,
    /// Show buttons in the UI that cancel jobs
    #[arg(long)]
    allow_cancel: bool,
}

struct Limits {
    body: u64,
    /// A permit a byte.
    uploads: Arc<Semaphore>,
    time: Duration,
}

#[derive(Deserialize)]
#[serde(default)]
struct Options {
    top: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { top: 20 }
    }
}

type Counts = Vec<(CompactString, u64)>;

fn count_words(engine: &Engine, (text, top): (Files, usize)) -> Action<Counts> {
    engine
        .scan_lines(text)
        .reduce_by_ref(|line, counts| each_word(line, |word| counts.add(word, 1)), |a, b| a + b)
        .top_by_key(top, |(word, count): &(CompactString, u64)| (*count, Reverse(word.clone())))
}

async fn word_count(
    engine: web::Data<Engine>,
    limits: web::Data<Limits>,
    options: web::Query<Options>,
    request: HttpRequest,
    body: web::Payload,
) -> actix_web::Result<web::Json<Counts>> {
    let tenant = tenant(&request)?;
    let text = Upload::receive(&request, body, &limits).await?.into_files();
    let job = count_words(&engine, (text, options.top)).name("word count");
    // If the client goes, actix drops this future, which cancels the job.
    job.pool(tenant).timeout(limits.time).await.map(web::Json).map_err(explain)
}

/// Answers once the job is on disk. A client that has missed the answer can send the same again.
async fn put_word_count(
    engine: web::Data<Engine>,
    limits: web::Data<Limits>,
    key: web::Path<String>,
    options: web::Query<Options>,
    request: HttpRequest,
    body: web::Payload,
) -> actix_web::Result<HttpResponse> {
    if key.len() > LONGEST_KEY {
        return Err(ErrorBadRequest(format!("a key may have at most {LONGEST_KEY} bytes")));
    }
    let tenant = tenant(&request)?;
    let text = Upload::receive(&request, body, &limits).await?.into_files();
    let job = engine.enqueue(key.into_inner(), count_words, (text, options.top));
    job.pool(tenant).timeout(limits.time).await?;
    Ok(HttpResponse::Accepted().finish())
}

async fn get_word_count(
    engine: web::Data<Engine>,
    key: web::Path<String>,
) -> actix_web::Result<HttpResponse> {
    match engine.ticket::<Counts>(key.into_inner()).state().await? {
        TicketState::Unknown => Err(ErrorNotFound("no job has this key")),
        TicketState::Succeeded(counts) => Ok(HttpResponse::Ok().json(counts)),
        TicketState::Failed(error) => Err(explain(error)),
        _ => Ok(HttpResponse::Accepted().finish()),
    }
}

/// Cancels the job if it has not ended, and frees its key.
async fn delete_word_count(
    engine: web::Data<Engine>,
    key: web::Path<String>,
) -> actix_web::Result<HttpResponse> {
    let ticket = engine.ticket::<Counts>(key.into_inner());
    ticket.cancel().await?;
    match ticket.forget().await? {
        true => Ok(HttpResponse::NoContent().finish()),
        false => Err(ErrorNotFound("no job has this key")),
    }
}

/// An error's own response says little, lest it name a file. But bad input is about the client's text.
fn explain(error: tindra::Error) -> actix_web::Error {
    match error.kind() {
        ErrorKind::BadInput => {
            ErrorBadRequest(format!("send plain UTF-8 text ({})", error.message()))
        }
        _ => error.into(),
    }
}

/// The runs of letters in a line, in lower case.
fn each_word(line: &str, mut take: impl FnMut(&str)) {
    let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.for_each(|word| take(&CompactString::from_str_to_lowercase(word)));
}

fn tenant(request: &HttpRequest) -> actix_web::Result<&str> {
    let name = request.headers().get("x-tenant").map(|name| name.as_bytes());
    match name.filter(|name| !name.is_empty()).map(str::from_utf8) {
        None => Ok("default"),
        Some(Ok(name)) if name.len() <= LONGEST_TENANT => Ok(name),
        Some(_) => {
            Err(ErrorBadRequest(format!("X-Tenant must be text of at most {LONGEST_TENANT} bytes")))
        }
    }
}

/// A request's text. It counts against the limit on uploads until its job lets go of it.
struct Upload {
    text: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl Upload {
    async fn receive(
        request: &HttpRequest,
        mut body: web::Payload,
        limits: &Limits,
    ) -> actix_web::Result<Self> {
        let check_size = |bytes: usize| match bytes as u64 <= limits.body {
            true => Ok(()),
            false => Err(ErrorPayloadTooLarge(format!("send at most {}", ByteSize(limits.body)))),
        };
        // Taken as the bytes arrive, so that a client cannot hold memory with a promise alone.
        let reserve = |bytes: usize| {
            let permit = Arc::clone(&limits.uploads).try_acquire_many_owned(bytes as u32);
            permit.map_err(|_| ErrorTooManyRequests("too many uploads at once; try again soon"))
        };
        let stalled = |_| ErrorRequestTimeout("the upload stalled");

        check_size(request.get_header().map_or(0, |ContentLength(bytes)| bytes))?;
        let mut upload = Self { text: Vec::new(), share: reserve(0)? };
        while let Some(chunk) = timeout(UPLOAD_PAUSE, body.try_next()).await.map_err(stalled)?? {
            check_size(upload.text.len() + chunk.len())?;
            upload.share.merge(reserve(chunk.len())?);
            upload.text.extend_from_slice(&chunk);
        }
        // The engine would unpack gzip or zstd, and the limit on size would then bound nothing.
        match upload.text[..] {
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [_, 0x2a, 0x4d, 0x18, ..] => {
                Err(ErrorBadRequest("the request is compressed; send plain text"))
            }
            _ => Ok(upload),
        }
    }

    /// Its size has been checked, so a line may have any length.
    fn into_files(self) -> Files {
        let size = self.text.len();
        Files::from_bytes("the request", self).max_record_size(size.max(1))
    }
}

impl AsRef<[u8]> for Upload {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let mut builder =
        Engine::builder().max_running_jobs(args.max_running.get()).max_queued_jobs(args.max_queued);
    if let Some(threads) = args.threads {
        builder = builder.threads(threads.get());
    }
    if let Some(memory) = args.memory {
        builder = builder.memory_limit(memory.as_u64() as usize);
    }
    if let Some(folder) = &args.state {
        let state = StateDir::new(folder).size_limit(args.state_limit.as_u64());
        let plans = Plans::new().queued("count words", count_words);
        builder = builder.state_dir(state.lock_wait(Duration::from_secs(args.state_wait)), plans);
    }
    let engine = web::Data::new(builder.build()?);
    let has_state = args.state.is_some();
    let upload_bytes = (args.upload_memory.as_u64() as usize).min(Semaphore::MAX_PERMITS);
    let limits = web::Data::new(Limits {
        body: args.max_body.min(args.upload_memory).as_u64(),
        uploads: Arc::new(Semaphore::new(upload_bytes)),
        time: Duration::from_secs(args.timeout.into()),
    });

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).with_context(|| {
        format!("cannot listen on port {}; choose another with --port", args.port)
    })?;
    let address = listener.local_addr()?;
    let app_engine = engine.clone();
    let server = HttpServer::new(move || {
        let queued = web::resource("/word-counts/{key}").guard(guard::fn_guard(move |_| has_state));
        App::new()
            .app_data(app_engine.clone())
            .app_data(limits.clone())
            .service(web::resource("/word-count").post(word_count))
            .service(queued.put(put_word_count).get(get_word_count).delete(delete_word_count))
            .service(Ui::new(&app_engine).allow_cancel(args.allow_cancel).at("/tindra"))
    })
    // Without this, actix keeps a handler running after its client has gone.
    .h1_allow_half_closed(false)
    .shutdown_timeout(args.drain.into())
    .listen(listener)?
    .run();
    println!("listening on http://{address}");
    server.await?;

    // actix has drained the requests, so a job that is left has nobody to answer, or is a queued one
    // that goes on at the next start.
    engine.shutdown(Duration::ZERO).await;
    Ok(())
}

#[actix_web::main]
async fn main() -> ExitCode {
    match serve(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The library's message names a method; here a flag does the same.
            let message = format!("{error:#}").replace("`StateDir::lock_wait`", "--state-wait");
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}
