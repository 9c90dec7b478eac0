//! Jobs larger than their budget, and scratch files.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tindra::{Data, Dataset, Engine, ErrorKind, Key, Partitioner, PoolOptions};

use crate::support::{Gate, kind};

const BUDGET: usize = 1 << 20;

fn small_engine() -> (Engine, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    (
        Engine::builder()
            .threads(2)
            .memory_limit(BUDGET)
            .scratch_dir(scratch.path())
            .build()
            .unwrap(),
        scratch,
    )
}

pub fn scratch_files(root: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(root)
        .unwrap()
        .flatten()
        .flat_map(|folder| fs::read_dir(folder.path()).into_iter().flatten().flatten());
    files.filter(|file| file.file_name() != "lock").map(|file| file.path()).collect()
}

/// Every key from 0 to `keys`, twice, scrambled; partitioned, so that one task must hold it all.
fn pairs(engine: &Engine, keys: u64, in_one_piece: bool) -> Dataset<(u64, u64)> {
    let pairs = engine.range(0..2 * keys, 4).map(move |n| (n * 7919 % keys, 1));
    if in_one_piece { pairs.partition_by(Partitioner::hash(1)).boxed() } else { pairs.boxed() }
}

#[test]
fn aggregations_spill_and_lose_nothing() {
    let (engine, scratch) = small_engine();
    for in_one_piece in [false, true] {
        let input = pairs(&engine, 100_000, in_one_piece);
        let reduced = input.clone().reduce_by_key(|a, b| a + b);
        assert_eq!(
            reduced.clone().filter(|(_, n)| *n == 2).keys().sum().wait().unwrap(),
            4_999_950_000
        );
        assert_eq!(
            input
                .clone()
                .group_by_key()
                .filter(|(_, group)| *group == [1, 1])
                .count()
                .wait()
                .unwrap(),
            100_000
        );
        assert!(!scratch_files(scratch.path()).is_empty());
    }
}

#[test]
fn a_sort_merges_its_spilled_runs_in_order() {
    let (engine, _scratch) = small_engine();
    for partitions in [1, 3] {
        let lines = pairs(&engine, 50_000, false)
            .map(|(key, _)| format!("{key:020}"))
            .shuffle_partitions(partitions)
            .sort();
        let expected = (0..100_000).map(|n| format!("{:020}", n / 2));
        assert!(lines.stream().wait().unwrap().blocking().map(Result::unwrap).eq(expected));
    }
}

/// How many rows of a full outer join have both sides, only the left, and only the right.
fn outer_join_rows<K: Key, V: Data>(left: Dataset<(K, V)>, right: Dataset<(K, V)>) -> [u64; 3] {
    let shapes = left
        .full_outer_join(right)
        .map(|(_, (left, right))| ((left.is_some(), right.is_some()), ()))
        .count_by_key()
        .wait()
        .unwrap();
    [(true, true), (true, false), (false, true)].map(|shape| shapes[&shape])
}

#[test]
fn outer_joins_spill_and_lose_nothing() {
    let (engine, _scratch) = small_engine();
    for in_one_piece in [false, true] {
        let left = pairs(&engine, 60_000, in_one_piece).filter(|(key, _)| key % 2 == 0);
        let right = pairs(&engine, 60_000, in_one_piece).filter(|(key, _)| key % 3 == 0);
        assert_eq!(outer_join_rows(left.boxed(), right.boxed()), [40_000, 40_000, 20_000]);
    }
}

#[test]
fn a_hot_key_larger_than_the_budget_is_joined_in_passes() {
    let (engine, _scratch) = small_engine();
    let left = engine.range(0..1003, 2).map(|n| (n.saturating_sub(2), n));
    let right = engine.range(0..60_001, 2).map(|n| (if n == 0 { 5000 } else { 0 }, n));
    assert_eq!(outer_join_rows(left.boxed(), right.boxed()), [180_000, 1000, 1]);
}

#[test]
fn a_hot_join_streams_its_output_and_only_collecting_it_fails() {
    let (engine, _scratch) = small_engine();
    let side = engine.range(0..1500, 2).map(|n| (1, n));
    let joined = side.clone().join(side);
    let error = joined.collect().wait().unwrap_err();
    assert!(
        error.kind() == ErrorKind::OutOfMemory && error.message().contains("`stream`"),
        "{error}"
    );
    assert_eq!(joined.count().wait().unwrap(), 2_250_000);
}

