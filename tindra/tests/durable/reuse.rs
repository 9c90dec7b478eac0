//! What is found in the state folder, what is a miss, and what the status says of it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tindra::status::MissReason;
use tindra::{Accumulator, Action, Broadcast, Data, Dataset, Engine, ErrorKind, Files, Plans};

use crate::scene::{Place, reasons, reused, scene};
use crate::support::{kind, sorted};

/// Writes a file of one line, which is a partition of its own.
fn write_number(place: &Place, name: &str, number: u64) {
    place.write(&format!("in/{name}"), format!("{number:099}\n"));
}

fn scene_with(numbers: u64) -> (tempfile::TempDir, Place) {
    let (folder, place) = scene();
    (1..=numbers).for_each(|number| write_number(&place, &format!("f{number}"), number));
    (folder, place)
}

fn sum(engine: &Engine, (files, place, factor): (Files, Place, u64)) -> Action<u64> {
    let parse = move |line: String| {
        place.gate("parsed").pass();
        line.parse::<u64>().unwrap() * factor
    };
    engine.read_lines(files).map(parse).key_by(|n| n % 3).reduce_by_key(|a, b| a + b).values().sum()
}

/// Gives the sum, and how many lines were parsed for it.
fn run(engine: &Engine, place: &Place, files: Files, factor: u64) -> (u64, usize) {
    let before = place.gate("parsed").count();
    let sum = engine.durable(sum, (files, place.clone(), factor)).wait().unwrap();
    (sum, place.gate("parsed").count() - before)
}

fn plans() -> Plans {
    Plans::new().named("sum", sum)
}

#[test]
fn only_files_that_are_new_or_changed_are_read_again_whatever_the_threads() {
    let (_folder, place) = scene_with(5);
    let after = |threads, change: &dyn Fn()| {
        change();
        let builder = Engine::builder().threads(threads).state_dir(place.state(), plans());
        let engine = builder.build().unwrap();
        (run(&engine, &place, place.files(), 1), reasons(&engine))
    };
    let changed = vec![MissReason::InputChanged];
    assert_eq!(after(2, &|| ()), ((15, 5), vec![MissReason::FirstRun]));
    assert_eq!(after(2, &|| ()), ((15, 0), vec![]));
    assert_eq!(after(2, &|| write_number(&place, "a", 100)), ((115, 1), changed.clone()));
    assert_eq!(after(7, &|| write_number(&place, "f3", 13)), ((125, 1), changed.clone()));
    assert_eq!(after(1, &|| fs::remove_file(place.path("in/f1")).unwrap()), ((124, 0), changed));
}

