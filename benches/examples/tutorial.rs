//! The service of `docs/tutorial.md`. The `manual` test checks that the two agree, and runs it.

use std::time::Duration;

use actix_web::error::ErrorNotFound;
use actix_web::{App, HttpResponse, HttpServer, get, put, web};
use serde::Deserialize;
use serde_json::json;
use tindra::durable::TicketState;
use tindra::{Action, BoxError, Engine, Files, Plans};
use tindra_ui::Ui;

#[derive(Deserialize)]
struct Sale {
    product: String,
    cents: u64,
}

/// Products and their takings in cents, the best first.
type Report = Vec<(String, u64)>;

fn best_sellers(engine: &Engine, files: Files) -> Action<Report> {
    engine
        .read_csv::<Sale>(files)
        .map_partitions(|_task, sales| {
            // Stands in for heavy work, so that you have time to watch.
            println!("reading a file");
            std::thread::sleep(Duration::from_secs(2));
            sales
        })
        .map(|sale| (sale.product, sale.cents))
        .reduce_by_key(|a, b| a + b)
        .top_by_key(3, |(_, cents)| *cents)
}

#[put("/reports/{tenant:[a-z]+}/{name}")]
async fn start_report(
    engine: web::Data<Engine>,
    path: web::Path<(String, String)>,
) -> actix_web::Result<HttpResponse> {
    let (tenant, name) = path.into_inner();
    let files = Files::find_async(format!("data/{tenant}/*.csv")).await.map_err(|error| {
        eprintln!("{error}");
        ErrorNotFound("this tenant has no files")
    })?;
    engine.enqueue(format!("{tenant}/{name}"), best_sellers, files).pool(tenant).await?;
    Ok(HttpResponse::Accepted().finish())
}

#[get("/reports/{tenant:[a-z]+}/{name}")]
async fn poll_report(
    engine: web::Data<Engine>,
    path: web::Path<(String, String)>,
) -> actix_web::Result<HttpResponse> {
    let (tenant, name) = path.into_inner();
    match engine.ticket::<Report>(format!("{tenant}/{name}")).state().await? {
        TicketState::Succeeded(report) => Ok(HttpResponse::Ok().json(report)),
        TicketState::Failed(error) => Err(error.into()),
        TicketState::Unknown => Err(ErrorNotFound("there is no such report")),
        TicketState::Running(progress) => {
            let (done, of) = (progress.tasks_done(), progress.tasks_total());
            Ok(HttpResponse::Accepted().json(json!({ "done": done, "of": of })))
        }
        _ => Ok(HttpResponse::Accepted().json("waiting")),
    }
}

#[actix_web::main]
async fn main() -> Result<(), BoxError> {
    let plans = Plans::new().queued("best sellers", best_sellers);
    let engine = Engine::builder().threads(2).state_dir("state", plans).build()?;

    let shared = web::Data::new(engine.clone());
    let app = move || {
        let ui = Ui::new(&shared).at("/tindra");
        App::new().app_data(shared.clone()).service(start_report).service(poll_report).service(ui)
    };
    let port = std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?;
    let server = HttpServer::new(app).bind(("127.0.0.1", port))?;
    println!("listening on http://{}", server.addrs()[0]);
    server.run().await?;

    engine.shutdown(Duration::ZERO).await;
    Ok(())
}
