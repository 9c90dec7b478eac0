//! What makes plans easy: inline ones, errors, and actions on their datasets from the driver.

use std::fs;
use std::num::ParseIntError;
use std::sync::LazyLock;

use tindra::files::CsvStyle;
use tindra::{Action, Dataset, Engine, ErrorKind, Plans, plan};

use crate::support::{Gate, kind, sorted};

fn cluster(plans: Plans) -> Engine {
    Engine::builder().in_process_cluster(2, plans).build().unwrap()
}

fn up_to(engine: &Engine, end: String) -> Result<Dataset<u64>, ParseIntError> {
    Ok(engine.range(0..end.parse()?, 3).boxed())
}

fn fickle(engine: &Engine, (): ()) -> Result<Action<u64>, &'static str> {
    static CALLS: LazyLock<Gate> = LazyLock::new(Gate::default);
    (CALLS.pass() == 0).then(|| engine.range(0..1, 1).count()).ok_or("no such setting here")
}

#[test]
fn a_plan_may_return_a_result_whose_dataset_goes_on_to_other_plans() {
    let engine = cluster(Plans::new().with(up_to).with(fickle));
    assert!(engine.plan(up_to, "ten".into()).is_err());
    let numbers = engine.plan(up_to, "10".into()).unwrap();
    assert_eq!(
        plan!(|engine, numbers: Dataset<u64>| numbers.map(|n| n * 2).sum()).wait().unwrap(),
        90
    );
    let error = engine.plan(fickle, ()).unwrap().wait().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Invalid && error.message().contains("no such setting"),
        "{error}"
    );
}

#[test]
fn threads_that_are_given_the_plans_refuse_one_that_is_not_among_them() {
    fn outer(engine: &Engine, (): ()) -> Result<Dataset<u64>, ParseIntError> {
        engine.plan(up_to, "3".into())
    }
    let engine = Engine::builder().plans(Plans::new().with(outer)).build().unwrap();
    let error = engine.plan(up_to, "3".into()).unwrap().count().wait().unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.message().contains("up_to"), "{error}");
    assert_eq!(engine.plan(outer, ()).unwrap().count().wait().unwrap(), 3);
    assert_eq!(plan!(|engine| engine.range(0..3, 1).count()).wait().unwrap(), 3);
}

#[test]
fn a_plans_dataset_or_its_checkpoint_can_be_the_small_side_of_a_broadcast_join() {
    let engine = cluster(Plans::new());
    let planned = plan!(|engine| engine.range(0..3, 2).key_by(|n| n * 2).boxed());
    for small in [planned.clone(), planned.checkpoint().wait().unwrap()] {
        let joined = plan!(|engine, small: Dataset<(u64, u64)>| {
            engine.range(0..4, 2).key_by(|n| *n).broadcast_join(small).boxed()
        });
        assert_eq!(joined.collect().wait().unwrap(), [(0, (0, 0)), (2, (2, 1))]);
    }
}

#[test]
fn inline_plans_on_one_line_are_told_apart() {
    let engine = cluster(Plans::new());
    macro_rules! sums {
        ($engine:ident, $($factor:literal),*) => {
            [$(plan!(|$engine| $engine.range(0..4, 2).map(|n| n * $factor).sum())),*]
        };
    }
    assert_eq!(sums!(engine, 1, 10).map(|sum| sum.wait().unwrap()), [6, 60]);
}

#[test]
fn take_on_a_plans_dataset_computes_no_more_than_it_needs() {
    let engine = cluster(Plans::new());
    let endless = plan!(|engine| engine.range(0..u64::MAX, 4).boxed());
    assert_eq!(
        (endless.take(2).wait().unwrap(), endless.take(3).wait().unwrap()),
        (vec![0, 1], vec![0, 1, 2])
    );
    assert_eq!(endless.first().wait().unwrap(), Some(0));
}

#[test]
fn actions_that_need_no_closure_give_the_same_on_a_plans_dataset_and_its_checkpoint_as_on_threads()
{
    let answers = |engine: Engine, is_checkpointed: bool| {
        let mut numbers = plan!(|engine| engine.range(0..1000, 3).map(|n| n * n % 101).boxed());
        let mut pairs = plan!(|engine, numbers: Dataset<u64>| numbers.key_by(|n| n % 3).boxed());
        if is_checkpointed {
            (numbers, pairs) = (numbers.checkpoint().wait()?, pairs.checkpoint().wait()?);
        }
        let scratch = tempfile::tempdir()?;
        let folder = |name| scratch.path().join(name);
        let written = [
            numbers.write_lines(folder("lines")).wait()?,
            pairs.write_csv(folder("csv"), CsvStyle::new().header(["key", "n"])).wait()?,
            pairs.in_folders(["key"]).write_json_lines(folder("json")).wait()?,
        ];
        let parts = ["lines/part-00002.txt", "csv/part-00001.csv", "json/key=1/part-00000.jsonl"];
        let parts = parts.map(|part| fs::read_to_string(folder(part)).unwrap());
        let plain = (
            numbers.count().wait()?,
            numbers.collect().wait()?,
            numbers.take(400).wait()?,
            numbers.first().wait()?,
        );
        let ordered = (
            numbers.sum().wait()?,
            numbers.min().wait()?,
            numbers.max().wait()?,
            numbers.top(3).wait()?,
        );
        let distinct = (numbers.count_distinct().wait()?, numbers.approx_count_distinct().wait()?);
        let quantiles = (numbers.quantiles([0.3]).wait()?, numbers.approx_quantiles([0.3]).wait()?);
        let stats = (numbers.mean().wait()?, numbers.stats().wait()?.map(|stats| stats.sum()));
        let keyed = (sorted(pairs.count_by_key().wait()?), pairs.lookup(2).wait()?);
        let sampled = numbers.take_sample(5, 1).wait()?;
        anyhow::Ok((written, parts, plain, ordered, distinct, quantiles, stats, keyed, sampled))
    };
    let expected = answers(Engine::new().unwrap(), false).unwrap();
    assert_eq!(answers(cluster(Plans::new()), false).unwrap(), expected);
    assert_eq!(answers(cluster(Plans::new()), true).unwrap(), expected);
}

#[test]
fn an_action_on_the_driver_keeps_to_the_budget_and_a_failed_one_writes_nothing() {
    let engine = cluster(Plans::new());
    let numbers = plan!(|engine| engine.range(0..200_000, 4).boxed());
    assert_eq!(numbers.sum().memory_limit(1 << 20).wait().unwrap(), (0..200_000).sum::<u64>());
    assert_eq!(kind(numbers.count_distinct().memory_limit(1 << 20).wait()), ErrorKind::OutOfMemory);

    let ragged = plan!(|engine| engine.range(1..3, 2).map(|n| vec![vec![n]; n as usize]).boxed());
    let scratch = tempfile::tempdir().unwrap();
    let style = CsvStyle::new().header(["only"]);
    assert!(ragged.write_csv(scratch.path().join("out"), style).wait().is_err());
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}
