//! What Tindra's benchmarks share. Its doctests are the Rust snippets of the manual.

pub mod examples;
pub mod expert;
pub mod process;
pub mod records;
pub mod text;
pub mod timing;

/// The peers' hash table. Tindra's has the same hasher.
pub type Table<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;

/// One step of splitmix64.
#[inline]
pub fn mix(z: u64) -> u64 {
    let z = z.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Work that takes a few nanoseconds a step, and that no compiler can shorten.
pub fn churn(seed: u64, steps: u64) -> u64 {
    (0..steps).fold(seed, |state, _| mix(state))
}

macro_rules! test_snippets {
    ($($page:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $page {}
    )*};
}

test_snippets! {
    readme: "../../README.md",
    actix: "../../docs/actix.md",
    analytics: "../../docs/analytics.md",
    architecture: "../../docs/architecture.md",
    durable: "../../docs/durable.md",
    failure: "../../docs/failure.md",
    files: "../../docs/files.md",
    writing: "../../docs/writing.md",
    guide: "../../docs/guide.md",
    memory: "../../docs/memory.md",
    observing: "../../docs/observing.md",
    parquet: "../../docs/parquet.md",
    performance: "../../docs/performance.md",
    plans: "../../docs/plans.md",
    postgres: "../../docs/postgres.md",
    recipes: "../../docs/recipes.md",
    tutorial: "../../docs/tutorial.md",
    ray: "../../docs/ray.md",
    s3: "../../docs/s3.md",
    services: "../../docs/services.md",
    spark: "../../docs/spark.md",
}
