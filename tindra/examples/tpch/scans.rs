//! The queries on one table.

use serde::{Deserialize, Serialize};
use tindra::files::{Condition, Date};
use tindra::{Action, Engine, Files};

use crate::money::{Amount, Sum};

pub const YEAR_1994: std::ops::Range<Date> =
    Date::new(1994, 1, 1).unwrap()..Date::new(1995, 1, 1).unwrap();

#[derive(Clone, Serialize, Deserialize)]
pub struct Totals {
    quantity: Sum<2>,
    price: Sum<2>,
    discounted: Sum<4>,
    charge: Sum<6>,
    discount: Sum<2>,
    count: u64,
}

impl Totals {
    fn add(self, other: Self) -> Self {
        Self {
            quantity: self.quantity + other.quantity,
            price: self.price + other.price,
            discounted: self.discounted + other.discounted,
            charge: self.charge + other.charge,
            discount: self.discount + other.discount,
            count: self.count + other.count,
        }
    }

    pub fn row(&self) -> impl Serialize + use<> {
        let Self { quantity, price, discounted, charge, discount, count } = *self;
        let sums =
            [quantity.to_string(), price.to_string(), discounted.to_string(), charge.to_string()];
        (sums, [quantity, price, discount].map(|sum| sum.mean(count)), count)
    }
}

/// Query 1.
pub fn pricing_summary(engine: &Engine, items: Files) -> Action<Vec<((char, char), Totals)>> {
    #[derive(Deserialize)]
    struct Item {
        l_returnflag: char,
        l_linestatus: char,
        l_quantity: Amount,
        l_extendedprice: Amount,
        l_discount: Amount,
        l_tax: Amount,
    }

    const LAST_DAY: Date = Date::new(1998, 9, 2).unwrap();
    engine
        .read_table(items.filter(Condition::within("l_shipdate", ..=LAST_DAY)))
        .map(|item: Item| {
            let discounted = Sum::discounted(item.l_extendedprice, item.l_discount);
            let totals = Totals {
                quantity: Sum::of(item.l_quantity),
                price: Sum::of(item.l_extendedprice),
                discounted,
                charge: discounted.taxed(item.l_tax),
                discount: Sum::of(item.l_discount),
                count: 1,
            };
            ((item.l_returnflag, item.l_linestatus), totals)
        })
        .reduce_by_key(Totals::add)
        .collect()
}

/// Query 6.
pub fn revenue_change(engine: &Engine, items: Files) -> Action<Option<Sum<4>>> {
    let items = items
        .filter(Condition::within("l_shipdate", YEAR_1994))
        .filter(Condition::within("l_discount", 0.05..=0.07))
        .filter(Condition::within("l_quantity", ..24));
    engine
        .read_table(items.columns(["l_extendedprice", "l_discount"]))
        .map(|(price, discount)| Sum::product(price, discount))
        .reduce(|a, b| a + b)
}
