//! Exact sums and products of the tables' decimals.

use std::fmt;
use std::ops::Add;

use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};
use tindra::files::Fixed;

/// Every decimal in the tables has two places.
pub type Amount = Fixed<2>;

/// A sum with so many places. A product has those of both its factors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sum<const PLACES: u32>(i128);

impl Sum<2> {
    pub fn of(amount: Amount) -> Self {
        Self(amount.units().into())
    }

    pub fn mean(self, count: u64) -> f64 {
        self.0 as f64 / (100 * count) as f64
    }
}

impl Sum<4> {
    pub fn product(a: Amount, b: Amount) -> Self {
        Self(i128::from(a.units()) * i128::from(b.units()))
    }

    pub fn discounted(price: Amount, discount: Amount) -> Self {
        Self::product(price, Amount::from_units(100 - discount.units()))
    }

    pub fn taxed(self, tax: Amount) -> Sum<6> {
        Sum(self.0 * i128::from(100 + tax.units()))
    }
}

impl<const PLACES: u32> Add for Sum<PLACES> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl<const PLACES: u32> fmt::Display for Sum<PLACES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        BigDecimal::new(self.0.into(), PLACES.into()).write_plain_string(f)
    }
}
