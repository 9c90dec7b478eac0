use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

use serde::{Deserialize, Serialize};
use tindra::files::{CsvStyle, Output, Row};
use tindra::{Action, Engine, Error, ErrorKind, Files};

use crate::{ENGINE, as_csv, joined, names};

fn write(output: impl Into<Output>, line: &str) -> Result<u64, Error> {
    ENGINE.parallelize(vec![line.to_owned()], 1).write_lines(output).wait()
}

/// An engine of its own, since dropping it is the way to wait for all of a job's clean-up.
fn own_engine() -> Engine {
    Engine::builder().threads(2).build().unwrap()
}

/// Writes `0..4` in two partitions, calling `visit` before each number.
fn write_numbers(
    engine: &Engine,
    output: impl Into<Output>,
    visit: impl Fn(u64) + Send + Sync + 'static,
) -> Action<u64> {
    let numbers = engine.parallelize(vec![0, 1, 2, 3], 2).map(move |number| {
        visit(number);
        number
    });
    numbers.write_lines(output)
}

#[test]
fn parts_in_name_order_hold_the_records_in_order() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("new/out");
    let action = write_numbers(&ENGINE, &out, |_| {});
    assert_eq!(names(root.path()), [""; 0]);
    assert_eq!(action.wait().unwrap(), 4);
    assert_eq!(names(&out), ["part-00000.txt", "part-00001.txt"]);
    assert_eq!(joined(&out), "0\n1\n2\n3\n");
    assert_eq!(names(&root.path().join("new")), ["out"]);
}

#[test]
fn csv_and_json_lines_read_back() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Note {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        size: Option<f64>,
    }
    let note = |index: u32| Note {
        text: [" a, \"b\"\r\n", "", "é"][index as usize].into(),
        size: [Some(0.1), None, Some(-1e21)][index as usize],
    };
    let root = tempfile::tempdir().unwrap();
    let notes = || ENGINE.parallelize(vec![0, 1, 2], 5).map(note);
    notes().write_csv(root.path().join("a"), CsvStyle::new()).wait().unwrap();
    notes().write_json_lines(root.path().join("b")).wait().unwrap();
    let read = ENGINE
        .read_table::<Note>(Files::find(root.path()).unwrap())
        .map(|note| (note.text, note.size));
    let expected = [0, 1, 2, 0, 1, 2].map(note).map(|note| (note.text, note.size));
    assert_eq!(read.collect().wait().unwrap(), expected);
}

#[test]
fn formulas_stay_text_and_numbers_stay_numbers() {
    let cells = ["=1+1", "@a", "+a", "-1-1", " =a", "\ta", "-inf", "-1.5", "+2e3", "a=b"];
    let text = as_csv(CsvStyle::new().header(["=h"]).spreadsheet_safe(), cells).unwrap();
    assert_eq!(text, "'=h\n'=1+1\n'@a\n'+a\n'-1-1\n\"' =a\"\n\"'\ta\"\n'-inf\n-1.5\n+2e3\na=b\n");
    assert_eq!(as_csv(CsvStyle::new(), ["=1+1"]).unwrap(), "=1+1\n");
}

#[test]
fn cells_of_maps_go_under_their_own_column() {
    let rows = [[("a", "1"), ("b", "2")], [("b", "4"), ("a", "3")]].map(Row::from_iter);
    assert_eq!(as_csv(CsvStyle::new(), rows).unwrap(), "a,b\n1,2\n3,4\n");
    let unlike = [HashMap::from([("a", 1)]), HashMap::from([("b", 2)])];
    assert!(as_csv(CsvStyle::new(), unlike).unwrap_err().contains("lacks the column \"a\""));
}

