//! The engine among actix's own parts.

use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler};
use actix_web::http::StatusCode;
use actix_web::{App, test, web};
use tindra::{Engine, JobOutcome, JobProgress};
use tokio::sync::mpsc;

use crate::support::{Gate, endless, engine, eventually};

#[derive(Debug, PartialEq)]
enum Heard {
    Progress(u64, u64),
    Outcome(u64),
}

struct Listener(mpsc::UnboundedSender<Heard>);

impl Actor for Listener {
    type Context = Context<Self>;
}

impl Handler<JobProgress> for Listener {
    type Result = ();

    fn handle(&mut self, news: JobProgress, _: &mut Context<Self>) {
        self.0
            .send(Heard::Progress(news.progress().tasks_done(), news.progress().tasks_total()))
            .unwrap();
    }
}

impl Handler<JobOutcome<u64>> for Listener {
    type Result = ();

    fn handle(&mut self, outcome: JobOutcome<u64>, _: &mut Context<Self>) {
        self.0.send(Heard::Outcome(outcome.into_result().unwrap())).unwrap();
    }
}

#[actix_web::test]
async fn an_actor_hears_progress_and_then_the_typed_outcome() {
    let (engine, release, (sender, mut heard)) =
        (engine(2), Gate::default(), mpsc::unbounded_channel());
    let (gate, listener) = (release.clone(), Listener(sender).start());
    let job = engine.range(0..3, 3).map(move |n| (gate.wait_for(usize::from(n == 2)), n).1).sum();
    job.submit().unwrap().deliver_with_progress(listener.clone().recipient(), listener.recipient());
    while heard.recv().await.unwrap() != Heard::Progress(2, 3) {}
    release.pass();
    let mut last = None;
    while let Some(message) = heard.recv().await {
        last = Some(message);
    }
    assert_eq!(last, Some(Heard::Outcome(3)));
}

#[actix_web::test]
async fn an_actor_whose_last_address_is_the_deliverys_hears_the_outcome() {
    let (engine, (sender, mut heard)) = (engine(1), mpsc::unbounded_channel());
    let job = engine.range(0..3, 1).sum().submit().unwrap();
    eventually("the job has ended", || job.is_finished());
    drop(Listener::create(|context| {
        // This runs after actix has looked in the mailbox, and before it counts the addresses.
        let address = context.address().recipient();
        context.spawn(actix::fut::wrap_future(async move {
            job.deliver_to(address);
        }));
        Listener(sender)
    }));
    assert_eq!(heard.recv().await, Some(Heard::Outcome(3)));
}

#[actix_web::test]
async fn a_handler_turns_errors_into_statuses_and_leaks_no_path() {
    async fn run(engine: web::Data<Engine>, how: web::Path<String>) -> actix_web::Result<String> {
        let slow = || endless(&engine, 1, &Gate::default(), &Gate::default()).count();
        let _blocker = (*how == "busy").then(|| slow().submit());
        let job = match how.as_str() {
            "panic" => engine.range(0..1, 1).map(|_| -> u64 { panic!("/etc/secret") }).sum(),
            "slow" => slow().timeout(Duration::from_millis(1)),
            _ => engine.range(0..4, 2).sum(),
        };
        Ok(job.await?.to_string())
    }
    let engine =
        web::Data::new(Engine::builder().max_running_jobs(1).max_queued_jobs(0).build().unwrap());
    let app =
        test::init_service(App::new().app_data(engine).route("/{how}", web::get().to(run))).await;
    for (how, status) in [("fine", 200), ("panic", 500), ("slow", 504), ("busy", 429)] {
        let response =
            test::call_service(&app, test::TestRequest::get().uri(&format!("/{how}")).to_request())
                .await;
        assert_eq!(response.status(), StatusCode::from_u16(status).unwrap());
        assert!(!test::read_body(response).await.contains(&b'/'));
    }
}
