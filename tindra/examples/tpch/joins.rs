//! The queries that look up each line item among a few of the orders.

use std::cmp::Reverse;
use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};
use tindra::files::{Condition, Date};
use tindra::{Action, Engine, Files};

use crate::money::{Amount, Sum};
use crate::scans::YEAR_1994;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    date: Date,
    priority: i32,
}

/// An order, with its key, and its revenue.
type Unshipped = ((u64, Order), Sum<4>);

/// Query 3.
pub fn shipping_priority(
    engine: &Engine,
    [customers, orders, items]: [Files; 3],
) -> Action<Vec<Unshipped>> {
    const DAY: Date = Date::new(1995, 3, 15).unwrap();
    let customers = customers.filter(Condition::equals("c_mktsegment", "BUILDING"));
    let customers = engine.read_table(customers.columns(["c_custkey"])).map(|key: u64| (key, ()));
    let orders = orders.filter(Condition::within("o_orderdate", ..DAY));
    let orders = engine
        .read_table(orders.columns(["o_custkey", "o_orderkey", "o_orderdate", "o_shippriority"]))
        .map(|(customer, key, date, priority): (u64, u64, _, _)| {
            (customer, (key, Order { date, priority }))
        })
        .broadcast_join(customers)
        .map(|(_, (order, ()))| order);
    let items = items.filter(Condition::within("l_shipdate", (Excluded(DAY), Unbounded)));
    engine
        .read_table(items.columns(["l_orderkey", "l_extendedprice", "l_discount"]))
        .map(|(key, price, discount)| (key, Sum::discounted(price, discount)))
        .broadcast_join(orders)
        .map(|(key, (revenue, order))| ((key, order), revenue))
        .reduce_by_key(|a, b| a + b)
        .top_by_key(10, |((key, order), revenue)| (*revenue, Reverse((order.date, *key))))
}

/// Query 5.
pub fn local_supplier_volume(
    engine: &Engine,
    ([regions, nations, suppliers], [customers, orders, items]): ([Files; 3], [Files; 3]),
) -> Action<Vec<(String, Sum<4>)>> {
    #[derive(Deserialize)]
    struct Item {
        l_orderkey: u64,
        l_suppkey: u64,
        l_extendedprice: Amount,
        l_discount: Amount,
    }

    let pairs =
        |files: Files, columns: [&str; 2]| engine.read_table::<(u64, u64)>(files.columns(columns));
    let asia = regions.filter(Condition::equals("r_name", "ASIA")).columns(["r_regionkey"]);
    let names = engine
        .read_table(nations.columns(["n_regionkey", "n_nationkey", "n_name"]))
        .map(|(region, nation, name): (u64, u64, String)| (region, (nation, name)))
        .broadcast_join(engine.read_table(asia).map(|region| (region, ())))
        .map(|(_, (named, ()))| named);
    let customer_nations = pairs(customers, ["c_nationkey", "c_custkey"])
        .broadcast_join(names.clone().map_values(drop))
        .map(|(nation, (customer, ()))| (customer, nation));
    let orders = orders.filter(Condition::within("o_orderdate", YEAR_1994));
    let order_nations =
        pairs(orders, ["o_custkey", "o_orderkey"]).broadcast_join(customer_nations).values();
    engine
        .read_table(items)
        .map(|item: Item| {
            (
                item.l_orderkey,
                (item.l_suppkey, Sum::discounted(item.l_extendedprice, item.l_discount)),
            )
        })
        .broadcast_join(order_nations)
        .map(|(_, ((supplier, revenue), nation))| ((supplier, nation), revenue))
        .broadcast_join(pairs(suppliers, ["s_suppkey", "s_nationkey"]).map(|local| (local, ())))
        .map(|((_, nation), (revenue, ()))| (nation, revenue))
        .reduce_by_key(|a, b| a + b)
        .join(names)
        .map(|(_, (revenue, name))| (name, revenue))
        .collect()
}