#[test]
fn a_header_of_a_records_own_names_sets_the_order_and_a_map_allows_no_other() {
    let (record, style) =
        (HashMap::from([("a", 1), ("b", 2)]), |names| CsvStyle::new().header(names));
    assert_eq!(as_csv(style(["a", "b"]), [&record]).unwrap(), "a,b\n1,2\n");
    assert_eq!(as_csv(style(["b", "a"]), [&record]).unwrap(), "b,a\n2,1\n");
    assert!(as_csv(style(["a", "c"]), [&record]).unwrap_err().contains("lacks the column \"c\""));
}

#[test]
fn a_users_file_that_is_named_like_a_part_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("part-list.csv"), "bolts").unwrap();
    let refusal = write(Output::new(folder.path()).overwrite(), "new").unwrap_err();
    assert_eq!((refusal.kind(), &*joined(folder.path())), (ErrorKind::OutputExists, "bolts"));
}

#[test]
fn output_appears_exactly_when_a_job_that_races_its_cancel_succeeds() {
    let (folder, engine) = (tempfile::tempdir().unwrap(), own_engine());
    for round in 0..30 {
        let out = folder.path().join(round.to_string());
        let job = engine.range(0..40, 40).write_lines(&out).submit().unwrap();
        while job.progress().tasks_done() < 40 && !job.is_finished() {
            std::thread::yield_now();
        }
        job.cancel();
        assert_eq!(job.wait().is_ok(), out.exists());
    }
}

#[test]
fn nested_tuples_spread_and_what_would_shift_columns_is_refused() {
    assert_eq!(as_csv(CsvStyle::new(), [("k", (1, 2.5))]).unwrap(), "k,1,2.5\n");
    assert!(as_csv(CsvStyle::new(), [("k", vec![1])]).unwrap_err().contains("JSON Lines"));
    assert!(as_csv(CsvStyle::new().header(["a"]), [(1, 2)]).unwrap_err().contains("2 cells"));
}

#[test]
fn existing_output_is_refused_before_any_writing_and_replaced_on_request() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    fs::create_dir(&out).unwrap();
    write_numbers(&ENGINE, &out, |_| {}).wait().unwrap();
    let error = write_numbers(&ENGINE, &out, |_| panic!("no task may run")).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutputExists);
    assert_eq!(joined(&out), "0\n1\n2\n3\n");
    write(Output::new(&out).overwrite(), "new").unwrap();
    assert_eq!(joined(&out), "new\n");
    assert_eq!(names(root.path()), ["out"]);
}

#[test]
fn what_is_not_output_is_never_replaced() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("thesis"), "years").unwrap();
    for target in [root.path().to_owned(), root.path().join("thesis")] {
        assert_eq!(
            write(Output::new(target).overwrite(), "x").unwrap_err().kind(),
            ErrorKind::OutputExists
        );
    }
    assert_eq!(joined(root.path()), "years");
}

#[test]
fn output_that_appears_during_the_job_is_kept() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    let rival = out.clone();
    let action = write_numbers(&ENGINE, &out, move |_| {
        fs::create_dir_all(&rival).and_then(|()| fs::write(rival.join("part-0"), "rival")).unwrap();
    });
    assert_eq!(action.wait().unwrap_err().kind(), ErrorKind::OutputExists);
    assert_eq!(joined(&out), "rival");
}

#[test]
fn a_retried_task_leaves_each_record_once() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    let has_failed = AtomicBool::new(false);
    let action = write_numbers(&ENGINE, &out, move |number| {
        assert!(number != 3 || has_failed.swap(true, Ordering::Relaxed), "the first attempt fails");
    });
    assert_eq!(action.max_attempts(2).wait().unwrap(), 4);
    assert_eq!(joined(&out), "0\n1\n2\n3\n");
    assert_eq!(names(root.path()), ["out"]);
}

#[test]
fn a_failed_job_leaves_the_old_output_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let out = root.path().join("out");
    write(&out, "old").unwrap();
    let engine = own_engine();
    let action =
        write_numbers(&engine, Output::new(&out).overwrite(), |number| assert_ne!(number, 3));
    assert_eq!(action.wait().unwrap_err().kind(), ErrorKind::TaskFailed);
    drop(engine);
    assert_eq!(joined(&out), "old\n");
    assert_eq!(names(root.path()), ["out"]);
}

