//! The traits that each type has.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::FusedIterator;
use std::ops::AddAssign;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tindra::{Action, Boxed, Data, Dataset, PlanOutput, analytics, durable, files, services, status};

use super::support::Pair;

macro_rules! implements {
    ($($type:ty),+: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        $(check::<$type>();)+
    }};
}

/// What nearly every type is.
trait Plain: Debug + Send + Sync + Unpin + 'static {}

impl<T: Debug + Send + Sync + Unpin + 'static> Plain for T {}

type Compare = fn(&u64, &u64) -> std::cmp::Ordering;

#[test]
fn the_roots_types_keep_their_traits() {
    implements!(tindra::BadInput: Plain + Clone + Display + Eq + Serialize);
    implements!(tindra::EngineId: Plain + Copy + Display + Eq + Hash);
    implements!(tindra::JobUpdate: Plain + Copy + Eq + Serialize);
    implements!(tindra::JobWatcher: Plain + Clone + IntoFuture<Output = Result<(), tindra::Error>>);
    implements!(tindra::JobWatcher<u64>: Plain + Clone + IntoFuture<Output = Result<u64, tindra::Error>>);
    implements!(tindra::Tally<'static, 'static, String, u64>: Debug + Unpin);
    implements!(Result<Action<u64>, String>, Result<Dataset<u64>, tindra::Error>: PlanOutput);
}

#[test]
fn the_types_of_analytics_keep_their_traits() {
    implements!(analytics::Stats: Plain + Data + Copy + PartialEq);
    implements!(analytics::PerKey<u64, u64, Boxed<Pair>>: Plain);
    implements!(analytics::Groups<u64, u64, Boxed<Pair>, Compare>: Plain);
    implements!(analytics::Cogroups<u64, u64, u64, Compare, Compare>: Plain);
    implements!(analytics::Values<u64>: Debug + FusedIterator<Item = u64> + Unpin + 'static);
    implements!(Compare: analytics::Order<u64>);
    implements!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64: analytics::Number);
}

#[test]
fn the_types_of_files_keep_their_traits() {
    implements!(files::BadRecord: Plain + Data + Display + Ord);
    implements!(files::BadRecords: Plain + Data + Default + Eq + AddAssign);
    implements!(files::Bucket: Plain + Clone);
    implements!(files::Compression, files::Escapes: Plain + Data + Copy + Eq);
    implements!(files::Condition: Plain + Data);
    implements!(files::Date, files::Fixed<2>: Plain + Data + Copy + Default + Display + Ord + Hash);
    implements!(files::Date, files::Fixed<2>: FromStr<Err = tindra::Error>);
    implements!(files::KeyFolders<u64, u64, Boxed<Pair>>: Plain);
    implements!(files::Lines, files::Rows<u64>: Plain + files::Lent);
    implements!(files::Scan<files::Lines>, files::Scan<files::Rows<u64>>: Plain + Clone);
}

#[test]
fn plain_values_and_tuples_of_up_to_twelve_are_lent_as_themselves() {
    macro_rules! borrow_nothing {
        ($($type:ty),+) => {$(implements!($type: for<'a> files::Borrowing<Row<'a> = $type>);)+};
    }

    borrow_nothing!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64);
    borrow_nothing!(bool, char, String, files::Date, files::Fixed<2>, Option<u8>);
    borrow_nothing!((u8,), (u8, u8), (u8, u8, u8), (u8, u8, u8, u8), (u8, u8, u8, u8, u8), (u8, u8, u8, u8, u8, u8));
    borrow_nothing!((u8, u8, u8, u8, u8, u8, u8), (u8, u8, u8, u8, u8, u8, u8, u8));
    borrow_nothing!((u8, u8, u8, u8, u8, u8, u8, u8, u8), (u8, u8, u8, u8, u8, u8, u8, u8, u8, u8));
    borrow_nothing!((u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8), (u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8));
    implements!(&'static str: for<'a> files::Borrowing<Row<'a> = &'a str>);
}

#[test]
fn the_types_of_services_keep_their_traits() {
    implements!(services::Attempt, services::Resource<u64>: Plain + Clone);
    implements!(services::Calls, services::Limit: Plain + Data);
    implements!(services::FailedCall<u64>: Plain + Data + Eq + Error);
    implements!(services::Retry: Plain + Error);
    implements!(services::Token: Plain + Data + Display + Eq + Hash);
}

#[test]
fn the_types_of_durable_jobs_keep_their_traits() {
    implements!(durable::StateDir, durable::Ticket<u64>, durable::TicketState<u64>: Plain + Clone);
    implements!(durable::Enqueue<u64>: Debug + Send + Unpin);
    implements!(durable::Enqueue<u64>: IntoFuture<IntoFuture = durable::Reply<durable::Ticket<u64>>>);
    implements!(durable::Reply<u64>: Plain + Future<Output = Result<u64, tindra::Error>>);
}

#[test]
fn the_types_of_the_status_keep_their_traits() {
    implements!(status::ActionDetails, status::ActionStatus, status::LimitStatus: Plain + Clone);
    implements!(status::DurableStatus, status::EnqueuedJob: Plain + Clone);
    implements!(status::Decision, status::StuckThread: Plain + Clone + Display);
    implements!(status::DecisionKind: Plain + Copy + Eq);
    implements!(status::EnqueuedState, status::MissReason: Plain + Copy + Eq + Hash);
    implements!(status::Histogram: Plain + Clone + Default);
    implements!(status::Hold: Plain + Clone + Display + PartialEq);
    implements!(status::PoolSettings: Plain + Copy);
    implements!(status::Reuse: Plain + Copy + Default + Display + Eq);
}

/// Generic code relies on what each trait implies.
#[allow(dead_code, reason = "it only has to compile")]
mod implied {
    use super::*;

    fn number<N: analytics::Number>(number: N) -> impl Data + Copy {
        number
    }

    fn order<O: analytics::Order<u64>>(order: O) -> impl Fn(&u64, &u64) -> std::cmp::Ordering + Send + Sync + 'static {
        order
    }

    fn row<'a, T: files::Borrowing>(row: T::Row<'a>) -> impl serde::Deserialize<'a> {
        row
    }

    fn result<F: durable::Queueable<(), Kind>, Kind>(result: F::Output) -> impl Serialize + DeserializeOwned + Send {
        result
    }

    fn source<S: services::Source>(source: S, item: S::Item) -> (impl Send + Sync + 'static, impl Data) {
        (source, item)
    }

    fn async_source<S: services::AsyncSource>(source: S, item: S::Item) -> (impl Send + Sync + 'static, impl Data) {
        (source, item)
    }

    fn sink<S: services::Sink<u64>>(sink: S, part: S::Prepared) -> (impl Send + Sync + 'static, impl Data) {
        (sink, part)
    }

    fn async_sink<S: services::AsyncSink<u64>>(sink: S, part: S::Prepared) -> (impl Send + Sync + 'static, impl Data) {
        (sink, part)
    }
}