#[test]
fn unfinished_work_is_not_called_changed_after_another_caller_has_used_the_plan() {
    fn count_if_open(engine: &Engine, (files, place): (Files, Place)) -> Action<u64> {
        let check = move |line| (place.gate("open").count() > 0).then_some(line).ok_or("shut");
        engine.read_lines(files).try_map(check).count()
    }
    let (_folder, place) = scene_with(2);
    let engine = place.engine(Plans::new().named("count", count_if_open));
    let [ours, theirs] = ["in/f1", "in/f2"].map(|name| Files::find(place.path(name)).unwrap());
    let count =
        |files: &Files| engine.durable(count_if_open, (files.clone(), place.clone())).wait();

    assert_eq!(kind(count(&ours)), ErrorKind::TaskFailed);
    place.gate("open").pass();
    assert_eq!((count(&theirs).unwrap(), reasons(&engine)), (1, vec![MissReason::InputChanged]));
    assert_eq!((count(&ours).unwrap(), reasons(&engine)), (1, vec![MissReason::NotStored]));
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen() {
    let (_folder, place) = scene_with(1);
    let (engine, path) = (place.engine(plans()), place.path("in/f1"));
    let time = std::time::SystemTime::UNIX_EPOCH;
    for number in 2..20 {
        write_number(&place, "f1", number);
        fs::File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
        assert_eq!(run(&engine, &place, place.files(), 1), (number, 1));
    }
}

#[test]
fn another_argument_or_option_is_a_miss_and_the_earlier_one_is_still_stored() {
    let (_folder, place) = scene_with(3);
    let engine = place.engine(plans());
    assert_eq!(run(&engine, &place, place.files(), 1), (6, 3));
    assert_eq!(run(&engine, &place, place.files(), 2), (12, 3));
    assert_eq!(reasons(&engine), [MissReason::ArgumentChanged]);
    assert_eq!(run(&engine, &place, place.files().skip_rows(1), 2), (0, 0));
    assert_eq!(run(&engine, &place, place.files(), 1), (6, 0));
    let said = engine.status().jobs().last().unwrap().reuse().to_string();
    assert!(said.ends_with("tasks were reused.") && !said.starts_with('0'), "{said}");
}

#[test]
fn another_version_is_a_miss() {
    let (_folder, place) = scene_with(2);
    for (version, parsed, why) in
        [(1, 2, Some(MissReason::FirstRun)), (1, 0, None), (2, 2, Some(MissReason::CodeChanged))]
    {
        let engine = place.engine(plans().version("sum", version));
        assert_eq!(run(&engine, &place, place.files(), 1), (3, parsed));
        assert_eq!(reasons(&engine), Vec::from_iter(why));
    }
}

/// The same name and version with another type stands for a deploy that forgot to raise the version.
fn typed<T: Data + From<u8>>(engine: &Engine, _: ()) -> Action<Vec<(u8, T)>> {
    engine.range(0..2, 1).map(|n| (n as u8, T::from(200))).repartition(1).collect()
}

fn first_cells<T: DeserializeOwned + Into<u64> + Send + 'static>(
    engine: &Engine,
    files: Files,
) -> Action<u64> {
    engine.read_csv::<T>(files).map(Into::into).sum()
}

#[test]
fn another_type_of_record_is_a_miss_under_the_same_version() {
    let (_folder, place) = scene();
    let engine = place.engine(Plans::new().named("plan", typed::<u32>).version("plan", 1));
    assert_eq!(engine.durable(typed::<u32>, ()).wait().unwrap(), [(0, 200), (1, 200)]);
    drop(engine);
    let engine = place.engine(Plans::new().named("plan", typed::<i32>).version("plan", 1));
    assert_eq!(engine.durable(typed::<i32>, ()).wait().unwrap(), [(0, 200), (1, 200)]);
    assert_eq!(reasons(&engine), [MissReason::RecordTypeChanged]);
}

#[test]
fn another_type_to_read_files_as_is_a_miss_under_the_same_version() {
    macro_rules! reading {
        ($place:ident, $column:ident) => {{
            #[derive(Deserialize)]
            struct Row {
                $column: u64,
            }
            impl From<Row> for u64 {
                fn from(row: Row) -> u64 {
                    row.$column
                }
            }
            let plans = Plans::new().named("plan", first_cells::<Row>).version("plan", 1);
            $place.engine(plans).durable(first_cells::<Row>, $place.files()).wait().unwrap()
        }};
    }
    let (_folder, place) = scene();
    place.write("in/a.csv", "net,gross\n1,2\n");
    assert_eq!((reading!(place, net), reading!(place, gross)), (1, 2));
}

#[test]
fn a_source_that_cannot_be_seen_into_is_read_again_unless_it_has_a_version() {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    fn fetch(engine: &Engine, version: Option<u8>) -> Action<u64> {
        let source = engine.from_fn(1, |_| Ok([NEXT.fetch_add(1, SeqCst)]));
        version.into_iter().fold(source, Dataset::version).repartition(2).sum()
    }
    let (_folder, place) = scene();
    let engine = place.engine(Plans::new().named("fetch", fetch));
    let fetched = |version| engine.durable(fetch, version).wait().unwrap();
    assert_eq!([None, None].map(fetched), [0, 1]);
    assert_eq!(reasons(&engine), [MissReason::UnknownInput]);
    assert_eq!([Some(1), Some(1), Some(2)].map(fetched), [2, 2, 3]);
}

