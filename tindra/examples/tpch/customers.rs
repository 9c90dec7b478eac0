//! The queries that first add up a whole table by a key with many values.

use std::cmp::Reverse;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use tindra::files::Date;
use tindra::{Action, Engine, Files};

use crate::money::Amount;

/// Query 13: how many customers have each number of orders.
pub fn distribution(engine: &Engine, [customers, orders]: [Files; 2]) -> Action<Vec<(u64, u64)>> {
    let (special, requests) = (Finder::new("special"), Finder::new("requests"));
    let is_special = move |comment: &[u8]| {
        let rest = special.find(comment).map(|at| &comment[at + special.needle().len()..]);
        rest.is_some_and(|rest| requests.find(rest).is_some())
    };
    let order_counts = engine
        .scan_table::<(u64, &str)>(orders.columns(["o_custkey", "o_comment"]))
        .filter_map(move |(customer, comment)| {
            (!is_special(comment.as_bytes())).then_some((customer, 1))
        })
        .reduce_by_key(|a, b| a + b);
    engine
        .read_table(customers.columns(["c_custkey"]))
        .map(|customer: u64| (customer, ()))
        .left_outer_join(order_counts)
        .map(|(_, ((), orders))| (orders.unwrap_or(0), 1))
        .reduce_by_key(|a, b| a + b)
        .collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    o_custkey: u64,
    o_orderkey: u64,
    o_orderdate: Date,
    o_totalprice: Amount,
}

/// Query 18: the largest orders, each with its customer's name and its quantity.
pub fn large_volume(
    engine: &Engine,
    [customers, orders, items]: [Files; 3],
) -> Action<Vec<(String, Order, Amount)>> {
    const LARGE: Amount = Amount::from_units(30_000);
    let large = engine
        .read_table::<(u64, Amount)>(items.columns(["l_orderkey", "l_quantity"]))
        .reduce_by_key(|a, b| Amount::from_units(a.units() + b.units()))
        .filter(|(_, quantity)| *quantity > LARGE);
    let by_customer = engine
        .read_table(orders)
        .key_by(|order: &Order| order.o_orderkey)
        .broadcast_join(large)
        .map(|(_, (order, quantity))| (order.o_custkey, (order, quantity)));
    engine
        .read_table::<(u64, String)>(customers.columns(["c_custkey", "c_name"]))
        .broadcast_join(by_customer)
        .map(|(_, (name, (order, quantity)))| (name, order, quantity))
        .top_by_key(100, |(_, order, _)| {
            (order.o_totalprice, Reverse((order.o_orderdate, order.o_orderkey)))
        })
}
