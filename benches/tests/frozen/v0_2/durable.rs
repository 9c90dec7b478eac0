//! Durable calls: what is reused, why the rest is not, and the state folder's settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{fs, io, thread};

use tindra::durable::StateDir;
use tindra::status::{MissReason, Reuse};
use tindra::{Action, Dataset, Engine, ErrorKind, Plans};

use super::support::{Outcome, PATIENCE, builder, kind, numbers};

fn sum_to(engine: &Engine, end: u64) -> Action<u64> {
    numbers(engine, 0..end).sum()
}

fn open(folder: impl Into<StateDir>, plans: Plans) -> Engine {
    builder().state_dir(folder, plans).build().unwrap()
}

fn last_reuse(engine: &Engine) -> Reuse {
    engine.status().jobs().last().unwrap().reuse()
}

fn last_reasons(engine: &Engine) -> Vec<(MissReason, u64)> {
    last_reuse(engine).reasons().collect()
}

#[test]
fn the_same_call_is_loaded_and_another_is_computed() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), Plans::new().named("sum", sum_to));
    let first: Action<u64> = engine.durable(sum_to, 4);
    assert_eq!(first.wait()?, 6);
    assert_eq!(last_reasons(&engine), [(MissReason::FirstRun, 2)]);

    assert_eq!(engine.durable(sum_to, 4).wait()?, 6);
    let reuse = last_reuse(&engine);
    let counts: (u64, u64) = (reuse.reused(), reuse.computed());
    assert!(counts == (2, 0) && !reuse.to_string().is_empty());
    let job = engine.status().jobs().last().unwrap().info().id();
    assert_eq!(engine.job_details(job).unwrap().stages()[0].reuse(), reuse);

    assert_eq!(engine.durable(sum_to, 5).wait()?, 10);
    assert_eq!(last_reasons(&engine), [(MissReason::ArgumentChanged, 2)]);
    assert_eq!(sum_to(&engine, 4).wait()?, 6);
    assert_eq!(last_reuse(&engine), Reuse::default());
    Ok(())
}

#[test]
fn work_outlives_its_engine_until_the_plans_version_changes() -> Outcome {
    let folder = tempfile::tempdir()?;
    let reasons = |version: u64| {
        let engine = open(folder.path(), Plans::new().named(String::from("sum"), sum_to).version("sum", version));
        assert_eq!(engine.durable(sum_to, 4).wait().unwrap(), 6);
        last_reasons(&engine)
    };
    assert_eq!(reasons(1), [(MissReason::FirstRun, 2)]);
    assert_eq!(reasons(1), []);
    assert_eq!(reasons(2), [(MissReason::CodeChanged, 2)]);
    Ok(())
}

#[test]
fn a_source_is_reused_only_if_it_has_a_version() -> Outcome {
    static READS: AtomicU64 = AtomicU64::new(0);

    fn rates(engine: &Engine, day: Option<String>) -> Action<u64> {
        let rates: Dataset<u64> = engine.from_fn(1, |_| Ok([READS.fetch_add(1, SeqCst)])).boxed();
        day.into_iter().fold(rates, Dataset::version).sum()
    }

    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), Plans::new().named("rates", rates));
    let read = |day: Option<&str>| engine.durable(rates, day.map(String::from)).wait().unwrap();
    assert_eq!([read(None), read(None)], [0, 1]);
    assert_eq!(last_reasons(&engine), [(MissReason::UnknownInput, 1)]);
    assert_eq!([read(Some("monday")), read(Some("monday"))], [2, 2]);
    Ok(())
}

#[test]
fn a_plan_must_have_a_name_to_be_durable() -> Outcome {
    let folder = tempfile::tempdir()?;
    let engine = open(folder.path(), Plans::new().with(sum_to));
    assert_eq!(kind(engine.durable(sum_to, 4).wait()), ErrorKind::Invalid);
    Ok(())
}

#[test]
fn one_engine_has_a_folder_at_a_time() -> Outcome {
    let folder = tempfile::tempdir()?;
    let first = open(folder.path(), Plans::new());
    assert_eq!(kind(builder().state_dir(folder.path(), Plans::new()).build()), ErrorKind::Io);
    let patient: StateDir = StateDir::new(&folder).lock_wait(PATIENCE);
    let second = thread::spawn(|| open(patient, Plans::new()));
    drop(first);
    assert!(second.join().unwrap().status().durable().is_some());
    Ok(())
}

#[test]
fn a_folder_that_holds_other_things_is_refused() -> Outcome {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("diary"), "mine")?;
    assert_eq!(kind(builder().state_dir(folder.path(), Plans::new()).build()), ErrorKind::Io);
    Ok(())
}

#[test]
fn a_folder_has_settings_and_a_hook_for_tests() -> Outcome {
    let _: [StateDir; 4] = ["a".into(), String::from("a").into(), Path::new("a").into(), PathBuf::from("a").into()];
    let (folder, writes) = (tempfile::tempdir()?, Arc::new(AtomicU64::new(0)));
    let counter = writes.clone();
    let count = move |_: &[PathBuf]| -> io::Result<()> {
        counter.fetch_add(1, SeqCst);
        Ok(())
    };
    let state: StateDir = StateDir::new(folder.path().join("state"))
        .size_limit(1_u64 << 30)
        .keep_for(PATIENCE)
        .max_running_jobs(3_usize)
        .max_deaths(2_u32)
        .one_run()
        .before_each_write(count);
    let engine = open(state, Plans::new().named("sum", sum_to));
    assert_eq!(engine.durable(sum_to, 4).wait()?, 6);
    let status = engine.status();
    assert_eq!(status.durable().map(|it| (it.size_limit(), it.max_running_jobs())), Some((1 << 30, 3)));
    drop(engine);
    assert!(writes.load(SeqCst) > 0);
    Ok(())
}

#[test]
fn reasons_keep_their_names() {
    let names: [(MissReason, &'static str); 9] = [
        (MissReason::FirstRun, "first_run"),
        (MissReason::CodeChanged, "code_changed"),
        (MissReason::ArgumentChanged, "argument_changed"),
        (MissReason::RecordTypeChanged, "record_type_changed"),
        (MissReason::InputChanged, "input_changed"),
        (MissReason::UnknownInput, "unknown_input"),
        (MissReason::SideEffects, "side_effects"),
        (MissReason::NotStored, "not_stored"),
        (MissReason::Damaged, "damaged"),
    ];
    assert_eq!(names.map(|(reason, _)| (reason, MissReason::as_str(reason))), names);
}