#[test]
fn an_action_with_side_effects_runs_again_on_stored_shuffles() {
    fn visit(engine: &Engine, place: Place) -> Action<()> {
        engine.range(0..4, 2).repartition(2).for_each(move |_| _ = place.gate("visits").pass())
    }
    let (_folder, place) = scene();
    let engine = place.engine(Plans::new().named("visit", visit));
    (0..2).for_each(|_| engine.durable(visit, place.clone()).wait().unwrap());
    assert_eq!((place.gate("visits").count(), reused(&engine)), (8, 2));
    assert_eq!(reasons(&engine), [MissReason::SideEffects]);
}

#[test]
fn accumulators_are_replayed_through_skipped_stages_and_caches() {
    fn count(engine: &Engine, (files, seen): (Files, Accumulator<u64>)) -> Action<u64> {
        let lines = engine.read_lines(files).accumulate(&seen, |_| 1).cache();
        let both = lines.clone().distinct().union(lines.repartition(2));
        both.accumulate(&seen, |_| 100).repartition(2).count()
    }
    let (_folder, place) = scene_with(3);
    for (added, lines) in [(None, 3), (None, 3), (Some("a"), 4)] {
        added.inspect(|name| write_number(&place, name, 9));
        let engine = place.engine(Plans::new().named("count", count));
        let seen = engine.accumulator();
        let records = engine.durable(count, (place.files(), seen.clone())).wait().unwrap();
        assert_eq!((records, seen.value()), (2 * lines, 201 * lines));
    }
}

#[test]
fn values_in_an_argument_count_by_their_content() {
    #[derive(Serialize, Deserialize)]
    struct Parts(Broadcast<u64>, HashMap<u64, u64>, Files);
    fn add(engine: &Engine, Parts(shared, table, upload): Parts) -> Action<u64> {
        let lengths = engine.read_lines(upload).map(move |line| line.len() as u64 + *shared);
        lengths.union(engine.parallelize(sorted(table.into_values()), 1)).sum()
    }
    let (_folder, place) = scene();
    let run = |shared, scale, upload: &'static str| {
        let engine = place.engine(Plans::new().named("add", add));
        let table = (0..20).map(|n| (n, n * scale)).collect();
        let parts = Parts(engine.broadcast(shared), table, Files::from_bytes("text", upload));
        (engine.durable(add, parts).wait().unwrap(), reasons(&engine).is_empty())
    };
    assert_eq!([run(1, 1, "a"), run(1, 1, "a")], [(192, false), (192, true)]);
    assert_eq!([run(2, 1, "a").0, run(1, 2, "a").0, run(1, 1, "ab").0], [193, 382, 193]);
}

#[test]
fn a_plan_that_looks_at_the_listing_depends_on_all_of_it() {
    fn scaled(engine: &Engine, files: Files) -> Action<u64> {
        let count = files.names().len() as u64;
        engine.read_lines(files).map(move |_| count).sum()
    }
    let (_folder, place) = scene_with(2);
    let engine = place.engine(Plans::new().named("scaled", scaled));
    assert_eq!(engine.durable(scaled, place.files()).wait().unwrap(), 4);
    write_number(&place, "z", 0);
    assert_eq!(engine.durable(scaled, place.files()).wait().unwrap(), 9);
}

#[test]
fn a_call_that_cannot_be_durable_says_why() {
    fn count(_: &Engine, numbers: Dataset<u64>) -> Action<u64> {
        numbers.count()
    }
    let (_folder, place) = scene_with(1);
    let refusal = |action: Action<u64>| action.wait().unwrap_err().message().to_owned();
    let argument = || (place.files(), place.clone(), 1);
    let plain = Engine::builder().plans(plans()).build().unwrap();
    assert!(refusal(plain.durable(sum, argument())).contains("`EngineBuilder::state_dir`"));
    let engine = place.engine(Plans::new().named("count", count));
    assert!(refusal(engine.durable(sum, argument())).contains("`Plans::named`"));
    assert!(refusal(engine.durable(count, engine.range(0..2, 1).boxed())).contains("be known"));
    for plans in [plans().named("sum", count), plans().version("summ", 1)] {
        let built = Engine::builder().state_dir(place.path("other"), plans).build();
        assert_eq!(kind(built), ErrorKind::Invalid);
    }
}

