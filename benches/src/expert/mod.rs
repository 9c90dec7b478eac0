//! The workloads as an expert writes them on rayon, in safe Rust.
//!
//! Records are scattered into buckets that fit the CPU's cache, as Tindra's shuffles are. The
//! buckets are freed together at the end, which is faster than freeing each once it is used.

mod buckets;
mod join;
mod packed;
mod reduce;
mod sort;
#[cfg(test)]
mod tests;
mod words;

pub use self::buckets::{BUCKETS, bucket_of};
pub use self::join::{join, join_purchases};
pub use self::reduce::{reduce, reduce_hot_keys_first, reduce_purchases, sum_by_key};
pub use self::sort::sort;
pub use self::words::top_words;
