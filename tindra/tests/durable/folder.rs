//! The state folder itself: who may have it, how large it grows, and what damage costs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, io, thread};

use tindra::durable::StateDir;
use tindra::status::MissReason;
use tindra::{Action, Engine, ErrorKind, Files, Plans};

use crate::scene::{Place, engine_on, files_below, reasons, scene, state};
use crate::support::kind;

const MIB: u64 = 1 << 20;

/// 100 KB that do not compress.
fn noise() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..100_000).map(|_| random.alphanumeric()).collect()
}

/// Shuffles about 400 KB in two map outputs, and gives the bytes and this `number`.
fn bulky(engine: &Engine, (place, number): (Place, u64)) -> Action<u64> {
    let text = move |n: u64| {
        place.gate(&format!("made {number}")).pass();
        (n, noise())
    };
    let groups = engine.range(0..4, 2).map(text).group_by_key();
    groups.map(|(_, texts)| texts[0].len() as u64).sum().map(move |sum| sum + number)
}

/// The same shuffle, read by an action that is never skipped.
fn visit(engine: &Engine, _: ()) -> Action<()> {
    let texts = engine.range(0..4, 2).map(|n| (n, noise())).group_by_key();
    texts.for_each(|(_, texts)| assert_eq!(texts, [noise()]))
}

fn echo(engine: &Engine, files: Files) -> Action<Vec<String>> {
    engine.read_lines(files).collect()
}

fn plans() -> Plans {
    Plans::new().named("bulky", bulky).named("visit", visit).queued("echo", echo)
}

fn refusal(state: StateDir) -> String {
    let error = Engine::builder().state_dir(state, plans()).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    error.message().into()
}

fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    files_below(folder).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn block_files(place: &Place) -> Vec<PathBuf> {
    let mut files = files_below(&place.path("state/blocks"));
    files.retain(|path| !path.to_string_lossy().contains("index.sqlite"));
    files
}

fn enqueue_echo(engine: &Engine, key: &str, bytes: usize) -> Result<usize, tindra::Error> {
    let ticket = engine.enqueue(key, echo, Files::from_bytes("text", "y".repeat(bytes))).wait()?;
    Ok(ticket.result().wait()?[0].len())
}

#[test]
fn a_second_engine_is_refused_or_waits_if_asked() {
    let (_folder, place) = scene();
    let first = place.engine(plans());
    assert!(refusal(place.state()).contains("`StateDir::lock_wait`"));
    assert!(refusal(place.state().lock_wait(Duration::from_millis(1))).contains("in use"));
    let patient = place.state().lock_wait(Duration::from_secs(120));
    let second = thread::spawn(|| engine_on(patient, plans()));
    assert_eq!(enqueue_echo(&first, "key", 3).unwrap(), 3);
    assert!(!second.is_finished());
    first.shutdown(Duration::ZERO).wait();
    let ticket = second.join().unwrap().ticket::<Vec<String>>("key").result().wait();
    assert_eq!(ticket.unwrap(), ["yyy"]);
}

