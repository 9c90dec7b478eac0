use deadpool_postgres::tokio_postgres::NoTls;
use deadpool_postgres::{Manager, Pool};
use tindra::{Action, BoxError, Engine, Plans};

use crate::invoices::Invoices;
use crate::orders::{Order, Orders};

pub fn bill(engine: &Engine, bounds: Vec<i64>) -> Action<u64> {
    let orders = engine.read_from_async(Orders { database: engine.resource("reading"), bounds });
    let with_tax = |order: Order| order.cents.checked_mul(120).map(|cents| (order.id, cents / 100));
    let invoices = orders.try_map(move |order| with_tax(order).ok_or("the amount is too large"));
    invoices.write_to_async(Invoices(engine.resource("writing")))
}

/// With one pool for both, readers could take every connection and then wait for one to write with.
pub fn plans(url: String) -> Plans {
    let connect = move || std::future::ready(pool(&url));
    Plans::new().with(bill).provide("reading", connect.clone()).provide("writing", connect)
}

fn pool(url: &str) -> Result<Pool, BoxError> {
    Ok(Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(8).build()?)
}
