//! The manual's PostgreSQL code, against a real server. The other files here are that code.
//!
//!     benches/with-postgres.sh cargo test --workspace --test postgres -- --ignored

mod billing;
mod invoices;
mod orders;

use std::env;
use std::sync::{Arc, Barrier};

use deadpool_postgres::Pool;
use tindra::services::AsyncSink;
use tindra::{Engine, EngineBuilder, ErrorKind, Plans};

use self::billing::{bill, plans};
use self::invoices::Invoices;

const ORDERS: i64 = 20_000;
/// The invoices, the distinct orders among them, and their cents.
const ALL: [i64; 3] = [ORDERS, ORDERS, 120 * ORDERS * (ORDERS - 1) / 2];

#[test]
fn the_manual_shows_this_code() {
    let manual = include_str!("../../../docs/postgres.md");
    let files = [
        include_str!("schema.sql"),
        include_str!("orders.rs"),
        include_str!("invoices.rs"),
        include_str!("billing.rs"),
    ];
    for code in files {
        assert!(manual.contains(code), "the manual differs from:\n{code}");
    }
}

/// An engine whose connections see a schema of their own.
struct Database(Engine);

impl Database {
    fn new(schema: &str, build: impl FnOnce(EngineBuilder, Plans) -> EngineBuilder) -> Self {
        let server =
            env::var("TINDRA_POSTGRES").expect("run this through benches/with-postgres.sh");
        let plans = plans(format!("{server} options='-c search_path={schema}'"));
        let this = Self(build(Engine::builder().threads(2), plans).build().unwrap());
        this.execute(&format!("CREATE SCHEMA {schema}; {}", include_str!("schema.sql")));
        this.execute(&format!(
            "INSERT INTO orders SELECT n, 100 * n FROM generate_series(0, {ORDERS} - 1) n"
        ));
        this
    }

    fn execute(&self, sql: &str) {
        let (pool, sql) = (self.0.resource::<Pool>("writing"), sql.to_owned());
        let run = async move { Ok(pool.get().await?.get().await?.batch_execute(&sql).await?) };
        self.0.scope(run).wait().unwrap();
    }

    /// What `invoices` holds. It must be all that a job has left.
    fn invoices(&self) -> [i64; 3] {
        let pool = self.0.resource::<Pool>("writing");
        let select = "SELECT count(*), count(DISTINCT order_id), coalesce(sum(cents), 0)::int8,
                      (SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()) FROM invoices";
        let run = async move { Ok(pool.get().await?.get().await?.query_one(select, &[]).await?) };
        let row = self.0.scope(run).wait().unwrap();
        assert_eq!(row.get::<_, i64>(3), 3, "a staging table is left");
        [0, 1, 2].map(|column| row.get(column))
    }

    fn bill(&self, partitions: i64) -> tindra::Action<u64> {
        self.0.plan(bill, (0..=partitions).map(|n| n * ORDERS / partitions).collect())
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_order_is_billed_once_although_tasks_fail_after_they_have_written() {
    let threads = Database::new("on_threads", EngineBuilder::plans);
    let cluster =
        Database::new("on_a_cluster", |builder, plans| builder.in_process_cluster(2, plans));
    for database in [threads, cluster] {
        database.0.faults().fail_tasks(|task| task.partition() % 3 == 0 && task.attempt() < 2);
        assert_eq!(database.bill(40).max_attempts(3).wait().unwrap(), ORDERS as u64);
        assert_eq!(database.invoices(), ALL);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_task_that_fails_halfway_on_every_attempt_leaves_no_row() {
    let database = Database::new("halfway", EngineBuilder::plans);
    database.execute(&format!("UPDATE orders SET cents = {} WHERE id = 7500", i64::MAX));
    let error = database.bill(4).max_attempts(3).wait().unwrap_err();
    assert!(error.message().starts_with("the amount is too large"), "{error}");
    assert_eq!(database.invoices(), [0; 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_the_database_refuses_leaves_no_row() {
    let database = Database::new("refused", EngineBuilder::plans);
    database.execute("ALTER TABLE invoices ADD CONSTRAINT not_the_last CHECK (order_id < 19999)");
    let error = database.bill(4).wait().unwrap_err();
    assert!(error.message().contains("not_the_last"), "{error}");
    assert_eq!(database.invoices(), [0; 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_job_that_is_cancelled_when_some_tasks_have_written_leaves_no_row() {
    let (database, halfway) =
        (Database::new("cancelled", EngineBuilder::plans), Arc::new(Barrier::new(2)));
    let at_halfway = Arc::clone(&halfway);
    database.0.faults().fail_tasks(move |task| {
        if task.partition() == 20 {
            at_halfway.wait();
            at_halfway.wait();
        }
        false
    });
    let job = database.bill(40).submit().unwrap();
    halfway.wait();
    job.cancel();
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    halfway.wait();
    assert_eq!(database.invoices(), [0; 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn jobs_that_share_the_pools_all_end_and_a_repeated_commit_adds_nothing() {
    let database = Database::new("together", EngineBuilder::plans);
    let jobs: Vec<_> = (0..4).map(|_| database.bill(10).submit().unwrap()).collect();
    jobs.into_iter().for_each(|job| _ = job.wait().unwrap());
    let sink = Invoices(database.0.resource("writing"));
    let repeat = async move {
        let noted = sink
            .0
            .get()
            .await?
            .get()
            .await?
            .query_one("SELECT min(token) FROM commits", &[])
            .await?;
        let token = serde_json::from_value(noted.get::<_, String>(0).into())?;
        sink.begin(&token).await?;
        let stage = format!("INSERT INTO staged_{token} VALUES ('again', 1, 1)");
        sink.0.get().await?.get().await?.batch_execute(&stage).await?;
        sink.commit(&token, vec!["again".into()]).await
    };
    database.0.scope(repeat).wait().unwrap();
    assert_eq!(database.invoices(), [4 * ALL[0], ALL[1], 4 * ALL[2]]);
}
