//! `Condition`: which rows to read.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};
use tindra_formats::{self as formats, Operand, Span};

use super::Files;

/// A test of one column, for [`Files::filter`]. Unlike a closure, a reader can look into it, and so
/// skip folders and row groups that it rules out.
///
/// A value is a number, a text, a `bool`, a unit variant of an enum, or a date, time or decimal of a
/// type that the readers know. Text is compared byte by byte. Nulls and NaN pass no comparison.
///
/// ```
/// use tindra::files::Condition;
/// use tindra::{Engine, Files};
///
/// let sales = Files::from_bytes("sales.csv", "shop,items\nquay,2\nmill,7\npier,9\n")
///     .filter(Condition::within("items", 5..))
///     .filter(Condition::one_of("shop", ["quay", "mill"]));
/// let shops: Vec<String> = Engine::new()?.read_csv(sales.columns(["shop"])).collect().wait()?;
/// assert_eq!(shops, ["mill"]);
/// # Ok::<(), tindra::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Condition(formats::Condition);

impl Condition {
    fn new(column: impl Into<String>, spans: impl IntoIterator<Item = Span<Operand>>) -> Self {
        let (column, spans) = (column.into(), spans.into_iter().collect());
        Self(formats::Condition { column, spans, takes_null: false })
    }

    /// The column has this value.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,items\nquay,2\nmill,7\n").columns(["shop"]);
    /// let shops = engine.read_csv::<String>(sales.filter(Condition::equals("items", 7)));
    /// assert_eq!(shops.collect().wait()?, ["mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn equals(column: impl Into<String>, value: impl Serialize) -> Self {
        Self::one_of(column, [value])
    }

    /// The column has another value than this. As in SQL, a null does not pass.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,items\nquay,2\nmill,7\npier,\n").columns(["shop"]);
    /// let shops = engine.read_csv::<String>(sales.filter(Condition::not_equals("items", 7)));
    /// assert_eq!(shops.collect().wait()?, ["quay"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn not_equals(column: impl Into<String>, value: impl Serialize) -> Self {
        let edge = || Excluded(Operand::of(&value));
        Self::new(
            column,
            [Span { low: Unbounded, high: edge() }, Span { low: edge(), high: Unbounded }],
        )
    }

    /// The column has one of these values.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,items\nquay,2\nmill,7\npier,9\n").columns(["shop"]);
    /// let shops = engine.read_csv::<String>(sales.filter(Condition::one_of("items", [2, 9])));
    /// assert_eq!(shops.collect().wait()?, ["quay", "pier"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn one_of(column: impl Into<String>, values: impl IntoIterator<Item: Serialize>) -> Self {
        let only = |value: Operand| Span { low: Included(value.clone()), high: Included(value) };
        Self::new(column, values.into_iter().map(|value| only(Operand::of(&value))))
    }

    /// The column's value is in a range, such as `5..10` or `..=date`. For text, the ends are `String`s.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,items\nquay,2\nmill,7\npier,9\n").columns(["shop"]);
    /// let shops = engine.read_csv::<String>(sales.filter(Condition::within("items", 5..9)));
    /// assert_eq!(shops.collect().wait()?, ["mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn within<T: Serialize>(column: impl Into<String>, range: impl RangeBounds<T>) -> Self {
        let (low, high) = (range.start_bound(), range.end_bound());
        Self::new(column, [Span { low: low.map(Operand::of), high: high.map(Operand::of) }])
    }

    /// The column has no value.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,coupon\nquay,\nmill,SPRING\n").columns(["shop"]);
    /// let shops = engine.read_csv::<String>(sales.filter(Condition::is_null("coupon")));
    /// assert_eq!(shops.collect().wait()?, ["quay"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn is_null(column: impl Into<String>) -> Self {
        Self(formats::Condition { takes_null: true, ..Self::new(column, []).0 })
    }

    /// The column has a value.
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,coupon\nquay,\nmill,SPRING\n").columns(["shop"]);
    /// let shops = engine.read_csv::<String>(sales.filter(Condition::is_not_null("coupon")));
    /// assert_eq!(shops.collect().wait()?, ["mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn is_not_null(column: impl Into<String>) -> Self {
        Self::new(column, [Span { low: Unbounded, high: Unbounded }])
    }
}

impl Files {
    /// Reads only the rows that meet `condition`, and any given before. The record type need not have its column.
    ///
    /// A file in a folder named `column=value` is judged by that name, and is not opened if it fails.
    /// In Parquet, a row group is skipped if its statistics rule it out. See [`Condition`].
    ///
    /// ```
    /// # use tindra::Files;
    /// # use tindra::files::Condition;
    /// # let engine = tindra::Engine::new()?;
    /// let sales = Files::from_bytes("sales.csv", "shop,year,items\nquay,2024,8\nmill,2025,7\npier,2025,1\n")
    ///     .filter(Condition::equals("year", 2025))
    ///     .filter(Condition::within("items", 5..));
    /// assert_eq!(engine.read_csv::<String>(sales.columns(["shop"])).collect().wait()?, ["mill"]);
    /// # Ok::<(), tindra::Error>(())
    /// ```
    pub fn filter(mut self, condition: Condition) -> Self {
        self.options.conditions.push(condition.0);
        self
    }
}
