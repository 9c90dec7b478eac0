//! What a state folder costs and saves, as the CPU time of whole processes: the examples, which this builds.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Result, ensure};
use flate2::write::GzEncoder;
use tempfile::TempDir;
use tindra::{BoxError, Engine, Plans};
use tindra_benches::mix;
use tindra_benches::text::Text;
use tindra_benches::timing::quantile;

use crate::row::Row;

const ROUNDS: usize = 5;
const REPORT: &str = "--by key --sum amount logs";

/// One example, and a folder for its input, output and state.
struct Bench {
    program: PathBuf,
    folder: TempDir,
}

#[derive(Clone, Copy)]
struct Run {
    cpu: Duration,
    /// Of what it printed, and of the folder `out`.
    output: u64,
}

#[cfg(not(unix))]
fn children_cpu() -> Result<Duration> {
    anyhow::bail!("measuring the CPU time of processes needs a Unix system")
}

#[cfg(unix)]
fn children_cpu() -> Result<Duration> {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;

    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64))
}

fn cpu_of(child: &Child) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", child.id()))?;
    // Its time in user code and in the kernel, in hundredths of a second.
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
}

impl Bench {
    fn of(example: &str) -> Result<Self> {
        let mut build = Command::new(env!("CARGO"));
        build
            .args(["build", "--quiet", "--example", example])
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        build.args(["-p", "tindra"]).args((!cfg!(debug_assertions)).then_some("--release"));
        ensure!(build.status()?.success(), "cannot build the example {example}");
        let program = env::current_exe()?.with_file_name("examples").join(example);
        Ok(Self { program, folder: tempfile::tempdir()? })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments.split(' ')).current_dir(&self.folder).stderr(Stdio::inherit());
        command
    }

    fn remove(&self, name: &str) {
        let _ = fs::remove_dir_all(self.path(name));
    }

    fn run(&self, arguments: &str) -> Result<Run> {
        let before = children_cpu()?;
        let printed = self.command(arguments).output()?;
        let cpu = children_cpu()? - before;
        ensure!(printed.status.success(), "{arguments} failed");
        let mut output = DefaultHasher::new();
        output.write(&printed.stdout);
        let parts = fs::read_dir(self.path("out")).into_iter().flatten().flatten();
        let mut parts: Vec<_> = parts.map(|part| part.path()).collect();
        parts.sort();
        parts.iter().try_for_each(|part| fs::read(part).map(|bytes| output.write(&bytes)))?;
        self.remove("out");
        Ok(Run { cpu, output: output.finish() })
    }

    fn run_with_state(&self, arguments: &str) -> Result<Run> {
        self.run(&format!("--state state {arguments}"))
    }

    fn run_afresh(&self, arguments: &str) -> Result<Run> {
        self.remove("state");
        self.run_with_state(arguments)
    }

    /// Runs it with an empty state folder, against with none.
    fn overhead(&self, arguments: &str) -> Result<Row> {
        medians("no_state", || Ok((self.run_afresh(arguments)?, self.run(arguments)?)))
    }

    /// Runs it again after a kill at 80% of a whole run's CPU time, against that whole run.
    ///
    /// Runs differ by more than a fifth, so that is the fastest of three.
    fn resumption(&self, arguments: &str) -> Result<Row> {
        let runs = (0..3).map(|_| self.run_afresh(arguments)).collect::<Result<Vec<_>>>()?;
        let whole = runs.into_iter().min_by_key(|run| run.cpu).expect("there are three");
        medians("whole_run", || {
            self.remove("state");
            let mut command = self.command(&format!("--state state {arguments}"));
            let mut doomed = command.stdout(Stdio::null()).spawn()?;
            while cpu_of(&doomed)? < whole.cpu.mul_f64(0.8) && doomed.try_wait()?.is_none() {
                thread::sleep(Duration::from_millis(5));
            }
            doomed.kill()?;
            ensure!(!doomed.wait()?.success(), "it ended before it could be killed");
            Ok((self.run_with_state(arguments)?, whole))
        })
    }
}

/// `round` gives our run and the peer's, whose outputs must be equal.
fn medians(peer: &str, mut round: impl FnMut() -> Result<(Run, Run)>) -> Result<Row> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (own, other) = round()?;
        ensure!(own.output == other.output, "the results differ");
        ours.push(own.cpu);
        theirs.push(other.cpu);
    }
    Ok(Row::new(peer, quantile(ours, 0.5), quantile(theirs, 0.5)))
}