#[test]
fn equal_partitions_each_have_their_own_side_effects_and_calls() {
    fn visit(engine: &Engine, place: Place) -> Action<()> {
        // Each task outlasts the pause between the folder's commits.
        let slowly = |n| (std::thread::sleep(Duration::from_millis(20)), n).1;
        let (sevens, caller) = (engine.parallelize([7; 8], 8).map(slowly), place.clone());
        let answers = sevens.clone().map_async(engine.limit(), move |n| async move {
            caller.gate("calls").pass();
            n
        });
        sevens.union(answers).for_each(move |_| _ = place.gate("visits").pass())
    }
    let (_folder, place) = scene();
    place.engine(Plans::new().named("visit", visit)).durable(visit, place.clone()).wait().unwrap();
    assert_eq!((place.gate("visits").count(), place.gate("calls").count()), (16, 8));
}

#[test]
fn each_call_on_one_unknown_source_reads_it_anew() {
    fn source(engine: &Engine, place: Place) -> Dataset<usize> {
        engine.from_fn(1, move |_| Ok([place.gate("reads").pass()])).boxed()
    }
    fn total(_: &Engine, numbers: Dataset<usize>) -> Action<usize> {
        numbers.repartition(2).sum()
    }
    let (_folder, place) = scene();
    let engine = place.engine(Plans::new().named("source", source).named("total", total));
    let numbers = engine.durable(source, place.clone());
    assert_eq!([(); 3].map(|()| engine.durable(total, numbers.clone()).wait().unwrap()), [0, 1, 2]);
}

#[test]
fn reading_a_cache_adds_nothing_to_an_accumulator_that_has_been_taken() {
    fn load(engine: &Engine, seen: Accumulator<u64>) -> Dataset<u64> {
        engine.range(0..6, 2).accumulate(&seen, |_| 1).cache()
    }
    fn scaled(_: &Engine, (numbers, factor): (Dataset<u64>, u64)) -> Action<u64> {
        numbers.map(move |n| n * factor).sum()
    }
    let (_folder, place) = scene();
    for factors in [[1, 2], [1, 2], [2, 3], [4, 1]] {
        let engine = place.engine(Plans::new().named("load", load).named("scaled", scaled));
        let seen = engine.accumulator();
        let numbers = engine.durable(load, seen.clone());
        let round = |factor| {
            assert_eq!(
                engine.durable(scaled, (numbers.clone(), factor)).wait().unwrap(),
                15 * factor
            );
            seen.take()
        };
        assert_eq!(factors.map(round), [6, 0], "{factors:?}");
    }
}

#[test]
fn the_order_of_a_hash_table_in_the_argument_mixes_nothing_up() {
    fn each(engine: &Engine, (files, factors): (Files, HashSet<u64>)) -> Action<Vec<u64>> {
        let scaled = |factor| engine.read_lines(files.clone()).map(move |_| factor);
        engine.union(factors.into_iter().map(scaled)).collect()
    }
    fn named(engine: &Engine, _: HashMap<String, Accumulator<u64>>) -> Action<u64> {
        engine.range(0..1, 1).count()
    }
    let (_folder, place) = scene();
    let engine = place.engine(Plans::new().named("each", each).named("named", named));
    for files in 1..8 {
        write_number(&place, &files.to_string(), 0);
        let factors = engine.durable(each, (place.files(), (0..3).collect())).wait().unwrap();
        assert_eq!((factors.len(), factors.iter().sum()), (3 * files, 3 * files as u64));
        assert!(factors.chunks(files).all(|chunk| chunk.iter().all(|it| *it == chunk[0])));
    }
    let refused = engine.durable(named, [("errors".into(), engine.accumulator())].into()).wait();
    assert!(refused.unwrap_err().message().contains("`BTreeMap`"));
}