#[test]
fn one_giant_group_fails_its_job_with_advice() {
    let (engine, _scratch) = small_engine();
    let groups = |size| {
        engine
            .range(0..size + 500, 2)
            .key_by(move |n| n.saturating_sub(size))
            .group_by_key()
            .count()
            .wait()
    };
    assert!(
        groups(200_000).is_err_and(|error| error.kind() == ErrorKind::OutOfMemory
            && error.message().contains("reduce_by_key"))
    );
    assert_eq!(groups(30_000).unwrap(), 500);
}

#[test]
fn pools_and_jobs_have_budgets_of_their_own() {
    let limits = |name: &str| {
        if name == "small" { PoolOptions::new().memory_limit(BUDGET) } else { PoolOptions::new() }
    };
    let engine = Engine::builder().pools(limits).build().unwrap();
    let collect = || engine.range(0..100_000, 10).collect();
    assert_eq!(
        [kind(collect().pool("small").wait()), kind(collect().memory_limit(BUDGET).wait())],
        [ErrorKind::OutOfMemory; 2]
    );
    assert_eq!(collect().wait().unwrap().len(), 100_000);
}

#[test]
fn damaged_or_missing_scratch_files_are_computed_again() {
    let harms: [fn(&Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, b"short").unwrap(),
        |file| {
            fs::write(file, fs::read(file).unwrap().iter().map(|byte| byte ^ 1).collect::<Vec<_>>())
                .unwrap()
        },
        |file| drop(fs::remove_dir_all(file.parent().unwrap())),
    ];
    for harm in harms {
        let ((engine, scratch), computed) = (small_engine(), Gate::default());
        let counter = computed.clone();
        let source =
            engine.range(0..160_000, 8).map_partitions(move |_, part| (counter.pass(), part).1);
        let cached = source.repartition(8).repartition(8).cache();
        cached.count().wait().unwrap();
        scratch_files(scratch.path()).iter().for_each(|file| harm(file));
        assert_eq!(cached.sum().wait().unwrap(), 12_799_920_000);
        assert!(computed.count() > 8);
    }
}

#[test]
fn scratch_files_are_private_and_go_with_the_engine() {
    let (engine, scratch) = small_engine();
    let orphan = scratch.path().join("tindra-scratch-killed");
    fs::create_dir(&orphan).unwrap();
    fs::write(orphan.join("lock"), b"").unwrap();
    let cached = engine.range(0..200_000, 2).cache();
    cached.count().wait().unwrap();
    assert!(!orphan.exists());
    let neighbour =
        Engine::builder().memory_limit(BUDGET).scratch_dir(scratch.path()).build().unwrap();
    let files = scratch_files(scratch.path());
    neighbour.range(0..200_000, 2).cache().count().wait().unwrap();
    assert!(!files.is_empty() && files.iter().all(|file| file.exists()));
    #[cfg(unix)]
    for path in [&files[0], files[0].parent().unwrap()] {
        assert_eq!(
            std::os::unix::fs::PermissionsExt::mode(&fs::metadata(path).unwrap().permissions())
                & 0o077,
            0
        );
    }
    drop((engine, neighbour));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_scratch_folder_that_cannot_be_written_fails_the_job_with_the_remedy() {
    let (engine, scratch) = small_engine();
    drop(scratch);
    let error = engine.range(0..200_000, 2).cache().count().wait().unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.message().contains("scratch_dir"), "{error}");
    assert_eq!(engine.range(0..4, 2).cache().count().wait().unwrap(), 4);
}

#[test]
fn a_wide_spilled_shuffle_loses_nothing_and_is_computed_again_if_damaged() {
    let (engine, scratch) = small_engine();
    let pairs = engine.range(0..200_000, 300).map(|n| (n * 7919 % 100_000, 1_u64));
    let keys = pairs.reduce_by_key(|a, b| a + b).filter(|(_, n)| *n == 2).keys();
    assert_eq!(keys.sum().wait().unwrap(), 4_999_950_000);
    let files = scratch_files(scratch.path());
    assert!(files.len() > 100);
    files.iter().step_by(50).for_each(|file| fs::write(file, b"short").unwrap());
    assert_eq!(keys.sum().wait().unwrap(), 4_999_950_000);
}

#[test]
fn a_sort_s_sample_fits_however_long_the_keys() {
    let (engine, _scratch) = small_engine();
    let texts = engine.range(0..1000, 200).map(|n| format!("{:04}", n * 7919 % 1000).repeat(1024));
    let starts = texts.sort().map(|text| text[..4].parse::<u64>().unwrap());
    assert!(starts.collect().wait().unwrap().into_iter().eq(0..1000));
}