#[cfg(unix)]
#[test]
fn it_is_private_to_its_user() {
    use std::os::unix::fs::PermissionsExt;

    let (_folder, place) = scene();
    fs::create_dir(place.path("state")).unwrap();
    let engine = place.engine(plans());
    enqueue_echo(&engine, "key", 100_000).unwrap();
    for path in files_below(&place.path("state")).into_iter().chain([place.path("state")]) {
        let mode = path.metadata().map_or(0, |it| it.permissions().mode());
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_newer_format_or_a_folder_of_other_things_is_refused_untouched() {
    let (_folder, place) = scene();
    enqueue_echo(&place.engine(plans()), "key", 3).unwrap();
    place.write("state/FORMAT", "tindra state folder, format 2\n");
    place.write("in/notes.txt", "mine");
    let before = contents(&place.path(""));
    assert!(refusal(place.state()).contains("has format 2"));
    assert!(refusal(place.path("in").into()).contains("notes.txt"));
    assert!(refusal(place.path("in/notes.txt").into()).contains("is a file"));
    assert!(contents(&place.path("")) == before);
}

#[test]
fn blocks_are_evicted_to_keep_the_limit_and_results_never() {
    let (_folder, place) = scene();
    let start = || engine_on(place.state().size_limit(3 * MIB), plans());
    let engine = start();
    enqueue_echo(&engine, "first", 500_000).unwrap();
    for number in 0..20 {
        assert_eq!(
            engine.durable(bulky, (place.clone(), number)).wait().unwrap(),
            400_000 + number
        );
    }
    let mut outcomes = (0..20).map(|key| enqueue_echo(&engine, &key.to_string(), 500_000));
    assert_eq!(kind(outcomes.find(Result::is_err).unwrap()), ErrorKind::Overloaded);
    drop(engine);
    let size: usize = contents(&place.path("state")).iter().map(|(_, bytes)| bytes.len()).sum();
    assert!(size as u64 <= 3 * MIB + MIB / 4, "{size}");
    assert_eq!(start().ticket::<Vec<String>>("first").result().wait().unwrap()[0].len(), 500_000);
}

#[test]
fn blocks_that_are_damaged_or_missing_are_computed_again() {
    let harms: [fn(&Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::File::options().write(true).open(path).unwrap().set_len(50_000).unwrap(),
        |path| {
            let mut bytes = fs::read(path).unwrap();
            bytes[50_000] ^= 1;
            fs::write(path, bytes).unwrap();
        },
    ];
    let (_folder, place) = scene();
    place.engine(plans()).durable(visit, ()).wait().unwrap();
    for harm in harms {
        harm(&block_files(&place)[0]);
        let engine = place.engine(plans());
        engine.durable(visit, ()).wait().unwrap();
        assert_eq!(reasons(&engine), [MissReason::SideEffects, MissReason::Damaged]);
        engine.durable(visit, ()).wait().unwrap();
        assert_eq!(
            (reasons(&engine), block_files(&place).len()),
            (vec![MissReason::SideEffects], 2)
        );
    }
}

#[test]
fn a_result_that_is_damaged_is_computed_again_from_the_stages_before_it() {
    fn texts(engine: &Engine, _: ()) -> Action<Vec<String>> {
        engine.range(0..4, 2).repartition(2).map(|_| noise()).collect()
    }
    let (_folder, place) = scene();
    let run =
        || place.engine(Plans::new().named("texts", texts)).durable(texts, ()).wait().unwrap();
    let first = run();
    fs::write(&block_files(&place)[0], "").unwrap();
    assert!(run() == first);
}

#[test]
fn a_lost_or_damaged_index_costs_the_blocks_and_no_result() {
    let (_folder, place) = scene();
    enqueue_echo(&place.engine(plans()), "key", 3).unwrap();
    let harms: [fn(&Place); 2] = [
        |place| place.write("state/blocks/index.sqlite", "no database ".repeat(999)),
        |place| fs::remove_dir_all(place.path("state/blocks")).unwrap(),
    ];
    for harm in harms {
        place.engine(plans()).durable(visit, ()).wait().unwrap();
        harm(&place);
        let engine = place.engine(plans());
        engine.durable(visit, ()).wait().unwrap();
        assert_eq!(engine.ticket::<Vec<String>>("key").result().wait().unwrap(), ["yyy"]);
        assert_eq!(block_files(&place).len(), 2);
    }
}

#[test]
fn a_full_disk_fails_the_job_and_loses_nothing_stored() {
    let (_folder, place) = scene();
    let is_full = Arc::new(AtomicBool::new(false));
    let disk = Arc::clone(&is_full);
    let write = move |_: &[PathBuf]| match disk.load(SeqCst) {
        true => Err(io::ErrorKind::StorageFull.into()),
        false => Ok(()),
    };
    let engine = engine_on(place.state().before_each_write(write), plans());
    let run = |number| engine.durable(bulky, (place.clone(), number)).wait();
    run(1).unwrap();
    enqueue_echo(&engine, "before", 3).unwrap();
    is_full.store(true, SeqCst);
    let error = run(2).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.message().contains("make room"), "{error}");
    assert_eq!(kind(enqueue_echo(&engine, "during", 3)), ErrorKind::Io);
    assert_eq!((run(1).unwrap(), place.gate("made 1").count()), (400_001, 4));
    assert_eq!(engine.ticket::<Vec<String>>("before").result().wait().unwrap(), ["yyy"]);
    is_full.store(false, SeqCst);
    assert_eq!((run(2).unwrap(), enqueue_echo(&engine, "during", 4).unwrap()), (400_002, 4));
}

#[test]
fn an_upload_whose_job_cannot_be_entered_is_not_left_behind() {
    for failing in 1.. {
        let (_folder, place) = scene();
        let (asked, writes) = (place.gate("asked"), AtomicUsize::new(0));
        let write = move |_: &[PathBuf]| {
            let fails = asked.count() == 1 && writes.fetch_add(1, SeqCst) + 1 == failing;
            if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
        };
        let engine = engine_on(place.state().before_each_write(write), plans());
        // Answered after the writes that the queue makes as it starts.
        state(&engine, "key");
        place.gate("asked").pass();
        let upload = Files::from_bytes("text", noise());
        let Err(error) = engine.enqueue("key", echo, upload).wait() else {
            // The file, its name and its entry have each failed once.
            return assert!(failing > 3);
        };
        assert_eq!((error.kind(), files_below(&place.path("state/jobs"))), (ErrorKind::Io, vec![]));
    }
}

#[test]
fn a_queued_job_that_met_a_full_disk_goes_on_when_it_is_enqueued_again() {
    /// As one that returns an `anyhow::Error` does, it hides which error it had.
    async fn fill(engine: Engine, place: Place) -> Result<u64, String> {
        place.gate("full").pass();
        let outcome = engine.durable(bulky, (place.clone(), 0)).await;
        place.gate("full").pass();
        outcome.map_err(|error| error.to_string())
    }
    let (_folder, place) = scene();
    let disk = place.gate("full");
    let write = move |_: &[PathBuf]| match disk.count() {
        1 => Err(io::ErrorKind::StorageFull.into()),
        _ => Ok(()),
    };
    let engine = engine_on(place.state().before_each_write(write), plans().queued("fill", fill));
    let run = || engine.enqueue("key", fill, place.clone()).wait().unwrap().result().wait();
    assert!(run().unwrap_err().message().contains("make room"));
    assert_eq!(run().unwrap(), 400_000);
}

#[test]
fn a_block_that_was_dear_to_compute_outlasts_newer_ones_that_were_cheap() {
    fn dear(engine: &Engine, place: Place) -> Action<Vec<String>> {
        let make = move |_| {
            place.gate("dear").pass();
            thread::sleep(Duration::from_secs(1));
            noise()
        };
        engine.range(0..1, 1).map(make).collect()
    }
    fn cheap(engine: &Engine, _: u64) -> Action<Vec<String>> {
        engine.range(0..3, 1).map(|_| noise()).collect()
    }
    let (_folder, place) = scene();
    let plans = Plans::new().named("dear", dear).named("cheap", cheap);
    let engine = engine_on(place.state().size_limit(MIB), plans);
    engine.durable(dear, place.clone()).wait().unwrap();
    (0..12).for_each(|number| drop(engine.durable(cheap, number).wait().unwrap()));
    engine.durable(dear, place.clone()).wait().unwrap();
    assert_eq!(place.gate("dear").count(), 1);
}
