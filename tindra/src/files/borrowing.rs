//! The record types that a [`Scan`](super::Scan) can lend.

use std::marker::PhantomData;

use serde::Deserialize;
use tindra_formats::{Family, LineParser, Parser, TableParser};

use super::{Date, Fixed};

/// A row type that borrows its text from the reader. Implement it for the `'static` form of a struct:
///
/// ```
/// # use tindra::Files;
/// # use tindra::files::Row;
/// # let engine = tindra::Engine::new()?;
/// #[derive(serde::Deserialize)]
/// struct Sale<'a> {
///     shop: &'a str,
///     cents: u64,
/// }
///
/// impl tindra::files::Borrowing for Sale<'static> {
///     type Row<'a> = Sale<'a>;
/// }
///
/// let sales = engine.scan_csv::<Sale>(Files::from_bytes("sales.csv", "shop,cents\nquay,300\npier,50\n"));
/// assert_eq!(sales.filter_map(|sale| (sale.shop == "quay").then_some(sale.cents)).sum().wait()?, 300);
/// # Ok::<(), tindra::Error>(())
/// ```
///
/// `&str`, `String`, numbers, [`Date`], [`Fixed`], `bool` and `char` have it, and so do options and tuples of those. A `&str`
/// takes any cell, also one that was written with escapes.
pub trait Borrowing: 'static {
    /// The same type, for text that lives as long as `'a`.
    type Row<'a>: Deserialize<'a>;
}

impl Borrowing for &'static str {
    type Row<'a> = &'a str;
}

impl<T: Borrowing> Borrowing for Option<T> {
    type Row<'a> = Option<T::Row<'a>>;
}

macro_rules! borrow_nothing {
    ($($type:ty)*) => {$(
        impl Borrowing for $type {
            type Row<'a> = Self;
        }
    )*};
}

impl<const PLACES: u32> Borrowing for Fixed<PLACES> {
    type Row<'a> = Self;
}

borrow_nothing!(Date String bool char f32 f64 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! borrow_in_tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Borrowing, $($rest: Borrowing),*> Borrowing for ($first, $($rest,)*) {
            type Row<'a> = ($first::Row<'a>, $($rest::Row<'a>,)*);
        }

        borrow_in_tuples!($($rest)*);
    };
}

borrow_in_tuples!(A B C D E F G H I J K L);

/// What a [`Scan`](super::Scan) lends: [`Lines`] or [`Rows`]. You never implement it.
pub trait Lent: sealed::Parsed {
    /// One line or row.
    type Item<'a>;

    #[doc(hidden)]
    fn lend(parsed: <Self::Parser as Parser>::Item<'_>) -> Self::Item<'_>;
}

mod sealed {
    pub trait Parsed: 'static {
        type Parser: super::Parser;
    }

    /// Keeps the parser's trait off the public [`Rows`](super::Rows).
    pub struct FamilyOf<T>(super::PhantomData<fn() -> T>);
}

/// Says that a [`Scan`](super::Scan) lends lines, each as a `&str`.
#[derive(Debug)]
pub struct Lines(());

impl sealed::Parsed for Lines {
    type Parser = LineParser;
}

impl Lent for Lines {
    type Item<'a> = &'a str;

    #[inline]
    fn lend(line: <Self::Parser as Parser>::Item<'_>) -> Self::Item<'_> {
        line
    }
}

/// Says that a [`Scan`](super::Scan) lends rows of the type `T`.
#[derive(Debug)]
pub struct Rows<T>(PhantomData<fn() -> T>);

impl<T: Borrowing> Family for sealed::FamilyOf<T> {
    type Record<'a> = T::Row<'a>;
}

impl<T: Borrowing> sealed::Parsed for Rows<T> {
    type Parser = TableParser<sealed::FamilyOf<T>>;
}

impl<T: Borrowing> Lent for Rows<T> {
    type Item<'a> = T::Row<'a>;

    #[inline]
    fn lend(row: <Self::Parser as Parser>::Item<'_>) -> Self::Item<'_> {
        row
    }
}
