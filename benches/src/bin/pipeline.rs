//! A small program as a user writes it, with a reduce, a join and a sort. `rebuild.py` compiles it.

use serde::{Deserialize, Serialize};
use tindra::Engine;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    customer: u64,
    cents: u64,
    item: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Customer {
    name: String,
    region: u64,
}

fn order(number: u64) -> Order {
    Order { customer: number % 1000, cents: number % 97, item: format!("item {}", number % 50) }
}

fn customer(id: u64) -> (u64, Customer) {
    (id, Customer { name: format!("customer {id}"), region: id % 7 })
}

fn main() -> Result<(), tindra::Error> {
    let engine = Engine::new()?;
    let spent = engine
        .range(0..100_000, 8)
        .map(order)
        .filter(|order| order.item != "item 0")
        .map(|order| (order.customer, order.cents))
        .reduce_by_key(|a, b| a + b);
    let ranked = spent
        .join(engine.range(0..1000, 2).map(customer))
        .map(|(_, (cents, customer))| (cents, customer))
        .sort_by_key_descending()
        .collect()
        .wait()?;
    for (cents, Customer { name, region }) in ranked.iter().take(3) {
        println!("{name} of region {region} spent {cents}");
    }
    Ok(())
}
