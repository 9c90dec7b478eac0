//! The process's real peak stays within its bound. Each job runs in a child process, with a quarter
//! of the budget and of the data that `peak` gives it by default.

#![cfg(target_os = "linux")]

use std::process::Command;

#[track_caller]
fn stays_within_the_bound(job: &str) {
    let output = Command::new(env!("CARGO_BIN_EXE_peak")).args([job, "--shrink", "4"]).output();
    let output = output.unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

macro_rules! jobs {
    ($($test:ident: $job:literal,)*) => {
        $(#[test] fn $test() { stays_within_the_bound($job); })*
    };
}

jobs! {
    a_cache_of_cut_strings_keeps_the_bound: "cut-strings",
    a_sort_of_cut_strings_keeps_the_bound: "cut-strings-sorted",
    a_cache_of_cut_lists_keeps_the_bound: "cut-lists",
    a_cache_of_roomy_hash_maps_keeps_the_bound: "roomy-maps",
    a_cache_of_empty_options_keeps_the_bound: "empty-options",
    a_cache_of_empty_options_in_a_tagged_enum_keeps_the_bound: "tagged-options",
    a_reduce_of_roomy_hash_maps_keeps_the_bound: "roomy-maps-reduced",
    a_long_loop_of_small_shuffles_keeps_the_bound: "long-loop",
    a_cache_of_small_trees_keeps_the_bound: "small-trees",
    a_cache_of_json_documents_keeps_the_bound: "documents",
    keyed_lists_that_grow_fast_keep_the_bound: "growing-lists",
    an_aggregate_that_outgrows_the_budget_fails_within_the_bound: "growing-set",
    many_sorts_at_once_keep_the_bound: "many-sorts",
    many_tenants_at_once_keep_the_bound: "many-tenants",
    a_wide_reduce_keeps_the_bound: "wide-reduce",
    a_group_far_larger_than_the_budget_keeps_the_bound: "huge-group",
    a_join_that_reads_ahead_to_find_its_smaller_side_keeps_the_bound: "placed-join",
    a_sketch_for_each_of_many_keys_keeps_the_bound: "many-sketches",
    a_sort_of_long_keys_keeps_the_bound: "long-keys",
    many_collects_at_once_keep_the_bound: "many-collects",
    answers_behind_a_slow_call_keep_the_bound: "slow-answer",
    answers_of_many_partitions_keep_the_bound: "slow-answer-wide",
    parquet_in_many_folders_keeps_the_bound: "parquet-folders",
    parquet_with_long_rows_keeps_the_bound: "parquet-long-rows",
    calls_that_wait_for_a_rate_keep_the_bound: "large-futures",
}