fn write_log(folder: &Path, number: u64, edition: u64) -> Result<()> {
    let mut text = "time,key,amount\n".to_owned();
    for row in 0..30_000 {
        let random = mix(edition << 48 | number << 24 | row);
        let (key, cents) = (random % 1000, (random >> 20) % 100_000);
        writeln!(text, "{},key-{key},{}.{:02}", number * 86_400 + row, cents / 100, cents % 100)?;
    }
    let file = File::create(folder.join(format!("{number:03}.csv.gz")))?;
    let mut packed = GzEncoder::new(file, flate2::Compression::default());
    packed.write_all(text.as_bytes())?;
    Ok(packed.finish().map(drop)?)
}

fn report_bench() -> Result<Bench> {
    let bench = Bench::of("report")?;
    fs::create_dir(bench.path("logs"))?;
    (1..=200).try_for_each(|number| write_log(&bench.path("logs"), number, 0))?;
    Ok(bench)
}

pub fn state_overhead() -> Result<Vec<Row>> {
    let (words, text) = (Bench::of("word_count")?, Text::load()?);
    fs::copy(text.path(), words.path("text"))?;
    let word_count = words.overhead("text")?.reading(text.name());
    Ok(vec![
        word_count.suffixed("_word_count"),
        report_bench()?.overhead(REPORT)?.suffixed("_report"),
    ])
}

pub fn resume() -> Result<Vec<Row>> {
    let write_lines = |path, lines, line: fn(u64) -> String| -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        (0..lines).try_for_each(|number| writeln!(file, "{}", line(number)))?;
        Ok(file.flush()?)
    };
    let sort = Bench::of("sort_lines")?;
    let random_line =
        |n: u64| [0, 1, 2, 3].map(|part| format!("{:016x}", mix(4 * n + part))).concat();
    write_lines(sort.path("lines"), 640_000_000 / 65, random_line)?;
    let sorted = sort.resumption("--output out lines")?;
    drop(sort);
    let rank = Bench::of("page_rank")?;
    let edge = |n: u64| format!("{} {}", mix(2 * n) % 500_000, mix(2 * n + 1) % 500_000);
    write_lines(rank.path("edges"), 5_000_000, edge)?;
    Ok(vec![sorted.suffixed("_sort_lines"), rank.resumption("edges")?.suffixed("_page_rank")])
}

pub fn reuse() -> Result<Vec<Row>> {
    let (bench, mut edition) = (report_bench()?, 0);
    let logs = bench.path("logs");
    let mut after = |change: &dyn Fn(u64) -> Result<()>| {
        medians("first_run", || {
            let _ = fs::remove_file(logs.join("000.csv.gz"));
            let first = bench.run_afresh(REPORT)?;
            edition += 1;
            change(edition)?;
            let again = bench.run_with_state(REPORT)?;
            // Its output is checked against that of a run without a folder, on the new input.
            Ok((again, Run { output: bench.run(REPORT)?.output, ..first }))
        })
    };
    Ok(vec![
        after(&|edition| write_log(&logs, 0, edition))?.suffixed("_new_file"),
        after(&|edition| write_log(&logs, 77, edition))?.suffixed("_changed_file"),
        after(&|_| Ok(()))?.suffixed("_unchanged"),
    ])
}

async fn double(_: Engine, number: u64) -> Result<u64, BoxError> {
    Ok(2 * number)
}

/// Counts three words, on a folder with 100,000 ended jobs against one with 10,000.
pub fn state_opening() -> Result<Vec<Row>> {
    let bench = Bench::of("word_count")?;
    fs::write(bench.path("text"), "one two two")?;
    for jobs in [10_000, 100_000] {
        let plans = Plans::new().queued("double", double);
        let engine = Engine::builder().state_dir(bench.path(&jobs.to_string()), plans).build()?;
        let enqueue = |number: u64| engine.enqueue(number.to_string(), double, number).wait();
        for (ticket, number) in
            (0..jobs).map(enqueue).collect::<Result<Vec<_>, _>>()?.iter().zip(0..)
        {
            ensure!(ticket.result().wait()? == 2 * number, "a job has the wrong result");
        }
    }
    let round = || Ok((bench.run("--state 100000 text")?, bench.run("--state 10000 text")?));
    Ok(vec![medians("a_tenth", round)?])
}