/// A job that says when it has reached its last record, and waits there until it is released.
fn held_job(engine: &Engine, out: &Path) -> (tindra::JobHandle<u64>, mpsc::Sender<()>) {
    let ((reached, has_reached), (release, is_released)) = (mpsc::channel(), mpsc::channel());
    let is_released = Mutex::new(is_released);
    let action = write_numbers(engine, out, move |number| {
        if number == 3 {
            reached.send(()).unwrap();
            let _ = is_released.lock().unwrap().recv();
        }
    });
    let job = action.submit().unwrap();
    has_reached.recv().unwrap();
    (job, release)
}

#[test]
fn a_cancelled_job_leaves_nothing() {
    let (root, engine) = (tempfile::tempdir().unwrap(), own_engine());
    let (job, release) = held_job(&engine, &root.path().join("out"));
    job.cancel();
    assert_eq!(job.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    drop((release, engine));
    assert_eq!(names(root.path()), [""; 0]);
}

#[test]
fn a_running_job_survives_another_job_s_sweep() {
    let (root, engine) = (tempfile::tempdir().unwrap(), own_engine());
    let (job, release) = held_job(&engine, &root.path().join("a"));
    write(root.path().join("b"), "x").unwrap();
    drop(release);
    assert_eq!(job.wait().unwrap(), 4);
}

#[cfg(unix)]
mod in_another_process {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    use super::*;
    use crate::{TARGET, rerun};

    #[test]
    fn a_kill_leaves_no_output_and_the_next_job_tidies_up() {
        if let Some(target) = std::env::var_os(TARGET) {
            let _held = held_job(&ENGINE, target.as_ref());
            println!("\nwriting");
            // Ends if the parent does.
            return drop(std::io::stdin().lines().next());
        }
        let root = tempfile::tempdir().unwrap();
        let out = root.path().join("out");
        let mut command = rerun(
            "output::in_another_process::a_kill_leaves_no_output_and_the_next_job_tidies_up",
            "",
            &out,
        );
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        assert!(
            BufReader::new(child.stdout.as_mut().unwrap())
                .lines()
                .any(|line| line.unwrap() == "writing")
        );
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(matches!(&names(root.path())[..], [staging] if staging.starts_with('.')));
        write(&out, "again").unwrap();
        assert_eq!(names(root.path()), ["out"]);
    }

    /// A limit on the size of files makes writes fail part-way, as a full disk does.
    #[test]
    fn a_write_that_runs_out_of_room_leaves_nothing() {
        if let Some(target) = std::env::var_os(TARGET) {
            let engine = own_engine();
            let error = engine
                .parallelize(vec!["x".repeat(9000)], 1)
                .write_lines(target)
                .wait()
                .unwrap_err();
            return println!("{:?}: {error}", error.kind());
        }
        let root = tempfile::tempdir().unwrap();
        let out = root.path().join("out");
        let child = rerun(
            "output::in_another_process::a_write_that_runs_out_of_room_leaves_nothing",
            "trap '' XFSZ; ulimit -f 4;",
            &out,
        )
        .output();
        let said = String::from_utf8(child.unwrap().stdout).unwrap();
        assert!(
            said.contains("Io: ") && said.contains(&format!("cannot write {}", out.display())),
            "{said}"
        );
        assert_eq!(names(root.path()), [""; 0]);
    }
}

#[test]
fn a_row_spelt_as_the_header_reads_back() {
    let (rows, mut text) = ([("a", "b"), ("c", "d")], Vec::new());
    CsvStyle::new().header(["a", "b"]).write(&mut text, rows).unwrap();
    let expected = rows.map(|(a, b)| (a.to_owned(), b.to_owned())).to_vec();
    assert_eq!(crate::sample("rows.csv", text).table(), Ok(expected));
}
